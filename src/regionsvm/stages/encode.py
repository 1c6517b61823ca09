"""From images to bags of regions. No label reaches these stages."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from regionsvm.data.dataset import Levels
from regionsvm.data.images import decode, read_bytes
from regionsvm.encoder import Pooler, normalise
from regionsvm.errors import UserError
from regionsvm.features.patches import Patches
from regionsvm.files import content_hash, read_json
from regionsvm.parts import Spec, build
from regionsvm.records import Record, Records, load_arrays, save_arrays


class Images(Sequence[np.ndarray]):
    """The pixels of a shard's images, decoded when they are asked for."""

    def __init__(self, shard: Path, max_side: int, levels: Levels | None) -> None:
        listed = read_json(shard)
        self.paths = [Path(listed["root"], file) for file in listed["files"]]
        self.hashes, self.max_side, self.levels = listed["hashes"], max_side, levels

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, number: Any) -> Any:
        content = read_bytes(path := self.paths[number])
        # Otherwise the new image's features would be kept under the old one's digest.
        if content_hash(content) != self.hashes[number]:
            raise UserError(f"{path} changed during the run. Run the same command again.")
        return decode(content, path, self.max_side, self.levels)


class Descriptions(Sequence[Patches]):
    """The patches of `images`: from the stores in `tokens`, or else from the descriptor."""

    def __init__(self, images: Images, tokens: list[Path], descriptor: Any) -> None:
        self.images, self.descriptor = images, descriptor
        stores = [Records.read(folder, mapped=False) for folder in tokens]
        self.stored = {
            store.field("hash", row).tobytes().hex(): (store, row)
            for store in stores
            for row in range(len(store))
        }

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, number: Any) -> Any:
        key = self.images.hashes[number]
        if not self.stored:
            return self.descriptor.describe(self.images[number])
        store, row = self.stored[key]
        return Patches(*(store.field(name, row) for name in ("points", "descriptors", "context")))


def describe(
    shard: Path, tokens: Path, descriptor: Spec, seed: int, max_side: int, levels: Levels | None
) -> None:
    images, describer = Images(shard, max_side, levels), build("descriptor", descriptor, seed)

    def described() -> Iterator[Record]:
        for key, image in zip(images.hashes, images, strict=True):
            patches = describer.describe(image)
            yield vars(patches) | {"hash": np.frombuffer(bytes.fromhex(key), np.uint8)}

    Records.write(tokens, described())


def vocabulary(
    sample: Path,
    tokens: list[Path],
    vocabulary: Path,
    descriptor: Spec,
    coder: Spec,
    count: int,
    seed: int,
    max_side: int,
    levels: Levels | None,
) -> None:
    """Fit the coder on `count` descriptors, drawn evenly from the sample's images."""
    images, random = Images(sample, max_side, levels), np.random.default_rng(seed)
    per_image = -(-count // len(images))
    points, descriptors = [], []
    for patches in Descriptions(images, tokens, build("descriptor", descriptor, seed)):
        chosen = random.permutation(len(patches.points))[:per_image]
        points.append(patches.points[chosen])
        descriptors.append(patches.descriptors[chosen])
    drawn = Patches(np.concatenate(points), np.concatenate(descriptors))
    if not len(drawn.points):
        raise UserError(
            f"The descriptor {descriptor['kind']} found nothing in the training images."
        )
    save_arrays(vocabulary, build("coder", coder, seed).fit(drawn))


def pool(
    shard: Path,
    tokens: list[Path],
    vocabulary: Path | None,
    pooled: Path,
    max_side: int,
    levels: Levels | None,
    **settings: Any,
) -> None:
    pooler = Pooler(settings, load_arrays(vocabulary) if vocabulary else {})
    images = Images(shard, max_side, levels)
    stored = Descriptions(images, tokens, pooler.descriptor)
    records = (pooler.pool(image, stored[n] if tokens else None) for n, image in enumerate(images))
    Records.write(pooled, records)


def gather(shards: list[Path], bags: Path, normalisation: Spec, storage: str, seed: int) -> None:
    method = build("normalisation", normalisation, seed)
    pooled = (store[row] for store in map(Records.read, shards) for row in range(len(store)))
    Records.write(bags, (normalise(record, method, storage) for record in pooled))
