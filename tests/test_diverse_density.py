import numpy as np
import pytest
from scipy import optimize, sparse

from regionsvm import DiverseDensity
from regionsvm.bags import offsets_of
from regionsvm.models.diverse_density import minimise
from regionsvm.models.noisy_or import Likelihood, log_odds
from regionsvm.models.rows import in_layout

SIZES = [3, 1, 4, 2, 5]
SIGNS = np.array([1, 2, -1, 0.5, -3])  # with their weights


def loss_as_written(parameters, instances, metric):
    points, scales = parameters[:, None, 0], parameters[:, None, 1]
    if metric == "chi2":
        gaps = (instances - points**2) ** 2 / (instances + points**2)
    else:
        gaps = (instances - points) ** 2
    chances = np.exp(-(scales**2 * gaps).sum(axis=2)).max(axis=0)
    absent = np.multiply.reduceat(1 - chances, offsets_of(SIZES)[:-1])
    return -np.log(np.where(SIGNS > 0, 1 - absent, absent)) @ abs(SIGNS)


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("metric", ["euclidean", "chi2"])
@pytest.mark.parametrize("concepts", [1, 3])
def test_loss_and_gradient_match_the_formula_and_its_differences(is_sparse, metric, concepts):
    random = np.random.default_rng(concepts)
    instances = (random.random((15, 6)) * (random.random((15, 6)) < 0.5)).astype(np.float32)
    parameters = random.uniform(0.2, 1.2, (concepts, 2, 6))
    likelihood = Likelihood(in_layout(instances, is_sparse), offsets_of(SIZES), metric)
    loss, gradient = likelihood.loss(parameters, SIGNS)
    assert loss == pytest.approx(loss_as_written(parameters, instances, metric), rel=1e-5)
    numerical = optimize.approx_fprime(
        parameters.ravel(), lambda p: loss_as_written(p.reshape(-1, 2, 6), instances, metric)
    )
    assert gradient.ravel() == pytest.approx(numerical, abs=1e-4)


def test_far_and_huge_bags_neither_underflow_nor_overflow():
    distances = np.concatenate([[5000.0, 5000.0], np.full(3000, 0.01)])
    far, huge = log_odds(distances, np.array([0, 2, 3002]))
    assert far == pytest.approx(np.log(2) - 5000)
    assert huge == pytest.approx(-3000 * np.log(-np.expm1(-0.01)))


def test_the_minimiser_finds_what_scipy_finds():
    def function(point):
        return optimize.rosen(point), optimize.rosen_der(point)

    start = np.linspace(-0.5, 0.8, 8)
    expected = optimize.minimize(function, start, jac=True, method="L-BFGS-B").x
    assert minimise(function, start, 500, 1e-14)[1] == pytest.approx(expected, abs=1e-3)
    assert minimise(function, np.ones(8), 500, 1e-14)[0] == 0


def planted(concepts, seed=0, count=60):
    """Positive bags hold one of `concepts` in their first two features; the third is noise."""
    random = np.random.default_rng(seed)
    bags = random.uniform(0, 10, (count, 5, 3))
    for number in range(0, count, 2):
        bags[number, 2, :2] = concepts[number // 2 % len(concepts)] + random.normal(0, 0.1, 2)
    return list(bags), np.arange(count) % 2 == 0


@pytest.mark.parametrize("method", ["noisy_or", "em"])
@pytest.mark.parametrize("metric", ["euclidean", "chi2"])
def test_it_finds_a_planted_concept_and_ignores_noise(method, metric):
    model = DiverseDensity(starts=10, method=method, metric=metric, max_iter=60).fit(
        *planted([(3, 7)])
    )
    assert model.points_[0, :2] == pytest.approx([3, 7], abs=0.2)
    assert model.scales_[0, 2] < 0.2 * model.scales_[0, :2].min()
    bags, y = planted([(3, 7)], seed=1)
    assert model.score(bags, y) >= 0.9
    assert np.mean([scores.argmax() == 2 for scores in model.instance_scores(bags)[::2]]) >= 0.9
    assert (model.predict_proba(bags).argmax(axis=1) == model.predict(bags)).all()


def test_two_concepts_find_what_one_cannot():
    concepts = [(2, 8), (8, 2)]
    one, two = (
        DiverseDensity(concepts=count, max_iter=100).fit(*planted(concepts)) for count in (1, 2)
    )
    assert sorted(two.points_[:, :2].round().tolist()) == [[2, 8], [8, 2]]
    assert two.score(*planted(concepts, 1)) > one.score(*planted(concepts, 1)) + 0.15


@pytest.mark.parametrize("metric", ["euclidean", "chi2"])
def test_the_likelihood_is_that_of_the_scores_in_any_unit(metric):
    bags, y = planted([(3, 7)])
    model = DiverseDensity(starts=5, metric=metric).fit(bags, y)
    chances = model.predict_proba(bags)[np.arange(len(y)), y.astype(int)]
    assert model.log_likelihood_ == pytest.approx(np.log(chances).sum(), rel=1e-3)
    larger = DiverseDensity(starts=5, metric=metric).fit([1024 * bag for bag in bags], y)
    assert larger.points_ == pytest.approx(1024 * model.points_)


def test_sparse_histograms_give_up_their_word():
    random = np.random.default_rng(0)
    bags = (random.random((40, 4, 60)) < 0.05).astype(float)
    bags[..., 9] = 0
    bags[::2, 1, 9] = 1
    y = np.arange(40) % 2 == 0
    model = DiverseDensity(starts=8).fit([sparse.csr_array(bag) for bag in bags], y)
    assert (model.scales_ * model.points_).argmax() == 9
    assert model.score(list(bags), y) == 1


@pytest.mark.parametrize("option", ["concepts", "starts", "method", "metric", "max_iter"])
def test_bad_settings_are_refused(option):
    with pytest.raises(ValueError, match=option):
        DiverseDensity(**{option: 0}).fit([[[0]], [[1]]], [0, 1])
