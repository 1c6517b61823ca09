"""The scikit-learn estimators of bags.

Fitted attributes describe the model of `pos_label_`. With more than two classes, each attribute
has one entry per class.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin, clone

from regionsvm.bag_classifier import BagClassifier, BagEstimator, face_of
from regionsvm.bags import Bags, as_bags, is_sparse, offsets_of
from regionsvm.models.base import State, unpack_histories
from regionsvm.models.citation_knn import CitationKnnLearner
from regionsvm.models.diverse_density import DiverseDensityLearner
from regionsvm.models.latent_model import Regions
from regionsvm.models.latent_svm import LatentLearner, models_of
from regionsvm.models.linear_svm import InstanceLearner, WitnessLearner
from regionsvm.models.rows import in_layout
from regionsvm.models.top_k import TopKLearner


def _attribute(read: Callable[[State], Any]) -> property:
    return property(lambda self: self._fitted(read))


class _SVM(BagClassifier):
    objective_history_ = _attribute(lambda state: [h[:, 0] for h in unpack_histories(state)])
    duality_gap_ = _attribute(lambda state: state["history"][state["rounds"].cumsum() - 1, 1])
    n_iter_ = _attribute(lambda state: state["rounds"])


@face_of(LatentLearner)
class RegionLatentSVM(_SVM):
    """Yakhnenko, Verbeek and Schmid's SVM, in which each instance has a hidden state.

    A bag scores the maximum over the states Z of Σᵢ w_zᵢ·xᵢ + λ Σ₍ᵢ,ⱼ₎ pᵢⱼ [zᵢ ≠ zⱼ] + b. An
    instance's score is what it adds as figure.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    coef_ : (n_states, n_features) array
        The last state is "figure". All attributes describe the model from the first start.
    intercept_, pairwise_ : float
        b and λ.
    objective_history_ : (n_iter_,) array
        Eq. 7 after each round of EM. The model is that of the lowest.
    duality_gap_ : float
        The relative gap of the last convex step, over all labellings of the negatives.

    Examples
    --------
    >>> bags = [[[1, 0], [0, 1]], [[1, 0], [1, 0]], [[0, 1], [0, 1]], [[0, 1]]]
    >>> RegionLatentSVM().fit(bags, ["cat", "cat", "bare", "bare"]).predict([[[1, 0]]]).tolist()
    ['cat']
    """

    coef_ = _attribute(lambda state: state["weights"][:, 0])
    intercept_ = _attribute(lambda state: state["bias"][:, 0])
    pairwise_ = _attribute(lambda state: state["pairwise"][:, 0])

    def region_labels(self, X: Any) -> list[np.ndarray]:
        """For each bag, its best states Z. With two states, 1 is figure and 0 is ground."""
        regions = Regions(self._new_bags(X))
        models = [first for first, *_ in models_of(self.state_)]
        states = np.array(
            [model.score(regions, model.unary(regions))[1].states for model in models]
        )
        return regions.bags.split(self._by_class(states).T)


class _BestInstanceSVM(_SVM):
    coef_ = _attribute(lambda state: state["weights"])
    intercept_ = _attribute(lambda state: state["biases"])


@face_of(InstanceLearner)
class InstanceSVM(_BestInstanceSVM):
    """Andrews' mi-SVM, which imputes a label for each instance of the positive bags, and refits.

    An instance scores w·x + b, and a bag scores what its best instance scores.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    coef_, intercept_ : (n_features,) array and float
        w and b.
    objective_history_, duality_gap_ : (n_iter_,) array and float
        The objective after each fit, and the relative duality gap of the last.

    Examples
    --------
    >>> bags = [[[0], [9]], [[1], [8]], [[1], [2]], [[0], [1]]]
    >>> InstanceSVM().fit(bags, [1, 1, 0, 0]).predict([[[1], [9]], [[1]]]).tolist()
    [1, 0]
    """


@face_of(TopKLearner)
class TopKSVM(_BestInstanceSVM):
    """An SVM on the mean of each bag's `top` best instances, which is steadier than one witness.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    coef_, intercept_ : (n_features,) array and float
        An instance scores w·x + b.
    objective_history_, duality_gap_ : (n_iter_,) array and float
        The objective after each fit, and the relative duality gap of the last.

    Examples
    --------
    >>> bags = [[[0], [9], [8]], [[1], [8], [9]], [[1], [2], [9]], [[0], [1], [1]]]
    >>> TopKSVM(top=2).fit(bags, [1, 1, 0, 0]).predict([[[9], [9]], [[1], [7]]]).tolist()
    [1, 0]
    """


@face_of(WitnessLearner)
class WitnessSVM(_BestInstanceSVM):
    """Andrews' MI-SVM, in which the best instance stands for each positive bag.

    An instance scores w·x + b, and a bag scores what its best instance scores.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    coef_, intercept_ : (n_features,) array and float
        w and b.
    objective_history_, duality_gap_ : (n_iter_,) array and float
        The objective after each fit, and the relative duality gap of the last.

    Examples
    --------
    >>> bags = [[[0], [9]], [[1], [8]], [[1], [2]], [[0], [1]]]
    >>> model = WitnessSVM().fit(bags, ["cancer", "cancer", "normal", "normal"])
    >>> str(model.pos_label_), model.predict([[[1], [9]], [[1]]]).tolist()
    ('cancer', ['cancer', 'normal'])
    """


@face_of(CitationKnnLearner)
class CitationKNN(BagClassifier):
    """A vote of a bag's nearest training bags, and of those that count it among their nearest.

    A bag scores the votes for less the votes against, as a share of all. A tie is negative. An
    instance scores the votes that it attracted. A bag's weight multiplies its vote. Features are
    used as given, so scale them with an `InstanceTransformer` if their units differ.

    Parameters
    ----------
    {parameters}

    Examples
    --------
    >>> bags = [[[0], [9]], [[4], [10]], [[1], [2]], [[2], [3]]]
    >>> model = CitationKNN(references=2, citers=1).fit(bags, [True, True, False, False])
    >>> model.predict([[[20], [9.5]], [[2.1]]]).tolist()
    [True, False]
    >>> model.instance_scores([[[20], [9.5]]])[0].tolist()
    [0.0, 4.0]
    """


@face_of(DiverseDensityLearner)
class DiverseDensity(BagClassifier):
    """Finds a point near an instance of every positive bag, and far from all negative instances.

    Bags and instances score in log-odds. It also learns a scale for each feature. The scales start
    equal, so standardise the features with an `InstanceTransformer` if their units differ.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    points_, scales_ : (concepts, n_features) arrays
        Both are 0 for a constant column.
    log_likelihood_ : float
        The logarithm of the diverse density on the training bags.

    Examples
    --------
    >>> bags = [[[0], [5]], [[5], [9]], [[0], [1]], [[8], [9]]]
    >>> model = DiverseDensity().fit(bags, [1, 1, 0, 0])
    >>> model.points_.round(1).tolist(), model.predict([[[2], [5]], [[9]]]).tolist()
    ([[5.0]], [1, 0])
    """

    points_ = _attribute(lambda state: state["points"])
    scales_ = _attribute(lambda state: state["scales"])
    log_likelihood_ = _attribute(lambda state: state["log_likelihoods"])


class InstanceTransformer(TransformerMixin, BagEstimator):
    """Fits a copy of `transformer` on all instances, and maps bags to `Bags`.

    Edges are kept. `whole` becomes the sum of the new instances, as a stored one would describe
    the old features. A supervised transformer sees each instance with its bag's label.

    Parameters
    ----------
    transformer : scikit-learn transformer
        It takes and gives one row per instance.

    Examples
    --------
    >>> from sklearn.preprocessing import MaxAbsScaler
    >>> InstanceTransformer(MaxAbsScaler()).fit_transform([[[1], [2]], [[4]]])[0].tolist()
    [[0.25], [0.5]]
    """

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer

    def fit(self, X: Any, y: Any = None) -> Self:
        bags = as_bags(X)
        labels = None if y is None else np.repeat(np.asarray(y), bags.sizes, axis=0)
        self.transformer_ = clone(self.transformer).fit(bags.instances(), labels)
        self.n_features_in_ = bags.n_features
        return self

    def transform(self, X: Any) -> Bags:
        bags = self._new_bags(X)
        mapped = self.transformer_.transform(bags.instances())
        features = in_layout(mapped, is_sparse(mapped)).astype(np.float32, copy=False)
        if features.ndim != 2 or features.shape[0] != bags.sizes.sum() or not features.shape[1]:
            raise ValueError("The transformer must give one row of features per instance.")
        if not np.isfinite(features.data if is_sparse(features) else features).all():
            raise ValueError("The transformer gave NaN or infinity.")
        edges, weights, edge_offsets = bags.graph()
        offsets, index = offsets_of(bags.sizes), np.arange(len(bags))
        coordinates = None if bags.coordinates is None else bags.coordinates[bags.rows]
        return Bags(features, offsets, edges, weights, edge_offsets, None, index, coordinates)
