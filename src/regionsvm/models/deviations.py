"""Regions as deviations from their image: xᵢ − shareᵢ × S, where S = Σⱼ xⱼ.

With shareᵢ = xᵢ·S / ‖S‖², that is the part of xᵢ orthogonal to S. An image's deviations add up to
zero, so what speaks for a class throughout an image, such as its scene, cannot make all of it
figure. They are linear in the regions and are never formed, so sparse features stay sparse.
"""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from regionsvm.bags import Bags, offsets_of
from regionsvm.compiled import compiled
from regionsvm.models.rows import row_add, row_dot, rows_of

_KNOWN: WeakKeyDictionary[Bags, np.ndarray] = WeakKeyDictionary()  # every class asks again


def shares_of(bags: Bags) -> np.ndarray:
    """(n_regions, 1). An image's shares add up to one, or to zero if it is blank."""
    if bags not in _KNOWN:
        shares = np.zeros(bags.sizes.sum())
        _shares(rows_of(bags.features), bags.starts, bags.stops, bags.n_features, shares)
        _KNOWN[bags] = shares[:, None]
    return _KNOWN[bags]


def deviation_products(products: np.ndarray, shares: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """From the regions' products with some vectors to those of their deviations."""
    return products - shares * _image_totals(products, sizes)


def region_factors(factors: np.ndarray, shares: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """From the factors in a sum of deviations to those of the regions in the same sum."""
    return factors - _image_totals(factors * shares, sizes)


def _image_totals(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.add.reduceat(values, offsets_of(sizes)[:-1]).repeat(sizes, axis=0)


@compiled
def _shares(
    matrix: Any, starts: np.ndarray, stops: np.ndarray, width: int, shares: np.ndarray
) -> None:
    done = 0
    for bag in range(len(starts)):
        total, size = np.zeros(width, np.float32), stops[bag] - starts[bag]
        for i in range(size):
            row_add(matrix, starts[bag] + i, 1.0, total)
        square = 0.0
        for i in range(size):
            shares[done + i] = row_dot(matrix, starts[bag] + i, total)
            square += shares[done + i]
        for i in range(size):
            shares[done + i] = shares[done + i] / square if square > 0 else 0.0
        done += size
