"""The whole-image SVM and the two multiple-instance SVMs: one weight vector a class."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from regionsvm.bags import Bags
from regionsvm.models.base import Point, Prediction, State, pack_histories
from regionsvm.models.linear import (
    LinearModel,
    WholeRows,
    fit_instance_svm,
    fit_witness_svm,
    score_bags,
)
from regionsvm.models.products import project
from regionsvm.models.solver import Objective


@dataclass(frozen=True)
class _LinearLearner(Objective):
    seed: int = 0

    def search(
        self, bags: Bags, labels: np.ndarray, held_out: Bags, grid: list[Point]
    ) -> np.ndarray:
        paths = self._paths(bags, labels, grid)
        return np.array([self.predict(_state(path), held_out).scores for path in paths]).T

    def fit(self, bags: Bags, labels: np.ndarray, point: Point) -> State:
        return _state([path[0] for path in self._paths(bags, labels, [point])])

    def _paths(
        self, bags: Bags, labels: np.ndarray, grid: list[Point]
    ) -> Iterator[list[LinearModel]]:
        """For each class, a model a point."""
        raise NotImplementedError

    def predict(self, state: State, bags: Bags) -> Prediction:
        raise NotImplementedError


@dataclass(frozen=True)
class WholeImageLearner(_LinearLearner):
    centred: bool = False

    def _paths(
        self, bags: Bags, labels: np.ndarray, grid: list[Point]
    ) -> Iterator[list[LinearModel]]:
        points = [replace(self, **point) for point in grid]
        wholes = {c: WholeRows.of(bags.whole, c) for c in {point.centred for point in points}}
        for signs in labels.T:
            fit = {centred: whole.fitter(signs, self.seed) for centred, whole in wholes.items()}
            yield [fit[point.centred](point) for point in points]

    def predict(self, state: State, bags: Bags) -> Prediction:
        products = project(bags.whole, np.arange(len(bags)), state["weights"])
        return Prediction(products + state["biases"])


@dataclass(frozen=True)
class InstanceLearner(_LinearLearner):
    rounds: int = 4
    _train = staticmethod(fit_instance_svm)

    def _paths(
        self, bags: Bags, labels: np.ndarray, grid: list[Point]
    ) -> Iterator[list[LinearModel]]:
        points = [replace(self, **point) for point in grid]
        for signs in labels.T:
            used = signs != 0
            yield [self._train(bags[used], signs[used], p, p.rounds, self.seed) for p in points]

    def predict(self, state: State, bags: Bags) -> Prediction:
        scores, evidence = score_bags(bags, state["weights"], state["biases"])
        # The model holds that an image with the object has at least one positive region.
        best = evidence == np.repeat(scores, bags.sizes, axis=0)
        return Prediction(scores, evidence.astype(np.float32), best | (evidence > 0))


@dataclass(frozen=True)
class WitnessLearner(InstanceLearner):
    rounds: int = 20
    _train = staticmethod(fit_witness_svm)


def _state(models: list[LinearModel]) -> State:
    return {
        "weights": np.array([model.weights for model in models]),
        "biases": np.array([model.bias for model in models]),
        **pack_histories([model.history for model in models]),
    }
