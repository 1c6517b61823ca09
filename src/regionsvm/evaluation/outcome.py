"""What a finished experiment hands to its tables and figures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from regionsvm.data.dataset import Dataset
from regionsvm.evaluation.decision import Decision
from regionsvm.models.base import Point, Prediction
from regionsvm.regions.geometry import Geometry

if TYPE_CHECKING:  # the tables have no use for OpenCV
    from regionsvm.masks.segmentation import Segmentation


@dataclass(frozen=True)
class ModelOutcome:
    """One model on the test images, for all classes.

    Attributes
    ----------
    chosen : the hyper-parameters picked on held-out folds, shared by all classes
    val_map : held-out mAP at `chosen`, in percent
    decision : how its scores become probabilities and present classes
    histories : for each class, the trainer's (n_rounds, 2) objective and relative duality gap.
        The list is empty for a model that is not trained in rounds.
    grid : the points that were tried
    """

    prediction: Prediction
    chosen: Point
    val_map: float
    decision: Decision
    histories: list[np.ndarray]
    grid: Sequence[Point] = ()

    @property
    def at_grid_edge(self) -> list[str]:
        """The settings whose chosen value is the least or the greatest of several numbers tried.

        Zero is not counted, because it switches a term off and the grid cannot go on past it.
        """
        edges = []
        for name, value in self.chosen.items():
            tried = {point[name] for point in self.grid if type(point[name]) in (int, float)}
            if len(tried) > 1 and value and value in (min(tried), max(tried)):
                edges.append(name)
        return edges

    @cached_property
    def margins(self) -> np.ndarray:
        """(n_images, n_classes), above zero where a class is called present."""
        return self.decision.margins(self.prediction.scores)


@dataclass(frozen=True)
class Outcome:
    """An experiment's results. `test` holds the test images only, in the order of the scores.

    Image m owns rows `offsets[m]:offsets[m + 1]` of each prediction's `evidence` and `figure`,
    and `geometries[m]` says where they lie. An experiment with a segmenter also has `segment`,
    which takes an image's row and a class's number, and finds that class in that image.
    Bags that were read from files have no `pictures`, and need no geometries.
    """

    experiment: str
    test: Dataset
    models: dict[str, ModelOutcome]
    offsets: np.ndarray
    geometries: Sequence[Geometry]
    segment: Callable[[int, int], Segmentation] | None = None
    pictures: bool = True

    def regions(self, row: int) -> slice:
        """The rows of `evidence` and `figure` that belong to an image."""
        return slice(self.offsets[row], self.offsets[row + 1])
