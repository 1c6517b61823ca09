"""Nested cross-validation of one learner on one file of bags, such as Musk1 or Elephant."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from regionsvm.bags import Bags
from regionsvm.data.readers.bag_files import read_bags
from regionsvm.errors import UserError
from regionsvm.evaluation.precision import average_precision
from regionsvm.models.citation_knn import CitationKnnLearner, KnnLearner
from regionsvm.models.diverse_density import DiverseDensityLearner
from regionsvm.models.latent_svm import LatentLearner
from regionsvm.models.linear_svm import InstanceLearner, WholeImageLearner, WitnessLearner
from regionsvm.models.naive_bayes import NaiveBayesLearner
from regionsvm.models.solver import NotConverged
from regionsvm.parts import seed_options

_FOLDS, _INNER_FOLDS = 10, 3
_LANDMARKS = 200


_COSTS = [{"C": C} for C in (0.3, 3.0, 30.0)]
_VOTERS = [{"references": count, "citers": count + 2} for count in range(1, 9)]
# For each learner, the inner folds choose one of its scalings and one point of its grid.
_CANDIDATES: dict[str, tuple[Any, tuple[str, ...], list[Any]]] = {
    "citation_knn": (CitationKnnLearner, ("standard", "range"), _VOTERS),
    "diverse_density": (DiverseDensityLearner, ("standard",), [{}]),
    "em_dd": (DiverseDensityLearner, ("standard",), [{"method": "em"}]),
    "mi_svm": (InstanceLearner, ("standard", "rbf"), _COSTS),
    "witness_svm": (WitnessLearner, ("standard", "rbf"), _COSTS),
    "rblsvm": (LatentLearner, ("standard", "rbf"), [{"C": C} for C in (0.03, 0.3, 3.0)]),
    "bow_svm": (WholeImageLearner, ("standard", "rbf"), _COSTS),
    "knn": (KnnLearner, ("standard",), [{"neighbours": k} for k in range(1, 14, 2)]),
    "naive_bayes": (NaiveBayesLearner, ("range",), [{}]),
}
LEARNERS = tuple(_CANDIDATES)


def cross_validate(path: Path, learner: str, repeats: int, seed: int) -> dict[str, Any]:
    """One row of the table, in percent. Every learner meets the same folds."""
    from regionsvm.bag_classifier import positive_label

    bags, y, _ = read_bags(path)
    classes, counts = np.unique(y, return_counts=True)
    if len(classes) != 2 or counts.min() < _FOLDS:
        found = ", ".join(f"{n} of {c}" for c, n in zip(classes[:5], counts, strict=False))
        raise UserError(
            f"{path} needs two labels with {_FOLDS} bags or more each, but has {found}."
        )
    positive = positive_label(bags, y)
    signs = np.where(y == positive, 1, -1).astype(np.int8)

    scores = np.empty((repeats, len(bags)))
    for repeat in range(repeats):
        derived = int(np.random.SeedSequence([seed, repeat]).generate_state(1)[0]) >> 1
        for train, test in _folds(_FOLDS, np.arange(len(bags)), signs, derived):
            scores[repeat, test] = _tested(learner, bags, signs, train, test, derived)
    right = 100.0 * ((scores > 0) == (signs > 0))
    return {
        "file": Path(path).name,
        "learner": learner,
        "accuracy": round(float(right.mean()), 2),
        "deviation": round(float(right.mean(axis=1).std(ddof=1)), 2) if repeats > 1 else None,
        "ap": round(float(np.mean([average_precision(signs, row) for row in scores])), 2),
        "positive": str(positive),
        "bags": len(bags),
        "repeats": repeats,
        "seed": seed,
    }


def _tested(
    name: str, bags: Bags, signs: np.ndarray, train: np.ndarray, test: np.ndarray, seed: int
) -> np.ndarray:
    """The scores of `test`, with scaling, settings and model all taken from `train`."""
    method, scalings, grid = _CANDIDATES[name]
    learner = method(**dict.fromkeys(seed_options(method), seed))
    scaled = [_scaled(bags, train, scaling, seed) for scaling in scalings]
    right = np.zeros((len(scaled), len(grid)))
    for inner, held_out in _folds(_INNER_FOLDS, train, signs, seed) if right.size > 1 else ():
        for version, tally in zip(scaled, right, strict=True):
            # A setting that does not converge loses on its score.
            with warnings.catch_warnings(action="ignore", category=NotConverged):
                scores = learner.search(version[inner], signs[inner, None], version[held_out], grid)
            tally += ((scores[..., 0] > 0) == (signs[held_out] > 0)).sum(axis=1)
    scaling, point = divmod(int(right.argmax()), len(grid))
    state = learner.fit(scaled[scaling][train], signs[train, None], grid[point])
    return learner.predict(state, scaled[scaling][test]).scores[:, 0]


def _folds(count: int, rows: np.ndarray, signs: np.ndarray, seed: int) -> list[list[np.ndarray]]:
    """For each stratified fold of `rows`, those to train on and those that are held out."""
    from sklearn.model_selection import StratifiedKFold

    splits = StratifiedKFold(count, shuffle=True, random_state=seed).split(rows, signs[rows])
    return [[rows[side] for side in split] for split in splits]


def _scaled(bags: Bags, train: np.ndarray, scaling: str, seed: int) -> Bags:
    """All bags, under a map that is fitted to the instances of `train`.

    "range" maps each feature to 0…1. "standard" standardises them, and gives instances unit norm
    on average. "rbf" follows that with Nystroem's features for exp(−‖x − y‖²).
    """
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
