"""The second paper's pictures: ribbon plots, sheets of right and wrong images, and windows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Normalize
from matplotlib.patches import Rectangle

from regionsvm.bags import Bags
from regionsvm.data.dataset import POSITIVE, Dataset
from regionsvm.data.images import read_image
from regionsvm.figures.canvas import canvas, shortened
from regionsvm.figures.published import caveat
from regionsvm.figures.text import safe_name
from regionsvm.files import atomic
from regionsvm.regions.geometry import Geometry
from regionsvm.studies.sampling import VOTERS, ClassResult

_SHEET_COLUMNS, _SHEET_IMAGES = 8, 64
_THUMBNAIL = 200
_WINDOWS_SHOWN = 10
_FOR, _AGAINST = "#e69f00", "#56b4e9"


def write_pictures(
    results: Sequence[ClassResult],
    test: Dataset,
    bags: Bags,
    geometries: Sequence[Geometry],
    folder: Path,
) -> None:
    """Write `ribbons.png` and `.pdf`, and all that shows photographs under `photographs/`."""
    _ribbons(results, caveat(test.origin), folder)
    with atomic(folder / "photographs") as photographs:
        for result in results:
            rows, scores = result.samples[0].test, result.shown.scores[:, 0]
            assert result.shown.evidence is not None
            votes = dict(zip(rows, bags[rows].split(result.shown.evidence[:, 0]), strict=True))
            present = test.labels[rows, result.column] == POSITIVE
            order = np.argsort(-scores, kind="stable")
            right = ((scores > 0) == present)[order]
            name = safe_name(result.name)
            for word, kept in (("right", right), ("wrong", ~right)):
                path = photographs / f"{name}-{word}.png"
                _sheet(result, word, rows[order[kept]], test, geometries, votes, path)
            best = rows[order[present[order]][0]]
            path = photographs / f"{name}-windows.png"
            _windows(result.name, test[np.array([best])], geometries[best], votes[best], path)


def _ribbons(results: Sequence[ClassResult], note: str, folder: Path) -> None:
    columns = min(len(results), 3)
    rows = -(-len(results) // columns)
    surfaces = [r.test["citation_knn"].mean(axis=0).reshape(len(VOTERS), -1) for r in results]
    low, high = 5 * np.floor(np.min(surfaces) / 5 - 0.1), 5 * np.ceil(np.max(surfaces) / 5)
    paths = folder / "ribbons.png", folder / "ribbons.pdf"
    with canvas(*paths, size=(max(4.0 * columns, 6), 3.7 * rows + 0.3)) as figure:
        figure.suptitle(f"Citation-kNN: mean test accuracy (%)\n{note}".strip())
        for number, (result, surface) in enumerate(zip(results, surfaces, strict=True)):
            axes: Any = figure.add_subplot(rows, columns, number + 1, projection="3d")
            for references, accuracies in zip(VOTERS, surface, strict=True):
                x, y = np.meshgrid([references - 0.35, references + 0.35], VOTERS)
                colour = colormaps["viridis"](Normalize(0, len(VOTERS))(references))
                heights = np.column_stack([accuracies, accuracies])
                axes.plot_surface(x, y, heights, color=colour, edgecolor="white", linewidth=0.2)
            ticks = [1, 4, 7, 10]
            axes.set(xlabel="references", ylabel="citers", xticks=ticks, yticks=ticks)
            axes.set(title=shortened(result.name, 40), zlim=(low, high))
            axes.view_init(30, -130)
            axes.set_box_aspect(None, zoom=0.9)


def _sheet(
    result: ClassResult,
    word: str,
    rows: np.ndarray,
    test: Dataset,
    geometries: Sequence[Geometry],
    votes: dict[int, np.ndarray],
    path: Path,
) -> None:
    """Test images from the highest score down, each with the window that drew the most votes."""
    title = (
        f"{shortened(result.name, 40)}: Citation-kNN is {word} on {len(rows)} of {len(votes)}. "
        f"The window with the most votes is orange if they are for, and blue if against."
    )
    rows = rows[:_SHEET_IMAGES]
    lines = max(1, -(-len(rows) // _SHEET_COLUMNS))
    with canvas(
        path, size=(1.4 * _SHEET_COLUMNS, 1.3 * lines + 0.5), layout=None, dpi=110
    ) as figure:
        figure.suptitle(f"{title}\n{caveat(test.origin)}", y=0.99, fontsize=9)
        top = 1 - 0.6 / figure.get_figheight()
        grid = figure.add_gridspec(
            lines, _SHEET_COLUMNS, left=0.005, right=0.995, bottom=0.01, top=top, wspace=0.04
        )
        for number, row in enumerate(rows):
            axes = figure.add_subplot(grid[number])
            image = read_image(test.path(row), _THUMBNAIL)
            _show(axes, image, "present" if test.labels[row, result.column] > 0 else "absent")
            strongest = int(np.abs(votes[row]).argmax())
            colour = _FOR if votes[row][strongest] > 0 else _AGAINST
            _outline(axes, _box(geometries[row], strongest, image), colour)


def _windows(name: str, one: Dataset, geometry: Geometry, votes: np.ndarray, path: Path) -> None:
    """An image, and the bag that it becomes."""
    image, count = read_image(one.path(0)), min(len(geometry), _WINDOWS_SHOWN)
    with canvas(path, size=(11, 3.4), dpi=110) as figure:
        title = f"One image as a bag of {len(geometry)}, with the votes for {shortened(name, 40)}"
        figure.suptitle(f"{title}\n{caveat(one.origin)}".strip())
        grid = figure.add_gridspec(2, 8)
        whole = figure.add_subplot(grid[:, :3])
        _show(whole, image, shortened(str(one.images[0]), 40))
        for region in range(count):
            left, top, right, bottom = box = _box(geometry, region, image)
            axes = figure.add_subplot(grid[region // 5, 3 + region % 5])
            _show(
                axes, image[top:bottom, left:right], f"{int(votes[region]):+d}".replace("+0", "0")
            )
            colour = colormaps["tab10"](region)
            _outline(whole, box, colour)
            _outline(axes, (0, 0, right - left, bottom - top), colour)


def _box(geometry: Geometry, region: int, image: np.ndarray) -> tuple[int, int, int, int]:
    """Left, top, right and bottom of the pixels of a window, or of any other region."""
    mask = geometry.paint((np.arange(len(geometry)) == region).astype(np.int8), *image.shape[:2])
    columns, rows = mask.max(axis=0), mask.max(axis=1)
    right, bottom = len(columns) - columns[::-1].argmax(), len(rows) - rows[::-1].argmax()
    return int(columns.argmax()), int(rows.argmax()), int(right), int(bottom)


def _show(axes: Any, image: np.ndarray, title: str) -> None:
    axes.imshow(image, extent=(0, image.shape[1], image.shape[0], 0))
    axes.set_title(title, fontsize=8, pad=2)
    axes.set_axis_off()


def _outline(axes: Any, box: tuple[int, int, int, int], colour: Any) -> None:
    left, top, right, bottom = box
    size = right - left, bottom - top
    axes.add_patch(Rectangle((left, top), *size, fill=False, color=colour, lw=1.6, clip_on=False))
