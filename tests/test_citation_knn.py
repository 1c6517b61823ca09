from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist, directed_hausdorff
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from regionsvm import Bags, CitationKNN, read_bags
from regionsvm.models import citation_knn, hausdorff
from regionsvm.models.citation_knn import CitationKnnLearner, Citations
from regionsvm.models.hausdorff import Hausdorff

MIL = Path(__file__).parents[2] / "shared" / "data" / "mil"


def histograms(seed, count, words=12, density=0.4):
    random = np.random.default_rng(seed)
    shapes = [(size, words) for size in random.integers(1, 7, count)]
    return [(random.random(s) * (random.random(s) < density)).astype(np.float32) for s in shapes]


def packed(bags, is_sparse):
    return Bags.from_list([sparse.csr_array(bag) for bag in bags] if is_sparse else bags)


def chi2(a, b):
    return sum((x - y) ** 2 / (x + y) for x, y in zip(a, b, strict=True) if x + y)


def ranked_distance(first, second, metric, rank):
    pairs = cdist(first, second, chi2 if metric == "chi2" else "euclidean")
    sides = np.sort(pairs.min(axis=0)), np.sort(pairs.min(axis=1))
    return max(side[-1] if rank == "max" else side[:rank][-1] for side in sides), pairs


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("metric", ["euclidean", "chi2"])
@pytest.mark.parametrize("rank", [1, 2, 4, "max"])
def test_distances_and_witnesses_match_the_definition(is_sparse, metric, rank):
    queries, known = histograms(0, 6), [*histograms(1, 6), np.zeros((1, 12))]
    distances, witnesses = Hausdorff(metric, rank).between(
        packed(queries, not is_sparse), packed(known, is_sparse)
    )
    for i, j in np.ndindex(distances.shape):
        expected, pairs = ranked_distance(queries[i], known[j], metric, rank)
        assert distances[i, j] == pytest.approx(expected, abs=1e-5)
        assert np.isclose(pairs[witnesses[i, j]], expected).any()


def test_the_maximal_distance_is_scipys():
    a, b = histograms(2, 2)
    distance = Hausdorff(rank="max").between(packed([a], False), packed([b], False))[0].item()
    assert distance == pytest.approx(max(directed_hausdorff(a, b)[0], directed_hausdorff(b, a)[0]))


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("metric", ["euclidean", "chi2"])
def test_distances_have_the_same_bits_in_any_block(is_sparse, metric, monkeypatch):
    bags, distance = packed(histograms(3, 120, words=37), is_sparse), Hausdorff(metric, 2)
    together = distance.between(bags, bags)[0]
    assert (together == together.T).all()
    assert not together.diagonal().any()
    monkeypatch.setattr(hausdorff, "_SPARSE_TILE", 13)
    monkeypatch.setattr(hausdorff, "_DENSE_TILE", 1)
    assert (distance.between(bags[5:9], bags[::-1])[0] == together[5:9, ::-1]).all()
    assert distance.between(bags[[7]], bags[[100]])[0] == together[7, 100]


def votes_by_hand(known, signs, bag, references, citers):
    def distance(a, b):
        return cdist(a, b).min()

    known, signs = [b for b, s in zip(known, signs, strict=True) if s], signs[signs != 0]
    to_bag = np.array([distance(bag, other) for other in known])
    votes = []
    for voter, own in enumerate(known):
        others = np.array([distance(own, b) for n, b in enumerate(known) if n != voter])
        is_reference = (to_bag < to_bag[voter]).sum() < references
        is_citer = (others < to_bag[voter]).sum() < citers
        votes += [signs[voter]] * (int(is_reference) + int(is_citer))
    return votes


@given(st.integers(0, 10**6), st.integers(0, 12), st.integers(1, 12))
@settings(derandomize=True, deadline=None, max_examples=20)
def test_votes_match_a_count_by_hand_despite_ties_and_left_out_bags(seed, references, citers):
    random = np.random.default_rng(seed)
    bags = [random.integers(1, 7, (size, 2)) for size in random.integers(1, 4, 13)]
    known, new = bags[:10], Bags.from_list(bags[10:])
    labels = random.integers(-1, 2, (10, 2))
    model = Citations.fit(Hausdorff(), Bags.from_list(known), labels, citers)
    scores, evidence = model.explain(new, references, citers)
    for bag, label in np.ndindex(scores.shape):
        votes = votes_by_hand(known, labels[:, label], new[bag], references, citers)
        assert scores[bag, label] == pytest.approx(sum(votes) / max(len(votes), 1), abs=1e-8)
        assert (scores[bag, label] > 0) == (sum(votes) > 0)
        assert new.split(evidence)[bag][:, label].sum() == sum(votes)


def test_scores_do_not_depend_on_blocks(monkeypatch):
    bags = Bags.from_list(histograms(4, 50))
    labels = np.random.default_rng(0).integers(-1, 2, (40, 3))

    def scores():
        return Citations.fit(Hausdorff(), bags[:40], labels, 5).scores(bags[40:], [(2, 5), (3, 1)])

    together = scores()
    monkeypatch.setattr(citation_knn, "_BLOCK_CELLS", 130)
    assert (scores() == together).all()


def test_a_wide_search_scores_as_each_saved_model_does():
    bags, learner = Bags.from_list(histograms(5, 40)), CitationKnnLearner()
    labels = np.random.default_rng(0).integers(-1, 2, (30, 3))
    grid = [{"references": r, "citers": c} for r in (100, 0, 7) for c in (12, 0, 100, 3) if r + c]
    for point, scores in zip(grid, learner.search(bags[:30], labels, bags[30:], grid), strict=True):
        state = learner.fit(bags[:30], labels, point)
        assert state["reach"].size <= labels.size
        assert (learner.predict(state, bags[30:]).scores == scores).all()


def test_a_tie_is_negative_and_graded_by_distance():
    model = CitationKNN(references=2, citers=0).fit([[[0]], [[10]]], [0, 1])
    scores = model.decision_function([[[1]], [[9]], [[10]]])
    assert scores[0] < scores[1] < scores[2] <= 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 0}, "rank"),
        ({"rank": 0, "citers": 0}, "rank"),
        ({"references": 1.5}, "references"),
        ({"references": 0, "citers": 0}, "nobody votes"),
        ({"metric": "cosine"}, "metric"),
        ({"metric": "chi2"}, "negative"),
    ],
)
def test_bad_settings_are_refused_by_fit(options, message):
    with pytest.raises(ValueError, match=message):
        CitationKNN(**options).fit([[[-1]], [[1]]], [0, 1])


@pytest.mark.skipif(not MIL.exists(), reason="needs Musk1 and Weka's votes")
@pytest.mark.parametrize(("stretch", "different"), [(0.05, []), (0, ["MUSK-256"])])
def test_leave_one_out_on_musk1_agrees_with_weka(stretch, different):
    """Weka divides by 1.05 × max − 0.95 × min. The true range gives one bag a citer, and a tie."""
    bags, y, names = read_bags(MIL / "musk1.arff")
    weka = np.loadtxt(MIL / "musk1-weka-citation-knn.tsv", object, delimiter="\t")
    assert (weka[:, 0] == names).all()
    high, low = bags.features.max(axis=0), bags.features.min(axis=0)
    bags = Bags.from_list([bag / ((1 + stretch) * high - (1 - stretch) * low) for bag in bags])
    predicted = cross_val_predict(CitationKNN(), bags, y, cv=LeaveOneOut())
    assert names[predicted != weka[:, 2].astype(int)].tolist() == different
