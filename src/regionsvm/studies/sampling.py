"""The second paper's protocol: accuracy on small balanced samples, here seeded and repeated."""

import zlib
from collections.abc import Sequence
from copy import deepcopy
from itertools import compress, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.patches import Rectangle

from regionsvm.bags import Bags
from regionsvm.data.dataset import NEGATIVE, POSITIVE, Dataset
from regionsvm.errors import UserError
from regionsvm.figures.canvas import canvas, photograph, shortened
from regionsvm.figures.published import caveat, title
from regionsvm.figures.text import MISSING, markdown_table, safe_name, write_markdown
from regionsvm.files import atomic, write_csv
from regionsvm.models.base import Learner, Metric, Point, Prediction
from regionsvm.models.citation_knn import CitationKnnLearner, KnnLearner
from regionsvm.models.diverse_density import DiverseDensityLearner
from regionsvm.models.naive_bayes import NaiveBayesLearner
from regionsvm.regions.geometry import Geometry

PAPER_CLASSES = ("aeroplane", "car", "tvmonitor")
# A sample has this many positive images and as many negative ones, or fewer if the data has fewer.
TRAIN_SIZE, TEST_SIZE = 37, 30
STARTS = 20  # of Diverse Density
VOTERS = range(1, 11)
GRIDS: dict[str, list[Point]] = {
    "citation_knn": [{"references": r, "citers": c} for r in VOTERS for c in VOTERS],
    "diverse_density": [{}],
    "naive_bayes": [{}],
    "knn": [{"neighbours": k} for k in range(1, 14)],
}

# Khan's accuracies as printed: lowest, highest, and the settings (references, citers) of each.
_PUBLISHED: dict[tuple[str, str], tuple] = {
    ("aeroplane", "citation_knn"): (69.81, 81.13, "(1,2) (2,2) (4,2)", "(1,5) (8,5)"),
    ("aeroplane", "naive_bayes"): (41.79, 41.79),
    ("aeroplane", "knn"): (71.64, 79.10),
    ("car", "citation_knn"): (57.14, 85.71, "(2,2)", "(6,1) (10,2)"),
    ("car", "naive_bayes"): (50.0, 50.0),
    ("car", "knn"): (50.74, 61.19),
    ("tvmonitor", "citation_knn"): (63.79, 81.03, "(1,1) (3,6)", "(9,10)"),
    ("tvmonitor", "naive_bayes"): (51.72, 51.72),
    ("tvmonitor", "knn"): (61.19, 74.62),
}
_EXTREMES = ("lowest", "highest", "lowest_at", "highest_at")
_PLACES_SHOWN = 3
_METHOD = """\
Accuracy in percent on balanced samples, the mean of {repeats}; chance is 50. Every model meets
the same samples, and distances are {metric}. **Picked on val** is the accuracy to expect, with
its standard deviation over the samples. **Range** is the paper's figure: a sample's lowest and
highest test accuracy over references and citers 1…10, or over k = 1…13. Its top is picked on test,
and so flatters. **Lowest at** and **Highest at** give the (references, citers) or (k) at which the
mean accuracy is extreme."""
_COMPARABILITY = """\
The published figures come from one sample of test images gathered from the web, so they are not
directly comparable. The paper's fourth class, buildings, is no VOC class: it reports 68.42–85.96
for Citation-kNN, 49.12 for naive Bayes and 49.25–64.17 for kNN. It gives no figure for Diverse
Density."""
_LEGEND = "The window with the most votes is orange if they are for, and blue if against."
_SHEET_COLUMNS = 8
_THUMBNAIL = 200
_WINDOWS_SHOWN = 10
_FOR, _AGAINST = "#e69f00", "#56b4e9"


class Sampling(NamedTuple):
    """Without `classes`, the paper's are used, or else the first three that can be sampled."""

    classes: Sequence[str] | None
    repeats: int
    metric: Metric
    seed: int


