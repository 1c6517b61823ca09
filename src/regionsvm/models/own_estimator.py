"""Any scikit-learn estimator on bags, as a model of the workflow."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from regionsvm.bags import Bags
from regionsvm.models.base import Learner, Point, Prediction, State
from regionsvm.models.released import unpickled


@dataclass(frozen=True)
class EstimatorLearner(Learner):
    """`factory(**options)` gives the estimator, which is fitted on `Bags` and labels 0 and 1.

    Its state is a pickle, so `Classifier` opens such a model only with `trust`.
    """

    factory: Callable[..., Any]
    options: dict[str, Any]
    seed: int

    def search(
        self, bags: Bags, labels: np.ndarray, held_out: Bags, grid: list[Point]
    ) -> np.ndarray:
        return np.array([_predict(self._fit(bags, labels, p), held_out).scores for p in grid])

    def fit(self, bags: Bags, labels: np.ndarray, point: Point) -> State:
        return {"pickle": np.frombuffer(pickle.dumps(self._fit(bags, labels, point)), np.uint8)}

    def predict(self, state: State, bags: Bags) -> Prediction:
        return _predict(unpickled(state["pickle"].tobytes()), bags)

    def _fit(self, bags: Bags, labels: np.ndarray, point: Point) -> list[Any]:
        estimators = []
        for signs in labels.T:
            estimator = self.factory(**self.options)
            unseeded = [
                name
                for name, value in estimator.get_params().items()
                if name.rpartition("__")[2] == "random_state" and value is None
            ]
            estimator.set_params(**dict.fromkeys(unseeded, self.seed) | point)
            estimator.fit(bags[signs != 0], (signs[signs != 0] > 0).astype(int))
            estimators.append(estimator)
        return estimators


def _predict(estimators: list[Any], bags: Bags) -> Prediction:
    scores = np.column_stack(
        [
            estimator.decision_function(bags)
            if hasattr(estimator, "decision_function")
            else estimator.predict_proba(bags)[:, 1]
            for estimator in estimators
        ]
    ).astype(float)
    evidence = [_instance_scores(estimator, bags) for estimator in estimators]
    if any(values is None for values in evidence):
        return Prediction(scores)
    stacked = np.column_stack([np.concatenate(values) for values in evidence]).astype(np.float32)
    return Prediction(scores, stacked, stacked > 0)


def _instance_scores(estimator: Any, bags: Any) -> Any:
    if hasattr(estimator, "steps"):  # a Pipeline passes on only the methods that it knows
        bags = estimator[:-1].transform(bags) if len(estimator) > 1 else bags
        return _instance_scores(estimator[-1], bags)
    return estimator.instance_scores(bags) if hasattr(estimator, "instance_scores") else None
