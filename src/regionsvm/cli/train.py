"""`train`: run one experiment, try tiles where they may pay, and hand over the best model."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from regionsvm.cli.benchmark import TRAINED, changes_of, experiment_to_train, work
from regionsvm.errors import UserError
from regionsvm.features.backbone import tiles_along
from regionsvm.figures.text import read_csv
from regionsvm.files import copy_file
from regionsvm.model_file import ModelFile
from regionsvm.settings import Resolved, overlay, resolve
from regionsvm.stages.run import Run, workflow_folder

# Each longer side at which tiles are tried, and the held-out mAP that leaves no room for them.
_STEPS = {1200: 95, 2400: 99}
_LEAST_GAIN = 1  # in points of held-out mAP
_MOST_TILES = 20_000  # Unasked, `train` spends no more than about 20 CPU minutes on a step.
_MEGABYTES_PER_TILE = 0.65


def train(options: Namespace) -> int:
    output: Path = options.output
    if output.is_dir() or (output.exists() and not _is_model(output)):
        raise UserError(
            f"{output} exists and is not a model, so it is left alone. Choose another name."
        )
    name = experiment_to_train(options)
    aims = {"recall": options.recall, "precision": options.precision}
    changes = changes_of(options, data=options.data, run=[name], tiling=options.tiling)
    if any(aim is not None for aim in aims.values()):
        changes = overlay(changes, {"decision": aims})
    settings = resolve(workflow_folder() / "config.yaml", changes)
    tiling, tiled = settings.top.tiling, f"{name}_tiles"
    side = 0 if tiling in ("auto", "off", False) else int(tiling)
    if side and tiled not in settings.experiments:
        raise UserError(f"Setting tiling: there is no experiment {tiled} to describe tiles with.")
    print(f"Training with the experiment {tiled if side else name}.\n")
    if not (best := work(_variant(changes, settings, tiled if side else name, side), options)):
        print(f"No model was saved, because of the options after `--`. {output} is unchanged.")
        return 0
    _hand_over(best, output)
    for side in _STEPS if tiling == "auto" and tiled in settings.experiments else ():
        if not _is_worth_trying(best, side, settings.experiments[tiled].descriptor.get("tile")):
            break
        run = work(_variant(changes, settings, tiled, side), options, quiet=True)
        gain = _held_out_map(run) - _held_out_map(best) if run else 0
        verdict = "keep them" if gain >= _LEAST_GAIN else "do without them"
        print(f"Those tiles change the held-out mAP by {gain:+.1f}, so the model will {verdict}.")
        if not run or gain < _LEAST_GAIN:
            break
        _hand_over(best := run, output)
    print(f"\n{(_results(best) / 'headline.txt').read_text('utf-8')}\nModel:  {output}")
    print(f"Tables, masks and scores:  {_results(best)}\nReport:  {best.folder / 'report.html'}")
    return 0


def _is_model(path: Path) -> bool:
    try:
        return not path.stat().st_size or bool(ModelFile.load(path))
    except UserError:
        return False


def _variant(changes: dict[str, Any], settings: Resolved, name: str, side: int) -> dict[str, Any]:
    """Only the saved model, its members and the baseline are trained, under a name of their own."""
    experiment = settings.experiments[name]
    kept = {experiment.export, "bow_svm", *experiment.combine}
    dropped = dict.fromkeys(sorted(experiment.models.keys() - kept))
    variant: dict[str, Any] = {"extends": name, "models": dropped}
    if side:
        name, variant = f"{name}_{side}", variant | {"max_side": side}
    return overlay(changes, {"run": [name + TRAINED], "experiments": {name + TRAINED: variant}})


def _is_worth_trying(run: Run, side: int, tile: int | None) -> bool:
    """Tell the cost, if the images are large and the model so far leaves room to gain."""
    shapes, so_far = run.dataset.shapes, run.settings.experiments[run.top.run[0]].max_side
    longer = shapes.max(axis=1, keepdims=True)
    if not tile or np.median(longer) < 1.5 * so_far or _held_out_map(run) >= _STEPS[side]:
        return False
    sizes = np.ceil(shapes * np.minimum(side / longer, 1)).astype(int).tolist()
    count = sum(len(tiles_along(h, tile)) * len(tiles_along(w, tile)) for h, w in sizes)
    print(
        f"\nThe held-out mAP is {_held_out_map(run):.1f}, and small things may be lost at "
        f"{so_far} px. Tiles at {side} px take {count / len(sizes):.0f} times the work of whole "
        f"images, and {count * _MEGABYTES_PER_TILE / 1000:.1f} GB of disk."
    )
    if count > _MOST_TILES:
        print(f"To try them, pass --tiling {side}.")
    else:
        print("They are tried now. The model so far is saved, so you may stop with Ctrl-C.")
    return count <= _MOST_TILES


def _results(run: Run) -> Path:
    return run.folder / run.top.run[0]


def _held_out_map(run: Run) -> float:
    saved = run.settings.experiments[run.top.run[0]].export
    rows = read_csv(_results(run) / "uncertainty.csv")
    return next(float(r["val_map"]) for r in rows if (r["model"], r["baseline"]) == (saved, ""))


def _hand_over(run: Run, output: Path) -> None:
    copy_file(_results(run) / "model.npz", output)
    copy_file(_results(run) / "report.html", run.folder / "report.html")
