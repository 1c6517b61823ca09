"""Normalise the shards' images into the one store that all later jobs map."""

from pathlib import Path

from regionsvm.encoder import normalise
from regionsvm.parts import Spec, build
from regionsvm.records import Records


def gather(output: Path, normalisation: Spec, storage: str, seed: int, shards: list[str]) -> None:
    method = build("normalisation", normalisation, seed)
    stores = (Records.read(Path(shard)) for shard in shards)
    pooled = (store[image] for store in stores for image in range(len(store)))
    Records.write(output, (normalise(record, method, storage) for record in pooled))
