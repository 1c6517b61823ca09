"""Keep the descriptors that are too slow to compute again for other regions."""

from pathlib import Path

from regionsvm.parts import Spec, build
from regionsvm.pipeline.shards import Shard, images_of
from regionsvm.records import Records


def describe(output: Path, descriptor: Spec, seed: int, shard: Shard) -> None:
    describer = build("descriptor", descriptor, seed)
    Records.write(output, (vars(describer.describe(image)) for image in images_of(shard)))
