"""The convex problem under every SVM here, solved by block ascent in the dual.

    minimise  ½‖β‖² + Σₘ cₘ loss(ξₘ)    with loss(ξ) = ξ or ξ²,
    such that yₘ β·Φⱼ ≥ marginⱼ − ξₘ and ξₘ ≥ 0, for each constraint j of block m.

A block is an image, and all its constraints share one slack (Eq. 8). An ordinary SVM has one
constraint per block. Φⱼ has four parts, and β = (shared, own, bias, pairwise) has the same:

    the block's row of `shared` | the constraint's row of `own` | a constant | its `cut`

The constant makes the bias a regularised weight, as in LIBLINEAR. The dual has αⱼ ≥ 0 with
Aₘ = Σⱼ αⱼ and β = Σⱼ αⱼ yₘ Φⱼ, except that the pairwise weight is clipped at zero to keep λ ≤ 0:

    maximise  Σⱼ αⱼ marginⱼ − ½‖β‖² − Σₘ Aₘ²/4cₘ   (squared hinge)
              Σⱼ αⱼ marginⱼ − ½‖β‖²  with Aₘ ≤ cₘ   (hinge)

A visit to a block moves weight from its least to its most violated constraint, which leaves Aₘ
alone, and then steps along the most violated one.

Where blocks far outnumber weights, each step overshoots, and plain ascent needs ever more epochs.
So an epoch adds ½κ‖β − β₀‖² to the objective, where β₀ is the result of the epoch before (the
proximal point method). That makes β = (v + κβ₀) / (1 + κ), with v = Σⱼ αⱼ yₘ Φⱼ. The duality gap
is always that of the original problem, in which it gains the term ½‖β − v‖².
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from annotated_types import Ge, Interval

from regionsvm.compiled import compiled, prefetch, row_add, row_dot, row_prefetch, rows_dot
from regionsvm.models.base import Learner, Positive, Seed

C_AT_UNIT_VARIANCE = 2.0  # 1 to 3 suits every SVM on Musk1, Elephant and planted bags
MAX_EPOCHS = 2000
FEWEST_RUNS, LONGEST_RUN = 5000, 25
LOOK_AHEAD = 6  # Blocks are fetched this many visits early, or shuffled visits would wait for them.
_BIAS, _PAIRWISE = -2, -1


class NotConverged(UserWarning):
    """Training stopped at an iteration limit."""


class Objective(NamedTuple):
    """Eq. 7's loss and its weight, and how closely to minimise it.

    The solution is that for features divided by `unit`, though they are never divided.
    """

    C: float
    squared: bool
    positive_weight: float
    intercept_scaling: float
    tol: float
    unit: float

    def costs(self, signs: np.ndarray) -> np.ndarray:
        """cₘ for each of `signs`, whose magnitudes are weights."""
        return self.C / self.unit**2 * np.where(signs > 0, self.positive_weight, 1.0) * abs(signs)

    def of(self, violations: np.ndarray) -> np.ndarray:
        return np.maximum(violations, 0) ** (1 + self.squared)

    def total_loss(self, signs: np.ndarray, scores: np.ndarray) -> float:
        return float((self.costs(signs) * self.of(1 - np.sign(signs) * scores))[signs != 0].sum())

    def warn_of(self, gap: float) -> None:
        if gap > self.tol:
            advice = "Lower C, or standardise the features."
            message = f"Training stopped at a duality gap of {gap:.2g}, above tol={self.tol:g}."
            warnings.warn(f"{message} {advice}", NotConverged, stacklevel=3)


@dataclass(frozen=True)
class SvmLearner(Learner):
    """The options that all the SVMs share.

    Parameters
    ----------
    C : float or "scale"
        The weight of the loss against the regulariser. A number applies to the features as they
        are. "scale" is 2 for features of total variance 1, and follows their scale.
    loss : {"squared_hinge", "hinge"}
        What a violation of the margin costs.
    positive_weight : float
        A factor on `C` for the positive class.
    intercept_scaling : float
        The constant feature whose weight is the bias. With 0 there is no bias. If `C` is "scale",
        it counts in units of the features' typical norm.
    tol : float
        The relative duality gap at which to stop.
    random_state : int
        Seeds the order in which the solver visits the bags.
    """

    C: Positive | Literal["scale"] = "scale"
    loss: Literal["hinge", "squared_hinge"] = "squared_hinge"
    positive_weight: Positive = 1.0
    intercept_scaling: Annotated[float, Ge(0)] = 1.0
    tol: Annotated[float, Interval(gt=0, lt=1)] = 0.01
    random_state: Seed = 0

    def objective(self, moments: Callable[[], tuple[np.ndarray, float]]) -> Objective:
        """`moments()` gives the mean of the training vectors, and their total variance."""
        C, constant, unit = self.C, self.intercept_scaling, 1.0
        if C == "scale":
            mean, variance = moments()
            offset = float(np.square(mean).sum())
            # Beside a far larger mean, the solver would take very long to resolve the variance.
            C, unit = C_AT_UNIT_VARIANCE, max(variance, offset / 1000) ** 0.5 or 1.0
            constant *= (1 + offset / unit**2) ** 0.5  # so that the bias can make up for the mean
        squared = self.loss == "squared_hinge"
        return Objective(C, squared, self.positive_weight, constant, self.tol, unit)


class Constraints(NamedTuple):
    """Block m owns constraints `first[m]:first[m + 1]`, and may own none."""

    shared: np.ndarray  # (n_blocks, n_shared) float32; may have no columns
    shared_norms: np.ndarray  # (n_blocks,) squared
    signs: np.ndarray  # (n_blocks,) float64; ±1 times the block's weight
    first: np.ndarray
    own: Any  # a matrix from `rows_of`
    rows: np.ndarray  # (n_constraints,) into `own`
    norms: np.ndarray  # (n_constraints,) squared, of those rows
    margins: np.ndarray
    cuts: np.ndarray


class Solution(NamedTuple):
    shared: np.ndarray
    own: np.ndarray
    bias: float
    pairwise: float
    regulariser: float
    primal: float
    dual: float
    violations: np.ndarray  # each block's highest, or −∞ without constraints
    weights: np.ndarray  # all of β

    @property
    def gap(self) -> float:
        return 1 - self.dual / self.primal


def solve(
    problem: Constraints,
    width: int,
    alpha: np.ndarray,
    objective: Objective,
    seed: int,
    start: Solution | None = None,
) -> Solution:
    """Ascend from `alpha`, in place, until the relative duality gap is at most `objective.tol`.

    `width` is the number of columns of `problem.own`. `start` is the solution of a similar problem,
    which saves epochs where there are many blocks. The caller checks the returned gap.
    """
    costs, problem = objective.costs(problem.signs), problem._replace(signs=np.sign(problem.signs))
    sizes, n_shared = np.diff(problem.first), problem.shared.shape[1]
    everyone = active = np.flatnonzero(sizes)
    totals = np.add.reduceat(alpha, problem.first[everyone])
    if not objective.squared:
        alpha *= np.repeat(costs[everyone] / np.maximum(totals, costs[everyone]), sizes[everyone])
    constant, tiny = objective.intercept_scaling * objective.unit, 1e-12 * objective.unit**2
    raw = np.zeros(n_shared + width + 2, np.float32)  # β before its pairwise weight is clipped
    parts = raw[:n_shared], raw[n_shared:_BIAS], raw[_BIAS:]
    _accumulate(problem, alpha, constant, *parts)
    sums = raw.astype(float)  # v
    weights = _clipped(sums) if start is None else start.weights
    # A step's effect on its block's score, relative to its effect on the slack.
    stiffness = costs.mean() * (problem.norms.mean() + problem.shared_norms.mean() + constant**2)
    pull = _pull(stiffness, len(active), len(raw))

    # After many labels have changed, a multiple of the old α is a better start than α itself.
    slope = (alpha * problem.margins).sum() - pull / (1 + pull) * (sums * weights).sum()
    curvature = 2 * _half_square(_clipped(sums)) / (1 + pull)
    curvature += objective.squared * (np.square(totals) / costs[everyone]).sum() / 2
    if slope < curvature and curvature > 0:
        alpha *= max(slope / curvature, 0)
        sums *= max(slope / curvature, 0)

    violations = np.full(len(sizes), -np.inf)
    sweep = partial(_sweep, problem, costs, objective.squared, constant, tiny, alpha, *parts)
    random = np.random.default_rng(seed)
    for epoch in range(1, MAX_EPOCHS + 1):
        pull = _pull(stiffness, len(active), len(raw))
        raw[:] = (sums + pull * weights) / (1 + pull)
        active, gap, loss = sweep(violations, _shuffled(active, random), 1 / (1 + pull))
        sums, weights = (1 + pull) * raw.astype(float) - pull * weights, _clipped(raw)
        regulariser, lag = _half_square(weights), _lag(weights, sums)
        if lag > 4 * gap:
            stiffness *= 0.7  # κ now holds β back more than it steadies it.
        # That gap lags an epoch behind and leaves out easy blocks, so it only prompts a check.
        if gap / 3 + lag > objective.tol * (loss + regulariser) and epoch % 20:
            continue
        active, gap, loss = sweep(violations, everyone, 0.0)
        if gap + lag <= objective.tol * (loss + regulariser):
            break
    primal, bias = loss + regulariser, float(weights[_BIAS] * constant)
    pairwise, dual = float(weights[_PAIRWISE]), primal - gap - lag
    return Solution(*parts[:2], bias, pairwise, regulariser, primal, dual, violations, weights)


def _pull(stiffness: float, n_blocks: int, n_weights: int) -> float:
    """κ, which is 0 unless the blocks outnumber the weights. The rule was found by experiment."""
    return 1.5 * stiffness * max((n_blocks / n_weights) ** 0.5 - 1, 0)


def _shuffled(blocks: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Many blocks are shuffled in short runs, so that the processor can fetch ahead."""
    run = min(1 + len(blocks) // FEWEST_RUNS, LONGEST_RUN)
    order = (random.permutation(-(-len(blocks) // run))[:, None] * run + np.arange(run)).ravel()
    return blocks[order[order < len(blocks)]]


def _clipped(raw: np.ndarray) -> np.ndarray:
    weights = raw.astype(float)
    weights[_PAIRWISE] = min(weights[_PAIRWISE], 0)
    return weights


def _half_square(vector: np.ndarray) -> float:
    return float(np.square(vector).sum()) / 2  # A BLAS sum would depend on the threads.


def _lag(weights: np.ndarray, sums: np.ndarray) -> float:
    """The part of the duality gap that comes from β differing from v."""
    cut_off = max(sums[_PAIRWISE], 0)
    return _half_square(weights - _clipped(sums)) - float(weights[_PAIRWISE] * cut_off)


@compiled
def _accumulate(
    problem: Constraints,
    alpha: np.ndarray,
    constant: float,
    shared: np.ndarray,
    own: np.ndarray,
    extra: np.ndarray,
) -> None:
    for block in range(len(problem.signs)):
        total = 0.0
        for j in range(problem.first[block], problem.first[block + 1]):
            if alpha[j] > 0:
                signed = problem.signs[block] * alpha[j]
                row_add(problem.own, problem.rows[j], signed, own)
                extra[_PAIRWISE] += signed * problem.cuts[j]
                total += signed
        if total != 0:
            row_add(problem.shared, block, total, shared)
            extra[_BIAS] += total * constant


@compiled
def _sweep(
    problem: Constraints,
    costs: np.ndarray,
    squared: bool,
    constant: float,
    tiny: float,
    alpha: np.ndarray,
    shared: np.ndarray,
    own: np.ndarray,
    extra: np.ndarray,
    violations: np.ndarray,
    blocks: np.ndarray,
    reach: float,
) -> tuple[np.ndarray, float, float]:
    """Visit `blocks`. Return those worth another visit, their duality gap and their loss.

    `reach` is 1 / (1 + κ), or 0 to measure without moving.
    """
    shared_rows, shared_norms, signs, first, own_rows, rows, norms, margins, cuts = problem
    has_shared = len(shared) > 0
    kept = np.empty(len(blocks), np.int64)
    n_kept, gap, loss = 0, 0.0, 0.0
    for visit, block in enumerate(blocks):
        if visit + 3 * LOOK_AHEAD < len(blocks):
            # Each stage of fetching needs an index from the stage before.
            far, near = blocks[visit + 3 * LOOK_AHEAD], blocks[visit + LOOK_AHEAD]
            prefetch(first, far)
            prefetch(signs, far)
            prefetch(costs, far)
            prefetch(shared_norms, far)
            prefetch(violations, far)
            j = first[blocks[visit + 2 * LOOK_AHEAD]]
            prefetch(rows, j)
            prefetch(alpha, j)
            prefetch(norms, j)
            prefetch(margins, j)
            prefetch(cuts, j)
            row_prefetch(own_rows, rows[first[near]])
            if has_shared:
                row_prefetch(shared_rows, near)
        sign, cost = signs[block], costs[block]
        base = extra[_BIAS] * constant
        if has_shared:
            base += row_dot(shared_rows, block, shared)
        pairwise = min(extra[_PAIRWISE], 0.0)
        most = least = -1
        highest, lowest, total = -np.inf, np.inf, 0.0
        for j in range(first[block], first[block + 1]):
            score = base + row_dot(own_rows, rows[j], own) + pairwise * cuts[j]
            violation = margins[j] - sign * score
            if violation > highest:
                most, highest = j, violation
            if alpha[j] > 0:
                total += alpha[j]
                gap -= alpha[j] * violation
                if violation < lowest:
                    least, lowest = j, violation
        violations[block] = highest
        slack = max(highest, 0.0)
        block_loss = cost * (slack * slack if squared else slack)
        loss += block_loss
        gap += block_loss + (total * total / (4 * cost) if squared else 0.0)
        if total > 0 or highest > -0.1:
            kept[n_kept] = block
            n_kept += 1
        if reach == 0 or (total == 0 and highest <= 0):
            continue

        norm = norms[most] + cuts[most] ** 2
        moved, push = 0.0, sign * reach
        if least >= 0 and highest > lowest:
            product = rows_dot(own_rows, rows[least], rows[most]) + cuts[most] * cuts[least]
            distance = max(norm + norms[least] + cuts[least] ** 2 - 2 * product, tiny)
            moved = min(alpha[least], (highest - lowest) / (reach * distance))
            alpha[least] -= moved
            alpha[most] += moved
            highest -= reach * moved * (norm - product)
            row_add(own_rows, rows[least], -push * moved, own)
            extra[_PAIRWISE] -= push * moved * cuts[least]

        curvature = reach * max(norm + shared_norms[block] + constant * constant, tiny)
        if squared:
            step = (2 * cost * highest - total) / (2 * cost * curvature + 1)
        else:
            step = min(highest / curvature, cost - total)
        step = max(step, -alpha[most])
        alpha[most] += step
        if moved + step != 0:
            row_add(own_rows, rows[most], push * (moved + step), own)
            extra[_PAIRWISE] += push * (moved + step) * cuts[most]
        if step != 0:
            extra[_BIAS] += push * step * constant
            if has_shared:
                row_add(shared_rows, block, push * step, shared)
    return kept[:n_kept], gap, loss
