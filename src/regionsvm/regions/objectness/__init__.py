"""Windows that are likely to hold an object of any class (Alexe, Deselaers and Ferrari, 2010).

A window's odds are its prior times one likelihood ratio per cue. Each cue is Gaussian, with one
mean on objects, another on windows drawn from the prior, and a shared variance. All cues drift with
a window's area, so each band of areas has its own numbers.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated

import numpy as np
from annotated_types import Interval

from regionsvm.files import read_json
from regionsvm.regions.geometry import Windows
from regionsvm.regions.objectness.cues import CUES, measure
from regionsvm.regions.objectness.windows import CELLS, areas, candidates, overlaps, suppress
from regionsvm.regions.pictures import NeedsContrib

SHIPPED_NUMBERS = Path(__file__).with_name("voc2007.json")  # from `snakemake objectness`

# The cues are not independent, so their evidence is discounted.
_TRUST = 0.6
# This exceeds the 0.5 that counts as covered, as boxes lie between the lattice's windows.
_SUPPRESSED_IOU = 0.54
_VOTES = 2**30
_BAND_LIMITS = (64, 256, 1024)  # in cells
_DECIMALS = 6
_LEAST_VARIANCE = 10.0**-_DECIMALS

Likelihoods = dict[str, dict[str, list[float]]]


@dataclass(frozen=True)
class Objectness(NeedsContrib):
    """Overlapping windows, ranked by a measure that was fitted to the boxes of VOC 2007 train.

    Parameters
    ----------
    count : int
        The number of windows. The best one comes first.
    """

    count: Annotated[int, Interval(ge=1, le=1000)] = 10

    def divide(self, image: np.ndarray) -> Windows:
        proposer = shipped_proposer()
        return Windows(proposer.best(proposer.evidence(image).sum(axis=0), self.count))


class Proposer:
    """The candidate windows and their overlaps, which all images share."""

    def __init__(self) -> None:
        numbers = read_json(SHIPPED_NUMBERS)
        self._likelihoods = numbers["likelihoods"]
        self._windows, self._prior = candidates(numbers["prior"])
        self._bands = bands_of(self._windows)
        self._overlaps = overlaps(self._windows, self._windows, _SUPPRESSED_IOU)

    def evidence(self, image: np.ndarray) -> np.ndarray:
        """(4, n_candidates) log-likelihood ratios, with one row per cue. They add up."""
        return log_ratios(measure(image, self._windows), self._bands, self._likelihoods)

    def best(self, evidence: np.ndarray | float, count: int) -> np.ndarray:
        """(count, 4) float32 windows in fractions. A smaller count gives the first of these."""
        odds = self._prior * np.exp(_TRUST * (evidence - np.max(evidence)))
        kept = suppress(odds * (_VOTES / odds.sum()), self._overlaps, self._overlaps, count)
        return self._windows[kept].astype(np.float32) / CELLS


@cache
def shipped_proposer() -> Proposer:
    return Proposer()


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
