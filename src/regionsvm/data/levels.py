"""Mapping deep images, which have more than 8 bits per sample, to the 8 bits that models see.

The mapping is linear between two levels, black and white. To find them, `measure` separates
three things in an image: the bulk of its values, small objects that lie outside the bulk, and
values that are no measurement at all, such as hot pixels and no-data borders.
"""

import math
from typing import NamedTuple

import numpy as np

from regionsvm.data.dataset import Levels

# The white level of floats from 0 to 1, and of 8, 10, 12, 14 and 16 bits.
_FULL_SCALES = (1.0, 256.0, 1024.0, 4096.0, 16384.0, 65536.0)
_NO_DATA = (
    *(sign * nines for sign in (-1, 1) for nines in (999, 9999, 99999)),
    *(2**bits - 1 for bits in (0, 12, 14, 15, 16, 31, 32)),
    *(-(2**bits) + step for bits in (15, 31) for step in (0, 1)),
)
_LARGEST_VALUE = 1e20  # Floats mark missing data by values such as 1e20 and -3.4e38.
_PIXELS_MEASURED = 1 << 20
_FEW = 0.1  # A smaller share of a data set's images has no say in its levels.


class Spread(NamedTuple):
    """The values of one image. Objects reach from `low` to `high`, beyond the bulk."""

    low: float
    bulk_low: float
    bulk_high: float
    high: float


