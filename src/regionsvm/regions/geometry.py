"""Where an image's regions lie. This is stored beside `Bags`, and models never see it.

All coordinates are (x, y) in fractions of the upright image's width and height, so one geometry
fits the image at any size.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Interval

from regionsvm.errors import UserError

MAX_REGIONS = 1024


@dataclass(frozen=True)
class Partition:
    """Regions that tile the image.

    Parameters
    ----------
    array : int16 ndarray of shape (rows, columns)
        A map of the region numbers 0…n−1, all of which occur. It is stretched over the image at
        any resolution, so a 5×5 grid is `arange(25).reshape(5, 5)`.
    """

    array: np.ndarray

    def __len__(self) -> int:
        return int(self.array.max()) + 1

    def members(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pairs (region, point) for each point that falls in a region."""
        height, width = self.array.shape
        columns = np.clip((points[:, 0] * width).astype(np.intp), 0, width - 1)
        rows = np.clip((points[:, 1] * height).astype(np.intp), 0, height - 1)
        return self.array.take(rows * width + columns).astype(np.intp), np.arange(len(points))

    def neighbours(self) -> np.ndarray:
        """(n_edges, 2) pairs of regions that share a boundary, each once."""
        labels = self.array.astype(np.intp)
        first = np.concatenate([labels[:, :-1].ravel(), labels[:-1].ravel()])
        second = np.concatenate([labels[:, 1:].ravel(), labels[1:].ravel()])
        differ = first != second
        first, second = first[differ], second[differ]
        codes = np.unique(np.minimum(first, second) * len(self) + np.maximum(first, second))
        return np.column_stack(np.divmod(codes, len(self)))

    def paint(self, values: np.ndarray, height: int, width: int) -> np.ndarray:
        """A (height, width) picture of one value per region."""
        rows = (_pixel_centres(height) * self.array.shape[0]).astype(np.intp)
        columns = (_pixel_centres(width) * self.array.shape[1]).astype(np.intp)
        return values[self.array][rows][:, columns]

    def means(self, picture: np.ndarray) -> np.ndarray:
        """(n_regions, n_channels) means of a picture that has the partition's resolution."""
        labels = self.array.ravel()
        sums = [np.bincount(labels, channel) for channel in picture.reshape(len(labels), -1).T]
        return np.column_stack(sums) / np.bincount(labels)[:, None]

    def centres(self) -> np.ndarray:
        """(n_regions, 2) centres of mass."""
        return self.means(_cell_centres(*self.array.shape))


@dataclass(frozen=True)
class Windows:
    """Rectangles that may overlap.

    Parameters
    ----------
    array : float32 ndarray of shape (n, 4)
        The left, top, right and bottom of each window.
    """

    array: np.ndarray

    def __len__(self) -> int:
        return len(self.array)

    def members(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inside = (self.array[:, None, :2] <= points) & (points < self.array[:, None, 2:])
        regions, members = np.nonzero(inside.all(axis=2))
        return regions, members

    def neighbours(self) -> np.ndarray:
        """Pairs of windows that overlap."""
        low = np.maximum(self.array[:, None, :2], self.array[None, :, :2])
        high = np.minimum(self.array[:, None, 2:], self.array[None, :, 2:])
        return np.argwhere(np.triu((low < high).all(axis=2), 1))

    def paint(self, values: np.ndarray, height: int, width: int) -> np.ndarray:
        """A pixel takes the highest value of its windows, or at most zero if it is in none."""
        picture = np.full((height, width), min(values.min(), 0), values.dtype)
        boxes = np.rint(self.array * [width, height, width, height]).astype(int)
        for window in np.argsort(values):
            left, top, right, bottom = boxes[window]
            picture[top:bottom, left:right] = values[window]
        return picture

    def centres(self) -> np.ndarray:
        return (self.array[:, :2] + self.array[:, 2:]) / 2


Geometry = Partition | Windows


@dataclass(frozen=True)
class Grid:
    """The paper's regions, which are equal rectangles.

    Parameters
    ----------
    rows, columns : int
        Their product is at most 1,024.
    """

    rows: Annotated[int, Interval(ge=1, le=60)] = 5
    columns: Annotated[int, Interval(ge=1, le=60)] = 5

    def __post_init__(self) -> None:
        if self.rows * self.columns > MAX_REGIONS:
            raise UserError(
                f"A grid of {self.rows} rows and {self.columns} columns is too fine: "
                f"the limit is {MAX_REGIONS} regions per image."
            )

    def divide(self, image: np.ndarray) -> Partition:
        cells = np.arange(self.rows * self.columns, dtype=np.int16)
        return Partition(cells.reshape(self.rows, self.columns))


def geometry_of(array: np.ndarray) -> Geometry:
    """Rebuild a geometry from its stored `array`."""
    return Windows(array) if array.dtype.kind == "f" else Partition(array)


def _pixel_centres(count: int) -> np.ndarray:
    return (np.arange(count) + 0.5) / count


def _cell_centres(rows: int, columns: int) -> np.ndarray:
    return np.dstack(np.meshgrid(_pixel_centres(columns), _pixel_centres(rows))).reshape(-1, 2)


def lattice(rows: int, columns: int) -> np.ndarray:
    """Centres of a regular grid's cells, row by row, as `Patches.points`."""
    return _cell_centres(rows, columns).astype(np.float32)


@dataclass(frozen=True)
class Cells:
    """A grid whose cells have a fixed size, so that a larger image has more of them.

    Parameters
    ----------
    size : int
        About the side of a cell, in pixels. Cells grow where a side would have more than 180.
    """

    size: Annotated[int, Interval(ge=4, le=4000)] = 14

    def divide(self, image: np.ndarray) -> Partition:
        rows, columns = (min(max(round(side / self.size), 1), 180) for side in image.shape[:2])
        return Partition(np.arange(rows * columns, dtype=np.int16).reshape(rows, columns))
