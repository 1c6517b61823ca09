"""Run one job, given its log and the folder of the user's own modules.

A job's log, its description and its usage have the same name in `work/logs`, `work/jobs` and
`work/usage`.
"""

import contextlib
import errno
import fcntl
import sys
import time
import traceback
import warnings
from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name

from regionsvm.errors import ERROR_PREFIX, WARNING_PREFIX, UserError
from regionsvm.files import read_json, write_json
from regionsvm.process import peak_megabytes, use_one_core


def main(log: str, *own_folders: str) -> int:
    use_one_core()
    sys.path += own_folders
    started = time.perf_counter()
    spec = log.replace("/logs/", "/jobs/", 1).removesuffix(".log") + ".json"
    try:
        job = read_json(Path(spec))
        with (
            _alone(Path(spec)),
            Path(log).open("w", encoding="utf-8") as stream,
            contextlib.redirect_stdout(stream),
            contextlib.redirect_stderr(stream),
            warnings.catch_warnings(record=True) as caught,
        ):
            resolve_name(job["task"])(Path(job["output"]), **job["arguments"])
            notes = list(dict.fromkeys(str(warning.message) for warning in caught))
            print(*notes, sep="\n")
        for note in notes[:3]:
            print(f"{WARNING_PREFIX}{job['rule']}: {note}", file=sys.stderr)
        usage = {
            "seconds": time.perf_counter() - started,
            "cpu_seconds": time.process_time(),
            "megabytes": peak_megabytes(),
        }
        write_json(Path(spec.replace("/jobs/", "/usage/", 1)), usage)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        with contextlib.suppress(OSError), Path(log).open("a", encoding="utf-8") as stream:
            traceback.print_exc(file=stream)
        for line in _explain(error, Path(log).resolve()).splitlines():
            print(ERROR_PREFIX + line, file=sys.stderr)
        return 1
    return 0


@contextlib.contextmanager
def _alone(spec: Path) -> Iterator[None]:
    """Wait for the same job of a killed run, which may have outlived it."""
    with spec.open("ab") as file:
        with contextlib.suppress(OSError):  # some cluster file systems have no locks
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _explain(error: Exception, log: Path) -> str:
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "The disk is full. Free some space and run the same command: finished work is kept."
    return f"{type(error).__name__}: {error}\nThe traceback is in {log}"
