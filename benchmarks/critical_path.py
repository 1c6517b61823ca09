"""From the measured times of a finished run's jobs, compute how it would scale with cores.

python benchmarks/critical_path.py results/voc2007 --serial SECONDS
"""

import argparse
import heapq
from pathlib import Path

from regionsvm.files import read_json
from regionsvm.pipeline.jobs import Job, ancestry, usage_path


def makespan(jobs: dict[str, Job], seconds: dict[str, float], cores: int) -> float:
    """A free core takes any job that is ready, with no foresight, as Snakemake's does."""
    waiting, done, now = dict(jobs), set(), 0.0
    running: list[tuple[float, str]] = []
    while waiting or running:
        ready = [name for name, job in waiting.items() if done.issuperset(job.after)]
        for name in ready[: cores - len(running)]:
            heapq.heappush(running, (now + seconds[name], waiting.pop(name).name))
        now, name = heapq.heappop(running)
        done.add(name)
    return now


def critical_path(jobs: dict[str, Job], seconds: dict[str, float]) -> list[str]:
    paths: dict[str, list[str]] = {}

    def length(path: list[str]) -> float:
        return sum(seconds[name] for name in path)

    for name, job in jobs.items():
        paths[name] = [
            *max((paths[earlier] for earlier in job.after), key=length, default=[]),
            name,
        ]
    return max(paths.values(), key=length)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--serial", type=float, default=0, help="seconds before the first job")
    arguments = parser.parse_args()
    folder, serial = arguments.folder, arguments.serial
    jobs = ancestry(
        folder,
        ["summary/all", *(f"manifest/{m.parent.name}" for m in folder.glob("*/manifest.json"))],
    )
    seconds = {name: read_json(folder / usage_path(name))["seconds"] for name in jobs}
    for name in critical_path(jobs, seconds):
        print(f"{jobs[name].rule:<14}{seconds[name]:6.1f} s")
    alone = serial + sum(seconds.values())
    for cores in (1, 2, 8, 16, 32, 64):
        wall = serial + makespan(jobs, seconds, cores)
        print(f"{cores:>2} cores: {wall:6.0f} s, {alone / wall:.1f}×")


if __name__ == "__main__":
    main()
