"""Linear discriminant analysis of whole images, with shrinkage.

Each class is a Gaussian, and all share one covariance Σ. Images with no class form one more. With
few examples per class this closed form is steadier than a fitted boundary.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from regionsvm.bags import Bags
from regionsvm.models.base import Learner, Point, Positive, Prediction, State


@dataclass(frozen=True)
class DiscriminantLearner(Learner):
    """A class scores its log-odds against all the others, so the classes are fitted together.

    Parameters
    ----------
    shrinkage : float
        This many times the features' mean variance is added to the diagonal of Σ.
    features : {"context", "whole"}
        "context" is the part of `whole` that belongs to no region, such as a transformer's class
        tokens, if there is one.
    """

    shrinkage: Positive = 1.0
    features: Literal["context", "whole"] = "context"

    most_jobs: ClassVar[int] = 1

    def fit(self, bags: Bags, labels: np.ndarray, point: Point) -> State:
        own, whole = replace(self, **point), bags.whole
        has_context = own.features == "context" and whole.shape[1] > bags.n_features
        rows = whole[:, bags.n_features * has_context :].astype(float)
        members = np.column_stack([labels > 0, (labels < 0).all(axis=1)]).astype(float)
        members = members if members[:, -1].any() else members[:, :-1]
        counts = members.sum(axis=0).clip(1)
        means = members.T @ rows / counts[:, None]
        # An image with several classes is taken to lie midway between them.
        residuals = rows - members @ means / members.sum(axis=1, keepdims=True).clip(1)
        ridge = own.shrinkage * (np.square(residuals).sum() / rows.shape[1] or 1)
        weights = np.zeros((len(means), whole.shape[1]))
        weights[:, -rows.shape[1] :] = solved = len(rows) * _solve(residuals, ridge, means.T).T
        biases = np.log(counts) - (means * solved).sum(axis=1) / 2
        return {"weights": weights, "biases": biases, "classes": np.array(labels.shape[1])}

    def predict(self, state: State, bags: Bags) -> Prediction:
        # Unlike BLAS, einsum sums a row in the same order whatever rows stand beside it.
        logits = np.einsum("if,cf->ic", bags.whole, state["weights"]) + state["biases"]
        return Prediction(log_odds(logits)[:, : int(state["classes"])])


def log_odds(logits: np.ndarray) -> np.ndarray:
    """Each column's logit against the log of the summed exponentials of the other columns."""
    edge = np.full((len(logits), 1), -np.inf)
    before = np.logaddexp.accumulate(np.hstack([edge, logits[:, :-1]]), axis=1)
    after = np.logaddexp.accumulate(np.hstack([edge, logits[:, :0:-1]]), axis=1)[:, ::-1]
    return logits - np.logaddexp(before, after)


def _solve(rows: np.ndarray, ridge: float, targets: np.ndarray) -> np.ndarray:
    """(rowsᵀ rows + ridge I)⁻¹ targets, through the smaller of the two Gram matrices."""
    count, width = rows.shape
    if width <= count:
        return np.linalg.solve(rows.T @ rows + ridge * np.eye(width), targets)
    inner = np.linalg.solve(rows @ rows.T + ridge * np.eye(count), rows @ targets)
    return (targets - rows.T @ inner) / ridge
