"""Citation-kNN (Wang and Zucker, 2000), for many classes and settings from one set of distances.

A bag's *references* are its R nearest training bags. Its *citers* are the training bags that would
count it among their own C nearest. Both vote, and a bag that is both votes twice. All bags tied at
the R-th or C-th distance count, so the order of the training bags does not matter.

    score = (for − against) / (for + against) − 10⁻⁹ × d₊ / (d₊ + d₋)

d₊ and d₋ are the distances to the nearest positive and negative bag. That term orders bags with
equal shares of the vote, for average precision, and never changes a decision: a tie is negative.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
import scipy
from annotated_types import Interval

from regionsvm.bags import Bags, is_sparse, offsets_of
from regionsvm.compiled import compiled
from regionsvm.errors import UserError
from regionsvm.models.base import Learner, Metric, Point, Prediction, State, check_metric
from regionsvm.models.hausdorff import Hausdorff
from regionsvm.models.rows import in_best_layout

Voters = Annotated[int, Interval(ge=0, le=1000)]
_BLOCK_CELLS = 1 << 22  # distances, or values of instances, held at once
_TIE_BREAK = 1e-9


@dataclass(frozen=True)
class CitationKnnLearner(Learner):
    """A vote of the nearest training bags, and of those that count the bag among their nearest.

    Parameters
    ----------
    references : int
        The number of nearest training bags that vote.
    citers : int
        A training bag votes if the new bag would be among this many of its nearest.
    rank : int or "max"
        Which Hausdorff distance: 1 is the minimal one, k the k-th ranked, "max" the classical.
    metric : {"euclidean", "chi2"}
        The distance between instances. "chi2" is for histograms.
    skip_empty : bool
        Whether to leave out instances whose features are all zero, unless the bag has no other.
        Windows without interest points would put all their images at a distance of zero.
    """

    references: Voters = 2
    citers: Voters = 4
    rank: Annotated[int, Interval(ge=1, le=1024)] | Literal["max"] = 1
    metric: Metric = "euclidean"
    skip_empty: bool = False

    most_jobs = 1
    bytes_per_image_pair = 24

    def __post_init__(self) -> None:
        if min(self.references, self.citers) < 0 or self.references == self.citers == 0:
            raise UserError("With no references and no citers, nobody votes.")

    def search(
        self, bags: Bags, labels: np.ndarray, held_out: Bags, grid: list[Point]
    ) -> np.ndarray:
        sharing: dict[CitationKnnLearner, dict[int, tuple[int, int]]] = defaultdict(dict)
        for number, point in enumerate(grid):
            own = replace(self, **point)
            sharing[replace(own, references=1, citers=0)][number] = own.references, own.citers
        scores = np.empty((len(grid), len(held_out), labels.shape[1]))
        for common, voters in sharing.items():
            widest = replace(common, citers=max(citers for _, citers in voters.values()))
            queries, _ = _taking_part(held_out, common.skip_empty)
            scores[list(voters)] = widest._fit(bags, labels).scores(queries, list(voters.values()))
        return scores

    def fit(self, bags: Bags, labels: np.ndarray, point: Point) -> State:
        own = replace(self, **point)
        return own.state_of(own._fit(bags, labels))

    def predict(self, state: State, bags: Bags) -> Prediction:
        own = replace(self, **{name: state[name].item() for name in vars(self)})
        known = _known_bags(state, bags.n_features)
        model = Citations(Hausdorff(own.metric, own.rank), known, state["labels"], state["reach"])
        queries, kept = _taking_part(bags, own.skip_empty)
        scores, votes = model.explain(queries, own.references, own.citers)
        evidence = np.zeros((len(kept), scores.shape[1]), np.float32)
        evidence[kept] = votes
        return Prediction(scores, evidence, evidence > 0)

    def log_probability(self, scores: np.ndarray) -> np.ndarray:
        """The logarithm of the share of the votes."""
        return np.log(np.maximum((1 + scores) / 2, np.finfo(float).tiny))

    def state_of(self, model: Citations) -> State:
        features = model.bags.features
        arrays = {"instances": features}
        if is_sparse(features):
            arrays = {"values": features.data, "columns": features.indices, "rows": features.indptr}
        settings = {name: np.array(value) for name, value in vars(self).items()}
        reach = model.reach[..., -1:]  # One number of citers needs only the last distance.
        kept = {"offsets": model.bags.offsets, "labels": model.labels, "reach": reach}
        return arrays | kept | settings

    def _fit(self, bags: Bags, labels: np.ndarray) -> Citations:
        known, _ = _taking_part(bags, self.skip_empty)
        return Citations.fit(Hausdorff(self.metric, self.rank), known, labels, self.citers)


@dataclass(frozen=True)
class KnnLearner(Learner):
    """The nearest-neighbour baseline, which is Citation-kNN on whole images.

    Parameters
    ----------
    neighbours : int
        The number of nearest training images that vote.
    metric : {"euclidean", "chi2"}
        The distance between images. "chi2" is for histograms.
    citers : int
        A training image also votes if the new one would be among this many of its nearest. Plain
        kNN has no citers.
    """

    neighbours: Annotated[int, Interval(ge=1, le=1000)] = 7
    metric: Metric = "euclidean"
    citers: Voters = 0

    most_jobs = 1
    bytes_per_image_pair = 24

    def search(
        self, bags: Bags, labels: np.ndarray, held_out: Bags, grid: list[Point]
    ) -> np.ndarray:
        votes = [self._vote(point) for point in grid]
        return CitationKnnLearner().search(_whole(bags), labels, _whole(held_out), votes)

    def fit(self, bags: Bags, labels: np.ndarray, point: Point) -> State:
        return CitationKnnLearner().fit(_whole(bags), labels, self._vote(point))

    def predict(self, state: State, bags: Bags) -> Prediction:
        return Prediction(CitationKnnLearner().predict(state, _whole(bags)).scores)

    def _vote(self, point: Point) -> Point:
        own = replace(self, **point)
        return {"references": own.neighbours, "citers": own.citers, "metric": own.metric}


def _whole(bags: Bags) -> Bags:
    return Bags.from_rows(bags.whole, np.arange(len(bags) + 1))


def _known_bags(state: State, n_features: int) -> Bags:
    """Compiled code checks no bounds, and the state may come from a stranger's model file."""
    features, offsets = state.get("instances"), state["offsets"]
    if features is None:
        parts = state["values"], state["columns"], state["rows"]
        features = scipy.sparse.csr_array(parts, shape=(len(state["rows"]) - 1, n_features))
        features.check_format()
    if (
        features.shape != (offsets[-1], n_features)
        or offsets[0] != 0
        or (offsets[1:] <= offsets[:-1]).any()
        or state["labels"].shape != state["reach"].shape[:-1]
        or state["labels"].shape[:-1] != offsets[1:].shape
    ):
        raise ValueError("The stored bags, labels and distances do not fit together.")
    return Bags.from_rows(features, offsets)


