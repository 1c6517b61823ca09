"""Our solvers beside LIBLINEAR and PyMaxflow, on the stock pipeline's features of trainval."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import stock
from harness import Comparison, Options, Timing, isolated, timed

from regionsvm.bags import Bags
from regionsvm.models.latent_svm import LatentLearner, models_of
from regionsvm.models.linear_svm import InstanceLearner
from regionsvm.parts import build

RBLSVM = {name: value for name, value in stock.PAPER.models["rblsvm"].items() if name != "grid"}
GRID = stock.points_of("rblsvm")
REFIT = GRID[len(GRID) // 2]
MI_SVM = {"C": 1.0, "intercept_scaling": 0.2, "rounds": 4}
TOLERANCES = (0.5, 0.3, 0.2, 0.1, 0.05, 0.03, 0.02, 0.01, 0.005, 0.003, 0.001)


def comparisons(options: Options) -> Iterator[Comparison]:
    dataset = options.dataset()
    dataset = dataset[dataset.splits != "test"]
    paths = [dataset.path(row) for row in range(len(dataset))]
    file = options.scratch / "trainval.joblib"
    labels = dataset.labels[:, :1] if options.small else dataset.labels[:, 1::5]
    joblib.dump((stock.encode(paths, paths, options.cores), labels, dataset.splits == "val"), file)
    classes = f"{labels.shape[1]} classes one by one"
    peer, theirs = "LIBLINEAR + PyMaxflow", isolated(stock_rblsvm, file)
    tol, ours = isolated(as_good_as, theirs, our_rblsvm, file)
    work = f"RBLSVM over the C grid, then refit, at `tol={tol}`; {classes}"
    yield Comparison(work, peer, ours, theirs, "Eq. 7", higher_is_better=False, target=10)
    work, ours = "The same at the default `tol`", isolated(our_rblsvm, file, LatentLearner.tol)
    yield Comparison(work, peer, ours, theirs, "Eq. 7", higher_is_better=False, target=5)
    peer, theirs = "a loop around LinearSVC", isolated(stock_mi_svm, file)
    tol, ours = isolated(as_good_as, theirs, our_mi_svm, file)
    work = f"mi-SVM on {stock.CELLS * len(paths):,} regions, at `tol={tol}`; {classes}"
    yield Comparison(work, peer, ours, theirs, "objective", higher_is_better=False, target=4)


def as_good_as(theirs: Timing, side: Callable[..., Timing], file: Path) -> tuple[float, Timing]:
    """The loosest of `TOLERANCES` at which our objective is no worse, or else the tightest."""
    for tol in TOLERANCES:
        if (ours := side(file, tol)).quality <= theirs.quality:
            break
    return tol, ours


def as_bags(images: stock.Images) -> Bags:
    count = len(images.weights)
    regions = [images.regions[m * stock.CELLS : (m + 1) * stock.CELLS] for m in range(count)]
    return Bags.from_list(regions, [stock.EDGES] * count, images.weights, images.whole)


def judged(
    fit: Callable[[np.ndarray], Any], objective: Callable[..., float], images: Any, labels: Any
) -> Timing:
    """Time `fit` on each class. Then one function judges either side's models, off the clock."""
    models = []
    fit(labels[:, 0])  # This loads our compiled code, and the peer's libraries.
    timing = timed(lambda: models.extend(fit(y) for y in labels.T))
    values = [
        objective(images.take(np.flatnonzero(y)), y[y != 0], *model)
        for y, model in zip(labels.T, models, strict=True)
    ]
    return replace(timing, quality=float(np.mean(values)))


def our_rblsvm(file: Path, tol: float) -> Timing:
    images, labels, val = joblib.load(file)
    bags, learner = as_bags(images), build("model", RBLSVM | {"tol": tol}, 0)

    def fit(y: np.ndarray) -> Any:
        learner.search(bags[~val], y[~val, None], bags[val], GRID)
        model = next(models_of(learner.fit(bags, y[:, None], REFIT)))[0]
        return model.weights, model.pairwise, model.bias

    return judged(fit, latent_objective, images, labels)


def stock_rblsvm(file: Path) -> Timing:
    images, labels, val = joblib.load(file)
    held_out = images.take(np.flatnonzero(val))

    def fit(y: np.ndarray) -> Any:
        train, used = np.flatnonzero(y * ~val), np.flatnonzero(y)
        fitted_on = images.take(train)
        for point in GRID:
            stock.Rblsvm(fitted_on, y[train], **point)(held_out)
        model = stock.Rblsvm(images.take(used), y[used], **REFIT)
        return model.states, model.pairwise, model.bias

    return judged(fit, latent_objective, images, labels)


def latent_objective(
    images: stock.Images, y: np.ndarray, weights: np.ndarray, pairwise: float, bias: float
) -> float:
    """Eq. 7. The bias is free in it, as the two sides regularise that differently."""
    scores, _ = stock.infer(images, weights, pairwise, bias)
    squares = np.square(weights).sum() + (pairwise * images.weights.sum(axis=1).mean()) ** 2
    return squares / 2 + REFIT["C"] * np.square(np.maximum(1 - y * scores, 0)).sum()


def our_mi_svm(file: Path, tol: float) -> Timing:
    images, labels, _ = joblib.load(file)
    bags, learner = as_bags(images), InstanceLearner(**MI_SVM, tol=tol)

    def fit(y: np.ndarray) -> Any:
        state = learner.fit(bags, y[:, None], {})
        return state["weights"][0], state["biases"][0]

    return judged(fit, mi_objective, images, labels)


def stock_mi_svm(file: Path) -> Timing:
    images, labels, _ = joblib.load(file)

    def fit(y: np.ndarray) -> Any:
        svm = stock.MiSvm(images.take(np.flatnonzero(y)), y[y != 0], **MI_SVM).svm
        return svm.coef_[0], svm.intercept_[0]

    return judged(fit, mi_objective, images, labels)


def mi_objective(images: stock.Images, y: np.ndarray, weights: np.ndarray, bias: float) -> float:
    """Andrews' objective, with the instance labels that suit these weights best."""
    scores = (images.regions @ weights + bias).reshape(-1, stock.CELLS)
    positive = (y[:, None] > 0) & ((scores > 0) | (scores == scores.max(axis=1, keepdims=True)))
    losses = np.square(np.maximum(1 - np.where(positive, scores, -scores), 0))
    squares = np.square(weights).sum() + (bias / MI_SVM["intercept_scaling"]) ** 2
    return squares / 2 + MI_SVM["C"] * losses.sum()
