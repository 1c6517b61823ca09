"""Accuracy for images with one label, calibration, and whether a model does better than chance.

`labels` and `margins` are (n_images, n_classes). An image's answer is the number of its class, or
`n_classes` if it has none.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from regionsvm.evaluation.precision import scorable

_Z = 1.959964  # 95% of a normal distribution lies within this many standard deviations
_SHUFFLES, _LEVEL = 399, 0.05
_BINS = 10

type Statistic = Callable[[np.ndarray], float]  # its value if image m had the output of `order[m]`


class Accuracy(NamedTuple):
    """In percent. The balanced accuracy is the mean recall of the answers that occur."""

    accuracy: float
    low: float
    high: float
    balanced_accuracy: float


def answers(margins: np.ndarray) -> np.ndarray:
    """The class with the highest margin above zero. Given labels, this is the true answer."""
    return np.where(margins.max(axis=1) > 0, margins.argmax(axis=1), margins.shape[1])


def confusion(labels: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """The number of images with each true answer (rows) and each given answer (columns)."""
    counts = np.zeros((labels.shape[1] + 1,) * 2, int)
    np.add.at(counts, (answers(labels), answers(margins)), 1)
    return counts


def accuracy(counts: np.ndarray) -> Accuracy:
    right, totals = counts.diagonal(), counts.sum(axis=1)
    balanced = np.mean(right[totals > 0] / totals[totals > 0])
    shares = right.sum() / totals.sum(), *wilson(right.sum(), totals.sum()), balanced
    return Accuracy(*(100 * float(share) for share in shares))


def wilson(hits: Any, trials: Any) -> np.ndarray:
    """Wilson's 95% interval of a share. Unlike a bootstrap, it has a width when all are hits."""
    spread = _Z * np.sqrt(hits * (1 - hits / trials) + _Z**2 / 4)
    return np.clip((hits + _Z**2 / 2 + np.array([-spread, spread])) / (trials + _Z**2), 0, 1)


def reliability(labels: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each tenth of probability that occurs: its mean, its positives, and its cases."""
    counted = (labels != 0) & ~np.isnan(probabilities)
    given = probabilities[counted]
    bins = np.minimum(given * _BINS, _BINS - 1).astype(np.uint8)
    sums, hits, cases = (np.bincount(bins, x, _BINS) for x in (given, labels[counted] > 0, None))
    return sums[cases > 0] / cases[cases > 0], hits[cases > 0], cases[cases > 0]


def beats_chance(labels: np.ndarray, values: np.ndarray, one_label: bool) -> bool | None:
    """A permutation test of the accuracy of margins, or of the mAP of scores, at the 5% level.

    It is None if the images are so few, or their labels so alike, that a faultless model fails too.
    """

    def passes(values: np.ndarray) -> bool:
        statistic = (_hits if one_label else _precisions)(labels, values)
        random, observed = np.random.default_rng(0), statistic(np.arange(len(labels)))
        shuffled = [statistic(random.permutation(len(labels))) for _ in range(_SHUFFLES)]
        as_good = np.count_nonzero(np.array(shuffled) >= observed - 1e-9)
        return bool(1 + as_good <= _LEVEL * (1 + _SHUFFLES))

    return passes(values) or (False if passes(labels) else None)


def _hits(labels: np.ndarray, margins: np.ndarray) -> Statistic:
    true, given = answers(labels), answers(margins)
    return lambda order: float(np.count_nonzero(given[order] == true))


def _precisions(labels: np.ndarray, scores: np.ndarray) -> Statistic:
    """The sum of the classes' APs. Images with equal scores share the last of their ranks."""
    classes = []
    for k in scorable(labels):
        _, tie, sizes = np.unique(-scores[:, k], return_inverse=True, return_counts=True)
        positives = np.flatnonzero(labels[:, k] > 0)
        shares = np.arange(1, len(positives) + 1) / len(positives)
        classes.append((np.cumsum(sizes, dtype=np.int32)[tie], positives, shares))
    return lambda order: sum(
        (shares / np.sort(ranks[order[positives]])).sum() for ranks, positives, shares in classes
    )
