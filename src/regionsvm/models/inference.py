"""The best states of all regions of many images at once (Eq. 6 and section 3.3).

    maximise over Z   Σᵢ unary[i, zᵢ] + λ Σ₍ᵢ,ⱼ₎ p(xᵢ, xⱼ) [zᵢ ≠ zⱼ],   λ ≤ 0

Two states are solved exactly by one graph cut. More are solved by α-expansion, whose energy is
within a factor of two of the least (Boykov, Veksler and Zabih, 2001).
"""

from typing import NamedTuple

import numpy as np

from regionsvm.bags import Bags, offsets_of
from regionsvm.compiled import compiled, frozen

MAX_EXPANSION_CYCLES = 20


class Labelling(NamedTuple):
    states: np.ndarray  # (n_regions,) int8
    unary: np.ndarray  # (n_bags,) the first sum
    cuts: np.ndarray  # (n_bags,) ψ of Eq. 5: the weight of the edges between unequal states


def infer(
    bags: Bags, unary: np.ndarray, pairwise: float, floors: np.ndarray | None = None
) -> Labelling:
    """Maximise for each bag, given `unary` (n_regions, n_states) and λ = `pairwise`.

    A bag that could not score above its entry of `floors` even without the pairwise cost is
    spared the cut, and gets each region's own best state.
    """
    labelling = evaluate(bags, unary, _best_states(unary))
    if pairwise == 0 or not labelling.cuts.any():
        return labelling
    undecided = labelling.cuts > 0
    if floors is not None:
        undecided &= labelling.unary > floors
    graph = _graph(bags)
    first, second, weights = _edges(*graph, undecided)
    weights *= -pairwise
    if unary.shape[1] == 2:
        states = _binary_cut(unary[:, 1] - unary[:, 0], first, second, weights)
    else:
        states = _expand(unary, labelling.states.copy(), first, second, weights)
    # With a small λ, few bags change, and only their sums are taken again.
    moved = np.flatnonzero(states != labelling.states)
    changed = np.flatnonzero(np.diff(moved.searchsorted(graph[-1])))
    _sums(*graph, unary, states, changed, labelling.unary, labelling.cuts)
    return labelling._replace(states=states)


def evaluate(bags: Bags, unary: np.ndarray, states: np.ndarray) -> Labelling:
    """The two sums of Eq. 1 for given states."""
    sums, cuts = np.empty((2, len(bags)))
    _sums(*_graph(bags), unary, states, np.arange(len(bags)), sums, cuts)
    return Labelling(states, sums, cuts)


def _graph(bags: Bags) -> tuple[np.ndarray, ...]:
    stored = (bags.edges, bags.edge_weights, bags.edge_offsets, bags.index)
    return (*map(frozen, stored), offsets_of(bags.sizes))


