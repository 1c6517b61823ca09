"""The header, rows and cells of a CSV file, as people and programs write them."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, pairwise
from pathlib import Path

from regionsvm.data.readers.listing import class_name, read_text
from regionsvm.data.walk import IMAGE_SUFFIXES, is_bag_file, suffix_of
from regionsvm.errors import UserError

_HEADER_LINES = 50
_IMAGE_COLUMNS = (
    "image imagepath filepath path filename file fname imagename imagefile imagefilename images "
    "filepaths filenames img imageid"
)
# A title may hold these words too, so they count only if nothing else does.
_VAGUE_IMAGE_COLUMNS = "imgid imgname photo picture id idcode name slideid slide"
_YES_OR_NO = {
    **dict.fromkeys(("yes", "y", "true", "t", "x"), "1"),
    **dict.fromkeys(("no", "n", "false", "f"), "0"),
}
# Python, NumPy, JSON, R and Label Studio write a list in these ways.
_LIST = re.compile(
    r'(?:\{"choices": ?|array\()?\[(.*)\][})]?|\{(.*)\}|(?:c|list|set)\((.*)\)'
    r"|\((.*,.*)\)|character\(0\)|\(\)",
    re.DOTALL,
)
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")


class NoHeaderError(UserError):
    """No line of the file names a column of images and at least one more."""


@dataclass(frozen=True)
class Sheet:
    """A table's columns by name, and the line of the file on which each row starts."""

    path: Path
    text: str
    columns: dict[str, list[str]]
    lines: list[int]
    image_column: str

    def find(self, keys: str) -> str | None:
        """The column whose name comes first among `keys`, whatever its case and punctuation."""
        return _first(list(self.columns), keys)

    def cells(self, keys: str) -> list[str]:
        """The cells of that column, which are empty if there is none."""
        name = self.find(keys)
        return self.columns[name] if name else [""] * len(self.lines)

    def place(self, row: int) -> str:
        return f"{self.path}, line {self.lines[row]}"


