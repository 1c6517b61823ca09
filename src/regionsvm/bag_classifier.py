"""The base class that turns any method in `regionsvm.models` into a scikit-learn classifier.

An estimator holds no arithmetic and no defaults of its own. `face_of` gives it the options of its
method as parameters, and it fits and predicts through the same object as the workflow does.
"""

import inspect
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import field, fields, make_dataclass
from numbers import Integral
from typing import Any, ClassVar, Self, get_type_hints

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import roc_auc_score
from sklearn.utils import check_random_state, compute_sample_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from regionsvm.bags import Bags, as_bags
from regionsvm.errors import UserError
from regionsvm.models.base import Learner, Prediction, State
from regionsvm.models.diverse_density import DiverseDensityLearner
from regionsvm.models.linear_svm import WitnessLearner
from regionsvm.models.own_estimator import upgraded
from regionsvm.models.solver import NotConverged
from regionsvm.parts import checked

_NO, _YES = {"0", "-1", "false"}, {"1", "+1", "true"}
# The trials that find the positive class see at most this many bags of each class.
_TRIAL_FOLDS, _TRIAL_BAGS = 3, 150
_DECISIVE = 0.25  # a lead in ROC AUC that needs no second opinion
_MOST_VALUES = 20_000_000  # beyond these, a second opinion would cost more than the training


