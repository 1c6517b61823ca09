"""A COCO JSON file."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from regionsvm.data.changes import remembered, stamp_files
from regionsvm.data.readers.annotations import Annotation, Object, image_labels, number
from regionsvm.data.readers.listing import Entry, Listing, class_name, tabulate
from regionsvm.data.readers.lookup import match_files
from regionsvm.errors import UserError


def read_coco(path: Path, cache: Path) -> Listing:
    labels = remembered(
        cache / "labels.json",
        path.parent,
        [path.name],
        lambda: {image.file: image_labels(image.objects) for image in read_objects(path)},
    )
    root = _image_folder(path, list(labels))
    entries = map(Entry, labels, match_files(root, list(labels)), labels.values())
    listing = tabulate(path, root, entries)
    return replace(listing, annotations=str(path))


def read_objects(path: Path) -> list[Annotation]:
    document = _document(path)
    names: dict[str, str] = {}
    images: dict[str, Annotation] = {}
    by_file: dict[str, Annotation] = {}
    for section in ("categories", "images", "annotations"):
        for position, item in enumerate(document[section]):
            try:
                if section == "categories":
                    _add(names, item, class_name(_name(item, "name")))
                elif section == "images":
                    image = _image(item)
                    _add(images, item, by_file.setdefault(image.file, image))
                else:
                    name = _referred(names, item, "category_id")
                    _referred(images, item, "image_id").objects.append(_object(item, name))
            except KeyError as error:
                raise UserError(f"{path}: {section}[{position}] has no {error}") from error
            except (TypeError, ValueError, AttributeError) as error:
                raise UserError(f"{path}: {section}[{position}]: {error}") from error
    return list(by_file.values())


def _document(path: Path) -> dict[str, Any]:
    try:
        # Outlines are most of a file, and would be most of the memory.
        document = json.loads(path.read_bytes(), object_hook=_without_outline)
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror})") from error
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: not valid JSON ({error})") from error
    for section in ("images", "annotations", "categories"):
        if not (isinstance(document, dict) and isinstance(document.get(section), list)):
            raise UserError(f"{path}: not a COCO file, as it has no list {section!r}")
    return document


def _without_outline(item: dict[str, Any]) -> dict[str, Any]:
    item.pop("segmentation", None)
    return item


def _identifier(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _add(table: dict[str, Any], item: dict[str, Any], value: Any) -> None:
    if table.setdefault(_identifier(item["id"]), value) != value:
        raise ValueError(f"the id {item['id']!r} is used twice")


def _referred(table: dict[str, Any], item: dict[str, Any], key: str) -> Any:
    if (identifier := _identifier(item[key])) not in table:
        raise ValueError(f"its {key} {item[key]!r} is not defined")
    return table[identifier]


def _name(item: dict[str, Any], key: str) -> str:
    if item[key] is None or not (name := str(item[key]).strip()):
        raise ValueError(f"its {key} is empty")
    return name


def _image(item: dict[str, Any]) -> Annotation:
    shape = number(item.get("height") or 0), number(item.get("width") or 0)
    return Annotation(_name(item, "file_name").replace("\\", "/").removeprefix("./"), shape, [])


def _object(item: dict[str, Any], name: str) -> Object:
    if not item.get("bbox"):
        return Object(name, False, None)
    if not isinstance(item["bbox"], list) or len(item["bbox"]) != 4:
        raise ValueError("its bbox is not four numbers")
    left, top, width, height = map(number, item["bbox"])
    return Object(name, False, (left, top, left + width, top + height))


def _image_folder(path: Path, files: list[str]) -> Path:
    """The usual place that holds most of a sample of the files."""
    subset = path.stem.rpartition("_")[2]  # instances_val2017.json describes val2017/
    places = [
        parent / name
        for parent in (path.parent, path.parent.parent)
        for name in ("", subset, f"images/{subset}", "images", "data")
    ]
    sample = files[:: len(files) // 20 + 1]
    return max(places, key=lambda place: (stamp_files(place, sample)[:, 0] >= 0).sum())
