"""Timing us and a peer side by side: one thread each, the same input, a fresh process a side."""

import multiprocessing
import resource
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    """`small` only checks that everything runs. `scratch` is a folder to write in."""

    small: bool
    scratch: Path
    voc: Path | None
    bag_files: tuple[Path, ...]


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
    theirs: Timing | None
    measure: str = ""
    higher_is_better: bool = True
    target: float | None = None


def timed(work: Callable[[], float | None], repeats: int = 1) -> Timing:
    """The least processor time of `work`, which returns its quality, in this process."""
    seconds = []
    for _ in range(repeats):
        started = time.process_time()
        quality = work()
        seconds.append(time.process_time() - started)
    return Timing(min(seconds), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, quality)


def isolated(side: Callable[..., Timing], *arguments: object) -> Timing:
    """Call a module-level function in a fresh process, so that the peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(side, *arguments).result()


def timed_command(*command: object, cwd: Path | None = None) -> Timing:
    """Wall time of a command, and the peak memory of its largest process."""
    return isolated(_run, [str(word) for word in command], cwd)


def _run(command: list[str], cwd: Path | None) -> Timing:
    started = time.perf_counter()
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    seconds = time.perf_counter() - started
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr[-2000:]}")
    return Timing(seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
