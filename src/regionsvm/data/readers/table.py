"""Tables of labels: a column of names or one column per class, in one file or one per split."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection
from itertools import islice
from pathlib import Path

from regionsvm.data.dataset import DIFFICULT, NEGATIVE, POSITIVE
from regionsvm.data.readers.cells import (
    NoHeaderError,
    Sheet,
    is_list,
    key_of,
    names_in,
    read_sheet,
    yes_or_no,
)
from regionsvm.data.readers.listing import (
    MAX_CLASSES,
    Annotation,
    Entry,
    Listing,
    Object,
    Reading,
    check_size,
    class_name,
    left_out,
    number,
    some,
)
from regionsvm.data.readers.paths import (
    LabelFile,
    label_files,
    name_in_split,
    read_label_files,
    split_of,
)
from regionsvm.errors import UserError

SUFFIXES = (".csv", ".tsv")

# Where a table has several names for one role, the first in this order is taken.
_LABELS = (
    "labels label classes class classname tags category categories findinglabels choice "
    "labelname categoryname labelid classid categoryid"
)
_LISTS_OF_LABELS = ("labels", "classes", "tags", "categories")
_SERIES = ("label", "class", "tag", "category")  # as in label_1, label_2 and so on
_GROUP = "group groupid"
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_SPLIT_FLAGS = {  # the split that no and yes stand for
    "isvalid": ("train", "val"),
    "isval": ("train", "val"),
    "istest": ("train", "test"),
    "istrain": ("test", "train"),
}
_NUMBERING = re.compile(r"unnamed\d*|index|id|k?fold|annotator", re.IGNORECASE)
_REMARKS = re.compile(
    r".*[\W_]id|notes?|comments?|date|time(stamp)?|width|height|(created|updated)_at|lead_time",
    re.IGNORECASE,
)
_UNCERTAIN = {"absent": NEGATIVE, "present": POSITIVE, "ignore": DIFFICULT}


def read_listing(path: Path, cache: Path, reading: Reading) -> Listing:
    return read_label_files(path, SUFFIXES, _parse, cache, reading)


def annotation_files(path: Path) -> list[Path]:
    return list(label_files(path, SUFFIXES))


def read_annotations(path: Path, wanted: Collection[str]) -> dict[str, Annotation]:
    """The boxes of a table that has one row per object, as TensorFlow's tools write it."""
    annotations: dict[str, Annotation] = {}
    for file, split in label_files(path, SUFFIXES).items():
        if not (sheet := _sheet_with(file, _CORNERS)):
            continue
        columns = map(sheet.cells, (_LABELS, "height", "width", *_CORNERS))
        for row, (label, height, width, *box) in enumerate(zip(*columns, strict=True)):
            if not all(re.search(r"\d", cell) for cell in box):
                continue
            try:
                corners = tuple(number(cell.replace(",", ".")) for cell in box)
                shape = number(height or 0), number(width or 0)
            except ValueError as error:
                raise UserError(f"{sheet.place(row)}: {error}") from error
            image = name_in_split(_image(sheet, row), split)
            shape = (1, 1) if max(corners) <= 1 else shape
            objects = annotations.setdefault(image, Annotation(shape, [])).objects
            objects.append(Object("".join(names_in(label, "none")), False, corners))
    return annotations


def _sheet_with(file: Path, columns: Collection[str]) -> Sheet | None:
    """The table, if it fills any of these columns. A competition's test.csv has no labels."""
    try:
        sheet = read_sheet(file)
    except NoHeaderError:
        return None
    return sheet if any(any(sheet.cells(key_of(name))) for name in columns) else None


def _parse(path: Path, reading: Reading, earlier_columns: list[str]) -> LabelFile:
    expected = [*earlier_columns, *_LABELS.split()]
    if not (sheet := _sheet_with(path, expected) if earlier_columns else read_sheet(path)):
        return LabelFile()
    check_size(path, min(len(sheet.lines), 1), len(sheet.columns) - 1)
    missing = _missing_values(sheet, reading)
    split_column, splits = _splits(sheet, missing)
    # In CLAM's tables, the slides of one case come from one patient.
    group_names = _GROUP + " caseid patientid patient" * key_of(sheet.image_column).startswith(
        "slide"
    )
    groups = sheet.cells(group_names)
    roles = sheet.image_column, split_column, sheet.find(group_names)
    others = [name for name in sheet.columns if name not in roles]
    if not others:
        raise UserError(f"{path}: no column holds labels. Add one that is called `labels`.")
    flags, lists = _label_columns(sheet, others, missing, reading)

    labels: list[dict[str, int]] = [{} for _ in sheet.lines]
    answers = {yes_or_no(cell) for column in flags for cell in set(sheet.columns[column])}
    for column in flags:
        name = class_name(column)
        for row, label in enumerate(_flags(sheet, column, answers, missing, reading)):
            if label != NEGATIVE:
                labels[row][name] = label
    for column in lists:
        names = _names(sheet, column, missing, reading)
        for row, cell in enumerate(sheet.columns[column]):
            labels[row].update(dict.fromkeys(names.get(cell, ()), POSITIVE))

    entries: dict[str, tuple[int, Entry]] = {}
    unknown = []
    for row, line in enumerate(sheet.lines):
        image = _image(sheet, row)
        if not (flags or labels[row]) and any(sheet.columns[c][row] in missing for c in lists):
            unknown.append(image)
            continue
        group = "" if groups[row] in missing else groups[row]
        entry = Entry(image, image, labels[row], splits[row], group)
        first_line, first = entries.get(image, (line, entry))
        if first is not entry:
            entry = _merged(f"{path}, lines {first_line} and {line}", first, entry, bool(flags))
        entries[image] = first_line, entry

    notes = left_out("their label is missing", [name for name in unknown if name not in entries])
    used = {*flags, *lists, *map(sheet.find, _CORNERS)}
    if unused := [name for name in others if name not in used]:
        notes.append(f"Columns that were not used: {some(unused, 10)}.")
    rows = [entry for _, entry in entries.values()]
    return LabelFile(rows, list(map(class_name, flags)), flags + lists, notes)


