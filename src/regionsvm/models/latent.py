"""The region-based latent SVM's score function (Eq. 1–6)."""

from dataclasses import dataclass, field

import numpy as np

from regionsvm.bags import Bags
from regionsvm.models.deviations import deviation_products, shares_of
from regionsvm.models.inference import Labelling, infer
from regionsvm.models.products import project

MAX_STATES = 32


@dataclass(frozen=True)
class Structure:
    """The model's form. The defaults are the paper's.

    Each state's weights are written as a shared part and a contrast, wₖ = s/√K + ρ Σⱼ codeₖⱼ dⱼ,
    and ½‖s‖² + ½ Σⱼ ‖dⱼ‖² is the regulariser.

    Attributes
    ----------
    n_states : K
    contrast : ρ. Below 1, the states' weights are drawn together.
    ground : "free" or "shared". With "free" the code is an orthonormal basis of the contrasts, so
        ρ = 1 regularises exactly as Eq. 7 does. With "shared" state 0 has no contrast of its own.
    deviations : s scores the bag's `whole`, and the contrasts see only how each region deviates
        from its image. See `regionsvm.models.deviations`.
    centred : s scores its input less the training mean, which changes only how the bias is
        regularised. See `WholeRows`.
    pairwise : λ, or None to learn it.
    pairwise_scale : what ψ is multiplied by while λ is learned, which scales λ's regulariser by
        its inverse square. None is one over the mean total edge weight of an image.
    figure_cost : what an image loses if none of its regions is in state 0, and in proportion
        where some are.
    """

    n_states: int = 2
    contrast: float = 1.0
    ground: str = "free"
    deviations: bool = False
    centred: bool = False
    pairwise: float | None = None
    pairwise_scale: float | None = None
    figure_cost: float = 0.0

    def __post_init__(self) -> None:
        for name, valid, rule in [
            ("n_states", self.n_states in range(1, MAX_STATES + 1), f"from 1 to {MAX_STATES}"),
            ("contrast", self.contrast > 0, "positive"),
            ("ground", self.ground in ("free", "shared"), "'free' or 'shared'"),
            ("pairwise", self.pairwise is None or self.pairwise <= 0, "None, or zero or less"),
            ("pairwise_scale", self.pairwise_scale is None or self.pairwise_scale > 0, "positive"),
            ("figure_cost", self.figure_cost >= 0, "zero or more"),
        ]:
            if not valid:
                raise ValueError(f"{name} must be {rule}, not {getattr(self, name)!r}.")

    def code(self) -> np.ndarray:
        """(K, K − 1): how much of each contrast each state has."""
        if self.ground == "shared":
            return self.contrast * np.eye(self.n_states)[:, 1:]
        states, j = np.arange(self.n_states)[:, None], np.arange(1, self.n_states)
        helmert = (j * (states == j) - (states < j)) / np.sqrt(j * (j + 1))
        return self.contrast * helmert

    def state_costs(self) -> np.ndarray:
        return self.figure_cost * (np.arange(self.n_states) > 0)


@dataclass(frozen=True)
class LatentModel:
    """f(X) = max over Z of Σᵢ (w_zᵢ·xᵢ − cost_zᵢ / N) + λψ(Z) + whole_weights·whole + bias.

    The last state is "figure".
    """

    weights: np.ndarray  # (n_states, n_features)
    state_costs: np.ndarray
    pairwise: float
    whole_weights: np.ndarray  # empty unless the xᵢ are deviations
    bias: float
    # By EM round: Eq. 7's objective, and the convex step's relative duality gap.
    history: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))

    def __post_init__(self) -> None:
        if not 1 <= len(self.weights) <= MAX_STATES:
            raise ValueError(f"A model has 1 to {MAX_STATES} states, not {len(self.weights)}.")

    def unary(self, bags: Bags) -> np.ndarray:
        return self.products(bags, self.weights) - region_costs(bags, self.state_costs)

    def products(self, bags: Bags, vectors: np.ndarray) -> np.ndarray:
        """Each xᵢ with each of `vectors`."""
        products = project(bags.features, bags.rows, vectors)
        if not len(self.whole_weights):
            return products
        return deviation_products(products, shares_of(bags), bags.sizes)

    def score(self, bags: Bags, unary: np.ndarray) -> tuple[np.ndarray, Labelling]:
        labelling = infer(bags, unary, self.pairwise)
        scores = labelling.unary + self.pairwise * labelling.cuts + self.bias
        if len(self.whole_weights):
            scores += project(bags.whole, np.arange(len(bags)), self.whole_weights[None])[:, 0]
        return scores, labelling


def region_costs(bags: Bags, state_costs: np.ndarray) -> np.ndarray | float:
    if not state_costs.any():
        return 0.0
    return np.repeat(state_costs / bags.sizes[:, None], bags.sizes, axis=0)
