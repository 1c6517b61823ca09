"""From an image to a bag. The workflow runs the two halves as stages, and `predict` in one go."""

from collections.abc import Mapping

import numpy as np

from regionsvm.features.normalisation import normalise
from regionsvm.features.pooler import Pooler
from regionsvm.parts import Spec, build
from regionsvm.records import Record


class Encoder:
    """`settings` holds `regions`, `descriptor`, `coder`, `normalisation`, `storage` and `seed`."""

    def __init__(self, settings: Spec, vocabulary: Mapping[str, np.ndarray]) -> None:
        self.pooler = Pooler(settings, vocabulary)
        self.normalisation = build("normalisation", settings["normalisation"], settings["seed"])

    def encode(self, image: np.ndarray) -> Record:
        return normalise(self.pooler.pool(image), self.normalisation, self.pooler.storage)
