"""The likelihood of Diverse Density (Maron and Lozano-Pérez, 1998), and its gradient.

    d(x)              = min over concepts (t, s) of  Σₖ sₖ² gap(xₖ, tₖ)
    Pr(x is positive) = exp(−d(x))
    Pr(B is positive) = 1 − Π over x in B of (1 − Pr(x is positive))

gap is (x − t)², or (x − t)² / (x + t) for χ². Parameters are (n_concepts, 2, n_features): a point
and its scales. Under χ² the first row is the point's square root, which keeps it a histogram.
"""

from typing import Any

import numpy as np

from regionsvm.bags import Matrix
from regionsvm.compiled import compiled, rows_of

_FLOOR = 1e-7  # added to d, so that a negative instance on the concept has a finite cost
_TINY = np.float32(1e-18)  # makes 0 / 0 zero
_NEGLIGIBLE = 1e-9  # instances that pull less than this are left out of the gradient


class Likelihood:
    """The likelihood of some bags, whose `instances` are as `in_layout` gives them."""

    def __init__(self, instances: Matrix, offsets: np.ndarray, metric: str) -> None:
        rows = rows_of(instances)
        self.rows = (rows, None) if isinstance(instances, np.ndarray) else (None, rows)
        self.offsets, self.chi2 = offsets, metric == "chi2"

    def distances(self, parameters: np.ndarray) -> np.ndarray:
        """d(x) for each instance."""
        return _distances(*self.rows, self.offsets[-1], parameters, self.chi2)[0]

    def loss(self, parameters: np.ndarray, signs: np.ndarray) -> tuple[float, np.ndarray]:
        """Minus the logarithm of the diverse density, and its gradient. |sign| is a weight."""
        return _loss(*self.rows, self.offsets, signs, parameters, self.chi2)


