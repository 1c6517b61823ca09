"""Files: atomic writing, locks, digests, and CSV that a spreadsheet will not run."""

import csv
import fcntl
import hashlib
import json
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TextIO

PARTIAL_PREFIX = ".partial-"
# Leading apostrophes count too, so that a reader can tell ours from a name's own.
FORMULA = re.compile(r"(?![+-]\d+(\.\d*)?(e[+-]?\d+)?\Z)['\s]*[-+=@]", re.IGNORECASE)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary name for a file or folder, and move it to `path` once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield partial
        if partial.is_dir() and path.is_dir():
            shutil.rmtree(path)
        partial.replace(path)
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        partial.unlink(missing_ok=True)


@contextmanager
def exclusive(path: Path, wait: bool = True) -> Iterator[None]:
    """Hold a lock that dies with its process. Without `wait`, a taken lock is a BlockingIOError.

    Some network file systems have no locks. Work goes on there, since every write is atomic.
    """
    with ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context(path.open("ab"))
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            raise
        except OSError:
            pass
        yield


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def update_text(path: Path, text: str) -> None:
    """Write the file only if that changes it, so that an unchanged file keeps its date."""
    if not path.exists() or path.read_text("utf-8") != text:
        write_text(path, text)


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def copy_file(source: Path, target: Path) -> None:
    with atomic(target) as partial:
        shutil.copyfile(source, partial)


def digest(*parts: Any) -> str:
    """A digest of arrays by their bytes, and of plain values by their `repr`."""
    total = hashlib.sha256()
    for part in parts:
        if hasattr(part, "dtype") and part.ndim:
            total.update(f"{part.dtype.str}{part.shape}".encode())
            total.update(part.tobytes())
        else:
            total.update(ascii(part).encode())
    return total.hexdigest()[:32]


def content_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def csv_line(cells: Iterable[Any]) -> str:
    """One row, without its line ending.

    Floats keep full precision and None is an empty cell. Text that a spreadsheet would run as a
    formula gets a leading apostrophe, which `read_csv` takes off again.
    """
    # Given another line ending, older Pythons would leave a cell's carriage return unquoted.
    writer = csv.writer(SimpleNamespace(write=lambda line: line.removesuffix("\r\n")))
    return writer.writerow(
        ["'" + cell if isinstance(cell, str) and FORMULA.match(cell) else cell for cell in cells]
    )


class CsvWriter:
    """Streams `header`, then any number of rows, to a text file opened with `newline=""`."""

    def __init__(self, file: TextIO, header: Sequence[str]) -> None:
        self._file = file
        self.write([header])

    def write(self, rows: Iterable[Iterable[Any]]) -> None:
        self._file.writelines(csv_line(row) + "\n" for row in rows)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    with atomic(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        CsvWriter(file, header).write(rows)
