"""Bags from the two formats that multiple-instance data sets come in: CSV and Weka's ARFF."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from regionsvm.bags import Bags
from regionsvm.data.dataset import POSITIVE
from regionsvm.data.readers.listing import Entry, Listing, Reading, class_name, read_text, tabulate
from regionsvm.data.walk import remembered
from regionsvm.errors import UserError
from regionsvm.files import atomic, digest

_LARGEST = np.finfo(np.float32).max
_TITLE_LINES = 20
_NUMBER = re.compile(r"[-+]?((\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_NO_LABEL = {"", "?", "na", "n/a", "#n/a", "nan", "null"}
_LABEL_COLUMN = re.compile(r"#?\W*(bag\W*_?)?(labels?|class|target|y)", re.IGNORECASE)
_BAG_COLUMN = re.compile(r"#?\W*(bag|group|molecule)s?\W*_?(id|name|index)?", re.IGNORECASE)
_INSTANCE_COLUMN = re.compile(r"instance\W*_?(id|name|index|label)?", re.IGNORECASE)
_TEXT = r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,'"%]+)"""
_ARFF_ATTRIBUTE = re.compile(rf"@attribute\s+{_TEXT}\s*(.*)", re.IGNORECASE)
_ARFF_BAG = re.compile(rf"{_TEXT}[\s,]+{_TEXT}[\s,]+{_TEXT}\s*(?:%.*)?")


class _Instance(NamedTuple):
    line: int
    label: str
    bag: str
    cells: list[str]


def read_bags(path: str | Path, labelled: bool = True) -> tuple[Bags, np.ndarray, np.ndarray]:
    """Read bags of instances from a UTF-8 file.

    Parameters
    ----------
    path : str or Path
        A `.arff` file has Weka's three attributes: a name, a relation of numbers, and the class.
        Any other file is a table with one row per instance: label, bag, features. A header is
        optional, and may put the columns `label` and `bag` elsewhere.
    labelled : bool, default True
        Whether every bag must have a label. Otherwise one may be empty or `?`.

    Returns
    -------
    bags : Bags
        The bags, in order of first appearance.
    y : ndarray of shape (n_bags,)
        Their labels, as numbers if all of them are numbers.
    names : ndarray of shape (n_bags,)
        Their names, as text.
    """
    path = Path(path)
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".mat", ".npz"):
        raise UserError(f"{path}: bags are not read from a {path.suffix} file. Export them as CSV.")
    text = io.StringIO(read_text(path), newline=None).read()
    try:
        return _gathered(_arff(text) if path.suffix.lower() == ".arff" else _table(text), labelled)
    except (UserError, csv.Error) as error:
        raise UserError(f"{path}: {error}") from None


def read_listing(path: Path, cache: Path, reading: Reading) -> Listing:
    """The file as a data set. Its bags become files in `cache`, like those that a table names."""
    store, folder = cache / "bags.json", cache.absolute() / "bags"
    rows = remembered(store, path.parent, [path.name], lambda: unpack(path, folder))
    entries = [Entry(bag, str(folder / file), {class_name(y): POSITIVE}) for bag, file, y in rows]
    return tabulate(path, path.parent, entries)


def unpack(path: Path, folder: Path, labelled: bool = True) -> list[tuple[str, str, str]]:
    """Save each bag in `folder`, and return its name, its file's name and its label."""
    (bags, labels, names), rows = read_bags(path, labelled), []
    if labelled and bags.sizes.max() == 1:
        raise UserError(
            f"{path} names no files, and as a file of bags it has only one instance in each. "
            "If it is a table of labels, call the column of the images or bags `image`."
        )
    for bag, label, name in zip(bags, labels, names, strict=True):
        with atomic(folder / (file := f"{digest(bag)}.npy")) as partial:
            np.save(partial, bag)
        rows.append((str(name), file, str(label)))
    return rows


