"""`demo`, `benchmark` and `train`: three ways to start the one workflow."""

import math
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.markdown import Markdown

from regionsvm.cli.snakemake import is_up_to_date, run_workflow, show_workflow
from regionsvm.errors import UserError
from regionsvm.files import atomic, copy_file
from regionsvm.settings import overlay, read_yaml, resolve
from regionsvm.stages.run import Run, workflow_folder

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
_TRAINED = "_model"  # `train` adds this to the name of its experiment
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
    wanted = {
        name: value
        for name in ("recall", "precision")
        if (value := vars(options)[name]) is not None
    }
    changes, name = overlay(changes, {"decision": wanted}), options.experiment
    changes["run"] = [name]
    experiment = resolve(_DEFAULTS, changes).experiments[name]
    # Only the saved model, its members and the baseline are trained, under a name of their own.
    dropped = dict.fromkeys(
        experiment.models.keys() - {experiment.export, "bow_svm", *experiment.combine}
    )
    variant = {name + _TRAINED: {"extends": name, "models": dropped}}
    changes = overlay(changes, {"run": list(variant), "experiments": variant})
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


def _work(changes: dict[str, Any], options: Namespace, model: Path | None = None) -> int:
    only_prints = bool(_ONLY_PRINTS & set(options.snakemake))
    run = Run(changes, lambda: "look" if only_prints else "work", partial(print, flush=True))
    if only_prints:
        return show_workflow(changes, options.snakemake, run.folder)
    with run.lock:  # Snakemake takes the lock afterwards.
        for name in run.top.run:
            run.experiment(name)  # Missing weights are reported before the images are checked.
        if len(run.dataset) < _SMALL_DATA:
            changes.setdefault("classes_per_job", math.ceil(_SMALL_DATA / len(run.dataset)))

    cores = ["--cores", str(options.cores)]
    finished = run_workflow(changes, [*cores, *options.snakemake], run.folder)
    # Other targets or options may have left older results in place, which must not pass for new.
    if options.snakemake and not is_up_to_date(changes, run.folder):
        print(f"\nThe results are in {run.folder}")
        if model:
            print(f"No model was saved, because of the options after `--`. {model} is unchanged.")
        return 0
    if model:
        trained = run.folder / run.top.run[0]
        copy_file(trained / "model.npz", model)
        copy_file(trained / "report.html", report := run.folder / "report.html")
        print(f"\n{(trained / 'headline.txt').read_text('utf-8')}\nModel:  {model}")
    else:
        report = _benchmark_report(changes, run.folder, bool(finished))
        for name in run.top.run:
            print(f"\nThe model that {name} saves:")
            print((run.folder / name / "headline.txt").read_text("utf-8"))
        Console().print(Markdown((run.folder / "summary.md").read_text("utf-8")), "")
    for name in run.top.run:
        print(f"Tables, masks and scores:  {run.folder / name}")
    print(f"Report:  {report}")
    return 0


def _benchmark_report(changes: dict[str, Any], folder: Path, changed: bool) -> Path:
    """Snakemake's own report. It is also report.html, unless `train` has put its page there."""
    summary, report = folder / "summary.md", folder / "benchmark.html"
    if changed or not report.exists() or report.stat().st_mtime < summary.stat().st_mtime:
        with atomic(report) as unfinished:
            run_workflow(changes, ["--report", str(unfinished)], folder)
    if any(folder.glob(f"*{_TRAINED}/report.html")):
        return report
    copy_file(report, folder / "report.html")
    return folder / "report.html"
