"""From an image to its best windows: sampling, cues, combination and suppression."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from regionsvm.files import read_json
from regionsvm.regions.objectness.combination import bands_of, log_ratios
from regionsvm.regions.objectness.cues import measure
from regionsvm.regions.objectness.sampling import CELLS, candidates
from regionsvm.regions.objectness.suppression import overlaps, suppress

SHIPPED_NUMBERS = Path(__file__).with_name("voc2007.json")

# Cues that agree are not independent witnesses, so their evidence is discounted.
_TRUST = 0.6
# Above the 0.5 that counts as covered, as an object's box lies between the lattice's windows.
_SUPPRESSED_IOU = 0.54
_VOTES = 2**30


class Proposer:
    """What all images share, given the result of `fit_objectness`."""

    def __init__(self, numbers: dict[str, Any]) -> None:
        self._likelihoods = numbers["likelihoods"]
        self._windows, self._prior = candidates(numbers["prior"])
        self._bands = bands_of(self._windows)
        self._overlaps = overlaps(self._windows, self._windows, _SUPPRESSED_IOU)

    def evidence(self, image: np.ndarray) -> np.ndarray:
        """(4, n_candidates) log-likelihood ratios, a row a cue. Their sum combines them."""
        return log_ratios(measure(image, self._windows), self._bands, self._likelihoods)

    def best(self, evidence: np.ndarray | float, count: int) -> np.ndarray:
        """(count, 4) float32 windows in fractions. A smaller count gives the first of these."""
        odds = self._prior * np.exp(_TRUST * (evidence - np.max(evidence)))
        kept = suppress(odds * (_VOTES / odds.sum()), self._overlaps, self._overlaps, count)
        return self._windows[kept].astype(np.float32) / CELLS


@cache
def shipped_proposer() -> Proposer:
    return Proposer(read_json(SHIPPED_NUMBERS))
