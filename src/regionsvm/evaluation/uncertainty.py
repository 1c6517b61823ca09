"""A paired bootstrap over test images, for each mAP and each difference between two.

A resample only changes how often each image counts, so the images are ranked once. A positive
that is drawn k times, below P positives and N negatives, adds

    Σ_{j=1…k} (P + j) / (P + j + N)  =  k − N · (H(P + N + k) − H(P + N))

to the sum of precisions, where H is the harmonic number.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse

from regionsvm.evaluation.precision import (
    average_precision,
    average_precision_voc07,
    class_aps,
    ranking,
    roc_auc,
    scorable,
)

_RESAMPLES_AT_ONCE = 250

type Estimates = dict[tuple[str, str], Estimate]  # by model and baseline, which is "" for an mAP


@dataclass(frozen=True)
class Estimate:
    """A model's mAP or, where `baseline` names another model, its gain over that one.

    `low` and `high` bound the 95% interval, and are None when there were no resamples.
    `roc_auc` is the mean over the classes that have both positives and negatives.
    `at_grid_edge` names the model's settings that were chosen at an end of their grid.
    """

    model: str
    baseline: str
    map: float
    low: float | None = None
    high: float | None = None
    classes_won: int | None = None
    classes: int | None = None
    map_voc07: float | None = None
    val_map: float | None = None
    roc_auc: float | None = None
    at_grid_edge: str = ""


def estimate(
    labels: np.ndarray,
    scores: dict[str, np.ndarray],
    val_maps: dict[str, float],
    resamples: int,
    seed: int,
    edges: Mapping[str, Sequence[str]] = {},
) -> list[Estimate]:
    """Each model's mAP, then each model's gain over each one before it.

    A model's scores are (n_images, n_classes), or (n_seeds, n_images, n_classes). Each figure is
    then the mean over the seeds, and each resample scores all seeds on the same images.
    """
    runs = {model: values.reshape(-1, *labels.shape) for model, values in scores.items()}
    aps, voc07, aucs = (
        {
            model: np.mean([class_aps(labels, run, measure) for run in own], axis=0)
            for model, own in runs.items()
        }
        for measure in (average_precision, average_precision_voc07, roc_auc)
    )
    maps = bootstrap(labels, [run for own in runs.values() for run in own], resamples, seed)
    by_model = zip(runs, np.split(maps, len(runs)), strict=True)
    drawn = {model: own.mean(axis=0) for model, own in by_model}

    def row(model: str, baseline: str = "") -> Estimate:
        gains, gains_voc07, gains_auc, draws = (
            values[model] - values.get(baseline, 0) for values in (aps, voc07, aucs, drawn)
        )
        mean, gains_auc = float(gains.mean()), gains_auc[~np.isnan(gains_auc)]
        low, high = _interval(mean, draws)
        if low is not None and high is not None and not baseline:
            low, high = max(low, 0.0), min(high, 100.0)
        return Estimate(
            model,
            baseline,
            mean,
            low,
            high,
            classes_won=int(np.count_nonzero(gains > 0)) if baseline else None,
            classes=len(gains),
            map_voc07=float(gains_voc07.mean()),
            val_map=val_maps[model] - val_maps.get(baseline, 0),
            roc_auc=float(gains_auc.mean()) if len(gains_auc) else None,
            at_grid_edge="" if baseline else " ".join(edges.get(model, ())),
        )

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
