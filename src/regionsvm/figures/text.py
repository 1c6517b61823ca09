"""Keep users' text as text in spreadsheets, Markdown, LaTeX and file names."""

import csv
import hashlib
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from regionsvm.files import FORMULA, write_csv, write_text

if TYPE_CHECKING:
    import pandas as pd

MISSING = "–"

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


def read_csv(path: Path) -> list[dict[str, str]]:
    """The rows of a file from `write_csv`, as text."""
    header, *rows = _read_rows(path)
    return [dict(zip(header, row, strict=True)) for row in rows]


def read_frame(path: Path) -> pd.DataFrame:
    """A file from `write_csv` that has two columns of names, and then columns of figures."""
    import pandas as pd

    header, *rows = _read_rows(path)
    cells = [[*row[:2], *(float(cell or "nan") for cell in row[2:])] for row in rows]
    return pd.DataFrame(cells, columns=header)


def write_frame(path: Path, frame: pd.DataFrame) -> None:
    """Unlike `to_csv`, this guards the names that a spreadsheet would run as formulas."""
    cells = frame.astype(object).where(frame.notna(), None)
    write_csv(path, list(frame.columns), cells.itertuples(index=False))


def _read_rows(path: Path) -> list[list[str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return [[_unguarded(cell) for cell in row] for row in csv.reader(file)]


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell, 1) else cell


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
    return MISSING if value is None or math.isnan(value) else format(value, style)


def one_line(text: str) -> str:
    return " ".join(text.split())


def escape_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", one_line(text))


def escape_latex(text: str) -> str:
    return one_line(text).translate(_LATEX)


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
