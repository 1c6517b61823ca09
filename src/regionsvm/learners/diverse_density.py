"""Diverse Density for the pipeline, at a cost that does not grow with the data set."""

from dataclasses import dataclass, replace

import numpy as np

from regionsvm.bags import Bags
from regionsvm.errors import UserError
from regionsvm.models.base import Point, Prediction, State
from regionsvm.models.diverse_density import Concepts, ConceptSearch
from regionsvm.models.instances import check_count


@dataclass(frozen=True)
class DiverseDensityLearner:
    """The settings are those of `regionsvm.DiverseDensity`, and a point may override any of them.

    A class trains on a seeded sample: at most `max_bags` positive bags and `max_bags` negative.
    """

    seed: int = 0
    concepts: int = ConceptSearch.concepts
    starts: int | None = ConceptSearch.starts
    method: str = ConceptSearch.method
    metric: str = ConceptSearch.metric
    max_iter: int = ConceptSearch.max_iter
    max_bags: int = 200

    def __post_init__(self) -> None:
        check_count("max_bags", self.max_bags, 1)

    def search(
        self, bags: Bags, labels: np.ndarray, held_out: Bags, grid: list[Point]
    ) -> np.ndarray:
        return np.stack([self.predict(self.fit(bags, labels, p), held_out).scores for p in grid])

    def fit(self, bags: Bags, labels: np.ndarray, point: Point) -> State:
        own = replace(self, **point)
        models = [own._fit_class(bags, signs) for signs in labels.T]
        return {
            "points": np.array([model.points for model in models]),
            "scales": np.array([model.scales for model in models]),
            "metric": np.array(own.metric),
            "method": np.array(own.method),
        }

    def predict(self, state: State, bags: Bags) -> Prediction:
        # Compiled code checks no bounds, and the state may come from a stranger's model file.
        if state["points"].shape[2:] != (bags.n_features,):
            raise ValueError(f"The stored concepts do not fit {bags.n_features} features.")
        explained = [
            Concepts(points, scales, state["metric"].item(), state["method"].item()).explain(bags)
            for points, scales in zip(state["points"], state["scales"], strict=True)
        ]
        scores, evidence = map(np.column_stack, zip(*explained, strict=True))
        return Prediction(scores, evidence.astype(np.float32), evidence > 0)

    def _fit_class(self, bags: Bags, signs: np.ndarray) -> Concepts:
        if not (signs > 0).any():
            raise UserError("Diverse Density needs a positive training image for every class.")
        random = np.random.default_rng(self.seed)
        sides = [random.permutation(np.flatnonzero(signs == sign)) for sign in (1, -1)]
        chosen = np.sort(np.concatenate([side[: self.max_bags] for side in sides]))
        search = ConceptSearch(self.concepts, self.starts, self.method, self.metric, self.max_iter)
        return search.run(bags[chosen], signs[chosen] > 0, self.seed)[0]
