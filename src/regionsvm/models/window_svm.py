"""An SVM on a spatial pyramid, and the latent SVM that adds a window of figure to it.

    f(X) = Σ_c w_c·x_c / √5  +  b  +  T log mean_z exp(ρ d·x_z / T)

The first sum is over the pyramid's five cells, which no state changes. The hidden state z is the
window whose regions are figure. The last term is Eq. 6 with soft states: it tends to the best
window's score as T falls, and to the mean score of all windows as T grows.

Eq. 7 with the squared hinge is smooth in this f, so L-BFGS minimises it. Descent starts from d = 0,
where all windows are equally likely, so no start favours a place. Eq. 7 with the positives' states
held fixed is 1-strongly convex, so half the gradient's squared norm bounds its duality gap.
"""

import warnings
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar

import numpy as np
from annotated_types import Interval

from regionsvm.bags import Bags, offsets_of
from regionsvm.compiled import compiled, row_add, row_dot, rows_of
from regionsvm.models.base import Learner, Point, Positive, Prediction, State, pack_histories
from regionsvm.models.pyramid import PYRAMID, box_means, box_vectors, overlaps, windows
from regionsvm.models.solver import NotConverged

MAX_STEPS = 500
N_CELLS = len(PYRAMID)
_CELL_SCALE = N_CELLS**-0.5
_CONSTANT = 0.3  # the feature whose weight is the bias


@dataclass(frozen=True)
class PyramidLearner(Learner):
    """A linear SVM on the whole image, its centre and three horizontal bands.

    Parameters
    ----------
    C : float
        The weight of the squared hinge loss against the regulariser. The features have unit norm.
    root : bool
        Whether to take the square root of each cell's counts. This is for regions that share
        their image's root, as with `shared_root`.
    tol : float
        The relative duality gap at which to stop.
    """

    most_jobs: ClassVar[int] = 4  # Each job computes the cells' vectors again.

    C: Positive = 0.3
    root: bool = False
    tol: Annotated[float, Interval(gt=0, lt=1)] = 0.01

    def search(
        self, bags: Bags, labels: np.ndarray, held_out: Bags, grid: list[Point]
    ) -> np.ndarray:
        points = [replace(self, **point) for point in grid]
        scores: dict[PyramidLearner, np.ndarray] = {}
        for shape in dict.fromkeys(point._shape() for point in points):
            alike = [point for point in dict.fromkeys(points) if point._shape() == shape]
            states = _train(bags, labels, alike)
            vectors = _vectors(states[0], held_out)
            scores |= {p: _scores(s, vectors)[0] for p, s in zip(alike, states, strict=True)}
        return np.array([scores[point] for point in points])

    def fit(self, bags: Bags, labels: np.ndarray, point: Point) -> State:
        return _train(bags, labels, [replace(self, **point)])[0]

    def predict(self, state: State, bags: Bags) -> Prediction:
        return Prediction(_scores(state, _vectors(state, bags))[0])

    def _shape(self) -> tuple[bool, float | None]:
        """What the vectors depend on: the root, and the side of a window."""
        return self.root, None

    def _pooling(self) -> tuple[float, float]:
        """ρ and T."""
        return 0.0, 1.0


@dataclass(frozen=True)
class WindowLearner(PyramidLearner):
    """The pyramid's SVM, plus the score of a hidden window in which the object may lie.

    Parameters
    ----------
    window : float
        The side of a window, as a share of the image's side.
    contrast : float
        ρ. The larger it is, the more freely the windows' weights may grow.
    temperature : float
        T. The smaller it is, the more the best window alone counts.
    """

    window: Annotated[float, Interval(ge=0.2, le=1)] = 0.4
    contrast: Positive = 1.0
    temperature: Positive = 0.3

    def predict(self, state: State, bags: Bags) -> Prediction:
        """A region's evidence is the mean score of the windows that hold it.

        It is figure if those windows are likelier than the others.
        """
        scores, by_window = _scores(state, _vectors(state, bags))
        shares = overlaps(bags, state["boxes"][N_CELLS:])
        shares /= shares.sum(axis=1, keepdims=True)

        def by_region(values: np.ndarray) -> np.ndarray:
            parts = zip(shares.T, values.swapaxes(0, 1), strict=True)
            return np.sum([s[:, None] * v.repeat(bags.sizes, axis=0) for s, v in parts], axis=0)

        chances = np.exp((by_window - by_window.max(axis=1, keepdims=True)) / state["pooling"][1])
        odds = by_region(chances / chances.mean(axis=1, keepdims=True))
        highest = np.maximum.reduceat(odds, offsets_of(bags.sizes)[:-1]).repeat(bags.sizes, axis=0)
        figure = odds >= np.minimum(highest, 1)
        return Prediction(scores, by_region(by_window).astype(np.float32), figure)

    def _shape(self) -> tuple[bool, float | None]:
        return self.root, self.window

    def _pooling(self) -> tuple[float, float]:
        return self.contrast, self.temperature


