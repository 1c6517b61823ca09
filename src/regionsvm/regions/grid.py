"""The paper's regions: equal rectangles."""

from dataclasses import dataclass

import numpy as np

from regionsvm.regions.geometry import Partition


@dataclass(frozen=True)
class Grid:
    rows: int = 5
    columns: int = 5

    def divide(self, image: np.ndarray) -> Partition:
        cells = np.arange(self.rows * self.columns, dtype=np.int16)
        return Partition(cells.reshape(self.rows, self.columns))
