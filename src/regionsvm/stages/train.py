"""From bags and labels to a model file and its test scores. Every model takes this path."""

import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from regionsvm.errors import UserError
from regionsvm.evaluation.decision import fit_decision, kind_of_labels
from regionsvm.evaluation.precision import average_precision, class_aps
from regionsvm.files import read_json, write_json
from regionsvm.model_file import AVERAGE, ModelFile, join
from regionsvm.models.base import Point, pack_histories, unpack_histories
from regionsvm.parts import (
    KINDS,
    Spec,
    build,
    checked,
    factory_of,
    grid_points,
    is_own,
    need_of,
    spelt_out,
)
from regionsvm.records import Records, load_arrays, save_arrays

_BYTES_AT_ONCE = 8 << 20  # This is about a processor's cache. Every class reads the same images.
_MOST_EXTENSIONS = 6


def search(bags: Path, labels: Path, scores: Path, model: Spec, grid: Spec, seed: int) -> None:
    """Score every point of the grid on the held-out folds."""
    save_arrays(scores, _held_out(bags, labels, model, grid_points(grid), seed))


def _held_out(bags: Path, labels: Path, model: Spec, points: list[Point], seed: int) -> Any:
    learner, table = build("model", model, seed), load_arrays(labels)
    trainval, folds, signs = Records.read(bags).bags(), table["folds"], table["labels"]
    held_out = folds >= 0
    found = np.empty((len(points), held_out.sum(), signs.shape[1]))
    for fold in np.unique(folds[held_out]):
        inside = folds == fold
        found[:, inside[held_out]] = learner.search(
            trainval[~inside], signs[~inside], trainval[inside], points
        )
    return {"scores": found, "labels": signs[held_out]}


def choose(
    searches: list[Path],
    bags: Path,
    labels: Path,
    choice: Path,
    held_out: Path,
    model: Spec,
    grid: Spec,
    seed: int,
    extend_grids: bool,
) -> None:
    """Choose one point for all classes, and keep its held-out scores.

    The folds' scores are pooled, because one fold may hold only a positive or two of a class.
    """

    def classes() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for found in map(load_arrays, searches):
            yield from zip(found["labels"].T, np.moveaxis(found["scores"], 2, 0), strict=True)

    points = grid_points(grid)
    precisions = [[average_precision(signs, row) for row in rows] for signs, rows in classes()]
    maps = np.mean(precisions, axis=0).tolist()
    best = int(np.argmax(maps))
    columns = [(signs, rows[best].copy()) for signs, rows in classes()]
    signs, scores = map(np.column_stack, zip(*columns, strict=True))
    for _ in range(_MOST_EXTENSIONS * extend_grids):
        if not (beyond := list(_beyond_the_edges(points[best], points, model))):
            break
        found = _held_out(bags, labels, model, beyond, seed)["scores"]
        for point, rows in zip(beyond, found, strict=True):
            points.append(point)
            maps.append(class_aps(signs, rows).mean())
            if maps[-1] > maps[best]:
                best, scores = len(maps) - 1, rows
    _write_choice(choice, points, maps, best)
    save_arrays(held_out, {"scores": scores, "labels": signs})


def _beyond_the_edges(best: Point, points: list[Point], model: Spec) -> Iterator[Point]:
    """For each positive number at an end of its tried values, one more step by the same ratio."""
    for option, value in best.items():
        tried = [point[option] for point in points]
        if not all(type(one) in (int, float) and one > 0 for one in tried) or len({*tried}) < 2:
            continue
        others = sorted({*tried} - {value}, reverse=value == max(tried))
        step = value * value / others[0]
        step = round(step) if isinstance(value, int) else float(f"{step:.2g}")
        try:
            if not is_own("model", model):
                checked(factory_of("model", model), {option: step})
        except UserError:
            continue
        if value in (min(tried), max(tried)) and step > 0 and step not in tried:
            yield best | {option: step}


def _write_choice(path: Path, points: list[Point], maps: list[float], best: int) -> None:
    grid = [{**point, "val_map": mean} for point, mean in zip(points, maps, strict=True)]
    write_json(path, {"chosen": points[best], "val_map": maps[best], "grid": grid})


