"""The methods of `regionsvm.models` as scikit-learn estimators.

An estimator holds no arithmetic and no defaults of its own. `face_of` gives it the options of its
method as parameters, and it fits and predicts through the same object as the workflow does.
"""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import field, fields, make_dataclass
from numbers import Integral
from typing import Any, ClassVar, Self, TypeVar, get_type_hints

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone
from sklearn.metrics import roc_auc_score
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, column_or_1d

from regionsvm.bags import Bags, as_bags, is_sparse, offsets_of
from regionsvm.models.base import Learner, Prediction
from regionsvm.models.citation_knn import CitationKnnLearner
from regionsvm.models.diverse_density import DiverseDensityLearner
from regionsvm.models.latent_model import Regions
from regionsvm.models.latent_svm import LatentLearner, models_of
from regionsvm.models.linear_svm import InstanceLearner, WitnessLearner
from regionsvm.models.rows import in_layout
from regionsvm.models.solver import NotConverged
from regionsvm.parts import checked

Face = TypeVar("Face", bound="type[BagClassifier]")
_NO, _YES = {"0", "-1", "false"}, {"1", "+1", "true"}
_TRIAL_FOLDS, _TRIAL_BAGS = 3, 150  # for finding the positive class; the bags are per class


class BagClassifier(ClassifierMixin, BaseEstimator):
    """A classifier of bags. `X` is `Bags`, or a list of dense or sparse matrices of instances.

    Parameters
    ----------
    pos_label : label or None
        The class whose bags hold at least one positive instance. With None, the labels 0 and 1,
        −1 and 1, or False and True mean what they say. For other labels both ways are tried on
        the training bags, and `pos_label_` tells which one they support.
    """

    _method: ClassVar[Any]

    def fit(self, X: Any, y: Any) -> Self:
        """Train on the bags `X`, given their labels `y` of shape (n_bags,)."""
        learner, bags, y = self._learner(), as_bags(X), column_or_1d(y)
        if len(y) != len(bags):
            raise ValueError(f"There are {len(bags)} bags but {len(y)} labels.")
        if (y != y).any():
            raise ValueError("The labels hold NaN.")
        classes = np.unique(y)
        if len(classes) != 2:
            raise ValueError(f"Training needs exactly two classes, but y holds {classes.tolist()}.")
        positive = positive_label(learner, bags, y, self.pos_label)
        self.state_ = learner.fit(bags, np.where(y == positive, 1, -1).astype(np.int8)[:, None], {})
        self.learner_, self.classes_, self.pos_label_ = learner, classes, positive
        self.n_features_in_ = bags.n_features
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """The (n_bags,) scores. As in all of scikit-learn, high ones speak for `classes_[1]`."""
        scores = self._prediction(X).scores[:, 0]
        return scores if self.pos_label_ == self.classes_[1] else -scores

    def predict(self, X: Any) -> np.ndarray:
        """The (n_bags,) labels."""
        scores = self.decision_function(X)
        # A score of exactly zero goes to the negative class.
        last = scores > 0 if self.pos_label_ == self.classes_[1] else scores >= 0
        return self.classes_[last.astype(int)]

    def instance_scores(self, X: Any) -> list[np.ndarray]:
        """For each bag, how strongly each of its instances speaks for `pos_label_`."""
        bags = self._new_bags(X)
        if (evidence := self._prediction(bags).evidence) is None:
            raise ValueError("This method scores only whole bags.")
        return bags.split(evidence[:, 0])

    def _learner(self) -> Learner:
        options = {option.name: getattr(self, option.name) for option in fields(self._method)}
        if not isinstance(seed := options.get("random_state", 0), Integral):
            options["random_state"] = check_random_state(seed).randint(2**31)
        return self._method(**checked(self._method, options))

    def _prediction(self, X: Any) -> Prediction:
        bags = self._new_bags(X)
        return self.learner_.predict(self.state_, bags)

    def _new_bags(self, X: Any) -> Bags:
        check_is_fitted(self)
        bags = as_bags(X)
        if bags.n_features != self.n_features_in_:
            raise ValueError(
                f"The bags have {bags.n_features} features, "
                f"but the model was fitted on {self.n_features_in_}."
            )
        return bags

    def _fitted(self, name: str) -> Any:
        check_is_fitted(self)
        return self.state_[name][0]


def face_of(method: Any) -> Callable[[Face], Face]:
    """Give a `BagClassifier` the options of `method` as its constructor's parameters.

    Their descriptions take the place of `{parameters}` in its docstring.
    """

    def complete(face: Face) -> Face:
        types = get_type_hints(method)
        options = [(option.name, types[option.name], option.default) for option in fields(method)]
        options.append(("pos_label", Any, field(default=None, kw_only=True)))
        face.__init__ = make_dataclass(face.__name__, options).__init__  # type: ignore[method-assign, misc]
        face._method = method
        described = "\n".join(
            filter(None, map(_parameters, [*method.__mro__[::-1], BagClassifier]))
        )
        face.__doc__ = (inspect.getdoc(face) or "").replace("{parameters}", described)
        return face

    return complete


