"""A paired bootstrap over test images, for each mAP and each difference between two.

A resample only changes how often each image counts, so the images are ranked once. A positive
that is drawn k times, below P positives and N negatives, adds

    Σ_{j=1…k} (P + j) / (P + j + N)  =  k − N · (H(P + N + k) − H(P + N))

to the sum of precisions, where H is the harmonic number.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse

from regionsvm.evaluation.precision import average_precision_voc07, class_aps, ranking, scorable

_RESAMPLES_AT_ONCE = 250


@dataclass(frozen=True)
class Estimate:
    """A model's mAP or, where `baseline` names another model, its gain over that one.

    `low` and `high` bound the 95% interval, and are None when there were no resamples.
    """

    model: str
    baseline: str
    map: float
    low: float | None
    high: float | None
    classes_won: int | None
    classes: int
    map_voc07: float
    val_map: float


def estimate(
    labels: np.ndarray,
    scores: dict[str, np.ndarray],
    val_maps: dict[str, float],
    resamples: int,
    seed: int,
) -> list[Estimate]:
    """Each model's mAP, then each model's gain over each one before it."""
    aps = {model: class_aps(labels, values) for model, values in scores.items()}
    voc07 = {model: class_aps(labels, scores[model], average_precision_voc07) for model in scores}
    drawn = dict(zip(scores, bootstrap(labels, [*scores.values()], resamples, seed), strict=True))

    def row(model: str, baseline: str = "") -> Estimate:
        gains, gains_voc07, draws = (
            values[model] - (values[baseline] if baseline else 0) for values in (aps, voc07, drawn)
        )
        val_map = val_maps[model] - (val_maps[baseline] if baseline else 0)
        won = int(np.count_nonzero(gains > 0)) if baseline else None
        mean, mean_voc07 = float(gains.mean()), float(gains_voc07.mean())
        low, high = _interval(mean, draws)
        if low is not None and high is not None and not baseline:
            low, high = max(low, 0.0), min(high, 100.0)
        return Estimate(model, baseline, mean, low, high, won, len(gains), mean_voc07, val_map)

    return [*map(row, scores), *(row(model, other) for other, model in combinations(scores, 2))]


def _interval(value: float, draws: np.ndarray) -> list[float] | list[None]:
    """The middle 95% of the draws, moved so that their mean falls on `value`.

    Resampling raises the AP of a class with few positives. Over hundreds of such classes, plain
    percentiles would lie wholly above the mAP that they describe.
    """
    if not len(draws):
        return [None, None]
    return (value + np.percentile(draws - draws.mean(), [2.5, 97.5])).tolist()


def bootstrap(
    labels: np.ndarray, scores: Sequence[np.ndarray], resamples: int, seed: int
) -> np.ndarray:
    """(n_models, n_resamples) mAPs, every model on the same resamples.

    A class is left out of the mean of a resample that draws none of its positives, and a
    resample with no positive of any class is dropped.
    """
    harmonic = np.concatenate([[0], np.cumsum(1 / np.arange(1, len(labels) + 1))])
    classes = scorable(labels)
    rankings = [[_Ranking(labels[:, k], values[:, k]) for k in classes] for values in scores]
    maps = [np.zeros((len(scores), 0))]
    for counts in _resampled_counts(len(labels), resamples, seed):
        aps = np.array([[one.aps(counts, harmonic) for one in model] for model in rankings])
        maps.append(np.nanmean(aps[:, :, np.isfinite(aps[0]).any(axis=0)], axis=1))
    return np.concatenate(maps, axis=1)


def _resampled_counts(n_images: int, resamples: int, seed: int) -> Iterator[np.ndarray]:
    """Blocks of (n_images, n_resamples): how often each resample draws each image."""
    generator = np.random.default_rng(seed)
    for done in range(0, resamples, _RESAMPLES_AT_ONCE):
        counts = [
            np.bincount(generator.integers(n_images, size=n_images), minlength=n_images)
            for _ in range(min(_RESAMPLES_AT_ONCE, resamples - done))
        ]
        # Whole numbers are exact in float32, whose sparse product is the fastest.
        yield np.array(counts, np.float32).T.copy()


class _Ranking:
    """One class's positives in rank order, and the negatives between each and the one before."""

    def __init__(self, labels: np.ndarray, scores: np.ndarray) -> None:
        order = ranking(labels, scores).astype(np.int32)
        positive = labels[order] > 0
        self.positives = order[positive]
        self.bounds = np.append(0, np.cumsum(~positive)[positive]).astype(np.int32)
        self.negatives = order[~positive][: self.bounds[-1]].copy()

    def aps(self, counts: np.ndarray, harmonic: np.ndarray) -> np.ndarray:
        """The AP in each column of `counts`, or NaN where it holds no positive."""
        between = sparse.csr_array(
            (np.ones(len(self.negatives), np.float32), self.negatives, self.bounds),
            shape=(len(self.positives), len(counts)),
        )
        negatives = np.cumsum(between @ counts, axis=0, dtype=np.intp)
        copies = counts[self.positives].astype(np.intp)
        positives = np.cumsum(copies, axis=0)
        rank = positives + negatives
        lost = (negatives * (harmonic[rank] - harmonic[rank - copies])).sum(axis=0)
        return 100 * (1 - lost / np.where(positives[-1] > 0, positives[-1], np.nan))
