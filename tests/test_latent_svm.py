import itertools

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import LinearConstraint, minimize
from sklearn.svm import LinearSVC

from regionsvm import Bags, InstanceSVM, RegionLatentSVM, WitnessSVM
from regionsvm.models import latent_training
from regionsvm.models.latent_model import Regions, Structure
from regionsvm.models.latent_svm import Starts
from regionsvm.models.latent_training import LatentTrainer, shared_part
from regionsvm.models.solver import NotConverged, Objective
from regionsvm.parts import build
from regionsvm.regions.geometry import Grid

CHAIN = np.array([[0, 1], [1, 2]])
GRID = Grid().divide(None).neighbours()


def quadratic_programme(rows, margins, owners, costs, squared, last_is_negative=False):
    """Minimise ½‖β‖² + Σ cost ξ^p with rows·β ≥ margins − ξ[owners], by SLSQP."""
    width, power = rows.shape[1], 1 + squared
    matrix = np.hstack([rows, np.eye(len(costs))[owners]])
    bounds = [(None, None)] * (width - 1) + [(None, 0 if last_is_negative else None)]
    result = minimize(
        lambda v: v[:width] @ v[:width] / 2 + costs @ v[width:] ** power,
        np.append(np.zeros(width), np.full(len(costs), 3.0)),
        jac=lambda v: np.append(v[:width], costs * power * v[width:] ** (power - 1)),
        bounds=bounds + [(0, None)] * len(costs),
        constraints=LinearConstraint(matrix, margins),
        method="SLSQP",
        options={"ftol": 1e-10, "maxiter": 500},
    )
    assert result.success
    return result.x[:width]


def joint_features(regions, weights, states, n_states):
    """Φ of Eq. 3: each state's sum, the bias's constant, and ψ."""
    states = np.asarray(states)
    sums = [regions[states == state].sum(axis=0) for state in range(n_states)]
    return np.append(sums, [1, weights[states[CHAIN[:, 0]] != states[CHAIN[:, 1]]].sum()])


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize(
    ("pairwise", "n_states", "smooth"),
    [(None, 2, True), (None, 2, False), (-0.3, 2, False), (0.0, 2, False), (0.0, 3, False)],
)
def test_convex_step_matches_a_quadratic_programme_over_all_labellings(
    loss, pairwise, n_states, smooth
):
    random = np.random.default_rng(3)
    signs = np.tile([1, -1], 4)
    regions, weights = random.normal(size=(8, 3, 2)), random.uniform(0.5, 1, (8, 2))
    start = random.integers(0, n_states, (8, 3))
    if smooth:  # positives of one kind of region or the other, and mixed negatives, make λ pay
        start[:] = np.arange(8)[:, None] // 2 % 2
        kinds = np.where(signs[:, None] > 0, start, [0, 1, 0])
        regions = np.eye(2)[kinds] + 0.1 * regions
    rows, owners = [], []
    for m, sign in enumerate(signs):
        for states in [start[m]] if sign > 0 else itertools.product(range(n_states), repeat=3):
            rows.append(sign * joint_features(regions[m], weights[m], states, n_states))
            owners.append(m)
    rows, margins = np.array(rows), np.ones(len(rows))
    if pairwise is not None:
        rows, margins = rows[:, :-1], margins - pairwise * rows[:, -1]
    costs = np.where(signs > 0, 4.0, 2.0)
    expected = quadratic_programme(rows, margins, owners, costs, loss != "hinge", pairwise is None)

    bags = Bags.from_list(regions, [CHAIN] * 8, weights)
    model = LatentTrainer(Regions(bags), signs, seed=0).fit(
        start.ravel(),
        shared_part(bags, False, n_states, centred=False),
        Structure(n_states, pairwise=pairwise, pairwise_scale=1),
        Objective(2, loss != "hinge", positive_weight=2, intercept_scaling=1, tol=1e-5, unit=1),
        rounds=1,
    )
    found = np.append(model.weights, [model.bias, model.pairwise])
    np.testing.assert_allclose(found[: len(expected)], expected, atol=0.01)
    if smooth:
        assert model.pairwise < -0.05


def planted(n_bags=80, seed=0):
    """5×5 bags of background words; a positive has a 2×2 block that also holds the object's."""
    random = np.random.default_rng(seed)
    y, figure = np.arange(n_bags) % 2, np.zeros((n_bags, 5, 5), bool)
    for m in np.flatnonzero(y):
        top, left = random.integers(0, 4, 2)
        figure[m, top : top + 2, left : left + 2] = True
    figure = figure.reshape(n_bags, 25)
    rates = np.where(figure[..., None], [4.0] * 4 + [0.2] * 16, [0.1] * 4 + [1.0] * 16)
    return Bags.from_list(random.poisson(rates) / 60, [GRID] * n_bags), y, figure


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_em_never_raises_the_objective_at_a_tight_gap(loss):
    bags, y, _ = planted(30)
    model = RegionLatentSVM(20, loss=loss, starts=["centre"], tol=1e-4).fit(bags, y)
    history = model.objective_history_
    assert len(history) > 2 and history[-1] < 0.99 * history[0]
    assert (np.diff(history) <= 1e-4 * history[1:]).all()
    assert model.duality_gap_ <= 1e-4


