"""Diverse Density (Maron and Lozano-Pérez, 1998) and EM-DD (Zhang and Goldman, 2001).

Both climb the likelihood of `noisy_or` from instances of positive bags, and keep the best summit.
EM-DD climbs on each bag's closest instance alone, and picks those anew every few steps.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, Interval

from regionsvm.bags import Bags, Matrix, is_sparse, offsets_of
from regionsvm.compiled import compiled
from regionsvm.errors import UserError
from regionsvm.models.base import Learner, Metric, Point, Prediction, Seed, State, check_metric
from regionsvm.models.noisy_or import Likelihood, log_odds
from regionsvm.models.rows import best_instances, in_best_layout, in_layout

# The scales start equal, and put the average instance this far away. From narrower concepts the
# search learns sparse histograms by heart.
_FIRST_DISTANCE = 3.0
_STEPS_PER_ROUND = 6  # of EM-DD
_TOLERANCE = 1e-5
_BLOCK_BAGS = 256
_MEMORY, _BACKTRACKS, _SUFFICIENT_DECREASE = 6, 20, 1e-4  # of L-BFGS


@dataclass(frozen=True)
class DiverseDensityLearner(Learner):
    """Finds a point near an instance of every positive bag, and far from all negative instances.

    Parameters
    ----------
    concepts : int
        The number of points. An instance is judged by the closest. Several points need a
        `max_iter` near 100.
    starts : int or None
        How many instances of positive bags to climb from. None takes all.
    method : {"noisy_or", "em"}
        "em" is EM-DD, for which a bag is its closest instance.
    metric : {"euclidean", "chi2"}
        The distance from a point. "chi2" is for histograms.
    max_iter : int
        The quasi-Newton steps from each start. Stopping early is the only regulariser.
    random_state : int
        Picks the starts, and the sample of `max_bags`.
    max_bags : int or None
        Train on a sample of at most this many positive bags and as many negative ones, which bounds
        the time. None takes all.
    """

    concepts: Annotated[int, Interval(ge=1, le=100)] = 1
    starts: Annotated[int, Interval(ge=1, le=100_000)] | None = 30
    method: Literal["noisy_or", "em"] = "noisy_or"
    metric: Metric = "euclidean"
    max_iter: Annotated[int, Interval(ge=1, le=100_000)] = 30
    random_state: Seed = 0
    max_bags: Annotated[int, Ge(2)] | None = None

    def fit(self, bags: Bags, labels: np.ndarray, point: Point) -> State:
        own = replace(self, **point)
        points, scales, losses = zip(*(own._train(bags, signs) for signs in labels.T), strict=True)
        return {
            "points": np.array(points),
            "scales": np.array(scales),
            "log_likelihoods": -np.array(losses),
            "metric": np.array(own.metric),
            "method": np.array(own.method),
        }

    def predict(self, state: State, bags: Bags) -> Prediction:
        """Scores and evidence are log-odds."""
        # Compiled code checks no bounds, and the state may come from a stranger's model file.
        if state["points"].shape[2:] != (bags.n_features,):
            raise ValueError(f"The stored concepts do not fit {bags.n_features} features.")
        own = replace(self, metric=state["metric"].item(), method=state["method"].item())
        classes = zip(state["points"], state["scales"], strict=True)
        explained = [own._log_odds(bags, points, scales) for points, scales in classes]
        scores, evidence = map(np.column_stack, zip(*explained, strict=True))
        return Prediction(scores, evidence.astype(np.float32), evidence > 0)

    def log_probability(self, scores: np.ndarray) -> np.ndarray:
        return -np.logaddexp(0, -scores)

    def _log_odds(
        self, bags: Bags, points: np.ndarray, scales: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The log-odds of each bag, and of each instance."""
        points = np.sqrt(points) if self.metric == "chi2" else points
        parameters, parts = np.stack([points, scales], axis=1), []
        for start in range(0, len(bags), _BLOCK_BAGS):
            block = bags[start : start + _BLOCK_BAGS]
            instances = in_layout(block.instances(), is_sparse(block.features))
            check_metric(self.metric, instances)
            likelihood = Likelihood(instances, offsets_of(block.sizes), self.metric)
            parts.append(likelihood.distances(parameters))
        distances, offsets = np.concatenate(parts), offsets_of(bags.sizes)
        evidence = log_odds(distances, np.arange(len(distances) + 1))
        if self.method == "em":
            return np.maximum.reduceat(evidence, offsets[:-1]), evidence
        return log_odds(distances, offsets), evidence

    def _train(self, bags: Bags, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """The best points and scales, and minus the logarithm of their diverse density."""
        if not (signs > 0).any():
            raise UserError("Diverse Density needs a positive training image for every class.")
        random = np.random.default_rng(self.random_state)
        sides = [random.permutation(np.flatnonzero(side)) for side in (signs > 0, signs < 0)]
        chosen = np.sort(np.concatenate([side[: self.max_bags] for side in sides]))
        bags, signs = bags[chosen], signs[chosen].astype(float)
        instances = bags.instances()
        check_metric(self.metric, instances)
        varying, unit, instances = _in_natural_units(instances)
        climber = _Climber(self, instances, offsets_of(bags.sizes), signs)
        starts = _starts(climber.offsets, signs > 0, self.random_state)[: self.starts]
        loss, parameters = climber.add_concept(np.zeros((0, 2, len(varying))), starts)
        for _ in range(self.concepts - 1):
            loss, parameters = climber.add_concept(parameters, starts)
        # The early concepts had to explain too many bags, so each is sought again.
        for _ in range(self.concepts - 1):
            other_loss, others = climber.add_concept(parameters[1:], starts)
            if other_loss < loss:
                loss, parameters = other_loss, others
            else:
                parameters = np.roll(parameters, -1, axis=0)

        chi2 = self.metric == "chi2"
        points, scales = np.zeros((2, self.concepts, bags.n_features))
        points[:, varying] = unit * (parameters[:, 0] ** 2 if chi2 else parameters[:, 0])
        scales[:, varying] = np.abs(parameters[:, 1]) / (np.sqrt(unit) if chi2 else unit)
        return points, scales, loss


def _in_natural_units(instances: Matrix) -> tuple[np.ndarray, float, Matrix]:
    """The columns that vary, their typical deviation, and those columns divided by it."""
    spans = in_layout(instances.max(axis=0) - instances.min(axis=0), False)
    varying = np.flatnonzero(spans)
    if not len(varying):
        raise UserError("All instances are equal, so there is no concept to find.")
    instances = in_best_layout(instances[:, varying])
    wide = instances.astype(np.float64)
    if is_sparse(wide):
        variances = (wide**2).mean(axis=0) - wide.mean(axis=0) ** 2
    else:
        variances = wide.var(axis=0)
    unit = float(np.sqrt(variances.mean()))
    return varying, unit, (wide / unit).astype(np.float32)


def _starts(offsets: np.ndarray, positive: np.ndarray, seed: int) -> np.ndarray:
    """Rows of the positive bags, whole bag after whole bag, as each must hold the concept."""
    random = np.random.default_rng(seed)
    order = random.permutation(np.flatnonzero(positive))
    return np.concatenate([random.permutation(np.arange(*offsets[[m, m + 1]])) for m in order])


class _Climber:
    """Local search on one training set."""

    def __init__(
        self,
        options: DiverseDensityLearner,
        instances: Matrix,
        offsets: np.ndarray,
        signs: np.ndarray,
    ) -> None:
        self.options, self.instances = options, instances
        self.offsets, self.signs = offsets, signs
        self.likelihood = Likelihood(instances, offsets, options.metric)
        self.mean = instances.mean(axis=0, dtype=np.float64)
        # Scales are searched in this unit, so that they and the point are both of order 1.
        self.units = np.ones((2, instances.shape[1]))
        self.units[1] = np.sqrt(_FIRST_DISTANCE / (2 * instances.shape[1]))

    def add_concept(self, parameters: np.ndarray, starts: np.ndarray) -> tuple[float, np.ndarray]:
        """Try one more concept from each start. The others move with it."""
        guesses = (np.concatenate([parameters, self._first_guess(row)]) for row in starts)
        return min(map(self._climb, guesses), key=lambda summit: summit[0])

    def _first_guess(self, row: int) -> np.ndarray:
        point = in_layout(self.instances[[row]], False)[0].astype(np.float64)
        if self.options.metric == "chi2":
            point = np.sqrt(0.9 * point + 0.1 * self.mean)  # a root at zero could never move
        guess = np.stack([point, np.ones(len(point))])[None]
        guess[0, 1] = np.sqrt(_FIRST_DISTANCE / self.likelihood.distances(guess).mean())
        return guess

    def _climb(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss at the summit above `parameters`, and that summit."""
        steps = self.options.max_iter
        if self.options.method == "noisy_or":
            return self._minimise(self.likelihood, parameters, steps)
        loss, closest = self._closest(parameters)
        # A round cannot raise the loss on its instances, but a negative bag's next one may.
        best = loss, parameters
        for done in range(0, steps, _STEPS_PER_ROUND):
            _, parameters = self._minimise(closest, parameters, min(_STEPS_PER_ROUND, steps - done))
            loss, closest = self._closest(parameters)
            if loss < best[0]:
                best = loss, parameters
        return best

    def _closest(self, parameters: np.ndarray) -> tuple[float, Likelihood]:
        """The E-step: each bag reduced to its closest instance, and the loss on those."""
        rows = best_instances(-self.likelihood.distances(parameters), np.diff(self.offsets))
        closest = Likelihood(self.instances[rows], np.arange(len(rows) + 1), self.options.metric)
        return closest.loss(parameters, self.signs)[0], closest

    def _minimise(
        self, likelihood: Likelihood, start: np.ndarray, steps: int
    ) -> tuple[float, np.ndarray]:
        def function(flat: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = likelihood.loss(flat.reshape(start.shape) * self.units, self.signs)
            return loss, (gradient * self.units).ravel()

        flat = (start / self.units).ravel()
        loss, flat = minimise(function, flat, steps, _TOLERANCE)
        return loss, flat.reshape(start.shape) * self.units


def minimise(
    function: Callable[[np.ndarray], tuple[float, np.ndarray]],
    point: np.ndarray,
    max_iter: int,
    tol: float,
) -> tuple[float, np.ndarray]:
    """Limited-memory BFGS with backtracking (Nocedal and Wright, algorithms 7.4 and 7.5).

    `function` gives a value and a gradient. The lowest value and its point are returned after
    `max_iter` steps, or once a step gains less than `tol` × max(|value|, 1). Our functions take
    microseconds, so the bookkeeping of SciPy's L-BFGS-B would take most of the time.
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