def to_eight_bits(samples: np.ndarray, levels: Levels) -> np.ndarray:
    """Map (h, w, channels) samples to uint8. NaN becomes black."""
    black, white = levels
    pixels = np.empty(samples.shape, np.uint8)
    rows = max(1, _PIXELS_MEASURED // samples.shape[1])  # Strips keep the float copy small.
    with np.errstate(over="ignore", invalid="ignore"):
        for top in range(0, len(samples), rows):
            scaled = (samples[top : top + rows].astype(float) - black) * (256 / (white - black))
            pixels[top : top + rows] = np.nan_to_num(scaled).clip(0, 255)
    return pixels


def full_scale(high: float) -> float | None:
    """The white level of the smallest usual bit depth that holds `high`."""
    return next((white for white in _FULL_SCALES if high <= white), None)


def measure(samples: np.ndarray) -> Spread:
    """Measure (h, w, channels) samples. Anything smaller than 4×4 pixels is no object."""
    values = _subsample(samples)
    values[~(np.abs(values) < _LARGEST_VALUE)] = np.nan
    if np.isnan(values).all():
        return Spread(0, 0, 0, 0)
    _discard(values, np.isin(values, _NO_DATA))
    # A no-data border can hold any value, but it reaches a corner and lies far from the picture.
    like_a_corner = np.isin(values, values[[0, 0, -1, -1], [0, -1, 0, -1]])
    if len(inner := values[~like_a_corner & ~np.isnan(values)]):
        lower, upper = _fences(inner)
        if lower < upper:
            _discard(values, like_a_corner & ((values < lower) | (values > upper)))
    valid = values[~np.isnan(values)]
    lower, upper = _fences(valid)
    bulk = valid[(valid >= lower) & (valid <= upper)]
    bulk_low, bulk_high = np.quantile(bulk, [0.0005, 0.9995], method="nearest").tolist()
    high, low = _highest_block(values, bulk_high), -_highest_block(-values, -bulk_low)
    return Spread(low, bulk_low, bulk_high, high)


def shared_levels(spreads: np.ndarray, previous: Levels | None = None) -> Levels:
    """The levels for images with these (n, 4) spreads.

    `previous` levels are kept while they serve, because new levels mean encoding every image again.
    """
    lows, highs = spreads[:, 0], spreads[:, -1]
    low = float(np.quantile(lows, _FEW, method="higher" if len(lows) > 4 else "lower"))
    high = float(np.quantile(highs, 1 - _FEW, method="lower" if len(lows) > 4 else "higher"))
    # Rare objects count too, unless they would leave little contrast to all other images.
    reach = 3 * (high - low) or np.inf
    lowest, highest = lows[lows >= low - reach].min(), highs[highs <= high + reach].max()
    black, white = _levels_around(float(lowest), float(highest))
    if previous and previous[0] <= low and high <= previous[1] <= previous[0] + 2 * (white - black):
        return previous
    return black, white


def share_a_scale(spreads: np.ndarray, floating: np.ndarray) -> bool:
    """Whether one mapping serves all but a few images, by their bit depths and number types."""
    low, high = spreads[:, 1], spreads[:, 2]
    # The depths in between are too close to tell from a dim and a bright class.
    whites = 1, 2**8, 2**12, 2**16
    filling = [(low < white / 2) & (high > 0.9 * white) & (high <= white) for white in whites]
    depths = sum(images.mean() >= _FEW for images in filling)
    return bool(depths < 2 and odd_number_type(spreads, floating).mean() < _FEW)


def odd_number_type(spreads: np.ndarray, floating: np.ndarray) -> np.ndarray:
    """The float or the integer images, whichever are fewer, if no mapping can serve both."""
    if floating.any() and not floating.all():
        blacks, whites = np.transpose(
            [shared_levels(spreads[kind]) for kind in (floating, ~floating)]
        )
        if whites.min() - blacks.max() < (whites.max() - blacks.min()) / 8:
            return floating if floating.mean() < 0.5 else ~floating
    return np.zeros(len(spreads), bool)


def almost_blank(spreads: np.ndarray, levels: Levels) -> np.ndarray:
    """The images that these levels leave under 4 shades, or under an eighth of their values."""
    shown = np.ptp(spreads.clip(*levels), axis=1)
    return (shown < (levels[1] - levels[0]) / 64) | (shown < (spreads[:, 2] - spreads[:, 1]) / 8)


def own_levels(samples: np.ndarray, spread: Spread) -> Levels:
    """The levels that stretch the bulk of one image. Objects far beyond it saturate."""
    low, bulk_low, bulk_high, high = spread
    if bulk_low == bulk_high:
        return _levels_around(low, high)
    # An 8-bit picture that was saved with more bits gets its own pixels back.
    values = _subsample(samples)
    bulk = values[(values >= bulk_low) & (values <= bulk_high)]
    for step, white in (1 / 255, 1.0), (257, 65536.0), (256, 65536.0), (16, 4096.0), (1, 256.0):
        if bulk_low >= 0 and bulk_high <= white and _are_whole(bulk / step):
            return 0.0, white
    return _levels_around(bulk_low, bulk_high)


def _are_whole(numbers: np.ndarray) -> bool:
    return bool(numbers.max() > 0.5 and np.abs(numbers - np.rint(numbers)).max() < 1e-4)


def _levels_around(low: float, high: float) -> Levels:
    """The scale of a usual bit depth if the values fill half of it, or else round numbers.

    The round numbers leave a margin, so that whatever lies beyond them still stands out.
    """
    span, white = high - low, full_scale(high)
    if white and low >= 0 and (span >= white / 2 or span == 0):
        return 0.0, white
    span = max(span or abs(low), 1e-9 * abs(low), 1e-30)
    step = 2.0 ** math.floor(math.log2(span / 8))
    return step * math.floor(low / step - 1), step * math.ceil(high / step + 1)


def _subsample(samples: np.ndarray) -> np.ndarray:
    step = math.ceil(math.sqrt(samples.shape[0] * samples.shape[1] / _PIXELS_MEASURED))
    return samples[::step, ::step].astype(float)


def _discard(values: np.ndarray, unwanted: np.ndarray) -> None:
    """Set the unwanted values to NaN, unless they are all that the image holds."""
    if not (unwanted | np.isnan(values)).all():
        values[unwanted] = np.nan


def _fences(values: np.ndarray) -> tuple[float, float]:
    """Tukey's fences, drawn around the middle 96% so that the tails of a picture lie inside."""
    low, high = np.quantile(values, [0.02, 0.98], method="nearest").tolist()
    return low - (high - low), high + (high - low)


def _highest_block(values: np.ndarray, at_least: float) -> float:
    """The highest value that a whole block of 4×4 pixels reaches."""
    for shift in 1, 2:
        values = np.minimum(values[shift:], values[:-shift])
        values = np.minimum(values[:, shift:], values[:, :-shift])
    return float(np.fmax.reduce(values, axis=None, initial=at_least))
