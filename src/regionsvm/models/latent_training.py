"""Training the region-based latent SVM (section 3.2, Eq. 7–11).

EM alternates between fixing the positives' states (Eq. 11) and solving the convex problem that
is left. That problem has a constraint for every labelling of every negative (Eq. 10), so it is
solved by cutting planes: solve on a working set, find each negative's best labelling, add those
that are violated, and stop when the duality gap over all labellings is small.
"""

import warnings
from dataclasses import replace

import numpy as np

from regionsvm.bags import Bags, offsets_of, ranges
from regionsvm.compiled import frozen
from regionsvm.models.inference import evaluate, infer
from regionsvm.models.latent_model import (
    LatentModel,
    Regions,
    Structure,
    deviation_products,
    region_costs,
    region_factors,
)
from regionsvm.models.linear_svm import WholeRows
from regionsvm.models.rows import instance_sums, project, squared_norms, weighted_sums
from regionsvm.models.solver import Constraints, NotConverged, Objective, Solution, solve

MAX_CUTTING_ROUNDS = 300
NEAR_MARGIN = -1.25  # negatives that score less are looked at again only to confirm the gap
IDLE_SOLVES = 2  # a constraint that is inactive in this many solves is dropped
_ENTRY = np.dtype(
    [
        ("image", np.int64),
        ("slot", np.int64),
        ("norm", float),
        ("cut", float),
        ("cost", float),
        ("alpha", float),
        ("idle", np.int64),
    ]
)


def shared_part(bags: Bags, of_whole: bool, n_states: int, centred: bool) -> WholeRows:
    """The part of Φ that no labelling changes. It is the same for every class."""
    rows = bags.whole if of_whole else instance_sums(bags)
    rows *= np.float32(n_states**-0.5)
    return WholeRows.of(rows, centred)


