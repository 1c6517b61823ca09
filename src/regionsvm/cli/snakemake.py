"""Starting the packaged workflow, with a progress display in place of its log."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TimeElapsedColumn

from regionsvm.errors import ERROR_PREFIX, WARNING_PREFIX, UserError
from regionsvm.files import digest, update_text
from regionsvm.stages.run import workflow_folder

_PLANNED = re.compile(r"(\w+) +(\d+)$")  # a row of Snakemake's table of jobs
_STARTED = re.compile(r"(?:local)?rule (\w+):$")
_FINISHED = re.compile(r"Finished jobid: \d+ \(Rule: (\w+)\)")
_MOST_LINES = 30
_SECONDS_BETWEEN_LINES = 15  # where there is no terminal to draw bars on


@dataclass
class _Step:
    """The jobs of one rule. Unlike those of different rules, they take about equally long."""

    task: TaskID
    total: int
    done: int = 0
    seconds: float = 0
    starts: deque[float] = field(default_factory=deque)

    def finish(self, now: float) -> None:
        self.done += 1
        self.seconds += now - self.starts.popleft() if self.starts else 0

    def time_left(self, now: float) -> str:
        if not 0 < self.done < self.total:
            return ""
        starts, usual = list(self.starts), self.seconds / self.done
        work = usual * (self.total - self.done) - sum(min(now - start, usual) for start in starts)
        return f"about {timedelta(seconds=max(1, round(work / (len(starts) or 1))))} left"

    def __str__(self) -> str:
        return self.time_left(time.monotonic())


class _Display(Progress):
    """A bar for all jobs, and one with the time left for each rule that is under way."""

    def __init__(self) -> None:
        columns = "{task.description:<12}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        options: Any = {"console": Console(stderr=True), "transient": True, "refresh_per_second": 2}
        super().__init__(*columns, "{task.fields[left]}", **options)
        self.whole = _Step(self.add_task("all jobs", total=None, left=""), 0)
        self.steps: dict[str, _Step] = {}
        self.printed = time.monotonic()

    def read(self, line: str, now: float) -> None:
        if (match := _PLANNED.match(line)) and not self.whole.total:
            if match[1] == "total":
                self.whole.total = int(match[2])
                self.update(self.whole.task, total=self.whole.total)
            else:
                task = self.add_task(match[1], False, int(match[2]), visible=False, left="")
                self.steps[match[1]] = _Step(task, int(match[2]))
        elif (match := _STARTED.match(line)) and (step := self.steps.get(match[1])):
            step.starts.append(now)
            self.start_task(step.task)
            self.update(step.task, visible=True, left=step)
        elif (match := _FINISHED.match(line)) and (step := self.steps.get(match[1])):
            step.finish(now)
            self.whole.finish(now)
            self.advance(self.whole.task)
            self.update(step.task, completed=step.done, visible=step.done < step.total)
            if not self.console.is_terminal and now - self.printed > _SECONDS_BETWEEN_LINES:
                self.printed, text = now, f"{match[1]}: {step.done} of {step.total}"
                text = ", ".join(filter(None, [text, step.time_left(now)]))
                print(
                    f"{self.whole.done} of {self.whole.total} jobs done ({text})", file=sys.stderr
                )


def run_workflow(changes: dict[str, Any], options: list[str], folder: Path) -> None:
    messages: dict[str, dict[str, None]] = {ERROR_PREFIX: {}, WARNING_PREFIX: {}}
    last: deque[str] = deque(maxlen=8)
    log = folder / "work" / "snakemake.log"
    with (
        log.open("a", encoding="utf-8", buffering=1) as file,
        _started(changes, options, folder, subprocess.PIPE) as process,
        _Display() as display,
    ):
        for line in process.stdout or ():
            file.write(line)
            last.append(line.rstrip())
            if prefix := next(filter(line.startswith, messages), None):
                messages[prefix][line.removeprefix(prefix).rstrip()] = None
            else:
                display.read(line, time.monotonic())
    for warning in list(messages[WARNING_PREFIX])[:5]:
        print(f"Warning from {warning}", file=sys.stderr)
    if process.returncode:
        causes = list(messages[ERROR_PREFIX])[:_MOST_LINES] or [line for line in last if line]
        raise UserError("\n".join([*causes, f"The full log is {log}"]))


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
