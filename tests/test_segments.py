import itertools
from dataclasses import fields

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import data
from skimage.measure import label
from sklearn.cluster import AgglomerativeClustering, spectral_clustering
from sklearn.feature_extraction.image import grid_to_graph
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from regionsvm.errors import UserError
from regionsvm.features.interest_points import Kaze
from regionsvm.parts import checked
from regionsvm.regions.geometry import Grid, Partition
from regionsvm.regions.normalised_cuts import NormalisedCuts, affinities, soft_cut
from regionsvm.regions.objectness import Objectness
from regionsvm.regions.pictures import shrink, to_lab
from regionsvm.regions.superpixels import MAP_PIXELS, Superpixels, merge, slic

each_kind = pytest.mark.parametrize("kind", [Superpixels, NormalisedCuts])


def assert_connected_segments(partition, count):
    assert partition.array.dtype == np.int16
    assert np.unique(partition.array).tolist() == list(range(count))
    assert label(partition.array + 1, connectivity=1).max() == count


@each_kind
@pytest.mark.parametrize("count", [1, 16, 100])
def test_a_photograph_gives_exactly_that_many_connected_segments(kind, count):
    assert_connected_segments(kind(count).divide(data.chelsea()), count)


@each_kind
@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (500, 1), (2, 7), (375, 500)])
def test_blank_and_thin_images(kind, shape):
    partition = kind(16).divide(np.full((*shape, 3), 128, np.uint8))
    assert_connected_segments(partition, min(16, shape[0] * shape[1]))


@each_kind
@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(1, 70), st.integers(1, 70), st.integers(1, 30), st.integers(1, 9))
def test_any_pattern_of_blocks(kind, height, width, count, block):
    noise = np.random.default_rng(count).integers(0, 256, (height, width, 3), np.uint8)
    image = noise.repeat(block, 0).repeat(block, 1)[:height, :width]
    assert_connected_segments(kind(count).divide(image), min(count, height * width))


@each_kind
def test_segments_follow_colour(kind):
    truth = np.zeros((120, 160), int)
    truth[20:70, 30:100], truth[85:] = 1, 2
    image = np.array([[200, 40, 40], [30, 180, 60], [40, 40, 220]], np.uint8)[truth]
    assert adjusted_rand_score(truth.ravel(), kind(3).divide(image).array.ravel()) > 0.97


def test_merging_is_scikit_learns_ward_clustering():
    features = np.random.default_rng(0).normal(size=(63, 3))
    pixels = Partition(np.arange(63, dtype=np.int16).reshape(7, 9))
    for count in (2, 10, 40):
        ward = AgglomerativeClustering(count, connectivity=grid_to_graph(7, 9)).fit(features)
        assert adjusted_rand_score(ward.labels_, merge(pixels, features, count).array.ravel()) == 1


def normalised_cut(weights, labels):
    return sum(
        weights[labels == k][:, labels != k].sum() / weights[labels == k].sum() for k in set(labels)
    )


def test_the_cut_is_the_best_of_all_on_a_small_graph():
    planted = np.array([0, 1, 2, 0, 1, 2, 0, 1])
    weights = np.random.default_rng(0).random((8, 8)) + (planted[:, None] == planted)
    weights = np.triu(weights, 1) + np.triu(weights, 1).T
    labelings = (np.array([0, *rest]) for rest in itertools.product(range(3), repeat=7))
    best = min(normalised_cut(weights, each) for each in labelings if len(set(each)) == 3)
    assert normalised_cut(weights, soft_cut(weights, 3).argmax(axis=1)) == pytest.approx(best)


@pytest.mark.parametrize("photograph", [data.chelsea, data.astronaut, data.coffee])
def test_the_cut_is_as_cheap_as_scikit_learns(photograph):
    lab = to_lab(shrink(photograph(), MAP_PIXELS))
    weights = affinities(slic(lab, 128), lab)
    theirs = spectral_clustering(weights, n_clusters=16, assign_labels="discretize", random_state=0)
    ours = soft_cut(weights, 16).argmax(axis=1)
    assert len(set(ours)) == 16
    assert normalised_cut(weights, ours) <= 1.05 * normalised_cut(weights, theirs)


def test_threads_do_not_change_the_cut():
    def cut(threads):
        with threadpool_limits(threads):
            return NormalisedCuts(40).divide(np.zeros((160, 160, 3), np.uint8)).array

    np.testing.assert_array_equal(cut(1), cut(2))


@each_kind
@pytest.mark.parametrize("count", [0, 5000])
def test_counts_beyond_the_limits_are_refused(kind, count):
    with pytest.raises(UserError, match=f"is {count}"):
        checked(kind, {fields(kind)[0].name: count})


def test_a_grid_beyond_the_limit_is_refused():
    assert len(Grid(32, 32).divide(None)) == 1024
    with pytest.raises(UserError, match="limit is 1024"):
        Grid(32, 33)


@pytest.mark.parametrize("kind", [Superpixels, NormalisedCuts, Objectness, Kaze])
def test_plain_opencv_gets_advice_before_any_job(kind, monkeypatch):
    assert kind().pinned() == {}
    # The contrib wheel's folders stay behind, so its modules still import, but they are empty.
    monkeypatch.delattr(cv2.ximgproc, "createSuperpixelSLIC")
    with pytest.raises(UserError, match="opencv-contrib-python-headless"):
        kind().pinned()
