"""From pooled sums to the vectors that models see.

Each normalisation maps (regions, whole), of shapes (n, d) and (d,), to such a pair.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any

import numpy as np
from annotated_types import Gt, Interval

from regionsvm.errors import UserError

type Pair = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class RegionRoot:
    """The paper's square root of each histogram, scaled so that the whole image has unit norm."""

    def apply(self, regions: np.ndarray, whole: np.ndarray) -> Pair:
        return Linear().apply(_root(regions), _root(whole))


@dataclass(frozen=True)
class SharedRoot:
    """The whole image's square root, shared out so that the regions add up to it.

    A count is divided by √(the image's count of that word). Signed features can cancel and make
    that divisor vanish, so they are divided by √Σᵢ|xᵢ|, and what then remains of the image's
    value is shared in proportion to |xᵢ|. For counts nothing remains.

    Parameters
    ----------
    block : int or None
        Gives each run of this many of the image's features the same norm. For a Fisher vector,
        with one run per component, this is known as intra-normalisation.
    """

    block: Annotated[int, Interval(ge=1, le=65_536)] | None = None

    def apply(self, regions: np.ndarray, whole: np.ndarray) -> Pair:
        sizes, whole = np.abs(regions), _root(whole)
        totals = _or_one(sizes.sum(axis=0))
        shared = regions / np.sqrt(totals)
        shared += sizes * ((whole - shared.sum(axis=0)) / totals)
        if self.block:
            if len(whole) % self.block:
                raise UserError(f"normalisation.block must divide the {len(whole)} features.")
            lengths = norms(whole.reshape(-1, self.block)).repeat(self.block)
            shared, whole = shared / lengths, whole / lengths
        return Linear().apply(shared, whole)


@dataclass(frozen=True)
class Linear:
    """Scales all regions by one factor, which gives the whole image unit norm."""

    def apply(self, regions: np.ndarray, whole: np.ndarray) -> Pair:
        norm = norms(whole)
        return regions / norm, whole / norm


@dataclass(frozen=True)
class Frequencies:
    """Each histogram divided by its own total."""

    def apply(self, regions: np.ndarray, whole: np.ndarray) -> Pair:
        return _frequencies(regions), _frequencies(whole)


@dataclass(frozen=True)
class Counts:
    """Leaves the pooled sums as they are."""

    def apply(self, regions: np.ndarray, whole: np.ndarray) -> Pair:
        return regions, whole


@dataclass(frozen=True)
class Chi2Map:
    """Vedaldi and Zisserman's explicit map of the additive χ² kernel.

    Regions take their share of the image's values for each word, so they add up to the image.

    Parameters
    ----------
    steps : int
        Each word becomes 2 × steps − 1 values.
    """

    steps: Annotated[int, Interval(ge=1, le=3)] = 2

    def apply(self, regions: np.ndarray, whole: np.ndarray) -> Pair:
        from sklearn.kernel_approximation import AdditiveChi2Sampler

        sampler = AdditiveChi2Sampler(sample_steps=self.steps)
        mapped = sampler.transform(_frequencies(whole)[None])[0]
        shares = np.tile(regions / _or_one(whole), 2 * self.steps - 1)
        return Linear().apply(shares * mapped, mapped)


@dataclass(frozen=True)
class RbfMap:
    """Random Fourier features of exp(−gamma ‖x − y‖²) on square-rooted vectors of unit norm.

    The regions do not add up to the image here, so the latent SVM wants `deviations: true`.

    Parameters
    ----------
    components : int
        The number of random features.
    gamma : float
        The kernel's inverse squared width.
    seed : int
        Decides the random features.
    """

    components: Annotated[int, Interval(ge=1, le=65_536)] = 4000
    gamma: Annotated[float, Gt(0)] = 0.5
    seed: int = 0

    def apply(self, regions: np.ndarray, whole: np.ndarray) -> Pair:
        rows = _root(np.vstack([regions, whole]))
        mapped = _rbf_sampler(self, len(whole)).transform(rows / norms(rows))
        return mapped[:-1] / len(regions), mapped[-1]


@lru_cache(4)
def _rbf_sampler(settings: RbfMap, n_features: int) -> Any:
    from sklearn.kernel_approximation import RBFSampler

    sampler = RBFSampler(
        gamma=settings.gamma, n_components=settings.components, random_state=settings.seed
    )
    return sampler.fit(np.zeros((1, n_features), np.float32))


def norms(rows: np.ndarray) -> np.ndarray:
    """Euclidean norms along the last axis, ready to divide by."""
    return _or_one(np.sqrt(np.square(rows).sum(axis=-1, keepdims=True)))


def _root(values: np.ndarray) -> np.ndarray:
    return np.copysign(np.sqrt(np.abs(values)), values)


def _frequencies(rows: np.ndarray) -> np.ndarray:
    return rows / _or_one(np.abs(rows).sum(axis=-1, keepdims=True))


def _or_one(divisors: np.ndarray) -> np.ndarray:
    return divisors + (divisors == 0)
