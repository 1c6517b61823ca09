"""From the measured times of a finished run's jobs, compute how it would scale with cores.

python benchmarks/critical_path.py results/voc2007 --serial SECONDS
"""

import argparse
import heapq
from pathlib import Path

from regionsvm.files import read_json
from regionsvm.pipeline.jobs import Job, ancestry, minutes_ahead, usage_path


def makespan(jobs: dict[str, Job], seconds: dict[str, float], cores: int) -> float:
    """A free core takes the ready job of the highest priority, as in the workflow."""
    priorities = minutes_ahead(jobs)
    waiting = dict(sorted(jobs.items(), key=lambda item: -priorities[item[0]]))
    done, now = set(), 0.0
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
    parser.add_argument("--run", default="paper,tuned", help="the experiments, with commas")
    arguments = parser.parse_args()
    folder, serial = arguments.folder, arguments.serial
    jobs = ancestry(folder, [f"manifest/{name}" for name in arguments.run.split(",")])
    seconds = {name: read_json(folder / usage_path(name))["seconds"] for name in jobs}
    for name in critical_path(jobs, seconds):
        print(f"{jobs[name].rule:<14}{seconds[name]:6.1f} s")
    alone = serial + sum(seconds.values())
    for cores in (1, 2, 8, 16, 32, 64):
        wall = serial + makespan(jobs, seconds, cores)
        print(f"{cores:>2} cores: {wall:6.0f} s, {alone / wall:.1f}×")


if __name__ == "__main__":
    main()