def _taking_part(bags: Bags, skip_empty: bool) -> tuple[Bags, np.ndarray]:
    """The bags without their empty instances, and a mask of the instances that remain."""
    if not skip_empty:
        return bags, np.ones(bags.sizes.sum(), bool)
    instances, starts = bags.instances(), offsets_of(bags.sizes)[:-1]
    kept = (instances != 0).sum(axis=1) > 0
    kept[starts] |= ~np.logical_or.reduceat(kept, starts)
    if kept.all():
        return bags, kept
    return Bags.from_rows(instances[kept], offsets_of(np.add.reduceat(kept, starts))), kept


@dataclass(frozen=True)
class Citations:
    """The training bags, and how far each one's citations reach.

    Attributes
    ----------
    labels : (n_bags, n_classes)
        Each bag's vote: +1 or −1 times its weight, or 0 if the class leaves it out.
    reach : (n_bags, n_classes, depth) float32
        The distances to a bag's nearest others, in order; infinite where they run out. The last
        one serves any number of citers from `depth` on.
    """

    distance: Hausdorff
    bags: Bags
    labels: np.ndarray
    reach: np.ndarray

    @classmethod
    def fit(cls, distance: Hausdorff, bags: Bags, labels: np.ndarray, citers: int) -> Citations:
        """A model that can answer for any number of citers up to `citers`."""
        bags = Bags.from_rows(in_best_layout(bags.instances()), offsets_of(bags.sizes))
        check_metric(distance.metric, bags.features)
        labels = np.array(labels, float, order="C")
        counted = labels != 0
        reach = np.full((*labels.shape, min(citers, len(bags))), np.inf, np.float32)
        # Distances are symmetric, so a block meets only itself and the bags after it.
        for block in _blocks(bags, bags, at_least=4) if citers else ():
            distances, _ = distance.between(bags[block], bags[block.start :])
            np.fill_diagonal(distances, np.inf)
            _keep_nearest(distances, counted[block.start :], reach[block])
            mirrored = np.ascontiguousarray(distances[:, len(distances) :].T)
            _keep_nearest(mirrored, counted[block], reach[block.stop :])
        return cls(distance, bags, labels, reach)

    def scores(self, bags: Bags, settings: Sequence[tuple[int, int]]) -> np.ndarray:
        """(n_settings, n_bags, n_classes) scores, where a setting is (references, citers)."""
        blocks = _blocks(bags, self.bags)
        distances = (self.distance.between(bags[block], self.bags)[0] for block in blocks)
        return np.concatenate([self._scores(block, settings) for block in distances], axis=1)

    def explain(self, bags: Bags, references: int, citers: int) -> tuple[np.ndarray, np.ndarray]:
        """(n_bags, n_classes) scores, and (n_instances, n_classes) votes for less votes against.

        Each voter's vote goes to the instance that sets its distance from the bag.
        """
        scores, evidence = [], []
        for block in _blocks(bags, self.bags):
            distances, witnesses = self.distance.between(bags[block], self.bags)
            scores.append(self._scores(distances, [(references, citers)])[0])
            offsets = offsets_of(bags[block].sizes)
            owners = offsets[:-1, None] + witnesses
            referred, cited = self._votes(
                distances, np.array([references]), np.array([citers]), owners, offsets[-1]
            )
            votes = referred[:, :, 0] + cited[:, :, 0]
            evidence.append((votes[..., 1] - votes[..., 0]).astype(np.float32))
        return np.concatenate(scores), np.concatenate(evidence)

    def _scores(self, distances: np.ndarray, settings: Sequence[tuple[int, int]]) -> np.ndarray:
        references, citers = np.transpose(settings)
        owners = np.repeat(np.arange(len(distances))[:, None], len(self.bags), axis=1)
        referred, cited = self._votes(distances, references, citers, owners, len(owners))
        against, in_favour = (referred + cited).transpose(3, 2, 0, 1)
        sides = np.hstack([self.labels > 0, self.labels < 0])
        near, far = np.hsplit(_nearest(distances, sides, 1)[..., 0], 2)
        with np.errstate(invalid="ignore"):
            remoteness = np.nan_to_num(near / (near.astype(np.float64) + far), nan=0.5)
            margin = np.nan_to_num((in_favour - against) / (in_favour + against))
        return margin - _TIE_BREAK * remoteness

    def _votes(
        self,
        distances: np.ndarray,
        references: np.ndarray,
        citers: np.ndarray,
        owners: np.ndarray,
        n_owners: int,
    ) -> Iterator[np.ndarray]:
        """The votes of the references, and then of the citers, each (n_owners, n_classes, n, 2).

        Entry [o, c, k] holds the votes against and for class c that owner o gets with the k-th of
        the n numbers of voters. `owners` says who receives the vote of each cell of `distances`.
        """
        radii = _nearest(distances, self.labels != 0, min(references.max(), len(self.bags)))
        for nearest, counts, by_voter in ((radii, references, False), (self.reach, citers, True)):
            depths, places = np.unique(np.minimum(counts, nearest.shape[2]), return_inverse=True)
            limits = np.full((*nearest.shape[:2], len(depths)), -np.inf, np.float32)
            limits[..., depths > 0] = nearest[..., depths[depths > 0] - 1]
            widest = limits.max(axis=(1, 2))
            within = distances <= (widest if by_voter else widest[:, None])
            cells = np.ascontiguousarray(np.argwhere(within))
            votes = np.zeros((n_owners, *limits.shape[1:], 2))
            _count(cells, distances, owners, self.labels, limits, by_voter, votes)
            yield votes.cumsum(axis=2)[:, :, places]


