"""How well segmentations match true masks and boxes: mIoU, CorLoc and detection AP.

An image is reduced to a few counts as soon as it is segmented. The counts of a shard of images
are stored as JSON, and those of all shards add up to the measures.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from regionsvm.data.dataset import NEGATIVE, POSITIVE, Boxes, Dataset
from regionsvm.data.truth import VOID
from regionsvm.evaluation.localisation import CONTROLS, Objects, true_objects
from regionsvm.evaluation.precision import eleven_point_mean, precision_at_positives
from regionsvm.masks.segmentation import Piece, Segmentation, detection_score
from regionsvm.regions.objectness.windows import iou

MEASURES = ("iou", "corloc", "detection_ap_voc07")
CAM_THRESHOLD = 0.45  # the best for mIoU on VOC 2007's 422 trainval masks

_HIT_IOU = 0.5 - 1e-9  # corners are fractions, so an IoU of exactly ½ may be rounded down
_LONGEST_SIDE = 500  # boxes are found at no more than this size, which is VOC's
_COUNTS = ("shared", "united", "located", "sought", "objects")

type Shard = dict[str, dict[str, Any]]  # each method's `Tally`, as JSON values


def class_activation(
    tokens: np.ndarray, weights: np.ndarray, biases: np.ndarray, present: np.ndarray
) -> Segmentation:
    """The CAM baseline: a linear model of the whole image, applied to each of its tokens.

    The model scores the mean token at unit norm, so the mean of a class's map is its score.
    Each map is then scaled by its maximum and cut at `CAM_THRESHOLD`. `tokens` is
    (rows, columns, width), `weights` is (n_classes, width), and `present` is (n_classes,) bool.
    """
    classes, tokens = np.flatnonzero(present), tokens.astype(np.float64)
    norm = np.linalg.norm(tokens.mean(axis=(0, 1))) or 1
    products = np.einsum("rcd,kd->krc", tokens, weights[classes]) / norm
    maps = (products + biases[classes, None, None]).clip(0)
    highest = maps.max(axis=(1, 2), keepdims=True)
    ground = np.full((1, *tokens.shape[:2]), CAM_THRESHOLD)
    scaled = maps / np.where(highest > 0, highest, 1)
    return Segmentation(classes, np.concatenate([ground, scaled], dtype=np.float32))


def controls(present: np.ndarray, margins: np.ndarray) -> dict[str, Segmentation]:
    """Fixed masks that never look at the image. The present class with the top margin wins."""
    classes = np.flatnonzero(present)
    classes = classes[np.argsort(-margins[classes], kind="stable")]
    return {
        name: Segmentation(classes, np.array([~mask, *[mask] * len(classes)], np.float32), True)
        for name, mask in CONTROLS.items()
    }


@dataclass
class Tally:
    """What one method got right in some images.

    Attributes
    ----------
    shared, united : (1 + n_classes,) int
        For ground and then each class, the pixels that have that label in both the segmentation
        and the true mask, and those that have it in either.
    located, sought : (n_classes,) int
        The images in which a class's largest piece was right, and those in which it was tried.
    objects : (n_classes,) int
        The true objects to detect, which leaves out the difficult ones.
    detections : list of (class number, score, +1 for a hit or −1 for a false alarm)
    """

    shared: np.ndarray
    united: np.ndarray
    located: np.ndarray
    sought: np.ndarray
    objects: np.ndarray
    detections: list[tuple[int, float, int]] = field(default_factory=list)

    @classmethod
    def empty(cls, n_classes: int) -> Tally:
        return cls(*np.zeros((2, 1 + n_classes), np.int64), *np.zeros((3, n_classes), np.int64))

    def as_json(self) -> dict[str, Any]:
        counts = {name: getattr(self, name).tolist() for name in _COUNTS}
        return counts | {"detections": self.detections}

    def add_json(self, stored: dict[str, Any]) -> None:
        for name in _COUNTS:
            setattr(self, name, getattr(self, name) + stored[name])
        self.detections += stored["detections"]

    def add_pixels(self, segmentation: Segmentation, pixels: np.ndarray) -> None:
        """Compare with a true mask, as `data.truth.read_mask` gives it."""
        known = pixels != VOID
        painted, true = segmentation.labels(*pixels.shape)[known], pixels[known] + 1
        both, in_painted, in_true = (
            np.bincount(labels, minlength=len(self.shared))
            for labels in (true[painted == true], painted, true)
        )
        self.shared += both
        self.united += in_painted + in_true - both

    def add_largest_pieces(
        self, segmentation: Segmentation, shape: tuple[int, int], objects: dict[int, Objects]
    ) -> None:
        """CorLoc: does the box of each class's largest piece hit one of its `objects`?"""
        shape = _reduced(shape, segmentation)
        pieces = segmentation.pieces(*shape)
        for k, (corners, _) in objects.items():
            own = [piece for piece in pieces if piece.class_number == k]
            # The class is given, so one that others have covered up still gets its guess.
            largest = (own or _alone(segmentation, k).pieces(*shape))[:1]
            self.located[k] += (_overlaps(largest, shape, corners) >= _HIT_IOU).any()
            self.sought[k] += 1

    def add_detections(
        self,
        segmentation: Segmentation,
        shape: tuple[int, int],
        objects: dict[int, Objects],
        labels: np.ndarray,
        margins: np.ndarray,
    ) -> None:
        """Match the pieces to `objects` as VOC's development kit does."""
        for k, (_, difficult) in objects.items():
            self.objects[k] += np.count_nonzero(~difficult)
        shape, found = _reduced(shape, segmentation), set()
        for piece in sorted(segmentation.pieces(*shape), key=lambda piece: -piece.score):
            k, hit = piece.class_number, False
            if k in objects:
                (overlaps,) = _overlaps([piece], shape, objects[k].corners)
                if overlaps[nearest := overlaps.argmax()] >= _HIT_IOU:
                    if objects[k].difficult[nearest]:
                        continue
                    hit = (k, nearest) not in found
                    found.add((k, nearest))
            elif labels[k] != NEGATIVE:
                continue  # the object is there, but nobody drew its box
            score = detection_score(piece.score, float(margins[k]))
            self.detections.append((k, score, 1 if hit else -1))

    def measures(self) -> np.ndarray:
        """(1 + n_classes, 3) `MEASURES` in percent, ground first. What is undefined is NaN."""
        values = np.full((len(self.shared), len(MEASURES)), np.nan)
        np.divide(100 * self.shared, self.united, out=values[:, 0], where=self.united > 0)
        np.divide(100 * self.located, self.sought, out=values[1:, 1], where=self.sought > 0)
        classes, scores, signs = np.reshape(self.detections, (-1, 3)).T
        for k in np.flatnonzero(self.objects):
            own, precision = classes == k, np.zeros(self.objects[k])
            if hits := np.count_nonzero(signs[own] > 0):
                precision[:hits] = precision_at_positives(signs[own], scores[own])
            values[1 + k, 2] = eleven_point_mean(precision)
        return values


