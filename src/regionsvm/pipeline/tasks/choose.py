"""Choose one point of the grid for all classes, and each class's threshold."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from regionsvm.evaluation.precision import average_precision, best_f1_threshold
from regionsvm.files import write_json
from regionsvm.models.base import Point
from regionsvm.records import load_arrays


def choose(output: Path, grid: list[Point], searches: list[str]) -> None:
    """The folds' scores are pooled, as one fold may hold only a positive or two of a class."""
    precisions = [
        [average_precision(labels, row) for row in scores] for labels, scores in _classes(searches)
    ]
    means = np.mean(precisions, axis=0)
    best = int(means.argmax())
    selection = {
        "chosen": grid[best],
        "val_map": means[best],
        "thresholds": [best_f1_threshold(y, scores[best]) for y, scores in _classes(searches)],
        "grid": [{**point, "val_map": mean} for point, mean in zip(grid, means, strict=True)],
    }
    write_json(output, selection)


def _classes(searches: list[str]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for search in searches:
        found = load_arrays(Path(search))
        yield from zip(found["labels"].T, np.moveaxis(found["scores"], 2, 0), strict=True)
