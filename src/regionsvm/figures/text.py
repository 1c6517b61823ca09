"""Users' text kept as text: in spreadsheets, Markdown, LaTeX, HTML and file names."""

import csv
import hashlib
import html
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TextIO

from regionsvm.files import atomic, write_text

MISSING = "–"

# Leading apostrophes count too, so that a reader can tell ours from a name's own.
_FORMULA = re.compile(r"(?![+-]\d+(\.\d*)?(e[+-]?\d+)?\Z)['\s]*[-+=@]", re.IGNORECASE)
# An underscore between letters never starts emphasis, so `bow_svm` stays as it is.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|$~&#]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {character: "{" + character + "}" for character in "[]*"}  # which `\\` would swallow
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)
_PLAIN_NAME = re.compile(r"[a-z0-9]+([_-][a-z0-9]+)*")
_LONGEST_NAME = 48


def csv_line(cells: Iterable[Any]) -> str:
    """One row, without its line ending.

    Floats keep full precision and None is an empty cell. Text that a spreadsheet would run as a
    formula gets a leading apostrophe, which `read_csv` takes off again.
    """
    # Given another line ending, older Pythons would leave a cell's carriage return unquoted.
    writer = csv.writer(SimpleNamespace(write=lambda line: line.removesuffix("\r\n")))
    return writer.writerow(
        ["'" + cell if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in cells]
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


def read_csv(path: Path) -> list[dict[str, str]]:
    """The rows of a file from `write_csv`, as text."""
    with path.open(encoding="utf-8", newline="") as file:
        header, *rows = ([_unguarded(cell) for cell in row] for row in csv.reader(file))
    return [dict(zip(header, row, strict=True)) for row in rows]


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


class Bold(str):
    """A table cell that is set in bold."""


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> str:
    """A table of escaped text. The first `labels` columns align left, and the others right."""
    lines = [[_markdown_cell(cell) for cell in row] for row in (header, *rows)]
    lines.insert(1, [":--"] * labels + ["--:"] * (len(header) - labels))
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _markdown_cell(cell: str) -> str:
    return f"**{escape_markdown(cell)}**" if isinstance(cell, Bold) else escape_markdown(cell)


def write_markdown(path: Path, *blocks: str) -> None:
    """Write paragraphs and tables, leaving out empty ones."""
    write_text(path, "\n\n".join(block.strip() for block in blocks if block) + "\n")


def rounded(value: float | None, style: str = ".1f") -> str:
    """A figure for a table, or a dash where there is none."""
    return MISSING if value is None else format(value, style)


def one_line(text: str) -> str:
    return " ".join(text.split())


def escape_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", one_line(text))


def escape_latex(text: str) -> str:
    return one_line(text).translate(_LATEX)


def escape_html(text: str) -> str:
    return html.escape(text)


def safe_name(name: str) -> str:
    """A file name that no other name shares, even where the file system ignores case.

    >>> safe_name("tvmonitor"), safe_name("Café/bar")[:10]
    ('tvmonitor', 'cafe_bar--')
    """
    if _PLAIN_NAME.fullmatch(name) and len(name) <= _LONGEST_NAME:
        return str(name)
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    stem = "_".join(re.findall("[a-z0-9]+", letters))[:_LONGEST_NAME] or "name"
    return f"{stem}--{hashlib.sha256(name.encode()).hexdigest()[:10]}"