def test_the_objective_history_is_equation_7():
    bags, y, _ = planted(30)
    model = RegionLatentSVM(3, pairwise=-0.01).fit(bags, y)
    losses = np.maximum(0, 1 - (2 * y - 1) * model.decision_function(bags)) ** 2
    value = (np.square(model.coef_).sum() + model.intercept_**2) / 2 + 3 * losses.sum()
    assert model.objective_history_.min() == pytest.approx(value, rel=1e-4)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_one_state_is_a_linear_svm_on_the_summed_regions(loss):
    bags, y, _ = planted()
    ours = RegionLatentSVM(2, loss=loss, n_states=1, positive_weight=3, tol=1e-6).fit(bags, y)
    theirs = LinearSVC(C=2, loss=loss, class_weight={1: 3}, tol=1e-8, max_iter=10**6)
    theirs.fit(bags.whole, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=0.01)
    assert ours.intercept_ == pytest.approx(theirs.intercept_[0], abs=0.01)


# Nothing in the paper's model keeps background out of the figure state; a cost does.
@pytest.mark.parametrize(
    ("options", "overlap"), [({}, 0.45), ({"ground": "shared", "figure_cost": 2}, 0.8)]
)
def test_planted_regions_are_recovered(options, overlap):
    bags, y, _ = planted()
    new, present, figure = planted(seed=1)
    model = RegionLatentSVM(5, starts=["above_mean"], **options).fit(bags, y)
    assert (model.predict(new) == present).all()
    found, figure = np.array(model.region_labels(new[present == 1])), figure[present == 1]
    assert found[figure].all() and figure.sum() / found.sum() > overlap
    strongest = np.argmax(model.instance_scores(new[present == 1]), axis=1)
    assert figure[np.arange(len(figure)), strongest].all()


def test_half_precision_and_sparse_storage_give_the_same_model():
    bags, y, _ = planted(30)
    halves = [bag.astype(np.float16) for bag in bags]
    forms = (
        halves,
        [h.astype(float) for h in halves],
        [sparse.csr_array(h.astype(float)) for h in halves],
    )
    scores = [RegionLatentSVM(1, tol=1e-5).fit(form, y).decision_function(form) for form in forms]
    np.testing.assert_allclose(scores[1:], [scores[0]] * 2, atol=0.01)


def test_centring_equals_training_on_centred_sums():
    bags, y, _ = planted()
    ours = RegionLatentSVM(2, n_states=1, centred=True, tol=1e-6).fit(bags, y)
    centred = bags.whole - bags.whole.mean(axis=0)
    theirs = LinearSVC(C=2, tol=1e-8).fit(centred, y).decision_function(centred)
    np.testing.assert_allclose(ours.decision_function(bags), theirs, atol=0.01)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_deviations_score_and_train_as_if_they_were_formed(storage):
    bags, y, _ = planted(30)
    model = RegionLatentSVM(3, pairwise=0, deviations=True).fit(list(map(storage, bags)), y)
    units = bags.whole / np.linalg.norm(bags.whole, axis=1, keepdims=True)
    formed = np.array([x - np.outer(x @ unit, unit) for x, unit in zip(bags, units, strict=True)])
    shared = model.state_["whole_weights"][0, 0]
    scores = (formed @ model.coef_.T).max(axis=2).sum(axis=1) + bags.whole @ shared
    scores += model.intercept_
    np.testing.assert_allclose(model.decision_function(bags), scores, atol=1e-4)
    squares = np.square(model.coef_).sum() + 2 * shared @ shared + model.intercept_**2
    value = squares / 2 + 3 * np.square(np.maximum(0, 1 - (2 * y - 1) * scores)).sum()
    assert model.objective_history_.min() == pytest.approx(value, rel=1e-4)
    assert np.isfinite(model.decision_function([np.zeros((2, 20))])).all()


def test_it_warns_when_it_does_not_converge(monkeypatch):
    monkeypatch.setattr(latent_training, "MAX_CUTTING_ROUNDS", 1)
    with pytest.warns(NotConverged, match="duality gap"):
        RegionLatentSVM(100, tol=1e-6).fit(*planted(30)[:2])


