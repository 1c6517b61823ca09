"""The latent SVM from end to end: start from the whole-image SVM, train, and explain."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from regionsvm.bags import Bags
from regionsvm.models.inference import infer
from regionsvm.models.latent import LatentModel, Structure
from regionsvm.models.latent_training import LatentTrainer, shared_part
from regionsvm.models.solver import Objective
from regionsvm.models.starts import Starts

NEGATIVES_TO_COMPARE = 200
Fit = Callable[[str, Structure, Objective, int | None], LatentModel]


class RegionProblem:
    """Training bags, with the work on them that all classes and settings share."""

    def __init__(self, bags: Bags, seed: int) -> None:
        self.bags, self.seed, self.starts = bags, seed, Starts(bags)
        if bags[:1].whole.shape[1] < bags.n_features:
            raise ValueError("`whole` must begin with the same features as the instances.")
        self.shared = cache(partial(shared_part, bags))

    def fitter(self, signs: np.ndarray) -> Fit:
        """A function that fits this class, each time from the constraints that it last found."""
        baseline = cache(lambda centred: self.shared(True, 1, centred).fitter(signs, self.seed))
        trainer = LatentTrainer(self.bags, signs, self.seed)

        def fit(
            start: str, structure: Structure, objective: Objective, rounds: int | None
        ) -> LatentModel:
            n_states, centred = structure.n_states, structure.centred
            states = self.starts.states(start, lambda: baseline(centred)(objective), n_states)
            shared = self.shared(structure.deviations, n_states, centred)
            model = trainer.fit(states, shared, structure, objective, rounds)
            return _figure_last(model, self.bags, signs, structure)

        return fit


def _figure_last(
    model: LatentModel, bags: Bags, signs: np.ndarray, structure: Structure
) -> LatentModel:
    """States are interchangeable, so name "figure" the one that carries the evidence: the one
    whose regions in the positives most outscore the regions of negatives."""

    def best(images: Bags) -> tuple[np.ndarray, np.ndarray]:
        unary = model.unary(images)
        states = infer(images, unary, model.pairwise).states
        return states, unary[np.arange(len(states)), states] + _shared_scores(model, images)

    states, scores = best(bags[signs > 0])
    usual = best(bags[signs < 0][:NEGATIVES_TO_COMPARE])[1].mean()
    evidence = np.bincount(states, scores - usual, structure.n_states)
    if structure.ground == "shared" or structure.figure_cost:
        evidence[0] = -np.inf
    order = np.argsort(evidence)
    return replace(model, weights=model.weights[order], state_costs=model.state_costs[order])


def _shared_scores(model: LatentModel, bags: Bags) -> np.ndarray | float:
    if not len(model.whole_weights):
        return 0.0
    return model.products(bags, model.whole_weights[None, : bags.n_features])[:, 0]


def explain(model: LatentModel, bags: Bags) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Bag scores, what each region would add as figure, and which regions are figure."""
    unary = model.unary(bags)
    scores, labelling = model.score(bags, unary)
    evidence = unary[:, -1] + _shared_scores(model, bags)
    return scores, evidence, labelling.states == unary.shape[1] - 1
