"""A test image as one model sees it for one class."""

import numpy as np

from regionsvm.evaluation.outcome import Outcome
from regionsvm.figures.overlay import veil


def masked(image: np.ndarray, outcome: Outcome, model: str, row: int, k: int) -> np.ndarray:
    """Test image `row` with its ground for class k veiled; unchanged for a whole-image model."""
    figure = outcome.models[model].prediction.figure
    if figure is None:
        return image
    regions = figure[outcome.offsets[row] : outcome.offsets[row + 1], k]
    return veil(image, ~outcome.geometries[row].paint(regions, *image.shape[:2]))
