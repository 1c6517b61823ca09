"""Score every point of a model's grid on the held-out folds."""

from pathlib import Path

import numpy as np

from regionsvm.models.base import Point
from regionsvm.parts import Spec, build
from regionsvm.records import Records, load_arrays, save_arrays


def search(output: Path, model: Spec, grid: list[Point], seed: int, bags: str, labels: str) -> None:
    learner, table = build("model", model, seed), load_arrays(Path(labels))
    everything, folds, signs = Records.read(Path(bags)).bags(), table["folds"], table["labels"]
    held_out = folds >= 0
    scores = np.empty((len(grid), held_out.sum(), signs.shape[1]))
    for fold in np.unique(folds[held_out]):
        inside = folds == fold
        found = learner.search(everything[~inside], signs[~inside], everything[inside], grid)
        scores[:, inside[held_out]] = found
    save_arrays(output, {"scores": scores, "labels": signs[held_out]})