def _train(bags: Bags, labels: np.ndarray, points: list[PyramidLearner]) -> list[State]:
    """The state at each of `points`, which all have one shape."""
    root, side = points[0]._shape()
    boxes = np.vstack([PYRAMID, windows(side)]) if side else PYRAMID
    shared = {"boxes": boxes, "root": np.array(root), "means": box_means(bags, boxes, root)}
    vectors, states = _vectors(shared, bags), []
    for point in points:
        fitted = [_descend(vectors, signs.astype(float), point) for signs in labels.T]
        weights, histories = zip(*fitted, strict=True)
        own = {"weights": np.array(weights), "pooling": np.array(point._pooling())}
        states.append(shared | own | pack_histories(list(histories)))
    return states


def _vectors(state: State, bags: Bags) -> np.ndarray:
    return box_vectors(bags, state["boxes"], bool(state["root"]), state["means"])


def _n_weights(vectors: np.ndarray) -> int:
    """One vector for each cell, one for all windows, and the bias."""
    return min(vectors.shape[1], N_CELLS + 1) * vectors.shape[2] + 1


def _scores(state: State, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The scores (n_bags, n_classes), and each window's (n_bags, n_windows, n_classes)."""
    # Compiled code checks no bounds, and the state may come from a stranger's model file.
    if vectors.shape[1] < N_CELLS or state["weights"].shape[1:] != (_n_weights(vectors),):
        raise ValueError(f"Weights of shape {state['weights'].shape} do not fit the pyramid.")
    unlabelled, pooling = np.zeros(len(vectors)), state["pooling"].tolist()
    found = [_run(vectors, w, unlabelled, 0.0, *pooling)[2:] for w in state["weights"]]
    scores, by_window = (np.stack(part, axis=-1) for part in zip(*found, strict=True))
    return scores, by_window


def _descend(
    vectors: np.ndarray, signs: np.ndarray, point: PyramidLearner
) -> tuple[np.ndarray, np.ndarray]:
    """One class's weights, and the objective and its relative gap after each step."""
    from scipy.optimize import minimize

    history: list[tuple[float, float]] = []
    latest = (np.inf, np.inf)

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal latest
        loss, slope, _, _ = _run(vectors, weights, signs, point.C, *point._pooling())
        value, slope = loss + np.square(weights).sum() / 2, slope + weights
        latest = value, np.square(slope).sum() / 2 / value
        return value, slope

    def after_step(_: np.ndarray) -> None:
        history.append(latest)
        if latest[1] <= point.tol:
            raise StopIteration

    options = {"maxiter": MAX_STEPS, "maxcor": 8, "ftol": 0, "gtol": 0}
    start = np.zeros(_n_weights(vectors))
    found = minimize(objective, start, (), "L-BFGS-B", True, callback=after_step, options=options)
    if latest[1] > point.tol:
        message = f"Training stopped at a duality gap of {latest[1]:.2g}. Lower C."
        warnings.warn(message, NotConverged, stacklevel=2)
    return found.x.astype(np.float32), np.array(history or [latest])


def _run(vectors: np.ndarray, weights: np.ndarray, *rest: Any) -> Any:
    rows = rows_of(vectors.reshape(-1, vectors.shape[2]))
    return _loss(rows, vectors.shape[1], weights.astype(np.float32), *rest)


@compiled
def _loss(
    rows: np.ndarray,
    n_boxes: int,
    weights: np.ndarray,
    signs: np.ndarray,
    C: float,
    contrast: float,
    temperature: float,
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """Eq. 7's loss, its gradient, each bag's score, and the scores of its windows."""
    loss, slope = 0.0, np.zeros_like(weights)
    blocks = weights[:-1].reshape(-1, rows.shape[1])
    slopes = slope[:-1].reshape(-1, rows.shape[1])
    scores, by_window = np.empty(len(signs)), np.empty((len(signs), n_boxes - N_CELLS))
    chances = np.empty(n_boxes - N_CELLS)
    for bag in range(len(signs)):
        first, score = bag * n_boxes, _CONSTANT * weights[-1]
        for cell in range(N_CELLS):
            score += _CELL_SCALE * row_dot(rows, first + cell, blocks[cell])
        for z in range(len(chances)):
            by_window[bag, z] = contrast * row_dot(rows, first + N_CELLS + z, blocks[-1])
        if len(chances):
            best = by_window[bag].max()
            for z in range(len(chances)):
                chances[z] = np.exp((by_window[bag, z] - best) / temperature)
            score += best + temperature * np.log(chances.mean())
            chances /= chances.sum()
        scores[bag], slack = score, 1 - np.sign(signs[bag]) * score
        if slack > 0 and signs[bag] != 0:
            loss += C * abs(signs[bag]) * slack * slack
            pull = -2 * C * signs[bag] * slack
            slope[-1] += pull * _CONSTANT
            for cell in range(N_CELLS):
                row_add(rows, first + cell, pull * _CELL_SCALE, slopes[cell])
            for z in range(len(chances)):
                row_add(rows, first + N_CELLS + z, pull * contrast * chances[z], slopes[-1])
    return loss, slope, scores, by_window
