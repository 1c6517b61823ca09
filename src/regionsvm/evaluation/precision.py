"""Average precision, as the paper and as VOC 2007 define it, and ROC AUC, all in percent.

Labels are +1, −1, or 0 for "difficult", which counts as neither. Among equal scores the
negatives rank first, so a tie never raises an AP. Functions that cover all classes take `labels`
and `scores` of shape (n_images, n_classes).
"""

from collections.abc import Callable

import numpy as np


def ranking(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The images that count, from the highest score to the lowest."""
    order = np.lexsort((labels, -scores))
    return order[labels[order] != 0]


def precision_at_positives(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Precision at the first, second, … positive of the ranking."""
    ranks = np.flatnonzero(labels[ranking(labels, scores)] > 0) + 1
    if not len(ranks):
        raise ValueError("Average precision needs at least one positive.")
    return np.arange(1, len(ranks) + 1) / ranks


def average_precision(labels: np.ndarray, scores: np.ndarray) -> float:
    """The paper's AP: the mean precision at each positive."""
    return 100 * float(precision_at_positives(labels, scores).mean())


def average_precision_voc07(labels: np.ndarray, scores: np.ndarray) -> float:
    """The mean, over recall 0, 0.1, … 1, of the best precision at that recall or more."""
    return eleven_point_mean(precision_at_positives(labels, scores))


def eleven_point_mean(precision: np.ndarray) -> float:
    """VOC 2007's AP from the precision at each positive, which is 0 for one that is never found."""
    best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
    # This uses whole numbers, because 3 × 0.1 > 3 / 10 in floating point.
    positives_needed = np.maximum(1, -(-np.arange(11) * len(precision) // 10))
    return 100 * float(best_from_here[positives_needed - 1].mean())


def roc_auc(labels: np.ndarray, scores: np.ndarray) -> float:
    """The chance that a positive outscores a negative, where a tie counts half.

    It is NaN unless there are both positives and negatives.
    """
    positives, negatives = scores[labels > 0], np.sort(scores[labels < 0])
    if not (len(positives) and len(negatives)):
        return np.nan
    beaten = np.searchsorted(negatives, positives) + np.searchsorted(negatives, positives, "right")
    return 50 * float(beaten.mean()) / len(negatives)


def choose_threshold(
    labels: np.ndarray,
    scores: np.ndarray,
    recall: float | None = None,
    precision: float | None = None,
) -> float:
    """The threshold for `score > threshold` with the best F1. It lies midway between two scores.

    Given a `recall`, it is the most precise threshold that reaches it. Given a `precision`, it is
    the one that reaches it with the most recall, or else the most precise.
    """
    order = ranking(labels, scores)
    ranked, found = scores[order], np.cumsum(labels[order] > 0)
    below, called = np.append(ranked[1:], ranked[-1] - 1), np.arange(1, len(order) + 1)
    merit = 2 * found / (called + found[-1])
    if recall is not None:
        merit = np.where(found >= recall * found[-1] - 1e-9, found / called, -0.5)
    elif precision is not None:
        merit = np.where(found >= precision * called - 1e-9, 1 + found, found / called)
    last = np.argmax(np.where(ranked > below, merit, -1))
    return float((ranked[last] + below[last]) / 2)


def scorable(labels: np.ndarray) -> np.ndarray:
    """The numbers of the classes that have a positive, and so an AP."""
    return np.flatnonzero((labels > 0).any(axis=0))


def class_aps(
    labels: np.ndarray,
    scores: np.ndarray,
    measure: Callable[[np.ndarray, np.ndarray], float] = average_precision,
) -> np.ndarray:
    """The AP, or another `measure`, of each `scorable` class."""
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
    return order[called & (ranked < 0)], order[~called & (ranked > 0)][::-1]


def precision_recall_f1(
    labels: np.ndarray, scores: np.ndarray, threshold: float
) -> list[float | None]:
    """One class's figures for `score > threshold`, in percent; None where one would be 0/0."""
    false, missed = map(len, mistakes(labels, scores, threshold))
    found = int(np.count_nonzero(labels > 0)) - missed
    totals = (found + false, found + missed, found + (false + missed) / 2)
    return [100 * found / total if total else None for total in totals]
