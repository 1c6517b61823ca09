"""The states that EM starts from. The problem is not convex, and the start decides the result."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from regionsvm.bags import Bags, offsets_of
from regionsvm.models.linear import LinearModel
from regionsvm.models.products import project

STARTS = ("baseline", "above_mean", "strongest", "centre", "first")
FIGURE_SHARE = 0.36  # the central 3×3 cells of 5×5


class Starts:
    """Each start orders an image's regions and calls the top ones figure.

    baseline : the paper's. Those that the whole-image SVM calls positive, each region taking an
        equal share of its bias. With all of the bias, nearly every region would be ground.
    above_mean : those that it scores above their image's mean.
    strongest : the 36% that it scores highest.
    centre : the 36% most central in the region graph.
    first : the first 36% or so, which on a grid are the upper rows.

    With more than two states, the order is cut into equal parts.
    """

    def __init__(self, bags: Bags) -> None:
        self.bags = bags
        self.owners = np.repeat(np.arange(len(bags)), bags.sizes)
        self.first = offsets_of(bags.sizes)[:-1]

    def states(self, start: str, baseline: Callable[[], LinearModel], n_states: int) -> np.ndarray:
        if start not in STARTS:
            raise ValueError(f"start must be one of {STARTS}, not {start!r}.")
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
            raise ValueError("The start 'centre' needs bags with edges.")
        ends, other_ends = (edges + np.repeat(self.first, np.diff(offsets))[:, None]).T.copy()
        walks = np.ones(len(self.owners))
        for _ in range(int(np.sqrt(self.bags.sizes.max()))):
            walks += np.bincount(ends, walks[other_ends], len(walks)) + np.bincount(
                other_ends, walks[ends], len(walks)
            )
        return walks.astype(np.float32)  # so that mirrored regions tie
