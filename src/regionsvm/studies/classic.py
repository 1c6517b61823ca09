"""Nested cross-validation of one learner on one file of bags, such as Musk1 or Elephant."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from regionsvm.bags import Bags
from regionsvm.data.readers.bag_files import read_bags
from regionsvm.errors import UserError
from regionsvm.evaluation.precision import class_aps
from regionsvm.models.base import Point
from regionsvm.models.solver import NotConverged
from regionsvm.parts import Spec, build

_FOLDS, _INNER_FOLDS = 10, 3
_LANDMARKS = 200


def cross_validate(
    path: Path, model: Spec, grid: list[Point], scalings: list[str], repeats: int, seed: int
) -> dict[str, Any]:
    """A model's figures, in percent. Every model meets the same folds.

    The inner folds choose one of the `scalings` and one point of the `grid`. Two labels make one
    class, and more make one class each, of which a bag gets the one with the highest score.
    """
    from regionsvm.bag_classifier import positive_label

    bags, y, _ = read_bags(path)
    classes, counts = np.unique(y, return_counts=True)
    if len(classes) < 2 or counts.min() < _FOLDS:
        rarest = np.argsort(counts, kind="stable")[:5]
        found = ", ".join(f"{counts[k]} of {classes[k]}" for k in rarest)
        raise UserError(
            f"{path} needs two or more labels with {_FOLDS} bags or more each, but has {found}."
        )
    classes = np.array([positive_label(bags, y)]) if len(classes) == 2 else classes
    labels = np.where(y[:, None] == classes, 1, -1).astype(np.int8)

    scores = np.empty((repeats, *labels.shape))
    for repeat in range(repeats):
        derived = int(np.random.SeedSequence([seed, repeat]).generate_state(1)[0]) >> 1
        learner = build("model", model, derived)
        for train, test in _folds(_FOLDS, np.arange(len(bags)), labels, derived):
            versions = [_scaled(bags, train, scaling, derived) for scaling in scalings]
            version, point = _chosen(learner, versions, grid, labels, train, derived)
            state = learner.fit(version[train], labels[train], point)
            scores[repeat, test] = learner.predict(state, version[test]).scores
    right = 100.0 * (_answers(scores) == _answers(labels))
    return {
        "accuracy": round(float(right.mean()), 2),
        "deviation": round(float(right.mean(axis=1).std(ddof=1)), 2) if repeats > 1 else None,
        "ap": round(float(np.mean([class_aps(labels, own) for own in scores])), 2),
        "positive": str(classes[0]) if len(classes) == 1 else None,
        "bags": len(bags),
        "repeats": repeats,
        "seed": seed,
    }


def _answers(scores: np.ndarray) -> np.ndarray:
    return scores[..., 0] > 0 if scores.shape[-1] == 1 else scores.argmax(axis=-1)


def _chosen(
    learner: Any,
    versions: list[Bags],
    grid: list[Point],
    labels: np.ndarray,
    train: np.ndarray,
    seed: int,
) -> tuple[Bags, Point]:
    """The version of the bags and the point that are right most often on folds of `train`."""
    right = np.zeros((len(versions), len(grid)))
    for inner, held_out in _folds(_INNER_FOLDS, train, labels, seed) if right.size > 1 else ():
        for version, tally in zip(versions, right, strict=True):
            # A setting that does not converge loses on its score.
            with warnings.catch_warnings(action="ignore", category=NotConverged):
                scores = learner.search(version[inner], labels[inner], version[held_out], grid)
            tally += (_answers(scores) == _answers(labels[held_out])).sum(axis=1)
    best, point = divmod(int(right.argmax()), len(grid))
    return versions[best], grid[point]


def _folds(count: int, rows: np.ndarray, labels: np.ndarray, seed: int) -> list[list[np.ndarray]]:
    """For each stratified fold of `rows`, those to train on and those that are held out."""
    from sklearn.model_selection import StratifiedKFold

    folds = StratifiedKFold(count, shuffle=True, random_state=seed)
    return [[rows[side] for side in split] for split in folds.split(rows, _answers(labels[rows]))]


def _scaled(bags: Bags, train: np.ndarray, scaling: str, seed: int) -> Bags:
    """All bags, under a map that is fitted to the instances of `train`.

    "range" maps each feature to 0…1. "standard" standardises them, and gives instances unit norm
    on average. "rbf" follows that with Nystroem's features for exp(−‖x − y‖²).
    """
    if scaling == "none":
        return bags
    from sklearn.feature_selection import VarianceThreshold
    from sklearn.kernel_approximation import Nystroem
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler

    from regionsvm.estimators import InstanceTransformer

    steps = [StandardScaler(), FunctionTransformer(lambda rows: rows / rows.shape[1] ** 0.5)]
    if scaling == "range":
        steps = [MinMaxScaler(clip=True)]
    if scaling == "rbf":
        landmarks = min(_LANDMARKS, bags[train].sizes.sum())
        steps.append(Nystroem(gamma=1.0, n_components=landmarks, random_state=seed))
    transformer = InstanceTransformer(make_pipeline(VarianceThreshold(), *steps))
    return transformer.fit(bags[train]).transform(bags)
