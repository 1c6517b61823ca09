"""The cells of a spatial pyramid and the windows of an image, each described by one vector.

Both are boxes (left, top, right, bottom) in the unit square. A region counts towards a box by the
share of it that lies inside, so a box need not follow the lines of the grid.
"""

from typing import Any

import numpy as np

from regionsvm.bags import Bags, offsets_of
from regionsvm.compiled import compiled, row_add, rows_of
from regionsvm.errors import UserError

# The whole image, its centre, and three horizontal bands (Marszałek and others, 2007).
PYRAMID = np.array(
    [[0, 0, 1, 1], [0.2, 0.2, 0.8, 0.8], *([0, i / 3, 1, (i + 1) / 3] for i in range(3))]
)
_BAGS_FOR_THE_MEAN = 1000
_VALUES_AT_ONCE = 1 << 18


def windows(side: float) -> np.ndarray:
    """Squares that cover the image, at steps of at most half their side."""
    starts = np.linspace(0, 1 - side, int(np.ceil(2 / side)) - 1)
    left, top = (corner.ravel() for corner in np.meshgrid(starts, starts))
    return np.column_stack([left, top, left + side, top + side])


def overlaps(bags: Bags, boxes: np.ndarray) -> np.ndarray:
    """(n_instances, n_boxes): the share of each instance that lies in each box.

    The N instances of a bag count as squares of area 1/N, which together span the unit square.
    """
    if bags.coordinates is None:
        raise UserError("A spatial pyramid needs the coordinates of the instances.")
    points, first = bags.coordinates[bags.rows].astype(float), offsets_of(bags.sizes)[:-1]
    low, high = (e.reduceat(points, first).repeat(bags.sizes, 0) for e in (np.minimum, np.maximum))
    places = np.divide(points - low, high - low, out=np.full_like(points, 0.5), where=high > low)
    side = (bags.sizes**-0.5).repeat(bags.sizes)[:, None, None]
    corner = places[:, None] * (1 - side)
    inside = np.minimum(corner + side, boxes[:, 2:]) - np.maximum(corner, boxes[:, :2])
    # Rounding keeps a region out of a box that it only touches.
    return (np.maximum(inside, 0) / side).prod(axis=2).round(4)


def box_vectors(bags: Bags, boxes: np.ndarray, root: bool, means: np.ndarray) -> np.ndarray:
    """(n_bags, n_boxes, n_features) float16. The first box is described by the bag's `whole`.

    Each box's sum is scaled to unit norm, loses its row of `means`, and is scaled to unit norm
    again. A small box lies further from the mean by chance alone, and the second scaling undoes
    that.
    """
    if bags[:1].whole.shape[1] < bags.n_features:
        raise UserError("`whole` must begin with the same features as the instances.")
    vectors = np.empty((len(bags), len(boxes), bags.n_features), np.float16)
    step = max(1, _VALUES_AT_ONCE // vectors[0].size)
    for start in range(0, len(bags), step):
        some = bags[start : start + step]
        sums = np.zeros((len(some), *vectors.shape[1:]), np.float32)
        _pool(rows_of(some.features), some.starts, some.stops, overlaps(some, boxes), root, sums)
        sums[:, 0] = some.whole[:, : bags.n_features]
        vectors[start : start + step] = _unit(_unit(sums) - means)
    return vectors


def box_means(bags: Bags, boxes: np.ndarray, root: bool) -> np.ndarray:
    """(n_boxes, n_features): the mean unit vector of each box, over an even sample of the bags."""
    sample = bags[:: -(-len(bags) // _BAGS_FOR_THE_MEAN)]
    return box_vectors(sample, boxes, root, np.zeros(1, np.float32)).mean(axis=0, dtype=np.float32)


def _unit(vectors: np.ndarray) -> np.ndarray:
    norms = np.sqrt(np.square(vectors).sum(axis=-1, keepdims=True))
    return vectors / (norms + (norms == 0))


@compiled
def _pool(
    matrix: Any,
    starts: np.ndarray,
    stops: np.ndarray,
    shares: np.ndarray,
    root: bool,
    sums: np.ndarray,
) -> None:
    done, width = 0, sums.shape[2]
    for bag in range(len(starts)):
        sizes = np.zeros(width, np.float32)
        for row in range(starts[bag], stops[bag]):
            instance = np.zeros(width, np.float32)
            row_add(matrix, row, 1.0, instance)
            for column in range(width):
                sizes[column] += abs(instance[column])
            for box in range(sums.shape[1]):
                if shares[done, box]:
                    row_add(matrix, row, shares[done, box], sums[bag, box])
            done += 1
        for box in range(sums.shape[1] if root else 0):
            values = sums[bag, box]
            for column in range(width):
                # `shared_root` divided each count by `sizes`, so the product is the box's count.
                size = np.sqrt(abs(values[column]) * sizes[column])
                values[column] = np.copysign(size, values[column])
