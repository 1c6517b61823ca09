"""The header and rows of a CSV file, as people and spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from regionsvm.errors import UserError

_HEADER_LINES = 50
# Where a file has several names of a role, the first in this order is taken.
_ROLES = {
    "image": "image imagepath filepath path filename file imagename imagefile images img imageid",
    "labels": "labels label classes class classname tags category categories",
    "split": "split subset",
    "group": "group groupid",
}

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str
    names: list[str]
    roles: dict[str, int]

    def cell(self, cells: list[str], role: str) -> str:
        return cells[self.roles[role]] if role in self.roles else ""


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


def find_header(path: Path, text: str) -> Header:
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
                return Header(number, delimiter, names, roles)
    raise UserError(
        f"{path}: no header. Start the file with the line `image,labels`, "
        "or with `image` and then a column for each class."
    )


def read_body(path: Path, text: str, header: Header) -> list[Row]:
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
        # An open quotation mark swallows the rows that follow it.
        swallowed = (rest for cell in cells if "\n" in cell for rest in cell.split("\n")[1:])
        if any(rest.count(header.delimiter) >= named - 1 for rest in swallowed):
            raise UserError(f"{path}, line {line}: a quotation mark is not closed")
        rows.append((line, cells))
    return rows
