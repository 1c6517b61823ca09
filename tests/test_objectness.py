import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

from regionsvm.errors import UserError
from regionsvm.parts import checked
from regionsvm.regions.objectness import Objectness, cues, fit_likelihoods, log_ratios
from regionsvm.regions.objectness.windows import (
    CELLS,
    candidates,
    fit_prior,
    iou,
    lattice,
    overlaps,
    suppress,
)

LATTICE = lattice()
WINDOWS = LATTICE[[0, -1, *np.random.default_rng(0).integers(len(LATTICE), size=150)]]


def mask(window, cell, grow=0.0):
    """The window's pixels, after moving its sides out by the share `grow`."""
    size = window[2:] - window[:2]
    margin = np.sign(grow) * np.maximum(1, np.floor(abs(grow) * size + 0.5))
    (left, top), (right, bottom) = (window[:2] - margin) * cell, (window[2:] + margin) * cell
    y, x = np.mgrid[: CELLS * cell, : CELLS * cell]
    return (left <= x) & (x < right) & (top <= y) & (y < bottom)


def blocks_of_labels():
    return 3 * np.random.default_rng(1).integers(0, 40, (19, 19)).repeat(7, 0).repeat(7, 1)[5:, 5:]


def test_saliency_against_brute_force():
    maps = np.random.default_rng(2).exponential(size=(CELLS, CELLS, 3))
    expected = [
        np.mean([m[m > 0.5].sum() * (m > 0.5).sum() / len(m) ** 2 for m in maps[mask(w, 1)].T])
        for w in WINDOWS
    ]
    np.testing.assert_allclose(cues.saliency(maps, WINDOWS), expected, atol=1e-3)


def test_colour_contrast_against_brute_force():
    colours = blocks_of_labels()

    def chi_squared(window):
        inside = mask(window, 2)
        ring = mask(window, 2, 0.12) & ~inside
        if not ring.any():
            return 0
        p, q = (np.bincount(colours[part], minlength=120) / part.sum() for part in (inside, ring))
        return sum((a - b) ** 2 / (a + b) for a, b in zip(p, q, strict=True) if a + b) / 2

    expected = [chi_squared(window) for window in WINDOWS]
    np.testing.assert_allclose(cues.colour_contrast(colours, WINDOWS), expected, atol=1e-5)


def test_edge_density_against_brute_force():
    edges = np.random.default_rng(3).random((3 * CELLS, 3 * CELLS)) < 0.1
    expected = [
        edges[mask(w, 3) & ~mask(w, 3, -0.1)].sum() / (6 * (w[2:] - w[:2]).sum()) for w in WINDOWS
    ]
    np.testing.assert_allclose(cues.edge_density(edges, WINDOWS), expected, atol=1e-6)


def test_straddling_against_brute_force():
    labels = blocks_of_labels()

    def straddling(inside):
        parts = (np.bincount(labels[part], minlength=120) for part in (inside, ~inside))
        return 1 - np.minimum(*parts).sum() / inside.sum()

    expected = [straddling(mask(window, 2)) for window in WINDOWS]
    np.testing.assert_allclose(cues.straddling(labels, WINDOWS), expected, atol=1e-6)


def test_the_spectral_residual_finds_a_flaw_in_stripes():
    stripes = 50 + 40 * np.sin(np.arange(CELLS) * np.pi / 4)[None, :, None] * np.ones((CELLS, 1, 3))
    stripes[19:22, 44:47] += 20
    row, column = divmod(cues.spectral_residual(stripes, CELLS).argmax(), CELLS)
    assert abs(row - 20) <= 1 and abs(column - 45) <= 1


def test_log_ratios_are_those_of_the_fitted_gaussians():
    random = np.random.default_rng(4)
    is_object, bands = random.random(600) < 0.3, random.integers(0, 3, 600)
    values = random.normal(size=(600, 4)) + np.outer(is_object + bands, [1, -2, 0, 3])
    likelihoods = fit_likelihoods(values, bands, is_object)
    ratios = log_ratios(values, bands, likelihoods).T
    for band in range(3):
        here = values[bands == band]
        objects, others = here[is_object[bands == band]], here[~is_object[bands == band]]
        spread = np.sqrt((objects.var(0) + others.var(0)) / 2)
        densities = [norm.logpdf(here, group.mean(0), spread) for group in (objects, others)]
        np.testing.assert_allclose(ratios[bands == band], np.subtract(*densities), atol=1e-3)
    assert not log_ratios(values, np.full(600, 3), likelihoods).any()


def test_the_prior_peaks_at_the_boxes_and_their_mirror_image():
    windows, chances = candidates(fit_prior(np.tile([0, 19 / 64, 30 / 64, 1], (50, 1))))
    likeliest = windows[np.argsort(-chances)[:2]].tolist()
    assert sorted(likeliest) == [[0, 19, 30, 64], [34, 19, 64, 64]]


def test_iou_by_hand():
    others = np.array([[0, 0, 2, 2], [1, 1, 3, 3], [0, 0, 2, 1], [5, 5, 6, 6]])
    np.testing.assert_allclose(iou(others[:1], others), [[1, 1 / 7, 1 / 2, 0]])


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(1, 400), st.integers(1, 200), st.sampled_from([0.2, 0.5, 0.54]))
def test_suppression_against_a_naive_one(n_windows, n_boxes, threshold):
    random = np.random.default_rng(n_windows)
    windows, boxes = (LATTICE[-random.integers(1, 9000, n)] for n in (n_windows, n_boxes))
    votes = random.integers(0, 5, n_boxes)
    pairs = overlaps(windows, boxes, threshold), overlaps(boxes, windows, threshold)
    kept = suppress(votes, *pairs, 150)

    near, expected = iou(windows, boxes) >= threshold, []
    for _ in range(min(150, n_windows)):
        pooled = near @ votes
        pooled[expected] = -1
        expected.append(pooled.argmax())
        votes[near[expected[-1]]] = 0
    assert kept.tolist() == expected


@pytest.mark.parametrize("box", [(30, 40, 150, 130), (280, 150, 370, 280), (200, 30, 260, 90)])
def test_the_first_window_covers_a_planted_object(box):
    image = np.random.default_rng(5).normal((90, 140, 80), 8, (300, 400, 3))
    image[box[1] : box[3], box[0] : box[2]] += (100, -70, -20)
    windows = Objectness(1).divide(image.astype(np.uint8)).array
    assert iou(windows * (400, 300, 400, 300), np.array([box])).item() >= 0.5


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (500, 3), (375, 500)])
@pytest.mark.parametrize("levels", [1, 256])
def test_any_image_gets_different_windows_in_one_order(shape, levels):
    image = np.random.default_rng(6).integers(0, levels, (*shape, 3), np.uint8)
    windows = Objectness(1000).divide(image).array
    assert windows.dtype == np.float32 and len(np.unique(windows, axis=0)) == 1000
    assert windows.min() >= 0 and windows.max() <= 1 and (windows[:, :2] < windows[:, 2:]).all()
    np.testing.assert_array_equal(Objectness().divide(image).array, windows[:10])


@pytest.mark.parametrize("count", [0, 1001])
def test_counts_beyond_the_limits_are_refused(count):
    with pytest.raises(UserError, match="count is"):
        checked(Objectness, {"count": count})
