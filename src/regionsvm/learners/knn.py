"""The whole-image nearest-neighbour baseline: Citation-kNN on one instance, without citers."""

from dataclasses import dataclass, replace

import numpy as np

from regionsvm.bags import Bags
from regionsvm.learners.citation_knn import CitationKnnLearner
from regionsvm.models.base import Point, Prediction, State
from regionsvm.models.instances import check_count, plain_bags

_VOTE = CitationKnnLearner(citers=0, skip_empty=False)


@dataclass(frozen=True)
class KnnLearner:
    """A point may override `neighbours` and `metric`."""

    seed: int = 0
    neighbours: int = 7
    metric: str = "euclidean"

    def __post_init__(self) -> None:
        check_count("neighbours", self.neighbours, 1)

    def search(
        self, bags: Bags, labels: np.ndarray, held_out: Bags, grid: list[Point]
    ) -> np.ndarray:
        return _VOTE.search(_whole(bags), labels, _whole(held_out), list(map(self._vote, grid)))

    def fit(self, bags: Bags, labels: np.ndarray, point: Point) -> State:
        return _VOTE.fit(_whole(bags), labels, self._vote(point))

    def predict(self, state: State, bags: Bags) -> Prediction:
        return Prediction(_VOTE.predict(state, _whole(bags)).scores)

    def _vote(self, point: Point) -> Point:
        own = replace(self, **point)
        return {"references": own.neighbours, "metric": own.metric}


def _whole(bags: Bags) -> Bags:
    return plain_bags(bags.whole, np.arange(len(bags) + 1))
