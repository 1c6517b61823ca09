"""How many true objects a few windows cover: objectness, each of its cues, and fixed windows."""

from pathlib import Path
from typing import Any

import numpy as np

from regionsvm.data.dataset import Boxes, Dataset
from regionsvm.data.images import read_image
from regionsvm.errors import UserError
from regionsvm.figures.text import markdown_table
from regionsvm.files import write_csv, write_text
from regionsvm.regions.objectness.cues import CUES
from regionsvm.regions.objectness.fitting import objects_by_row, train_objects
from regionsvm.regions.objectness.proposer import shipped_proposer
from regionsvm.regions.objectness.windows import (
    CELLS,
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
_COPIES, _JITTER = 4, 0.1


def control_windows(dataset: Dataset, boxes: Boxes) -> np.ndarray:
    """(1000, 4) windows for every image alike: each covers the most train boxes still uncovered.

    The boxes are mirrored and jittered, or 1,000 windows would learn them by heart.
    """
    corners = with_mirror_images(np.vstack(list(train_objects(dataset, boxes).values())))
    corners = np.tile(corners, (_COPIES, 1))
    sides = np.tile(corners[:, 2:] - corners[:, :2], 2)
    shifts = np.random.default_rng(0).uniform(-_JITTER, _JITTER, corners.shape)
    corners = (corners + shifts * sides).clip(0, 1)
    windows = lattice() / CELLS
    boxes_of = overlaps(windows, corners, COVERED_IOU)
    windows_of = overlaps(corners, windows, COVERED_IOU)
    return windows[suppress(np.ones(len(corners)), boxes_of, windows_of, max(COUNTS))]


def covered(dataset_rows: Dataset, boxes: Boxes, control: np.ndarray) -> dict[str, Any]:
    """Count these rows' objects, and those that each ranking covers with each of `COUNTS`."""
    proposer = shipped_proposer()
    fixed = {"control": control, "prior": proposer.best(0.0, max(COUNTS))}
    objects = objects_by_row(dataset_rows, boxes)
    hits = {name: np.zeros(len(COUNTS), int) for name in RANKINGS}
    for row, corners in objects.items():
        by_cue = proposer.evidence(read_image(dataset_rows.path(row), levels=dataset_rows.levels))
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
