"""True boxes and masks, for scoring where a model looked. They never reach training."""

import hashlib
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from regionsvm.data.dataset import POSITIVE, Boxes, Dataset
from regionsvm.data.readers.layouts import READERS, recognise
from regionsvm.data.readers.listing import Annotation, Object, read_bytes, read_text
from regionsvm.data.readers.paths import MASK_NAMES, is_container
from regionsvm.data.walk import holds_bags, without_suffix
from regionsvm.errors import UserError

BACKGROUND, VOID = -1, -2
MASKS = "SegmentationClass"

_MASK_FOLDERS = (MASKS, "masks", "Masks", "truth", "ground_truth")
_MASK_ENDINGS = ("-truth", "_truth", "-masks", "_masks")
_VOID_VALUE = 255
_VOC_MASK_NAMES = (
    "background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse "
    "motorbike person pottedplant sheep sofa train tvmonitor"
)
_HAS_BOXES = re.compile(rb'bndbox|"bbox"|"segmentation"|[xX][_ ]?[mM]in')


class _Mask(NamedTuple):
    path: Path
    folder: Path  # the top of its tree of masks


def read_boxes(dataset: Dataset) -> Boxes | None:
    """The boxes of the data set's images and classes, or None if it has none.

    An image that has a mask and no boxes gets one box for each piece of the mask.
    """
    annotations, masks = _annotations(dataset), _find_masks(dataset, range(len(dataset)))
    shapes = dataset.shapes.tolist()
    # A tool that ignores EXIF states the size of some images before their turn.
    ignores_exif = any(_is_sideways(its.shape, shapes[row]) for row, its in annotations.items())
    classes = {name.casefold(): name for name in dataset.classes.tolist()}
    classes |= {name: name for name in dataset.classes.tolist()}
    boxes = []
    for row, image in enumerate(dataset.images.tolist()):
        objects = []
        if row in annotations:
            objects = list(_upright_objects(dataset, row, annotations[row], ignores_exif))
        if not objects and row in masks:
            objects = list(_pieces(_read_mask(dataset, row, masks[row]), dataset.classes))
        names = [classes.get(one.name) or classes.get(one.name.casefold()) for one in objects]
        # The boxes in a folder `Cats` may be called `cat`.
        if objects and not any(names) and len(own := _own_classes(dataset, row)) == 1:
            names = [str(dataset.classes[own[0]])] * len(objects)
        for name, (_, difficult, corners) in zip(names, objects, strict=True):
            if name:
                boxes.append((image, name, corners, difficult))
    return Boxes(*map(np.array, zip(*boxes, strict=True))) if boxes else None


def read_mask(dataset: Dataset, row: int) -> np.ndarray | None:
    """The true mask of an image, or None if it has none.

    It has the upright image's full size, and each pixel is an index into `dataset.classes`,
    BACKGROUND or VOID.
    """
    mask = _find_masks(dataset, [row]).get(row)
    return _read_mask(dataset, row, mask) if mask else None


def truth_digest(dataset: Dataset) -> str:
    """A digest of the annotations and masks, or "" if the data set has neither boxes nor masks."""
    masks = _find_masks(dataset, range(len(dataset))).values()
    files = [mask.path for mask in masks]
    files += filter(None, map(_names_file, sorted({mask.folder for mask in masks})))
    has_truth = bool(files)
    if dataset.annotations:
        layout, path = recognise(Path(dataset.annotations))
        files += READERS[layout].annotation_files(path)
        has_truth = has_truth or layout == "yolo"
    total, root = hashlib.sha256(), f"{dataset.root}/"
    for file in files:
        content = read_bytes(file)
        has_truth = has_truth or bool(_HAS_BOXES.search(content))
        total.update(f"{str(file).removeprefix(root)!a} {len(content)}".encode())
        total.update(content)
    return total.hexdigest()[:32] if has_truth else ""


def _annotations(dataset: Dataset) -> dict[int, Annotation]:
    """The annotation of each row that has one. Layouts file them by image or by file."""
    if not dataset.annotations:
        return {}
    layout, path = recognise(Path(dataset.annotations))
    names = (dataset.images if layout in ("coco", "table") else dataset.files).tolist()
    found = READERS[layout].read_annotations(path, set(names))
    return {row: found[name] for row, name in enumerate(names) if name in found}


def _own_classes(dataset: Dataset, row: int) -> np.ndarray:
    return np.flatnonzero(dataset.labels[row] == POSITIVE)


def _is_sideways(stated: tuple[float, ...], upright: list[int]) -> bool:
    return upright[0] != upright[1] and list(stated) == upright[::-1]


def _upright_objects(
    dataset: Dataset, row: int, annotation: Annotation, ignores_exif: bool
) -> Iterator[Object]:
    """The objects that have a box, with their corners as fractions of the upright image."""
    from regionsvm.data.images import Turn, read_turn

    upright = dataset.shapes[row].tolist()
    swap, *mirrors = read_turn(dataset.path(row)) if ignores_exif else Turn()
    if swap and upright[0] != upright[1] and list(annotation.shape) == upright:
        swap, *mirrors = Turn()  # This one was drawn on the upright picture.
    stored = upright[::-1] if swap else upright
    is_stated = min(annotation.shape) > 0 and not _is_sideways(annotation.shape, stored)
    height, width = annotation.shape if is_stated else stored
    for name, difficult, corners in annotation.objects:
        if corners:
            axes = [[x / width for x in corners[0::2]], [y / height for y in corners[1::2]]]
            (left, right), (top, bottom) = (
                sorted(min(max(1 - value if mirror else value, 0), 1) for value in axis)
                for axis, mirror in zip(axes[::-1] if swap else axes, mirrors, strict=True)
            )
            if left < right and top < bottom:
                yield Object(name, difficult, (left, top, right, bottom))