def _parameters(owner: type) -> str:
    return inspect.cleandoc(owner.__doc__ or "").partition("Parameters\n----------\n")[2]


def positive_label(learner: Learner, bags: Bags, y: np.ndarray, given: Any = None) -> Any:
    """Which of the two labels in `y` marks the bags that hold a positive instance."""
    classes, counts = np.unique(y, return_counts=True)
    if given is not None:
        if given not in classes.tolist():
            raise ValueError(f"pos_label is {given!r}, but y holds {classes.tolist()}.")
        return classes[classes.tolist().index(given)]
    words = [str(label).lower().removesuffix(".0") for label in classes]
    for positive in (0, 1):
        if words[positive] in _YES and words[1 - positive] in _NO:
            return classes[positive]
    support = _support(learner, bags, np.where(y[:, None] == classes, 1, -1).astype(np.int8))
    # Where the bags cannot tell, the rarer class is the likelier positive.
    return classes[max((1, 0), key=lambda side: (support[side], -counts[side]))]


def _support(learner: Learner, bags: Bags, labels: np.ndarray) -> np.ndarray:
    """For each column of `labels`, the held-out ROC AUC of the bags' strongest instances.

    Only the positive class has instances that the other lacks, so only there is that area high.
    """
    sides = [np.flatnonzero(signs > 0) for signs in labels.T]
    sides = [side[:: -(-len(side) // _TRIAL_BAGS)] for side in sides]
    n_folds, areas = min(_TRIAL_FOLDS, *map(len, sides)), []
    for fold in range(n_folds):
        held_out = np.concatenate([side[fold::n_folds] for side in sides])
        train = np.setdiff1d(np.concatenate(sides), held_out if n_folds > 1 else [])
        with warnings.catch_warnings(action="ignore", category=NotConverged):
            found = learner.predict(learner.fit(bags[train], labels[train], {}), bags[held_out])
        strongest = found.scores
        if found.evidence is not None:
            strongest = np.maximum.reduceat(found.evidence, offsets_of(bags[held_out].sizes)[:-1])
        areas.append(roc_auc_score(labels[held_out] > 0, strongest, average=None))
    return np.mean(areas, axis=0).round(9)


class _SVM(BagClassifier):
    @property
    def objective_history_(self) -> np.ndarray:
        check_is_fitted(self)
        return self.state_["history"][:, 0]

    @property
    def duality_gap_(self) -> float:
        check_is_fitted(self)
        return float(self.state_["history"][-1, 1])

    @property
    def n_iter_(self) -> int:
        return int(self._fitted("rounds"))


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
        The last state is "figure". Like all below, it is that of the first start, for `pos_label_`.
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

    coef_ = property(lambda self: self._fitted("weights")[0])
    intercept_ = property(lambda self: self._fitted("bias")[0])
    pairwise_ = property(lambda self: self._fitted("pairwise")[0])

    def region_labels(self, X: Any) -> list[np.ndarray]:
        """For each bag, its best states Z. With two states, 1 is figure and 0 is ground."""
        regions = Regions(self._new_bags(X))
        model = next(models_of(self.state_))[0]
        return regions.bags.split(model.score(regions, model.unary(regions))[1].states)


class _BestInstanceSVM(_SVM):
    coef_ = property(lambda self: self._fitted("weights"))
    intercept_ = property(lambda self: self._fitted("biases"))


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
        w and b, for `pos_label_`.
    objective_history_, duality_gap_ : (n_iter_,) array and float
        The objective after each fit, and the relative duality gap of the last.

    Examples
    --------
    >>> bags = [[[0], [9]], [[1], [8]], [[1], [2]], [[0], [1]]]
    >>> InstanceSVM().fit(bags, [1, 1, 0, 0]).predict([[[1], [9]], [[1]]]).tolist()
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
        w and b, for `pos_label_`.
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
    instance scores the votes that it attracted. Features are used as given, so scale them with an
    `InstanceTransformer` if their units differ.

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

    points_ = property(lambda self: self._fitted("points"))
    scales_ = property(lambda self: self._fitted("scales"))
    log_likelihood_ = property(lambda self: self._fitted("log_likelihoods"))

    def predict_proba(self, X: Any) -> np.ndarray:
        """The (n_bags, 2) probabilities, in the order of `classes_`."""
        return expit(np.outer(self.decision_function(X), [-1, 1]))


class InstanceTransformer(TransformerMixin, BaseEstimator):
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
        check_is_fitted(self)
        bags = as_bags(X)
        mapped = self.transformer_.transform(bags.instances())
        features = in_layout(mapped, is_sparse(mapped)).astype(np.float32, copy=False)
        if features.ndim != 2 or features.shape[0] != bags.sizes.sum() or not features.shape[1]:
            raise ValueError("The transformer must give one row of features per instance.")
        if not np.isfinite(features.data if is_sparse(features) else features).all():
            raise ValueError("The transformer gave NaN or infinity.")
        edges, weights, edge_offsets = bags.graph()
        offsets, index = offsets_of(bags.sizes), np.arange(len(bags))
        return Bags(features, offsets, edges, weights, edge_offsets, None, index)
