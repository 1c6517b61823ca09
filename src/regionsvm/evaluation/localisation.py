"""How well a model's regions find the object: the pointing game and the mask's overlap."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from regionsvm.data.dataset import POSITIVE, Boxes, Dataset
from regionsvm.data.truth import VOID
from regionsvm.models.base import Prediction
from regionsvm.regions.geometry import Geometry, Windows

MEASURES = ("pointing", "iou", "iou_pixels", "figure_share")
TOLERANCE = 15  # pixels at full size

# Areas are counted on this many cells per side, whatever the image's size. Common grids divide it.
_SIDE = 240
_CELLS = (np.arange(_SIDE, dtype=np.float32) + 0.5) / _SIDE
_CENTRAL = np.pad(np.ones((34, 34), bool), 7)  # 34 of 48 is about √½, so this is half the area
CONTROLS = {"centre": _CENTRAL, "whole_image": np.ones((1, 1), bool)}


class Objects(NamedTuple):
    """The true boxes of one class in one image, as in `Boxes`."""

    corners: np.ndarray
    difficult: np.ndarray


def localise(
    dataset: Dataset,
    boxes: Boxes,
    predictions: dict[str, Prediction],
    offsets: np.ndarray,
    geometries: Sequence[Geometry],
    read_pixels: Callable[[int], np.ndarray | None] = lambda row: None,
) -> dict[str, np.ndarray]:
    """(n_classes, 4) `MEASURES` in percent, for each model with regions and the `CONTROLS`.

    Each is a mean over a class's positive images that have a box of it, or NaN if none has.
    Image m of `dataset` owns `geometries[m]` and rows `offsets[m]:offsets[m + 1]` of a prediction.
    `read_pixels(m)` gives its map of class numbers, as `data.truth.read_mask` does.
    """
    models = {
        model: (prediction.evidence, prediction.figure)
        for model, prediction in predictions.items()
        if prediction.evidence is not None and prediction.figure is not None
    }
    sums = np.zeros((len(models) + len(CONTROLS), len(dataset.classes), len(MEASURES)))
    counts = np.zeros_like(sums)
    controls = [_on_cells(mask) for mask in CONTROLS.values()]
    for row, objects in true_objects(dataset, boxes).items():
        geometry, regions = geometries[row], slice(offsets[row], offsets[row + 1])
        centres, size = geometry.centres(), dataset.shapes[row, ::-1]
        pixels = None if (true_mask := read_pixels(row)) is None else _on_cells(true_mask)
        for k in [k for k in objects if dataset.labels[row, k] == POSITIVE]:
            corners = objects[k].corners.tolist()
            strongest = [np.argmax(evidence[regions, k]) for evidence, _ in models.values()]
            x, y = np.vstack([centres[strongest], (0.5, 0.5)]).T
            chance = _share(_near(_CELLS, _CELLS[:, None], corners, size))
            hits = [*_near(x, y, corners, size), chance]
            masks = [_painted(geometry, figure[regions, k]) for _, figure in models.values()]
            in_boxes = _union(corners)
            values = np.array(
                [
                    (hit, _iou(mask, in_boxes), _pixel_iou(mask, pixels, k), _share(mask))
                    for hit, mask in zip(hits, masks + controls, strict=True)
                ]
            )
            known = np.isfinite(values)
            sums[:, k] += np.where(known, values, 0)
            counts[:, k] += known
    means = 100 * sums / np.where(counts > 0, counts, np.nan)
    return dict(zip([*models, *CONTROLS], means, strict=True))


def true_objects(dataset: Dataset, boxes: Boxes) -> dict[int, dict[int, Objects]]:
    """The boxes, by the row of their image and then by the number of their class."""
    rows = {image: row for row, image in enumerate(dataset.images.tolist())}
    columns = {name: k for k, name in enumerate(dataset.classes.tolist())}
    numbers: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, (image, name) in enumerate(zip(boxes.images, boxes.classes, strict=True)):
        if image in rows and name in columns:
            numbers[rows[image]][columns[name]].append(number)
    return {
        row: {k: Objects(boxes.corners[own], boxes.difficult[own]) for k, own in by_class.items()}
        for row, by_class in sorted(numbers.items())
    }


def _near(x: np.ndarray, y: np.ndarray, corners: list, size: np.ndarray) -> np.ndarray:
    """Which of the points (x, y) lie within the tolerance of a box."""
    width, height = size.tolist()
    near = np.zeros(np.broadcast(x, y).shape, bool)
    for left, top, right, bottom in corners:
        across = width * np.maximum(np.maximum(left - x, x - right), 0)
        down = height * np.maximum(np.maximum(top - y, y - bottom), 0)
        near |= across**2 <= TOLERANCE**2 - down**2
    return near


def _painted(geometry: Geometry, figure: np.ndarray) -> np.ndarray:
    if isinstance(geometry, Windows) and figure.any():
        # There may be a thousand windows, and those that are ground paint nothing.
        geometry, figure = Windows(geometry.array[figure]), figure[figure]
    if not figure.any():
        return np.zeros((_SIDE, _SIDE), bool)
    return np.ascontiguousarray(geometry.paint(figure, _SIDE, _SIDE))


def _union(corners: list) -> np.ndarray:
    """The cells inside any box. The smallest box still takes one."""
    inside = np.zeros((_SIDE, _SIDE), bool)
    for box in corners:
        left, top, right, bottom = (max(0, round(edge * _SIDE)) for edge in box)
        left, top = min(left, _SIDE - 1), min(top, _SIDE - 1)
        inside[top : max(bottom, top + 1), left : max(right, left + 1)] = True
    return inside


def _on_cells(pixels: np.ndarray) -> np.ndarray:
    rows, columns = ((_CELLS * length).astype(np.intp) for length in pixels.shape)
    return pixels[rows][:, columns]


def _share(mask: np.ndarray) -> float:
    return np.count_nonzero(mask) / mask.size


def _iou(mask: np.ndarray, truth: np.ndarray) -> float:
    return np.count_nonzero(mask & truth) / np.count_nonzero(mask | truth)


def _pixel_iou(mask: np.ndarray, pixels: np.ndarray | None, k: int) -> float:
    if pixels is None or not (truth := pixels == k).any():
        return np.nan
    return _iou(mask & (pixels != VOID), truth)
