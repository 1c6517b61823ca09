"""Linear SVMs: one on whole images, and the two of Andrews, Tsochantaridis and Hofmann on bags."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple, Self

import numpy as np

from regionsvm.bags import Bags, Matrix, offsets_of, ranges
from regionsvm.compiled import frozen, rows_of
from regionsvm.models.base import Point, Prediction, Rounds, State, pack_histories
from regionsvm.models.rows import best_instances, instance_sums, moments, project, squared_norms
from regionsvm.models.solver import Constraints, Objective, Solution, SvmLearner, solve

_CANDIDATES = 32  # the most rows of a block that join a working set at once
_MAX_WORKING_SETS = 100


@dataclass(frozen=True)
class LinearModel:
    weights: np.ndarray
    bias: float
    history: np.ndarray  # (n_rounds, 2): objective and relative duality gap

    def score(self, matrix: Matrix, rows: np.ndarray) -> np.ndarray:
        return project(matrix, rows, self.weights[None])[:, 0] + self.bias


class WholeRows(NamedTuple):
    """One dense row per image, with `mean` subtracted.

    Histograms share a large mean. Because the bias is regularised, the weights would have to make
    up for that mean, and the solver would need many more epochs. A fitted model's bias is corrected
    so that it applies to the original rows.
    """

    rows: np.ndarray
    norms: np.ndarray
    mean: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, centred: bool) -> WholeRows:
        """`rows` is changed in place."""
        return cls._less(rows, rows.mean(axis=0, dtype=float) * centred)

    @classmethod
    def of_means(cls, bags: Bags, labels: np.ndarray) -> WholeRows:
        """The mean instance of each bag, centred with the weights that `labels` gives the bags."""
        rows = instance_sums(bags) / bags.sizes[:, None].astype(np.float32)
        weights = abs(labels).max(axis=1)
        # A bag that these classes leave out still counts, as it would beside other classes.
        weights[weights == 0] = 1
        return cls._less(rows, moments(rows, np.arange(len(rows)), weights)[0])

    @classmethod
    def _less(cls, rows: np.ndarray, mean: np.ndarray) -> WholeRows:
        mean = mean.astype(np.float32)
        rows -= mean
        return cls(frozen(rows), squared_norms(rows, np.arange(len(rows))), mean)

    def moments(self, signs: np.ndarray) -> tuple[np.ndarray, float]:
        return moments(self.rows, np.arange(len(signs)), abs(signs))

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
        self.solution: Solution | None = None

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
        width = self.matrix.shape[1]
        self.solution = solution = solve(
            problem, width, self.alpha, objective, self.seed, self.solution
        )
        objective.warn_of(solution.gap)
        return LinearModel(solution.own, solution.bias, np.array([[solution.primal, solution.gap]]))


class BlockSVM:
    """A `RowSVM` for negative blocks of thousands of rows, of which only a few matter.

    It is solved on a working set: the rows that bear dual weight, and the best row of each stretch
    of a block. That set is renewed until the duality gap over all rows is small.
    """

    def __init__(self, matrix: Matrix, rows: np.ndarray, seed: int, sizes: np.ndarray) -> None:
        self.matrix, self.rows, self.seed, self.first = matrix, rows, seed, offsets_of(sizes)
        counts = np.minimum(sizes, _CANDIDATES)
        places = ranges(np.zeros_like(counts), counts)
        self.stretches = (sizes.repeat(counts) + places) // counts.repeat(counts)
        self.alpha = np.zeros(len(rows))
        self.solution: Solution | None = None
        self.scores = np.zeros(len(rows))  # under the last model

    def fit(self, signs: np.ndarray, objective: Objective) -> LinearModel:
        for _ in range(_MAX_WORKING_SETS):
            chosen = self.alpha > 0
            chosen[best_instances(self.scores, self.stretches)] = True
            working = np.flatnonzero(chosen)
            svm = RowSVM(
                self.matrix, self.rows[working], self.seed, working.searchsorted(self.first)
            )
            svm.alpha, svm.solution = self.alpha[working], self.solution
            model = svm.fit(signs, objective)
            self.alpha[working], self.solution = svm.alpha, svm.solution
            if chosen.all():
                return model
            assert svm.solution is not None
            self.scores = model.score(self.matrix, self.rows)
            best = best_instances(self.scores, np.diff(self.first))
            primal = svm.solution.regulariser + objective.total_loss(signs, self.scores[best])
            gap = 1 - svm.solution.dual / primal
            if gap <= objective.tol or chosen[best].all():
                break
        else:
            objective.warn_of(gap)
        return replace(model, history=np.array([[primal, gap]]))


@dataclass(frozen=True)
class LinearLearner(SvmLearner):
    """An SVM whose state is one weight vector and one bias for each class."""

    def search(
        self, bags: Bags, labels: np.ndarray, held_out: Bags, grid: list[Point]
    ) -> np.ndarray:
        paths = self._paths(bags, labels, [replace(self, **point) for point in grid])
        return np.array([self.predict(_state(path), held_out).scores for path in paths]).T

    def fit(self, bags: Bags, labels: np.ndarray, point: Point) -> State:
        return _state([path[0] for path in self._paths(bags, labels, [replace(self, **point)])])

    def _paths(
        self, bags: Bags, labels: np.ndarray, points: list[Self]
    ) -> Iterator[list[LinearModel]]:
        """For each class, its model at each point."""
        raise NotImplementedError


@dataclass(frozen=True)
class WholeImageLearner(LinearLearner):
    """The baseline, which sees only each bag's `whole`.

    Parameters
    ----------
    centred : bool
        Whether to subtract the mean bag first, which changes only how the bias is regularised.
    """

    centred: bool = False

    def predict(self, state: State, bags: Bags) -> Prediction:
        products = project(bags.whole, np.arange(len(bags)), state["weights"])
        return Prediction(products + state["biases"])

    def _paths(
        self, bags: Bags, labels: np.ndarray, points: list[Self]
    ) -> Iterator[list[LinearModel]]:
        wholes = {c: WholeRows.of(bags.whole, c) for c in {point.centred for point in points}}
        for signs in labels.T:
            fits = {c: whole.fitter(signs, self.random_state) for c, whole in wholes.items()}
            objectives = [p.objective(partial(wholes[p.centred].moments, signs)) for p in points]
            yield [fits[p.centred](o) for p, o in zip(points, objectives, strict=True)]


@dataclass(frozen=True)
class _BestInstanceLearner(LinearLearner):
    """An SVM on instances, for which a bag scores what its best instance scores."""

    def predict(self, state: State, bags: Bags) -> Prediction:
        evidence = project(bags.features, bags.rows, state["weights"]) + state["biases"]
        scores = np.maximum.reduceat(evidence, offsets_of(bags.sizes)[:-1])
        # The model holds that an image with the object has at least one positive region.
        best = evidence == np.repeat(scores, bags.sizes, axis=0)
        return Prediction(scores, evidence.astype(np.float32), best | (evidence > 0))

    def _paths(
        self, bags: Bags, labels: np.ndarray, points: list[Self]
    ) -> Iterator[list[LinearModel]]:
        for signs in labels.T:
            used, signs = bags[signs != 0], signs[signs != 0]
            scale = cache(partial(instance_moments, used, signs))
            yield [point._train(used, signs, point.objective(scale)) for point in points]

    def _train(self, bags: Bags, signs: np.ndarray, objective: Objective) -> LinearModel:
        raise NotImplementedError


@dataclass(frozen=True)
class InstanceLearner(_BestInstanceLearner):
    """mi-SVM: label the instances of the positive bags, at least one of each positive, and refit.

    Parameters
    ----------
    rounds : int
        The greatest number of fits. The first takes every instance of a positive bag as positive.
        Training stops sooner when new labels change the objective by less than `tol` / 100.
    """

    rounds: Rounds = 20

    def _train(self, bags: Bags, signs: np.ndarray, objective: Objective) -> LinearModel:
        svm = RowSVM(bags.features, bags.rows, self.random_state)
        labels = np.repeat(signs, bags.sizes)
        free, sizes = np.flatnonzero(labels > 0), bags.sizes[signs > 0]
        history = []
        for _ in range(self.rounds):
            model = svm.fit(labels, objective)
            history.append(model.history[0])
            scores = model.score(bags.features, svm.rows[free])
            imputed = np.where(scores > 0, 1, -1)
            imputed[best_instances(scores, sizes)] = 1
            flipped = imputed != np.sign(labels[free])
            changed, scores = free[flipped], scores[flipped]
            old, new = (objective.total_loss(side * labels[changed], scores) for side in (1, -1))
            if _settled(old - new, model, objective):
                break
            labels[changed], svm.alpha[changed] = -labels[changed], 0
        return LinearModel(model.weights, model.bias, np.array(history))


@dataclass(frozen=True)
class WitnessLearner(_BestInstanceLearner):
    """MI-SVM: one witness stands for each positive bag, and a negative bag has one slack.

    Parameters
    ----------
    rounds : int
        The greatest number of fits to witnesses. Training stops sooner when new witnesses lower
        the objective by less than `tol` / 100.
    """

    rounds: Rounds = 20

    def _train(self, bags: Bags, signs: np.ndarray, objective: Objective) -> LinearModel:
        positives, negatives = bags[signs > 0], bags[signs < 0]
        count, candidates = len(positives), positives.rows
        sizes = np.append(np.ones(count, int), negatives.sizes)
        rows = np.append(candidates[:count], negatives.rows)
        svm = BlockSVM(bags.features, rows, self.random_state, sizes)
        model = self._between_means(bags, signs, objective)
        svm.scores = model.score(bags.features, rows)
        signs = np.append(signs[signs > 0], signs[signs < 0])
        scores = model.score(bags.features, candidates)
        witnesses, history = best_instances(scores, positives.sizes), []
        for _ in range(self.rounds):
            svm.rows[:count] = candidates[witnesses]
            model = svm.fit(signs, objective)
            history.append(model.history[0])
            scores = model.score(bags.features, candidates)
            earlier, witnesses = witnesses, best_instances(scores, positives.sizes)
            old, new = (
                objective.total_loss(signs[:count], scores[w]) for w in (earlier, witnesses)
            )
            if _settled(old - new, model, objective):
                break
        return LinearModel(model.weights, model.bias, np.array(history))

    def _between_means(self, bags: Bags, signs: np.ndarray, objective: Objective) -> LinearModel:
        """The SVM on the bags' means, which picks the first witnesses.

        Andrews sets the positives' means against the negatives' instances. But a mean tends to lie
        among those instances, and the SVM then finds no direction.
        """
        objective = objective._replace(intercept_scaling=1.0)  # no mean is left to make up for
        return WholeRows.of_means(bags, signs[:, None]).fitter(signs, self.random_state)(objective)


def _settled(gain: float, model: LinearModel, objective: Objective) -> bool:
    """Whether relabelling gained far less than the fit can resolve.

    Among many bags some label always changes, so waiting for none would take ever more rounds.
    """
    return abs(gain) <= objective.tol / 100 * model.history[0, 0]


def instance_moments(bags: Bags, signs: np.ndarray) -> tuple[np.ndarray, float]:
    return moments(bags.features, bags.rows, np.repeat(abs(signs), bags.sizes))


def _state(models: list[LinearModel]) -> State:
    return {
        "weights": np.array([model.weights for model in models]),
        "biases": np.array([model.bias for model in models]),
        **pack_histories([model.history for model in models]),
    }
