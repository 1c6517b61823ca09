"""From an image to a bag, in a slow half and a quick half.

The workflow runs the halves as separate stages, so that experiments can share the slow one.
`predict` runs both at once.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from regionsvm.features.patches import Patches
from regionsvm.parts import Spec, build
from regionsvm.records import Record, features_of, pack_features
from regionsvm.regions.pictures import colour_graph


class Pooler:
    """The slow half: describe patches, divide the image into regions, and pool.

    Parameters
    ----------
    settings : dict
        Holds `regions`, `descriptor`, `coder`, `storage` and `seed`.
    vocabulary : mapping of str to ndarray
        What the coder's `fit` returned. It is empty for a coder that learns nothing.
    """

    def __init__(self, settings: Spec, vocabulary: Mapping[str, np.ndarray]) -> None:
        self.regions, self.descriptor, self.coder = (
            build(role, settings[role], settings["seed"])
            for role in ("regions", "descriptor", "coder")
        )
        self.storage, self.vocabulary = settings["storage"], dict(vocabulary)

    def pool(self, image: np.ndarray, patches: Patches | None = None) -> Record:
        patches = patches or self.descriptor.describe(image)
        geometry = self.regions.divide(image)
        regions, whole = self.coder.pool(self.vocabulary, patches, geometry)
        edges, edge_weights = colour_graph(image, geometry)
        return pack_features(regions, self.storage) | {
            "whole": whole.astype(np.float32),
            "context": patches.context.astype(np.float32),
            "edges": edges,
            "edge_weights": edge_weights,
            "geometry": geometry.array,
            "coordinates": geometry.centres().astype(np.float32),
        }


def normalise(pooled: Record, normalisation: Any, storage: str) -> Record:
    """The quick half. A descriptor's context joins `whole`, after the regions' features."""
    regions, whole = normalisation.apply(features_of(pooled), pooled["whole"])
    context = pooled["context"]
    context = context / (np.sqrt(np.square(context).sum()) or 1)
    whole = np.concatenate([whole, context], dtype=np.float32)
    kept = {name: pooled[name] for name in ("edges", "edge_weights", "geometry", "coordinates")}
    return pack_features(regions, storage) | kept | {"whole": whole}


class Encoder:
    """Both halves.

    Parameters
    ----------
    settings : dict
        Holds `normalisation`, and the settings of `Pooler`.
    vocabulary : mapping of str to ndarray
        What the coder's `fit` returned.
    """

    def __init__(self, settings: Spec, vocabulary: Mapping[str, np.ndarray]) -> None:
        self.pooler = Pooler(settings, vocabulary)
        self.normalisation = build("normalisation", settings["normalisation"], settings["seed"])

    def encode(self, image: np.ndarray) -> Record:
        return normalise(self.pooler.pool(image), self.normalisation, self.pooler.storage)
