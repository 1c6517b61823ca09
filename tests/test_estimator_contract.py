"""What every classifier of bags promises."""

import inspect
import pickle
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectKBest
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator
from sklearn.utils.validation import validate_data

from regionsvm import (
    Bags,
    CitationKNN,
    DiverseDensity,
    InstanceSVM,
    InstanceTransformer,
    RegionLatentSVM,
    TopKSVM,
    WitnessSVM,
)
from regionsvm.bag_classifier import BagClassifier, face_of
from regionsvm.models import MODELS
from regionsvm.models.own_estimator import EstimatorLearner
from regionsvm.parts import build, factory_of

CLASSIFIERS = [
    (CitationKNN(rank="max"), {"references": [1, 3]}),
    (DiverseDensity(starts=6), {"method": ["noisy_or", "em"]}),
    (InstanceSVM(), {"C": [3, 10]}),
    (WitnessSVM(), {"C": [3, 10]}),
    (TopKSVM(), {"top": [1, 2]}),
    (RegionLatentSVM(), {"C": [3, 10]}),
]


@pytest.fixture(params=[pair[0] for pair in CLASSIFIERS], ids=lambda model: type(model).__name__)
def model(request):
    return clone(request.param)


def problem(seed=0, count=24, largest=4):
    """The last instance of a positive bag, and no other, has a large first feature."""
    random = np.random.default_rng(seed)
    bags = [random.uniform(0, 0.2, (size, 4)) for size in random.integers(1, largest + 1, count)]
    y = np.arange(count) % 2
    for bag in bags[1::2]:
        bag[-1] = bag[-1] / 10 + [1, 0, 0, 0]
    return bags, y


BAGS, Y = problem()
NEW, NEW_Y = problem(seed=1)


def test_it_learns(model):
    assert model.fit(BAGS, Y) is model
    assert (model.predict(NEW) == NEW_Y).all()


def test_it_points_at_the_instance(model):
    if isinstance(model, CitationKNN):
        model.set_params(rank=1)  # the maximal distance is set by the worst match
    scores = model.fit(BAGS, Y).instance_scores(NEW)
    assert [values.shape for values in scores] == [(len(bag),) for bag in NEW]
    assert all(values.argmax() == len(values) - 1 for values in scores[1::2])


def test_clones_pickles_and_refits_give_the_same_scores(model):
    scores = model.fit(BAGS, Y).decision_function(NEW)
    copies = pickle.loads(pickle.dumps(model)), clone(model).fit(NEW, 1 - NEW_Y).fit(BAGS, Y)
    for copy in copies:
        assert (copy.decision_function(NEW) == scores).all()


def test_lists_bags_and_views_are_equal(model):
    scores = model.fit(BAGS, Y).decision_function(NEW)
    store = Bags.from_list(NEW + BAGS)
    model.fit(store[len(NEW) :], Y)
    assert model.decision_function(store[: len(NEW)]) == pytest.approx(scores, abs=1e-5)


def test_a_score_does_not_depend_on_the_bags_beside_it(model):
    scores = model.fit(BAGS, Y).decision_function(NEW)
    assert [model.decision_function([bag])[0] for bag in NEW[:5]] == scores[:5].tolist()


def test_sparse_equals_dense(model):
    scores = model.fit(BAGS, Y).decision_function(NEW)
    model.fit([sparse.csr_matrix(bag) for bag in BAGS], Y)
    for new in (NEW, [sparse.coo_array(bag) for bag in NEW]):
        assert model.decision_function(new) == pytest.approx(scores, rel=0.02, abs=0.02)


@pytest.mark.parametrize(
    "labels", [("bare", "cat"), ("cat", "dog"), (-1, 1), (False, True), (7.0, 2.5)]
)
def test_any_two_labels_work(model, labels):
    labels = np.array(labels)
    assert (model.fit(BAGS, labels[Y].tolist()).predict(NEW) == labels[NEW_Y]).all()


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda bag: np.column_stack([bag, [[0, 0.5]] * len(bag)]), id="constant"),
        pytest.param(lambda bag: bag[-1:], id="one instance"),
        pytest.param(lambda bag: np.vstack([bag, bag]), id="duplicates"),
    ],
)
def test_degenerate_bags_get_right_answers(model, change):
    assert model.fit(list(map(change, BAGS)), Y).score(list(map(change, NEW)), NEW_Y) == 1


@pytest.mark.parametrize("pack", [list, Bags.from_list])
@pytest.mark.parametrize(("model", "grid"), CLASSIFIERS, ids=lambda value: type(value).__name__)
def test_pipelines_searches_and_cross_validation_work(model, grid, pack):
    pipeline = make_pipeline(InstanceTransformer(MaxAbsScaler()), model)
    assert cross_val_score(pipeline, pack(BAGS), Y, cv=2, scoring="roc_auc").min() > 0.8
    grid = {f"{pipeline.steps[-1][0]}__{name}": values for name, values in grid.items()}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(pack(BAGS), Y)
    assert search.score(pack(NEW), NEW_Y) > 0.8


