"""What every classifier of bags promises."""

import pickle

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

from regionsvm import (
    Bags,
    CitationKNN,
    DiverseDensity,
    InstanceSVM,
    InstanceTransformer,
    RegionLatentSVM,
    WitnessSVM,
)

CLASSIFIERS = [
    (CitationKNN(rank="max"), {"references": [1, 3]}),
    (DiverseDensity(starts=6), {"method": ["noisy_or", "em"]}),
    (InstanceSVM(C=10), {"C": [3, 10]}),
    (WitnessSVM(C=10), {"C": [3, 10]}),
    (RegionLatentSVM(C=10), {"C": [3, 10]}),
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


@pytest.mark.parametrize("labels", [("bare", "cat"), (-1, 1), (False, True), (2.5, 7.0)])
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
        (BAGS, np.ones(len(Y)), "exactly two classes"),
        (BAGS, np.arange(len(Y)) % 3, "exactly two classes"),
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