class Sample(NamedTuple):
    """`train` and `val` are rows of the training table, and `test` rows of the test table."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray


class ClassResult(NamedTuple):
    """`val` and `test` map each model to its (n_repeats, n_points) accuracies, in percent.

    `shown` is Citation-kNN on the first sample's test images, at the point picked on val.
    """

    name: str
    column: int
    samples: list[Sample]
    val: dict[str, np.ndarray]
    test: dict[str, np.ndarray]
    shown: Prediction


def run_protocol(
    train: Dataset, train_bags: Bags, test: Dataset, test_bags: Bags, settings: Sampling
) -> list[ClassResult]:
    """Run the protocol on each class. `train` holds all images that are not test images."""
    classes, repeats, metric, seed = settings
    learners: dict[str, Learner] = {
        "citation_knn": CitationKnnLearner(metric=metric, skip_empty=True),
        "diverse_density": DiverseDensityLearner(starts=STARTS, metric=metric, random_state=seed),
        "naive_bayes": NaiveBayesLearner(),
        "knn": KnnLearner(metric=metric),
    }

    def run(column: int) -> ClassResult:
        samples = [draw(column, train, test, seed, repeat) for repeat in range(repeats)]
        on_val = {model: np.empty((repeats, len(grid))) for model, grid in GRIDS.items()}
        on_test = deepcopy(on_val)
        for repeat, sample in enumerate(samples):
            bags, labels = train_bags[sample.train], train.labels[sample.train, column, None]
            # Val and test are scored together, so that each model is fitted once for both.
            val, tested = train_bags[sample.val], test_bags[sample.test]
            held_out = Bags.from_list([*val, *tested], whole=np.vstack([val.whole, tested.whole]))
            truth = np.append(train.labels[sample.val, column], test.labels[sample.test, column])
            for model, grid in GRIDS.items():
                scores = learners[model].search(bags, labels, held_out, grid)[..., 0]
                right = 100.0 * ((scores > 0) == (truth == POSITIVE))
                on_val[model][repeat] = right[:, : len(val)].mean(axis=1)
                on_test[model][repeat] = right[:, len(val) :].mean(axis=1)
            if repeat == 0:
                point = GRIDS["citation_knn"][on_val["citation_knn"][0].argmax()]
                state = learners["citation_knn"].fit(bags, labels, point)
                shown = learners["citation_knn"].predict(state, tested)
        return ClassResult(str(train.classes[column]), column, samples, on_val, on_test, shown)

    return [run(column) for column in _columns(train, test, classes)]


def draw(column: int, train: Dataset, test: Dataset, seed: int, repeat: int) -> Sample:
    """A balanced sample without "difficult" images. The folds take turns at being val."""
    name = zlib.crc32(str(train.classes[column]).encode())
    random = np.random.default_rng([seed, name, repeat])

    def balanced(labels: np.ndarray, size: int) -> np.ndarray:
        sides = [np.flatnonzero(labels == label) for label in (POSITIVE, NEGATIVE)]
        size = min(size, *map(len, sides))
        return np.sort(np.concatenate([random.choice(s, size, replace=False) for s in sides]))

    folds, labels = _usable_folds(train, column), train.labels[:, column]
    is_val = train.folds == folds[repeat % len(folds)]
    return Sample(
        balanced(labels * ~is_val, TRAIN_SIZE),
        balanced(labels * is_val, TEST_SIZE),
        balanced(test.labels[:, column], TEST_SIZE),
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


def write_tables(
    results: Sequence[ClassResult],
    origin: str,
    metric: str,
    *,
    csv: Path,
    markdown: Path,
    accuracies: Path,
) -> None:
    """Write the paper's table with ours beside it, and every sample's accuracies."""
    published = origin == "voc2007"
    rows = [_row(result, model, published) for result in results for model in GRIDS]
    write_csv(csv, list(rows[0]), [row.values() for row in rows])

    header = ["Class", "Model", "Train / test", "Picked on val", "Range", "Lowest at", "Highest at"]
    header += ["Published range", "Published lowest at", "Published highest at"] * published
    write_markdown(
        markdown,
        "# Images as bags of subimages",
        caveat(origin),
        markdown_table(header, [_cells(row, published) for row in rows], labels=2),
        _METHOD.format(repeats=len(results[0].samples), metric=metric),
        _COMPARABILITY * published,
    )

    settings = ("references", "citers", "neighbours")
    write_csv(
        accuracies,
        ["class", "model", "repeat", *settings, "val", "test"],
        (
            [result.name, model, repeat, *map(grid[point].get, settings)]
            + [round(float(split[model][repeat, point]), 2) for split in (result.val, result.test)]
            for result in results
            for model, grid in GRIDS.items()
            for repeat, point in np.ndindex(result.test[model].shape)
        ),
    )


def _row(result: ClassResult, model: str, published: bool) -> dict:
    accuracies = result.test[model]
    picked = accuracies[np.arange(len(accuracies)), result.val[model].argmax(axis=1)]
    means = accuracies.mean(axis=0)

    def places(extreme: float) -> str | None:
        points = compress(GRIDS[model], np.isclose(means, extreme))
        return " ".join(f"({','.join(map(str, p.values()))})" for p in points if p) or None

    row = {
        "class": result.name,
        "model": model,
        "train_images": min(len(sample.train) for sample in result.samples),
        "test_images": len(result.samples[0].test),
        "picked_on_val": round(float(picked.mean()), 2),
        "deviation": round(float(picked.std(ddof=1)), 2) if len(picked) > 1 else None,
        "lowest": round(float(accuracies.min(axis=1).mean()), 2),
        "highest": round(float(accuracies.max(axis=1).mean()), 2),
        "lowest_at": places(means.min()),
        "highest_at": places(means.max()),
    }
    if published:
        theirs = zip_longest(_EXTREMES, _PUBLISHED.get((result.name, model), ()))
        row |= {f"published_{name}": value for name, value in theirs}
    return row


def _cells(row: dict, published: bool) -> list[str]:
    spread = "" if row["deviation"] is None else f" ± {row['deviation']:.1f}"
    sizes = f"{row['train_images']} / {row['test_images']}"
    cells = [row["class"], title(row["model"]), sizes, f"{row['picked_on_val']:.1f}{spread}"]
    for prefix in ("", "published_")[: 1 + published]:
        lowest, highest, *places = (row[prefix + name] for name in _EXTREMES)
        ends = [f"{end:.1f}" for end in (lowest, highest) if end is not None]
        cells += ["–".join(dict.fromkeys(ends)) or MISSING, *map(_first_places, places)]
    return cells


def _first_places(places: str | None) -> str:
    shown = (places or MISSING).split()
    rest = len(shown) - _PLACES_SHOWN
    return " ".join(shown[:_PLACES_SHOWN]) + f" and {rest} more" * (rest > 0)


def write_pictures(
    results: Sequence[ClassResult],
    test: Dataset,
    bags: Bags,
    geometries: Sequence[Geometry],
    *,
    ribbons_png: Path,
    ribbons_pdf: Path,
    photographs: Path,
) -> None:
    """Draw the ribbon plots. All pictures that show photographs go into a folder of their own."""
    note = caveat(test.origin)
    _ribbons(results, note, ribbons_png, ribbons_pdf)
    with atomic(photographs) as folder:
        for result in results:
            rows, scores = result.samples[0].test, result.shown.scores[:, 0]
            assert result.shown.evidence is not None
            votes = bags[rows].split(result.shown.evidence[:, 0])
            present = test.labels[rows, result.column] == POSITIVE
            right, order = (scores > 0) == present, np.argsort(-scores, kind="stable")
            name, stem = shortened(result.name, 40), safe_name(result.name)
            images = [
                (photograph(test, row, _THUMBNAIL), geometries[row], votes[m], present[m])
                for m, row in enumerate(rows)
            ]
            for word, kept in (("right", order[right[order]]), ("wrong", order[~right[order]])):
                heading = f"{name}: Citation-kNN is {word} on {len(kept)} of {len(rows)}. {_LEGEND}"
                _sheet(
                    [images[m] for m in kept], f"{heading}\n{note}", folder / f"{stem}-{word}.png"
                )
            best = order[present[order]][0]
            path = folder / f"{stem}-windows.png"
            _windows(name, test, rows[best], geometries[rows[best]], votes[best], path)


def _ribbons(results: Sequence[ClassResult], note: str, *paths: Path) -> None:
    columns = min(len(results), 3)
    rows = -(-len(results) // columns)
    surfaces = [r.test["citation_knn"].mean(axis=0).reshape(len(VOTERS), -1) for r in results]
    low, high = 5 * np.floor(np.min(surfaces) / 5 - 0.1), 5 * np.ceil(np.max(surfaces) / 5)
    with canvas(*paths, size=(max(4.0 * columns, 6), 3.7 * rows + 0.3)) as figure:
        figure.suptitle(f"Citation-kNN: mean test accuracy (%)\n{note}".strip())
        for number, (result, surface) in enumerate(zip(results, surfaces, strict=True)):
            axes: Any = figure.add_subplot(rows, columns, number + 1, projection="3d")
            for references, accuracies in zip(VOTERS, surface, strict=True):
                x, y = np.meshgrid([references - 0.35, references + 0.35], VOTERS)
                colour = colormaps["viridis"](references / len(VOTERS))
                heights = np.column_stack([accuracies, accuracies])
                axes.plot_surface(x, y, heights, color=colour, edgecolor="white", linewidth=0.2)
            ticks = [1, 4, 7, 10]
            axes.set(xlabel="references", ylabel="citers", xticks=ticks, yticks=ticks)
            axes.set(title=shortened(result.name, 40), zlim=(low, high))
            axes.view_init(30, -130)
            axes.set_box_aspect(None, zoom=0.9)


def _sheet(images: list[tuple], heading: str, path: Path) -> None:
    """Draw each of `images` with the window that drew the most votes."""
    lines = max(1, -(-len(images) // _SHEET_COLUMNS))
    size = 1.4 * _SHEET_COLUMNS, 1.3 * lines + 0.5
    with canvas(path, size=size, layout=None, dpi=110) as figure:
        figure.suptitle(heading, y=0.99, fontsize=9)
        margins = {"left": 0.005, "right": 0.995, "bottom": 0.01, "top": 1 - 0.6 / size[1]}
        grid = figure.add_gridspec(lines, _SHEET_COLUMNS, wspace=0.04, **margins)
        for number, (image, geometry, votes, present) in enumerate(images):
            axes, strongest = figure.add_subplot(grid[number]), int(np.abs(votes).argmax())
            _show(axes, image, "present" if present else "absent")
            colour = _FOR if votes[strongest] > 0 else _AGAINST
            _outline(axes, _box(geometry, strongest, image), colour)


def _windows(
    name: str, test: Dataset, row: int, geometry: Geometry, votes: np.ndarray, path: Path
) -> None:
    """Draw an image, and the bag that it becomes."""
    image = photograph(test, row)
    with canvas(path, size=(11, 3.4), dpi=110) as figure:
        heading = f"One image as a bag of {len(geometry)}, with the votes for {name}"
        figure.suptitle(f"{heading}\n{caveat(test.origin)}".strip())
        grid = figure.add_gridspec(2, 8)
        whole = figure.add_subplot(grid[:, :3])
        _show(whole, image, shortened(str(test.images[row]), 40))
        for region, vote in enumerate(votes[:_WINDOWS_SHOWN].astype(int)):
            left, top, right, bottom = box = _box(geometry, region, image)
            axes = figure.add_subplot(grid[region // 5, 3 + region % 5])
            _show(axes, image[top:bottom, left:right], f"{vote:+d}" if vote else "0")
            colour = colormaps["tab10"](region)
            _outline(whole, box, colour)
            _outline(axes, (0, 0, right - left, bottom - top), colour)


def _box(geometry: Geometry, region: int, image: np.ndarray) -> tuple[int, int, int, int]:
    """Left, top, right and bottom of the pixels of a window, or of any other region."""
    mask = geometry.paint((np.arange(len(geometry)) == region).astype(np.int8), *image.shape[:2])
    columns, rows = mask.max(axis=0), mask.max(axis=1)
    right, bottom = len(columns) - columns[::-1].argmax(), len(rows) - rows[::-1].argmax()
    return int(columns.argmax()), int(rows.argmax()), int(right), int(bottom)


def _show(axes: Any, image: np.ndarray, label: str) -> None:
    axes.imshow(image, extent=(0, image.shape[1], image.shape[0], 0))
    axes.set_title(label, fontsize=8, pad=2)
    axes.set_axis_off()


def _outline(axes: Any, box: tuple[int, int, int, int], colour: Any) -> None:
    left, top, right, bottom = box
    size = right - left, bottom - top
    axes.add_patch(Rectangle((left, top), *size, fill=False, color=colour, lw=1.6, clip_on=False))
