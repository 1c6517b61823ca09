"""The top-k scorer: a bag scores the mean of its k best instances.

    f(X) = max over sets S of k instances of  (1/k) Σ_{i∈S} w·xᵢ + b

This is a latent SVM whose hidden variable is S, so it is trained as Eq. 7 is. Each round fixes the
positives' best sets, and adds the negatives' best sets to their constraints. A round sees only the
sets found so far, and is solved only to within `tol`, so it can make the true objective worse.
Training therefore keeps the best model so far, and records that model's objective.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Annotated, Self

import numpy as np
from annotated_types import Interval

from regionsvm.bags import Bags, offsets_of
from regionsvm.compiled import compiled
from regionsvm.models.base import Learner, Point, Prediction, Rounds, State
from regionsvm.models.linear_svm import (
    LinearLearner,
    LinearModel,
    RowSVM,
    WholeRows,
    instance_moments,
)
from regionsvm.models.rows import project, weighted_sums
from regionsvm.models.solver import Objective

type Moments = Callable[[], tuple[np.ndarray, float]]


@dataclass(frozen=True)
class TopKLearner(LinearLearner):
    """A linear scorer of instances, trained on the mean score of each bag's best few.

    Parameters
    ----------
    top : int
        The number of instances that make up a bag's score, or all of a smaller bag.
    rounds : int
        The number of fits after the first, which is to the bags' means.
    """

    top: Annotated[int, Interval(ge=1, le=100_000)] = 3
    rounds: Rounds = 10

    search = Learner.search  # The points have different states, so they share nothing.

    def fit(self, bags: Bags, labels: np.ndarray, point: Point) -> State:
        return super().fit(bags, labels, point) | {"top": np.array(point.get("top", self.top))}

    def predict(self, state: State, bags: Bags) -> Prediction:
        evidence = project(bags.features, bags.rows, state["weights"]) + state["biases"]
        offsets, top = offsets_of(bags.sizes), max(1, int(state["top"]))
        shares = np.column_stack([_shares(own.copy(), offsets, top) for own in evidence.T])
        scores = np.add.reduceat(evidence * shares, offsets[:-1])
        return Prediction(scores, evidence.astype(np.float32), (shares > 0) | (evidence > 0))

    def _paths(
        self, bags: Bags, labels: np.ndarray, points: list[Self]
    ) -> Iterator[list[LinearModel]]:
        means = WholeRows.of_means(bags, labels)
        for signs in labels.T:
            on_means = means.fitter(signs, self.random_state)
            used, own = bags[signs != 0], signs[signs != 0]
            of_means = partial(means.moments, signs)
            of_instances = cache(partial(instance_moments, used, own))
            models = []
            for point in points:
                start = on_means(point.objective(of_means))
                objective = point.objective(partial(point._set_moments, of_means, of_instances))
                models.append(point._train(used, own, means, start, objective))
            yield models

    def _set_moments(self, of_means: Moments, of_instances: Moments) -> tuple[np.ndarray, float]:
        """The mean of a few instances varies far more than the mean of a large bag does."""
        mean, between = of_means()
        return mean, between + max(of_instances()[1] - between, 0) / self.top

    def _train(
        self,
        bags: Bags,
        signs: np.ndarray,
        means: WholeRows,
        start: LinearModel,
        objective: Objective,
    ) -> LinearModel:
        count, offsets = len(bags), offsets_of(bags.sizes)
        # Each bag has room for one set from each round. A positive uses only its first place.
        sets = np.empty((count * self.rounds, 1, bags.n_features), np.float32)
        alpha, used = np.zeros(len(sets)), np.zeros(count, int)

        def best_sets(model: LinearModel) -> tuple[np.ndarray, np.ndarray]:
            products = model.score(bags.features, bags.rows)
            shares = _shares(products, offsets, self.top)
            return shares, np.add.reduceat(products * shares, offsets[:-1])

        shares, scores = best_sets(start)
        best, lowest, history = start, np.inf, []
        for _ in range(self.rounds):
            new = (signs > 0) | (scores > -1) | (used == 0)
            used = np.where(signs > 0, 1, used + new)
            places = (np.arange(count) * self.rounds + used - 1)[new]
            weighted_sums(bags[new], shares[new.repeat(bags.sizes), None], sets, places)
            sets[places, 0] -= means.mean
            rows = np.flatnonzero(np.arange(self.rounds) < used[:, None])
            svm = RowSVM(sets[:, 0], rows, self.random_state, offsets_of(used))
            svm.alpha = alpha[rows]
            model = svm.fit(signs, objective)
            alpha[rows] = svm.alpha
            model = replace(model, bias=means.bias(model.weights, model.bias))
            shares, scores = best_sets(model)
            assert svm.solution
            value = svm.solution.regulariser + objective.total_loss(signs, scores)
            if value < lowest:
                best, lowest = model, value
            history.append((lowest, svm.solution.gap))
        return replace(best, history=np.array(history))


@compiled
def _shares(scores: np.ndarray, offsets: np.ndarray, top: int) -> np.ndarray:
    """Each instance's weight in its bag's score: 1/k for the k best, and otherwise 0."""
    shares = np.zeros(len(scores))
    best = np.empty(min(top, len(scores)), np.int64)
    for bag in range(len(offsets) - 1):
        held, most = 0, min(top, offsets[bag + 1] - offsets[bag])
        for row in range(offsets[bag], offsets[bag + 1]):
            if held < most or scores[row] > scores[best[held - 1]]:
                held = min(held + 1, most)
                place = held - 1
                while place and scores[best[place - 1]] < scores[row]:
                    best[place] = best[place - 1]
                    place -= 1
                best[place] = row
        for place in range(held):
            shares[best[place]] = 1 / most
    return shares
