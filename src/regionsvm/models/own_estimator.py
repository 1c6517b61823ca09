"""Any scikit-learn estimator on bags, as a model of the workflow.

Such a model is saved as a pickle. One from release 0.1.0 may hold that release's own estimators,
which `_Unpickler` and `upgraded` turn into today's.
"""

import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass, fields
from types import SimpleNamespace
from typing import Any

import numpy as np

from regionsvm.bags import Bags
from regionsvm.models.base import Learner, Point, Prediction, State

_PLAIN_RECORDS = {
    ("regionsvm.models.latent", "LatentModel"),
    ("regionsvm.models.diverse_density", "Concepts"),
}


@dataclass(frozen=True)
class EstimatorLearner(Learner):
    """`factory(**options)` gives the estimator, which is fitted on `Bags` and labels 0 and 1.

    Its state is a pickle, so `Classifier` opens such a model only with `trust`.
    """

    factory: Callable[..., Any]
    options: dict[str, Any]
    seed: int

    def fit(self, bags: Bags, labels: np.ndarray, point: Point) -> State:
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
        return {"pickle": np.frombuffer(pickle.dumps(estimators), np.uint8)}

    def predict(self, state: State, bags: Bags) -> Prediction:
        estimators = _Unpickler(io.BytesIO(state["pickle"].tobytes())).load()
        scores = np.column_stack([_scores(each, bags) for each in estimators]).astype(float)
        by_class = [_instance_scores(each, bags) for each in estimators]
        if any(values is None for values in by_class):
            return Prediction(scores)
        evidence = np.column_stack(list(map(np.concatenate, by_class))).astype(np.float32)
        return Prediction(scores, evidence, evidence > 0)


def _scores(estimator: Any, bags: Bags) -> np.ndarray:
    if hasattr(estimator, "decision_function"):
        return estimator.decision_function(bags)
    return estimator.predict_proba(bags)[:, 1]


def _instance_scores(estimator: Any, bags: Any) -> Any:
    if hasattr(estimator, "steps"):  # a Pipeline passes on only the methods that it knows
        bags = estimator[:-1].transform(bags) if len(estimator) > 1 else bags
        return _instance_scores(estimator[-1], bags)
    return estimator.instance_scores(bags) if hasattr(estimator, "instance_scores") else None


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in _PLAIN_RECORDS:
            return SimpleNamespace
        moved = module.startswith("regionsvm.estimators.")
        return super().find_class("regionsvm.estimators" if moved else module, name)


def upgraded(method: Any, old: dict[str, Any]) -> dict[str, Any]:
    """The attributes with which today's estimator predicts as the `old` ones did."""
    learner = method(**{f.name: old[f.name] for f in fields(method) if f.name in old})
    if "citations_" in old:
        state = learner.state_of(old["citations_"])
    elif "points_" in old:
        state = {name: old[f"{name}_"][None] for name in ("points", "scales")}
        state |= {name: np.array(old[name]) for name in ("metric", "method")}
    elif "model_" in old:
        state = {name: np.array([[value]]) for name, value in vars(old["model_"]).items()}
    else:
        state = {"weights": old["coef_"][None], "biases": np.array([old["intercept_"]])}
    parameters = vars(learner) | {"pos_label": None, "class_weight": None}
    return (
        old | parameters | {"learner_": learner, "state_": state, "pos_label_": old["classes_"][1]}
    )
