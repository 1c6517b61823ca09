"""The second paper's table, with ours beside it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from regionsvm.figures.published import caveat
from regionsvm.figures.text import MISSING, markdown_table, write_markdown
from regionsvm.files import write_csv
from regionsvm.studies.sampling import GRIDS, ClassResult

# Khan's accuracies as printed: lowest, highest, and the settings (references, citers) of each.
_PUBLISHED = {
    ("aeroplane", "citation_knn"): (69.81, 81.13, "(1,2) (2,2) (4,2)", "(1,5) (8,5)"),
    ("aeroplane", "naive_bayes"): (41.79, 41.79, None, None),
    ("aeroplane", "knn"): (71.64, 79.10, None, None),
    ("car", "citation_knn"): (57.14, 85.71, "(2,2)", "(6,1) (10,2)"),
    ("car", "naive_bayes"): (50.0, 50.0, None, None),
    ("car", "knn"): (50.74, 61.19, None, None),
    ("tvmonitor", "citation_knn"): (63.79, 81.03, "(1,1) (3,6)", "(9,10)"),
    ("tvmonitor", "naive_bayes"): (51.72, 51.72, None, None),
    ("tvmonitor", "knn"): (61.19, 74.62, None, None),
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


def write_tables(results: Sequence[ClassResult], origin: str, metric: str, folder: Path) -> None:
    """Write `table.csv`, `table.md`, and every sample's accuracies in `accuracies.csv`."""
    published = origin == "voc2007"
    rows = [_row(result, model, published) for result in results for model in GRIDS]
    write_csv(folder / "table.csv", list(rows[0]), [row.values() for row in rows])

    header = ["Class", "Model", "Train / test", "Picked on val", "Range", "Lowest at", "Highest at"]
    header += ["Published range", "Published lowest at", "Published highest at"] * published
    write_markdown(
        folder / "table.md",
        "# Images as bags of subimages",
        caveat(origin),
        markdown_table(header, [_cells(row, published) for row in rows], labels=2),
        _METHOD.format(repeats=len(results[0].samples), metric=metric),
        _COMPARABILITY * published,
    )

    settings = ("references", "citers", "neighbours")
    write_csv(
        folder / "accuracies.csv",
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
    accuracies, picked = result.test[model], result.picked_on_val(model)
    means = accuracies.mean(axis=0)
    row = {
        "class": result.name,
        "model": model,
        "train_images": min(len(sample.train) for sample in result.samples),
        "test_images": len(result.samples[0].test),
        "picked_on_val": round(float(picked.mean()), 2),
        "deviation": round(float(picked.std(ddof=1)), 2) if len(picked) > 1 else None,
        "lowest": round(float(accuracies.min(axis=1).mean()), 2),
        "highest": round(float(accuracies.max(axis=1).mean()), 2),
        "lowest_at": _places(model, np.isclose(means, means.min())),
        "highest_at": _places(model, np.isclose(means, means.max())),
    }
    if published:
        theirs = _PUBLISHED.get((result.name, model), [None] * len(_EXTREMES))
        row |= {f"published_{name}": value for name, value in zip(_EXTREMES, theirs, strict=True)}
    return row


def _places(model: str, extreme: np.ndarray) -> str | None:
    points = [GRIDS[model][number] for number in np.flatnonzero(extreme)]
    return " ".join(f"({','.join(map(str, p.values()))})" for p in points if p) or None


def _cells(row: dict, published: bool) -> list[str]:
    spread = "" if row["deviation"] is None else f" ± {row['deviation']:.1f}"
    sizes = f"{row['train_images']} / {row['test_images']}"
    cells = [row["class"], row["model"], sizes, f"{row['picked_on_val']:.1f}{spread}"]
    for prefix in ("", "published_")[: 1 + published]:
        lowest, highest, *places = (row[prefix + name] for name in _EXTREMES)
        ends = [f"{end:.1f}" for end in (lowest, highest) if end is not None]
        cells += ["–".join(dict.fromkeys(ends)) or MISSING, *map(_first_places, places)]
    return cells


def _first_places(places: str | None) -> str:
    shown = (places or MISSING).split()
    rest = len(shown) - _PLACES_SHOWN
    return " ".join(shown[:_PLACES_SHOWN]) + f" and {rest} more" * (rest > 0)