def _blocks(bags: Bags, known: Bags, at_least: int = 1) -> Iterator[slice]:
    width = known.features.size / known.features.shape[0]  # stored values per instance
    size = int(_BLOCK_CELLS / max(len(known), width * bags.sizes.mean()))
    size = max(1, min(size, max(32, -(-len(bags) // at_least))))
    return (slice(start, start + size) for start in range(0, len(bags), size))


def _nearest(distances: np.ndarray, counted: np.ndarray, depth: int) -> np.ndarray:
    nearest = np.full((len(distances), counted.shape[1], depth), np.inf, np.float32)
    if depth:
        _keep_nearest(distances, counted, nearest)
    return nearest


def _keep_nearest(distances: np.ndarray, counted: np.ndarray, nearest: np.ndarray) -> None:
    """Merge each row's distances to the columns that a class counts into its sorted list."""
    _merge(distances, distances.argsort(axis=1), np.ascontiguousarray(counted.T), nearest)


@compiled
def _merge(
    distances: np.ndarray, order: np.ndarray, counted: np.ndarray, nearest: np.ndarray
) -> None:
    depth = nearest.shape[2]
    for row in range(len(distances)):
        for label in range(len(counted)):
            old, columns = nearest[row, label].copy(), order[row]
            next_old = next_new = 0
            for slot in range(depth):
                while next_new < len(columns) and not counted[label, columns[next_new]]:
                    next_new += 1
                if next_new < len(columns) and distances[row, columns[next_new]] < old[next_old]:
                    nearest[row, label, slot] = distances[row, columns[next_new]]
                    next_new += 1
                else:
                    nearest[row, label, slot] = old[next_old]
                    next_old += 1


@compiled
def _count(
    cells: np.ndarray,
    distances: np.ndarray,
    owners: np.ndarray,
    labels: np.ndarray,
    limits: np.ndarray,
    by_voter: bool,
    votes: np.ndarray,
) -> None:
    """Enter each vote at the first depth whose limit admits it."""
    for cell in range(len(cells)):
        bag, voter = cells[cell, 0], cells[cell, 1]
        for label in range(labels.shape[1]):
            vote = labels[voter, label]
            if vote:
                side = 1 if vote > 0 else 0
                for depth in range(limits.shape[2]):
                    if distances[bag, voter] <= limits[voter if by_voter else bag, label, depth]:
                        votes[owners[bag, voter], label, depth, side] += abs(vote)
                        break