class LatentTrainer:
    """Fits one class; `signs` is 0 for bags to leave out.

    The negatives' constraints hold whatever C, λ and the start, so later fits reuse them.
    """

    def __init__(self, regions: Regions, signs: np.ndarray, seed: int) -> None:
        self.regions, bags = regions, regions.bags
        self.bags, self.signs, self.seed = bags, signs.astype(float), seed
        self.offsets = offsets_of(bags.sizes)
        self.positives = np.flatnonzero(signs > 0)
        self.states = np.zeros(self.offsets[-1], np.int8)
        self.scores, self.cuts = np.zeros(len(bags)), np.zeros(len(bags))
        self.structure: Structure | None = None

    def fit(
        self,
        start: np.ndarray,
        shared: WholeRows,
        structure: Structure,
        objective: Objective,
        rounds: int | None,
    ) -> LatentModel:
        """Run EM from the states `start`, for `rounds` convex steps or until it gains no more."""
        self.shared = shared
        self._begin(start, structure, objective.unit)
        history: list[tuple[float, float]] = []
        for _ in range(rounds or 100):
            solution, value, gap = self._convex_step(objective)
            previous = min((earlier for earlier, _ in history), default=np.inf)
            history.append((value, gap))
            # Within the gap the objective can rise, so the last round need not be the best.
            if value < previous:
                best = solution
            if previous - value <= objective.tol * value:
                break
            self._constrain(self.positives)
        else:
            if rounds is None:
                warnings.warn("EM still gained after 100 rounds.", NotConverged, stacklevel=2)
        objective.warn_of(max(gap for _, gap in history))
        return self._model(best, structure, np.array(history))

    def _begin(self, start: np.ndarray, structure: Structure, unit: float) -> None:
        self.code, self.state_costs = structure.code(), structure.state_costs()
        self.shares = self.regions.shares if structure.deviations else None
        self.fixed_pairwise = structure.pairwise or 0.0
        self.cut_scale = 0.0
        if structure.pairwise is None:
            total = self.bags[self.signs != 0].graph()[1].sum(dtype=float)
            usual = np.count_nonzero(self.signs) / total if total else 0.0
            self.cut_scale = (structure.pairwise_scale or usual) * unit
        images = self.positives
        if self.structure != replace(structure, pairwise=0.0):
            self.structure = replace(structure, pairwise=0.0)
            self.working = WorkingSet(len(self.bags), self.code.shape[1], self.bags.n_features)
            images = np.flatnonzero(self.signs)
        self.states[:] = start
        no_unary = np.zeros((len(start), structure.n_states))
        self.cuts = evaluate(self.bags, no_unary, self.states).cuts
        self._constrain(images)

    def _convex_step(self, objective: Objective) -> tuple[Solution, float, float]:
        """Return the solution, Eq. 7's objective with the positives' best states, and the gap."""
        negative = self.signs < 0
        gap = 1.0
        for _ in range(MAX_CUTTING_ROUNDS):
            # Solving far beyond what the missing constraints allow would be wasted.
            closeness = max(objective.tol / 2, min(gap / 5, 0.1))
            solution = self._solve(objective._replace(tol=closeness))
            near = negative & (self.scores > NEAR_MARGIN)
            self.scores[self.positives] = 1 - solution.violations[self.positives]
            for group in (near, negative & ~near):
                self._relabel(np.flatnonzero(group), solution)
                primal = solution.regulariser + objective.total_loss(self.signs, self.scores)
                gap = 1 - solution.dual / primal
                if gap > objective.tol:
                    break
            else:
                break
            # Leave out the many labellings that would each close very little of the gap.
            missed = negative * (objective.of(1 + self.scores) - objective.of(solution.violations))
            if not missed.max() > 0 and solution.gap > closeness:
                break
            self._constrain(np.flatnonzero(missed > max(missed.sum(), 0) / (4 * near.sum() + 4)))
        self._relabel(self.positives, solution)
        value = solution.regulariser + objective.total_loss(self.signs, self.scores)
        return solution, value, gap

    def _solve(self, objective: Objective) -> Solution:
        working = self.working
        images, cuts, alpha = map(working.column, ("image", "cut", "alpha"))
        fixed = self.fixed_pairwise * cuts - working.column("cost")
        problem = Constraints(
            shared=self.shared.rows,
            shared_norms=self.shared.norms,
            signs=self.signs,
            first=working.first,
            own=working.vectors,
            rows=working.column("slot"),
            norms=working.column("norm"),
            margins=1 - np.sign(self.signs[images]) * fixed,
            cuts=cuts * self.cut_scale,
        )
        solution = solve(problem, working.vectors.shape[1], alpha, objective, self.seed)
        working.prune(alpha, protected=self.signs > 0)
        return solution

    def _relabel(self, images: np.ndarray, solution: Solution) -> None:
        """Eq. 6: set the best states of `images`, and their scores."""
        bags, pairwise = self.bags[images], self._pairwise(solution)
        base = project(self.shared.rows, images, solution.shared[None])[:, 0] + solution.bias
        contrasts = project(bags.features, bags.rows, solution.own.reshape(-1, bags.n_features))
        regions = self._rows(images)
        if self.shares is not None:
            contrasts = deviation_products(contrasts, self.shares[regions], bags.sizes)
        unary = contrasts @ self.code.T - region_costs(bags, self.state_costs)
        floors = np.where(self.signs[images] < 0, -1 - base, -np.inf)
        labelling = infer(bags, unary, pairwise, floors)
        self.states[regions] = labelling.states
        self.cuts[images] = labelling.cuts
        self.scores[images] = base + labelling.unary + pairwise * labelling.cuts

    def _constrain(self, images: np.ndarray) -> None:
        """Put the present states of `images` in the working set; a positive's replace its last."""
        bags, regions = self.bags[images], self._rows(images)
        states = self.states[regions]
        factors = self.code[states]
        if self.shares is not None:
            factors = region_factors(factors, self.shares[regions], bags.sizes)
        costs = np.add.reduceat(self.state_costs[states], offsets_of(bags.sizes)[:-1]) / bags.sizes
        replacing = self.signs[images] > 0
        self.working.add(images, bags, factors, self.cuts[images], costs, replacing)

    def _rows(self, images: np.ndarray) -> np.ndarray:
        return ranges(self.offsets[images], self.offsets[images + 1])

    def _pairwise(self, solution: Solution) -> float:
        return self.fixed_pairwise + self.cut_scale * solution.pairwise

    def _model(self, solution: Solution, structure: Structure, history: np.ndarray) -> LatentModel:
        shared = solution.shared * np.float32(structure.n_states**-0.5)
        weights = self.code @ solution.own.reshape(-1, self.bags.n_features)
        if not structure.deviations:
            weights, shared = weights + shared, shared[:0]
        pairwise, bias = self._pairwise(solution), self.shared.bias(solution.shared, solution.bias)
        return LatentModel(
            weights.astype(np.float32), self.state_costs, pairwise, shared, bias, history
        )


