"""Our solvers beside LIBLINEAR and PyMaxflow, on the stock pipeline's features of trainval."""

from collections.abc import Iterator
from pathlib import Path

import joblib
import numpy as np
import stock
from harness import Comparison, Options, Timing, isolated, timed

from regionsvm.bags import Bags
from regionsvm.models.latent_svm import LatentLearner
from regionsvm.models.linear_svm import InstanceLearner
from regionsvm.models.rows import project
from regionsvm.parts import grid_points

GRID = grid_points(stock.PAPER.models["rblsvm"]["grid"])
MI_SVM = {"C": 1.0, "intercept_scaling": 0.2, "rounds": 4}
# Tolerances at which our objective is just below the peer's, for the latent SVM and for mi-SVM.
LOOSE_TOL, TIGHT_TOL = 0.1, 0.003


def comparisons(options: Options) -> Iterator[Comparison]:
    dataset = options.dataset()
    dataset = dataset[dataset.splits != "test"]
    paths = [dataset.path(row) for row in range(len(dataset))]
    file = options.scratch / "trainval.joblib"
    labels = dataset.labels[:, :1] if options.small else dataset.labels[:, 1::5]
    joblib.dump((stock.encode(paths, paths, options.cores), labels, dataset.splits == "val"), file)
    classes = f"{labels.shape[1]} classes one by one"
    theirs = isolated(stock_rblsvm, file)
    for work, tol in [
        (f"RBLSVM over the C grid, then refit; {classes}", LOOSE_TOL),
        ("The same at our default tolerance", LatentLearner.tol),
    ]:
        ours, peer = isolated(our_rblsvm, file, tol), "LIBLINEAR + PyMaxflow"
        yield Comparison(work, peer, ours, theirs, "Eq. 7", higher_is_better=False, target=5)
    yield Comparison(
        f"mi-SVM on {stock.CELLS * len(paths):,} regions; {classes}",
        "a loop around LinearSVC",
        isolated(our_mi_svm, file),
        isolated(stock_mi_svm, file),
        "objective",
        higher_is_better=False,
        target=3,
    )


def as_bags(images: stock.Images) -> Bags:
    count = len(images.weights)
    regions = [images.regions[m * stock.CELLS : (m + 1) * stock.CELLS] for m in range(count)]
    return Bags.from_list(regions, [stock.EDGES] * count, images.weights, images.whole.toarray())


def our_rblsvm(file: Path, tol: float) -> Timing:
    images, labels, val = joblib.load(file)
    bags, learner = as_bags(images), LatentLearner(tol=tol)

    def one_class(y: np.ndarray) -> float:
        learner.search(bags[~val], y[~val], bags[val], GRID)
        return learner.fit(bags, y, GRID[len(GRID) // 2])["history"][:, 0].min()

    one_class(labels[:, :1])  # loads the compiled code
    return timed(lambda: np.mean([one_class(y[:, None]) for y in labels.T]))


def stock_rblsvm(file: Path) -> Timing:
    images, labels, val = joblib.load(file)

    def one_class(y: np.ndarray) -> float:
        train, held_out = np.flatnonzero(y * ~val), images.take(np.flatnonzero(val))
        fitted_on = images.take(train)
        for point in GRID:
            stock.Rblsvm(fitted_on, y[train], **point)(held_out)
        used = np.flatnonzero(y)
        return stock.Rblsvm(images.take(used), y[used], **GRID[len(GRID) // 2]).objective

    return timed(lambda: np.mean([one_class(y) for y in labels.T]))


def our_mi_svm(file: Path) -> Timing:
    images, labels, _ = joblib.load(file)
    bags, learner = as_bags(images), InstanceLearner(**MI_SVM, tol=TIGHT_TOL)

    def one_class(y: np.ndarray) -> float:
        state = learner.fit(bags, y[:, None], {})
        scores = project(bags.features, bags.rows, state["weights"]) + state["biases"]
        return mi_objective(state["weights"], state["biases"][0], scores, y)

    learner.fit(bags[:100], labels[:100, :1], {})
    return timed(lambda: np.mean([one_class(y) for y in labels.T]), repeats=3)


def stock_mi_svm(file: Path) -> Timing:
    images, labels, _ = joblib.load(file)

    def one_class(y: np.ndarray) -> float:
        svm = stock.MiSvm(images.take(np.flatnonzero(y)), y[y != 0], **MI_SVM).svm
        return mi_objective(svm.coef_, svm.intercept_[0], svm.decision_function(images.regions), y)

    return timed(lambda: np.mean([one_class(y) for y in labels.T]), repeats=3)


def mi_objective(weights: np.ndarray, bias: float, scores: np.ndarray, y: np.ndarray) -> float:
    """Andrews' objective, with the instance labels that suit these weights best."""
    scores = scores.reshape(-1, stock.CELLS)
    positive = (y[:, None] > 0) & ((scores > 0) | (scores == scores.max(axis=1, keepdims=True)))
    losses = np.square(np.maximum(1 - np.where(positive, scores, -scores), 0))[y != 0]
    squares = np.square(weights).sum() + (bias / MI_SVM["intercept_scaling"]) ** 2
    return squares / 2 + MI_SVM["C"] * losses.sum()
