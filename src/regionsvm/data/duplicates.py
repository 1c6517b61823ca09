"""Finding copies and near-copies, such as the frames of a burst.

Two images are near-copies if their perceptual hashes differ in few bits and their thumbnails
correlate strongly. Candidates come from Charikar's search: sort the hashes under many
permutations of their bits, and compare each with its next few. That takes n log n time.
"""

from collections.abc import Iterable, Iterator

import numpy as np

THUMBNAIL_SIDE = 16
MAX_DIFFERENT_BITS = 10
MIN_CORRELATION = 0.93

_PERMUTATIONS = 64
_NEIGHBOURS = 8
_MIN_CONTRAST = 2.0  # in grey levels; a flatter thumbnail is noise and says nothing


def thumbnail(image: np.ndarray) -> np.ndarray:
    from PIL import Image

    size = THUMBNAIL_SIDE, THUMBNAIL_SIDE
    return np.asarray(Image.fromarray(image).convert("L").resize(size, Image.Resampling.BILINEAR))


def equal_pairs(keys: np.ndarray) -> np.ndarray:
    """(m, 2) rows that link all equal keys, but for empty ones."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    rows = np.flatnonzero((first[inverse] != np.arange(len(keys))) & (keys != ""))
    return np.column_stack([first[inverse[rows]], rows])


def duplicate_pairs(hashes: np.ndarray, thumbnails: np.ndarray) -> np.ndarray:
    """(m, 2) rows that link copies and near-copies. The order of the rows has no effect."""
    _, distinct = np.unique(hashes, return_index=True)
    pixels = thumbnails[distinct].reshape(len(distinct), -1).astype(np.float32)
    pixels -= pixels.mean(axis=1, keepdims=True)
    lengths = np.sqrt(np.einsum("ij,ij->i", pixels, pixels))
    textured = lengths >= _MIN_CONTRAST * THUMBNAIL_SIDE
    rows, pixels = distinct[textured], pixels[textured] / lengths[textured, None]
    found = [equal_pairs(hashes)]
    linked = np.arange(len(rows))
    for candidates in _candidates(_perceptual_bits(thumbnails[rows])):
        first, second = candidates[linked[candidates[:, 0]] != linked[candidates[:, 1]]].T
        similar = np.einsum("ij,ij->i", pixels[first], pixels[second]) >= MIN_CORRELATION
        if similar.any():
            pairs = np.column_stack([first[similar], second[similar]])
            linked = components(len(rows), [linked[pairs]])[linked]
    return np.concatenate(
        [*found, np.column_stack([rows[linked], rows])[linked != np.arange(len(rows))]]
    )


def components(n: int, links: Iterable[np.ndarray]) -> np.ndarray:
    """For each of n rows, the lowest row that a chain of (m, 2) links leads to."""
    lowest = np.arange(n)
    pairs = np.concatenate([np.empty((0, 2), int), *links])
    while len(pairs := pairs[pairs[:, 0] != pairs[:, 1]]):
        np.minimum.at(lowest, pairs.max(axis=1), pairs.min(axis=1))
        while not np.array_equal(lowest, onward := lowest[lowest]):
            lowest = onward
        pairs = lowest[pairs]
    return lowest


def _perceptual_bits(thumbnails: np.ndarray) -> np.ndarray:
    """(n, 64) signs of the lowest cosine frequencies, in integers to be the same everywhere."""
    angles = np.outer(np.arange(8), np.arange(THUMBNAIL_SIDE) + 0.5) * np.pi / THUMBNAIL_SIDE
    basis = np.rint(128 * np.cos(angles)).astype(np.int32)
    return (basis @ thumbnails.astype(np.int32) @ basis.T).reshape(-1, 64) > 0


def _candidates(bits: np.ndarray) -> Iterator[np.ndarray]:
    generator = np.random.default_rng(0)
    for _ in range(_PERMUTATIONS):
        permuted = bits.take(generator.permutation(64), axis=1)
        keys = np.packbits(permuted).view(">u8").astype(np.uint64)
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        for step in range(1, _NEIGHBOURS + 1):
            near = np.bitwise_count(keys[:-step] ^ keys[step:]) <= MAX_DIFFERENT_BITS
            yield np.column_stack([order[:-step][near], order[step:][near]])
