"""OpenCV's SIFT at random places and scales, as in the paper's section 4.1."""

from dataclasses import dataclass

import cv2
import numpy as np

from regionsvm.features.patches import Patches, random_for

WIDTH_PER_SIZE = 6  # OpenCV describes a square six times a keypoint's `size`


@dataclass(frozen=True)
class Sift:
    """Upright patches whose widths are log-uniform from `smallest` to `largest` pixels."""

    patches: int = 1000
    smallest: float = 16
    largest: float = 45
    blur: float = 0.7
    seed: int = 0

    def describe(self, image: np.ndarray) -> Patches:
        grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        random = random_for(grey, self.seed)
        widths = self.smallest * (self.largest / self.smallest) ** random.random(self.patches)
        shape = np.array(grey.shape[::-1])
        margins = np.minimum(widths[:, None], shape) / 2
        centres = margins + random.random((self.patches, 2)) * (shape - 2 * margins)
        # Without an octave, OpenCV reads even the widest patch from the full-size image.
        octaves = np.log2(widths / 12).astype(int).clip(0, int(np.log2(shape.min())))
        keypoints = [
            cv2.KeyPoint(x - 0.5, y - 0.5, width / WIDTH_PER_SIZE, 0, 0, octave)
            for (x, y), width, octave in zip(
                centres.tolist(), widths.tolist(), octaves.tolist(), strict=True
            )
        ]
        _, descriptors = cv2.SIFT.create(sigma=self.blur).compute(grey, keypoints)
        return Patches((centres / shape).astype(np.float32), np.asarray(descriptors))
