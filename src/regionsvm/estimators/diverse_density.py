"""Diverse Density and EM-DD as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.utils import check_random_state

from regionsvm.estimators.base import BagClassifier
from regionsvm.models.diverse_density import ConceptSearch


class DiverseDensity(BagClassifier):
    """Finds a point close to an instance of every positive bag and far from all negative ones.

    It learns a scale for each feature too. The scales start equal, so standardise the features
    with an `InstanceTransformer` if their units differ.

    Parameters
    ----------
    concepts : the number of points; an instance is judged by the closest. Several want a
        `max_iter` near 100.
    starts : how many instances of positive bags to climb from, or None for all
    method : "noisy_or", or "em" for EM-DD, where a bag is its closest instance
    metric : "euclidean", or "chi2" for histograms
    max_iter : quasi-Newton steps from each start. Stopping early is the only regulariser.
    random_state : picks the starts

    Attributes
    ----------
    points_, scales_ : (concepts, n_features); both are 0 for a constant column
    log_likelihood_ : the logarithm of the diverse density on the training bags

    Examples
    --------
    >>> bags = [[[0], [5]], [[5], [9]], [[0], [1]], [[8], [9]]]
    >>> model = DiverseDensity().fit(bags, [1, 1, 0, 0])
    >>> model.points_.round(1).tolist(), model.predict([[[2], [5]], [[9]]]).tolist()
    ([[5.0]], [1, 0])
    """

    def __init__(
        self,
        concepts: int = ConceptSearch.concepts,
        starts: int | None = ConceptSearch.starts,
        method: str = ConceptSearch.method,
        metric: str = ConceptSearch.metric,
        max_iter: int = ConceptSearch.max_iter,
        random_state: Any = 0,
    ) -> None:
        self.concepts = concepts
        self.starts = starts
        self.method = method
        self.metric = metric
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, bags: Any, y: Any) -> Self:
        search = ConceptSearch(self.concepts, self.starts, self.method, self.metric, self.max_iter)
        bags, signs = self._training_data(bags, y)
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        self.model_, loss = search.run(bags, signs > 0, seed)
        self.points_, self.scales_ = self.model_.points, self.model_.scales
        self.log_likelihood_ = -loss
        return self

    def decision_function(self, bags: Any) -> np.ndarray:
        """(n_bags,) log-odds of the positive class."""
        bags = self._new_bags(bags)
        return self.model_.explain(bags)[0]

    def predict_proba(self, bags: Any) -> np.ndarray:
        """(n_bags, 2) probabilities, in the order of `classes_`."""
        return expit(np.outer(self.decision_function(bags), [-1, 1]))

    def instance_scores(self, bags: Any) -> list[np.ndarray]:
        """One array a bag: each instance's log-odds of being the concept."""
        bags = self._new_bags(bags)
        return bags.split(self.model_.explain(bags)[1])
