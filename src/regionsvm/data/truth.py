"""True boxes and masks, for scoring where a model looked. They never reach training."""

import hashlib
from pathlib import Path

import numpy as np

from regionsvm.data.dataset import Boxes, Dataset
from regionsvm.data.readers.annotations import Annotation, read_xml
from regionsvm.data.readers.coco import read_objects
from regionsvm.data.readers.listing import read_text
from regionsvm.data.walk import find_files
from regionsvm.errors import UserError

BACKGROUND, VOID = -1, -2
MASKS, MASK_NAMES = "SegmentationClass", "class_names.txt"

_VOID_VALUE = 255
_VOC_MASK_NAMES = (
    "background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse "
    "motorbike person pottedplant sheep sofa train tvmonitor"
)


def read_boxes(dataset: Dataset) -> Boxes | None:
    """The boxes of the data set's images and classes, or None if it has none."""
    annotations, classes = _annotations(dataset), set(dataset.classes.tolist())
    rows = []
    for image, shape in zip(dataset.images.tolist(), dataset.shapes.tolist(), strict=True):
        if (annotation := annotations.get(image)) is None:
            continue
        height, width = annotation.shape if min(annotation.shape) > 0 else shape
        if height != width and [width, height] == shape:
            continue  # drawn by a tool that did not turn the image upright
        for name, difficult, corners in annotation.objects:
            if corners and name in classes:
                left, right = sorted(min(max(x / width, 0), 1) for x in corners[0::2])
                top, bottom = sorted(min(max(y / height, 0), 1) for y in corners[1::2])
                if left < right and top < bottom:
                    rows.append((image, name, (left, top, right, bottom), difficult))
    return Boxes(*map(np.array, zip(*rows, strict=True))) if rows else None


def read_mask(dataset: Dataset, row: int) -> np.ndarray | None:
    """(h, w) at full size: an index into `dataset.classes`, BACKGROUND or VOID for each pixel."""
    from PIL import Image

    path = dataset.root / MASKS / f"{dataset.images[row]}.png"
    if not path.is_file() or (names := _mask_names(dataset)) is None:
        return None
    column = {name: index for index, name in enumerate(dataset.classes.tolist())}
    lookup = np.full(256, BACKGROUND, np.int16)
    lookup[: len(names)] = [column.get(name, BACKGROUND) for name in names]
    lookup[_VOID_VALUE] = VOID
    try:
        with Image.open(path, formats=["PNG"]) as mask:
            return lookup[np.asarray(mask)] if mask.mode in ("P", "L") else None
    except (OSError, SyntaxError) as error:
        raise UserError(f"{path}: not a readable mask ({error})") from error


def truth_digest(dataset: Dataset) -> str:
    """Of the contents of the annotations and masks, or "" if the data set has no boxes."""
    if not dataset.annotations:
        return ""
    source, root = Path(dataset.annotations), dataset.root
    total, has_boxes = hashlib.sha256(), False
    if source.is_file():
        files = [(str(source.parent), source.name)]
    else:
        files = [(str(source), name) for name in find_files(source, {".xml"})]
    if (root / MASKS).is_dir():
        files += [(str(root / MASKS), name) for name in find_files(root / MASKS, {".png"})]
    if (root / MASK_NAMES).is_file():
        files.append((str(root), MASK_NAMES))
    for folder, name in files:
        try:
            with open(f"{folder}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
                content = file.read()
        except OSError as error:
            raise UserError(f"{folder}/{name}: cannot be read ({error.strerror})") from error
        has_boxes = has_boxes or b"bndbox" in content or b'"bbox"' in content
        total.update(f"{name!a} {len(content)}".encode())
        total.update(content)
    return total.hexdigest()[:32] if has_boxes else ""


def _annotations(dataset: Dataset) -> dict[str, Annotation]:
    if not dataset.annotations:
        return {}
    source = Path(dataset.annotations)
    if source.is_file():
        return {annotation.file: annotation for annotation in read_objects(source)}
    wanted = set(dataset.images.tolist())
    files = {name[: -len(".xml")]: name for name in find_files(source, {".xml"})}
    return {image: read_xml(source / name) for image, name in files.items() if image in wanted}


def _mask_names(dataset: Dataset) -> list[str] | None:
    """The class that each pixel value stands for."""
    if (path := dataset.root / MASK_NAMES).is_file():
        return [line.strip() for line in read_text(path).splitlines()][:_VOID_VALUE]
    names = _VOC_MASK_NAMES.split()
    return names if set(dataset.classes.tolist()) <= set(names) else None
