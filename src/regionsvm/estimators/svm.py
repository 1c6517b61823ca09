"""The region-based latent SVM and Andrews' two multiple-instance SVMs."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from regionsvm.estimators.base import BagClassifier
from regionsvm.models.latent import Structure
from regionsvm.models.linear import LinearModel, fit_instance_svm, fit_witness_svm, score_bags
from regionsvm.models.region_svm import RegionProblem, explain
from regionsvm.models.solver import Objective


class _SVM(BagClassifier):
    def _objective(self) -> Objective:
        return Objective(self.C, self.loss, self.positive_weight, self.intercept_scaling, self.tol)

    def _keep_history(self, history: np.ndarray) -> None:
        self.objective_history_ = history[:, 0]
        self.duality_gap_ = float(history[-1, 1])
        self.n_iter_ = len(history)


class RegionLatentSVM(_SVM):
    """Yakhnenko, Verbeek and Schmid's SVM, in which each region has a hidden state.

    A bag scores max over states Z of Σᵢ w_zᵢ·xᵢ + λ Σ₍ᵢ,ⱼ₎ pᵢⱼ [zᵢ ≠ zⱼ] + b. Scale the features
    so that a bag's instances add up to about unit norm.

    Parameters
    ----------
    C, loss, positive_weight : the weight and kind ("hinge" or "squared_hinge") of Eq. 7's loss,
        and a factor on it for positive bags
    n_states : K. Inference is exact for two.
    pairwise : λ ≤ 0, or None to learn it
    contrast, ground, deviations, centred, figure_cost : see `regionsvm.models.latent.Structure`
    start : see `regionsvm.models.starts.Starts`
    intercept_scaling : the constant feature that carries the bias; 0 for no bias
    tol : the relative duality gap, and gain of an EM round, at which to stop
    max_rounds : stop after that many EM rounds. None runs to convergence.
    random_state : seeds the order in which the solver visits bags

    Attributes
    ----------
    coef_ : (n_states, n_features). The last state is "figure".
    intercept_, pairwise_ : b and λ
    objective_history_ : Eq. 7 after each EM round; the model is that of the lowest
    duality_gap_ : of the last convex step, relative, over all labellings of the negatives

    Examples
    --------
    >>> bags = [[[1, 0], [0, 1]], [[1, 0], [1, 0]], [[0, 1], [0, 1]], [[0, 1]]]
    >>> RegionLatentSVM(C=10).fit(bags, ["cat", "cat", "bare", "bare"]).predict([[[1, 0]]]).tolist()
    ['cat']
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        loss: str = "squared_hinge",
        positive_weight: float = 1.0,
        n_states: int = 2,
        pairwise: float | None = None,
        contrast: float = 1.0,
        ground: str = "free",
        deviations: bool = False,
        figure_cost: float = 0.0,
        centred: bool = False,
        start: str = "above_mean",
        intercept_scaling: float = 1.0,
        tol: float = 0.01,
        max_rounds: int | None = None,
        random_state: int = 0,
    ) -> None:
        self.C = C
        self.loss = loss
        self.positive_weight = positive_weight
        self.n_states = n_states
        self.pairwise = pairwise
        self.contrast = contrast
        self.ground = ground
        self.deviations = deviations
        self.figure_cost = figure_cost
        self.centred = centred
        self.start = start
        self.intercept_scaling = intercept_scaling
        self.tol = tol
        self.max_rounds = max_rounds
        self.random_state = random_state

    def fit(self, bags: Any, y: Any) -> Self:
        bags, signs = self._training_data(bags, y)
        structure = Structure(
            self.n_states,
            self.contrast,
            self.ground,
            self.deviations,
            centred=self.centred,
            pairwise=self.pairwise,
            figure_cost=self.figure_cost,
        )
        fit = RegionProblem(bags, self.random_state).fitter(signs)
        self.model_ = model = fit(self.start, structure, self._objective(), self.max_rounds)
        self.coef_, self.intercept_, self.pairwise_ = model.weights, model.bias, model.pairwise
        self._keep_history(model.history)
        return self

    def decision_function(self, bags: Any) -> np.ndarray:
        bags = self._new_bags(bags)
        return self.model_.score(bags, self.model_.unary(bags))[0]

    def region_labels(self, bags: Any) -> list[np.ndarray]:
        """The best states Z, one array a bag. With two states, 1 is figure and 0 ground."""
        bags = self._new_bags(bags)
        return bags.split(self.model_.score(bags, self.model_.unary(bags))[1].states)

    def instance_scores(self, bags: Any) -> list[np.ndarray]:
        """What each instance adds to the score as figure, one array a bag."""
        bags = self._new_bags(bags)
        return bags.split(explain(self.model_, bags)[1])


class _InstanceLevelSVM(_SVM):
    _train: Callable[..., LinearModel]

    def __init__(
        self,
        C: float = 1.0,
        *,
        loss: str = "hinge",
        positive_weight: float = 1.0,
        intercept_scaling: float = 1.0,
        tol: float = 0.01,
        max_rounds: int = 20,
        random_state: int = 0,
    ) -> None:
        self.C = C
        self.loss = loss
        self.positive_weight = positive_weight
        self.intercept_scaling = intercept_scaling
        self.tol = tol
        self.max_rounds = max_rounds
        self.random_state = random_state

    def fit(self, bags: Any, y: Any) -> Self:
        bags, signs = self._training_data(bags, y)
        if self.max_rounds < 1:
            raise ValueError(f"max_rounds must be 1 or more, not {self.max_rounds!r}.")
        model = self._train(bags, signs, self._objective(), self.max_rounds, self.random_state)
        self.coef_, self.intercept_ = model.weights, model.bias
        self._keep_history(model.history)
        return self

    def decision_function(self, bags: Any) -> np.ndarray:
        """The score of each bag's best instance."""
        return score_bags(self._new_bags(bags), self.coef_[None], self.intercept_)[0][:, 0]

    def instance_scores(self, bags: Any) -> list[np.ndarray]:
        bags = self._new_bags(bags)
        return bags.split(score_bags(bags, self.coef_[None], self.intercept_)[1][:, 0])


class InstanceSVM(_InstanceLevelSVM):
    """Andrews' mi-SVM: impute a label for each instance of the positive bags, and refit.

    It stops when no label changes, or after `max_rounds` fits. The other parameters are those of
    `RegionLatentSVM`, and `coef_` has shape (n_features,).
    """

    _train = staticmethod(fit_instance_svm)


class WitnessSVM(_InstanceLevelSVM):
    """Andrews' MI-SVM: the best instance stands for each positive bag.

    It stops when no witness changes, or after `max_rounds` fits. The other parameters are those
    of `RegionLatentSVM`, and `coef_` has shape (n_features,).
    """

    _train = staticmethod(fit_witness_svm)
