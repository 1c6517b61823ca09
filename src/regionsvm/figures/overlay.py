"""The paper's way to show a mask: ground under translucent white."""

import numpy as np

_OPACITY = 0.7
_VEILED = np.rint((1 - _OPACITY) * np.arange(256) + _OPACITY * 255).astype(np.uint8)


def veil(image: np.ndarray, ground_mask: np.ndarray) -> np.ndarray:
    """A copy of a (height, width, 3) uint8 image, whitened where the boolean mask is set."""
    return np.where(ground_mask[..., None], _VEILED[image], image)