def _missing_values(sheet: Sheet, reading: Reading) -> set[str]:
    """The cells of this table that say that a value is not known."""
    words = {str(word).casefold() for word in reading.missing}
    cells = Counter(cell for column in sheet.columns.values() for cell in column)
    # R writes a missing value as a bare NA, and puts quotation marks around the text NA.
    if cells["NA"] <= sheet.text.count('"NA"'):
        del cells["NA"]
    return {cell for cell in cells if cell.casefold() in words}


def _splits(sheet: Sheet, missing: set[str]) -> tuple[str | None, list[str]]:
    """The column that gives the splits, and the split of each row."""

    def holds_splits(column: str) -> bool:
        splits = set(map(split_of, set(sheet.columns[column]) - missing - {""}))
        return len(splits) > 1 and "" not in splits

    column = sheet.find("split subset") or sheet.find(" ".join(_SPLIT_FLAGS))
    column = column or next(filter(holds_splits, sheet.columns), None)
    if column is None:
        return None, [""] * len(sheet.lines)
    splits = []
    for row, cell in enumerate(sheet.columns[column]):
        split, advice = split_of(cell), "Write train, val or test, or nothing."
        if pair := _SPLIT_FLAGS.get(key_of(column)):
            flag, advice = yes_or_no(cell), "Write true or false, or nothing."
            split = "" if flag is None else pair[flag == 1]
        if cell and not split and cell not in missing:
            raise UserError(f"{sheet.place(row)}: the {column} is {cell!r}. {advice}")
        splits.append(split)
    return column, splits


def _label_columns(
    sheet: Sheet, others: list[str], missing: set[str], reading: Reading
) -> tuple[list[str], list[str]]:
    """The columns that say yes or no to their own class, and those that name classes."""
    values = {name: Counter(sheet.columns[name]) for name in others}
    for counts in values.values():
        for blank in "", *missing:
            del counts[blank]

    def is_flag(name: str) -> bool:
        answers = sum(n for cell, n in values[name].items() if yes_or_no(cell) is not None)
        return 2 * answers >= values[name].total()

    def repeats_names(name: str) -> bool:
        return not is_flag(name) and 1 < len(values[name]) <= values[name].total() / 2

    def unnumbered(name: str) -> str:
        return key_of(name).rstrip("0123456789")

    named = sheet.find(_LABELS)
    series = [name for name in others if unnumbered(name) in _SERIES and not is_flag(name)]
    if reading.columns:
        chosen = [_column(sheet, str(name), others) for name in reading.columns]
    elif series and (named is None or named in series):
        chosen = [name for name in series if unnumbered(name) == unnumbered(named or series[0])]
    elif named in others:
        chosen = [named]
    else:
        chosen = [name for name in others if not _NUMBERING.fullmatch(key_of(name))]
        texts = [name for name in chosen if repeats_names(name) and not _REMARKS.fullmatch(name)]
        flags = [name for name in chosen if is_flag(name)]
        rivals = texts + [name for name in flags if values[name]]
        if (texts and len(rivals) > 1) or not (rivals or len(chosen) == 1):
            raise UserError(
                f"{sheet.path}: no column is called `labels`, and any of "
                f"{some(rivals or others, 10)} may hold them. "
                "Name the right column or columns in the setting labels.columns."
            )
        chosen = texts or flags or chosen
    # A single column of 0, 1, 2 and so on numbers the classes.
    if len(chosen) == 1 and (
        chosen[0] == named
        or any(re.match(r"\d", cell) and yes_or_no(cell) is None for cell in values[chosen[0]])
    ):
        return [], chosen
    flags = [name for name in chosen if is_flag(name) and named not in chosen]
    return flags, [name for name in chosen if name not in flags]


def _column(sheet: Sheet, name: str, others: list[str]) -> str:
    if (found := name if name in others else sheet.find(key_of(name))) not in others:
        raise UserError(
            f"{sheet.path}: the setting labels.columns names {name!r}, "
            f"and the columns to choose from are {some(others, 10)}."
        )
    return str(found)


