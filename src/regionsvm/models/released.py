"""Reads the estimators that release 0.1.0 pickled.

A model file of format 1 holds them if its model is a user's own and builds on ours.
"""

import io
import pickle
from dataclasses import fields
from types import SimpleNamespace
from typing import Any

import numpy as np

_PLAIN_RECORDS = {
    ("regionsvm.models.latent", "LatentModel"),
    ("regionsvm.models.diverse_density", "Concepts"),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in _PLAIN_RECORDS:
            return SimpleNamespace
        moved = module.startswith("regionsvm.estimators.")
        return super().find_class("regionsvm.estimators" if moved else module, name)


def unpickled(content: bytes) -> Any:
    return _Unpickler(io.BytesIO(content)).load()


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
