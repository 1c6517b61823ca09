"""Average precision, as the paper and as VOC 2007 define it, in percent.

Labels are +1, −1, or 0 for "difficult", which counts as neither. Among equal scores the
negatives rank first, so a tie never favours the positives.
"""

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
    precision = precision_at_positives(labels, scores)
    best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
    # Whole numbers, because 3 × 0.1 > 3 / 10 in floating point.
    positives_needed = np.maximum(1, -(-np.arange(11) * len(precision) // 10))
    return 100 * float(best_from_here[positives_needed - 1].mean())


def best_f1_threshold(labels: np.ndarray, scores: np.ndarray) -> float:
    """The threshold for `score > threshold` with the best F1, midway between two scores."""
    order = ranking(labels, scores)
    ranked, found = scores[order], np.cumsum(labels[order] > 0)
    below = np.append(ranked[1:], ranked[-1] - 1)
    f1 = 2 * found / (np.arange(1, len(order) + 1) + found[-1])
    last = np.argmax(np.where(ranked > below, f1, -1))
    return float((ranked[last] + below[last]) / 2)
