"""The second paper's protocol: accuracy on small balanced samples, here seeded and repeated."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from regionsvm.bags import Bags
from regionsvm.data.dataset import NEGATIVE, POSITIVE, Dataset
from regionsvm.errors import UserError
from regionsvm.learners.citation_knn import CitationKnnLearner
from regionsvm.learners.diverse_density import DiverseDensityLearner
from regionsvm.learners.knn import KnnLearner
from regionsvm.learners.naive_bayes import NaiveBayesLearner
from regionsvm.models.base import Learner, Point, Prediction
from regionsvm.models.instances import check_count
from regionsvm.regions.geometry import Geometry

PAPER_CLASSES = ("aeroplane", "car", "tvmonitor")
VOTERS = range(1, 11)
GRIDS: dict[str, list[Point]] = {
    "citation_knn": [{"references": r, "citers": c} for r in VOTERS for c in VOTERS],
    "diverse_density": [{}],
    "naive_bayes": [{}],
    "knn": [{"neighbours": k} for k in range(1, 14)],
}


@dataclass(frozen=True)
class Sampling:
    """Sizes count positive images, and as many negatives join them. They shrink to fit the data.

    Without `classes`, those of the paper are used, or else the first three that can be sampled.
    `starts` bounds the search of Diverse Density.
    """

    classes: Sequence[str] | None = None
    repeats: int = 10
    train_size: int = 37
    test_size: int = 30
    starts: int = 20
    metric: str = "euclidean"
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("repeats", "train_size", "test_size", "starts"):
            check_count(name, getattr(self, name), 1)

    def learners(self) -> dict[str, Learner]:
        return {
            "citation_knn": CitationKnnLearner(metric=self.metric),
            "diverse_density": DiverseDensityLearner(
                self.seed, starts=self.starts, metric=self.metric
            ),
            "naive_bayes": NaiveBayesLearner(),
            "knn": KnnLearner(metric=self.metric),
        }


@dataclass(frozen=True)
class Sample:
    """`train` and `val` are rows of the training table, and `test` rows of the test table."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class ClassResult:
    """`val` and `test` map each model to its (n_repeats, n_points) accuracies, in percent.

    `shown` is Citation-kNN on the first sample's test images, at the point picked on val.
    """

    name: str
    column: int
    samples: list[Sample]
    val: dict[str, np.ndarray]
    test: dict[str, np.ndarray]
    shown: Prediction

    def picked_on_val(self, model: str) -> np.ndarray:
        """Each repeat's test accuracy at the first of its best points on val."""
        return self.test[model][np.arange(len(self.samples)), self.val[model].argmax(axis=1)]


def write_protocol(
    train: Dataset,
    train_bags: Bags,
    test: Dataset,
    test_bags: Bags,
    test_geometries: Sequence[Geometry],
    settings: Sampling,
    folder: Path,
) -> None:
    """Run the protocol, and write its tables and pictures. `train` holds all non-test images."""
    from regionsvm.figures.sampling import write_pictures
    from regionsvm.figures.sampling_table import write_tables

    results = [
        run_class(column, train, train_bags, test, test_bags, settings)
        for column in _columns(train, test, settings.classes)
    ]
    write_tables(results, test.origin, settings.metric, folder)
    write_pictures(results, test, test_bags, test_geometries, folder)


def run_class(
    column: int,
    train: Dataset,
    train_bags: Bags,
    test: Dataset,
    test_bags: Bags,
    settings: Sampling,
) -> ClassResult:
    learners = settings.learners()
    samples = [draw(column, train, test, settings, repeat) for repeat in range(settings.repeats)]
    on_val, on_test = (
        {model: np.empty((len(samples), len(grid))) for model, grid in GRIDS.items()}
        for _ in range(2)
    )
    for repeat, sample in enumerate(samples):
        bags, labels = train_bags[sample.train], train.labels[sample.train, column, None]
        held_out = _joined(train_bags[sample.val], test_bags[sample.test])
        truth = np.append(train.labels[sample.val, column], test.labels[sample.test, column])
        for model, grid in GRIDS.items():
            scores = learners[model].search(bags, labels, held_out, grid)[..., 0]
            right = 100.0 * ((scores > 0) == (truth == POSITIVE))
            on_val[model][repeat] = right[:, : len(sample.val)].mean(axis=1)
            on_test[model][repeat] = right[:, len(sample.val) :].mean(axis=1)
        if repeat == 0:
            point = GRIDS["citation_knn"][on_val["citation_knn"][0].argmax()]
            state = learners["citation_knn"].fit(bags, labels, point)
            shown = learners["citation_knn"].predict(state, test_bags[sample.test])
    return ClassResult(str(train.classes[column]), column, samples, on_val, on_test, shown)


def draw(column: int, train: Dataset, test: Dataset, settings: Sampling, repeat: int) -> Sample:
    """A balanced sample without "difficult" images. The folds take turns at being val."""
    name = zlib.crc32(str(train.classes[column]).encode())
    random = np.random.default_rng([settings.seed, name, repeat])

    def balanced(labels: np.ndarray, size: int) -> np.ndarray:
        sides = [np.flatnonzero(labels == label) for label in (POSITIVE, NEGATIVE)]
        size = min(size, *map(len, sides))
        return np.sort(np.concatenate([random.choice(s, size, replace=False) for s in sides]))

    folds, labels = _usable_folds(train, column), train.labels[:, column]
    is_val = train.folds == folds[repeat % len(folds)]
    return Sample(
        balanced(labels * ~is_val, settings.train_size),
        balanced(labels * is_val, settings.test_size),
        balanced(test.labels[:, column], settings.test_size),
    )


def _has_both(labels: np.ndarray) -> bool:
    return POSITIVE in labels and NEGATIVE in labels


def _usable_folds(train: Dataset, column: int) -> list[int]:
    labels = train.labels[:, column]
    return [
        fold
        for fold in np.unique(train.folds[train.folds >= 0])
        if _has_both(labels[train.folds == fold]) and _has_both(labels[train.folds != fold])
    ]


def _columns(train: Dataset, test: Dataset, names: Sequence[str] | None) -> list[int]:
    usable = {
        str(name): column
        for column, name in enumerate(train.classes)
        if _usable_folds(train, column) and _has_both(test.labels[:, column])
    }
    need = "positive and negative images in each of train, val and test"
    if not usable:
        raise UserError(f"Sampling needs a class with {need}.")
    names = names or [name for name in PAPER_CLASSES if name in usable] or list(usable)[:3]
    for name in names:
        if name not in usable:
            raise UserError(f"Cannot sample {name!r}. The classes with {need} are {list(usable)}.")
    return [usable[name] for name in dict.fromkeys(names)]


def _joined(first: Bags, second: Bags) -> Bags:
    """Val and test as one, so that each model is fitted once for both."""
    return Bags.from_list([*first, *second], whole=np.vstack([first.whole, second.whole]))
