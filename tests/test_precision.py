from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, precision_recall_fscore_support, roc_auc_score

from regionsvm.evaluation.precision import (
    average_precision,
    average_precision_voc07,
    choose_threshold,
    mistakes,
    precision_recall_f1,
    roc_auc,
)

seeded = settings(derandomize=True, max_examples=80, deadline=None)
# Few distinct scores, so that ties are common.
rankings = st.lists(st.tuples(st.sampled_from([-1, 0, 1]), st.integers(-3, 3)), max_size=25).map(
    lambda pairs: [*pairs, (1, 0)]
)


def arrays(pairs):
    labels, scores = zip(*pairs, strict=True)
    return np.array(labels, np.int8), np.array(scores, float)


@pytest.mark.parametrize(
    ("labels", "scores", "paper", "voc07"),
    [
        ([1, 1, -1], [3, 2, 1], 1, 1),
        ([1, -1, 1, -1], [4, 3, 2, 1], (1 + 2 / 3) / 2, (6 + 5 * 2 / 3) / 11),
        ([-1, 1, 1], [3, 2, 1], (1 / 2 + 2 / 3) / 2, 2 / 3),
        ([1, -1, 1, -1], [0, 0, 0, 0], (1 / 3 + 2 / 4) / 2, 2 / 4),
        ([1, 1, -1], [2, 1, 1], (1 + 2 / 3) / 2, (6 + 5 * 2 / 3) / 11),
        ([0, 1, 0, -1, 1], [5, 4, 3, 2, 1], (1 + 2 / 3) / 2, (6 + 5 * 2 / 3) / 11),
    ],
    ids=["perfect", "alternating", "interpolated", "all tied", "one tie", "difficult"],
)
def test_both_aps_by_hand(labels, scores, paper, voc07):
    labels, scores = arrays(zip(labels, scores, strict=True))
    assert average_precision(labels, scores) == pytest.approx(100 * paper)
    assert average_precision_voc07(labels, scores) == pytest.approx(100 * voc07)


def test_a_recall_of_exactly_three_tenths_reaches_that_level():
    labels = np.array([1] * 3 + [-1] * 10 + [1] * 7)
    expected = 100 * (4 + 7 * 10 / 20) / 11
    assert average_precision_voc07(labels, -np.arange(20.0)) == pytest.approx(expected)


@seeded
@given(rankings)
def test_roc_auc_equals_scikit_learns_with_ties_and_difficult_labels(pairs):
    labels, scores = arrays(pairs)
    if (labels < 0).any():
        theirs = roc_auc_score(labels[labels != 0], scores[labels != 0])
        assert roc_auc(labels, scores) == pytest.approx(100 * theirs)
    else:
        assert np.isnan(roc_auc(labels, scores))


@pytest.mark.parametrize("measure", [average_precision, average_precision_voc07])
def test_ap_needs_a_positive(measure):
    with pytest.raises(ValueError, match="positive"):
        measure(np.array([-1, 0]), np.array([1.0, 2.0]))


@seeded
@given(rankings)
def test_both_aps_follow_their_definitions(pairs):
    ranked = [label for label, _ in sorted(pairs, key=lambda p: (-p[1], p[0])) if label]
    found = [ranked[: n + 1].count(1) for n in range(len(ranked))]
    curve = [(Fraction(hits, found[-1]), hits / (n + 1)) for n, hits in enumerate(found)]
    paper = [point[1] for point, label in zip(curve, ranked, strict=True) if label == 1]
    voc07 = [max(p for recall, p in curve if recall >= Fraction(level, 10)) for level in range(11)]
    assert average_precision(*arrays(pairs)) == pytest.approx(100 * np.mean(paper))
    assert average_precision_voc07(*arrays(pairs)) == pytest.approx(100 * np.mean(voc07))


def test_without_ties_ap_and_f1_equal_scikit_learns():
    generator = np.random.default_rng(0)
    labels = generator.choice([-1, 0, 1], 500, p=[0.8, 0.1, 0.1])
    scores = generator.normal(labels)
    truth, kept = labels[labels != 0] > 0, scores[labels != 0]
    assert average_precision(labels, scores) == pytest.approx(
        100 * average_precision_score(truth, kept)
    )
    theirs = precision_recall_fscore_support(truth, kept > 0.3, average="binary")[:3]
    assert precision_recall_f1(labels, scores, 0.3) == pytest.approx(100 * np.array(theirs))


@seeded
@given(rankings)
def test_no_threshold_has_a_better_f1(pairs):
    def f1(threshold):
        called = [label for label, score in pairs if label and score > threshold]
        return 2 * called.count(1) / (len(called) + sum(label == 1 for label, _ in pairs))

    assert f1(choose_threshold(*arrays(pairs))) == max(map(f1, range(-4, 4)))


def test_the_threshold_lies_midway():
    assert choose_threshold(np.array([1, 1, 0, -1]), np.array([5.0, 4, 3.5, 1])) == 2.5


def test_mistakes_come_worst_first_and_a_score_at_the_threshold_is_negative():
    labels, scores = arrays([(-1, 1), (-1, 2), (0, 3), (1, 0), (1, -2), (1, 1), (-1, 0)])
    assert [rows.tolist() for rows in mistakes(labels, scores, 0)] == [[1, 0], [4, 3]]
    assert precision_recall_f1(labels, scores, 9) == [None, 0, 0]
