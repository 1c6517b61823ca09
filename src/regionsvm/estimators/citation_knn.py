"""Citation-kNN as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np

from regionsvm.estimators.base import BagClassifier
from regionsvm.models.citation_knn import Citations, check_voters
from regionsvm.models.hausdorff import Hausdorff


class CitationKNN(BagClassifier):
    """A vote of a bag's nearest training bags, and of those that count it among their nearest.

    Features are used as given: scale them with an `InstanceTransformer` if their units differ.

    Parameters
    ----------
    references : the number of nearest training bags that vote
    citers : a training bag votes if the new bag would be among this many of its nearest
    rank : which Hausdorff distance: 1 is the minimal one, k the k-th ranked, "max" the classical
    metric : "euclidean", or "chi2" for histograms

    Examples
    --------
    >>> bags = [[[0], [9]], [[4], [10]], [[1], [2]], [[2], [3]]]
    >>> model = CitationKNN(references=2, citers=1).fit(bags, ["yes", "yes", "no", "no"])
    >>> model.predict([[[20], [9.5]], [[2.1]]]).tolist()
    ['yes', 'no']
    >>> model.instance_scores([[[20], [9.5]]])[0].tolist()
    [0.0, 4.0]
    """

    def __init__(
        self, references: int = 2, citers: int = 4, rank: int | str = 1, metric: str = "euclidean"
    ) -> None:
        self.references = references
        self.citers = citers
        self.rank = rank
        self.metric = metric

    def fit(self, bags: Any, y: Any) -> Self:
        check_voters(self.references, self.citers)
        bags, signs = self._training_data(bags, y)
        distance = Hausdorff(self.metric, self.rank)
        self.citations_ = Citations.fit(distance, bags, signs[:, None], self.citers)
        return self

    def decision_function(self, bags: Any) -> np.ndarray:
        """(n_bags,) votes for less votes against, as a share of all. A tie falls just below 0."""
        bags = self._new_bags(bags)
        return self.citations_.scores(bags, [(self.references, self.citers)])[0, :, 0]

    def instance_scores(self, bags: Any) -> list[np.ndarray]:
        """One array a bag: the votes for less the votes against that each instance attracted."""
        bags = self._new_bags(bags)
        return bags.split(self.citations_.explain(bags, self.references, self.citers)[1][:, 0])