@pytest.mark.parametrize(
    "option", [{"C": 0}, {"loss": "log"}, {"pairwise": 0.1}, {"starts": ["x"]}, {"rounds": 0}]
)
def test_bad_parameters_are_named(option):
    with pytest.raises(ValueError, match=f"^{next(iter(option))} is "):
        RegionLatentSVM(**option).fit(*planted(4)[:2])


def test_the_spatial_starts_are_the_central_cells_and_the_upper_rows():
    starts = Starts(planted(2)[0])
    centre, upper = np.pad(np.ones((3, 3)), 1), np.pad(np.ones((2, 5)), [(0, 3), (0, 0)])
    for name, expected in [("centre", centre), ("first", upper)]:
        assert np.array_equal(starts.states(name, None, 2), np.tile(expected.ravel(), 2))


def test_instance_svm_matches_andrews_loop_around_liblinear():
    bags, y, _ = planted(20)
    instances, inside = bags.instances() * 10, np.repeat(y, 25) == 1
    labels = inside.copy()
    for _ in range(3):
        peer = LinearSVC(tol=1e-8).fit(instances, labels)
        scores = peer.decision_function(instances).reshape(20, 25)
        labels = inside & ((scores > 0) | (scores == scores.max(axis=1, keepdims=True))).ravel()
    ours = InstanceSVM(1, tol=1e-7, rounds=3).fit(bags.split(instances), y)
    np.testing.assert_allclose(ours.coef_, peer.coef_[0], atol=0.01)


def test_witness_svm_ends_at_the_optimum_for_its_own_witnesses():
    random = np.random.default_rng(0)
    y, bags = np.arange(10) % 2, random.normal(size=(10, 3, 2))
    bags[y == 1, 0] += 1.5
    model = WitnessSVM(1, "hinge", tol=1e-6).fit(bags, y)
    witnesses = np.argmax(model.instance_scores(bags), axis=1)
    kept = [(m, i) for m in range(10) for i in range(3) if not y[m] or i == witnesses[m]]
    rows = np.array([(2 * y[m] - 1) * np.append(bags[m, i], 1) for m, i in kept])
    expected = quadratic_programme(
        rows, np.ones(len(rows)), [m for m, _ in kept], np.ones(10), False
    )
    np.testing.assert_allclose(np.append(model.coef_, model.intercept_), expected, atol=0.01)


@pytest.mark.parametrize("svm", [InstanceSVM, WitnessSVM])
def test_the_defaults_solve_an_easy_problem_from_every_seed(svm):
    for seed in range(20):
        y, bags = np.arange(200) % 2, np.random.default_rng(seed).normal(size=(200, 20, 20))
        bags[y == 1, 0, :3] += 4
        assert svm().fit(bags[:100], y[:100]).score(bags[100:], y[100:]) > 0.85


@pytest.mark.filterwarnings("ignore::regionsvm.models.solver.NotConverged")
@pytest.mark.parametrize("svm", [InstanceSVM, WitnessSVM, RegionLatentSVM])
def test_the_defaults_are_not_blinded_by_a_large_mean(svm):
    y, bags = np.arange(80) % 2, np.random.default_rng(0).normal(10, size=(80, 3, 5))
    bags[y == 1, 0, :3] += 4
    assert svm().fit(bags[:40], y[:40]).score(bags[40:], y[40:]) > 0.9


def test_scores_follow_features_that_are_edited_in_place():
    bags, y, _ = planted(30)
    model = RegionLatentSVM(deviations=True).fit(bags, y)
    before = model.decision_function(bags)
    bags.features[::2] *= 3
    after, fresh = model.decision_function(bags), Bags.from_list(list(bags), [GRID] * 30)
    assert after.tolist() == model.decision_function(fresh).tolist() != before.tolist()


def test_the_estimator_expresses_the_experiment_free_states():
    bags, y, _ = planted(30)
    options = {"deviations": True, "ground": "shared", "contrast": 1.4, "centred": True, "C": 2.5}
    options |= {"intercept_scaling": 0.4, "starts": ["centre", "first", "above_mean"]}
    learner = build("model", {"kind": "latent_svm", **options}, seed=0)
    expected = learner.predict(learner.fit(bags, np.int8(2 * y - 1)[:, None], {}), bags)
    model = RegionLatentSVM(**options).fit(bags, y)
    assert model.decision_function(bags).tolist() == expected.scores[:, 0].tolist()
    assert np.array_equal(np.concatenate(model.region_labels(bags)), expected.figure[:, 0])


def test_edge_weights_without_their_edges_are_refused():
    with pytest.raises(ValueError, match="one array of edges for each bag"):
        Bags.from_list([[[0], [1]]], edge_weights=[[1.0]])
