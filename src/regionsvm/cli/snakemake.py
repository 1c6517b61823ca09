"""Starting the packaged workflow, with a progress display in place of its log."""

import json
import os
import re
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from regionsvm.errors import ERROR_PREFIX, WARNING_PREFIX, UserError
from regionsvm.files import digest, update_text
from regionsvm.stages.run import workflow_folder

_TOTAL = re.compile(r"total\s+(\d+)$|\d+ of (\d+) steps")
_FINISHED = re.compile(r"Finished jobid: \d+ \(Rule: (\w+)\)")
_MOST_LINES = 30


def run_workflow(changes: dict[str, Any], options: list[str], folder: Path) -> int:
    """Run Snakemake, and return the number of jobs that it finished."""
    messages: dict[str, dict[str, None]] = {ERROR_PREFIX: {}, WARNING_PREFIX: {}}
    last: deque[str] = deque(maxlen=8)
    console, log = Console(stderr=True), folder / "work" / "snakemake.log"
    columns = (
        TextColumn("{task.description:<12}"),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    with (
        log.open("a", encoding="utf-8", buffering=1) as file,
        _started(changes, options, folder, subprocess.PIPE) as process,
        Progress(*columns, console=console, transient=True, refresh_per_second=2) as progress,
    ):
        task, done, total = progress.add_task("planning", total=None), 0, 0
        for line in process.stdout or ():
            file.write(line)
            last.append(line.rstrip())
            if prefix := next(filter(line.startswith, messages), None):
                messages[prefix][line.removeprefix(prefix).rstrip()] = None
            elif match := _TOTAL.match(line):
                progress.update(task, total=(total := int(match[1] or match[2])))
            elif match := _FINISHED.match(line):
                progress.update(task, completed=(done := done + 1), description=match[1])
                if (
                    not console.is_terminal
                    and total
                    and done * 10 // total > (done - 1) * 10 // total
                ):
                    print(f"{done} of {total} jobs done", file=sys.stderr)
    for warning in list(messages[WARNING_PREFIX])[:5]:
        print(f"Warning from {warning}", file=sys.stderr)
    if process.returncode:
        causes = list(messages[ERROR_PREFIX])[:_MOST_LINES] or [line for line in last if line]
        raise UserError("\n".join([*causes, f"The full log is {log}"]))
    return done


def show_workflow(changes: dict[str, Any], options: list[str], folder: Path) -> int:
    """Run Snakemake for what it prints, as in a dry run, and return its exit status."""
    with _started(changes, options, folder, None) as process:
        return process.wait()


def is_up_to_date(changes: dict[str, Any], folder: Path) -> bool:
    with _started(changes, ["--dry-run"], folder, subprocess.PIPE) as process:
        return any(line.startswith("Nothing to be done") for line in list(process.stdout or ()))


@contextmanager
def _started(
    changes: dict[str, Any], options: list[str], folder: Path, output: int | None
) -> Iterator[subprocess.Popen[str]]:
    # The settings go in a file, because --config would turn the folder `007` into a number. It
    # lies among the results, where cluster jobs can read it.
    settings = folder / "work" / "settings" / f"{digest(changes)}.json"
    update_text(settings, json.dumps(changes, default=str))
    command = [sys.executable, "-m", "snakemake", "--configfile", str(settings)]
    # Unless our profile is named, a folder called `default` where the user stands replaces it.
    command += ["--workflow-profile", str(workflow_folder() / "profiles/default/config.yaml")]
    command += ["--snakefile", str(workflow_folder() / "Snakefile"), *options]
    environment = os.environ | {"PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(
        command,
        stdout=output,
        stderr=subprocess.STDOUT,
        env=environment,
        text=True,
        errors="replace",
    ) as process:
        try:
            yield process
        except BaseException:
            process.send_signal(signal.SIGINT)
            process.communicate()
            raise