@pytest.mark.parametrize(
    ("bags", "y", "message"),
    [
        ([np.zeros((0, 4)), *BAGS[1:]], Y, "Bag 0 is empty"),
        ([*BAGS[:-1], np.full((1, 4), np.nan)], Y, "Bag 23 holds NaN"),
        (BAGS, np.ones(len(Y)), "only one class"),
        (BAGS, np.linspace(0, 1, len(Y)), "continuous"),
        (BAGS, Y[:-1], "24 bags but 23 labels"),
    ],
)
def test_bad_training_data_is_refused(model, bags, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(bags, y)


@pytest.mark.parametrize("method", ["predict", "decision_function", "instance_scores"])
def test_it_needs_a_fit_on_the_same_features(model, method):
    with pytest.raises(NotFittedError):
        getattr(model, method)(NEW)
    with pytest.raises(ValueError, match="fitted on 4"):
        getattr(model.fit(BAGS, Y), method)([np.ones((2, 3))])


@pytest.mark.parametrize("kind", MODELS)
def test_an_estimator_and_the_workflow_agree(kind):
    method = factory_of("model", {"kind": kind})
    public = [type(model) for model, _ in CLASSIFIERS if model._method is method]
    face = public[0] if public else face_of(method)(type("Face", (BagClassifier,), {}))
    seeded = {"random_state": 5} if hasattr(method, "random_state") else {}
    bags, new = (Bags.from_list(some, coordinates=[b[:, 2:] for b in some]) for some in (BAGS, NEW))
    estimator, learner = face(**seeded).fit(bags, Y), build("model", {"kind": kind}, seed=5)
    assert estimator.learner_ == learner
    searched = learner.search(bags, np.int8(2 * Y - 1)[:, None], new, [{}])[0, :, 0]
    assert estimator.decision_function(new).tolist() == searched.tolist()


def test_every_parameter_is_in_the_signature_and_documented_with_its_type(model):
    names = [option.name for option in fields(model._method)] + ["pos_label", "class_weight"]
    assert list(inspect.signature(type(model)).parameters) == names
    assert [name for name in names if f"\n{name} : " not in model.__doc__] == []


@pytest.mark.parametrize("labels", [("normal", "cancer"), ("healthy", "tumour"), (2, 1)])
def test_the_bags_tell_which_label_is_positive(model, labels):
    named = clone(model).fit(BAGS, np.array(labels)[Y])
    assert named.pos_label_ == labels[1]
    scores, turned = model.fit(BAGS, Y).decision_function(NEW), labels[1] < labels[0]
    assert named.decision_function(NEW).tolist() == (-scores if turned else scores).tolist()
    assert np.array_equal(named.instance_scores(NEW)[1], model.instance_scores(NEW)[1])


@pytest.mark.parametrize("labels", [("normal", "cancer"), ("healthy", "tumour")])
def test_a_positive_instance_may_lie_between_the_negative_ones(labels):
    random, y = np.random.default_rng(0), np.arange(60) % 2
    angles = random.uniform(0, 2 * np.pi, (60, 5))
    bags = np.stack([np.cos(angles), np.sin(angles)], axis=2)
    bags[y == 1, 0] *= 0.05
    assert DiverseDensity(starts=5).fit(bags, np.array(labels)[y]).pos_label_ == labels[1]


@pytest.mark.parametrize("labels", [(0, 1), (-1.0, 1.0), (False, True), ("-1", "+1")])
def test_plain_labels_mean_what_they_say_and_pos_label_overrides_them(labels):
    y = np.array(labels)[1 - Y]
    assert WitnessSVM().fit(BAGS, y).pos_label_ == labels[1]
    assert WitnessSVM(pos_label=labels[0]).fit(BAGS, y).score(NEW, np.array(labels)[1 - NEW_Y]) == 1
    with pytest.raises(ValueError, match="pos_label is 'cat'"):
        WitnessSVM(pos_label="cat").fit(BAGS, y)


@pytest.mark.parametrize("factor", [2.0**-20, 128])
def test_the_defaults_give_the_same_scores_at_any_scale(model, factor):
    def scores(factor):
        edges = [[[0, len(bag) - 1]] for bag in BAGS]
        bags = Bags.from_list([factor * bag for bag in BAGS], edges)
        return model.fit(bags, Y).decision_function(bags)

    assert scores(factor) == pytest.approx(scores(1), abs=1e-6)


def test_several_classes_each_find_their_instance_and_one_may_have_none(model):
    def three_classes(seed):
        bags, y = problem(seed, count=48)
        for bag in bags[3::4]:
            bag[-1] = bag[-1, ::-1]
        return bags, np.where(y, np.tile(["", "first", "", "last"], 12), "none")

    if isinstance(model, CitationKNN):
        model.set_params(rank=1)
    new, truth = three_classes(1)
    assert model.fit(*three_classes(0)).score(new, truth) > 0.85
    evidence = model.instance_scores(new)
    for column, bags in enumerate([evidence[1::4], evidence[3::4]]):
        assert np.mean([bag[:, column].argmax() == len(bag) - 1 for bag in bags]) > 0.9


@pytest.mark.filterwarnings("ignore::regionsvm.models.solver.NotConverged")
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("svm", [InstanceSVM, WitnessSVM, TopKSVM, RegionLatentSVM])
def test_a_weight_equals_repeating_the_bag(svm, loss):
    model, counts = svm(loss=loss, tol=1e-6), np.arange(len(Y)) % 3
    repeated = np.repeat(np.arange(len(Y)), counts)
    expected = clone(model).fit([BAGS[m] for m in repeated], Y[repeated]).decision_function(NEW)
    assert model.fit(BAGS, Y, counts).decision_function(NEW) == pytest.approx(expected, abs=0.01)


def test_a_class_weight_is_a_weight_on_each_of_its_bags(model):
    noisy = np.append(1 - Y[:4], Y[4:])
    plain = model.fit(BAGS, noisy).decision_function(NEW)
    weighted = model.fit(BAGS, noisy, 1 + 4 * noisy).decision_function(NEW)
    assert weighted.mean() > plain.mean()
    model.set_params(class_weight={1: 5}).fit(BAGS, noisy)
    assert model.decision_function(NEW).tolist() == weighted.tolist()


def test_only_the_methods_that_define_probabilities_give_them(model):
    assert hasattr(model, "predict_proba") == isinstance(model, CitationKNN | DiverseDensity)
    inputs = get_tags(model).input_tags
    assert inputs.three_d_array and not inputs.two_d_array


class OnRows:
    """Makes each row of a table a bag, since scikit-learn's checks know only tables."""

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = True, False
        return tags

    def fit(self, X, y, sample_weight=None):
        return super().fit(validate_data(self, X)[:, None], y, sample_weight)

    def _new_bags(self, X):
        return super()._new_bags(validate_data(self, X, reset=False)[:, None])


class CitationKNNOnRows(OnRows, CitationKNN): ...


class DiverseDensityOnRows(OnRows, DiverseDensity): ...


class InstanceSVMOnRows(OnRows, InstanceSVM): ...


class WitnessSVMOnRows(OnRows, WitnessSVM): ...


class TopKSVMOnRows(OnRows, TopKSVM): ...


class RegionLatentSVMOnRows(OnRows, RegionLatentSVM): ...


@pytest.mark.filterwarnings("ignore::regionsvm.models.solver.NotConverged")
@pytest.mark.parametrize("on_rows", OnRows.__subclasses__())
def test_scikit_learns_checks_pass(on_rows):
    model = on_rows(**{"starts": 3} if on_rows is DiverseDensityOnRows else {})
    # The iterative solvers stop short of seven digits, and a weighted vote is not two neighbours.
    failing = {"check_sample_weight_equivalence_on_dense_data": "equal only within `tol`"}
    if isinstance(model, CitationKNN):
        failing["check_class_weight_classifiers"] = "no weight helps a class without voters"
    if isinstance(model, DiverseDensity):
        failing["check_non_transformer_estimators_n_iter"] = "each start has its own count"
    results = check_estimator(model, expected_failed_checks=failing, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50


def test_the_estimators_in_a_model_file_of_format_1_predict_as_before():
    """Release 0.1.0 wrote the state: a pipeline for each classifier, fitted to `BAGS` and `Y`."""
    with np.load(Path(__file__).parent / "released_models" / "estimators1.npz") as stored:
        found = EstimatorLearner(None, {}, 0).predict(stored, Bags.from_list(NEW))
        assert found.scores == pytest.approx(stored["scores"], abs=1e-5)
        assert found.evidence == pytest.approx(stored["evidence"], abs=1e-5)


def test_the_transformer_maps_instances_and_keeps_the_edges_of_a_view():
    edges = [[[0, len(bag) - 1]] * (number % 3) for number, bag in enumerate(BAGS)]
    weights = [np.full(len(pairs), number) for number, pairs in enumerate(edges)]
    view = Bags.from_list(BAGS, edges, weights)[[5, 1, 8, 3]]
    kernel = Nystroem(n_components=3, random_state=0)
    mapped = InstanceTransformer(kernel).fit_transform(view)
    assert mapped.instances() == pytest.approx(kernel.fit_transform(view.instances()))
    assert (mapped.sizes == view.sizes).all()
    for ours, theirs in zip(mapped.graph(), view.graph(), strict=True):
        assert np.array_equal(ours, theirs)


def test_a_supervised_transformer_sees_the_labels_of_the_bags():
    transformer = InstanceTransformer(SelectKBest(k=1)).fit(BAGS, Y)
    assert transformer.transformer_.get_support(indices=True).tolist() == [0]


def test_a_transformer_that_gives_nan_is_refused():
    with pytest.raises(ValueError, match="NaN"):
        InstanceTransformer(FunctionTransformer(lambda rows: rows * np.nan)).fit_transform(BAGS)


def test_the_default_top_k_scorer_finds_a_few_instances_among_thousands():
    features = np.random.default_rng(0).standard_normal((70, 5000, 48), np.float32)
    y = np.arange(70) % 2
    features[y == 1, :40, :8] += 1.5
    scores = TopKSVM(top=1).fit(list(features[:50]), y[:50]).decision_function(list(features[50:]))
    assert scores[1::2].min() > scores[::2].max()
