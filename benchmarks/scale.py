"""Inputs that nothing was tuned to: ten times the images, 200 classes, and ragged dense bags."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from harness import Comparison, Options, Timing, isolated, snakemake, timed
from joblib import Parallel, delayed
from PIL import Image

import regionsvm
from regionsvm.data.dataset import Dataset
from regionsvm.files import write_csv

SIDE, CLASSES = 160, 4
# Small pictures, few classes and few patches keep the larger run to minutes.
EXPERIMENT = {"descriptor": {"patches": 200}, "models": {"rblsvm_v": None}}


def comparisons(options: Options) -> Iterator[Comparison]:
    for estimator in ("RegionLatentSVM", "InstanceSVM", "WitnessSVM"):
        for count in (50,) if options.small else (2_000, 20_000):
            work = f"`{estimator}.fit`, {count:,} bags of 1–60 × 256 dense features"
            yield Comparison(work, "", isolated(ragged, estimator, count))
    yield from workflows(options)


def ragged(estimator: str, count: int) -> Timing:
    random = np.random.default_rng(0)
    y, sizes = np.arange(count) % 4 == 0, random.integers(1, 61, count)
    rows = [random.standard_normal((size, 256), np.float32) / 64 for size in sizes]
    for bag in np.flatnonzero(y):
        rows[bag][0, :16] += 0.1
    bags, model = regionsvm.Bags.from_list(rows), getattr(regionsvm, estimator)()
    model.fit(bags[:20], y[:20])  # loads the compiled code
    return timed(lambda: model.fit(bags, y) and None)


def workflows(options: Options) -> Iterator[Comparison]:
    """`paper` on perturbed copies of the images."""
    dataset = options.dataset()
    few = replace(dataset, classes=dataset.classes[:CLASSES], labels=dataset.labels[:, :CLASSES])
    for count in (100,) if options.small else (10_000, 100_000):
        table = write_copies(few, count, options.scratch / f"copies{count}", options.cores)
        settings = {
            "data": str(table),
            "run": "paper",
            "splitting": {"keep_duplicates_together": False},
            "experiments": {"paper": EXPERIMENT},
        }
        results = options.scratch / f"scale{count}"
        steps = [("Checking", "data"), ("Planning", "--dry-run"), ("Running", "all")]
        for step, word in [*steps, ("Rerunning", "all")][2 * options.small :]:
            timing = snakemake(results, options.cores, settings, word)
            yield Comparison(f"{step} {count:,} images", "", timing)
    if not options.small:
        # Each class is one of the true ones, less a fifth of its positives.
        kept = np.random.default_rng(0).random((len(dataset), 200)) < 0.8
        labels = dataset.labels[:, np.arange(200) % len(dataset.classes)] * kept
        many = replace(dataset, classes=np.char.add("c", np.arange(200).astype(str)), labels=labels)
        table = write_copies(many, 2_000, options.scratch / "classes", options.cores)
        settings |= {"data": str(table)}
        timing = snakemake(options.scratch / "classes200", options.cores, settings)
        yield Comparison("Running 200 classes on 2,000 images", "", timing)


def write_copies(dataset: Dataset, count: int, folder: Path, cores: int) -> Path:
    folder.mkdir()
    rows = np.arange(count) % len(dataset)
    Parallel(cores, batch_size=64)(
        delayed(perturb)(dataset.path(row), range(row, count, len(dataset)), folder)
        for row in range(min(count, len(dataset)))
    )
    labels = (dataset.labels[rows] > 0).astype(int).tolist()
    splits = dataset.splits[rows].tolist() if count >= len(dataset) else [""] * count
    lines = ([f"{number}.jpg", splits[number], *labels[number]] for number in range(count))
    write_csv(folder / "labels.csv", ["image", "split", *dataset.classes], lines)
    return folder / "labels.csv"


def perturb(path: Path, numbers: range, folder: Path) -> None:
    with Image.open(path) as image:
        image.thumbnail((SIDE, SIDE))
        for number in numbers:
            margins = np.random.default_rng(number).integers(0, SIDE // 10, 4)
            left, top, right, bottom = margins.tolist()
            crop = image.crop((left, top, image.width - right, max(image.height - bottom, top + 1)))
            crop.save(folder / f"{number}.jpg")
