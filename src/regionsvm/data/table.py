"""A CSV file of labels: `image,labels`, or a column for each class."""

import csv
import io
import posixpath
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from regionsvm.data.dataset import POSITIVE
from regionsvm.data.listing import SPLIT_NAMES, Entry, Listing, check_size, some, tabulate
from regionsvm.errors import UserError

_HEADER_LINES = 50
# Where a file has several names of a role, the first in this order is taken.
_ROLES = {
    "image": "image imagepath filepath path filename file imagename imagefile images img imageid",
    "labels": "labels label classes class classname tags category categories",
    "split": "split subset",
    "group": "group groupid",
}
_TRUTH = {
    **dict.fromkeys(("1", "1.0", "1,0", "1.00", "1,00", "+1", "yes", "y", "true", "t", "x"), True),
    **dict.fromkeys(("0", "0.0", "0,0", "0.00", "0,00", "-1", "no", "n", "false", "f"), False),
}

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class _Header:
    line: int
    delimiter: str
    names: list[str]
    roles: dict[str, int]

    def cell(self, cells: list[str], role: str) -> str:
        return cells[self.roles[role]] if role in self.roles else ""


def read_text(path: Path) -> str:
    try:
        return path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror})") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: not UTF-8 text. Save it as UTF-8.") from error


def read_table(path: Path) -> Listing:
    text = read_text(path)
    header = _find_header(path, text)
    rows = _body(path, text, header)
    others = [column for column in range(len(header.names)) if column not in header.roles.values()]
    if "labels" in header.roles:
        columns, notes = {}, _ignored([header.names[column] for column in others])
    else:
        columns, notes = _class_columns(path, header, rows, others)
    marks = {name: _marks(path, rows, column, name) for name, column in columns.items()}
    entries: dict[str, tuple[int, Entry]] = {}
    for index, (line, cells) in enumerate(rows):
        names = [name for name in marks if marks[name][index]]
        names += _listed(header.cell(cells, "labels"))
        entry = _entry(f"{path}, line {line}", header, cells, names)
        first_line, first = entries.get(entry.image, (line, entry))
        if first is not entry:
            where = f"{path}, lines {first_line} and {line}"
            entry = _merged(where, first, entry, same_labels=bool(columns))
        entries[entry.image] = first_line, entry
    listing = tabulate(path, path.parent, (entry for _, entry in entries.values()), columns)
    return replace(listing, notes=notes + _alike(listing.classes.tolist()))


