"""COCO's JSON: one file, or one for each split."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from regionsvm.data.readers.listing import (
    Annotation,
    Entry,
    Listing,
    Object,
    Reading,
    class_name,
    number,
    read_bytes,
)
from regionsvm.data.readers.paths import LabelFile, label_files, name_in_split, read_label_files
from regionsvm.errors import UserError


def read_listing(path: Path, cache: Path, reading: Reading) -> Listing:
    return read_label_files(path, {".json"}, _labels, cache, reading)


def annotation_files(path: Path) -> list[Path]:
    return list(label_files(path, {".json"}))


def read_annotations(path: Path, wanted: Collection[str]) -> dict[str, Annotation]:
    return {
        name_in_split(name, split): image
        for file, split in label_files(path, {".json"}).items()
        for name, image in _read_file(file).items()
    }


def _labels(file: Path, reading: Reading, columns: list[str]) -> LabelFile:
    entries = [Entry(name, name, image.labels()) for name, image in _read_file(file).items()]
    return LabelFile(entries if any(entry.labels for entry in entries) else ())


def _read_file(path: Path) -> dict[str, Annotation]:
    document = _document(path)
    classes: dict[str, str] = {}  # by id, as `files` is
    files: dict[str, str] = {}
    images: dict[str, Annotation] = {}
    for section in ("categories", "images", "annotations"):
        for position, item in enumerate(document[section]):
            try:
                if section == "categories":
                    _add(classes, item, class_name(_name(item, "name")))
                elif section == "images":
                    file = _name(item, "file_name").replace("\\", "/").removeprefix("./")
                    _add(files, item, file)
                    shape = number(item.get("height") or 0), number(item.get("width") or 0)
                    images.setdefault(file, Annotation(shape, []))
                else:
                    one = _object(item, _referred(classes, item, "category_id"))
                    images[_referred(files, item, "image_id")].objects.append(one)
            except KeyError as error:
                raise UserError(f"{path}: {section}[{position}] has no {error}") from error
            except (TypeError, ValueError, AttributeError) as error:
                raise UserError(f"{path}: {section}[{position}]: {error}") from error
    return images


def _document(path: Path) -> dict[str, Any]:
    content = read_bytes(path)
    try:
        document = json.loads(content, object_hook=_without_outline)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: not valid JSON ({error})") from error
    if not isinstance(document, dict) or "images" not in document:
        raise UserError(
            f"{path}: not a COCO file, as it has no list 'images'. The JSON of Label Studio, "
            "LabelMe, VIA and Create ML is not read. Export as COCO, YOLO or CSV."
        )
    document.setdefault("annotations", [])  # Test sets are published without them.
    for section in ("images", "annotations", "categories"):
        if not isinstance(document.get(section), list):
            raise UserError(f"{path}: not a COCO file, as it has no list {section!r}")
    return document


def _without_outline(item: dict[str, Any]) -> dict[str, Any]:
    """Outlines would take most of the memory. They only stand in for a missing box."""
    outline = item.pop("segmentation", None)
    if outline and isinstance(outline, list) and not item.get("bbox"):
        points = [number(value) for ring in outline if isinstance(ring, list) for value in ring]
        if len(points) > 1:
            left, top = min(points[0::2]), min(points[1::2])
            item["bbox"] = [left, top, max(points[0::2]) - left, max(points[1::2]) - top]
    return item


def _identifier(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _add(table: dict[str, str], item: dict[str, Any], value: str) -> None:
    if table.setdefault(_identifier(item["id"]), value) != value:
        raise ValueError(f"the id {item['id']!r} is used twice")


def _referred(table: dict[str, str], item: dict[str, Any], key: str) -> str:
    if (identifier := _identifier(item[key])) not in table:
        raise ValueError(f"its {key} {item[key]!r} is not defined")
    return table[identifier]


def _name(item: dict[str, Any], key: str) -> str:
    if item[key] is None or not (name := str(item[key]).strip()):
        raise ValueError(f"its {key} is empty")
    return name


def _object(item: dict[str, Any], name: str) -> Object:
    if not item.get("bbox"):
        return Object(name, False, None)
    if not isinstance(item["bbox"], list) or len(item["bbox"]) != 4:
        raise ValueError("its bbox is not four numbers")
    left, top, width, height = map(number, item["bbox"])
    return Object(name, False, (left, top, left + width, top + height))