class BagEstimator(BaseEstimator):
    """An estimator whose `X` is `Bags`, or a list of dense or sparse matrices of instances."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags

    def _new_bags(self, X: Any) -> Bags:
        check_is_fitted(self)
        bags = as_bags(X)
        if bags.n_features != self.n_features_in_:
            raise ValueError(
                f"The bags have {bags.n_features} features, "
                f"but the model was fitted on {self.n_features_in_}."
            )
        return bags


class BagClassifier(ClassifierMixin, BagEstimator):
    """Two classes get one model, for `pos_label_`. More get one each, against all the others.

    Parameters
    ----------
    pos_label : label or None
        Of two classes, the one whose bags hold at least one positive instance. With None, the
        labels 0 and 1, −1 and 1, or False and True mean what they say. Other labels are tried both
        ways on the training bags, and `pos_label_` tells which way the bags support.
    class_weight : dict, "balanced" or None
        A factor on the weight of each class's bags. "balanced" gives all classes the same total.
    """

    _method: ClassVar[Any]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on the bags `X`. Their labels `y` and their weights have shape (n_bags,)."""
        learner, bags, y = self._learner(), as_bags(X), column_or_1d(y, warn=True)
        weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
        if len(y) != len(bags):
            raise ValueError(f"There are {len(bags)} bags but {len(y)} labels.")
        if (y != y).any() or (y.dtype.kind == "f" and np.isinf(y).any()):
            raise ValueError("The labels y hold NaN or infinity.")
        if weights.shape != y.shape or not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError("sample_weight must hold one number of zero or more for each bag.")
        weights = weights * compute_sample_weight(self.class_weight, y)
        bags, y, weights = bags[weights > 0], y[weights > 0], weights[weights > 0]
        classes, positive = np.unique(y), None
        if len(classes) < 2:
            found = f"only one class, {classes[0]}" if len(classes) else "only weights of zero"
            raise ValueError(f"Training needs two classes or more, but the bags have {found}.")
        if len(classes) == 2:
            positive = positive_label(bags, y, self.pos_label)
        else:
            check_classification_targets(y)
            if self.pos_label is not None:
                raise ValueError(f"pos_label is for two classes, but y holds {len(classes)}.")
        signs = np.where(y[:, None] == (classes if positive is None else positive), 1, -1)
        self.state_ = learner.fit(bags, signs * weights[:, None], {})
        self.learner_, self.classes_, self.pos_label_ = learner, classes, positive
        self.n_features_in_ = bags.n_features
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """The (n_bags, n_classes) scores. Two classes have (n_bags,), high for `classes_[1]`."""
        scores = self._by_class(self._prediction(X).scores.T).T
        return -scores if self.pos_label_ == self.classes_[0] else scores

    def predict(self, X: Any) -> np.ndarray:
        """The (n_bags,) labels. Between two classes, a score of exactly zero is negative."""
        scores = self.decision_function(X)
        if scores.ndim == 2:
            return self.classes_[scores.argmax(axis=1)]
        last = scores > 0 if self.pos_label_ == self.classes_[1] else scores >= 0
        return self.classes_[last.astype(int)]

    @available_if(lambda self: hasattr(self._method, "log_probability"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """The (n_bags, n_classes) probabilities, in the order of `classes_`."""
        scores = self.decision_function(X)
        scores = scores if scores.ndim == 2 else np.outer(scores, [-1, 1])
        return softmax(self.learner_.log_probability(scores), axis=1)

    def instance_scores(self, X: Any) -> list[np.ndarray]:
        """For each bag, how strongly each of its instances speaks for `pos_label_`.

        With more than two classes, each array has one column per class.
        """
        bags = self._new_bags(X)
        if (evidence := self._prediction(bags).evidence) is None:
            raise ValueError("This method scores only whole bags.")
        return bags.split(self._by_class(evidence.T).T)

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        if "classes_" in attributes and "state_" not in attributes:
            attributes = upgraded(self._method, attributes)
        super().__setstate__(attributes)

    def _learner(self) -> Any:
        options = {option.name: getattr(self, option.name) for option in fields(self._method)}
        if not isinstance(seed := options.get("random_state", 0), Integral):
            options["random_state"] = check_random_state(seed).randint(2**31)
        return self._method(**checked(self._method, options))

    def _prediction(self, X: Any) -> Prediction:
        bags = self._new_bags(X)
        return self.learner_.predict(self.state_, bags)

    def _by_class(self, values: Any) -> Any:
        """`values` has one entry per model. Two classes have one model, which stands alone."""
        return values[0] if len(self.classes_) == 2 else values

    def _fitted(self, read: Callable[[State], Any]) -> Any:
        """A fitted attribute, from what `read` finds in the state for each model."""
        check_is_fitted(self)
        return self._by_class(read(self.state_))


def face_of[Face: type[BagClassifier]](method: Any) -> Callable[[Face], Face]:
    """Give a `BagClassifier` the options of `method` as its constructor's parameters.

    Their descriptions take the place of `{parameters}` in its docstring.
    """

    def complete(face: Face) -> Face:
        types = get_type_hints(method)
        options = [(option.name, types[option.name], option.default) for option in fields(method)]
        for name in ("pos_label", "class_weight"):
            options.append((name, Any, field(default=None, kw_only=True)))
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


def positive_label(bags: Bags, y: np.ndarray, given: Any = None) -> Any:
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
    # On a tie the rarer class is the likelier positive, and then the one that sorts last.
    usual, other = classes if counts[0] < counts[1] else classes[::-1]
    sides = [np.flatnonzero(y == label) for label in (usual, other)]
    sides = [side[:: -(-len(side) // _TRIAL_BAGS)] for side in sides]
    bags, signs = bags[np.concatenate(sides)], np.repeat([1, -1], list(map(len, sides)))
    # A linear witness stands out among many features, but cannot lie between negative instances.
    lead = _lead(WitnessLearner(), bags, signs)
    if abs(lead) < _DECISIVE and bags.sizes.sum() * bags.n_features <= _MOST_VALUES:
        with suppress(UserError):  # all instances are equal
            lead += _lead(DiverseDensityLearner(starts=8, max_iter=15), bags, signs)
    return usual if round(lead, 9) >= 0 else other


def _lead(learner: Learner, bags: Bags, signs: np.ndarray) -> float:
    """How much higher the held-out ROC AUC is with these signs than with their opposites.

    The learner must explain a positive bag by one instance, which fails the wrong way round.
    """
    labels = np.column_stack([signs, -signs])
    n_folds, areas = min(_TRIAL_FOLDS, *(labels > 0).sum(axis=0)), []
    for fold in range(n_folds):
        held_out = np.arange(len(bags)) % n_folds == fold
        train = ~held_out if n_folds > 1 else held_out
        with warnings.catch_warnings(action="ignore", category=NotConverged):
            scores = learner.search(bags[train], labels[train], bags[held_out], [{}])[0]
        areas.append(roc_auc_score(labels[held_out] > 0, scores, average=None))
    return float(np.subtract(*np.mean(areas, axis=0)))
