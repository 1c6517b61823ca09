"""For each class, a first scorer of tokens that is learned from the images' labels alone.

Throughout, `grid_of(i)` gives image i's standardised tokens as (rows, columns, d), `present` is
(n_images, n_classes) bool, and the result has one row of d weights for each class.
"""

from collections.abc import Callable

import numpy as np

from regionsvm.masks.descent import bag_gradient, descend, outermost
from regionsvm.masks.grouping import cheapest_cuts

type Grids = Callable[[int], np.ndarray]

_IMAGES_PER_STEP = 32
_CLASSES_AT_ONCE = 32
_BORROWED_IMAGES = 10
_MARGIN = 0.1  # A whole object must be about this much cheaper to cut out than its telling part.


def unusual_directions(grid_of: Grids, present: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """How the most unusual tokens of a class's images differ from those of other images.

    Every token carries a trace of its whole image. Training that starts from zero can settle on
    that trace in the ground, and so it starts from here. `sample` has tokens of all images.
    """
    variances, axes = np.linalg.eigh(sample.T @ sample / len(sample))
    whiten, discriminate = axes / np.sqrt(variances + 0.03), axes / (variances + 0.3) @ axes.T
    sums = np.zeros((present.shape[1], len(axes)), np.float32)
    total = np.zeros(len(axes), np.float32)
    for index, classes in enumerate(present):
        tokens = grid_of(index).reshape(-1, len(axes))
        distances = np.square((tokens - tokens.mean(axis=0)) @ whiten).sum(axis=1)
        unusual = _mean_of_top(tokens, distances, 0.01)
        sums[classes] += unusual
        total += unusual
    counts = present.sum(axis=0, dtype=np.float32)[:, None]
    contrasts = sums / np.maximum(counts, 1) - (total - sums) / np.maximum(len(present) - counts, 1)
    directions = contrasts @ discriminate
    return directions / np.maximum((sample @ directions.T).std(axis=0), 1e-6)[:, None]


def telling_scorers(
    grid_of: Grids, present: np.ndarray, start: np.ndarray, border: float, rng: np.random.Generator
) -> np.ndarray:
    """Scorers under which a class's images have some high tokens, and other images have none."""

    def learn(present: np.ndarray, start: np.ndarray) -> np.ndarray:
        # At least half of each step's images show one of these classes, however rare they are.
        has_class = present.any(axis=1)
        chances = 1 / len(present) + has_class / max(int(has_class.sum()), 1)

        def gradient(scorers: np.ndarray) -> np.ndarray:
            drawn = rng.choice(len(present), _IMAGES_PER_STEP, p=chances / chances.sum())
            return np.mean(
                [bag_gradient(scorers, grid_of(i), present[i], border) for i in drawn], 0
            )

        scorers = np.pad(start, ((0, 0), (0, 1)), constant_values=-2)
        return descend(gradient, scorers, penalty=0.02, steps=200)[:, :-1]

    groups = np.array_split(np.arange(len(start)), -(-len(start) // _CLASSES_AT_ONCE))
    return np.vstack([learn(present[:, group], start[group]) for group in groups])


def whole_scorers(grid_of: Grids, present: np.ndarray, telling: np.ndarray) -> np.ndarray:
    """Linear discriminants between a class's best tokens and ground, which ignore other classes.

    Among look-alike birds, a telling scorer finds only a head or a wing. The rest of the bird is
    nearer to that than to ground, which here is the border, and all of an image with no class.
    """
    contrasts, width = np.zeros_like(telling), telling.shape[1]
    products, mean = np.zeros((width, width)), np.zeros(width)
    for index, classes in enumerate(present):
        grid = grid_of(index)
        tokens = grid.reshape(-1, width)
        ground = grid[outermost(grid)] if classes.any() else tokens
        centre = ground.mean(axis=0)
        products += ground.T @ ground / len(ground)
        mean += centre / len(present)
        for k in np.flatnonzero(classes):
            contrasts[k] += _mean_of_top(tokens, tokens @ telling[k], 0.05) - centre
    # A class with few images leans on the others.
    contrasts += _BORROWED_IMAGES * contrasts.sum(axis=0) / max(present.sum(), 1)
    covariance = products / len(present) - np.outer(mean, mean)
    return np.linalg.solve(covariance + 10 * np.eye(width), contrasts.T).T.astype(np.float32)


def cleaner_scorers(
    grid_of: Grids, present: np.ndarray, telling: np.ndarray, whole: np.ndarray
) -> np.ndarray:
    """For each class, the scorer of the two whose figures are cheaper to cut from their images.

    A leaf is cheaper to cut out than its lesions. So a whole scorer is refused if it rises half as
    high in the images with no class as in those of its own.
    """
    savings, own_rise, empty_rise = np.zeros((3, len(telling)))
    counts, empties = np.maximum(present.sum(axis=0), 1), (~present.any(axis=1)).sum()
    for index, classes in enumerate(present):
        tokens = grid_of(index).reshape(-1, telling.shape[1])
        if classes.any():
            costs = cheapest_cuts(tokens, np.vstack([telling[classes], whole[classes]]))[2]
            savings[classes] += np.subtract(*costs.reshape(2, -1)) - _MARGIN
            own_rise[classes] += _rise(whole[classes] @ tokens.T) / counts[classes]
        else:
            empty_rise += _rise(whole @ tokens.T) / empties
    return np.where(((savings > 0) & (empty_rise < own_rise / 2))[:, None], whole, telling)


def _rise(scores: np.ndarray) -> np.ndarray:
    return np.subtract(*np.quantile(scores, [0.95, 0.25], axis=1))


def _mean_of_top(tokens: np.ndarray, scores: np.ndarray, share: float) -> np.ndarray:
    return tokens[np.argsort(scores, kind="stable")[-max(1, round(share * len(tokens))) :]].mean(0)