def tally_shard(
    dataset: Dataset,
    boxes: Boxes | None,
    read_pixels: Callable[[int], np.ndarray | None],
    segment: Callable[[int, np.ndarray], dict[str, Segmentation]],
    margins: np.ndarray | None = None,
) -> Shard:
    """Score some methods, and the controls, on the images of `dataset`.

    `segment(row, present)` gives each method's segmentation of an image into the classes that
    are marked in `present`. A test image gets the classes whose `margins` (scores less
    thresholds) are positive, and counts for mIoU and detection. Any other image gets its true
    classes, counts for CorLoc, and needs no margins.
    """
    tallies: dict[str, Tally] = defaultdict(lambda: Tally.empty(len(dataset.classes)))
    by_row = {} if boxes is None else true_objects(dataset, boxes)
    for row, labels in enumerate(dataset.labels):
        objects, shape = by_row.get(row, {}), tuple(dataset.shapes[row])
        if dataset.splits[row] == "test":
            assert margins is not None
            present, pixels = margins[row] > 0, read_pixels(row)
            for method, found in (segment(row, present) | controls(present, margins[row])).items():
                tallies[method].add_detections(found, shape, objects, labels, margins[row])
                if pixels is not None:
                    tallies[method].add_pixels(found, pixels)
        elif sought := {k: own for k, own in objects.items() if labels[k] == POSITIVE}:
            present = labels == POSITIVE
            for method, found in (segment(row, present) | controls(present, labels)).items():
                tallies[method].add_largest_pieces(found, shape, sought)
    return {method: tally.as_json() for method, tally in tallies.items()}


def measure(shards: Iterable[Shard], n_classes: int) -> dict[str, np.ndarray]:
    """Each method's `Tally.measures` over all shards."""
    totals: dict[str, Tally] = defaultdict(lambda: Tally.empty(n_classes))
    for shard in shards:
        for method, stored in shard.items():
            totals[method].add_json(stored)
    return {method: total.measures() for method, total in totals.items()}


def _reduced(shape: tuple[int, int], segmentation: Segmentation) -> tuple[int, int]:
    """The size at which boxes are found. Enlarging sharp maps would not move their corners."""
    sides = np.ceil(np.multiply(shape, _LONGEST_SIDE) / max(*shape, _LONGEST_SIDE))
    height, width = np.minimum(sides, segmentation.maps.shape[1:]) if segmentation.sharp else sides
    return int(height), int(width)


def _alone(segmentation: Segmentation, k: int) -> Segmentation:
    """Class k against ground, without the other classes."""
    kept = segmentation.classes == k
    maps = segmentation.maps[np.append(True, kept)]
    return replace(segmentation, classes=segmentation.classes[kept], maps=maps)


def _overlaps(pieces: Sequence[Piece], shape: tuple[int, int], corners: np.ndarray) -> np.ndarray:
    """(n_pieces, n_objects) IoUs of the pieces' boxes, in pixels, with `corners`, in fractions."""
    boxes = np.reshape([piece.box for piece in pieces], (-1, 4))
    return iou(boxes / np.tile(shape[::-1], 2), corners)
