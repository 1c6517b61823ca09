"""A descriptor with a lattice of tokens and no weights. A released model names it."""

import cv2

from regionsvm.features.patches import Patches, lattice


class Colours:
    token_cache = True

    def describe(self, image):
        cells = cv2.resize(image, (32, 24), interpolation=cv2.INTER_AREA) / 255
        cells = cells.reshape(6, 4, 8, 4, 3).swapaxes(1, 2).reshape(48, -1)
        return Patches(lattice(6, 8), cells.astype("float16"))
