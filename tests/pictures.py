"""Small, distinct images and data sets for the tests of the data readers."""

import zlib

import numpy as np
from PIL import Image

from regionsvm.data.prepare import locate, prepare


def picture(key, size=(48, 32)):
    """Smooth random colours that depend only on `key`."""
    rng = np.random.default_rng(zlib.crc32(str(key).encode()))
    coarse = rng.integers(0, 256, (8, 8, 3), np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def write_pictures(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        picture(name).save(root / name)
    return root


def class_folders(root, **counts):
    names = [f"{name}/{number}.jpg" for name, count in counts.items() for number in range(count)]
    return write_pictures(root, names)


def prepared(data, results, **settings):
    return prepare(str(data), locate(str(data), results), **settings)


def by_image(dataset, column):
    return dict(zip(dataset.images.tolist(), getattr(dataset, column).tolist(), strict=True))


def positives(table):
    """The classes of each image, from a `Dataset` or a `Listing`."""
    rows = zip(table.images.tolist(), table.labels, strict=True)
    return {image: table.classes[labels == 1].tolist() for image, labels in rows}
