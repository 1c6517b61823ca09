"""The whole-image naive Bayes baseline: each class draws words from a distribution of its own."""

from dataclasses import dataclass, replace

import numpy as np

from regionsvm.bags import Bags
from regionsvm.errors import UserError
from regionsvm.models.base import Learner, Point, Positive, Prediction, State


@dataclass(frozen=True)
class NaiveBayesLearner(Learner):
    """Multinomial naive Bayes, scored in log-odds.

    Histograms may have been divided by their totals, which would let the smoothing drown them. So
    one count is taken to be the median, over the training images, of the smallest value above 0.

    Parameters
    ----------
    smoothing : float
        The counts that are added to every word.
    """

    smoothing: Positive = 1.0

    def fit(self, bags: Bags, labels: np.ndarray, point: Point) -> State:
        smoothing, whole = replace(self, **point).smoothing, bags.whole
        if whole.min() < 0:
            raise UserError("Naive Bayes counts words, but a feature is negative.")
        smallest = whole.min(axis=1, where=whole > 0, initial=np.inf)
        weights, biases = [], []
        for signs in labels.T:
            units = smallest[(signs != 0) & np.isfinite(smallest)]
            one_count = float(np.median(units)) if len(units) else 1.0
            sides = np.maximum([signs, -signs], 0, dtype=float)
            sums = np.array([np.einsum("i,iw->w", side, whole) for side in sides])
            counts = sums / one_count + smoothing
            present, absent = np.log(counts / counts.sum(axis=1, keepdims=True))
            weights.append((present - absent) / one_count)
            biases.append(np.log(max(sides[0].sum(), 0.5) / max(sides[1].sum(), 0.5)))
        return {"weights": np.array(weights), "biases": np.array(biases)}

    def predict(self, state: State, bags: Bags) -> Prediction:
        # Unlike BLAS, einsum sums a row in the same order whatever rows stand beside it.
        return Prediction(np.einsum("iw,cw->ic", bags.whole, state["weights"]) + state["biases"])

    def log_probability(self, scores: np.ndarray) -> np.ndarray:
        return -np.logaddexp(0, -scores)
