"""What all classifiers of bags share: input checks and two arbitrary label values."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d

from regionsvm.bags import Bags, as_bags


class BagClassifier(ClassifierMixin, BaseEstimator):
    """Subclasses give `fit`, `decision_function` and `instance_scores`.

    `classes_[1]`, the label that sorts last, is the positive class: the one whose bags hold at
    least one positive instance.
    """

    def _training_data(self, bags: Any, y: Any) -> tuple[Bags, np.ndarray]:
        """Return the bags, and the labels as +1 and −1."""
        bags, y = as_bags(bags), column_or_1d(y)
        if len(y) != len(bags):
            raise ValueError(f"There are {len(bags)} bags but {len(y)} labels.")
        if (y != y).any():
            raise ValueError("The labels hold NaN.")
        classes = np.unique(y)
        if len(classes) != 2:
            raise ValueError(f"Training needs exactly two classes, but y holds {classes.tolist()}.")
        self.classes_ = classes
        self.n_features_in_ = bags.n_features
        return bags, np.where(y == classes[1], 1, -1).astype(np.int8)

    def _new_bags(self, bags: Any) -> Bags:
        check_is_fitted(self)
        bags = as_bags(bags)
        if bags.n_features != self.n_features_in_:
            raise ValueError(
                f"The bags have {bags.n_features} features, "
                f"but the model was fitted on {self.n_features_in_}."
            )
        return bags

    def predict(self, bags: Any) -> np.ndarray:
        """One label a bag. A score of exactly zero is negative."""
        positive = self.decision_function(bags) > 0
        return self.classes_[positive.astype(int)]
