"""`demo`, `benchmark` and `train`: three ways to start the one workflow."""

import math
from argparse import Namespace
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.markdown import Markdown

from regionsvm.cli.snakemake import run_workflow, show_workflow
from regionsvm.errors import UserError
from regionsvm.files import atomic, copy_file
from regionsvm.pipeline.run import Run, workflow_folder
from regionsvm.settings import overlay, read_yaml, resolve

# Options with which Snakemake runs no job, and its own output is what the user wants.
_ONLY_PRINTS = {
    "-n",
    "--dry-run",
    "--dryrun",
    "--dag",
    "--rulegraph",
    "--summary",
    "--list",
    "-h",
    "--help",
}
_SMALL_DATA = 1500  # images; below this, a job a class would spend most of its time starting
_DEFAULTS = workflow_folder() / "config.yaml"


def demo(options: Namespace) -> int:
    return _work(_changes(options, data="demo"), options)


def benchmark(options: Namespace) -> int:
    return _work(_changes(options, data=options.data, run=options.run), options)


def train(options: Namespace) -> int:
    output: Path = options.output
    if output.is_dir() or (output.exists() and not _is_model(output)):
        raise UserError(
            f"{output} exists and is not a model, so it is left alone. Choose another name."
        )
    changes = _changes(options, data=options.data)
    name = options.experiment or _best_experiment(changes)
    changes["run"] = [name]
    experiment = resolve(_DEFAULTS, changes).experiments[name]
    # Only the saved model and its baseline are trained, under a name that `benchmark` does not use.
    dropped = dict.fromkeys(experiment.models.keys() - {experiment.export, "bow_svm"})
    kept = {model: spec for model, spec in experiment.models.items() if model not in dropped}
    variant = {
        "extends": name,
        "models": dropped | {model: spec | {"like": None} for model, spec in kept.items()},
    }
    changes = overlay(
        changes, {"run": [f"{name}_model"], "experiments": {f"{name}_model": variant}}
    )
    print(f"Training {experiment.export} with the experiment {name}.\n")
    return _work(changes, options, output)


def _changes(options: Namespace, **given: Any) -> dict[str, Any]:
    given |= {"results": options.results, "skip_unreadable": vars(options).get("skip_unreadable")}
    written = read_yaml(options.settings) if options.settings else {}
    return written | {name: value for name, value in given.items() if value}


def _is_model(path: Path) -> bool:
    from regionsvm.model_file import ModelFile

    try:
        return not path.stat().st_size or bool(ModelFile.load(path))
    except UserError:
        return False


def _best_experiment(changes: dict[str, Any]) -> str:
    from regionsvm.parts import build

    try:
        spec = resolve(_DEFAULTS, changes).experiments["dinov2"].descriptor
        build("descriptor", spec, 0).pinned()
    except UserError as reason:
        print(f"The experiment dinov2 is far more accurate, but cannot run here. {reason}\n")
        return "tuned"
    return "dinov2"


def _work(changes: dict[str, Any], options: Namespace, model: Path | None = None) -> int:
    run = Run(_DEFAULTS, changes)
    if _ONLY_PRINTS & set(options.snakemake):
        return show_workflow(changes, options.snakemake, run.folder)
    print(run.describe(), flush=True)
    if len(run.dataset) < _SMALL_DATA:
        changes.setdefault("classes_per_job", math.ceil(_SMALL_DATA / len(run.dataset)))
    run.lock.release()  # Snakemake takes it

    log, report = run.folder / "work" / "snakemake.log", run.folder / "report.html"
    finished = run_workflow(changes, ["--cores", str(options.cores), *options.snakemake], log)
    summary = run.folder / "summary.md"
    if not summary.exists():  # other targets were asked for
        print(f"\nThe results are in {run.folder}")
        return 0
    if model:
        copy_file(run.folder / run.settings.top.run[0] / "model.npz", model)
    if finished or not report.exists() or report.stat().st_mtime < summary.stat().st_mtime:
        with atomic(report) as partial:
            run_workflow(changes, ["--report", str(partial)], log)
    Console().print(Markdown(summary.read_text("utf-8")))
    print(f"\nReport:  {report}")
    for name in run.settings.top.run:
        print(f"Tables, masks and scores:  {run.folder / name}")
    if model:
        print(f"Model:  {model}")
    return 0
