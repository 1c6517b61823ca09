"""Citation-kNN for the pipeline: one set of distances serves all classes and all points."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from regionsvm.bags import Bags, offsets_of
from regionsvm.models.base import Point, Prediction, State
from regionsvm.models.citation_knn import Citations, check_voters
from regionsvm.models.hausdorff import Hausdorff
from regionsvm.models.instances import plain_bags


@dataclass(frozen=True)
class CitationKnnLearner:
    """The settings are those of `regionsvm.CitationKNN`, and a point may override any of them.

    With `skip_empty`, a window without interest points takes no part unless its image has no
    other. Otherwise all images that have one would be at a minimal distance of zero.
    """

    seed: int = 0
    references: int = 2
    citers: int = 4
    rank: int | str = 1
    metric: str = "euclidean"
    skip_empty: bool = True

    def __post_init__(self) -> None:
        check_voters(self.references, self.citers)

    def search(
        self, bags: Bags, labels: np.ndarray, held_out: Bags, grid: list[Point]
    ) -> np.ndarray:
        sharing: dict[CitationKnnLearner, dict[int, tuple[int, int]]] = defaultdict(dict)
        for number, point in enumerate(grid):
            own = replace(self, **point)
            sharing[replace(own, references=1, citers=0)][number] = own.references, own.citers
        scores = np.empty((len(grid), len(held_out), labels.shape[1]))
        for common, voters in sharing.items():
            widest = replace(common, citers=max(citers for _, citers in voters.values()))
            queries, _ = _taking_part(held_out, common.skip_empty)
            scores[list(voters)] = widest._fit(bags, labels).scores(queries, list(voters.values()))
        return scores

    def fit(self, bags: Bags, labels: np.ndarray, point: Point) -> State:
        own = replace(self, **point)
        model = own._fit(bags, labels)
        features = model.bags.features
        arrays = {"instances": features}
        if sparse.issparse(features):
            arrays = {"values": features.data, "columns": features.indices, "rows": features.indptr}
        settings = {name: np.array(value) for name, value in vars(own).items()}
        kept = {"offsets": model.bags.offsets, "labels": model.labels, "reach": model.reach}
        return arrays | kept | settings

    def predict(self, state: State, bags: Bags) -> Prediction:
        own = replace(self, **{name: state[name].item() for name in vars(self)})
        known = _known_bags(state, bags.n_features)
        model = Citations(Hausdorff(own.metric, own.rank), known, state["labels"], state["reach"])
        queries, kept = _taking_part(bags, own.skip_empty)
        scores, votes = model.explain(queries, own.references, own.citers)
        evidence = np.zeros((len(kept), scores.shape[1]), np.float32)
        evidence[kept] = votes
        return Prediction(scores, evidence, evidence > 0)

    def _fit(self, bags: Bags, labels: np.ndarray) -> Citations:
        known, _ = _taking_part(bags, self.skip_empty)
        return Citations.fit(Hausdorff(self.metric, self.rank), known, labels, self.citers)


def _known_bags(state: State, n_features: int) -> Bags:
    """Compiled code checks no bounds, and the state may come from a stranger's model file."""
    features, offsets = state.get("instances"), state["offsets"]
    if features is None:
        parts = state["values"], state["columns"], state["rows"]
        features = sparse.csr_array(parts, shape=(len(state["rows"]) - 1, n_features))
        features.check_format()
    if (
        features.shape != (offsets[-1], n_features)
        or offsets[0] != 0
        or (offsets[1:] <= offsets[:-1]).any()
        or state["labels"].shape != state["reach"].shape[:-1]
        or state["labels"].shape[:-1] != offsets[1:].shape
    ):
        raise ValueError("The stored bags, labels and distances do not fit together.")
    return plain_bags(features, offsets)


def _taking_part(bags: Bags, skip_empty: bool) -> tuple[Bags, np.ndarray]:
    """The bags without their empty instances, and a mask of the instances that remain."""
    if not skip_empty:
        return bags, np.ones(bags.sizes.sum(), bool)
    instances, starts = bags.instances(), offsets_of(bags.sizes)[:-1]
    kept = (instances != 0).sum(axis=1) > 0
    kept[starts] |= ~np.logical_or.reduceat(kept, starts)
    if kept.all():
        return bags, kept
    return plain_bags(instances[kept], offsets_of(np.add.reduceat(kept, starts))), kept
