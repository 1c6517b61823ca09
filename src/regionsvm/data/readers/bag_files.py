"""Bags from the two formats that multiple-instance data sets come in: CSV and Weka's ARFF."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from regionsvm.bags import Bags
from regionsvm.errors import UserError

_LARGEST = np.finfo(np.float32).max
_NO_LABEL = {"", "?", "na", "n/a", "#n/a", "nan", "null"}
_TEXT = r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,'"%]+)"""
_ARFF_ATTRIBUTE = re.compile(rf"@attribute\s+{_TEXT}\s*(.*)", re.IGNORECASE)
_ARFF_BAG = re.compile(rf"{_TEXT}[\s,]+{_TEXT}[\s,]+{_TEXT}\s*(?:%.*)?")


class _Instance(NamedTuple):
    line: int
    label: str
    bag: str
    cells: list[str]


def read_bags(path: str | Path) -> tuple[Bags, np.ndarray, np.ndarray]:
    """The bags of a UTF-8 file in order of first appearance, their labels, and their names.

    A `.arff` file has Weka's three attributes: a name, a relation of numbers, and the class. Any
    other file is a table with one instance a row: label, bag, features. Its header is optional,
    and commas, semicolons or tabs part its cells. Labels become numbers if all of them are.
    """
    path = Path(path)
    try:
        text = path.read_text(encoding="utf-8-sig")
        return _gathered(_arff(text) if path.suffix.lower() == ".arff" else _table(text))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (UserError, csv.Error) as error:
        raise UserError(f"{path}: {error}") from None


def _table(text: str) -> Iterator[_Instance]:
    first_line = text.lstrip().partition("\n")[0]
    delimiter = max(";\t,", key=first_line.count)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    first = True
    for cells in reader:
        while cells and not cells[-1].strip():
            cells.pop()
        if not cells:
            continue
        if len(cells) < 3:
            raise UserError(f"line {reader.line_num} is not a label, a bag and its features.")
        if not (first and _is_header(cells)):
            label, bag = (" ".join(cell.split()) for cell in cells[:2])
            yield _Instance(reader.line_num, label, bag, cells[2:])
        first = False


def _is_header(cells: list[str]) -> bool:
    """Its features are named, or numbered beside a column called label or class."""
    named = not any(re.match(r"(?i)[-+−]?([.,]?\d|nan$|inf$)", cell.strip()) for cell in cells)
    return named or cells[0].strip().lower() in ("label", "class", "y")


def _arff(text: str) -> Iterator[_Instance]:
    lines = ((number, line.strip()) for number, line in enumerate(text.split("\n"), 1))
    lines = ((number, line) for number, line in lines if line and not line.startswith("%"))
    width, seen = _arff_width(lines), set()
    for number, line in lines:
        if not (match := _ARFF_BAG.fullmatch(line)):
            raise UserError(f"line {number} is not a name, a quoted bag and a class.")
        name, relation, label = map(_unquoted, match.groups())
        if name in seen:
            raise UserError(f"line {number} names a second bag {name!r}.")
        seen.add(name)
        rows = [row for row in relation.splitlines() if row.strip() not in ("", "?")]
        if not rows:
            raise UserError(f"line {number}: bag {name!r} is empty.")
        for row in rows:
            cells = row.replace(",", " ").split()
            if len(cells) != width:
                raise UserError(
                    f"line {number} has {len(cells)} features, but {width} are declared."
                )
            yield _Instance(number, label, name, cells)


def _arff_width(lines: Iterator[tuple[int, str]]) -> int:
    """Read the header, and return the number of features."""
    relational, inside, width = [], False, 0
    for number, line in lines:
        keyword = line.split()[0].lower()
        if keyword == "@data":
            break
        if keyword == "@end":
            inside = False
        elif match := _ARFF_ATTRIBUTE.match(line):
            kind = match[2].lower()
            if not inside:
                inside = kind.startswith("relational")
                relational.append(inside)
            elif kind.startswith(("numeric", "real", "integer")):
                width += 1
            else:
                raise UserError(f"line {number}: feature {match[1]} is not numeric.")
    if relational != [False, True, False]:
        raise UserError("the attributes must be a bag's name, a relational one, and the class.")
    return width


def _unquoted(text: str) -> str:
    if text[0] not in "'\"":
        return text
    controls = {"n": "\n", "r": "\r", "t": "\t"}
    return re.sub(r"\\(.)", lambda escape: controls.get(escape[1], escape[1]), text[1:-1])


def _gathered(instances: Iterable[_Instance]) -> tuple[Bags, np.ndarray, np.ndarray]:
    rows: dict[str, list[np.ndarray]] = {}
    labels: dict[str, str] = {}
    width = 0
    for line, label, bag, cells in instances:
        width = width or len(cells)
        if len(cells) != width:
            raise UserError(f"line {line} has {len(cells)} features, but the first has {width}.")
        if label.lower() in _NO_LABEL or not bag:
            raise UserError(f"line {line} lacks a label or a bag.")
        if labels.setdefault(bag, label) != label:
            raise UserError(
                f"line {line} gives bag {bag!r} the label {label!r}, but it had {labels[bag]!r}. "
                "The columns are label, bag, features, and a bag's rows share its label."
            )
        rows.setdefault(bag, []).append(_numbers(cells, line))
    if not rows:
        raise UserError("there are no bags.")
    y = np.array(list(labels.values()))
    with suppress(ValueError, OverflowError):
        y = y.astype(float)
        y = y.astype(int) if (np.abs(y) < 2**53).all() and (y % 1 == 0).all() else y
    return Bags.from_list(list(rows.values())), y, np.array(list(rows))


def _numbers(cells: list[str], line: int) -> np.ndarray:
    with suppress(ValueError):
        values = np.array(cells, float)
        if (np.abs(values) <= _LARGEST).all():
            return values.astype(np.float32)
    if len(cells) > 1:
        for cell in cells:
            _numbers([cell], line)
    raise UserError(
        f"line {line} has the feature {cells[0]!r}. Features must be finite numbers, "
        "with a point for decimals and no thousands separator."
    )