def key_of(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def read_sheet(path: Path) -> Sheet:
    text = read_text(path)
    header_line, delimiter, names, image_column = _find_header(path, text)
    for index, name in enumerate(names):
        if name and name in names[:index]:
            raise UserError(f"{path}, line {header_line}: two columns are called {name!r}")
    width = max(column for column, name in enumerate(names) if name) + 1
    body = [row for row in _rows(path, text, delimiter, header_line) if any(row[1])]
    body = [(line, cells) for line, cells in body if cells != names]
    # R's write.table numbers the rows in a column that the header does not mention.
    shifted = names.index(image_column) + 1
    if all(
        len(cells) == len(names) + 1 and cells[0].isdigit() and _is_image(cells[shifted])
        for _, cells in body
    ):
        names, width = ["", *names], width + 1
    for line, cells in body:
        if any(cells[width:]):
            raise UserError(
                f"{path}, line {line}: more cells than the header has names. "
                f"Put quotation marks around a cell that holds {delimiter!r}."
            )
        cells += [""] * (width - len(cells))
        # An open quotation mark swallows the rows that follow it.
        swallowed = (rest for cell in cells if "\n" in cell for rest in cell.split("\n")[1:])
        if any(rest.count(delimiter) >= width - 1 for rest in swallowed):
            raise UserError(f"{path}, line {line}: a quotation mark is not closed")
    columns = {name: [cells[k] for _, cells in body] for k, name in enumerate(names) if name}
    return Sheet(path, text, columns, [line for line, _ in body], image_column)


def lists_instances(path: Path) -> bool:
    """Whether a table's rows are instances, with a label, a bag and features, and name no file."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            lines = list(islice(file, _HEADER_LINES))
        _find_header(path, "".join(lines))
    except NoHeaderError:
        rows = filter(None, (re.findall(r'[^\s,;|"]+', line) for line in reversed(lines)))
        if len(last := next(rows, [])) > 2 and not any(map(_is_image, last)):
            return bool(re.fullmatch(r"[-−+.\deE]+", last[-1]))
    except OSError, UserError:  # The reader of labels reports these.
        pass
    return False


def _is_image(cell: str) -> bool:
    return suffix_of(cell) in IMAGE_SUFFIXES or is_bag_file(cell)


def _first(names: list[str], keys: str) -> str | None:
    by_key = {key_of(name): name for name in reversed(names)}
    return next((by_key[key] for key in keys.split() if key in by_key), None)


def _rows(path: Path, text: str, delimiter: str, skip: int = 0) -> Iterator[tuple[int, list[str]]]:
    lines = islice(io.StringIO(text, newline=None), skip, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    start = skip + 1
    try:
        for cells in reader:
            yield start, [cell.strip() for cell in cells]
            start = skip + reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{path}, line {start}: {error}. Is a quotation mark open?") from error


def _find_header(path: Path, text: str) -> tuple[int, str, list[str], str]:
    """Its line, the delimiter, the names of the columns, and that of the images' column."""
    lines = list(enumerate(islice(io.StringIO(text, newline=None), _HEADER_LINES), 1))
    found = []
    for delimiter in ",;\t|":
        rows = [(line, next(_rows(path, its, delimiter))[1]) for line, its in lines if its.strip()]
        widths = set()
        for (line, names), (_, below) in pairwise([*rows, (0, [])]):
            if (width := sum(map(bool, names))) < 2:
                continue
            if any(map(_is_image, names)):  # The rows have begun.
                break
            # A column with another name is known by its cells, unless a header came before.
            is_first = len(names) == len(below) and width not in widths
            pairs = zip(names, below, strict=True) if is_first else ()
            columns = [
                _first(names, _IMAGE_COLUMNS),
                next((name for name, cell in pairs if _is_image(cell)), None),
                _first(names, _VAGUE_IMAGE_COLUMNS),
            ]
            found += [(k, line, delimiter, names, name) for k, name in enumerate(columns) if name]
            if any(columns):
                widths.add(width)
    if not found:
        raise NoHeaderError(
            f"{path}: no header. Start the file with the line `image,labels`, "
            "or with `image` and then a column for each class. "
            "A file of bags has the columns `label` and `bag`, and then only numbers."
        )
    return min(found, key=lambda header: header[:2])[1:]


@lru_cache(1024)
def yes_or_no(cell: str) -> int | None:
    """1, 0 or -1 for a cell that says so in any of the usual ways, or else None."""
    try:
        value = float(_YES_OR_NO.get(cell.lower(), cell.replace(",", ".").replace("−", "-")))
    except ValueError:
        return None
    return int(value) if value in (-1, 0, 1) else None


def is_list(cell: str) -> bool:
    return bool(_LIST.fullmatch(cell))


def names_in(cell: str, separator: str) -> list[str]:
    """The labels in one cell. `separator` is as in `Reading`."""
    if listed := _LIST.fullmatch(cell):
        inside = "".join(filter(None, listed.groups()))
        if quoted := _QUOTED.findall(inside):
            names = [_unescaped(name[1:-1]) for name in quoted]
        else:
            inside = re.sub(r"np\.\w+\(|\)", "", inside)
            names = re.split(r"[,\s]" if re.fullmatch(r"[-\d.,\s]*", inside) else "[,;]", inside)
    else:
        patterns = {"auto": r"[;,|\n]", "space": r"\s", "none": "\0", "": "\0"}
        names = re.split(patterns.get(separator, re.escape(separator)), cell)
    # A column of whole numbers turns into 1.0 and 2.0 as soon as one value is missing.
    return [re.sub(r"^(-?\d+)\.0*$", r"\1", name) for name in map(class_name, names) if name]


def _unescaped(text: str) -> str:
    """JSON writes é as \\u00e9."""
    text = re.sub(r"\\(?:u([0-9a-f]{4})|(.))", lambda m: m[2] or chr(int(m[1], 16)), text)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
