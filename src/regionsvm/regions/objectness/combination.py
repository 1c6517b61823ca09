"""Naive Bayes: a window's odds are its prior times one likelihood ratio a cue.

Each cue is Gaussian, with one mean on objects, another on windows drawn from the prior, and a
shared variance. All cues drift with a window's area, so each band of areas has its own numbers.
"""

import numpy as np

from regionsvm.regions.objectness.cues import CUES
from regionsvm.regions.objectness.suppression import areas

_BAND_LIMITS = (64, 256, 1024)  # in cells
_DECIMALS = 6
_LEAST_VARIANCE = 10.0**-_DECIMALS

Likelihoods = dict[str, dict[str, list[float]]]


def bands_of(windows: np.ndarray) -> np.ndarray:
    return np.searchsorted(_BAND_LIMITS, areas(windows))


def fit_likelihoods(cues: np.ndarray, bands: np.ndarray, is_object: np.ndarray) -> Likelihoods:
    """For each cue, the two means and the variance in every band."""
    numbers = np.zeros((3, len(CUES), len(_BAND_LIMITS) + 1))
    for band in range(numbers.shape[2]):
        objects, others = cues[(bands == band) & is_object], cues[(bands == band) & ~is_object]
        # A band without examples keeps equal means, and so follows the prior.
        if min(len(objects), len(others)) > 1:
            variances = (objects.var(axis=0) + others.var(axis=0)) / 2
            numbers[..., band] = objects.mean(axis=0), others.mean(axis=0), variances
    numbers[2] = numbers[2].clip(_LEAST_VARIANCE)
    by_cue = numbers.round(_DECIMALS).swapaxes(0, 1).tolist()
    return {
        cue: {"object": on_object, "background": elsewhere, "variance": variance}
        for cue, (on_object, elsewhere, variance) in zip(CUES, by_cue, strict=True)
    }


def log_ratios(cues: np.ndarray, bands: np.ndarray, likelihoods: Likelihoods) -> np.ndarray:
    """(4, n_windows): log p(cue | object) − log p(cue | background)."""
    ratios = np.empty((len(CUES), len(cues)))
    for row, cue in enumerate(CUES):
        on_object, elsewhere, variance = (
            np.array(likelihoods[cue][name]) for name in ("object", "background", "variance")
        )
        slopes, middles = (on_object - elsewhere) / variance, (on_object + elsewhere) / 2
        ratios[row] = slopes[bands] * (cues[:, row] - middles[bands])
    return ratios
