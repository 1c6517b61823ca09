"""Pixel masks from image labels, on a lattice of frozen tokens. docs/masks.md has the method."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np
from annotated_types import Ge, Gt, Interval

from regionsvm.errors import UserError
from regionsvm.features.patches import Patches, lattice
from regionsvm.masks.grouping import affinities, diffuse, normalised_cuts, snap
from regionsvm.masks.scorers import Grids, learn_seeds, learn_softmax, softmax
from regionsvm.masks.segmentation import Segmentation

_STORED_TOKENS = 300_000
_LEVELS = np.linspace(0.25, 0.6, 8, dtype=np.float32)


@dataclass(frozen=True)
class TokenSegmenter:
    """Learn which tokens show each class from the images' labels, and paint them along edges.

    Parameters
    ----------
    border : float
        How strongly training assumes that an image's outermost tokens are ground.
    penalty : float
        The weight of the squared norm of the final scorer.
    reach : float
        How far masks are smoothed where the image has no edge, in tokens.
    cut : float
        A pixel is painted where its class has this share of its peak. Raise it for smaller masks.
    max_images : int
        Training reads no more images than this, and prefers those of rare classes.
    seed : int
        Decides which images and tokens are drawn.
    """

    border: Annotated[float, Ge(0)] = 3.0
    penalty: Annotated[float, Gt(0)] = 0.01
    reach: Annotated[float, Interval(ge=0, le=20)] = 2.0
    cut: Annotated[float, Interval(gt=0, lt=1)] = 0.55
    max_images: Annotated[int, Ge(1)] = 6000
    seed: int = 0

    def fit(
        self, patches: Sequence[Patches], images: Sequence[np.ndarray], labels: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Learn from `labels` (n_images, n_classes) of +1, -1 and 0. A difficult 0 is present."""
        rng = np.random.default_rng(self.seed)
        chosen = balanced_choice(labels, self.max_images, rng).tolist()
        present = labels[chosen] >= 0
        some = [patches[index].descriptors for index in rng.permutation(chosen)[:200].tolist()]
        sample = np.vstack([tokens[rng.integers(len(tokens), size=100)] for tokens in some])
        centre = sample.mean(axis=0, dtype=float).astype(np.float32)
        scale = (sample - centre).std() or np.float32(1)

        def grid_of(row: int) -> np.ndarray:
            return (as_grid(patches[chosen[row]]) - centre) / scale

        weights = learn_seeds(grid_of, present, (sample - centre) / scale, self.border, rng)
        weights = self._retrain(grid_of, [None] * len(chosen), present, weights, rng)[:, :-1]
        weights = self._retrain(grid_of, _Rows(images, chosen), present, weights, rng)
        return {"centre": centre, "weights": weights[:, :-1] / scale, "biases": weights[:, -1]}

    def segment(
        self, state: dict[str, np.ndarray], image: np.ndarray, patches: Patches, present: np.ndarray
    ) -> Segmentation:
        """Paint the classes that are `present` (n_classes,) bool in an RGB image."""
        classes = np.flatnonzero(present)
        if not len(classes):
            return Segmentation(classes, np.ones((1, 1, 1), np.float32))
        grid = as_grid(patches) - state["centre"]
        tokens = grid.reshape(-1, grid.shape[2])
        odds = state["weights"][classes] @ tokens.T + state["biases"][classes, None]
        chances = diffuse(affinities(tokens), softmax(np.pad(odds, ((1, 0), (0, 0))))[1:], 1)
        maps = _peaked(snap(image, chances.reshape(-1, *grid.shape[:2]), 10, self.reach))
        ground = np.maximum(1 - maps.sum(axis=0), 0) * (self.cut / (1 - self.cut))
        return Segmentation(classes, np.concatenate([ground[None], maps]))

    def _retrain(
        self,
        grid_of: Grids,
        images: Sequence[np.ndarray | None],
        present: np.ndarray,
        weights: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        share = min(max(_STORED_TOKENS // len(present), 1), 400)
        tokens = np.zeros((len(present), share, weights.shape[1]), np.float16)
        targets = np.zeros((len(present), share), int)
        for row, wanted in enumerate(present):
            grid, classes = grid_of(row), np.flatnonzero(wanted)
            drawn = rng.integers(grid.shape[0] * grid.shape[1], size=share)
            tokens[row] = grid.reshape(-1, grid.shape[2])[drawn]
            if len(classes):
                found = label_tokens(grid, weights[classes], images[row], self.reach)
                targets[row] = np.append(0, 1 + classes)[found[drawn]]
        owners = np.repeat(np.arange(len(present)), share)
        flat = tokens.reshape(len(owners), -1)
        return learn_softmax(flat, targets.ravel(), owners, present, self.penalty, rng)


@dataclass(frozen=True)
class _Rows(Sequence):
    items: Sequence
    rows: list[int]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, row):  # type: ignore[no-untyped-def]
        return self.items[self.rows[row]]


def label_tokens(
    grid: np.ndarray, weights: np.ndarray, image: np.ndarray | None, reach: float
) -> np.ndarray:
    """For each token, 0 for ground or 1 + the row of `weights` whose object it shows."""
    tokens = grid.reshape(-1, grid.shape[2])
    affinity = affinities(tokens)
    scores = diffuse(affinity, weights @ tokens.T, 2)
    maps = _peaked(scores - np.quantile(scores, 0.25, axis=1, keepdims=True, method="lower"))
    cuts = [normalised_cuts(affinity, values > _LEVELS[:, None]) for values in maps]
    levels = _LEVELS[np.argmin(cuts, axis=1)] + (0 if image is None else 0.1)
    if image is not None:
        snapped = snap(image, maps.reshape(-1, *grid.shape[:2]), 5, reach)
        shrunk = [cv2.resize(m, grid.shape[1::-1], interpolation=cv2.INTER_AREA) for m in snapped]
        maps = _peaked(np.reshape(shrunk, maps.shape))
    return np.pad(maps - levels[:, None], ((1, 0), (0, 0))).argmax(axis=0)


def balanced_choice(labels: np.ndarray, limit: int, rng: np.random.Generator) -> np.ndarray:
    """At most `limit` images in their order. Classes, and images with none, pick in turns."""
    turns = np.full(len(labels), np.inf)
    order = rng.permutation(len(labels))
    for column in range(labels.shape[1] + 1):
        values = labels[:, column] if column < labels.shape[1] else -labels.max(axis=1) - 1
        members = order[values[order] >= 0]
        turns[members] = np.minimum(turns[members], np.arange(len(members)))
    return np.sort(np.argsort(turns, kind="stable")[:limit])


def as_grid(patches: Patches) -> np.ndarray:
    """The tokens as (rows, columns, d) float32."""
    columns, rows = (len(np.unique(axis)) for axis in patches.points.T)
    if not rows or not np.array_equal(patches.points, lattice(rows, columns)):
        raise UserError("The segmenter needs a descriptor whose patches form a full lattice.")
    return patches.descriptors.astype(np.float32).reshape(rows, columns, -1)


def _peaked(maps: np.ndarray) -> np.ndarray:
    """Each map without its negative values, and scaled to a peak of 1."""
    peaks = maps.max(axis=tuple(range(1, maps.ndim)), keepdims=True)
    return np.maximum(maps, 0) / np.maximum(peaks, 1e-6)
