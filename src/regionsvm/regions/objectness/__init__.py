"""Windows that are likely to hold an object of any class (Alexe, Deselaers and Ferrari, 2010)."""

from dataclasses import dataclass

import numpy as np

from regionsvm.errors import UserError
from regionsvm.regions.geometry import Windows

MAX_WINDOWS = 1000


@dataclass(frozen=True)
class Objectness:
    """The best `count` windows, the best first. Its numbers were fitted to VOC train boxes."""

    count: int = 10

    def __post_init__(self) -> None:
        if not 1 <= self.count <= MAX_WINDOWS:
            raise UserError(f"objectness: count must be 1 to {MAX_WINDOWS}, not {self.count}")

    def divide(self, image: np.ndarray) -> Windows:
        # Reading settings need not wait for Numba.
        from regionsvm.regions.objectness.proposer import shipped_proposer

        proposer = shipped_proposer()
        return Windows(proposer.best(proposer.evidence(image).sum(axis=0), self.count))
