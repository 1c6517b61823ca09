"""Fit the codebook or the mixture on descriptors sampled from images that are not test images."""

from pathlib import Path

import numpy as np

from regionsvm.errors import UserError
from regionsvm.features.patches import Patches
from regionsvm.parts import Spec, build
from regionsvm.pipeline.shards import Shard, images_of
from regionsvm.records import save_arrays


def fit(output: Path, descriptor: Spec, coder: Spec, seed: int, count: int, shard: Shard) -> None:
    describer, random = build("descriptor", descriptor, seed), np.random.default_rng(seed)
    per_image = -(-count // len(shard["files"]))
    points, descriptors = [], []
    for image in images_of(shard):
        patches = describer.describe(image)
        chosen = random.permutation(len(patches.points))[:per_image]
        points.append(patches.points[chosen])
        descriptors.append(patches.descriptors[chosen])
    sample = Patches(np.concatenate(points), np.concatenate(descriptors))
    if not len(sample.points):
        raise UserError(
            f"The descriptor {descriptor['kind']} found nothing in the training images."
        )
    save_arrays(output, build("coder", coder, seed).fit(sample))
