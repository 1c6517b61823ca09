"""Bags of instances: the one type that both features and models know."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

Matrix = Any  # a dense array or a `csr_array`


def is_sparse(matrix: Any) -> bool:
    # SciPy imports `sparse` at its first use, which work on dense arrays is thus spared.
    return not isinstance(matrix, np.ndarray) and scipy.sparse.issparse(matrix)


def offsets_of(sizes: Any) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def ranges(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """All of `range(start, stop)`, one after another."""
    offsets = offsets_of(stops - starts)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], stops - starts)


@dataclass(frozen=True, eq=False, repr=False)
class Bags:
    """A sequence of bags, each a matrix with one row per instance (a region of an image).

    `bags[3]` is one bag's matrix. `bags[[1, 5]]`, slices and masks give views that share the
    stored arrays, so the fields describe the whole store and `index` says which bags are in view.

    Attributes
    ----------
    features : (n_rows, n_features) float32 or float16 array, or float32 `csr_array`
    offsets : (n_stored + 1,) int64
        Stored bag m owns rows `offsets[m]:offsets[m + 1]`.
    edges : (n_edges, 2) int32
        Undirected pairs of instances, numbered within their bag.
    edge_weights : (n_edges,) float32
    edge_offsets : (n_stored + 1,) int64
    stored_whole : (n_stored, n_whole) float32, or None where it is the sum of the instances
    index : (n_bags,) int64
    coordinates : (n_rows, 2) float32, or None where the instances have no positions
        The x and y of each row of `features`. For an image, they are the centre of the region as
        a share of the image's width and height.

    Examples
    --------
    >>> bags = Bags.from_list([[[1, 0], [0, 2]], [[3, 3]]])
    >>> bags.sizes.tolist(), bags[[1]].whole.tolist()
    ([2, 1], [[3.0, 3.0]])
    """

    features: Matrix
    offsets: np.ndarray
    edges: np.ndarray
    edge_weights: np.ndarray
    edge_offsets: np.ndarray
    stored_whole: np.ndarray | None
    index: np.ndarray
    coordinates: np.ndarray | None = None

    @classmethod
    def from_list(
        cls,
        bags: Sequence[Any],
        edges: Sequence[Any] | None = None,
        edge_weights: Sequence[Any] | None = None,
        whole: Any = None,
        coordinates: Sequence[Any] | None = None,
    ) -> Bags:
        """Check and pack a list of bags.

        Parameters
        ----------
        bags : sequence of (n_instances, n_features) arrays or sparse matrices
        edges : sequence of (n_edges, 2) int arrays, optional
            For each bag, the pairs of its instances that are neighbours.
        edge_weights : sequence of (n_edges,) float arrays, optional
            For each bag, how strongly each pair is tied. The default is 1.
        whole : (n_bags, n_whole) float array, optional
            The features of each whole bag. The default is the sum of its instances.
        coordinates : sequence of (n_instances, 2) float arrays, optional
            For each bag, the x and y of its instances.
        """
        matrices = [_checked_matrix(bag, number) for number, bag in enumerate(bags)]
        if not matrices:
            raise ValueError("There are no bags.")
        for number, matrix in enumerate(matrices):
            if matrix.shape[1] != matrices[0].shape[1]:
                raise ValueError(
                    f"Bag {number} has {matrix.shape[1]} features, "
                    f"but bag 0 has {matrices[0].shape[1]}."
                )
        if any(is_sparse(matrix) for matrix in matrices):
            blocks = [scipy.sparse.csr_array(matrix) for matrix in matrices]
            features = scipy.sparse.vstack(blocks, "csr", np.float32)
            features.sum_duplicates()
        else:
            features = np.concatenate(matrices)
        sizes = [matrix.shape[0] for matrix in matrices]
        if whole is not None:
            whole = np.ascontiguousarray(whole, np.float32)
            if whole.ndim != 2 or len(whole) != len(sizes) or not np.isfinite(whole).all():
                raise ValueError("`whole` must hold one row of finite numbers for each bag.")
        graph = _checked_graph(edges, edge_weights, sizes)
        positions = None if coordinates is None else _checked_coordinates(coordinates, sizes)
        return cls(features, offsets_of(sizes), *graph, whole, np.arange(len(sizes)), positions)

    @classmethod
    def from_rows(cls, features: Matrix, offsets: np.ndarray) -> Bags:
        """Bags without edges, over rows that are already checked. Nothing is copied."""
        graph = _checked_graph(None, None, np.diff(offsets).tolist())
        return cls(features, offsets, *graph, None, np.arange(len(offsets) - 1))

    def __len__(self) -> int:
        return len(self.index)

    def __iter__(self) -> Iterator[Matrix]:
        return (self[number] for number in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        chosen = self.index[key]
        if chosen.ndim == 0:
            return self.features[self.offsets[chosen] : self.offsets[chosen + 1]]
        return replace(self, index=np.ascontiguousarray(chosen))

    def __repr__(self) -> str:
        return f"<{len(self)} bags, {self.sizes.sum()} instances, {self.n_features} features>"

    @property
    def shape(self) -> tuple[int]:
        """One-dimensional, so that scikit-learn's splitters index bags and not instances."""
        return (len(self),)

    @property
    def n_features(self) -> int:
        return self.features.shape[1]

    @property
    def starts(self) -> np.ndarray:
        return self.offsets[self.index]

    @property
    def stops(self) -> np.ndarray:
        return self.offsets[self.index + 1]

    @property
    def sizes(self) -> np.ndarray:
        return self.stops - self.starts

    @property
    def rows(self) -> np.ndarray:
        """The rows of `features` that are in view, bag after bag."""
        return ranges(self.starts, self.stops)

    @property
    def whole(self) -> np.ndarray:
        """One dense row for each bag in view."""
        if self.stored_whole is not None:
            return self.stored_whole[self.index]
        if not is_sparse(self.features):
            sums = [bag.sum(axis=0, dtype=np.float32) for bag in self]
            return np.array(sums, np.float32).reshape(len(self), self.n_features)
        rows = self.rows
        adder = scipy.sparse.csr_array(
            (np.ones(len(rows), np.float32), rows, offsets_of(self.sizes)),
            shape=(len(self), self.features.shape[0]),
        )
        return (adder @ self.features).toarray()

    def instances(self) -> Matrix:
        """A float32 copy of the instances in view, bag after bag."""
        return self.features[self.rows].astype(np.float32, copy=False)

    def graph(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The `edges`, `edge_weights` and `edge_offsets` of the bags in view alone."""
        starts, stops = self.edge_offsets[self.index], self.edge_offsets[self.index + 1]
        kept = ranges(starts, stops)
        return self.edges[kept], self.edge_weights[kept], offsets_of(stops - starts)

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """Cut the values of the instances in view into one array for each bag."""
        return np.split(values, np.cumsum(self.sizes)[:-1])


def as_bags(bags: Any) -> Bags:
    return bags if isinstance(bags, Bags) else Bags.from_list(list(bags))


def _checked_matrix(bag: Any, number: int) -> Matrix:
    if is_sparse(bag):
        matrix = scipy.sparse.csr_array(bag, dtype=np.float32)
        values = matrix.data
    else:
        matrix = values = np.asarray(bag)
        if matrix.dtype != np.float16:
            matrix = values = matrix.astype(np.float32, copy=False)
    if 0 in matrix.shape:
        raise ValueError(f"Bag {number} is empty; every bag needs at least one instance.")
    if matrix.ndim != 2:
        raise ValueError(f"Bag {number} has shape {matrix.shape}, not (n_instances, n_features).")
    if not np.isfinite(values).all():
        raise ValueError(f"Bag {number} holds NaN or infinity.")
    return matrix


def _checked_coordinates(coordinates: Sequence[Any], sizes: list[int]) -> np.ndarray:
    points = [np.asarray(bag, np.float32) for bag in coordinates]
    fits = [bag.shape for bag in points] == [(size, 2) for size in sizes]
    if not fits or not all(np.isfinite(bag).all() for bag in points):
        raise ValueError("`coordinates` must hold a finite x and y for each instance of each bag.")
    return np.concatenate(points)


def _checked_graph(
    edges: Sequence[Any] | None, weights: Sequence[Any] | None, sizes: list[int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if edges is None and weights is None:
        return np.zeros((0, 2), np.int32), np.zeros(0, np.float32), offsets_of([0] * len(sizes))
    pairs = [] if edges is None else [np.asarray(e, np.int32).reshape(-1, 2) for e in edges]
    counts = [len(pair) for pair in pairs]
    if weights is None:
        weights = [np.ones(count) for count in counts]
    if len(pairs) != len(sizes) or [len(weight) for weight in weights] != counts:
        raise ValueError("Give one array of edges for each bag, and one weight for each edge.")
    all_pairs, all_weights = np.concatenate(pairs), np.concatenate(weights).astype(np.float32)
    if (all_pairs < 0).any() or (all_pairs >= np.repeat(sizes, counts)[:, None]).any():
        raise ValueError("An edge names an instance that its bag does not have.")
    if not (np.isfinite(all_weights) & (all_weights >= 0)).all():
        raise ValueError("Edge weights must be finite and not negative.")
    return all_pairs, all_weights, offsets_of(counts)