def log_odds(distances: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """log Pr(B is positive) − log Pr(B is negative), for each bag."""
    present, absent, _ = _noisy_or(distances, offsets, np.zeros(len(offsets) - 1, bool))
    return present - absent


@compiled
def _gap(value: np.float32, centre: np.float32, chi2: bool) -> tuple[np.float32, np.float32]:
    """gap(value, centre), and half its derivative by the centre."""
    difference = centre - value
    if not chi2:
        return difference * difference, difference
    ratio = difference / (value + centre + _TINY)
    return difference * ratio, ratio - np.float32(0.5) * ratio * ratio


@compiled
def _unpack(parameters: np.ndarray, chi2: bool) -> tuple[np.ndarray, np.ndarray]:
    """One concept's point, and its squared scales."""
    point = np.empty(parameters.shape[1], np.float32)
    weights = np.empty(parameters.shape[1], np.float32)
    for k in range(len(point)):
        point[k] = parameters[0, k] * parameters[0, k] if chi2 else parameters[0, k]
        weights[k] = parameters[1, k] * parameters[1, k]
    return point, weights


@compiled
def _distances(
    dense: np.ndarray | None, sparse: tuple | None, count: int, parameters: np.ndarray, chi2: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each instance's distance from its nearest concept, and that concept's number."""
    distances, nearest = np.empty(count), np.zeros(count, np.int64)
    zero = np.float32(0)
    for concept in range(len(parameters)):
        point, weights = _unpack(parameters[concept], chi2)
        if sparse is not None:
            # A sparse row is the zero vector with a few corrections.
            at_zero, from_zero = np.empty(len(point), np.float32), 0.0
            for k in range(len(point)):
                at_zero[k] = _gap(zero, point[k], chi2)[0]
                from_zero += np.float64(weights[k]) * at_zero[k]
        for row in range(count):
            if dense is not None:
                total = zero
                for k in range(len(point)):
                    total += weights[k] * _gap(dense[row, k], point[k], chi2)[0]
                distance: Any = np.float64(total)
            if sparse is not None:
                values, columns, offsets = sparse
                distance = from_zero
                for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
                    column = columns[entry]
                    gap = np.float64(_gap(values[entry], point[column], chi2)[0])
                    distance += weights[column] * (gap - at_zero[column])
            distance = max(distance, 0.0) + _FLOOR
            if concept == 0 or distance < distances[row]:
                distances[row], nearest[row] = distance, concept
    return distances, nearest


@compiled
def _noisy_or(
    distances: np.ndarray, offsets: np.ndarray, positive: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each bag's log Pr(positive) and log Pr(negative), and the loss's derivative by each d.

    1 − Π (1 − pⱼ) = Σⱼ pⱼ Π_{i<j} (1 − pᵢ). With the largest p taken out of that sum as a
    logarithm, nothing cancels or underflows however far the bag lies from the concept.
    """
    present, absent = np.empty(len(positive)), np.zeros(len(positive))
    pulls = np.empty(len(distances))
    for bag in range(len(positive)):
        least = np.inf
        for row in range(offsets[bag], offsets[bag + 1]):
            least = min(least, distances[row])
        largest, total, none_yet, pending = np.exp(-least), 0.0, 1.0, 1.0
        for row in range(offsets[bag], offsets[bag + 1]):
            relative = np.exp(least - distances[row])
            miss = 1 - relative * largest
            total += relative * none_yet
            none_yet *= miss
            pending *= miss
            if pending < 1e-200:
                absent[bag] += np.log(pending)
                pending = 1.0
            pulls[row] = relative / miss
        present[bag] = np.log(total) - least
        absent[bag] += np.log(pending)
        factor = none_yet / total if positive[bag] else -largest
        for row in range(offsets[bag], offsets[bag + 1]):
            pulls[row] *= factor
    return present, absent, pulls


@compiled
def _loss(
    dense: np.ndarray | None,
    sparse: tuple | None,
    offsets: np.ndarray,
    signs: np.ndarray,
    parameters: np.ndarray,
    chi2: bool,
) -> tuple[float, np.ndarray]:
    distances, nearest = _distances(dense, sparse, offsets[-1], parameters, chi2)
    present, absent, pulls = _noisy_or(distances, offsets, signs > 0)
    loss = 0.0
    for bag in range(len(signs)):
        loss -= abs(signs[bag]) * (present[bag] if signs[bag] > 0 else absent[bag])
        for row in range(offsets[bag], offsets[bag + 1]):
            pulls[row] *= abs(signs[bag])

    gradient, zero = np.empty(parameters.shape), np.float32(0)
    for concept in range(len(parameters)):
        point, weights = _unpack(parameters[concept], chi2)
        gaps, slopes = np.zeros(len(point), np.float32), np.zeros(len(point), np.float32)
        pull_on_zero, pull_on_entries = 0.0, np.zeros(len(point))
        for row in range(len(pulls)):
            if nearest[row] != concept or abs(pulls[row]) < _NEGLIGIBLE:
                continue
            pull = np.float32(pulls[row])
            if dense is not None:
                for k in range(len(point)):
                    gap, slope = _gap(dense[row, k], point[k], chi2)
                    gaps[k] += pull * gap
                    slopes[k] += pull * slope
            if sparse is not None:
                values, columns, row_offsets = sparse
                pull_on_zero += pulls[row]
                for entry in range(np.uint64(row_offsets[row]), np.uint64(row_offsets[row + 1])):
                    column = columns[entry]
                    gap, slope = _gap(values[entry], point[column], chi2)
                    gaps[column] += pull * gap
                    slopes[column] += pull * slope
                    pull_on_entries[column] += pulls[row]
        for k in range(len(point)):
            gap, slope = _gap(zero, point[k], chi2)
            pull_on_gaps = pull_on_zero - pull_on_entries[k]
            chain = 2 * parameters[concept, 0, k] if chi2 else 1.0
            gradient[concept, 0, k] = 2 * weights[k] * (slopes[k] + pull_on_gaps * slope) * chain
            gradient[concept, 1, k] = 2 * parameters[concept, 1, k] * (gaps[k] + pull_on_gaps * gap)
    return loss, gradient
