"""Fitting the objectness measure to boxes, and counting how many objects its windows cover."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from regionsvm.data.dataset import Boxes, Dataset
from regionsvm.data.images import read_image
from regionsvm.errors import UserError
from regionsvm.figures.text import markdown_table
from regionsvm.files import write_csv, write_text
from regionsvm.regions.objectness import bands_of, fit_likelihoods, shipped_proposer
from regionsvm.regions.objectness.cues import CUES, measure
from regionsvm.regions.objectness.windows import (
    CELLS,
    candidates,
    fit_prior,
    iou,
    lattice,
    overlaps,
    suppress,
    with_mirror_images,
)

COUNTS = (10, 100, 1000)
COVERED_IOU = 0.5
RANKINGS = {
    "control": "Fixed windows (control)",
    "prior": "Prior alone",
    **{cue: f"Prior and {cue.replace('_', ' ')}" for cue in CUES},
    "combined": "Prior and all four cues",
}
_BACKGROUND_WINDOWS = 200  # per image
_OBJECT_IOU = 0.55
_COPIES, _JITTER = 4, 0.1


def fit_objectness(
    dataset: Dataset, boxes: Boxes, images: int = 1000, seed: int = 0
) -> dict[str, Any]:
    """Count the prior over all train boxes, and fit the cues on a sample of `images` train images.

    An object's example is the candidate window nearest to its box.
    """
    objects = _train_objects(dataset, boxes)
    prior = fit_prior(np.vstack(list(objects.values())))
    windows, chances = candidates(prior)
    random = np.random.default_rng(seed)
    rows = np.sort(random.permutation(list(objects))[:images])
    cues, bands, is_object = [], [], []
    for row in rows:
        overlap = iou(objects[row] * CELLS, windows)
        nearest = overlap.argmax(axis=1)[overlap.max(axis=1) >= _OBJECT_IOU]
        background = random.choice(len(windows), _BACKGROUND_WINDOWS, p=chances / chances.sum())
        examples = windows[np.concatenate([nearest, background])]
        cues.append(measure(read_image(dataset.path(row), levels=dataset.levels), examples))
        bands.append(bands_of(examples))
        is_object.append(np.arange(len(examples)) < len(nearest))
    likelihoods = fit_likelihoods(np.vstack(cues), np.hstack(bands), np.hstack(is_object))
    return {"images": len(rows), "seed": seed, "likelihoods": likelihoods, "prior": prior}


def control_windows(dataset: Dataset, boxes: Boxes) -> np.ndarray:
    """(1000, 4) windows for every image alike: each covers the most train boxes still uncovered.

    The boxes are mirrored and jittered, or 1,000 windows would learn them by heart.
    """
    corners = with_mirror_images(np.vstack(list(_train_objects(dataset, boxes).values())))
    corners = np.tile(corners, (_COPIES, 1))
    sides = np.tile(corners[:, 2:] - corners[:, :2], 2)
    shifts = np.random.default_rng(0).uniform(-_JITTER, _JITTER, corners.shape)
    corners = (corners + shifts * sides).clip(0, 1)
    windows = lattice() / CELLS
    boxes_of = overlaps(windows, corners, COVERED_IOU)
    windows_of = overlaps(corners, windows, COVERED_IOU)
    return windows[suppress(np.ones(len(corners)), boxes_of, windows_of, max(COUNTS))]


def covered(dataset: Dataset, boxes: Boxes, control: np.ndarray) -> dict[str, Any]:
    """Count these rows' objects, and those that each ranking covers with each of `COUNTS`."""
    proposer = shipped_proposer()
    fixed = {"control": control, "prior": proposer.best(0.0, max(COUNTS))}
    objects = _objects_by_row(dataset, boxes)
    hits = {name: np.zeros(len(COUNTS), int) for name in RANKINGS}
    for row, corners in objects.items():
        by_cue = proposer.evidence(read_image(dataset.path(row), levels=dataset.levels))
        evidence = dict(zip(CUES, by_cue, strict=True), combined=by_cue.sum(axis=0))
        ranked = {name: proposer.best(each, max(COUNTS)) for name, each in evidence.items()}
        for name, windows in (fixed | ranked).items():
            covers = iou(corners, windows) >= COVERED_IOU
            hits[name] += [covers[:, :count].any(axis=1).sum() for count in COUNTS]
    return {
        "images": len(objects),
        "objects": sum(map(len, objects.values())),
        "covered": {name: counts.tolist() for name, counts in hits.items()},
    }


def write_coverage(shards: list[dict[str, Any]], *, csv: Path, markdown: Path) -> None:
    """Add up the results of `covered` into a table."""
    images, objects = (sum(shard[key] for shard in shards) for key in ("images", "objects"))
    if not objects:
        raise UserError("Coverage needs boxes, and no test image has one.")
    rows, table = [], []
    for name, title in RANKINGS.items():
        hits = np.sum([shard["covered"][name] for shard in shards], axis=0).tolist()
        shares = [100 * hit / objects for hit in hits]
        rows += [
            (name, count, hit, objects, round(share, 2))
            for count, hit, share in zip(COUNTS, hits, shares, strict=True)
        ]
        table.append([title, *(f"{share:.1f}" for share in shares)])
    write_csv(csv, ("ranking", "windows", "covered", "objects", "percent"), rows)
    caption = (
        f"Percent of {objects:,} non-difficult objects in {images:,} images that a window covers "
        f"with IoU {COVERED_IOU} or more.\n\n"
    )
    header = ["Ranking", *(f"{count:,} windows" for count in COUNTS)]
    write_text(markdown, caption + markdown_table(header, table))


def _objects_by_row(dataset: Dataset, boxes: Boxes) -> dict[int, np.ndarray]:
    """Corners of the objects that are not difficult, for each row that has any."""
    found = defaultdict(list)
    for index in np.flatnonzero(~boxes.difficult):
        found[boxes.images[index]].append(index)
    return {
        row: boxes.corners[found[image]]
        for row, image in enumerate(dataset.images)
        if image in found
    }


def _train_objects(dataset: Dataset, boxes: Boxes) -> dict[int, np.ndarray]:
    objects = _objects_by_row(dataset, boxes)
    objects = {row: corners for row, corners in objects.items() if dataset.splits[row] == "train"}
    if not objects:
        raise UserError("Fitting windows needs boxes, and no train image has one.")
    return objects
