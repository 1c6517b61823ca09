"""The segmenter on drawn scenes whose masks are known, and its parts against plain formulas."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import log_expit, softmax

from regionsvm.errors import UserError
from regionsvm.features.patches import Patches, lattice
from regionsvm.masks.descent import bag_gradient, descend, token_gradient
from regionsvm.masks.grouping import affinities, cut_costs, guide_of, snap
from regionsvm.masks.tokens import TokenSegmenter, balanced_choice
from regionsvm.parts import build

ROWS, COLUMNS, CELL, WIDTH = 9, 12, 10, 32
SHAPE = ROWS * CELL, COLUMNS * CELL
GROUNDS, BODY, MARKS = np.split(3 * np.eye(WIDTH)[:8], [4, 5])
COLOURS = np.uint8([[40, 120, 60], [200, 60, 40], [250, 250, 90]])


def scene(rng, number, body=True):
    """(patches, image, parts), where parts are 0 for ground, 1 for a body and 2 for a mark.

    Class `number` is a mark of two tokens. It lies on a body that looks the same in every class.
    """
    parts, looks = np.zeros((ROWS, COLUMNS), int), np.tile(GROUNDS[rng.integers(4)], (3, 1))
    top, left = rng.integers(1, 4), rng.integers(1, 6)
    if body:
        parts[top : top + 4, left : left + 5], looks[1:] = 1, BODY
    if number is not None:
        parts[top + 1, left + 1 : left + 3] = 2
        looks[2] += MARKS[number]
    tokens = rng.normal(looks[parts.ravel()], 0.2).astype(np.float16)
    parts = parts.repeat(CELL, 0).repeat(CELL, 1)
    return Patches(lattice(ROWS, COLUMNS), tokens), COLOURS[parts], parts


def fitted(numbers, n_classes, body=True, **options):
    rng = np.random.default_rng(0)
    patches, images, _ = zip(*(scene(rng, number, body) for number in numbers), strict=True)
    labels = np.array([[1 if k == n else -1 for k in range(n_classes)] for n in numbers], np.int8)
    return TokenSegmenter(**options).fit(patches, images, labels)


def painted(state, number, body=True, **options):
    patches, image, parts = scene(np.random.default_rng(1), number, body)
    present = np.arange(len(state["scorers"])) == number
    found = TokenSegmenter(**options).segment(state, image, patches, present)
    return found.labels(*SHAPE) == 1 + number, parts


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


@pytest.fixture(scope="module")
def look_alikes():
    return fitted([0, 1, 2] * 10, 3)


def test_look_alike_classes_get_their_whole_body(look_alikes):
    for number in range(3):
        found, parts = painted(look_alikes, number)
        assert iou(found, parts > 0) > 0.9


def test_a_body_that_images_with_no_class_also_have_is_ground():
    found, parts = painted(fitted([0, 1, None] * 10, 2), 1)
    assert iou(found, parts == 2) > 0.8


def test_a_tiny_object_of_the_only_class_is_found():
    state = fitted([0, None, None] * 10, 1, body=False)
    found, parts = painted(state, 0, body=False)
    assert iou(found, parts == 2) > 0.8


def test_only_present_classes_are_painted(look_alikes):
    patches, image, _ = scene(np.random.default_rng(2), 0)
    segmenter = build("segmenter", {"kind": "tokens"}, seed=0)
    for present in product([False, True], repeat=3):
        found = segmenter.segment(look_alikes, image, patches, np.array(present))
        assert found.classes.tolist() == np.flatnonzero(present).tolist()
        assert set(found.labels(*SHAPE).flat) <= {0, *(1 + found.classes)}
        assert found.maps.dtype == np.float32 and found.maps.min() >= 0


def test_a_higher_cut_gives_a_smaller_mask(look_alikes):
    loose, tight = (painted(look_alikes, 0, cut=cut, reach=0)[0] for cut in (0.2, 0.8))
    assert tight.sum() < loose.sum() and loose[tight].all()


class Counted(Sequence):
    """One item many times over, which records the positions that are read."""

    def __init__(self, item, length):
        self.item, self.length, self.read = item, length, set()

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        self.read.add(index)
        return self.item


def test_training_reads_a_bounded_sample_and_repeats_itself():
    patches, image, _ = scene(np.random.default_rng(0), 0)
    tokens, images = Counted(patches, 50_000), Counted(image, 50_000)
    labels = np.tile(np.int8([1, -1]), (50_000, 1))  # The second class has no image.
    segmenter = TokenSegmenter(max_images=10, rounds=1)
    first, second = (segmenter.fit(tokens, images, labels) for _ in range(2))
    assert len(tokens.read) == len(images.read) == 10
    assert all(np.isfinite(first[name]).all() for name in first)
    assert all(first[name].tobytes() == second[name].tobytes() for name in first)


def test_blank_images_of_one_token_train_and_segment():
    patches = Patches(lattice(1, 1), np.ones((1, 4), np.float16))
    image, segmenter = np.zeros((3, 2, 3), np.uint8), TokenSegmenter(rounds=1)
    state = segmenter.fit([patches] * 2, [image] * 2, np.int8([[1], [-1]]))
    assert np.isfinite(segmenter.segment(state, image, patches, np.array([True])).maps).all()


def test_patches_off_a_lattice_are_refused():
    rng = np.random.default_rng(0)
    for count in (0, 12):
        patches = Patches(rng.random((count, 2), np.float32), np.ones((count, 4), np.uint8))
        with pytest.raises(UserError, match="lattice"):
            TokenSegmenter().fit([patches], [np.zeros((9, 9, 3), np.uint8)], np.int8([[1]]))


def test_rare_classes_and_empty_images_survive_the_choice():
    labels = np.full((1000, 3), -1, np.int8)
    labels[:900, 0], labels[900:903, 1], labels[903, 2] = 1, 1, 0
    chosen = balanced_choice(labels, 24, np.random.default_rng(0))
    assert np.histogram(chosen, [0, 900, 903, 904, 1000])[0].tolist() == [10, 3, 1, 10]


def numeric_gradient(loss, scorers):
    flat = approx_fprime(scorers.ravel(), lambda point: loss(point.reshape(scorers.shape)), 1e-7)
    return flat.reshape(scorers.shape)


@pytest.mark.parametrize("seed", range(3))
def test_the_gradient_on_an_image_is_that_of_its_loss(seed):
    rng = np.random.default_rng(seed)
    grid, scorers = rng.normal(size=(7, 9, 3)), rng.normal(size=(2, 4))

    def loss(scorers):
        present, absent = (grid @ row[:-1] + row[-1] for row in scorers)
        pooled = [[np.sort(s, None)[-k:].mean() for k in (1, 2, 7)] for s in (present, absent)]
        border = np.r_[present[0], present[-1], present[1:-1, 0], present[1:-1, -1]]
        bags = 1.5 * log_expit(pooled[0]).mean() + log_expit(np.negative(pooled[1])).mean()
        return -bags - 3 * log_expit(-border).mean()

    found = bag_gradient(scorers, grid, np.array([True, False]), border=3)
    assert found == pytest.approx(numeric_gradient(loss, scorers), abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_the_gradient_on_tokens_is_that_of_their_loss(seed):
    rng = np.random.default_rng(seed)
    tokens, scorers = rng.normal(size=(3, 2)), rng.normal(size=(3, 3))
    rivals, targets = np.array([[1, 0], [0, 1], [1, 1]], bool), np.array([1, 0, 0])
    barred = [[0, 0, np.inf], [0, np.inf, 0], [0, 0, 0]]

    def loss(scorers):
        chances = softmax(tokens @ scorers[:, :-1].T + scorers[:, -1] - barred, axis=1)
        return np.mean(1 - chances[range(3), targets] ** 0.7) / 0.7

    found = token_gradient(scorers, tokens, targets, rivals)
    assert found == pytest.approx(numeric_gradient(loss, scorers), abs=1e-4)


def test_descent_shrinks_weights_but_not_the_bias():
    found = descend(lambda point: point - 0.5, np.zeros((1, 3)), penalty=1, steps=500)
    assert found[0] == pytest.approx([0.25, 0.25, 0.5], abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_the_cost_of_a_cut_follows_its_definition(seed):
    rng = np.random.default_rng(seed)
    tokens = (1 + rng.normal(0, 0.5, (12, 5))).astype(np.float32)
    figure = rng.permutation(12) < 4
    unit = tokens / np.linalg.norm(tokens, axis=1)[:, None]
    graph = np.array([[np.exp(a @ b / 0.1) for a in unit] for b in unit])
    cut = graph[figure][:, ~figure].sum()
    expected = (cut / graph[figure].sum() + cut / graph[~figure].sum()) * np.sqrt(1 / 3 * 2 / 3)
    assert np.exp(cut_costs(affinities(tokens), figure[None])) == pytest.approx(expected, rel=0.01)


def test_a_map_snaps_to_an_edge_inside_a_token():
    image = np.zeros((80, 80, 3), np.uint8)
    image[:, 43:] = 200  # The map's own edge is at 40.
    maps = np.zeros((1, 8, 8), np.float32)
    maps[:, :, 4:] = 1
    assert (
        (snap(maps, guide_of(image, (8, 8), 10), reach=2.5)[0] > 0.5) == image[..., 0] // 200
    ).all()
