"""Pool each image of a shard into its regions."""

from collections.abc import Iterator
from pathlib import Path

from regionsvm.encoder import Pooler
from regionsvm.features.patches import Patches
from regionsvm.parts import Spec
from regionsvm.pipeline.shards import Shard, images_of
from regionsvm.records import Record, Records, load_arrays


def pool(
    output: Path, settings: Spec, vocabulary: str | None, described: str | None, shard: Shard
) -> None:
    pooler = Pooler(settings, load_arrays(Path(vocabulary)) if vocabulary else {})
    stored = Records.read(Path(described)) if described else None

    def pooled() -> Iterator[Record]:
        for number, image in enumerate(images_of(shard)):
            yield pooler.pool(image, Patches(**stored[number]) if stored else None)

    Records.write(output, pooled())
