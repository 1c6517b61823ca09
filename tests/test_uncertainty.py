import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from regionsvm.evaluation.precision import average_precision_voc07, class_aps
from regionsvm.evaluation.uncertainty import bootstrap, estimate


def problem(n_images, positive_share, seed=0):
    """Three classes and two models, with ties and difficult labels."""
    generator = np.random.default_rng(seed)
    shares = [0.9 - positive_share, 0.1, positive_share]
    labels = generator.choice([-1, 0, 1], (n_images, 3), p=shares).astype(np.int8)
    return labels, [generator.normal(skill * labels).round(1) for skill in (0.3, 1)]


@pytest.mark.parametrize(("n_images", "share", "all_kept"), [(60, 0.3, True), (12, 0.07, False)])
def test_the_bootstrap_equals_scoring_each_resample(n_images, share, all_kept):
    labels, scores = problem(n_images, share)
    generator = np.random.default_rng(7)
    draws = [generator.integers(n_images, size=n_images) for _ in range(300)]
    draws = [rows for rows in draws if (labels[rows] > 0).any()]
    assert (len(draws) == 300) == all_kept
    naive = [[class_aps(labels[rows], one[rows]).mean() for rows in draws] for one in scores]
    np.testing.assert_allclose(bootstrap(labels, scores, 300, seed=7), naive, rtol=1e-10)


def test_differences_are_paired():
    labels, (weak, strong) = problem(300, 0.2)
    scores = {"weak": weak, "twin": 2 * weak, "strong": strong}
    rows = estimate(labels, scores, {"weak": 1, "twin": 1, "strong": 4}, 200, seed=0)
    found = {(row.model, row.baseline): row for row in rows}
    alone, twin, gain = found["weak", ""], found["twin", "weak"], found["strong", "weak"]
    assert len(found) == 6
    assert alone.low + 2 < alone.map < alone.high - 2
    assert (twin.map, twin.low, twin.high, twin.classes_won) == (0, 0, 0, 0)
    assert 0 < gain.low < gain.map < gain.high
    assert gain.map == pytest.approx(found["strong", ""].map - alone.map)
    assert (gain.classes_won, gain.classes, gain.val_map) == (3, 3, 3)


def test_a_mean_over_seeds_scores_all_seeds_on_each_resample():
    labels, _ = problem(60, 0.3)
    weak, strong = np.random.default_rng(1).normal([[0.3 * labels] * 3, [labels] * 3])
    *_, gain = estimate(labels, {"a": weak, "b": strong}, {"a": 0, "b": 0}, 40, seed=7)

    def naive(rows, *measure):
        aps = [class_aps(labels[rows], run[rows], *measure).mean() for run in [*weak, *strong]]
        return np.mean(aps[3:]) - np.mean(aps[:3])

    draws = [naive(rows) for rows in np.random.default_rng(7).integers(60, size=(40, 60))]
    interval = naive(...) + np.percentile(draws - np.mean(draws), [2.5, 97.5])
    expected = [naive(...), *interval, naive(..., average_precision_voc07)]
    assert [gain.map, gain.low, gain.high, gain.map_voc07] == pytest.approx(expected)


def test_the_mean_roc_auc_leaves_out_a_class_without_negatives():
    labels, (scores, _) = problem(30, 0.3)
    labels[labels == 0], labels[:, 0], labels[:, 1] = -1, 1, -1
    (row,) = estimate(labels, {"model": scores}, {"model": 0}, 0, seed=0)
    assert row.roc_auc == pytest.approx(100 * roc_auc_score(labels[:, 2], scores[:, 2]))


def test_the_interval_is_as_wide_as_the_spread_of_fresh_test_sets():
    maps = [
        class_aps(labels, scores[1]).mean()
        for labels, scores in (problem(400, 0.2, seed) for seed in range(200))
    ]
    labels, scores = problem(400, 0.2)
    (row,) = estimate(labels, {"model": scores[1]}, {"model": 0}, 500, seed=0)
    assert row.high - row.low == pytest.approx(np.ptp(np.percentile(maps, [2.5, 97.5])), rel=0.25)


def test_the_interval_holds_the_map_of_many_rare_classes():
    labels = np.where(np.arange(1500)[:, None] % 500 == np.arange(500), 1, -1)
    scores = np.random.default_rng(0).normal(labels)
    (row,) = estimate(labels, {"model": scores}, {"model": 0}, 100, seed=0)
    assert row.low < row.map < row.high


def test_no_resamples_give_no_interval():
    labels, scores = problem(30, 0.3)
    (row,) = estimate(labels, {"model": scores[0]}, {"model": 0}, 0, seed=0)
    assert (row.low, row.high) == (None, None)
