"""A matched filter for rare instances, after Zare, Jiao and Glenn's multiple-instance SMF.

When one instance in thousands makes a bag positive, the bags' means say nothing, and an SVM that
starts from them learns noise. This method models the negative bags' instances as one Gaussian
(μ, Σ), and seeks the signature s for which the filter Σ⁻¹(s − μ) best tells the bags apart.

A bag's score comes from its extremes, which a Gaussian describes badly. Each round therefore adds
the scatter of the negatives' best instances to Σ, so that the filter learns to ignore look-alikes.
"""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from annotated_types import Ge

from regionsvm.bags import Bags
from regionsvm.evaluation.precision import average_precision
from regionsvm.models.base import Learner, Point, Positive, Prediction, Rounds, Seed, State
from regionsvm.models.rows import in_layout, project
from regionsvm.models.top_k import TopKLearner
from regionsvm.parts import Count

_MOST_BAGS = 100  # A class is fitted on this many positives, and as many negatives.
_CANDIDATES_PER_BAG, _CANDIDATES_KEPT = 20, 10
_BACKGROUND_INSTANCES = 60_000
_LOOK_ALIKES_PER_BAG = 4


@dataclass(frozen=True)
class MatchedFilterLearner(Learner):
    """A bag scores the mean response of its `top` best instances.

    The unit of a score is the deviation of the background's response. Zero lies three deviations of
    the negative bags' scores above their mean. As neither depends on how strong the positives are,
    a threshold keeps its meaning when the filter is fitted again with more bags.

    Parameters
    ----------
    top : int
        The number of instances that make up a bag's score.
    shrinkage : float
        This many times the features' mean variance is added to the diagonal of Σ.
    look_alike_weight : float
        The weight in Σ of the negatives' best instances, where the whole background has weight 1.
    rounds : int
        How often the signature is estimated anew from the positives' best instances.
    random_state : int
        It seeds the sample of bags.
    """

    top: Count = 2
    shrinkage: Positive = 0.01
    look_alike_weight: Annotated[float, Ge(0)] = 0.03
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
        covariance = _scatter(background - mean)
        ridge = self.shrinkage * np.trace(covariance) / len(mean) or 1
        covariance = covariance + ridge * np.eye(len(mean))
        inverse = np.linalg.inv(covariance).astype(np.float32)

        weights, look_alikes = _first_filter(positives, negatives, mean, inverse), []
        for _ in range(self.rounds):
            witnesses = _best_means(positives, weights, self.top) - mean
            # With equal lengths, one glaring example cannot outvote many faint ones.
            signature = (witnesses / _lengths(witnesses, inverse)[:, None]).mean(axis=0)
            look_alikes += _best(negatives, weights, _LOOK_ALIKES_PER_BAG)
            clutter = self.look_alike_weight * _scatter(np.vstack(look_alikes) - mean)
            weights = np.linalg.solve(covariance + clutter, signature)
        weights = (weights / _lengths(weights, covariance)).astype(np.float32)
        scores = _best_means(negatives, weights, self.top) @ weights
        return weights, -float(scores.mean() + 3 * scores.std())


def _first_filter(
    positives: Bags, negatives: Bags, mean: np.ndarray, inverse: np.ndarray
) -> np.ndarray:
    """The mean filter of those unusual instances whose own filters rank the other bags best."""
    centred = (_dense(bag) - mean for bag in positives)
    unusual = [_highest(x, _lengths(x, inverse), _CANDIDATES_PER_BAG) for x in centred]
    owners = np.repeat(np.arange(len(unusual)), list(map(len, unusual)))
    signatures = np.vstack(unusual)
    filters = signatures @ inverse / _lengths(signatures, inverse)[:, None]
    responses = np.array([(_dense(x) @ filters.T).max(axis=0) for x in (*positives, *negatives)])
    sides = np.repeat([1, -1], [len(positives), len(negatives)])
    judges = sides * ((np.arange(len(sides)) != owners[:, None]) | (len(positives) == 1))
    merits = np.array(list(map(average_precision, judges, responses.T, strict=True)))
    return _highest(filters, merits, _CANDIDATES_KEPT).mean(axis=0)


def _best(bags: Bags, weights: np.ndarray, count: int) -> list[np.ndarray]:
    """Each bag's instances with the highest response."""
    responses = bags.split(project(bags.features, bags.rows, weights[None])[:, 0])
    return [_dense(_highest(bag, own, count)) for bag, own in zip(bags, responses, strict=True)]


def _best_means(bags: Bags, weights: np.ndarray, count: int) -> np.ndarray:
    return np.array([best.mean(axis=0) for best in _best(bags, weights, count)])


def _highest(rows: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    return rows[np.argsort(-values, kind="stable")[:count]]


def _lengths(rows: np.ndarray, metric: np.ndarray) -> np.ndarray:
    """√(xᵀ metric x) for each row x. It is never 0, so that it can divide."""
    return np.sqrt(np.maximum((rows @ metric * rows).sum(axis=-1), 1e-30))


def _scatter(rows: np.ndarray) -> np.ndarray:
    return rows.T @ rows / len(rows)


def _dense(instances: np.ndarray) -> np.ndarray:
    return in_layout(instances, False).astype(np.float32)
