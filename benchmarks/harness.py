"""Timing us and a peer side by side: one thread each, the same input, and a fresh process each."""

import multiprocessing
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from regionsvm.data.dataset import Dataset
from regionsvm.data.prepare import locate, prepare
from regionsvm.files import write_json
from regionsvm.process import peak_megabytes
from regionsvm.stages.worker import usage_in

SNAKEFILE = Path(__file__).resolve().parents[1] / "Snakefile"
HEADER = (
    "| Work | Peer | Ours, s | Peer, s | Ratio | Target | MB | Quality |\n"
    "|:--|:--|--:|--:|--:|--:|--:|:--|"
)


@dataclass(frozen=True)
class Options:
    """`small` only checks that everything runs. `scratch` is a folder to write in."""

    small: bool
    scratch: Path
    data: str
    bag_files: tuple[Path, ...]
    cores: int

    def dataset(self) -> Dataset:
        return prepare(self.data, locate(self.data, self.scratch / "index"))

    def paths(self, count: int) -> list[Path]:
        dataset = self.dataset()
        return [dataset.path(row) for row in range(min(2 if self.small else count, len(dataset)))]


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float
    quality: float | None = None


@dataclass(frozen=True)
class Comparison:
    """`measure` names the quality, such as "accuracy". `target` is the ratio that we aim for."""

    work: str
    peer: str
    ours: Timing
    theirs: Timing | None = None
    measure: str = ""
    higher_is_better: bool = True
    target: float | None = None

    def __str__(self) -> str:
        sides = [self.ours, *filter(None, [self.theirs])]
        qualities = [side.quality for side in sides if side.quality is not None]
        quality = f"{self.measure} {' / '.join(f'{value:.4g}' for value in qualities)}".strip()
        if (
            len(qualities) == 2
            and (qualities[0] - qualities[1]) * (self.higher_is_better - 0.5) < 0
        ):
            quality += ", worse"
        cells = [
            self.work,
            self.peer,
            _figure(self.ours.seconds),
            _figure(self.theirs.seconds) if self.theirs else "",
            f"{_figure(self.theirs.seconds / self.ours.seconds)}×" if self.theirs else "",
            f"{self.target:.2g}×" if self.target else "",
            " / ".join(f"{side.megabytes:.0f}" for side in sides),
            quality,
        ]
        return f"| {' | '.join(cells)} |"


def _figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def timed(work: Callable[[], float | None], repeats: int = 1) -> Timing:
    """The least processor time of `work`, which returns its quality, in this process."""
    seconds = []
    for _ in range(repeats):
        started = time.process_time()
        quality = work()
        seconds.append(time.process_time() - started)
    return Timing(min(seconds), peak_megabytes(), quality)


def isolated(side: Callable[..., Any], *arguments: object) -> Any:
    """Call a module-level function in a fresh process, so that the peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(side, *arguments).result()


def timed_command(*command: object, cwd: Path | None = None) -> tuple[Timing, str]:
    """Wall time of a command and the peak memory of its largest process, and what it printed."""
    return isolated(_run, [str(word) for word in command], cwd)


def _run(command: list[str], cwd: Path | None) -> tuple[Timing, str]:
    started = time.perf_counter()
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    seconds = time.perf_counter() - started
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr[-2000:]}")
    megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    return Timing(seconds, megabytes), done.stdout


def snakemake(results: Path, cores: int, settings: dict[str, Any], *words: str) -> Timing:
    file = results.with_suffix(".json")
    write_json(file, settings | {"results": str(results)})
    options = ["--cores", cores, "--configfile", file, "--snakefile", SNAKEFILE]
    timing, _ = timed_command(sys.executable, "-m", "snakemake", *words, *options, cwd=file.parent)
    return with_jobs(timing, results)


def with_jobs(timing: Timing, results: Path) -> Timing:
    """Count the memory of the jobs that have just run. Being forked, they are not our children."""
    logs = results.glob("*/work/logs/**/*.log")
    recent = [log for log in logs if log.stat().st_mtime > time.time() - timing.seconds]
    peaks = [usage["megabytes"] for usage in map(usage_in, recent) if usage]
    return replace(timing, megabytes=max([timing.megabytes, *peaks]))
