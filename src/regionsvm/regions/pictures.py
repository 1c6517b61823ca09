"""The small Lab pictures that region finders work on."""

import cv2
import numpy as np


def shrink(image: np.ndarray, pixels: int) -> np.ndarray:
    """Scale an image down to about `pixels` pixels. Smaller ones stay as they are."""
    height, width = image.shape[:2]
    scale = min(1.0, (pixels / (height * width)) ** 0.5)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def to_lab(image: np.ndarray) -> np.ndarray:
    """CIE Lab in its own units (L from 0 to 100), float32."""
    return cv2.cvtColor(image.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