def _pieces(mask: np.ndarray | None, classes: np.ndarray) -> Iterator[Object]:
    """One object for each connected piece. Crumbs beside a far larger piece are difficult."""
    from scipy import ndimage

    if mask is None:
        return
    height, width = mask.shape
    for index in np.unique(mask[mask >= 0]):
        pieces, _ = ndimage.label(mask == index, np.ones((3, 3)))
        areas = np.bincount(pieces.ravel())[1:]
        for area, (y, x) in zip(areas, ndimage.find_objects(pieces), strict=True):
            corners = x.start / width, y.start / height, x.stop / width, y.stop / height
            yield Object(str(classes[index]), bool(10 * area < areas.max()), corners)


def _find_masks(dataset: Dataset, rows: range | list[int]) -> dict[int, _Mask]:
    """The mask of each of these rows that has one."""
    if holds_bags(dataset.files):
        return {}
    places: dict[str, list[tuple[str, str]]] = {}

    def places_of(folder: str) -> list[tuple[str, str]]:
        """The folders that mirror this one, nearest first, each with the top of its tree."""
        if folder not in places:
            parent, name = os.path.split(folder)
            tops = [f"{folder}/{inside}" for inside in _MASK_FOLDERS]
            tops += [folder + ending for ending in _MASK_ENDINGS]
            if "images" in name:
                tops.append(f"{parent}/{name.replace('images', 'masks')}")
            found = [(top, top) for top in tops]
            for place, top in places_of(parent) if name else ():
                found.append((f"{place}/{name}", top))
                if is_container(name):  # masks/ mirrors what is inside images/
                    found.append((place, top))
            places[folder] = [pair for pair in found if os.path.isdir(pair[0])]  # noqa: PTH112
        return places[folder]

    masks, root = {}, str(dataset.root)
    for row in rows:
        image = os.path.join(root, dataset.files[row])  # noqa: PTH118
        folder, _, name = os.path.normpath(image).rpartition("/")
        stem = without_suffix(name)
        for place, top in places_of(folder):
            for path in f"{place}/{name}.png", f"{place}/{stem}.png", f"{place}/{stem}_mask.png":
                if row not in masks and os.access(path, os.F_OK):
                    masks[row] = _Mask(Path(path), Path(top))
    return masks


def _read_mask(dataset: Dataset, row: int, mask: _Mask) -> np.ndarray | None:
    names = _class_of_each_value(dataset, mask.folder)
    values = _values(mask.path, indexed=names is not None)
    if names is not None:
        column = {name: index for index, name in enumerate(dataset.classes.tolist())}
        lookup = np.full(1 << 16, BACKGROUND, np.int16)
        lookup[_VOID_VALUE] = VOID
        lookup[: len(names)] = [column.get(name, BACKGROUND) for name in names]
        labels = lookup[values]
    elif len(own := _own_classes(dataset, row)) > 1:
        return None  # Nothing says which class a pixel belongs to.
    else:
        index = own[0] if len(own) else BACKGROUND
        folder = mask.path.parent
        if values.max() == _VOID_VALUE and _is_black_and_white(folder, folder.stat().st_mtime_ns):
            labels = np.where(values > 127, index, BACKGROUND)
        else:
            labels = np.select([values == _VOID_VALUE, values > 0], [VOID, index], BACKGROUND)
    return _fitted(labels, dataset, row)


def _values(path: Path, indexed: bool = False) -> np.ndarray:
    from PIL import Image

    try:
        with Image.open(path, formats=["PNG"]) as mask:
            values = np.asarray(mask if mask.mode in ("P", "L", "I;16") else mask.convert("RGB"))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise UserError(f"{path}: not a readable mask ({error})") from error
    if values.ndim == 2:
        return values
    if (values == values[..., :1]).all():
        return values[..., 0]
    if indexed:
        raise UserError(f"{path}: colours name no class. Save the masks as indexed or grey PNGs.")
    return np.minimum(values.max(axis=2), 1)


@lru_cache(4096)
def _is_black_and_white(folder: Path, changed: int) -> bool:
    """Whether 255 is the object in this folder's masks, and not a void beside other values.

    `changed` is the folder's date, which keeps the cache fresh.
    """
    counts = sum(
        np.bincount(_values(path).ravel(), minlength=256)[1:256]
        for path in sorted(folder.glob("[!.]*.png"))[:8]
    )
    # Soft edges give many values between black and white, and labels give few.
    between = np.count_nonzero(np.asarray(counts)[:-1])
    return not 0 < between <= 32


def _names_file(folder: Path) -> Path | None:
    """VOC trees keep the file beside the folder of masks, and `predict` writes it inside."""
    places = [folder, folder.parent] if folder.name == MASKS else [folder]
    return next((place / MASK_NAMES for place in places if (place / MASK_NAMES).is_file()), None)


def _class_of_each_value(dataset: Dataset, folder: Path) -> list[str] | None:
    if path := _names_file(folder):
        return [line.strip() for line in read_text(path).rstrip().splitlines()][: 1 << 16]
    names = _VOC_MASK_NAMES.split()
    return names if folder.name == MASKS and {*dataset.classes.tolist()} <= {*names} else None


def _fitted(labels: np.ndarray, dataset: Dataset, row: int) -> np.ndarray:
    """The mask turned upright, if it was drawn before the turn, and scaled to the image."""
    from PIL import Image

    from regionsvm.data.images import read_turn

    height, width = shape = dataset.shapes[row].tolist()
    if _is_sideways(labels.shape, shape):
        labels = read_turn(dataset.path(row)).apply(labels)
    image = Image.fromarray(labels.astype(np.int32))
    return np.array(image.resize((width, height), Image.Resampling.NEAREST), np.int16)
