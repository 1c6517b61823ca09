"""Runs of images that one job reads."""

from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

import numpy as np

from regionsvm.errors import UserError


class Shard(TypedDict):
    root: str
    files: list[str]
    hashes: list[str]
    max_side: int


def images_of(shard: Shard) -> Iterator[np.ndarray]:
    from regionsvm.data.images import decode, read_bytes
    from regionsvm.files import content_hash

    for file, expected in zip(shard["files"], shard["hashes"], strict=True):
        path = Path(shard["root"], file)
        content = read_bytes(path)
        # Otherwise the new image's features would be kept under the old one's digest.
        if content_hash(content) != expected:
            raise UserError(f"{path} changed during the run. Run the same command again.")
        yield decode(content, path, shard["max_side"])
