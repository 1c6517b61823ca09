"""Probabilities, thresholds, and the models that `train` chooses among."""

import itertools

import numpy as np
import pytest
from project import CLASSES
from scipy.optimize import minimize
from scipy.special import expit, softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import f1_score

from regionsvm import Bags, Classifier
from regionsvm.evaluation.decision import Decision, fit_decision, kind_of_labels
from regionsvm.evaluation.precision import choose_threshold
from regionsvm.files import read_json
from regionsvm.models.discriminant import DiscriminantLearner
from regionsvm.models.matched_filter import MatchedFilterLearner
from regionsvm.models.top_k import TopKLearner


def signs_of(numbers, n_classes):
    return np.where(np.asarray(numbers)[:, None] == np.arange(n_classes), 1, -1).astype(np.int8)


@pytest.mark.parametrize(
    ("signs", "told", "kind"),
    [
        ([[1, -1], [-1, 1]], None, "one"),
        ([[1, -1], [-1, 1], [-1, -1]], None, "one_or_none"),
        ([[1], [-1]], None, "one_or_none"),
        ([[1, 1], [-1, 1]], None, "several"),
        ([[0, -1], [-1, 1]], None, "several"),
        ([[1, -1], [-1, 1]], False, "several"),
    ],
)
def test_the_labels_tell_how_many_classes_an_image_has(signs, told, kind):
    assert kind_of_labels(np.array(signs), told) == kind


@pytest.mark.parametrize("kind", ["several", "one", "one_or_none"])
def test_calibration_recovers_the_probabilities_that_drew_the_labels(kind):
    random = np.random.default_rng(0)
    scores = random.normal(size=(20_000, 3))
    logits = 2 * scores + [0.5, -1, 0]
    if kind == "several":
        true = expit(logits)
        signs = np.where(random.random(true.shape) < true, 1, -1)
    else:
        true = softmax(np.pad(logits, [(0, 0), (0, int(kind != "one"))]), axis=1)
        signs = signs_of((random.random((len(true), 1)) > true.cumsum(axis=1)).sum(axis=1), 3)
    decision = fit_decision(scores, signs, kind)
    np.testing.assert_allclose(decision.probabilities(scores), true[:, :3], atol=0.03)
    if kind != "several":
        present = decision.margins(scores) > 0
        assert present.sum(axis=1).max() == 1 and present.any(axis=1).all() == (kind == "one")
        found = present.any(axis=1)
        assert (present.argmax(axis=1) == true[:, :3].argmax(axis=1))[found].mean() > 0.98
        # For calibrated probabilities, the best F1 is reached at a threshold of half that F1.
        f1 = f1_score((signs > 0).any(axis=1), found)
        assert kind == "one" or true[found, :3].sum(axis=1).min() == pytest.approx(f1 / 2, abs=0.07)


def test_a_tie_still_has_one_class_and_faultless_scores_are_not_certain():
    tied = Decision([0, 0], "one", True, 1.0, [0, 0])
    assert (tied.margins(np.zeros((1, 2))) > 0).tolist() == [[True, False]]
    signs = signs_of([0, 1] * 10, 2)
    assert 0.9 < fit_decision(1.0 * signs, signs, "one").probabilities(signs).max() < 0.99


@pytest.mark.parametrize("seed", range(5))
def test_a_wanted_recall_or_precision_gives_the_best_threshold_that_reaches_it(seed):
    random = np.random.default_rng(seed)
    labels = np.where(random.random(60) < 0.4, 1, -1)
    scores = (labels + random.normal(size=60)).round(1)

    def figures(threshold):
        hits = (labels[scores > threshold] > 0).sum()
        return hits / (labels > 0).sum(), hits / (scores > threshold).sum()

    every = [figures(value - 0.01) for value in scores]
    recall, precision = figures(choose_threshold(labels, scores, recall=0.9))
    assert recall >= 0.9 and precision == max(p for r, p in every if r >= 0.9)
    recall, precision = figures(choose_threshold(labels, scores, precision=0.9))
    assert precision >= 0.9 and recall == max(r for r, p in every if p >= 0.9)


@pytest.mark.parametrize("count", [12, 200])
def test_the_discriminant_is_scikit_learns(count):
    random, classes = np.random.default_rng(0), np.arange(count) % 3
    rows = (random.normal(size=(count, 20)) + classes[:, None] / 3).astype(np.float32)
    bags, learner = Bags.from_list(rows[:, None]), DiscriminantLearner(shrinkage=1)
    ours = learner.predict(learner.fit(bags, signs_of(classes, 2), {}), bags).scores

    class DoubledShrinkage:  # Σ + mean variance × I is twice scikit-learn's shrinkage of ½.
        def fit(self, rows):
            plain = np.cov(rows.T, bias=True)
            self.covariance_ = plain + np.trace(plain) / len(plain) * np.eye(len(plain))

    peer = LinearDiscriminantAnalysis(solver="lsqr", covariance_estimator=DoubledShrinkage())
    theirs = peer.fit(rows.astype(float), classes).predict_proba(rows)[:, :2]
    np.testing.assert_allclose(expit(ours), theirs, atol=1e-5)


