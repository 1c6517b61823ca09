"""Any scikit-learn transformer, applied to the instances of bags."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from regionsvm.bags import Bags, as_bags, offsets_of
from regionsvm.models.instances import in_layout


class InstanceTransformer(TransformerMixin, BaseEstimator):
    """Fits a copy of `transformer` on all instances, and maps bags to `Bags`.

    Edges are kept. `whole` becomes the sum of the new instances, as a stored one would describe
    the old features. A supervised transformer sees each instance with its bag's label.

    Examples
    --------
    >>> from sklearn.preprocessing import MaxAbsScaler
    >>> InstanceTransformer(MaxAbsScaler()).fit_transform([[[1], [2]], [[4]]])[0].tolist()
    [[0.25], [0.5]]
    """

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer

    def fit(self, bags: Any, y: Any = None) -> Self:
        bags = as_bags(bags)
        labels = None if y is None else np.repeat(np.asarray(y), bags.sizes, axis=0)
        self.transformer_ = clone(self.transformer).fit(bags.instances(), labels)
        self.n_features_in_ = bags.n_features
        return self

    def transform(self, bags: Any) -> Bags:
        check_is_fitted(self)
        bags = as_bags(bags)
        mapped = self.transformer_.transform(bags.instances())
        is_sparse = sparse.issparse(mapped)
        features = in_layout(mapped, is_sparse).astype(np.float32, copy=False)
        if features.ndim != 2 or features.shape[0] != bags.sizes.sum() or not features.shape[1]:
            raise ValueError("The transformer must give one row of features an instance.")
        if not np.isfinite(features.data if is_sparse else features).all():
            raise ValueError("The transformer gave NaN or infinity.")
        edges, weights, edge_offsets = bags.graph()
        offsets, index = offsets_of(bags.sizes), np.arange(len(bags))
        return Bags(features, offsets, edges, weights, edge_offsets, None, index)
