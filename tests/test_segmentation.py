import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools import mask as coco_mask
from scipy import ndimage

from regionsvm.masks.segmentation import Segmentation, detection_score, from_regions
from regionsvm.regions.geometry import Partition, Windows

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
quick = settings(max_examples=30, deadline=None, derandomize=True)
shapes = st.tuples(st.integers(1, 40), st.integers(1, 40))


def random_maps(seed, shape):
    maps = np.random.default_rng(seed).random((3, *shape), np.float32)
    return Segmentation(np.array([4, 299]), maps)


def stretched(maps, shape):
    zoom = np.divide(shape, maps.shape[1:])
    return np.array([ndimage.zoom(m, zoom, order=1, mode="nearest", grid_mode=True) for m in maps])


def filled(piece, shape):
    polygons = [polygon.ravel().tolist() for polygon in piece.outline]
    return coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(polygons, *shape))).astype(bool)


@quick
@given(st.integers(0, 99), shapes, shapes | st.just((400, 700)))
def test_labels_are_the_highest_of_scipys_bilinear_maps(seed, old, new):
    segmentation = random_maps(seed, old)
    maps = stretched(segmentation.maps, new)
    clear = np.diff(np.sort(maps, axis=0), axis=0)[-1] > 1e-4
    expected = np.array([0, 5, 300])[maps.argmax(axis=0)]
    assert (segmentation.labels(*new) == expected)[clear].all()
    np.testing.assert_allclose(segmentation.strength(299, *new), maps[2], atol=1e-4)


@quick
@given(st.integers(0, 99), st.tuples(st.integers(1, 14), st.integers(1, 14)))
def test_pieces_are_scipys_components_and_their_outlines_fill_them(seed, shape):
    segmentation = random_maps(seed, (7, 9))
    labels, expected = segmentation.labels(*shape), {}
    for number, strength in zip((4, 299), stretched(segmentation.maps[1:], shape), strict=True):
        owners, _ = ndimage.label(labels == 1 + number, np.ones((3, 3)))
        for owner, (y, x) in enumerate(ndimage.find_objects(owners), 1):
            mask, box = owners == owner, (x.start, y.start, x.stop, y.stop)
            score = pytest.approx(strength[mask].mean(), abs=1e-4)
            expected[mask.tobytes()] = (number, box, mask.sum(), score)
    pieces = segmentation.pieces(*shape)
    found = {filled(p, shape).tobytes(): (p.class_number, p.box, p.area, p.score) for p in pieces}
    assert found == expected and len(pieces) == len(expected)


@pytest.mark.parametrize("shape", [(300, 400), (600, 5000)])
def test_a_large_ring_has_a_short_outline_with_a_hole(shape):
    radius = np.hypot(*np.mgrid[-30:31, -30:31])
    maps = np.array([np.full(radius.shape, 0.5), 1 - abs(radius - 18) / 16], np.float32)
    segmentation = Segmentation(np.array([0]), maps)
    (piece,) = segmentation.pieces(*shape)
    mask = segmentation.labels(*shape) == 1
    assert (filled(piece, shape) ^ mask).sum() < 0.02 * mask.sum()
    assert len(piece.outline) == 1 and len(piece.outline[0]) < 300


def test_labels_need_little_more_memory_than_they_take():
    segmentation = random_maps(0, (20, 25))
    tracemalloc.start()
    labels = segmentation.labels(3000, 4000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * labels.nbytes


def test_regions_keep_their_corners_and_the_stronger_class_gets_a_shared_one():
    figure = np.array([[1, 1, 1], [1, 1, 0], [0, 1, 1], [0, 1, 0]], bool)
    evidence = np.array([[1, 9, 2], [-3, 9, 5], [2, 9, 0], [0, 9, 0]], np.float32)
    grid = Partition(np.arange(4).reshape(2, 2))
    labels = from_regions(grid, figure, evidence, np.array([True, False, True])).labels(60, 80)
    assert (labels == np.kron([[3, 1], [3, 0]], np.ones((30, 40)))).all()
    nothing = from_regions(grid, figure, evidence, np.zeros(3, bool))
    assert not nothing.labels(5, 5).any() and nothing.pieces(5, 5) == []


def test_a_window_becomes_its_box():
    windows = Windows(np.array([[0, 0, 1, 1], [0.25, 0.5, 0.75, 1]], np.float32))
    figure, evidence = np.array([[False], [True]]), np.array([[2.0], [1.0]])
    (piece,) = from_regions(windows, figure, evidence, np.array([True])).pieces(100, 200)
    assert piece.box == (50, 50, 150, 100) and piece.area == 5000 and len(piece.outline[0]) == 4


def test_a_detection_ranks_by_its_strength_and_its_images_margin():
    assert 0 < detection_score(0.6, 0) < detection_score(0.9, 0) < detection_score(0.9, 2) < 1