def _flags(
    sheet: Sheet, column: str, answers: set[int | None], missing: set[str], reading: Reading
) -> list[int]:
    """The label of each row, from a column that says yes or no. `answers` are the whole table's."""
    cells = sheet.columns[column]
    own = {cell: yes_or_no(cell) for cell in dict.fromkeys(cells)}
    no = 0 if 0 in answers else -1
    # A blank says no, unless the column has another way to say so. Where -1 marks the uncertain
    # cases, a blank is not one of them.
    blank_is_no = no not in own.values() or {0, -1} <= answers
    labels = {}
    for cell, answer in own.items():
        found = f"{column!r} is {repr(cell) if cell else 'empty'}"
        if answer is None and cell and cell not in missing:
            raise UserError(
                f"{sheet.place(cells.index(cell))}: {found}. Write 1 or 0, yes or no. "
                "If this column is no class, name those that are in the setting labels.columns."
            )
        if answer in (1, no) or (answer is None and blank_is_no):
            labels[cell] = POSITIVE if answer == 1 else NEGATIVE
        elif reading.uncertain in _UNCERTAIN:
            labels[cell] = _UNCERTAIN[reading.uncertain]
        else:
            raise UserError(
                f"{sheet.place(cells.index(cell))}: {found}, which may mean uncertain, as {no} "
                "already says no. Set labels.uncertain to absent, present or ignore."
            )
    return [labels[cell] for cell in cells]


def _names(sheet: Sheet, column: str, missing: set[str], reading: Reading) -> dict[str, list[str]]:
    """The classes that each distinct cell of a column names."""
    cells = sheet.columns[column]
    filled = [cell for cell in dict.fromkeys(cells) if cell and cell not in missing]
    if shapes := [cell for cell in filled if re.match(r"\[\s*\{", cell)]:
        raise UserError(
            f"{sheet.place(cells.index(shapes[0]))}: {column!r} holds shapes, as in the CSV "
            "that Label Studio writes for boxes. Export as COCO or YOLO."
        )
    if all(re.fullmatch(r"-?\d+,0+", cell) for cell in filled):  # 1.0 with a decimal comma
        names = {cell: [cell.partition(",")[0]] for cell in filled}
    else:
        names = {cell: names_in(cell, reading.separator) for cell in filled}
    lengths = {len(its) for its in names.values()}
    if len(lengths) == 1 and min(lengths) > 1 and set().union(*names.values()) == {"0", "1"}:
        raise UserError(
            f"{sheet.path}: {column!r} holds lists of 0 and 1, which name no class. "
            "Write a column for each class."
        )
    if reading.separator == "auto" and (cell := _spaced_tags(sheet, column, names)):
        raise UserError(
            f"{sheet.place(cells.index(cell))}: {cell!r} may be one class, or several tags with "
            "spaces between them. Set labels.separator to none for one, or to space for several."
        )
    return names


def _spaced_tags(sheet: Sheet, column: str, names: dict[str, list[str]]) -> str | None:
    """A cell with spaces, if the column's words combine as tags do and names rarely do."""
    spaced = [cell for cell in names if " " in cell]
    images = sheet.columns[sheet.image_column]
    # A table that gives several labels in some other way does not use spaces for that.
    if any(len(its) > 1 or is_list(cell) for cell, its in names.items()):
        return None
    if not spaced or len(set(images)) < 0.9 * len(images):
        return None
    tags = {cell: frozenset(cell.split()) for cell in names}
    if len(tags) > len(frozenset().union(*tags.values())) or key_of(column) == "tags":
        return spaced[0]
    for cell in spaced[:MAX_CLASSES]:
        if all(word in names or word.isdigit() for word in tags[cell]):
            return cell
        # One name may extend another, as `red fox` does, but it seldom gains a word in the middle.
        within = [other for other in islice(tags, MAX_CLASSES) if tags[other] < tags[cell]]
        if any(key_of(column) in _LISTS_OF_LABELS or other not in cell for other in within):
            return cell
    return None


def _image(sheet: Sheet, row: int) -> str:
    if not (image := sheet.columns[sheet.image_column][row]):
        raise UserError(f"{sheet.place(row)}: no image is named")
    if len(image) > 4096:
        raise UserError(f"{sheet.place(row)}: {image[:40]!r} is not a path")
    return posixpath.normpath(image.replace("\\", "/"))


def _merged(where: str, first: Entry, second: Entry, same_labels: bool) -> Entry:
    if same_labels and first.labels != second.labels:
        raise UserError(f"{where}: {first.image} has different labels")
    for role in "split", "group":
        if len(values := {getattr(first, role), getattr(second, role)} - {""}) > 1:
            raise UserError(f"{where}: {first.image} is in two {role}s, {some(sorted(values))}")
    labels = {**first.labels, **second.labels}
    split, group = first.split or second.split, first.group or second.group
    return first._replace(labels=labels, split=split, group=group)
