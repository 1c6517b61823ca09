"""From bags and labels to a model file and its test scores. Every model takes this path."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from regionsvm.evaluation.precision import average_precision, best_f1_threshold
from regionsvm.files import read_json, write_json
from regionsvm.model_file import ModelFile, join
from regionsvm.models.base import pack_histories, unpack_histories
from regionsvm.parts import KINDS, Spec, build, grid_points, need_of, spelt_out
from regionsvm.records import Records, load_arrays, save_arrays

_BYTES_AT_ONCE = 8 << 20  # This is about a processor's cache. Every class reads the same images.


def search(bags: Path, labels: Path, scores: Path, model: Spec, grid: Spec, seed: int) -> None:
    """Score every point of the grid on the held-out folds."""
    learner, table, points = build("model", model, seed), load_arrays(labels), grid_points(grid)
    trainval, folds, signs = Records.read(bags).bags(), table["folds"], table["labels"]
    held_out = folds >= 0
    found = np.empty((len(points), held_out.sum(), signs.shape[1]))
    for fold in np.unique(folds[held_out]):
        inside = folds == fold
        found[:, inside[held_out]] = learner.search(
            trainval[~inside], signs[~inside], trainval[inside], points
        )
    save_arrays(scores, {"scores": found, "labels": signs[held_out]})


def choose(searches: list[Path], choice: Path, grid: Spec) -> None:
    """Choose one point of the grid for all classes, and each class's threshold.

    The folds' scores are pooled, because one fold may hold only a positive or two of a class.
    """

    def classes() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for found in map(load_arrays, searches):
            yield from zip(found["labels"].T, np.moveaxis(found["scores"], 2, 0), strict=True)

    points = grid_points(grid)
    precisions = [[average_precision(signs, row) for row in rows] for signs, rows in classes()]
    means = np.mean(precisions, axis=0)
    best = int(means.argmax())
    selection = {
        "chosen": points[best],
        "val_map": means[best],
        "thresholds": [best_f1_threshold(signs, rows[best]) for signs, rows in classes()],
        "grid": [{**point, "val_map": mean} for point, mean in zip(points, means, strict=True)],
    }
    write_json(choice, selection)


def refit(bags: Path, labels: Path, choice: Path, state: Path, model: Spec, seed: int) -> None:
    trainval, signs = Records.read(bags).bags(), load_arrays(labels)["labels"]
    save_arrays(
        state, build("model", model, seed).fit(trainval, signs, read_json(choice)["chosen"])
    )


def assemble(
    vocabulary: Path | None,
    choice: Path,
    states: list[Path],
    classifier: Path,
    classes: list[str],
    encoder: Spec,
    model: Spec,
    seed: int,
) -> None:
    selected = read_json(choice)
    parts = {role: spelt_out(role, encoder[role], seed) for role in KINDS if role in encoder}
    ModelFile(
        classes,
        selected["thresholds"],
        encoder | parts,
        spelt_out("model", model, seed),
        selected["chosen"],
        load_arrays(vocabulary) if vocabulary else {},
        [load_arrays(state) for state in states],
    ).save(classifier)


def score(classifier: Path, bags: Path, scores: Path) -> None:
    trained, records = ModelFile.load(classifier), Records.read(bags)
    size = sum(values.nbytes for values in records.values.values())
    count = min(1 + size // _BYTES_AT_ONCE, 1 + len(records) // 32)
    if need_of("model", trained.model, "all_classes_together"):
        count = 1
    test, batches = records.bags(), np.array_split(np.arange(len(records)), count)
    prediction = join([trained.predict(test[batch]) for batch in batches], axis=0)
    histories = [history for state in trained.states for history in unpack_histories(state)]
    arrays = {name: array for name, array in vars(prediction).items() if array is not None}
    save_arrays(scores, arrays | (pack_histories(histories) if histories else {}))
