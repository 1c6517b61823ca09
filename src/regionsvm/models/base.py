"""The contract between the pipeline and a model."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from regionsvm.bags import Bags

Point = dict[str, Any]  # one setting of a model's hyper-parameters, as JSON values
State = dict[str, np.ndarray]  # a fitted model of some classes, as plain arrays


@dataclass(frozen=True)
class Prediction:
    """Scores of some bags for some classes. Instances stand bag after bag.

    Attributes
    ----------
    scores : (n_bags, n_classes) float64
    evidence : (n_instances, n_classes) float32, or None for a whole-image model
        How strongly each instance speaks for the class.
    figure : (n_instances, n_classes) bool, or None for a whole-image model
        The instances that the model takes for the object.
    """

    scores: np.ndarray
    evidence: np.ndarray | None = None
    figure: np.ndarray | None = None


class Learner(Protocol):
    """One-against-rest models of several classes, built as `Learner(seed=seed, **options)`.

    `labels` is (n_bags, n_classes) int8: +1, −1, or 0 for a bag that the class leaves out.
    A class's result must not depend on the classes beside it, nor a bag's score on the bags
    beside it. Learners take many classes and points at once so that they can share work.
    """

    def search(
        self, bags: Bags, labels: np.ndarray, held_out: Bags, grid: list[Point]
    ) -> np.ndarray:
        """Fit at every point and score `held_out`: (n_points, n_held_out, n_classes)."""
        ...

    def fit(self, bags: Bags, labels: np.ndarray, point: Point) -> State: ...

    def predict(self, state: State, bags: Bags) -> Prediction: ...


def pack_histories(histories: list[np.ndarray]) -> State:
    return {"history": np.vstack(histories), "rounds": np.array([len(h) for h in histories])}


def unpack_histories(state: State) -> list[np.ndarray]:
    """One (n_rounds, 2) array a class, or none for a learner that keeps no history."""
    if "history" not in state:
        return []
    return np.split(state["history"], np.cumsum(state["rounds"])[:-1])
