"""What all pictures share: the style, the photographs, and saving with the same bytes each time."""

import itertools
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from regionsvm.data.dataset import Dataset
from regionsvm.data.images import read_image
from regionsvm.evaluation.outcome import Outcome
from regionsvm.figures.overlay import veil
from regionsvm.figures.text import one_line
from regionsvm.files import atomic

GREY = "#666666"
# The colour-blind-safe palette of Okabe and Ito, with its pale yellow darkened.
_MODEL_COLOURS = {
    "bow_svm": "#000000",
    "pyramid_svm": "#999999",
    "mi_svm": "#009e73",
    "rblsvm": "#d55e00",
    "rblsvm_v": "#0072b2",
    "citation_knn": "#cc79a7",
    "diverse_density": "#e69f00",
    "naive_bayes": "#56b4e9",
    "knn": "#999933",
}
_STYLE: Any = {
    "text.parse_math": False,  # a class may be called $x$
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.linewidth": 0.6,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "pdf.fonttype": 42,
}
_NO_DATES = {".png": {"Software": None}, ".pdf": {"CreationDate": None}}


@contextmanager
def canvas(
    *paths: Path, size: tuple[float, float], layout: Any = "constrained", dpi: int = 150
) -> Iterator[Figure]:
    """Yield a figure of `size` inches, then save it to each of `paths` (.png or .pdf)."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        # The font draws a box for a letter that it lacks, and the tables keep the true name.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure(figsize=size, dpi=dpi, layout=layout)
        yield figure
        for path in paths:
            with atomic(path) as partial:
                figure.savefig(partial, metadata=_NO_DATES[path.suffix])


def model_colours(models: Iterable[str]) -> dict[str, str]:
    """Each built-in model's own colour. Other models take those that are left."""
    models = list(models)
    unused = [colour for model, colour in _MODEL_COLOURS.items() if model not in models]
    spare = itertools.cycle([*reversed(unused), GREY])
    return {model: _MODEL_COLOURS.get(model) or next(spare) for model in models}


def plain_ticks(axis: Axis) -> None:
    """Label a logarithmic axis 0.1, 1, 10. Call it after setting the scale, whose own labels
    are mathtext, which the style turns off."""
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(NullFormatter())


def shortened(text: str, length: int) -> str:
    """A label of at most `length` letters. The middle goes, as names often differ at the end."""
    text = one_line(text)
    if len(text) <= length:
        return text
    return f"{text[: (length - 1) // 2]}…{text[-(length // 2) :]}"


def photograph(dataset: Dataset, row: int, side: int = 500) -> np.ndarray:
    """An image of the data set, with no side longer than `side`."""
    return read_image(dataset.path(row), side, dataset.levels)


def region_mask(outcome: Outcome, model: str, image: np.ndarray, row: int, k: int) -> np.ndarray:
    """Veil the regions of test image `row` that are ground for class k, if the model has any."""
    figure = outcome.models[model].prediction.figure
    if figure is None:
        return image
    regions = figure[outcome.regions(row), k]
    return veil(image, ~outcome.geometries[row].paint(regions, *image.shape[:2]))


def pixel_mask(outcome: Outcome, image: np.ndarray, row: int, k: int) -> np.ndarray:
    """Veil the pixels of test image `row` that the segmenter does not give to class k."""
    assert outcome.segment is not None
    return veil(image, outcome.segment(row, k).labels(*image.shape[:2]) != 1 + k)
