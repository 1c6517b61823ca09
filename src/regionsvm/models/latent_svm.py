"""The region-based latent SVM of Yakhnenko, Verbeek and Schmid, from its options to its masks.

`latent_model.py` has the score function, and `latent_training.py` the training from one start.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property, partial
from typing import Annotated, Literal

import numpy as np
from annotated_types import MinLen

from regionsvm.bags import Bags, offsets_of
from regionsvm.errors import UserError
from regionsvm.models.base import Point, Prediction, Rounds, State, pack_histories
from regionsvm.models.inference import infer
from regionsvm.models.latent_model import LatentModel, Regions, Structure
from regionsvm.models.latent_training import LatentTrainer, shared_part
from regionsvm.models.linear_svm import LinearModel, instance_moments
from regionsvm.models.rows import project
from regionsvm.models.solver import SvmLearner

Start = Literal["baseline", "above_mean", "strongest", "centre", "first"]
FIGURE_SHARE = 0.36  # the central 3×3 cells of 5×5
NEGATIVES_TO_COMPARE = 200
_ARRAYS = ("weights", "state_costs", "pairwise", "whole_weights", "bias")


@dataclass(frozen=True)
class LatentLearner(Structure, SvmLearner):
    """An SVM in which each region has a hidden state. Each class has one model for each start.

    Parameters
    ----------
    starts : sequence of {"above_mean", "baseline", "strongest", "centre", "first"}
        Which instances are figure at first. The scores of several starts are averaged, and the
        states are those of the first. "above_mean" takes those that a linear SVM on whole bags
        scores above their bag's mean, "baseline" those that it scores above zero, and "strongest"
        its best 36%. "centre" takes the 36% most central in the graph, and "first" the first 36%.
    rounds : int or None
        The limit on the rounds of EM. Training stops sooner when a round gains less than `tol`.
    """

    starts: Annotated[Sequence[Start], MinLen(1)] = ("above_mean",)
    rounds: Rounds | None = None

    def search(
        self, bags: Bags, labels: np.ndarray, held_out: Bags, grid: list[Point]
    ) -> np.ndarray:
        regions = Regions(held_out)
        scores = [
            [np.mean(_scores(models, regions), axis=0) for models in path]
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
        """A region's evidence is what it would add to the score as figure."""
        regions, explained = Regions(bags), []
        for first, *others in models_of(state):
            unary = first.unary(regions)
            scores, labelling = first.score(regions, unary)
            scores = np.mean([scores, *_scores(others, regions)], axis=0)
            evidence = unary[:, -1] + first.shared_scores(regions)
            explained.append((scores, evidence, labelling.states == unary.shape[1] - 1))
        scores, evidence, figure = (np.column_stack(part) for part in zip(*explained, strict=True))
        return Prediction(scores, evidence.astype(np.float32), figure)

    def _paths(
        self, bags: Bags, labels: np.ndarray, grid: list[Point]
    ) -> Iterator[list[list[LatentModel]]]:
        """For each class and each point, the model from each start."""
        problem, points = _Problem(bags), [replace(self, **point) for point in grid]
        for signs in labels.T:
            fit = problem.fitter(signs, self.random_state)
            yield [[fit(point, start) for start in point.starts] for point in points]


def models_of(state: State) -> Iterator[list[LatentModel]]:
    """For each class, the model from each start."""
    for arrays in zip(*(state[name] for name in _ARRAYS), strict=True):
        yield [LatentModel(*model) for model in zip(*arrays, strict=True)]


def _scores(models: list[LatentModel], regions: Regions) -> list[np.ndarray]:
    return [model.score(regions, model.unary(regions))[0] for model in models]


class _Problem:
    """Training bags, with the work on them that all classes and points share."""

    def __init__(self, bags: Bags) -> None:
        if bags[:1].whole.shape[1] < bags.n_features:
            raise UserError("`whole` must begin with the same features as the instances.")
        self.bags, self.regions, self.starts = bags, Regions(bags), Starts(bags)
        self.shared = cache(partial(shared_part, bags))

    def fitter(self, signs: np.ndarray, seed: int) -> Callable[[LatentLearner, str], LatentModel]:
        """A function that fits this class, each time from the constraints that it last found."""
        baseline = cache(lambda centred: self.shared(True, 1, centred).fitter(signs, seed))
        moments = cache(partial(self._moments, signs))
        trainer = LatentTrainer(self.regions, signs, seed)

        def fit(point: LatentLearner, start: str) -> LatentModel:
            structure = Structure(*(getattr(point, field.name) for field in fields(Structure)))
            objective = point.objective(moments)
            n_states, centred = point.n_states, point.centred
            states = self.starts.states(start, lambda: baseline(centred)(objective), n_states)
            shared = self.shared(point.deviations, n_states, centred)
            model = trainer.fit(states, shared, structure, objective, point.rounds)
            return _figure_last(model, self.bags, signs, structure)

        return fit

    def _moments(self, signs: np.ndarray) -> tuple[np.ndarray, float]:
        """The mean and variance of a bag's sum, apart from what its size explains.

        Instances that cancel each other count as independent, since a labelling can part them.
        """
        mean, variance = instance_moments(self.bags, signs)
        size = np.average(self.bags.sizes, weights=abs(signs))
        residuals = self.shared(False, 1, False).rows - np.outer(self.bags.sizes, mean)
        together = np.average(np.square(residuals).sum(axis=1), weights=abs(signs))
        return size * mean, float(max(together, size * variance))