def refit(bags: Path, labels: Path, choice: Path, state: Path, model: Spec, seed: int) -> None:
    trainval, signs = Records.read(bags).bags(), load_arrays(labels)["labels"]
    chosen = read_json(choice)["chosen"]
    save_arrays(state, build("model", model, seed).fit(trainval, signs, chosen))


def assemble(
    vocabulary: Path | None,
    labels: Path,
    choice: Path,
    held_out: Path,
    states: list[Path],
    classifier: Path,
    classes: list[str],
    encoder: Spec,
    model: Spec,
    seed: int,
    decision: Spec,
) -> None:
    parts = {role: spelt_out(role, encoder[role], seed) for role in KINDS if role in encoder}
    found = load_arrays(held_out)
    ModelFile(
        classes,
        _decided(found["scores"], found["labels"], labels, **decision),
        encoder | parts,
        spelt_out("model", model, seed),
        read_json(choice)["chosen"],
        load_arrays(vocabulary) if vocabulary else {},
        [load_arrays(state) for state in states],
    ).save(classifier)


def _decided(
    scores: np.ndarray, signs: np.ndarray, labels: Path, one_label: bool | None, **wanted: Any
) -> Any:
    kind = kind_of_labels(load_arrays(labels)["labels"], one_label)
    return fit_decision(scores, signs, kind, **wanted)


def combine(
    classifiers: list[Path],
    scores: list[Path],
    labels: Path,
    choice: Path,
    held_out: Path,
    classifier: Path,
    members: list[str],
    decision: Spec,
) -> None:
    """Keep the model, or the average of several models' logits, that held-out images prefer.

    Equal weights leave little to overfit. With one label per image, the log loss decides, as it
    tells models apart that all have nearly full accuracy. Otherwise mAP does.
    """
    files, found = list(map(ModelFile.load, classifiers)), list(map(load_arrays, scores))
    signs, numbers = found[0]["labels"], range(len(files))
    subsets = [subset for size in numbers for subset in combinations(numbers, size + 1)]
    weights = [{n: files[n].decision.slope / len(subset) for n in subset} for subset in subsets]

    def averaged(shares: dict[int, float]) -> np.ndarray:
        return np.sum([share * found[n]["scores"] for n, share in shares.items()], axis=0)

    merits = maps = [class_aps(signs, averaged(shares)).mean() for shares in weights]
    if (kind := files[0].decision.labels) != "several":
        merits = [-fit_decision(s, signs, kind).log_loss(s, signs) for s in map(averaged, weights)]
    best = int(np.argmax(merits))
    _write_choice(choice, [{"members": [members[n] for n in s]} for s in subsets], maps, best)
    save_arrays(held_out, {"scores": averaged(weights[best]), "labels": signs})
    kept = [
        {"model": files[n].model, "weight": share, "states": len(files[n].states)}
        for n, share in weights[best].items()
    ]
    replace(
        files[0],
        decision=_decided(averaged(weights[best]), signs, labels, **decision),
        model={"kind": AVERAGE, "members": kept},
        chosen={members[n]: files[n].chosen for n in subsets[best]},
        states=[state for n in subsets[best] for state in files[n].states],
    ).save(classifier)


def score(classifier: Path, bags: Path, scores: Path) -> None:
    trained, records = ModelFile.load(classifier), Records.read(bags)
    size = sum(values.nbytes for values in records.values.values())
    count = min(1 + size // _BYTES_AT_ONCE, 1 + len(records) // 32)
    if any(need_of("model", spec, "bytes_per_image_pair") for spec in trained.specs):
        count = 1  # Each batch would be set against all training images anew.
    test, batches = records.bags(), np.array_split(np.arange(len(records)), count)
    prediction = join([trained.predict(test[batch]) for batch in batches], axis=0)
    arrays = {name: array for name, array in vars(prediction).items() if array is not None}
    arrays["decision"] = np.array(json.dumps(asdict(trained.decision)))
    histories = [history for state in trained.states for history in unpack_histories(state)]
    if histories and trained.model["kind"] != AVERAGE:
        arrays |= pack_histories(histories)
    save_arrays(scores, arrays)
