"""The objects in an image, as VOC's XML and COCO's JSON give them."""

import math
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from regionsvm.data.dataset import DIFFICULT, POSITIVE
from regionsvm.data.readers.listing import class_name
from regionsvm.errors import UserError

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


class Object(NamedTuple):
    name: str
    difficult: bool
    corners: tuple[float, ...] | None  # left, top, right, bottom in pixels from the corner


class Annotation(NamedTuple):
    file: str
    shape: tuple[float, float]  # height and width as the annotator saw them, or zeros
    objects: list[Object]


def image_labels(objects: Iterable[Object]) -> dict[str, int]:
    """A class is difficult in an image if all its objects there are."""
    labels: dict[str, int] = {}
    for name, difficult, _ in objects:
        labels[name] = max(labels.get(name, DIFFICULT), DIFFICULT if difficult else POSITIVE)
    return labels


def number(value: Any) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(result := float(value)):
            return result
    raise ValueError(f"{value!r} is not a number")


def read_xml(path: Path) -> Annotation:
    try:
        root = ElementTree.fromstring(path.read_bytes())
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror})") from error
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UserError(f"{path}: not valid XML ({error})") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise UserError(f"{path}: not a VOC annotation, which starts with <annotation>")
    try:
        shape = number(_text(root, "size/height") or 0), number(_text(root, "size/width") or 0)
        objects = [_object(element) for element in root.findall("object")]
    except ValueError as error:
        raise UserError(f"{path}: {error}") from error
    return Annotation(_text(root, "filename").replace("\\", "/"), shape, objects)


def _object(element: ElementTree.Element) -> Object:
    if not (name := class_name(_text(element, "name"))):
        raise ValueError("an <object> has no <name>")
    difficult = _text(element, "difficult").lower() in ("1", "1.0", "true", "yes")
    if (box := element.find("bndbox")) is None:
        return Object(name, difficult, None)
    try:
        left, top, right, bottom = (number(_text(box, corner)) for corner in _CORNERS)
    except ValueError as error:
        raise ValueError(f"the <bndbox> of a {name!r} needs four numbers ({error})") from error
    # VOC counts pixels from 1 and includes both ends.
    return Object(name, difficult, (left - 1, top - 1, right, bottom))


def _text(element: ElementTree.Element, path: str) -> str:
    return (element.findtext(path) or "").strip()
