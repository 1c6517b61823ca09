"""The search for concepts: Diverse Density, and EM-DD (Zhang and Goldman, 2001).

Both climb the likelihood of `noisy_or` from instances of positive bags, and keep the best summit.
EM-DD climbs on each bag's closest instance alone, and picks those anew every few steps.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from regionsvm.bags import Bags, Matrix, offsets_of
from regionsvm.errors import UserError
from regionsvm.models.instances import check_count, check_metric, in_best_layout, in_layout
from regionsvm.models.lbfgs import minimise
from regionsvm.models.linear import best_instances
from regionsvm.models.noisy_or import Likelihood, log_odds

METHODS = ("noisy_or", "em")
# The scales start equal, and put the average instance this far away. From narrower concepts the
# search learns sparse histograms by heart.
_FIRST_DISTANCE = 3.0
_STEPS_A_ROUND = 6  # of EM-DD
_TOLERANCE = 1e-5
_BLOCK_BAGS = 256


@dataclass(frozen=True)
class Concepts:
    """`points` and `scales` are (n_concepts, n_features), in the units of the features."""

    points: np.ndarray
    scales: np.ndarray
    metric: str
    method: str

    def explain(self, bags: Bags) -> tuple[np.ndarray, np.ndarray]:
        """The log-odds of each bag, and of each instance."""
        points = np.sqrt(self.points) if self.metric == "chi2" else self.points
        parameters, parts = np.stack([points, self.scales], axis=1), []
        for start in range(0, len(bags), _BLOCK_BAGS):
            block = bags[start : start + _BLOCK_BAGS]
            instances = in_layout(block.instances(), sparse.issparse(block.features))
            check_metric(self.metric, instances)
            likelihood = Likelihood(instances, offsets_of(block.sizes), self.metric)
            parts.append(likelihood.distances(parameters))
        distances, offsets = np.concatenate(parts), offsets_of(bags.sizes)
        evidence = log_odds(distances, np.arange(len(distances) + 1))
        if self.method == "em":
            return np.maximum.reduceat(evidence, offsets[:-1]), evidence
        return log_odds(distances, offsets), evidence


@dataclass(frozen=True)
class ConceptSearch:
    """The settings of `regionsvm.DiverseDensity`, which describes them."""

    concepts: int = 1
    starts: int | None = 30
    method: str = "noisy_or"
    metric: str = "euclidean"
    max_iter: int = 30

    def __post_init__(self) -> None:
        check_count("concepts", self.concepts, 1)
        check_count("max_iter", self.max_iter, 1)
        if self.starts is not None:
            check_count("starts", self.starts, 1)
        if self.method not in METHODS:
            raise UserError(f"method must be one of {METHODS}, not {self.method!r}.")

    def run(self, bags: Bags, positive: np.ndarray, seed: int) -> tuple[Concepts, float]:
        """The best concepts, and minus the logarithm of their diverse density."""
        instances = bags.instances()
        check_metric(self.metric, instances)
        varying, unit, instances = _in_natural_units(instances)
        climber = _Climber(self, instances, offsets_of(bags.sizes), np.array(positive, bool))
        starts = _starts(climber.offsets, positive, np.random.default_rng(seed))[: self.starts]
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
        return Concepts(points, scales, self.metric, self.method), loss


def _in_natural_units(instances: Matrix) -> tuple[np.ndarray, float, Matrix]:
    """The columns that vary, their typical deviation, and those columns divided by it."""
    spans = in_layout(instances.max(axis=0) - instances.min(axis=0), False)
    varying = np.flatnonzero(spans)
    if not len(varying):
        raise UserError("All instances are equal, so there is no concept to find.")
    instances = in_best_layout(instances[:, varying])
    wide = instances.astype(np.float64)
    if sparse.issparse(wide):
        variances = (wide**2).mean(axis=0) - wide.mean(axis=0) ** 2
    else:
        variances = wide.var(axis=0)
    unit = float(np.sqrt(variances.mean()))
    return varying, unit, (wide / unit).astype(np.float32)


def _starts(offsets: np.ndarray, positive: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Rows of the positive bags, whole bag after whole bag, as each must hold the concept."""
    order = random.permutation(np.flatnonzero(positive))
    return np.concatenate([random.permutation(np.arange(*offsets[[m, m + 1]])) for m in order])


class _Climber:
    """Local search on one training set."""

    def __init__(
        self, search: ConceptSearch, instances: Matrix, offsets: np.ndarray, positive: np.ndarray
    ) -> None:
        self.search, self.instances = search, instances
        self.offsets, self.positive = offsets, positive
        self.likelihood = Likelihood(instances, offsets, search.metric)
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
        if self.search.metric == "chi2":
            point = np.sqrt(0.9 * point + 0.1 * self.mean)  # a root at zero could never move
        guess = np.stack([point, np.ones(len(point))])[None]
        guess[0, 1] = np.sqrt(_FIRST_DISTANCE / self.likelihood.distances(guess).mean())
        return guess

    def _climb(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss at the summit above `parameters`, and that summit."""
        steps = self.search.max_iter
        if self.search.method == "noisy_or":
            return self._minimise(self.likelihood, parameters, steps)
        loss, closest = self._closest(parameters)
        # A round cannot raise the loss on its instances, but a negative bag's next one may.
        best = loss, parameters
        for done in range(0, steps, _STEPS_A_ROUND):
            _, parameters = self._minimise(closest, parameters, min(_STEPS_A_ROUND, steps - done))
            loss, closest = self._closest(parameters)
            if loss < best[0]:
                best = loss, parameters
        return best

    def _closest(self, parameters: np.ndarray) -> tuple[float, Likelihood]:
        """The E-step: each bag reduced to its closest instance, and the loss on those."""
        rows = best_instances(-self.likelihood.distances(parameters), np.diff(self.offsets))
        closest = Likelihood(self.instances[rows], np.arange(len(rows) + 1), self.search.metric)
        return closest.loss(parameters, self.positive)[0], closest

    def _minimise(
        self, likelihood: Likelihood, start: np.ndarray, steps: int
    ) -> tuple[float, np.ndarray]:
        def function(flat: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = likelihood.loss(flat.reshape(start.shape) * self.units, self.positive)
            return loss, (gradient * self.units).ravel()

        flat = (start / self.units).ravel()
        loss, flat = minimise(function, flat, steps, _TOLERANCE)
        return loss, flat.reshape(start.shape) * self.units