def _figure_last(
    model: LatentModel, bags: Bags, signs: np.ndarray, structure: Structure
) -> LatentModel:
    """Order the interchangeable states so that the last, "figure", carries the evidence.

    That is the state whose regions in the positives most outscore the regions of the negatives.
    """

    def best(images: Bags) -> tuple[np.ndarray, np.ndarray]:
        regions = Regions(images)
        unary = model.unary(regions)
        states = infer(images, unary, model.pairwise).states
        return states, unary[np.arange(len(states)), states] + model.shared_scores(regions)

    states, scores = best(bags[signs > 0])
    usual = best(bags[signs < 0][:NEGATIVES_TO_COMPARE])[1].mean()
    evidence = np.bincount(states, scores - usual, structure.n_states)
    if structure.ground == "shared" or structure.figure_cost:
        evidence[0] = -np.inf
    order = np.argsort(evidence)
    return replace(model, weights=model.weights[order], state_costs=model.state_costs[order])


class Starts:
    """The states that EM starts from. The problem is not convex, so they decide the result.

    Each start orders an image's regions and calls the top ones figure. With more than two states,
    the order is cut into equal parts. "baseline" is the paper's. It gives each region an equal
    share of the bias, since with all of the bias nearly every region would be ground.
    """

    def __init__(self, bags: Bags) -> None:
        self.bags = bags
        self.owners = np.repeat(np.arange(len(bags)), bags.sizes)
        self.first = offsets_of(bags.sizes)[:-1]

    def states(self, start: str, baseline: Callable[[], LinearModel], n_states: int) -> np.ndarray:
        values = self._values(start, baseline)
        if n_states != 2:
            return (n_states - 1 - np.floor(self._share_above(values) * n_states)).astype(np.int8)
        if start in ("baseline", "above_mean"):
            return (values > 0).astype(np.int8)
        return (self._share_above(values) < FIGURE_SHARE).astype(np.int8)

    def _values(self, start: str, fit_baseline: Callable[[], LinearModel]) -> np.ndarray:
        bags = self.bags
        if start == "centre":
            return self._centrality
        if start == "first":
            side = np.sqrt(bags.sizes).round()[self.owners]
            return -((np.arange(len(self.owners)) - self.first[self.owners]) // side)
        baseline = fit_baseline()
        scores = project(bags.features, bags.rows, baseline.weights[None, : bags.n_features])[:, 0]
        if start == "baseline":
            return scores + (baseline.bias / bags.sizes)[self.owners]
        return scores - (np.add.reduceat(scores, self.first) / bags.sizes)[self.owners]

    def _share_above(self, values: np.ndarray) -> np.ndarray:
        """The share of its image's regions with a higher value than each region."""
        order = np.lexsort((-values, self.owners))
        new = np.append(True, np.diff(values[order]) != 0)
        new[self.first] = True
        above = np.empty(len(values))
        above[order] = np.maximum.accumulate(np.arange(len(values)) * new) - self.first[self.owners]
        return above / self.bags.sizes[self.owners]

    @cached_property
    def _centrality(self) -> np.ndarray:
        """The number of walks from each region, long enough to reach the image's border."""
        edges, _, offsets = self.bags.graph()
        if not len(edges) and self.bags.sizes.max() > 1:
            raise UserError("The start 'centre' needs bags with edges.")
        ends, other_ends = (edges + np.repeat(self.first, np.diff(offsets))[:, None]).T.copy()
        walks = np.ones(len(self.owners))
        for _ in range(int(np.sqrt(self.bags.sizes.max()))):
            forwards = np.bincount(ends, walks[other_ends], len(walks))
            walks += forwards + np.bincount(other_ends, walks[ends], len(walks))
        return walks.astype(np.float32)  # so that mirrored regions tie
