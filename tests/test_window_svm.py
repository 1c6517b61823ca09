import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.special import logsumexp
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from regionsvm import Bags
from regionsvm.errors import UserError
from regionsvm.features.normalisation import SharedRoot
from regionsvm.models.pyramid import PYRAMID, box_means, box_vectors, overlaps, windows
from regionsvm.models.window_svm import PyramidLearner, WindowLearner

CENTRES = np.array([[(x + 0.5) / 5, (y + 0.5) / 5] for y in range(5) for x in range(5)])


def on_the_grid(counts, layout=np.asarray):
    pairs = [SharedRoot().apply(cells, cells.sum(axis=0)) for cells in counts.astype(np.float32)]
    regions, whole = zip(*pairs, strict=True)
    return Bags.from_list([*map(layout, regions)], whole=whole, coordinates=[CENTRES] * len(counts))


def planted(count, seed=0):
    """A positive has a square of word 0 in any place. All images have some of it spread evenly."""
    random = np.random.default_rng(seed)
    counts, signs = random.poisson(6, (count, 5, 5, 6)), np.resize([1, -1], count)
    counts[..., 0] += random.integers(0, 12, (count, 1, 1))
    marked = np.zeros((count, 5, 5), bool)
    for image in marked[::2]:
        row, column = random.integers(0, 4, 2)
        image[row : row + 2, column : column + 2] = True
    counts[marked, 0] += 25
    return counts.reshape(count, 25, 6), signs[:, None], marked.reshape(count, 25)


def test_a_box_is_the_root_of_the_counts_inside_it():
    counts = planted(4)[0]
    # Fifteen rows of pixels divide into both five cells and three bands.
    pixels = counts.reshape(4, 5, 5, 6).repeat(3, axis=1).repeat(3, axis=2)
    boxes = np.vstack([PYRAMID, windows(0.4)])
    corners = np.rint(15 * boxes).astype(int)
    sums = np.stack([pixels[:, y:v, x:u].sum(axis=(1, 2)) for x, y, u, v in corners], axis=1)
    roots = normalize(np.sqrt(sums).reshape(-1, 6)).reshape(sums.shape)
    expected = normalize((roots - roots.mean(axis=0)).reshape(-1, 6)).reshape(sums.shape)
    for layout in np.asarray, sparse.csr_array:
        bags = on_the_grid(counts, layout)
        found = box_vectors(bags, boxes, True, box_means(bags, boxes, True))
        assert found == pytest.approx(expected, abs=0.02)


@given(st.integers(0, 1000), st.integers(1, 40), st.floats(0.2, 1))
def test_bands_divide_every_instance_and_windows_cover_it(seed, size, side):
    points = np.random.default_rng(seed).normal(500, 100, (size, 2))
    bags = Bags.from_list([np.ones((size, 1))], coordinates=[points])
    assert overlaps(bags, PYRAMID[2:]).sum(axis=1) == pytest.approx(1, abs=1e-3)
    assert overlaps(bags, windows(side)).sum(axis=1).min() > 0.999


def test_the_pyramid_matches_liblinear():
    counts, signs, _ = planted(60)
    bags, weights = on_the_grid(counts), np.resize([1, 2, 0.5], 60)
    learner = PyramidLearner(C=2, root=True, tol=1e-6)
    state = learner.fit(bags, signs * weights[:, None], {})
    rows = box_vectors(bags, PYRAMID, True, state["means"]).reshape(60, -1).astype(float) / 5**0.5
    peer = LinearSVC(C=2, intercept_scaling=0.3, tol=1e-8).fit(rows, signs[:, 0], weights)
    scores = learner.predict(state, bags).scores[:, 0]
    assert scores == pytest.approx(peer.decision_function(rows), abs=5e-3)


def test_training_ends_where_the_stated_objective_is_flat():
    counts, signs, _ = planted(30)
    signs[3] = 0
    bags, learner = on_the_grid(counts), WindowLearner(C=1, contrast=1.5, root=True, tol=1e-6)
    state = learner.fit(bags, signs, {})
    vectors = box_vectors(bags, state["boxes"], True, state["means"]).astype(float)

    def scores(weights):
        pyramid = vectors[:, :5].reshape(30, -1) @ weights[:30] / 5**0.5 + 0.3 * weights[-1]
        return pyramid + 0.3 * logsumexp(1.5 * vectors[:, 5:] @ weights[30:36] / 0.3, 1, 1 / 16)

    def objective(weights):
        slack = np.maximum(1 - signs[:, 0] * scores(weights), 0) * abs(signs[:, 0])
        return weights @ weights / 2 + slack @ slack

    weights = state["weights"][0].astype(float)
    assert learner.predict(state, bags).scores[:, 0] == pytest.approx(scores(weights), abs=1e-5)
    assert state["history"][-1, 0] == pytest.approx(objective(weights), rel=1e-5)
    assert abs(approx_fprime(weights, objective)).max() < 0.01


def test_the_window_finds_what_no_fixed_cell_can():
    (counts, signs, _), (new_counts, truth, marked) = planted(120), planted(60, seed=1)
    bags, new = on_the_grid(counts), on_the_grid(new_counts)
    pyramid, window = (
        learner.predict(learner.fit(bags, signs, {}), new)
        for learner in (PyramidLearner(root=True), WindowLearner(root=True))
    )
    assert roc_auc_score(truth, pyramid.scores) < 0.9 < 0.95 < roc_auc_score(truth, window.scores)
    positive = truth[:, 0] > 0
    strongest = window.evidence.reshape(60, 25).argmax(axis=1)
    assert marked[np.arange(60), strongest][positive].mean() > 0.9
    figure = window.figure.reshape(60, 25)[positive]
    assert figure[marked[positive]].mean() > 0.9 and figure.mean() < 0.5


def test_a_search_equals_separate_fits_whatever_stands_beside_a_bag_or_a_class():
    counts, signs, _ = planted(24)
    bags, labels = on_the_grid(counts), np.column_stack([signs, np.resize([1, -1, -1], 24)])
    learner, grid = WindowLearner(), [{"window": 0.5}, {"root": True}, {"window": 0.5, "C": 1}]
    for point, found in zip(
        grid, learner.search(bags[:18], labels[:18], bags[18:], grid), strict=True
    ):
        state = learner.fit(bags[:18], labels[:18, 1:], point)
        assert learner.predict(state, bags[[20]]).scores[0, 0] == found[2, 1]


def test_bags_without_places_and_weights_that_do_not_fit_are_refused():
    counts, signs, _ = planted(6)
    with pytest.raises(UserError, match="coordinates"):
        PyramidLearner().fit(Bags.from_list(list(counts)), signs, {})
    state = WindowLearner().fit(on_the_grid(counts), signs, {})
    with pytest.raises(ValueError, match="do not fit"):
        WindowLearner().predict(state | {"weights": state["weights"][:, 6:]}, on_the_grid(counts))