def _binary_cut(
    gains: np.ndarray, first: np.ndarray, second: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The x in {0, 1}ⁿ that maximises Σ gainᵢ xᵢ − Σ weight [x_first ≠ x_second]."""
    n_open = _settle(gains, first, second, weights)
    states = (gains > 0).astype(np.int8)
    if n_open:
        import maxflow

        first, second, weights = first[:n_open], second[:n_open], weights[:n_open]
        is_open = np.zeros(len(gains), bool)
        is_open[first] = is_open[second] = True
        regions, node = np.flatnonzero(is_open), np.empty(len(gains), np.int64)
        node[regions], gains = np.arange(len(regions)), gains[regions]
        graph = maxflow.Graph[float](len(gains), n_open)
        nodes = graph.add_nodes(len(gains))
        graph.add_edges(node[first], node[second], weights, weights)
        graph.add_grid_tedges(nodes, np.maximum(-gains, 0), np.maximum(gains, 0))
        graph.maxflow()
        states[regions] = graph.get_grid_segments(nodes)
    return states


def _expand(
    unary: np.ndarray,
    states: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    regions, n_states = np.arange(len(states)), unary.shape[1]
    unchanged = 0
    for move in range(MAX_EXPANSION_CYCLES * n_states):
        target = move % n_states
        # An edge's cost if neither end, only the second, or only the first takes the target.
        neither = weights * (states[first] != states[second])
        only_second = weights * (states[first] != target)
        only_first = weights * (states[second] != target)
        gains = unary[:, target] - unary[regions, states]
        gains += np.bincount(first, neither + only_second - only_first, len(gains)) / 2
        gains += np.bincount(second, neither + only_first - only_second, len(gains)) / 2
        links = (only_first + only_second - neither) / 2
        taken = (_binary_cut(gains, first.copy(), second.copy(), links) > 0) & (states != target)
        states[taken] = target
        unchanged = 0 if taken.any() else unchanged + 1
        if unchanged == n_states:
            break
    return states


def _best_states(unary: np.ndarray) -> np.ndarray:
    # `argmax` is slow along so short an axis.
    best = unary[:, 1] > unary[:, 0] if unary.shape[1] == 2 else unary.argmax(axis=1)
    return best.astype(np.int8)


@compiled
def _sums(
    edges: np.ndarray,
    weights: np.ndarray,
    edge_offsets: np.ndarray,
    index: np.ndarray,
    offsets: np.ndarray,
    unary: np.ndarray,
    states: np.ndarray,
    wanted: np.ndarray,
    sums: np.ndarray,
    cuts: np.ndarray,
) -> None:
    for bag in wanted:
        # Unsigned numbers spare Numba a test for negative indices on every entry.
        start, total, cut = np.uint64(offsets[bag]), 0.0, 0.0
        mixed = False
        for region in range(start, np.uint64(offsets[bag + 1])):
            total += unary[region, np.uint8(states[region])]
            mixed |= states[region] != states[start]
        first, last = np.uint64(edge_offsets[index[bag]]), np.uint64(edge_offsets[index[bag] + 1])
        for edge in range(first, last if mixed else first):
            one, other = start + np.uint64(edges[edge, 0]), start + np.uint64(edges[edge, 1])
            cut += weights[edge] * np.float32(states[one] != states[other])
        sums[bag], cuts[bag] = total, cut


@compiled
def _edges(
    edges: np.ndarray,
    weights: np.ndarray,
    edge_offsets: np.ndarray,
    index: np.ndarray,
    offsets: np.ndarray,
    wanted: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The edges of the wanted bags, between regions numbered across all bags."""
    count = 0
    for bag in range(len(index)):
        count += wanted[bag] * (edge_offsets[index[bag] + 1] - edge_offsets[index[bag]])
    first, second, kept = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count)
    count = 0
    for bag in range(len(index)):
        if wanted[bag]:
            for edge in range(edge_offsets[index[bag]], edge_offsets[index[bag] + 1]):
                if edges[edge, 0] != edges[edge, 1]:
                    first[count] = offsets[bag] + edges[edge, 0]
                    second[count] = offsets[bag] + edges[edge, 1]
                    kept[count] = weights[edge]
                    count += 1
    return first[:count], second[:count], kept[:count]


@compiled
def _settle(gains: np.ndarray, first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> int:
    """Shrink the cut: a region whose gain outweighs all its edges keeps its own best state.

    Its edges become gains of its neighbours. The edges that stay open move to the front, and
    their number is returned. With a small λ, hardly any do.
    """
    n_open = len(weights)
    pull = np.zeros(len(gains))
    for edge in range(n_open):
        pull[first[edge]] += weights[edge]
        pull[second[edge]] += weights[edge]
    for _ in range(3):
        n_edges, n_open = n_open, 0
        for edge in range(n_edges):
            i, j, weight = first[edge], second[edge], weights[edge]
            if abs(gains[i]) <= pull[i]:
                i, j = j, i
            if abs(gains[i]) > pull[i]:
                gains[j] += weight if gains[i] > 0 else -weight
                pull[i] = max(pull[i] - weight, 0.0)
                pull[j] = max(pull[j] - weight, 0.0)
            else:
                first[n_open], second[n_open], weights[n_open] = i, j, weight
                n_open += 1
    return n_open
