"""What every learning method offers to the workflow and to the estimators."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Gt, Interval

from regionsvm.bags import Bags, Matrix
from regionsvm.errors import UserError

Point = dict[str, Any]  # some options of a method, as JSON values
State = dict[str, np.ndarray]  # a fitted model of some classes, as plain arrays

Positive = Annotated[float, Gt(0)]
Rounds = Annotated[int, Interval(ge=1, le=1000)]
Seed = Annotated[int, Interval(ge=0, lt=2**32)]
Metric = Literal["euclidean", "chi2"]


@dataclass(frozen=True)
class Prediction:
    """Scores of some bags for some classes. The instances are listed bag after bag.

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


class Learner:
    """A method that fits one model for each class, against all other classes.

    A subclass is a frozen dataclass, whose fields are its options with their defaults and ranges.
    A `Point` overrides some of them. `labels` has shape (n_bags, n_classes), and holds +1, −1, or
    0 for a bag that the class leaves out. Any other magnitude is the bag's weight. A class's result
    must not depend on the classes beside it, nor a bag's score on the bags beside it.

    A method that defines probabilities also has `log_probability(scores)`.
    """

    def fit(self, bags: Bags, labels: np.ndarray, point: Point) -> State:
        raise NotImplementedError

    def predict(self, state: State, bags: Bags) -> Prediction:
        raise NotImplementedError

    def search(
        self, bags: Bags, labels: np.ndarray, held_out: Bags, grid: list[Point]
    ) -> np.ndarray:
        """Fit at every point, and give the (n_points, n_held_out, n_classes) scores of `held_out`.

        A method whose points can share work overrides this.
        """
        states = (self.fit(bags, labels, point) for point in grid)
        return np.array([self.predict(state, held_out).scores for state in states])


def check_metric(metric: str, instances: Matrix) -> None:
    if metric == "chi2" and instances.min() < 0:
        raise UserError("The chi2 metric compares histograms, but a feature is negative.")


def pack_histories(histories: list[np.ndarray]) -> State:
    return {"history": np.vstack(histories), "rounds": np.array([len(h) for h in histories])}


def unpack_histories(state: State) -> list[np.ndarray]:
    """One (n_rounds, 2) array for each class, or none if the method keeps no history."""
    if "history" not in state:
        return []
    return np.split(state["history"], np.cumsum(state["rounds"])[:-1])
