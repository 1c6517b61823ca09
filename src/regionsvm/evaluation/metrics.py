"""Figures for many classes at once. `labels` and `scores` are (n_images, n_classes)."""

from collections.abc import Callable

import numpy as np

from regionsvm.data.dataset import NEGATIVE, POSITIVE
from regionsvm.evaluation.precision import average_precision


def scorable(labels: np.ndarray) -> np.ndarray:
    """The numbers of the classes that have a positive, and so an AP."""
    return np.flatnonzero((labels == POSITIVE).any(axis=0))


def class_aps(
    labels: np.ndarray,
    scores: np.ndarray,
    measure: Callable[[np.ndarray, np.ndarray], float] = average_precision,
) -> np.ndarray:
    """The AP of each `scorable` class."""
    return np.array([measure(labels[:, k], scores[:, k]) for k in scorable(labels)])


def best_first(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The `scorable` classes, from the highest AP to the lowest."""
    return scorable(labels)[np.argsort(-class_aps(labels, scores), kind="stable")]


def mistakes(
    labels: np.ndarray, scores: np.ndarray, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """One class's false positives and misses, as image numbers, the worst first."""
    order = np.argsort(-scores, kind="stable")
    called, ranked = scores[order] > threshold, labels[order]
    return order[called & (ranked == NEGATIVE)], order[~called & (ranked == POSITIVE)][::-1]


def precision_recall_f1(
    labels: np.ndarray, scores: np.ndarray, threshold: float
) -> list[float | None]:
    """One class's figures for `score > threshold`, in percent; None where one would be 0/0."""
    false, missed = map(len, mistakes(labels, scores, threshold))
    found = int(np.count_nonzero(labels == POSITIVE)) - missed
    totals = (found + false, found + missed, found + (false + missed) / 2)
    return [100 * found / total if total else None for total in totals]