class WorkingSet:
    """The labellings that constrain the model, each kept as its feature vector (Eq. 4 and 5).

    The entries are sorted by image, and their vectors lie in the reusable slots of one array. A
    summed vector is read many times faster than the regions that it sums.
    """

    def __init__(self, n_images: int, n_directions: int, n_features: int) -> None:
        self.n_images = n_images
        self.entries = np.zeros(0, _ENTRY)
        self.slots = np.empty((0, n_directions, n_features), np.float32)

    @property
    def vectors(self) -> np.ndarray:
        n_slots, n_directions, n_features = self.slots.shape
        return frozen(self.slots.reshape(n_slots, n_directions * n_features))

    @property
    def first(self) -> np.ndarray:
        return offsets_of(np.bincount(self.entries["image"], minlength=self.n_images))

    def column(self, name: str) -> np.ndarray:
        return self.entries[name].copy()

    def add(
        self,
        images: np.ndarray,
        bags: Bags,
        factors: np.ndarray,
        cuts: np.ndarray,
        costs: np.ndarray,
        replacing: np.ndarray,
    ) -> None:
        """Add a labelling of each of `images`, given as the `factors` of its regions in `bags`.

        Where `replacing`, it takes the place and the dual weight of the image's other entries.
        """
        new = np.zeros(len(images), _ENTRY)
        new["image"], new["cut"], new["cost"] = images, cuts, costs
        totals = np.bincount(self.entries["image"], self.entries["alpha"], self.n_images)
        new["alpha"] = totals[images] * replacing
        replaced = np.zeros(self.n_images, bool)
        replaced[images[replacing]] = True
        self.entries = self.entries[~replaced[self.entries["image"]]]
        slots = new["slot"] = self._free_slots(len(images))
        weighted_sums(bags, factors, self.slots, slots)
        new["norm"] = squared_norms(self.vectors, slots)
        entries = np.concatenate([self.entries, new])
        self.entries = entries[np.argsort(entries["image"], kind="stable")]

    def prune(self, alpha: np.ndarray, protected: np.ndarray) -> None:
        """Record a solve, and drop the long-inactive entries of images that are not protected."""
        self.entries["alpha"] = alpha
        self.entries["idle"] = np.where(alpha > 0, 0, self.entries["idle"] + 1)
        keep = (self.entries["idle"] < IDLE_SOLVES) | protected[self.entries["image"]]
        self.entries = self.entries[keep]

    def _free_slots(self, count: int) -> np.ndarray:
        if len(self.entries) + count > len(self.slots):
            # Pages that are never written cost nothing, so grow generously.
            grown = np.empty((3 * (len(self.entries) + count), *self.slots.shape[1:]), np.float32)
            for slot in self.entries["slot"]:
                grown[slot] = self.slots[slot]
            self.slots = grown
        free = np.ones(len(self.slots), bool)
        free[self.entries["slot"]] = False
        return np.flatnonzero(free)[:count]
