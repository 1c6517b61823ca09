"""From the measured times of a finished run's jobs, compute how it would scale with cores.

python benchmarks/critical_path.py results/voc2007 --serial SECONDS
"""

import argparse
import heapq
from base64 import urlsafe_b64decode
from pathlib import Path
from typing import NamedTuple

from regionsvm.files import read_json
from regionsvm.stages.worker import usage_in


class Job(NamedTuple):
    rule: str
    seconds: float
    after: set[str]


def finished_jobs(folder: Path, targets: list[str]) -> dict[str, Job]:
    """The jobs that led to `targets`, by their logs, as Snakemake recorded them."""
    metadata = folder / ".snakemake" / "metadata"
    records = {
        urlsafe_b64decode("".join(file.relative_to(metadata).parts).replace("@", "")).decode(): file
        for file in metadata.rglob("*")
        if file.is_file()
    }
    jobs: dict[str, Job] = {}

    def visit(output: str) -> str:
        record = read_json(records[output])
        if (log := record["log"][0]) not in jobs:
            after = {visit(file) for file in record["input"] if file in records}
            jobs[log] = Job(record["rule"], usage_in(folder / log)["seconds"], after)
        return log

    for target in targets:
        visit(target)
    return jobs


def makespan(jobs: dict[str, Job], cores: int) -> float:
    """A free core takes the first job that is ready."""
    waiting, done, now = dict(jobs), set(), 0.0
    running: list[tuple[float, str]] = []
    while waiting or running:
        ready = [name for name, job in waiting.items() if done >= job.after]
        for name in ready[: cores - len(running)]:
            heapq.heappush(running, (now + waiting.pop(name).seconds, name))
        now, name = heapq.heappop(running)
        done.add(name)
    return now


def critical_path(jobs: dict[str, Job]) -> list[Job]:
    paths: dict[str, list[Job]] = {}

    def length(path: list[Job]) -> float:
        return sum(job.seconds for job in path)

    for name, job in jobs.items():
        paths[name] = [*max((paths[earlier] for earlier in job.after), key=length, default=[]), job]
    return max(paths.values(), key=length)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--serial", type=float, default=0, help="seconds before the first job")
    parser.add_argument("--run", default="paper,tuned", help="the experiments, with commas")
    arguments = parser.parse_args()
    targets = [f"{name}/manifest.json" for name in arguments.run.split(",")]
    jobs, serial = finished_jobs(arguments.folder, targets), arguments.serial
    for job in critical_path(jobs):
        print(f"{job.rule:<14}{job.seconds:6.1f} s")
    alone = serial + sum(job.seconds for job in jobs.values())
    for cores in (1, 2, 8, 16, 32, 64):
        wall = serial + makespan(jobs, cores)
        print(f"{cores:>2} cores: {wall:6.0f} s, {alone / wall:.1f}×")


if __name__ == "__main__":
    main()
