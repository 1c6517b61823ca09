"""Setting up, measuring and running our own processes: jobs, and the workers of `predict`."""

import atexit
import ctypes
import gc
import os
import platform
import resource
import signal
import sys
import traceback
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from regionsvm.errors import UserError

_THREAD_VARIABLES = (
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
    "VECLIB_MAXIMUM_THREADS",
)
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def use_one_core() -> None:
    """Call before importing NumPy. With one thread, sums also come out the same on any node."""
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))
    gc.set_threshold(100_000)  # collecting in the middle of large imports costs a tenth of a job
    atexit.register(gc.freeze)  # and so does collecting at the exit
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each image's large arrays go back to the kernel and are faulted in again for
        # the next, which takes a quarter of the time of encoding.
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_TRIM_THRESHOLD, 256 << 20)


def peak_megabytes() -> float:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    # Here `getrusage` would give no less than the size of the parent process.
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 2**10


def is_out_of_memory(error: Exception) -> bool:
    """OpenCV raises an error of its own, with the code `StsNoMem`."""
    return isinstance(error, MemoryError) or getattr(error, "code", None) == -4


def map_in_workers[Item, Outcome](
    function: Callable[[list[Item]], list[Outcome]],
    batches: Iterable[list[Item]],
    cores: int,
    lost: Callable[[Item], Outcome],
) -> Generator[Outcome]:
    """The outcomes of `function` on each batch, in order, with only a few batches in memory.

    If a worker dies, its batch is tried again one item at a time. An item that kills a worker
    once more has the outcome `lost(item)`. The standard library's pools would fail or hang
    instead, and their workers outlive a parent that is killed.
    """
    from multiprocessing.connection import wait

    workers = [_Worker(function) for _ in range(cores)]
    idle, numbered, turn = list(workers), enumerate(batches), 0
    busy: dict[Any, tuple[_Worker, int, list[Item]]] = {}
    finished: dict[int, list[Outcome]] = {}
    try:
        while True:
            while idle and len(finished) < 2 * cores and (job := next(numbered, None)):
                worker = idle.pop()
                worker.send(job[1])
                busy[worker.pipe] = worker, *job
            if not busy:
                return
            for pipe in wait(busy):
                worker, number, batch = busy.pop(pipe)
                finished[number] = worker.receive() or worker.retry(batch, lost)
                idle.append(worker)
            while turn in finished:
                yield from finished.pop(turn)
                turn += 1
    finally:
        for worker in workers:
            worker.stop()


class _Worker:
    """A process that starts when it is first given a batch, and again after it has died."""

    def __init__(self, function: Callable[[list[Any]], list[Any]]) -> None:
        self.function = function
        self.process: Any = None

    def send(self, batch: list[Any]) -> None:
        from multiprocessing import get_context

        if self.process is None:
            context = get_context("spawn")
            self.pipe, theirs = context.Pipe()
            with theirs:
                process = context.Process(target=_serve, args=(self.function, theirs))
                process.start()
            self.process = process
        with suppress(ConnectionError):  # `receive` will find that it has died
            self.pipe.send(batch)

    def receive(self) -> list[Any] | None:
        """The outcomes of the last batch, or None if the process died."""
        try:
            reply = self.pipe.recv()
        except EOFError, OSError:
            self.stop()
            return None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def retry(self, batch: list[Any], lost: Callable[[Any], Any]) -> list[Any]:
        print("regionsvm: a worker was killed, so its work is tried again.", file=sys.stderr)
        outcomes = []
        for item in batch:
            self.send([item])
            outcomes += self.receive() or [lost(item)]
        return outcomes

    def stop(self) -> None:
        if self.process is not None:
            self.process.kill()
            self.process.join()
            self.pipe.close()
            self.process = None


def _serve(function: Callable[[list[Any]], list[Any]], pipe: Any) -> None:
    from multiprocessing import parent_process
    from threading import Thread

    def exit_with(parent: Any) -> None:
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C for all
    Thread(target=exit_with, args=(parent_process(),), daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            batch = pipe.recv()
            try:
                pipe.send(function(batch))
            except UserError as error:
                pipe.send(UserError(str(error)))
            except Exception:
                pipe.send(RuntimeError(f"A worker failed.\n{traceback.format_exc()}"))
