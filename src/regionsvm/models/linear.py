"""Linear SVMs on whole images, and Andrews' two on the instances of bags."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from regionsvm.bags import Bags, Matrix, offsets_of
from regionsvm.models.products import instance_sums, project, squared_norms
from regionsvm.models.rows import frozen, rows_of
from regionsvm.models.solver import Constraints, Objective, solve


class NotConverged(UserWarning):
    """Training stopped at an iteration limit."""


def warn_of_gap(gap: float, tol: float) -> None:
    if gap > tol:
        warnings.warn(
            f"Training stopped at a duality gap of {gap:.2g}, above tol={tol:g}. "
            "Scale the features to about unit norm, or lower C.",
            NotConverged,
            stacklevel=3,
        )


@dataclass(frozen=True)
class LinearModel:
    weights: np.ndarray
    bias: float
    history: np.ndarray  # (n_rounds, 2): objective and relative duality gap

    def score(self, matrix: Matrix, rows: np.ndarray) -> np.ndarray:
        return project(matrix, rows, self.weights[None])[:, 0] + self.bias


class WholeRows(NamedTuple):
    """One dense row an image, less `mean`.

    Histograms share a large mean, which a regularised bias leaves the weights to imitate. Taking
    it off spares the weights that, and the solver most of its epochs. Models get it back in
    their bias.
    """

    rows: np.ndarray
    norms: np.ndarray
    mean: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, centred: bool) -> "WholeRows":
        """`rows` is changed in place."""
        mean = (rows.mean(axis=0, dtype=float) * centred).astype(np.float32)
        rows -= mean
        return cls(frozen(rows), squared_norms(rows, np.arange(len(rows))), mean)

    def bias(self, weights: np.ndarray, centred_bias: float) -> float:
        return centred_bias - float((weights * self.mean).sum(dtype=float))

    def fitter(self, signs: np.ndarray, seed: int) -> Callable[[Objective], LinearModel]:
        """A function that fits the whole-image SVM of one class; `signs` is 0 to leave one out."""
        used = np.flatnonzero(signs)
        svm = RowSVM(self.rows, used, seed)

        @cache
        def fit(objective: Objective) -> LinearModel:
            model = svm.fit(signs[used], objective)
            return replace(model, bias=self.bias(model.weights, model.bias))

        return fit


class RowSVM:
    """An SVM on some rows of a matrix. Each `fit` starts from the one before.

    Rows `first[m]:first[m + 1]` share a slack; by default each has its own.
    """

    def __init__(
        self, matrix: Matrix, rows: np.ndarray, seed: int, first: np.ndarray | None = None
    ) -> None:
        self.matrix, self.rows, self.seed = matrix, rows, seed
        self.first = np.arange(len(rows) + 1) if first is None else first
        self.norms = squared_norms(matrix, rows)
        self.alpha = np.zeros(len(rows))

    def fit(self, signs: np.ndarray, objective: Objective) -> LinearModel:
        problem = Constraints(
            shared=frozen(np.zeros((len(signs), 0), np.float32)),
            shared_norms=np.zeros(len(signs)),
            signs=signs.astype(float),
            first=self.first,
            own=rows_of(self.matrix),
            rows=self.rows,
            norms=self.norms,
            margins=np.ones(len(self.rows)),
            cuts=np.zeros(len(self.rows)),
        )
        solution = solve(problem, self.matrix.shape[1], self.alpha, objective, self.seed)
        warn_of_gap(solution.gap, objective.tol)
        return LinearModel(solution.own, solution.bias, np.array([[solution.primal, solution.gap]]))


def score_bags(bags: Bags, weights: np.ndarray, biases: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each bag's best instance score, and all instance scores; a column a row of `weights`."""
    scores = project(bags.features, bags.rows, weights) + biases
    return np.maximum.reduceat(scores, offsets_of(bags.sizes)[:-1]), scores


def best_instances(scores: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each bag, the position in `scores` of its first highest score."""
    starts = offsets_of(sizes)[:-1]
    best = np.flatnonzero(scores == np.repeat(np.maximum.reduceat(scores, starts), sizes))
    return best[np.searchsorted(best, starts)]


def fit_instance_svm(
    bags: Bags, signs: np.ndarray, objective: Objective, rounds: int, seed: int
) -> LinearModel:
    """mi-SVM: label the instances of positive bags, at least one of each positive, and refit.

    All start as positive. It stops when no label changes, or after `rounds` fits.
    """
    svm = RowSVM(bags.features, bags.rows, seed)
    labels = np.repeat(signs, bags.sizes)
    free, sizes = np.flatnonzero(labels > 0), bags.sizes[signs > 0]
    history = []
    for _ in range(rounds):
        model = svm.fit(labels, objective)
        history.append(model.history[0])
        scores = model.score(bags.features, svm.rows[free])
        imputed = np.where(scores > 0, 1, -1)
        imputed[best_instances(scores, sizes)] = 1
        changed = free[imputed != labels[free]]
        if not len(changed):
            break
        labels[free], svm.alpha[changed] = imputed, 0
    return LinearModel(model.weights, model.bias, np.array(history))


def fit_witness_svm(
    bags: Bags, signs: np.ndarray, objective: Objective, rounds: int, seed: int
) -> LinearModel:
    """MI-SVM: one witness stands for each positive bag, and a negative bag has one slack.

    The first witnesses are the bags' means. It stops when none changes, or after `rounds` fits.
    """
    positives, negatives = bags[signs > 0], bags[signs < 0]
    count = len(positives)
    first = offsets_of(np.concatenate([np.ones(count, int), negatives.sizes]))
    signs = np.repeat([1, -1], [count, len(negatives)])
    means = instance_sums(positives) / positives.sizes[:, None].astype(np.float32)
    if sparse.issparse(bags.features):
        start = sparse.vstack([sparse.csr_array(means), negatives.instances()], "csr")
    else:
        start = np.concatenate([means, negatives.instances()])
    svm = RowSVM(start, np.arange(first[-1]), seed, first)
    history = []
    witnesses = np.full(count, -1)
    for _ in range(rounds):
        model = svm.fit(signs, objective)
        history.append(model.history[0])
        scores = model.score(bags.features, positives.rows)
        previous, witnesses = witnesses, positives.rows[best_instances(scores, positives.sizes)]
        if np.array_equal(previous, witnesses):
            break
        svm.matrix, svm.rows = bags.features, np.concatenate([witnesses, negatives.rows])
        svm.norms[:count] = squared_norms(bags.features, witnesses)
    return LinearModel(model.weights, model.bias, np.array(history))
