"""The region-based latent SVM, with one model a class and a start.

A class's score is the mean over its starts, and its mask is that of the first.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from regionsvm.bags import Bags
from regionsvm.models.base import Point, Prediction, State, pack_histories
from regionsvm.models.latent import LatentModel, Structure
from regionsvm.models.region_svm import RegionProblem, explain
from regionsvm.models.solver import Objective

_ARRAYS = ("weights", "state_costs", "pairwise", "whole_weights", "bias")


@dataclass(frozen=True)
class LatentLearner(Structure, Objective):
    starts: Sequence[str] = ("baseline",)
    rounds: int | None = None
    seed: int = 0

    def search(
        self, bags: Bags, labels: np.ndarray, held_out: Bags, grid: list[Point]
    ) -> np.ndarray:
        scores = [
            [np.mean(_scores(models, held_out), axis=0) for models in path]
            for path in self._paths(bags, labels, grid)
        ]
        return np.moveaxis(np.array(scores), 0, 2)

    def fit(self, bags: Bags, labels: np.ndarray, point: Point) -> State:
        classes = [path[0] for path in self._paths(bags, labels, [point])]
        arrays = {
            name: np.array([[getattr(model, name) for model in models] for models in classes])
            for name in _ARRAYS
        }
        return arrays | pack_histories([models[0].history for models in classes])

    def predict(self, state: State, bags: Bags) -> Prediction:
        explained = []
        for arrays in zip(*(state[name] for name in _ARRAYS), strict=True):
            first, *others = (LatentModel(*model) for model in zip(*arrays, strict=True))
            scores, *regions = explain(first, bags)
            explained.append((np.mean([scores, *_scores(others, bags)], axis=0), *regions))
        scores, evidence, figure = (np.column_stack(part) for part in zip(*explained, strict=True))
        return Prediction(scores, evidence.astype(np.float32), figure)

    def _paths(
        self, bags: Bags, labels: np.ndarray, grid: list[Point]
    ) -> Iterator[list[list[LatentModel]]]:
        """For each class and each point, a model a start."""
        problem = RegionProblem(bags, self.seed)
        points = [replace(self, **point) for point in grid]
        for signs in labels.T:
            fit = problem.fitter(signs)
            yield [[fit(start, *p._parts(), p.rounds) for start in p.starts] for p in points]

    def _parts(self) -> tuple[Structure, Objective]:
        structure, objective = (
            {field.name: getattr(self, field.name) for field in fields(part)}
            for part in (Structure, Objective)
        )
        return Structure(**structure), Objective(**objective)


def _scores(models: list[LatentModel], bags: Bags) -> list[np.ndarray]:
    return [model.score(bags, model.unary(bags))[0] for model in models]
