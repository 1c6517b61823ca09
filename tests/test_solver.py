"""The solver on many more rows than weights, and on blocks of many rows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.svm import LinearSVC

from regionsvm import InstanceSVM, WitnessSVM
from regionsvm.bags import offsets_of
from regionsvm.compiled import compiled, rows_dot, rows_of
from regionsvm.models import solver
from regionsvm.models.linear_svm import BlockSVM, RowSVM
from regionsvm.models.rows import project, squared_norms
from regionsvm.models.solver import Objective


def objective_of(weights, bias, rows, signs, first, C, power):
    scores = np.maximum.reduceat(rows @ weights.astype(float) + bias, first[:-1])
    return (weights @ weights + bias**2) / 2 + C * (
        np.maximum(1 - signs * scores, 0) ** power
    ).sum()


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.sampled_from([0.01, 1, 30]), st.sampled_from([0, 3]))
def test_the_gap_bounds_the_distance_from_liblinears_optimum_after_labels_change(seed, C, mean):
    random = np.random.default_rng(seed)
    rows = random.normal(mean, [1, 0.3, 0.1, 0.01], (1000, 4)).astype(np.float32)
    svm, first = RowSVM(rows, np.arange(1000), seed), np.arange(1001)
    for cut in (-0.5, 1):
        signs = np.where(rows[:, 0] + random.normal(0, 0.5, 1000) > mean + cut, 1, -1)
        model = svm.fit(signs, Objective(C, True, 1, 1, 1e-3, 1))
        peer = LinearSVC(C=C, dual=False, tol=1e-10).fit(rows, signs)
        best = objective_of(peer.coef_[0], peer.intercept_[0], rows, signs, first, C, 2)
        value, gap = model.history[0]
        ours = objective_of(model.weights, model.bias, rows, signs, first, C, 2)
        assert value == pytest.approx(ours, rel=1e-5)
        assert gap <= 1e-3 and value * (1 - gap) <= best * (1 + 1e-5)


@pytest.mark.parametrize("squared", [False, True])
def test_a_working_set_reaches_the_optimum_over_all_rows(squared):
    random = np.random.default_rng(0)
    signs, sizes = np.repeat([1, -1], 10), np.append(np.ones(10, int), [1, 31, 33, 500, 999] * 2)
    rows, first = random.normal(size=(sizes.sum(), 8)).astype(np.float32), offsets_of(sizes)
    rows[:10, :2] += 2.5
    everything, objective = np.arange(len(rows)), Objective(1, squared, 1, 1, 1e-5, 1)
    model = BlockSVM(rows, everything, 0, sizes).fit(signs, objective)
    expected = RowSVM(rows, everything, 0, first).fit(signs, objective)
    np.testing.assert_allclose(model.weights, expected.weights, atol=0.01)
    value = objective_of(model.weights, model.bias, rows, signs, first, 1, 1 + squared)
    assert model.history[0, 0] == pytest.approx(value, rel=1e-5)


@pytest.mark.parametrize("svm", [InstanceSVM, WitnessSVM])
def test_more_bags_need_no_more_epochs(svm, monkeypatch):
    epochs, shuffled = [], solver._shuffled
    monkeypatch.setattr(solver, "_shuffled", lambda *given: epochs.append(1) or shuffled(*given))
    counts = []
    for count in (500, 5000):
        bags = np.random.default_rng(0).normal(size=(count, 10, 16))
        svm(rounds=3).fit(bags, np.arange(count) % 2)
        counts.append(len(epochs) - sum(counts))
    assert counts[1] <= 1.2 * counts[0]


@pytest.mark.parametrize("layout", [np.float16, np.float32, sparse.csr_array])
def test_a_product_does_not_depend_on_the_rows_and_vectors_beside_it(layout):
    random = np.random.default_rng(0)
    values, vectors = np.float32(np.float16(random.normal(size=(21, 77)))), random.random((5, 77))
    products = project(layout(values), np.arange(21), vectors)
    np.testing.assert_allclose(products, values @ vectors.T, atol=1e-4)
    assert np.array_equal(
        project(layout(values), np.arange(9, 20), vectors[3:4]), products[9:20, 3:4]
    )


@pytest.mark.parametrize("layout", [np.float16, np.float32, sparse.csr_array])
def test_the_products_of_rows_with_each_other_are_numpys(layout):
    random = np.random.default_rng(0)
    shares = np.linspace(0, 1, 9)[:, None]  # from an empty row to a full one
    values = np.float32(random.integers(-9, 10, (9, 40)) * (random.random((9, 40)) < shares))
    rows, gram = rows_of(layout(values)), values @ values.T
    for product in (rows_dot, compiled(lambda rows, one, other: rows_dot(rows, one, other))):
        assert [[product(rows, i, j) for i in range(9)] for j in range(9)] == gram.tolist()
    assert np.array_equal(squared_norms(layout(values), np.arange(9)), gram.diagonal())
