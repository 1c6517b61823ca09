"""`demo` and `benchmark`, and the way of starting the workflow that `train` shares with them."""

from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.markdown import Markdown

from regionsvm.cli.snakemake import is_up_to_date, run_workflow, show_workflow
from regionsvm.files import atomic, copy_file
from regionsvm.settings import FOR_BAGS, read_yaml
from regionsvm.stages.run import Run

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
TRAINED = "_model"  # `train` adds this to the name of its experiment.


def demo(options: Namespace) -> int:
    return _compare_all(changes_of(options, data="demo"), options)


def benchmark(options: Namespace) -> int:
    return _compare_all(changes_of(options, data=options.data, run=options.run), options)


def changes_of(options: Namespace, **given: Any) -> dict[str, Any]:
    given |= {"results": options.results, "skip_unreadable": vars(options).get("skip_unreadable")}
    written = read_yaml(options.settings) if options.settings else {}
    return written | {name: value for name, value in given.items() if value}


def experiment_to_train(options: Namespace) -> str:
    if options.experiment:
        return options.experiment
    run = Run(changes_of(options, data=options.data), lambda: "look", str)
    return FOR_BAGS if run.data_is_bags else "dinov2"


def work(changes: dict[str, Any], options: Namespace, quiet: bool = False) -> Run | None:
    """Run the workflow. Returns None if the options after `--` left some result unfinished."""
    only_prints = bool(_ONLY_PRINTS & set(options.snakemake))
    announce: Any = str if quiet else partial(print, flush=True)
    run = Run(changes, lambda: "look" if only_prints else "work", announce)
    if only_prints:
        raise SystemExit(show_workflow(changes, options.snakemake, run.folder))
    with run.lock:  # Snakemake takes the lock afterwards.
        for name in run.top.run:
            run.experiment(name)  # Missing weights are reported before the images are checked.
        _ = run.dataset  # This checks and describes the data before Snakemake starts.
    run_workflow(changes, ["--cores", str(options.cores), *options.snakemake], run.folder)
    # Older results may still lie there, and must not pass for new ones.
    if options.snakemake and not is_up_to_date(changes, run.folder):
        print(f"\nThe results are in {run.folder}")
        return None
    return run


def _compare_all(changes: dict[str, Any], options: Namespace) -> int:
    if run := work(changes, options):
        report = _benchmark_report(changes, run)
        for name in run.top.run:
            print(f"\nThe model that {name} saves:")
            print((run.folder / name / "headline.txt").read_text("utf-8"))
        Console().print(Markdown((run.folder / "summary.md").read_text("utf-8")), "")
        for name in run.top.run:
            print(f"Tables, masks and scores:  {run.folder / name}")
        print(f"Report:  {report}")
    return 0


def _benchmark_report(changes: dict[str, Any], run: Run) -> Path:
    """Snakemake's own report. It is also report.html, unless `train` has put its page there."""
    folder, report = run.folder, run.folder / "benchmark.html"
    results = [folder / "summary.md", *(folder / name / "manifest.json" for name in run.top.run)]
    if not report.exists() or any(r.stat().st_mtime > report.stat().st_mtime for r in results):
        with atomic(report) as unfinished:
            run_workflow(changes, ["--report", str(unfinished)], folder)
    if any(folder.glob(f"*{TRAINED}/report.html")):
        return report
    copy_file(report, folder / "report.html")
    return folder / "report.html"
