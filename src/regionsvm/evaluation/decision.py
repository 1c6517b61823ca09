"""From a model's scores to probabilities, and to the classes that are present."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from regionsvm.evaluation.precision import choose_threshold

Labels = Literal["several", "one", "one_or_none"]  # how many classes an image can have


@dataclass(frozen=True)
class Decision:
    """A class's logit is `slope` × its score + its offset.

    With several labels per image, each logit gives its own probability. With one, the classes
    share a softmax, in which "no class" has the logit 0 if it can occur.

    Attributes
    ----------
    thresholds : list of float
        A class is present where its score is above its threshold, unless `likeliest` is set.
    labels : {"several", "one", "one_or_none"}
    likeliest : bool
        Whether only the likeliest class is present. If "no class" can occur, the odds of all
        classes together must also pass the level that one class alone has at its threshold.
    slope : float
    offsets : list of float
        They are empty in a model of format 1, which has no probabilities.
    """

    thresholds: list[float]
    labels: Labels = "several"
    likeliest: bool = False
    slope: float = 1.0
    offsets: list[float] = field(default_factory=list)

    def logits(self, scores: np.ndarray) -> np.ndarray:
        """(n_images, n_classes), with a last column for "no class" where that can win."""
        logits = self.slope * scores + self.offsets
        return np.pad(logits, [(0, 0), (0, int(self.labels == "one_or_none"))])

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        if not self.offsets:
            return np.full(scores.shape, np.nan)
        logits = self.logits(scores)
        return np.exp(logits - _log_totals(logits, self.labels))[:, : scores.shape[1]]

    def margins(self, scores: np.ndarray) -> np.ndarray:
        """How far each score lies above what it needs for its class to be present."""
        if not self.likeliest:
            return scores - self.thresholds
        logits = self.logits(scores)
        if self.labels == "one_or_none":
            # Evidence that is spread over several classes still speaks against "no class".
            needed = self.slope * self.thresholds[0] + self.offsets[0]
            logits[:, -1] = logits[:, :-1].max(axis=1) + needed - _any_class(logits[:, :-1])
        second, first = np.partition(logits, -2, axis=1)[:, -2:].T
        margins = (logits - first[:, None]) / self.slope
        # Of two classes that tie, the first still wins.
        lead = np.maximum((first - second) / self.slope, np.finfo(float).tiny)
        margins[np.arange(len(logits)), logits.argmax(axis=1)] = lead
        return margins[:, : scores.shape[1]]

    def log_loss(self, scores: np.ndarray, signs: np.ndarray) -> float:
        return _loss(self.logits(scores), *_targets(signs, self.labels), self.labels)[0]


def kind_of_labels(signs: np.ndarray, one_label: bool | None = None) -> Labels:
    """What the training labels show, unless `one_label` says whether an image has at most one."""
    counts = (signs >= 0).sum(axis=1)
    if not (counts.max() <= 1 and signs.all() if one_label is None else one_label):
        return "several"
    return "one" if counts.min() > 0 and signs.shape[1] > 1 else "one_or_none"


def fit_decision(
    scores: np.ndarray,
    signs: np.ndarray,
    labels: Labels,
    recall: float | None = None,
    precision: float | None = None,
) -> Decision:
    """Calibrate on held-out scores, as Platt does, but with one slope for all classes.

    The offsets share a common part, and a standard normal prior holds each one's own part. A class
    with few held-out images thus borrows from the others.
    """
    from scipy.optimize import minimize

    centre, spread = float(scores.mean()), float(scores.std()) or 1.0
    standard, (targets, counted) = (scores - centre) / spread, _targets(signs, labels)

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        slope, common, own = values[0], values[1], values[2:]
        logits = Decision([], labels, False, slope, (common + own).tolist()).logits(standard)
        loss, pull = _loss(logits, targets, counted, labels)
        pull = pull[:, : len(own)]
        gradient = [(pull * standard).sum(), pull.sum(), *(pull.sum(axis=0) + own)]
        return loss + own @ own / 2, np.array(gradient)

    start = np.append(1.0, np.zeros(1 + signs.shape[1]))
    bounds = [(1e-3, None), *[(None, None)] * (len(start) - 1)]
    slope, common, *own = minimize(objective, start, jac=True, bounds=bounds, method="L-BFGS-B").x
    slope = float(slope / spread)
    offsets = common + np.array(own) - slope * centre
    if labels != "several" and recall is None and precision is None:
        needed = 0.0
        if labels == "one_or_none" and len({*(any_class := signs.max(axis=1))} - {0}) > 1:
            needed = choose_threshold(any_class, _any_class(slope * scores + offsets))
        thresholds = ((needed - offsets) / slope).tolist()
        return Decision(thresholds, labels, True, slope, offsets.tolist())
    columns = zip(signs.T, scores.T, strict=True)
    thresholds = [choose_threshold(*column, recall, precision) for column in columns]
    return Decision(thresholds, labels, False, slope, offsets.tolist())


def _targets(signs: np.ndarray, labels: Labels) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities to fit, and which of them count.

    They keep Platt's distance from 0 and 1, or faultless scores would get an infinite slope.
    """
    positive = signs > 0
    if labels == "several":
        high, low = 1 - 1 / (positive.sum() + 2), 1 / ((signs < 0).sum() + 2)
        return np.where(positive, high, low), signs != 0
    if labels == "one_or_none":
        positive = np.column_stack([positive, ~positive.any(axis=1)])
    softened = positive + 1 / (len(signs) * positive.shape[1])
    return softened / softened.sum(axis=1, keepdims=True), np.ones(positive.shape, bool)


def _any_class(logits: np.ndarray) -> np.ndarray:
    """The log-odds that an image has a class at all."""
    return np.logaddexp.reduce(logits, axis=1)


def _log_totals(logits: np.ndarray, labels: Labels) -> np.ndarray:
    if labels == "several":
        return np.logaddexp(logits, 0)
    return np.logaddexp.reduce(logits, axis=1, keepdims=True)


def _loss(
    logits: np.ndarray, targets: np.ndarray, counted: np.ndarray, labels: Labels
) -> tuple[float, np.ndarray]:
    """The cross-entropy, and its derivative by each logit."""
    totals = _log_totals(logits, labels)
    losses = totals - targets * logits if labels == "several" else targets * (totals - logits)
    return float(losses[counted].sum()), (np.exp(logits - totals) - targets) * counted
