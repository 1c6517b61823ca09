"""Fisher vectors (Perronnin, Sánchez and Mensink, 2010), before their normalisation."""

import warnings
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Interval

from regionsvm.compiled import compiled
from regionsvm.features.patches import Patches
from regionsvm.features.words import k_means, principal_axes
from regionsvm.regions.geometry import Geometry

NEGLIGIBLE = np.float32(np.log(1e-3))  # a component this much less likely than the best is skipped
BLOCK = 1024


@dataclass(frozen=True)
class Fisher:
    """Gradients of the descriptors' likelihood under a diagonal Gaussian mixture.

    Parameters
    ----------
    components : int
        The number of Gaussians.
    dimensions : int
        PCA first reduces the descriptors to this length.
    position : bool
        Whether to append each patch's x and y to its descriptor.
    iterations : int
        The greatest number of rounds of expectation-maximisation.
    seed : int
        Decides where the mixture starts.
    """

    components: Annotated[int, Interval(ge=1, le=1024)] = 64
    dimensions: Annotated[int, Interval(ge=1, le=512)] = 62
    position: bool = True
    iterations: Annotated[int, Interval(ge=1, le=1000)] = 15
    seed: int = 0

    def fit(self, sample: Patches) -> dict[str, np.ndarray]:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.mixture import GaussianMixture

        descriptors = sample.descriptors.astype(np.float32)
        spread = np.sqrt(descriptors.var(axis=0, dtype=float).sum()) or 1.0
        axes = (principal_axes(descriptors, self.dimensions) / spread).astype(np.float32)
        vocabulary = {"axes": axes, "centre": descriptors.mean(axis=0) @ axes}
        points = self._reduced(vocabulary, sample)
        start = k_means(np.rint(points * 512), self.components, 5, self.seed) / 512
        mixture = GaussianMixture(
            self.components,
            covariance_type="diag",
            reg_covar=1e-4,
            max_iter=self.iterations,
            init_params="random_from_data",
            means_init=start,
            precisions_init=np.tile(2 / (points.var(axis=0) + 1e-4), (self.components, 1)),
            random_state=self.seed,
        )
        # The iterations are a budget, so reaching their end is no cause for a warning.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            mixture.fit(np.resize(points, (max(len(points), self.components), points.shape[1])))
        return vocabulary | {
            "priors": mixture.weights_.astype(np.float32),
            "means": mixture.means_.astype(np.float32),
            "deviations": np.sqrt(mixture.covariances_).astype(np.float32),
        }

    def pool(
        self, vocabulary: dict[str, np.ndarray], patches: Patches, geometry: Geometry
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each region's and the image's gradients, as (component, mean or deviation, dimension)."""
        priors, means = vocabulary["priors"], vocabulary["means"]
        inverse = 1 / vocabulary["deviations"]
        points = self._reduced(vocabulary, patches)
        regions, members = geometry.members(patches.points)
        # Patches in the same set of regions are summed once, in one "cell".
        inside = np.zeros((len(points), len(geometry)), bool)
        inside[members, regions] = True
        packed = np.packbits(inside, axis=1)
        keys = packed.view(f"S{packed.shape[1]}")[:, 0]
        _, examples, cells = np.unique(keys, return_index=True, return_inverse=True)

        weights = np.hstack([means * inverse**2, -(inverse**2) / 2]).T
        offsets = np.log(priors) + (np.log(inverse) - (means * inverse) ** 2 / 2).sum(axis=1)
        sums = np.zeros((len(examples), len(priors), 2, points.shape[1]), np.float32)
        for start in range(0, len(points), BLOCK):
            block = points[start : start + BLOCK]
            likelihoods = _with_squares(block) @ weights
            _accumulate(block, likelihoods, offsets, cells[start:], means, inverse, sums)
        scale = 1 / (max(len(points), 1) * np.sqrt(np.outer(priors, np.array([1, 2], np.float32))))
        vectors = (sums * scale[:, :, None]).reshape(len(sums), 2 * means.size)
        return inside[examples].T.astype(np.float32) @ vectors, vectors.sum(axis=0)

    def _reduced(self, vocabulary: dict[str, np.ndarray], patches: Patches) -> np.ndarray:
        axes, centre = vocabulary["axes"], vocabulary["centre"]
        points = np.empty((len(patches.points), len(centre) + 2 * self.position), np.float32)
        descriptors = patches.descriptors.astype(np.float32, copy=False)
        np.matmul(descriptors, axes, out=points[:, : len(centre)])
        if self.position:
            points[:, -2:], centre = patches.points, np.array([*centre, 0.5, 0.5], np.float32)
        points -= centre
        return points


@compiled
def _with_squares(points: np.ndarray) -> np.ndarray:
    both = np.empty((len(points), 2, points.shape[1]), np.float32)
    for n in range(len(points)):
        for d in range(points.shape[1]):
            both[n, 0, d], both[n, 1, d] = points[n, d], points[n, d] * points[n, d]
    return both.reshape(len(points), -1)


@compiled
def _accumulate(
    points: np.ndarray,
    likelihoods: np.ndarray,
    offsets: np.ndarray,
    cells: np.ndarray,
    means: np.ndarray,
    inverse: np.ndarray,
    sums: np.ndarray,
) -> None:
    likely, posteriors = np.empty(len(means), np.uint32), np.empty(len(means), np.float32)
    for n in range(len(points)):
        point, row, count, total = points[n], likelihoods[n], 0, np.float32(0)
        # Numba vectorises the maximum of integers only. The flip sorts the bits as their floats.
        highest = np.int32(-(2**31))
        for k in range(len(row)):
            row[k] += offsets[k]
            bits = np.float32(row[k]).view(np.int32)
            highest = max(highest, np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF)))
        best = np.int32(highest ^ ((highest >> 31) & 0x7FFFFFFF)).view(np.float32)
        floor = best + NEGLIGIBLE
        for k in range(len(row)):
            if row[k] >= floor:
                likely[count], posteriors[count] = k, np.exp(row[k] - best)
                total += posteriors[count]
                count += 1
        for j in range(count):
            k, posterior = likely[j], posteriors[j] / total
            mean, scale = means[k], inverse[k]
            first, second = sums[cells[n], k, 0], sums[cells[n], k, 1]
            for d in range(len(point)):
                standard = (point[d] - mean[d]) * scale[d]
                first[d] += posterior * standard
                second[d] += posterior * (standard * standard - np.float32(1))
