"""Finding copies and near-copies, such as mirror images and the frames of a burst.

Two images are near-copies if their perceptual hashes differ in few bits and their thumbnails
correlate strongly. Candidates come from Charikar's search: sort the hashes under many
permutations of their bits, and compare each with its next few. That takes n log n time.
"""

from collections.abc import Iterable, Iterator

import numpy as np

THUMBNAIL_SIDE = 16
MAX_DIFFERENT_BITS = 10
MIN_CORRELATION = 0.93
MIN_CORRELATION_IF_TURNED = 0.97  # Seven more poses are seven more chances of a false match.

_PERMUTATIONS = 64
_NEIGHBOURS = 8
_MIN_CONTRAST = 2.0  # A thumbnail with fewer grey levels than this shows only noise.
_POSE_SLACK = 0.05
_MAX_GREY_ERROR = 10
_MAX_MEAN_ERROR = 2.5


def thumbnail(image: np.ndarray) -> np.ndarray:
    from PIL import Image

    size = THUMBNAIL_SIDE, THUMBNAIL_SIDE
    return np.asarray(Image.fromarray(image).convert("L").resize(size, Image.Resampling.BILINEAR))


def equal_pairs(keys: np.ndarray) -> np.ndarray:
    """The (m, 2) rows that link all equal keys, except for empty ones."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    rows = np.flatnonzero((first[inverse] != np.arange(len(keys))) & (keys != ""))
    return np.column_stack([first[inverse[rows]], rows])


def duplicate_pairs(hashes: np.ndarray, thumbnails: np.ndarray) -> np.ndarray:
    """The (m, 2) rows that link copies and near-copies. The order of the images has no effect."""
    _, distinct = np.unique(hashes, return_index=True)
    pixels = thumbnails[distinct].astype(np.float32)
    pixels -= pixels.mean(axis=(1, 2), keepdims=True)
    lengths = np.sqrt(np.einsum("ijk,ijk->i", pixels, pixels))
    textured = lengths >= _MIN_CONTRAST * THUMBNAIL_SIDE
    rows, lengths = distinct[textured], lengths[textured]
    pixels = pixels[textured] / lengths[:, None, None]
    images, poses, bits = _hashed_poses(thumbnails[rows], lengths)
    linked = np.arange(len(rows))
    for candidates in _candidates(bits):
        pairs, pair_poses = images[candidates], poses[candidates]
        unlinked = linked[pairs[:, 0]] != linked[pairs[:, 1]]
        pairs, pair_poses = pairs[unlinked], pair_poses[unlinked]
        if (similar := _correlate(pixels, pairs, pair_poses)).any():
            linked = components(len(rows), [linked[pairs[similar]]])[linked]
    near = np.column_stack([rows[linked], rows])[linked != np.arange(len(rows))]
    return np.concatenate([equal_pairs(hashes), near])


def is_same_photograph(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two RGB images differ by no more than scaling and saving as JPEG would make them.

    This is far stricter than being near-copies, so that a small mark tells two images apart.
    """
    from PIL import Image

    size = tuple(np.maximum(np.minimum(first.shape, second.shape)[1::-1] // 4, 1).tolist())
    small = [
        Image.fromarray(image).resize(size, Image.Resampling.BILINEAR) for image in (first, second)
    ]
    grey = np.subtract(*(np.asarray(image.convert("L"), int) for image in small))
    colour = np.subtract(*(np.asarray(image, int) for image in small))
    return bool(np.abs(grey).max() <= _MAX_GREY_ERROR and np.abs(colour).mean() <= _MAX_MEAN_ERROR)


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


def _posed(squares: np.ndarray, pose: int) -> np.ndarray:
    """(n, side, side) squares in one of the eight poses that mirroring and turning give."""
    return np.rot90(squares[:, :, ::-1] if pose >= 4 else squares, pose, axes=(1, 2))


def _hashed_poses(
    thumbnails: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The image, the pose and the 64 hash bits of each pose that takes part in the search.

    Each image takes part as it is, and in the pose that is brightest at the left and then at the
    top. Its copies share that pose. Where the choice is close, the other poses take part too.
    """
    # The bits are the signs of the lowest cosine frequencies. Integers make them reproducible.
    angles = np.outer(np.arange(8), np.arange(THUMBNAIL_SIDE) + 0.5) * np.pi / THUMBNAIL_SIDE
    basis = np.rint(128 * np.cos(angles)).astype(np.int32)
    slack = _POSE_SLACK * lengths * np.linalg.norm(basis[0]) * np.linalg.norm(basis[1])
    images, poses, bits = [], [], []
    for pose in range(8):
        posed = _posed(thumbnails, pose)
        left, top = (posed.sum(axis, dtype=np.int32) * 128 @ basis[1] for axis in (1, 2))
        chosen = np.flatnonzero((pose == 0) | ((top >= -slack) & (left >= top - slack)))
        images.append(chosen)
        poses.append(np.full(len(chosen), pose))
        bits.append((basis @ posed[chosen].astype(np.int32) @ basis.T).reshape(-1, 64) > 0)
    return np.concatenate(images), np.concatenate(poses), np.concatenate(bits)


def _correlate(pixels: np.ndarray, pairs: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Whether each pair of normalised thumbnails is similar in the given pair of poses."""
    squares = pixels[pairs]
    for pose in np.unique(poses).tolist():
        squares[poses == pose] = _posed(squares[poses == pose], pose)
    needed = np.where(poses[:, 0] == poses[:, 1], MIN_CORRELATION, MIN_CORRELATION_IF_TURNED)
    return np.einsum("ijk,ijk->i", squares[:, 0], squares[:, 1]) >= needed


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
