"""Masks as pictures."""

import cv2
import numpy as np
from PIL import Image

_VEILED = np.rint(0.3 * np.arange(256) + 0.7 * 255).astype(np.uint8)
# Ground is shaded towards blue, which differs from white, grey and black alike.
_SHADED = np.rint(0.45 * np.arange(256)[:, None, None] + (5, 15, 55)).astype(np.uint8)
_YELLOW, _BLACK = (255, 225, 0), (0, 0, 0)
# The colours of PASCAL VOC: a label's bits go in turn to red, green and blue, from their top bits.
_PALETTE = bytes(
    sum((label >> (3 * bit + channel) & 1) << (7 - bit) for bit in range(3))
    for label in range(256)
    for channel in range(3)
)


def veil(image: np.ndarray, ground_mask: np.ndarray) -> np.ndarray:
    """The paper's way: a copy of an RGB image, under translucent white where the mask is set."""
    return np.where(ground_mask[..., None], _VEILED[image], image)


def highlight(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """A copy of an RGB image with ground shaded, and a line around the untouched figure."""
    picture = cv2.LUT(image, _SHADED)
    width = max(1, round(max(mask.shape) / 250))
    for radius, colour in ((width + 1, _BLACK), (width, _YELLOW)):
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)
        picture[cv2.dilate(mask.astype(np.uint8), disc) > 0] = colour
    np.copyto(picture, image, where=mask[..., None])
    return picture


def label_picture(labels: np.ndarray, n_classes: int) -> Image.Image:
    """An indexed picture of uint16 labels. Past 255 classes it is 16-bit grey instead."""
    if n_classes > 255:
        return Image.fromarray(labels)
    picture = Image.fromarray(labels.astype(np.uint8))
    picture.putpalette(_PALETTE)
    return picture
