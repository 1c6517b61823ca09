"""The latent SVM from end to end: start from the whole-image SVM, train, and explain."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from regionsvm.bags import Bags
from regionsvm.models.inference import infer
from regionsvm.models.latent import LatentModel, Structure
from regionsvm.models.latent_training import LatentTrainer, SharedPart
from regionsvm.models.linear import RowSVM
from regionsvm.models.products import project
from regionsvm.models.solver import Objective
from regionsvm.models.starts import Starts

Fit = Callable[[str, Structure, Objective, int | None], LatentModel]


class RegionProblem:
    """Training bags, with the work on them that all classes and settings share."""

    def __init__(self, bags: Bags, seed: int) -> None:
        self.bags, self.seed, self.whole, self.starts = bags, seed, bags.whole, Starts(bags)
        if self.whole.shape[1] < bags.n_features:
            raise ValueError("`whole` must begin with the same features as the instances.")
        self.shared = cache(lambda source, n_states: SharedPart.of(bags, source, n_states))

    def fitter(self, signs: np.ndarray) -> Fit:
        """A function that fits this class, each time from the constraints that it last found."""
        used = np.flatnonzero(signs)
        whole_image = RowSVM(self.whole, used, self.seed)
        baseline = cache(lambda objective: whole_image.fit(signs[used], objective))
        trainer = LatentTrainer(self.bags, signs, self.seed)

        def fit(
            start: str, structure: Structure, objective: Objective, rounds: int | None
        ) -> LatentModel:
            states = self.starts.states(start, baseline(objective), structure.n_states)
            shared = self.shared(structure.shared_input, structure.n_states)
            model = trainer.fit(states, shared, structure, objective, rounds)
            return _figure_last(model, self.bags[signs > 0], structure)

        return fit


def _figure_last(model: LatentModel, positives: Bags, structure: Structure) -> LatentModel:
    """States are interchangeable, so name "figure" the one that adds most to the positives."""
    unary = model.unary(positives)
    states = infer(positives, unary, model.pairwise).states
    added = unary[np.arange(len(states)), states] + _shared_scores(model, positives)
    evidence = np.bincount(states, added, structure.n_states)
    if structure.ground == "shared" or structure.figure_cost:
        evidence[0] = -np.inf
    order = np.argsort(evidence)
    return replace(model, weights=model.weights[order], state_costs=model.state_costs[order])


def _shared_scores(model: LatentModel, bags: Bags) -> np.ndarray | float:
    if not len(model.whole_weights):
        return 0.0
    return project(bags.features, bags.rows, model.whole_weights[None, : bags.n_features])[:, 0]


def explain(models: Sequence[LatentModel], bags: Bags) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean of several models: bag scores, each region's evidence, and the figure mask."""
    scores, evidence, margins = [], [], []
    for model in models:
        unary = model.unary(bags)
        scores.append(model.score(bags, unary)[0])
        evidence.append(unary[:, -1] + _shared_scores(model, bags))
        margins.append(unary[:, -1] - unary[:, :-1].max(axis=1, initial=-1e9))
    margin = np.mean(margins, axis=0)
    pairwise = float(np.mean([model.pairwise for model in models]))
    figure = infer(bags, np.column_stack([np.zeros_like(margin), margin]), pairwise).states > 0
    return np.mean(scores, axis=0), np.mean(evidence, axis=0), figure
