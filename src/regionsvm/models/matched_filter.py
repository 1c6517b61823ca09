"""A matched filter for rare instances, after Zare, Jiao and Glenn's multiple-instance SMF.

When one instance in thousands makes a bag positive, the bags' means say nothing, and an SVM that
starts from them learns noise. This method models the negative bags' instances as one Gaussian
(μ, Σ), and seeks the signature s for which the filter Σ⁻¹(s − μ) best tells the bags apart.
"""

from dataclasses import dataclass, replace

import numpy as np

from regionsvm.bags import Bags
from regionsvm.evaluation.precision import average_precision
from regionsvm.models.base import Learner, Point, Positive, Prediction, Rounds, Seed, State
from regionsvm.models.rows import in_layout
from regionsvm.models.top_k import TopKLearner
from regionsvm.parts import Count

_MOST_BAGS = 100  # positives, and as many negatives, that a class is fitted on
_CANDIDATES_PER_BAG, _CANDIDATES_KEPT = 20, 10
_BACKGROUND_INSTANCES = 60_000


@dataclass(frozen=True)
class MatchedFilterLearner(Learner):
    """A bag scores the mean response of its `top` best instances.

    Parameters
    ----------
    top : int
        The number of instances that make up a bag's score.
    shrinkage : float
        This many times the features' mean variance is added to the diagonal of Σ.
    rounds : int
        How often the signature becomes the mean of the positives' best instances.
    random_state : int
        Seeds the sample of bags.
    """

    top: Count = 4
    shrinkage: Positive = 0.01
    rounds: Rounds = 3
    random_state: Seed = 0

    def fit(self, bags: Bags, labels: np.ndarray, point: Point) -> State:
        own = replace(self, **point)
        weights, biases = zip(*(own._fit_class(bags, signs) for signs in labels.T), strict=True)
        return {"weights": np.array(weights), "biases": np.array(biases), "top": np.array(own.top)}

    def predict(self, state: State, bags: Bags) -> Prediction:
        return TopKLearner().predict(state, bags)

    def _fit_class(self, bags: Bags, signs: np.ndarray) -> tuple[np.ndarray, float]:
        random = np.random.default_rng(self.random_state)
        positives, negatives = (
            bags[random.permutation(np.flatnonzero(side))[:_MOST_BAGS]]
            for side in (signs > 0, signs < 0)
        )
        rows = np.sort(random.permutation(negatives.rows)[:_BACKGROUND_INSTANCES])
        background = _dense(bags.features[rows])
        mean = background.mean(axis=0)
        covariance = (background - mean).T @ (background - mean) / len(rows)
        ridge = self.shrinkage * np.trace(covariance) / len(mean) or 1
        inverse = np.linalg.inv(covariance + ridge * np.eye(len(mean))).astype(np.float32)

        def filters(signatures: np.ndarray) -> np.ndarray:
            """Each has a response of unit variance on the background."""
            found = (signatures - mean) @ inverse
            return found / np.sqrt((found * (signatures - mean)).sum(-1, keepdims=True) + 1e-30)

        def highest(instances: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
            return instances[np.argsort(-values, kind="stable")[:count]]

        def best_mean(side: Bags, weights: np.ndarray) -> np.ndarray:
            return np.mean(
                [highest(x, x @ weights, self.top).mean(0) for x in map(_dense, side)], 0
            )

        # The start is the least usual instances whose own filters rank the other bags best.
        unusual = [
            highest(x, ((x - mean) @ inverse * (x - mean)).sum(axis=1), _CANDIDATES_PER_BAG)
            for x in map(_dense, positives)
        ]
        owners = np.repeat(np.arange(len(unusual)), list(map(len, unusual)))
        candidates = filters(np.vstack(unusual))
        responses = np.array([(_dense(x) @ candidates.T).max(0) for x in (*positives, *negatives)])
        sides = np.repeat([1, -1], [len(positives), len(negatives)])
        judges = sides * ((np.arange(len(sides)) != owners[:, None]) | (len(positives) == 1))
        merits = np.array(list(map(average_precision, judges, responses.T)))
        weights = highest(candidates, merits, _CANDIDATES_KEPT).mean(axis=0)
        for _ in range(self.rounds):
            weights = filters(signature := best_mean(positives, weights))
        return weights, -float((signature + best_mean(negatives, weights)) @ weights) / 2


def _dense(instances: np.ndarray) -> np.ndarray:
    return in_layout(instances, False).astype(np.float32)