def test_top_k_scores_its_best_set_and_reaches_a_local_minimum():
    random, signs = np.random.default_rng(0), signs_of(np.arange(30) % 2, 1)
    instances = random.normal(size=(30, 5, 2)).astype(np.float32)
    instances[signs[:, 0] > 0, :2, 0] += 2
    bags, learner = Bags.from_list(instances), TopKLearner(C=1, top=2, tol=1e-5, rounds=50)
    state = learner.fit(bags, signs, {})
    pairs = instances[:, list(itertools.combinations(range(5), 2))].mean(axis=2)
    weights, bias, centre = state["weights"][0], state["biases"][0], instances.mean(axis=(0, 1))
    scores = learner.predict(state, bags).scores[:, 0]
    np.testing.assert_allclose(scores, (pairs @ weights).max(axis=1) + bias, atol=1e-5)

    def objective(values):
        margins = signs[:, 0] * (((pairs - centre) @ values[:2]).max(axis=1) + values[2])
        return values @ values / 2 + np.square(np.maximum(1 - margins, 0)).sum()

    ours = np.append(weights, bias + centre @ weights)
    assert objective(ours) < 1.001 * minimize(objective, ours, method="Nelder-Mead").fun


@pytest.mark.parametrize("rounds", [1, 2, 8])
def test_top_k_records_the_true_objective_of_the_model_that_it_keeps(rounds):
    random, signs = np.random.default_rng(0), signs_of(np.arange(40) % 2, 1)
    instances = random.normal(size=(40, 30, 6)).astype(np.float32)
    instances[signs[:, 0] > 0, 0, 0] += 3
    state = TopKLearner(C=1, top=1, rounds=rounds).fit(Bags.from_list(instances), signs, {})
    weights, bias = state["weights"][0], state["biases"][0]
    losses = np.maximum(1 - signs[:, 0] * ((instances @ weights).max(axis=1) + bias), 0) ** 2
    regulariser = (weights @ weights + (bias + instances.mean(axis=(0, 1)) @ weights) ** 2) / 2
    assert state["history"][-1, 0] == pytest.approx(regulariser + losses.sum(), rel=1e-4)
    assert (np.diff(state["history"][:, 0]) <= 0).all()


def test_glaring_examples_do_not_hide_faint_ones_from_the_matched_filter():
    random, signs = np.random.default_rng(0), signs_of(np.arange(100) % 2, 1)
    instances = random.normal(size=(100, 200, 8)).astype(np.float32)
    instances[signs[:, 0] > 0, :2, 0] += 7
    instances[:6:2, :2, :2] = 100
    bags, learner = Bags.from_list(instances), MatchedFilterLearner()
    found = learner.predict(learner.fit(bags[:60], signs[:60], {}), bags[60:])
    assert (np.sign(found.scores) == signs[60:]).all()


def test_the_matched_filter_learns_to_ignore_look_alikes():
    random, signs = np.random.default_rng(0), signs_of(np.arange(80) % 2, 1)
    instances = random.normal(size=(80, 2000, 4)).astype(np.float32)
    instances[signs[:, 0] > 0, :2, :2] += [8, 6]
    instances[:, 2:4, 1] += 16
    bags = Bags.from_list(instances)

    def mistakes(learner):
        found = learner.predict(learner.fit(bags[:40], signs[:40], {}), bags[40:])
        return (np.sign(found.scores) != signs[40:]).sum()

    assert mistakes(MatchedFilterLearner()) <= 1 < 5 < mistakes(MatchedFilterLearner(2, 0.01, 0))


def test_the_matched_filter_finds_two_instances_among_five_hundred():
    random, signs = np.random.default_rng(0), signs_of(np.arange(60) % 2, 1)
    instances = random.normal(size=(60, 500, 8)).astype(np.float32)
    instances[signs[:, 0] > 0, 7:9, 0] += 6
    instances[:, 30, 1:] *= 4  # Every bag has a rare instance that means nothing.
    mixed = instances @ (random.normal(size=(8, 8)) * np.logspace(0, 0.5, 8)).astype(np.float32)
    bags, learner = Bags.from_list(mixed), MatchedFilterLearner(top=2, shrinkage=1e-4)
    found = learner.predict(learner.fit(bags[:40], signs[:40], {}), bags[40:])
    assert (np.sign(found.scores) == signs[40:]).all()
    assert set(found.evidence.reshape(20, 500).argmax(axis=1)[signs[40:, 0] > 0]) == {7, 8}


def test_the_workflow_extends_a_grid_and_saves_the_combination_that_it_scored(resumed):
    top_k = {"kind": "top_k", "intercept_scaling": 0.1, "grid": {"top": [4, 8]}}
    experiment = {
        "models": {"top_k": top_k, "rblsvm": None},
        "extend_grids": True,
        "combine": ["top_k", "bow_svm"],
        "export": "combined",
    }
    resumed.snakemake("-c2", "table1", "quick/model.npz", experiment=experiment)
    choices = {
        f.name.split("-")[0]: read_json(f) for f in resumed.output("work").glob("choose/[tc]*.json")
    }
    tried = [point["top"] for point in choices["top_k"]["grid"]]
    assert min(tried) < choices["top_k"]["chosen"]["top"] < max(tried) or 1 in tried
    assert len(tried) > 2 and len(choices["combined"]["grid"]) == 3
    assert choices["combined"]["val_map"] >= choices["top_k"]["val_map"]
    result = Classifier(resumed.output("quick/model.npz")).predict(
        resumed.data.parent / "33 é's.png"
    )
    for name, score in result.scores.items():
        assert repr(score) == resumed.scores("combined")["33 é's.png", name]
    assert [round(result.probabilities[name]) for name in CLASSES] == [1, 0]
