import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from regionsvm.bags import Bags
from regionsvm.models.inference import infer

seeded = settings(max_examples=60, deadline=None, derandomize=True)


def random_graphs(random, n_bags, n_states):
    sizes = random.integers(1, 9 if n_states == 2 else 6, n_bags)
    edges = [random.integers(0, size, (random.integers(0, 3 * size), 2)) for size in sizes]
    weights = [random.integers(0, 5, len(pairs)) / 4 for pairs in edges]
    bags = Bags.from_list([np.zeros((size, 1)) for size in sizes], edges, weights)
    # Quarters make ties common.
    return bags, edges, weights, random.integers(-8, 9, (sizes.sum(), n_states)) / 4


def score(unary, edges, weights, pairwise, states):
    states = np.asarray(states)
    cut = weights[states[edges[:, 0]] != states[edges[:, 1]]].sum()
    return unary[np.arange(len(states)), states].sum() + pairwise * cut


def brute_force(unary, *graph):
    labellings = itertools.product(range(unary.shape[1]), repeat=len(unary))
    return max(score(unary, *graph, states) for states in labellings)


@seeded
@given(st.integers(0, 2**31), st.sampled_from([0, -0.1, -0.5, -1, -5]))
def test_two_states_equal_brute_force(seed, pairwise):
    bags, edges, weights, unary = random_graphs(np.random.default_rng(seed), 4, 2)
    found = infer(bags, unary, pairwise)
    for m, (own, states) in enumerate(
        zip(bags.split(unary), bags.split(found.states), strict=True)
    ):
        best = brute_force(own, edges[m], weights[m], pairwise)
        assert np.isclose(score(own, edges[m], weights[m], pairwise, states), best)
        assert np.isclose(found.unary[m] + pairwise * found.cuts[m], best)


@seeded
@given(st.integers(0, 2**31), st.sampled_from([-0.25, -1, -3]), st.sampled_from([3, 4]))
def test_expansion_is_a_local_optimum_within_its_bound(seed, pairwise, n_states):
    bags, edges, weights, unary = random_graphs(np.random.default_rng(seed), 2, n_states)
    found = infer(bags, unary, pairwise)
    for m, (own, states) in enumerate(
        zip(bags.split(unary), bags.split(found.states), strict=True)
    ):
        graph = edges[m], weights[m], pairwise
        reached, ceiling = score(own, *graph, states), own.max(axis=1).sum()
        assert ceiling - reached <= 2 * (ceiling - brute_force(own, *graph)) + 1e-9
        for target in range(n_states):
            for moved in itertools.product([False, True], repeat=len(own)):
                assert score(own, *graph, np.where(moved, target, states)) <= reached + 1e-9


@seeded
@given(st.integers(0, 2**31), st.sampled_from([2, 3]))
def test_a_bag_gets_the_same_states_alone_as_in_a_batch(seed, n_states):
    random = np.random.default_rng(seed)
    bags, _, _, unary = random_graphs(random, 5, n_states)
    unary = unary + random.normal(0, 0.01, unary.shape)
    together = bags.split(infer(bags, unary, -0.7).states)
    for m, own in enumerate(bags.split(unary)):
        assert np.array_equal(infer(bags[[m]], own, -0.7).states, together[m])
