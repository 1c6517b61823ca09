"""A region feature of one's own: colour histograms."""

from dataclasses import dataclass

import cv2
import numpy as np

from regionsvm.features.patches import Patches, lattice


@dataclass
class Colours:
    levels: int = 4

    def describe(self, image: np.ndarray) -> Patches:
        pixels = cv2.resize(image, (30, 30), interpolation=cv2.INTER_AREA).reshape(-1, 3)
        bins = np.ravel_multi_index((pixels.astype(int) * self.levels // 256).T, [self.levels] * 3)
        return Patches(lattice(30, 30), np.eye(self.levels**3, dtype=np.float32)[bins])
