"""Pixel masks from image labels, on a lattice of frozen tokens. docs/masks.md has the method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np
from annotated_types import Ge, Interval

from regionsvm.errors import UserError
from regionsvm.features.patches import Patches, lattice
from regionsvm.masks import seeds
from regionsvm.masks.descent import descend, softmax, token_gradient
from regionsvm.masks.grouping import affinities, cheapest_cuts, diffuse, guide_of, peaked, snap
from regionsvm.masks.segmentation import Segmentation
from regionsvm.regions.pictures import NeedsContrib

# From an image's tokens (n, d) and its k classes: their maps (k, n), and the levels to cut them at.
type Teacher = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

_TRAINING_CELL, _CELL = 5, 8  # A token is this many pixels wide where maps are snapped to edges.
_STORED_TOKENS = 400_000
_TOKENS_PER_STEP = 512
_RETRAINING_LEVEL = 0.4


@dataclass(frozen=True)
class TokenSegmenter(NeedsContrib):
    """Learn which tokens show each class from the images' labels, and paint them along edges.

    Parameters
    ----------
    cut : float
        A pixel is painted where its class has this share of its peak. Raise it for smaller masks.
    reach : float
        How far masks are smoothed where the image has no edge, in tokens.
    border : float
        How strongly the first scorers assume that an image's outermost tokens are ground.
    rounds : int
        How many times the training images are segmented, and the scorers learned from that.
    max_images : int
        Training reads no more images than this, and prefers those of rare classes.
    seed : int
        Decides which images and tokens are drawn.
    """

    cut: Annotated[float, Interval(gt=0, lt=1)] = 0.53
    reach: Annotated[float, Interval(ge=0, le=20)] = 2.5
    border: Annotated[float, Ge(0)] = 3.0
    rounds: Annotated[int, Interval(ge=1, le=10)] = 2
    max_images: Annotated[int, Ge(1)] = 4000
    seed: int = 0

    def fit(
        self, patches: Sequence[Patches], images: Sequence[np.ndarray], labels: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Learn from `labels` (n_images, n_classes), where +1 and 0 (difficult) mean present."""
        rng = np.random.default_rng(self.seed)
        chosen = balanced_choice(labels, self.max_images, rng).tolist()
        present = labels[chosen] >= 0
        drawn = (as_grid(patches[index]) for index in rng.choice(chosen, 400).tolist())
        sample = np.vstack([rng.choice(grid.reshape(-1, grid.shape[2]), 50) for grid in drawn])
        centre = sample.mean(axis=0)
        scale = (sample - centre).std() or np.float32(1)

        def grid_of(row: int) -> np.ndarray:
            return (as_grid(patches[chosen[row]]) - centre) / scale

        start = seeds.unusual_directions(grid_of, present, (sample - centre) / scale)
        telling = seeds.telling_scorers(grid_of, present, start, self.border, rng)
        whole = seeds.whole_scorers(grid_of, present, telling)
        first = seeds.cleaner_scorers(grid_of, present, telling, whole)
        guides = {
            row: guide_of(images[index], shape_of(patches[index]), _TRAINING_CELL)
            for row, index in enumerate(chosen)
            if present[row].any()
        }

        def from_seeds(tokens: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return cheapest_cuts(tokens, first[classes])[:2]

        def from_softmax(tokens: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return _chances(tokens, scorers[classes]), np.full(len(classes), _RETRAINING_LEVEL)

        for teacher in [from_seeds] + [from_softmax] * (self.rounds - 1):
            scorers = self._retrain(grid_of, guides, present, teacher, rng)
        scorers[:, :-1] /= scale
        return {"centre": centre, "scorers": scorers}

    def segment(
        self, state: dict[str, np.ndarray], image: np.ndarray, patches: Patches, present: np.ndarray
    ) -> Segmentation:
        """Paint the classes that are `present` (n_classes,) bool in an RGB image."""
        classes = np.flatnonzero(present)
        if not len(classes):
            return Segmentation(classes, np.ones((1, 1, 1), np.float32))
        grid = as_grid(patches) - state["centre"]
        chances = _chances(grid.reshape(-1, grid.shape[2]), state["scorers"][classes])
        guide = guide_of(image, grid.shape, _CELL)
        snapped = snap(chances.reshape(-1, *grid.shape[:2]), guide, self.reach)
        # Gaps narrower than a token are closed, so that a twig does not cut a bird in two.
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_CELL + 1, _CELL + 1))
        maps = peaked(np.stack([cv2.morphologyEx(one, cv2.MORPH_CLOSE, disc) for one in snapped]))
        ground = np.maximum(1 - maps.sum(axis=0), 0) * (self.cut / (1 - self.cut))
        return Segmentation(classes, np.concatenate([ground[None], maps]))

    def _retrain(
        self,
        grid_of: seeds.Grids,
        guides: dict[int, np.ndarray],
        present: np.ndarray,
        teacher: Teacher,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Each class's log odds against ground, learned from the tokens that `teacher` labels."""
        count = int(np.clip(_STORED_TOKENS // len(present), 1, 400))
        stored = np.empty((len(present), count, grid_of(0).shape[2]), np.float16)
        targets = np.empty((len(present), count), int)
        for row, wanted in enumerate(present):
            grid, classes = grid_of(row), np.flatnonzero(wanted)
            tokens = grid.reshape(-1, grid.shape[2])
            found = np.zeros(len(tokens), int)
            if len(classes):
                maps, levels = teacher(tokens, classes)
                snapped = snap(maps.reshape(-1, *grid.shape[:2]), guides[row], self.reach)
                cells = snapped.reshape(len(maps), len(grid), _TRAINING_CELL, -1, _TRAINING_CELL)
                margins = peaked(cells.mean(axis=(2, 4))).reshape(maps.shape) - levels[:, None]
                found = np.where(margins.max(axis=0) > 0, 1 + classes[margins.argmax(axis=0)], 0)
            # Tokens of small figures are drawn more often, so that ground does not swamp them.
            weights = np.bincount(found)[found] ** -0.3
            drawn = rng.choice(len(tokens), count, p=weights / weights.sum())
            stored[row], targets[row] = tokens[drawn], found[drawn]

        # An image with classes says nothing about the others, so look-alikes can share their parts.
        rivals = present | ~present.any(axis=1, keepdims=True)

        def gradient(scorers: np.ndarray) -> np.ndarray:
            rows, places = (rng.integers(size, size=_TOKENS_PER_STEP) for size in targets.shape)
            tokens = _widened(stored[rows, places])
            # A little of another image's token hides the trace of the image that each one carries.
            tokens += 0.3 * np.roll(tokens, 1, axis=0)
            return token_gradient(scorers, tokens, targets[rows, places], rivals[rows])

        scorers = np.zeros((1 + present.shape[1], stored.shape[2] + 1), np.float32)
        scorers[0, -1] = 2
        scorers = descend(gradient, scorers, penalty=0.006, steps=1000)
        return scorers[1:] - scorers[0]


def _chances(tokens: np.ndarray, scorers: np.ndarray) -> np.ndarray:
    """(k, n): the probability of each of k classes, given that each token shows one or ground."""
    odds = scorers[:, :-1] @ tokens.T + scorers[:, -1:]
    return diffuse(affinities(tokens), softmax(np.pad(odds, ((1, 0), (0, 0))))[1:], steps=1)


def balanced_choice(labels: np.ndarray, limit: int, rng: np.random.Generator) -> np.ndarray:
    """At most `limit` images, in their order. Each class, and "no class", picks one in turn."""
    turns, order = np.full(len(labels), np.inf), rng.permutation(len(labels))
    for column in (*labels.T, -1 - labels.max(axis=1)):
        members = order[column[order] >= 0]
        turns[members] = np.minimum(turns[members], np.arange(len(members)))
    return np.sort(np.argsort(turns, kind="stable")[:limit])


def shape_of(patches: Patches) -> tuple[int, int]:
    """The rows and columns of the lattice that the patches lie on."""
    columns, rows = (len(np.unique(axis)) for axis in patches.points.T)
    if not rows or not np.array_equal(patches.points, lattice(rows, columns)):
        raise UserError("The segmenter `tokens` needs a descriptor on a lattice, such as dinov2.")
    return rows, columns


def as_grid(patches: Patches) -> np.ndarray:
    """The tokens as (rows, columns, d) float32."""
    shape = shape_of(patches)
    return _widened(patches.descriptors).reshape(*shape, -1)


def _widened(tokens: np.ndarray) -> np.ndarray:
    # OpenCV converts float16 forty times as fast as NumPy.
    return cv2.multiply(tokens, 1.0, dtype=cv2.CV_32F)
