"""The slow half of encoding: describe patches, divide into regions, and pool."""

from collections.abc import Mapping

import numpy as np

from regionsvm.features.patches import Patches
from regionsvm.parts import Spec, build
from regionsvm.records import Record, pack_features
from regionsvm.regions.graph import colour_graph


class Pooler:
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
        }
