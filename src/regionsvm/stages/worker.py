"""Call one stage's function with a rule's files and settings, and keep its log."""

import contextlib
import errno
import json
import sys
import time
import traceback
import warnings
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from regionsvm.errors import ERROR_PREFIX, WARNING_PREFIX, UserError
from regionsvm.files import exclusive, read_json
from regionsvm.process import peak_megabytes, use_one_core

_USAGE = "usage: "


def main(arguments: list[str]) -> int:
    """`--modules` is the folder of the user's own code, and `--recorded` is a file of settings."""
    use_one_core()
    stage, options = arguments[0], _options(arguments[1:])
    sys.path.append(str(options.pop("modules")))
    log, started = options.pop("log"), time.perf_counter()
    try:
        with (
            exclusive(log),  # The same job of a killed run may still be at work.
            log.open("w", encoding="utf-8") as stream,
            contextlib.redirect_stdout(stream),
            contextlib.redirect_stderr(stream),
            warnings.catch_warnings(record=True) as caught,
        ):
            if recorded := options.pop("recorded", None):
                options |= read_json(recorded)["settings"]
            resolve_name(f"{__package__}.{stage}")(**options)
            notes = list(dict.fromkeys(str(warning.message) for warning in caught))
            usage = {
                "seconds": time.perf_counter() - started,
                "cpu_seconds": time.process_time(),
                "megabytes": peak_megabytes(),
            }
            print(*notes, _USAGE + json.dumps(usage), sep="\n")
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        with contextlib.suppress(OSError), log.open("a", encoding="utf-8") as stream:
            traceback.print_exc(file=stream)
        for line in _explain(error, log.resolve()).splitlines():
            print(ERROR_PREFIX + line, file=sys.stderr)
        return 1
    for note in notes[:3]:
        print(f"{WARNING_PREFIX}{stage.partition(':')[2]}: {note}", file=sys.stderr)
    return 0


def usage_in(log: Path) -> dict[str, float] | None:
    """The seconds and the peak memory of a finished job."""
    _, found, usage = log.read_text("utf-8").rpartition(_USAGE + "{")
    return json.loads("{" + usage) if found and usage.endswith("}\n") else None


def _options(words: list[str]) -> dict[str, Any]:
    """`--name=PATH` is a path, `--name PATH…` is a list of them, and `--settings=JSON` is more."""
    options: dict[str, Any] = {}
    paths: list[Path] = []
    for word in words:
        name, equals, value = word.removeprefix("--").partition("=")
        if not word.startswith("--"):
            paths.append(Path(word))
        elif name == "settings":
            options |= json.loads(value)
        else:
            options[name] = Path(value) if equals else (paths := [])
    return options


def _explain(error: Exception, log: Path) -> str:
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "The disk is full. Free some space and run the same command: finished work is kept."
    return f"{type(error).__name__}: {error}\nThe traceback is in {log}"
