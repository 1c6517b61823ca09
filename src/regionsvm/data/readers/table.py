"""A CSV file of labels: `image,labels`, or a column for each class."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from regionsvm.data.changes import remembered
from regionsvm.data.dataset import POSITIVE
from regionsvm.data.readers.listing import (
    SPLIT_NAMES,
    Entry,
    Listing,
    check_size,
    class_name,
    read_text,
    some,
    tabulate,
)
from regionsvm.data.readers.lookup import match_files
from regionsvm.data.readers.sheet import Header, Row, find_header, read_body
from regionsvm.errors import UserError

_WORDS = {"yes": 1, "y": 1, "true": 1, "t": 1, "x": 1, "no": 0, "n": 0, "false": 0, "f": 0}


def read_table(path: Path, cache: Path) -> Listing:
    entries, classes, notes = remembered(
        cache / "labels.json", path.parent, [path.name], lambda: _parse(path)
    )
    listing = tabulate(path, path.parent, map(Entry._make, entries), classes)
    files = np.array(match_files(path.parent, listing.files.tolist()))
    return replace(listing, files=files, notes=(*notes, *_doubts(listing.classes.tolist())))


def _parse(path: Path) -> tuple[list[Entry], list[str], tuple[str, ...]]:
    """The images, the classes that have a column, and notes."""
    text = read_text(path)
    header = find_header(path, text)
    rows = read_body(path, text, header)
    others = [column for column in range(len(header.names)) if column not in header.roles.values()]
    columns: dict[str, int] = {}
    if "labels" in header.roles:
        notes = _ignored([header.names[column] for column in others])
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
    return [entry for _, entry in entries.values()], list(columns), notes


def _class_columns(
    path: Path, header: Header, rows: list[Row], others: list[int]
) -> tuple[dict[str, int], tuple[str, ...]]:
    """The named columns in which most filled cells say yes or no."""
    check_size(path, min(len(rows), 1), len(others))
    columns, ignored = {}, []
    for column in others:
        filled = [cells[column] for _, cells in rows if cells[column]]
        if header.names[column] and 2 * sum(_truth(cell) is not None for cell in filled) >= len(
            filled
        ):
            columns[class_name(header.names[column])] = column
        else:
            ignored.append(header.names[column])
    if not columns:
        raise UserError(
            f"{path}, line {header.line}: no column is called `labels`, and none holds 0 and 1"
        )
    return columns, _ignored(ignored)


@lru_cache(1024)
def _truth(cell: str) -> bool | None:
    try:
        value = _WORDS[cell.lower()] if cell.lower() in _WORDS else float(cell.replace(",", "."))
    except ValueError:
        return None
    return value == 1 if value in (-1, 0, 1) else None


def _marks(path: Path, rows: list[Row], column: int, name: str) -> list[bool]:
    marks = [_truth(cells[column]) for _, cells in rows]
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
    return list(filter(None, map(class_name, names)))


def _entry(where: str, header: Header, cells: list[str], names: list[str]) -> Entry:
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


def _doubts(classes: list[str]) -> Iterator[str]:
    spellings: dict[str, list[str]] = {}
    for name in classes:
        spellings.setdefault(name.casefold(), []).append(name)
    if alike := [" and ".join(names) for names in spellings.values() if len(names) > 1]:
        yield f"These differ only in case, and count as separate classes: {some(alike)}."
    known = set(classes)
    if joined := [repr(name) for name in classes if " " in name and set(name.split()) <= known]:
        yield f"Each of these is one class: {some(joined)}. Put ; between several labels."
