"""The paper's Figure 1: the regions that each model takes for the object."""

import textwrap
from difflib import get_close_matches
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from regionsvm.data.dataset import POSITIVE, Dataset
from regionsvm.errors import UserError
from regionsvm.evaluation.outcome import Outcome
from regionsvm.evaluation.precision import best_first
from regionsvm.figures.canvas import GREY, canvas, masked, photograph, shortened
from regionsvm.figures.published import caveat

MOST_NAMES = 24

_N_CLASSES = 6
_PAPERS_HARD_CLASS = "bird"
_PLACES = {"mi_svm": -1, "rblsvm": 1, "rblsvm_v": 2}  # other models stand between
_PICTURE_PIXELS = 320
_LABEL_LETTERS = 16
# Inches: a picture's cell, the space between two models, and the room for labels.
_WIDTH, _HEIGHT, _GAP, _LEFT, _TOP, _LINE = 1.9, 1.6, 0.25, 0.4, 0.4, 0.17


def write_figure1(
    outcome: Outcome, classes: list[str], images: list[str], *, png: Path, pdf: Path
) -> None:
    """Write figure1.png and figure1.pdf. What `classes` and `images` leave open, a rule picks."""
    test = outcome.test
    regional = [name for name, one in outcome.models.items() if one.prediction.figure is not None]
    models = sorted(regional, key=lambda model: _PLACES.get(model, 0)) or [*outcome.models][:1]
    judge = "rblsvm" if "rblsvm" in models else models[-1]
    rows = pick_examples(test, outcome.models[judge].prediction.scores, classes, images)

    width = _LEFT + len(models) * (2 * _WIDTH + _GAP)
    sentences = [
        "Ground lies under a white mask." if regional else "No model here has regions to mask.",
        _rule(test, rows, shortened(judge, 30), classes, images),
        caveat(test.origin),
    ]
    caption = textwrap.wrap(" ".join(sentences), int(15 * (width - _LEFT - _GAP)))
    height = _TOP + len(rows) * _HEIGHT + (len(caption) + 1) * _LINE
    with canvas(png, pdf, size=(width, height), layout=None) as figure:
        inches = figure.dpi_scale_trans
        centred = {"transform": inches, "ha": "center", "va": "center", "weight": "bold"}
        lefts = {model: _LEFT + n * (2 * _WIDTH + _GAP) for n, model in enumerate(models)}
        for model, left in lefts.items():
            figure.text(left + _WIDTH, height - _TOP / 2, shortened(model, 36), centred, size=11)
        for number, (k, examples) in enumerate(rows, 1):
            bottom = height - _TOP - number * _HEIGHT
            name = shortened(test.classes[k], 2 * _LABEL_LETTERS)
            name = f"{name[:_LABEL_LETTERS]}\n{name[_LABEL_LETTERS:]}".strip()
            figure.text(_LEFT / 2, bottom + _HEIGHT * 0.55, name, centred, rotation=90)
            for column, row in enumerate(examples):
                image = photograph(test, row, _PICTURE_PIXELS)
                for model, left in lefts.items():
                    picture = masked(image, outcome, model, row, k)
                    _place(figure, picture, test.images[row], left + column * _WIDTH, bottom)
        figure.text(_LEFT, _LINE * 0.6, "\n".join(caption), transform=inches, size=8, va="bottom")


def pick_examples(
    test: Dataset, scores: np.ndarray, classes: list[str], images: list[str]
) -> list[tuple[int, list[int]]]:
    """The figure's rows: a class number and up to two image numbers each."""
    named = _numbers(classes, test.classes, "class")
    chosen: dict[int, list[int]] = {k: [] for k in named}
    for row in _numbers(images, test.images, "test image"):
        # A class that the image has, a named one if possible, and then the highest score.
        in_named = np.isin(np.arange(len(test.classes)), named)
        k = np.lexsort((scores[row], in_named, test.labels[row] == POSITIVE))[-1]
        chosen.setdefault(int(k), []).append(row)
    if not chosen:
        ranked = best_first(test.labels, scores).tolist()
        ranked.sort(key=lambda k: test.classes[k] != _PAPERS_HARD_CLASS)
        chosen = {k: [] for k in sorted(ranked[:_N_CLASSES])}
    rows = []
    for k, examples in chosen.items():
        positives = np.flatnonzero(test.labels[:, k] == POSITIVE)
        best = positives[np.argsort(-scores[positives, k], kind="stable")].tolist()
        examples += [row for row in best if row not in examples][: max(0, 2 - len(examples))]
        rows += [(k, examples[start : start + 2]) for start in range(0, len(examples) or 1, 2)]
    return rows


def _numbers(names: list[str], known: np.ndarray, kind: str) -> list[int]:
    if len(names) > MOST_NAMES:
        raise UserError(f"Figure 1 takes at most {MOST_NAMES} {kind} names, not {len(names)}.")
    numbers = {name: number for number, name in enumerate(known.tolist())}
    for name in names:
        if name not in numbers:
            nearest = ", ".join(map(repr, get_close_matches(name, numbers, cutoff=0)))
            raise UserError(f"Figure 1: there is no {kind} {name!r}. The nearest are {nearest}.")
    return [numbers[name] for name in dict.fromkeys(names)]


def _rule(
    test: Dataset,
    rows: list[tuple[int, list[int]]],
    judge: str,
    classes: list[str],
    images: list[str],
) -> str:
    best = f"the positive test images that {judge} scores highest"
    if images:
        return f"Images: as named in the settings, made up to two a class with {best}."
    which = f"those with the highest AP under {judge}"
    if classes:
        which = "as named in the settings"
    elif len(rows) == len(test.classes):
        which = "all"
    elif any(test.classes[k] == _PAPERS_HARD_CLASS for k, _ in rows):
        which = f"{_PAPERS_HARD_CLASS}, and {which}"
    return f"Classes: {which}. Images: {best}, so these are its best cases."


def _place(figure: Figure, picture: np.ndarray, name: str, left: float, bottom: float) -> None:
    """Fit a picture into the cell with this lower left corner, above its name."""
    cell = np.reshape([left + 0.03, bottom + 0.2, _WIDTH - 0.06, _HEIGHT - 0.23], (2, 2))
    axes = figure.add_axes(tuple((cell / figure.get_size_inches()).ravel()), xticks=[], yticks=[])
    axes.imshow(picture)
    axes.spines[:].set(visible=True, color="#bbbbbb")
    axes.set_xlabel(shortened(name, 32), size=6.5, color=GREY, labelpad=2)
