"""Limited-memory BFGS with a backtracking line search (Nocedal and Wright, algorithms 7.4, 7.5).

Diverse Density minimises thousands of functions that take microseconds to evaluate, where the
bookkeeping of SciPy's L-BFGS-B would take most of the time.
"""

from collections.abc import Callable

import numpy as np

from regionsvm.compiled import compiled

_MEMORY = 6
_SUFFICIENT_DECREASE = 1e-4
_BACKTRACKS = 20


def minimise(
    function: Callable[[np.ndarray], tuple[float, np.ndarray]],
    point: np.ndarray,
    max_iter: int,
    tol: float,
) -> tuple[float, np.ndarray]:
    """The lowest value found and its point. `function` gives a value and a gradient.

    Stops after `max_iter` steps, or once a step gains less than `tol` × max(|value|, 1).
    """
    steps, changes = np.zeros((2, _MEMORY, len(point)))
    value, gradient = function(point)
    stored = 0
    for _ in range(max_iter):
        direction, slope = _direction(gradient, steps, changes, stored)
        if not slope < 0:
            break
        for _ in range(_BACKTRACKS):
            trial = point + direction
            trial_value, trial_gradient = function(trial)
            if trial_value <= value + _SUFFICIENT_DECREASE * slope:
                break
            direction *= 0.3
            slope *= 0.3
        else:
            break
        stored = _remember(direction, trial_gradient - gradient, steps, changes, stored)
        gain = value - trial_value
        point, value, gradient = trial, trial_value, trial_gradient
        if gain < tol * max(abs(value), 1):
            break
    return value, point


@compiled
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for position in range(len(first)):
        total += first[position] * second[position]
    return total


@compiled
def _add(target: np.ndarray, factor: float, vector: np.ndarray) -> None:
    for position in range(len(target)):
        target[position] += factor * vector[position]


@compiled
def _remember(
    step: np.ndarray, change: np.ndarray, steps: np.ndarray, changes: np.ndarray, stored: int
) -> int:
    """Store the pair scaled to step · change = 1, unless the function curved downwards."""
    curvature = _dot(step, change)
    if not curvature > 1e-10 * _dot(change, change):
        return 0  # the old pairs describe another valley
    factor = 1 / np.sqrt(curvature)
    for position in range(len(step)):
        steps[stored % _MEMORY, position] = factor * step[position]
        changes[stored % _MEMORY, position] = factor * change[position]
    return stored + 1


@compiled
def _direction(
    gradient: np.ndarray, steps: np.ndarray, changes: np.ndarray, stored: int
) -> tuple[np.ndarray, float]:
    """The quasi-Newton step and the slope along it; without history, a step of length 1."""
    residual, direction = np.zeros(len(gradient)), np.zeros(len(gradient))
    _add(residual, -1.0, gradient)
    shares, oldest = np.zeros(_MEMORY), max(stored - _MEMORY, 0)
    for age in range(stored - 1, oldest - 1, -1):
        slot = age % _MEMORY
        shares[slot] = _dot(steps[slot], residual)
        _add(residual, -shares[slot], changes[slot])
    newest = changes[(stored - 1) % _MEMORY]
    curvature = _dot(newest, newest) if stored else np.sqrt(_dot(gradient, gradient))
    _add(direction, 1 / curvature, residual)
    for age in range(oldest, stored):
        slot = age % _MEMORY
        _add(direction, shares[slot] - _dot(changes[slot], direction), steps[slot])
    return direction, _dot(direction, gradient)
