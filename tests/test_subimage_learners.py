from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier

from regionsvm.bags import Bags
from regionsvm.errors import UserError
from regionsvm.models.citation_knn import CitationKnnLearner, KnnLearner
from regionsvm.models.diverse_density import DiverseDensityLearner
from regionsvm.models.naive_bayes import NaiveBayesLearner

RANDOM = np.random.default_rng(0)
COUNTS = RANDOM.poisson(0.15, (40, 3, 50))
COUNTS[::7, 1] = COUNTS[3] = 0
BAGS = Bags.from_list([sparse.csr_array(bag) for bag in COUNTS])
TRAIN, NEW = BAGS[:30], BAGS[30:]
LABELS = RANDOM.choice(np.int8([-1, -1, 0, 1]), (30, 3))
LEARNERS = [
    (
        CitationKnnLearner(skip_empty=True),
        [{"citers": 1}, {"metric": "chi2", "rank": "max"}, {"references": 5}],
    ),
    (DiverseDensityLearner(starts=2, max_bags=6), [{}, {"method": "em", "metric": "chi2"}]),
    (KnnLearner(), [{"neighbours": 1}, {"neighbours": 4}]),
    (NaiveBayesLearner(), [{}, {"smoothing": 0.1}]),
]


@pytest.mark.parametrize(("learner", "grid"), LEARNERS, ids=lambda value: type(value).__name__)
def test_a_search_equals_stored_fits_of_one_class_on_its_own_bags(learner, grid, tmp_path):
    searched = learner.search(TRAIN, LABELS, NEW, grid)
    assert searched.shape == (len(grid), 10, 3)
    used = LABELS[:, 1] != 0
    for point, scores in zip(grid, searched, strict=True):
        np.savez(tmp_path / "state.npz", **learner.fit(TRAIN[used], LABELS[used, 1:2], point))
        with np.load(tmp_path / "state.npz") as stored:
            prediction = learner.predict(dict(stored), NEW[2:])
        assert (prediction.scores[:, 0] == scores[2:, 1]).all()
        if isinstance(learner, CitationKnnLearner | DiverseDensityLearner):
            assert prediction.evidence.shape == prediction.figure.shape == (24, 1)


def test_naive_bayes_is_scikit_learns_on_counts_in_any_unit():
    used = LABELS[:, 0] != 0
    peer = MultinomialNB().fit(TRAIN.whole[used].astype(float), LABELS[used, 0])
    expected = np.diff(peer.predict_log_proba(NEW.whole))[:, 0]
    for unit in (1, 1 / 64):
        bags = replace(BAGS, features=BAGS.features * unit)
        scores = NaiveBayesLearner().search(bags[:30], LABELS, bags[30:], [{}])[0, :, 0]
        assert scores == pytest.approx(expected, abs=1e-5)


def test_naive_bayes_refuses_negative_features():
    with pytest.raises(UserError, match="negative"):
        NaiveBayesLearner().fit(Bags.from_list([[[-1]], [[1]]]), np.int8([[1], [-1]]), {})


@pytest.mark.parametrize("neighbours", [1, 4, 13])
def test_knn_is_scikit_learns_on_the_whole_image(neighbours):
    whole, used = np.random.default_rng(1).random((40, 5)), LABELS[:, 0] != 0
    bags = Bags.from_list(list(COUNTS), whole=whole)
    peer = KNeighborsClassifier(neighbours).fit(whole[:30][used], LABELS[used, 0])
    scores = KnnLearner().search(bags[:30], LABELS, bags[30:], [{"neighbours": neighbours}])
    assert scores[0, :, 0] == pytest.approx(np.diff(peer.predict_proba(whole[30:]))[:, 0], abs=1e-8)


def test_knn_counts_the_votes_of_its_citers():
    # The new image at 4 refers to the negative at 3, and its first citer is the positive at 9.
    bags = Bags.from_list([[[2.5]], [[3]], [[9]], [[4]]])
    grid = [{"citers": 0}, {"citers": 1}, {"citers": 2}]
    scores = KnnLearner(1).search(bags[:3], np.array([[-1], [-1], [1]]), bags[3:], grid)
    assert scores.ravel() == pytest.approx([-1, 0, (1 - 3) / 4], abs=1e-8)


def test_empty_windows_do_not_make_images_equal():
    known = Bags.from_list([[[0, 0], [9, 0]], [[0, 8]]])
    new = Bags.from_list([[[0, 0], [0, 9]]])
    learner = CitationKnnLearner(references=1, citers=0)
    for skip_empty, votes in ((True, [0, 1]), (False, [-1, 0])):
        state = learner.fit(known, np.int8([[-1], [1]]), {"skip_empty": skip_empty})
        assert learner.predict(state, new).evidence[:, 0].tolist() == votes


@pytest.mark.parametrize(
    ("learner", "name", "damage"),
    [
        (CitationKnnLearner(), "columns", lambda array: array + 1000),
        (CitationKnnLearner(), "offsets", lambda array: array[::-1]),
        (CitationKnnLearner(), "labels", lambda array: array[:5]),
        (CitationKnnLearner(), "reach", lambda array: array[:, :1]),
        (DiverseDensityLearner(starts=1), "points", lambda array: array[..., :5]),
    ],
)
def test_a_damaged_state_never_reaches_compiled_code(learner, name, damage):
    state = learner.fit(TRAIN, LABELS, {})
    with pytest.raises(ValueError, match=r"fit|indices"):
        learner.predict(state | {name: damage(state[name])}, NEW)
