"""The score function of the region-based latent SVM (Eq. 1–6).

Each state's weights are written as a shared part and a contrast, wₖ = s/√K + ρ Σⱼ codeₖⱼ dⱼ, and
½‖s‖² + ½ Σⱼ ‖dⱼ‖² is the regulariser. The paper's code is an orthonormal basis of the contrasts,
so that ρ = 1 regularises exactly as Eq. 7 does.

The contrasts may see each region as a *deviation* from its image, xᵢ − shareᵢ × S, with S = Σⱼ xⱼ
and shareᵢ = xᵢ·S / ‖S‖². That is the part of xᵢ orthogonal to S. An image's deviations add up to
zero, so what speaks for a class throughout an image, such as its scene, cannot make all of it
figure. They are linear in the regions and are never formed, so sparse features stay sparse.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Ge, Interval, Le

from regionsvm.bags import Bags, offsets_of
from regionsvm.compiled import compiled, row_add, row_dot, rows_of
from regionsvm.models.base import Positive
from regionsvm.models.inference import Labelling, infer
from regionsvm.models.rows import project

MAX_STATES = 32


@dataclass(frozen=True)
class Structure:
    """The model's form. The defaults are the paper's.

    Parameters
    ----------
    n_states : int
        K, the number of hidden states. Inference is exact for two.
    contrast : float
        ρ. Below 1 the states' weights are drawn together, and above 1 they differ more freely.
    ground : {"free", "shared"}
        With "shared", state 0 has only the weights that all states share.
    deviations : bool
        Whether the shared weights score the bag's `whole`, while the states see only how each
        instance deviates from its bag.
    centred : bool
        Whether to take the mean bag off first, which changes only how the bias is regularised.
    pairwise : float or None
        λ ≤ 0, the weight of an edge between unequal states. None learns it.
    pairwise_scale : float or None
        The factor on ψ while λ is learned, which scales λ's regulariser by its inverse square.
        None is one over the mean total edge weight of a bag.
    figure_cost : float
        What a bag loses if none of its instances is in state 0, and in proportion where some are.
    """

    n_states: Annotated[int, Interval(ge=1, le=MAX_STATES)] = 2
    contrast: Positive = 1.0
    ground: Literal["free", "shared"] = "free"
    deviations: bool = False
    centred: bool = False
    pairwise: Annotated[float, Le(0)] | None = None
    pairwise_scale: Positive | None = None
    figure_cost: Annotated[float, Ge(0)] = 0.0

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
class Regions:
    """Bags, with what all classes derive from them.

    It lives for one fit or one prediction, because users may edit their features between two.
    """

    bags: Bags

    @cached_property
    def whole(self) -> np.ndarray:
        return self.bags.whole

    @cached_property
    def shares(self) -> np.ndarray:
        """(n_regions, 1). An image's shares add up to one, or to zero if it is blank."""
        bags, shares = self.bags, np.zeros(self.bags.sizes.sum())
        _shares(rows_of(bags.features), bags.starts, bags.stops, bags.n_features, shares)
        return shares[:, None]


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

    def unary(self, regions: Regions) -> np.ndarray:
        return self._products(regions, self.weights) - region_costs(regions.bags, self.state_costs)

    def score(self, regions: Regions, unary: np.ndarray) -> tuple[np.ndarray, Labelling]:
        """Eq. 6: each image's score, and the states that reach it."""
        labelling = infer(regions.bags, unary, self.pairwise)
        scores = labelling.unary + self.pairwise * labelling.cuts + self.bias
        if len(self.whole_weights):
            scores += project(regions.whole, np.arange(len(scores)), self.whole_weights[None])[:, 0]
        return scores, labelling

    def shared_scores(self, regions: Regions) -> np.ndarray | float:
        """Each region's score under the whole image's weights, which `unary` leaves out."""
        if not len(self.whole_weights):
            return 0.0
        return self._products(regions, self.whole_weights[None, : regions.bags.n_features])[:, 0]

    def _products(self, regions: Regions, vectors: np.ndarray) -> np.ndarray:
        """The product of each xᵢ with each of `vectors`."""
        bags = regions.bags
        products = project(bags.features, bags.rows, vectors)
        if not len(self.whole_weights):
            return products
        return deviation_products(products, regions.shares, bags.sizes)


def region_costs(bags: Bags, state_costs: np.ndarray) -> np.ndarray | float:
    if not state_costs.any():
        return 0.0
    return np.repeat(state_costs / bags.sizes[:, None], bags.sizes, axis=0)


def deviation_products(products: np.ndarray, shares: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Turn the regions' products with some vectors into those of their deviations."""
    return products - shares * _image_totals(products, sizes)


def region_factors(factors: np.ndarray, shares: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Turn the factors in a sum of deviations into those of the regions in the same sum."""
    return factors - _image_totals(factors * shares, sizes)


def _image_totals(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.add.reduceat(values, offsets_of(sizes)[:-1]).repeat(sizes, axis=0)


@compiled
def _shares(
    matrix: Any, starts: np.ndarray, stops: np.ndarray, width: int, shares: np.ndarray
) -> None:
    done = 0
    for bag in range(len(starts)):
        total, size = np.zeros(width, np.float32), stops[bag] - starts[bag]
        for i in range(size):
            row_add(matrix, starts[bag] + i, 1.0, total)
        square = 0.0
        for i in range(size):
            shares[done + i] = row_dot(matrix, starts[bag] + i, total)
            square += shares[done + i]
        for i in range(size):
            shares[done + i] = shares[done + i] / square if square > 0 else 0.0
        done += size
