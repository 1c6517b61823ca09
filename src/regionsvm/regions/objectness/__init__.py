"""Windows that are likely to hold an object of any class (Alexe, Deselaers and Ferrari, 2010)."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Interval

from regionsvm.regions.geometry import Windows
from regionsvm.regions.pictures import NeedsContrib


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
        # Reading settings need not wait for Numba.
        from regionsvm.regions.objectness.proposer import shipped_proposer

        proposer = shipped_proposer()
        return Windows(proposer.best(proposer.evidence(image).sum(axis=0), self.count))
