"""The four cues of Alexe, Deselaers and Ferrari, each read from integral images.

Pictures are squares whose side is a multiple of `CELLS`. Windows are int32 (left, top, right,
bottom) in cells.
"""

import cv2
import numpy as np

from regionsvm.compiled import compiled
from regionsvm.regions.objectness.windows import CELLS, areas
from regionsvm.regions.pictures import require_contrib, to_lab

CUES = ("saliency", "colour_contrast", "edge_density", "straddling")

_SALIENCY_SCALES = (16, 24, 32, 48, 64)
_SALIENT = 0.5  # times the map's mean
_LAB_BIN = np.array([17, 12, 12], np.float32)
_LAB_ORIGIN = np.array([0, -126, -126], np.float32)  # puts grey in the middle of a bin
_OUTER_RING, _INNER_RING = 0.12, 0.1  # thickness, as shares of the window's sides


def measure(image: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """(n_windows, 4) cues of an RGB image, in the order of `CUES`."""
    require_contrib()
    fine = cv2.resize(image, (3 * CELLS, 3 * CELLS), interpolation=cv2.INTER_AREA)
    coarse = cv2.resize(image, (2 * CELLS, 2 * CELLS), interpolation=cv2.INTER_AREA)
    lab = to_lab(coarse)
    maps = np.dstack([spectral_residual(lab, scale) for scale in _SALIENCY_SCALES])
    colours = ((lab - _LAB_ORIGIN) / _LAB_BIN).astype(np.intp) @ (32 * 32, 32, 1)
    edges = cv2.Canny(cv2.GaussianBlur(fine, (0, 0), 2), 24, 60, L2gradient=True) > 0
    felzenszwalb = cv2.ximgproc.segmentation.createGraphSegmentation(0.5, 200, 12)
    return np.column_stack(
        [
            saliency(maps, windows),
            colour_contrast(colours, windows),
            edge_density(edges, windows),
            straddling(felzenszwalb.processImage(coarse), windows),
        ]
    )


def spectral_residual(picture: np.ndarray, scale: int) -> np.ndarray:
    """Hou and Zhang's saliency at `scale` pixels, summed over channels, as cells with mean 1."""
    small = cv2.resize(picture, (scale, scale), interpolation=cv2.INTER_AREA).astype(float)
    spectrum = np.fft.fft2(small - small.mean(axis=(0, 1)), axes=(0, 1))
    log_amplitude = np.pad(np.log1p(np.abs(spectrum)), ((1, 1), (1, 1), (0, 0)), "wrap")
    residual = spectrum * np.exp(-cv2.blur(log_amplitude, (3, 3))[1:-1, 1:-1])
    energy = (np.fft.ifft2(residual, axes=(0, 1)).real ** 2).sum(axis=2)
    energy = cv2.resize(cv2.GaussianBlur(energy, (0, 0), 1), (CELLS, CELLS))
    return energy / (energy.mean() + 1e-9)


def saliency(maps: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """The mean over maps of the salient cells' sum, times their number, over the area²."""
    salient = maps > _SALIENT
    mass, cells = np.hsplit(_sums(_integral(np.dstack([maps * salient, salient])), windows), 2)
    return np.einsum("ij,ij->i", mass, cells) / areas(windows) ** 2 / maps.shape[2]


def colour_contrast(colours: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """χ² from 0 to 1 between the histograms of a window and the ring around it, if it has one."""
    surrounds = _grown(windows, _OUTER_RING).clip(0, CELLS)
    return _chi_squared(_integral_histogram(colours), windows, surrounds)


def edge_density(edges: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """Edge pixels in a ring just inside the window, over the window's perimeter in pixels."""
    table = _integral(edges[..., None])
    in_ring = _sums(table, windows) - _sums(table, _grown(windows, -_INNER_RING))
    perimeters = 2 * (windows[:, 2] - windows[:, 0] + windows[:, 3] - windows[:, 1])
    return in_ring[:, 0] / (perimeters * (len(edges) // CELLS))


def straddling(superpixels: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """1 − Σ min(|s − w|, |s ∩ w|) / |w| over superpixels s: 1 if none crosses the border."""
    pixels = areas(windows) * (len(superpixels) // CELLS) ** 2
    return 1 - _straddling(_integral_histogram(superpixels), windows) / pixels


def _integral(channels: np.ndarray) -> np.ndarray:
    """Entry [y, x, k] is the sum of channel k above and left of a cell's corner."""
    cell = len(channels) // CELLS
    table = np.pad(channels.cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0), (0, 0)))
    return table[::cell, ::cell].astype(np.float32)


def _integral_histogram(labels: np.ndarray) -> np.ndarray:
    """The `_integral` of one channel for each label in use."""
    used = np.cumsum(np.bincount(labels.ravel()) > 0)
    # Spare zero channels fill whole vector registers.
    table = np.zeros((CELLS + 1, CELLS + 1, -(-used[-1] // 32) * 32), np.float32)
    _integrate(used[labels] - 1, table)
    return table


@compiled
def _grown(windows: np.ndarray, share: float) -> np.ndarray:
    """Move each side out by a share of the window (in, if negative), and by a cell at least."""
    grown = windows.copy()
    for i in range(len(windows)):
        for axis in range(2):
            margin = max(1, int(abs(share) * (windows[i, axis + 2] - windows[i, axis]) + 0.5))
            grown[i, axis] -= margin if share > 0 else -margin
            grown[i, axis + 2] += margin if share > 0 else -margin
    return grown


@compiled
def _integrate(labels: np.ndarray, table: np.ndarray) -> None:
    cells = len(table) - 1
    cell = len(labels) // cells
    for row in range(cells):
        running = np.zeros(table.shape[2], np.float32)
        for column in range(cells):
            for y in range(row * cell, (row + 1) * cell):
                for x in range(column * cell, (column + 1) * cell):
                    running[labels[y, x]] += 1
            above, here = table[row, column + 1], table[row + 1, column + 1]
            for k in range(len(running)):
                here[k] = above[k] + running[k]


@compiled
def _count(table: np.ndarray, windows: np.ndarray, i: int, counts: np.ndarray) -> None:
    left, top, right, bottom = windows[i, 0], windows[i, 1], windows[i, 2], windows[i, 3]
    for k in range(len(counts)):
        below = table[bottom, right, k] - table[bottom, left, k]
        counts[k] = below - table[top, right, k] + table[top, left, k]


@compiled
def _sums(table: np.ndarray, windows: np.ndarray) -> np.ndarray:
    sums = np.empty((len(windows), table.shape[2]), np.float32)
    for i in range(len(windows)):
        _count(table, windows, i, sums[i])
    return sums


@compiled
def _chi_squared(table: np.ndarray, windows: np.ndarray, surrounds: np.ndarray) -> np.ndarray:
    distances = np.zeros(len(windows))
    inner, outer = np.empty(table.shape[2], np.float32), np.empty(table.shape[2], np.float32)
    for i in range(len(windows)):
        _count(table, windows, i, inner)
        _count(table, surrounds, i, outer)
        inside = ring = total = np.float32(0)
        for k in range(len(inner)):
            inside += inner[k]
            ring += outer[k] - inner[k]
        if ring > 0:
            for k in range(len(inner)):
                p, q = inner[k] * ring, (outer[k] - inner[k]) * inside
                total += (p - q) * (p - q) / (p + q + np.float32(1e-9))
            distances[i] = total / (2 * inside * ring)
    return distances


@compiled
def _straddling(table: np.ndarray, windows: np.ndarray) -> np.ndarray:
    pixels = np.empty(len(windows))
    whole, inside = table[-1, -1], np.empty(table.shape[2], np.float32)
    for i in range(len(windows)):
        _count(table, windows, i, inside)
        total = np.float32(0)
        for k in range(len(inside)):
            total += min(inside[k], whole[k] - inside[k])
        pixels[i] = total
    return pixels