def _table(text: str) -> Iterator[_Instance]:
    text = text.replace("−", "-")
    last_line = text.rstrip().rpartition("\n")[2]
    delimiter = next((mark for mark in "\t;,|" if last_line.count(mark) > 1), " ")
    start = list(islice(_rows(text, delimiter), _TITLE_LINES))
    # Titles and comments stand above the table. They are short, and do not end in a number.
    width = len(start[-1][1]) if start else 0
    titles = 0
    for _, cells in start[:-1]:
        if len(cells) >= max(3, width - 1) or (len(cells) > 1 and _is_number(cells[-1])):
            break
        titles += 1
    rows = islice(_rows(text, delimiter), titles, None)
    header: list[str] = []
    if start and _is_header(_rows(text, delimiter), titles):
        header = next(rows)[1]
    label, bag, skipped = _columns(header, [cells for _, cells in start[titles + 1 :]])
    # With another delimiter, a comma is the decimal mark unless it may stand before thousands.
    decimal_comma = delimiter != "," and re.search(r"\d,(?!\d{3}(?!\d))\d|\b0,\d", text)
    for line, cells in rows:
        if cells == header:
            continue
        if len(cells) < max(3, label + 1, bag + 1, len(skipped) + 1):
            raise UserError(f"line {line} is not a label, a bag and its features.")
        features = [cell for column, cell in enumerate(cells) if column not in skipped]
        if decimal_comma:
            features = [cell.replace(",", ".") for cell in features]
        yield _Instance(line, _label(cells[label]), " ".join(cells[bag].split()), features)


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield reader.line_num, cells


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


def _label(cell: str) -> str:
    return re.sub(r"^\+?(-?\d+)([.,]0*)?$", r"\1", " ".join(cell.split()))


def _is_header(rows: Iterator[tuple[int, list[str]]], titles: int) -> bool:
    """Whether the first row names the columns. A header of numbers differs from the rows below."""
    line, first = next(islice(rows, titles, None))
    label, bag, *features = [cell.strip() for cell in first] + [""] * (3 - len(first))
    named = [not _is_number(cell) and cell.lower() not in _NO_LABEL for cell in features]
    if all(named) or any(map(_BAG_COLUMN.fullmatch, first)):
        return True
    rest = [(_label(cells[0]), cells[1].strip(), cells[2:4]) for _, cells in rows if cells[1:]]
    counts = [str(k) for k in range(len(first) + 1)]
    if label in ("", "Unnamed: 0") and [bag, *features] == counts[:-2]:
        return True
    if [label, bag, *features] in (counts[:-1], counts[1:]):  # as pandas numbers the columns
        if len(first) > 5 or any(
            (other == bag and its != label) or not all(re.fullmatch(r"-?\d+", c) for c in cells)
            for its, other, cells in rest
        ):
            return True
        raise UserError(f"line {line} may be a header or an instance. Write the header label,bag,…")
    if any(_label(label) == its or bag == other for its, other, _ in rest):
        return False
    others = {its for its, _, _ in rest}
    odd = bool(rest) and not _is_number(label) and all(map(_is_number, others))
    numbered = len(features) > 1 and features in (counts[k : k + len(features)] for k in range(3))
    return odd or numbered or (len(others) > 1 and bool(_LABEL_COLUMN.fullmatch(label)))


def _columns(header: list[str], rows: list[list[str]]) -> tuple[int, int, set[int]]:
    """The columns of the label and of the bag, and all those that are not features."""
    # pandas and R number the rows in a first column without a name.
    if header and all(
        len(row) == len(header) + 1 and row[0] == str(k) for k, row in enumerate(rows, 1)
    ):
        header = ["", *header]
    names = [name.strip() for name in header]
    first = int(names[:1] in ([""], ["Unnamed: 0"]))
    labels = [k for k, name in enumerate(names) if _LABEL_COLUMN.fullmatch(name)]
    bags = [k for k, name in enumerate(names) if _BAG_COLUMN.fullmatch(name)]
    labels.sort(key=lambda k: names[k].lower() == "y")  # y may be a feature
    label, bag = first, first + 1
    if bags:
        bag, label = bags[0], first + (bags[0] == first)
    if labels and bags and (names[labels[0]].lower() != "y" or bag == first):
        label = labels[0]
    numbering = [k for k, name in enumerate(names) if _INSTANCE_COLUMN.fullmatch(name)]
    return label, bag, {*range(first), label, bag, *numbering}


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


def _gathered(
    instances: Iterable[_Instance], labelled: bool
) -> tuple[Bags, np.ndarray, np.ndarray]:
    rows: dict[str, list[np.ndarray]] = {}
    labels: dict[str, str] = {}
    width = 0
    for line, label, bag, cells in instances:
        width = width or len(cells)
        if len(cells) != width:
            raise UserError(f"line {line} has {len(cells)} features, but the first has {width}.")
        if (labelled and label.lower() in _NO_LABEL) or not bag:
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
        "with no thousands separator, and with a point for decimals if a comma could be one."
    )