def _rows(path: Path, text: str, delimiter: str, skip: int = 0) -> Iterator[Row]:
    lines = islice(io.StringIO(text, newline=None), skip, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    start = skip + 1
    try:
        for cells in reader:
            yield start, [cell.strip() for cell in cells]
            start = skip + reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{path}, line {start}: {error}. Is a quotation mark open?") from error


def _find_header(path: Path, text: str) -> _Header:
    for number, line in enumerate(islice(io.StringIO(text, newline=None), _HEADER_LINES), 1):
        for delimiter in ",;\t|":
            _, names = next(_rows(path, line, delimiter))
            keys = [re.sub(r"[\W_]", "", name.lower()) for name in names]
            roles = {
                role: keys.index(found[0])
                for role, words in _ROLES.items()
                if (found := [word for word in words.split() if word in keys])
            }
            if "image" in roles and sum(map(bool, names)) > 1:
                for index, name in enumerate(names):
                    if name and name in names[:index]:
                        raise UserError(f"{path}, line {number}: two columns are called {name!r}")
                return _Header(number, delimiter, names, roles)
    raise UserError(
        f"{path}: no header. Start the file with the line `image,labels`, "
        "or with `image` and then a column for each class."
    )


def _body(path: Path, text: str, header: _Header) -> list[Row]:
    rows, width = [], len(header.names)
    named = max(column for column, name in enumerate(header.names) if name) + 1
    for line, cells in _rows(path, text, header.delimiter, skip=header.line):
        if not any(cells) or cells == header.names:
            continue
        if any(cells[named:]):
            raise UserError(
                f"{path}, line {line}: more cells than the header has names. "
                f"Put quotation marks around a cell that holds {header.delimiter!r}."
            )
        cells += [""] * (width - len(cells))
        if any("\n" in cells[column] for role, column in header.roles.items() if role != "labels"):
            raise UserError(f"{path}, line {line}: a quotation mark is not closed")
        if f"{header.delimiter}" in (labels := header.cell(cells, "labels")) and "\n" in labels:
            raise UserError(f"{path}, line {line}: a quotation mark is not closed")
        rows.append((line, cells))
    return rows


def _class_columns(
    path: Path, header: _Header, rows: list[Row], others: list[int]
) -> tuple[dict[str, int], tuple[str, ...]]:
    """The named columns in which most filled cells say yes or no."""
    check_size(path, min(len(rows), 1), len(others))
    columns, ignored = {}, []
    for column in others:
        filled = [cells[column].lower() for _, cells in rows if cells[column]]
        if header.names[column] and 2 * sum(cell in _TRUTH for cell in filled) >= len(filled):
            columns[unicodedata.normalize("NFC", header.names[column])] = column
        else:
            ignored.append(header.names[column])
    if not columns:
        raise UserError(
            f"{path}, line {header.line}: no column is called `labels`, and none holds 0 and 1"
        )
    return columns, _ignored(ignored)


def _marks(path: Path, rows: list[Row], column: int, name: str) -> list[bool]:
    marks = [_TRUTH.get(cells[column].lower()) for _, cells in rows]
    # Blank means no, unless the column has another way to say that.
    blank_is_no = False not in marks
    for mark, (line, cells) in zip(marks, rows, strict=True):
        if mark is None and (cells[column] or not blank_is_no):
            found = repr(cells[column]) if cells[column] else "empty"
            raise UserError(f"{path}, line {line}: {name!r} is {found}. Write 1 or 0, yes or no.")
    return list(map(bool, marks))


def _listed(cell: str) -> list[str]:
    if re.fullmatch(r"\[\s*(?:(?:'[^']*'|\"[^\"]*\")[\s,]*)*\]", cell):  # as pandas writes a list
        names = [quoted[1:-1] for quoted in re.findall(r"'[^']*'|\"[^\"]*\"", cell)]
    else:
        names = re.split(r"[;,|\n]", cell)
    return [unicodedata.normalize("NFC", " ".join(name.split())) for name in names if name.strip()]


def _entry(where: str, header: _Header, cells: list[str], names: list[str]) -> Entry:
    if not (image := header.cell(cells, "image")):
        raise UserError(f"{where}: no image is named")
    if len(image) > 4096 or "\0" in image:
        raise UserError(f"{where}: {image[:40]!r} is not a path")
    split = header.cell(cells, "split")
    if split and split.lower() not in SPLIT_NAMES:
        raise UserError(f"{where}: the split is {split!r}. Write train, val or test, or nothing.")
    image = posixpath.normpath(image.replace("\\", "/"))
    labels = dict.fromkeys(names, POSITIVE)
    return Entry(
        image, image, labels, SPLIT_NAMES.get(split.lower(), ""), header.cell(cells, "group")
    )


def _merged(where: str, first: Entry, second: Entry, same_labels: bool) -> Entry:
    if same_labels and first.labels != second.labels:
        raise UserError(f"{where}: {first.image} has different labels")
    for role, values in (
        ("splits", {first.split, second.split}),
        ("groups", {first.group, second.group}),
    ):
        if len(values - {""}) > 1:
            raise UserError(f"{where}: {first.image} is in two {role}, {some(sorted(values))}")
    labels = {**first.labels, **second.labels}
    return Entry(
        first.image, first.file, labels, first.split or second.split, first.group or second.group
    )


def _ignored(names: list[str]) -> tuple[str, ...]:
    names = [name for name in names if name]
    return (f"Columns that were not used: {some(names, 10)}.",) if names else ()


def _alike(classes: list[str]) -> tuple[str, ...]:
    spellings: dict[str, list[str]] = {}
    for name in classes:
        spellings.setdefault(name.casefold(), []).append(name)
    alike = [" and ".join(names) for names in spellings.values() if len(names) > 1]
    return (f"These differ only in case, and count as separate classes: {some(alike)}.",) * bool(
        alike
    )
