"""A job is a function call written down as a file, which any node can read and run.

Paths are relative to the data set's results folder, and hold none of the user's text.
"""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from regionsvm.files import read_json, write_text
from regionsvm.pipeline.sources import Sources, digest

WORK = "work"
TASKS = "regionsvm.pipeline.tasks"


@dataclass
class Job:
    """
    Attributes
    ----------
    rule, key : the job's name. The key of an intermediate is the digest of its code, settings and
        inputs, and names its output. A result has a fixed name, and its key says whose it is.
    task : `module:function`, called as `function(output, **arguments)`
    identity : the digest; for a result, a change in it is what brings the job to run again
    after : the names of the jobs whose outputs it reads, and `inputs`, those outputs
    """

    rule: str
    key: str
    task: str
    arguments: dict[str, Any]
    identity: str
    output: str
    after: list[str]
    inputs: list[str]
    megabytes: int
    minutes: int

    @property
    def name(self) -> str:
        return f"{self.rule}/{self.key}"

    @property
    def is_result(self) -> bool:
        return self.key != self.identity


def spec_path(name: str) -> str:
    return f"{WORK}/jobs/{name}.json"


def usage_path(name: str) -> str:
    return f"{WORK}/usage/{name}.json"


def read_job(folder: Path, name: str) -> Job:
    return Job(**read_json(folder / spec_path(name)))


def ancestry(folder: Path, names: list[str]) -> dict[str, Job]:
    """The named jobs and all that they depend on, each after its own inputs."""
    jobs: dict[str, Job] = {}

    def visit(name: str) -> None:
        if name not in jobs and (folder / spec_path(name)).exists():
            job = read_job(folder, name)
            for earlier in job.after:
                visit(earlier)
            jobs[name] = job

    for name in names:
        visit(name)
    return jobs


def minutes_ahead(jobs: dict[str, Job]) -> dict[str, int]:
    """For each job, the guessed length of the longest chain that it begins.

    Starting the longest chains first keeps many cores busy to the end. `jobs` has each job after
    its inputs.
    """
    ahead: dict[str, int] = defaultdict(int)
    for name, job in reversed(jobs.items()):
        ahead[name] += job.minutes
        for earlier in job.after:
            ahead[earlier] = max(ahead[earlier], ahead[name])
    return ahead


class Ledger:
    """Names jobs by their digests and writes them down."""

    def __init__(self, folder: Path, sources: Sources) -> None:
        self.folder, self.sources = folder, sources
        self.jobs: dict[str, Job] = {}

    def add(
        self,
        rule: str,
        task: str,
        arguments: dict[str, Any],
        *,
        unhashed: dict[str, Any] | None = None,
        content: Any = None,
        code: tuple[str, ...] = (),
        result: tuple[str, str] | None = None,
        megabytes: float = 0,
        minutes: float = 0,
    ) -> Job:
        """Add a job. A `Job` anywhere among the arguments becomes an input, passed as its path.

        The digest covers `arguments`, the task's code and further `code`. It leaves out
        `unhashed` arguments, such as where files lie; `content` stands for what matters in them.
        `result` is the key and the main output of a job with fixed names.
        """
        task = f"{TASKS}.{task}"
        earlier: dict[str, Job] = {}

        def as_path(job: Job) -> str:
            earlier[job.name] = job
            return job.output

        hashed = json.loads(json.dumps(arguments, default=as_path))
        sources = [self.sources.digest(target) for target in (task, *code)]
        identity = digest(task, sources, hashed, content, [j.identity for j in earlier.values()])
        key, output = result or (identity, f"{WORK}/{rule}/{identity}")
        if f"{rule}/{key}" not in self.jobs:
            job = Job(
                rule,
                key,
                task,
                hashed | json.loads(json.dumps(unhashed or {}, default=as_path)),
                identity,
                output=output,
                after=list(earlier),
                inputs=[job.output for job in earlier.values()],
                megabytes=round(600 + megabytes),
                minutes=round(10 + minutes),
            )
            self.jobs[job.name] = job
            path, text = self.folder / spec_path(job.name), json.dumps(vars(job))
            # An unchanged file keeps its date, which tells Snakemake that a result is current.
            if not path.exists() or path.read_text() != text:
                write_text(path, text)
        return self.jobs[f"{rule}/{key}"]
