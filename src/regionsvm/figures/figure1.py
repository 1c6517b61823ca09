"""The paper's Figure 1: what each model takes for the object, in typical hits and in failures."""

import textwrap
from collections.abc import Callable
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from regionsvm.data.dataset import DIFFICULT, NEGATIVE, POSITIVE, Dataset
from regionsvm.errors import UserError
from regionsvm.evaluation.outcome import Outcome
from regionsvm.evaluation.precision import best_first
from regionsvm.figures.canvas import GREY, canvas, photograph, pixel_mask, region_mask, shortened
from regionsvm.figures.overlay import veil
from regionsvm.figures.published import HEADLINE, caveat, title

MOST_NAMES = 24

_N_CLASSES = 6
_PAPERS_HARD_CLASS = "bird"
_VARIANTS = ("rblsvm_v",)  # As in the paper, the RBLSVM is shown only once.
_NEARLY_ALL = 0.9  # of an image's regions
_VERDICTS = {  # by an image's label, and by whether the class is called present
    (POSITIVE, True): "",
    (POSITIVE, False): "missed {}",
    (NEGATIVE, True): "mistaken for {}",
    (NEGATIVE, False): "no {}",
    (DIFFICULT, True): "difficult {}",
    (DIFFICULT, False): "difficult {}",
}
_EVIDENCE = (
    "In a typical positive, {share:.0%} of the regions are figure for {judge}, so the third with "
    "the most evidence for the class is shown as well."
)
_PICTURE_PIXELS = 320
_LABEL_LETTERS = 16
# Inches: a picture's cell, the space between two models, and the room for labels.
_WIDTH, _HEIGHT, _GAP, _LEFT, _TOP, _LINE = 1.9, 1.6, 0.25, 0.4, 0.4, 0.17

type Painter = Callable[
    [np.ndarray, int, int], np.ndarray
]  # masks an image, given its row and class


class Example(NamedTuple):
    row: int
    class_number: int


def write_figure1(
    outcome: Outcome, classes: list[str], images: list[str], *, png: Path, pdf: Path
) -> None:
    """Draw the figure. A rule picks the examples that `classes` and `images` leave open."""
    if not outcome.pictures:
        with canvas(png, pdf, size=(6.5, 1)) as figure:
            figure.suptitle("This data set has no pictures to mask.")
        return
    test = outcome.test
    regional = [name for name, one in outcome.models.items() if one.prediction.figure is not None]
    if HEADLINE in regional:
        regional = [name for name in regional if name not in (*_VARIANTS, HEADLINE)] + [HEADLINE]
    models = regional or [*outcome.models][:1]
    judge = models[-1]
    margins, shares = outcome.models[judge].margins, _figure_shares(outcome, judge)
    picked = pick_examples(test, margins, shares, classes, images)
    shown = list(dict.fromkeys(k for k, _ in picked))
    rows = [(test.classes[k], [Example(row, k) for row in own]) for k, own in picked]
    failures = [] if images else pick_failures(test, margins, shown)
    if failures:
        rows.append(("failures", failures))

    columns: list[tuple[str, Painter]] = [
        (title(model), partial(region_mask, outcome, model)) for model in models
    ]
    usual = np.median(shares[test.labels == POSITIVE])
    # A mask of nothing or of nearly everything says little, so the evidence stands beside it.
    with_evidence = bool(regional) and not 0 < usual <= _NEARLY_ALL
    if with_evidence:
        heading = f"{title(judge)}, strongest third"
        columns.append((heading, partial(_strongest_third, outcome, judge)))
    if outcome.segment:
        columns.append(("pixel masks", partial(pixel_mask, outcome)))
    sentences = [
        "Ground lies under a white mask."
        if regional or outcome.segment
        else "No model here has regions to mask.",
        _EVIDENCE.format(judge=shortened(title(judge), 30), share=usual) * with_evidence,
        _class_rule(test, shown, classes) if not images else "",
        _image_rule(shortened(title(judge), 30), bool(regional), bool(images), bool(failures)),
        caveat(test.origin),
    ]
    _draw(test, margins, rows, columns, " ".join(filter(None, sentences)), png, pdf)


def pick_examples(
    test: Dataset, margins: np.ndarray, shares: np.ndarray, classes: list[str], images: list[str]
) -> list[tuple[int, list[int]]]:
    """The figure's rows, each as a class's number and up to two images' rows.

    `margins` holds the scores less the thresholds, and `shares` the share of each image's regions
    that are figure for each class. No true box or mask is read.
    """
    named = _numbers(classes, test.classes, "class")
    chosen: dict[int, list[int]] = {k: [] for k in named}
    for row in _numbers(images, test.images, "test image"):
        # Prefer a class that the image has, then a named one, and then the highest margin.
        in_named = np.isin(np.arange(len(test.classes)), named)
        k = np.lexsort((margins[row], in_named, test.labels[row] == POSITIVE))[-1]
        chosen.setdefault(int(k), []).append(row)
    if not chosen:
        ranked = best_first(test.labels, margins).tolist()
        ranked.sort(key=lambda k: test.classes[k] != _PAPERS_HARD_CLASS)
        chosen = {k: [] for k in sorted(ranked[:_N_CLASSES])}
    rows, alone = [], np.count_nonzero(test.labels == POSITIVE, axis=1) == 1
    for k, examples in chosen.items():
        labels = test.labels[:, k]
        if np.count_nonzero(alone & (labels == POSITIVE) & (margins[:, k] > 0)) >= 2:
            labels = labels * alone  # Beside another class, a reader cannot tell what to look for.
        typical = typical_first(labels, margins[:, k], shares[:, k])
        examples += [row for row in typical if row not in examples][: max(0, 2 - len(examples))]
        rows += [(k, examples[start : start + 2]) for start in range(0, len(examples) or 1, 2)]
    return rows


def typical_first(
    labels: np.ndarray, margins: np.ndarray, shares: np.ndarray | None = None
) -> list[int]:
    """The true positives a third and two thirds down their ranking, and then all positives.

    A higher score tends to come with more figure. So where `shares` of figure are given, the two
    come from the true positives whose share is nearest to the median of all positives.
    """
    positives = np.flatnonzero(labels == POSITIVE)
    ranked = positives[np.argsort(-margins[positives], kind="stable")]
    found = ranked[margins[ranked] > 0]
    if shares is not None and len(found) > 2:
        distances = np.abs(shares[found] - np.median(shares[positives]))
        found = found[distances <= np.sort(distances)[1] + 1e-9]
    typical = found[[len(found) // 3, 2 * len(found) // 3]].tolist() if len(found) else []
    return list(dict.fromkeys(typical + ranked.tolist()))


def pick_failures(test: Dataset, margins: np.ndarray, classes: list[int]) -> list[Example]:
    """The median miss and the median false positive of `classes`, or else of all classes."""
    failures = []
    for wrong in (
        (test.labels == POSITIVE) & (margins <= 0),
        (test.labels == NEGATIVE) & (margins > 0),
    ):
        among_shown = wrong & np.isin(np.arange(len(test.classes)), classes)
        pairs = np.argwhere(among_shown if among_shown.any() else wrong)
        if len(pairs):
            order = np.argsort(margins[tuple(pairs.T)], kind="stable")
            failures.append(Example(*pairs[order[len(order) // 2]].tolist()))
    return failures


def _numbers(names: list[str], known: np.ndarray, kind: str) -> list[int]:
    if len(names) > MOST_NAMES:
        raise UserError(f"Figure 1 takes at most {MOST_NAMES} {kind} names, not {len(names)}.")
    numbers = {name: number for number, name in enumerate(known.tolist())}
    for name in names:
        if name not in numbers:
            nearest = ", ".join(map(repr, get_close_matches(name, numbers, cutoff=0)))
            raise UserError(f"Figure 1: there is no {kind} {name!r}. The nearest are {nearest}.")
    return [numbers[name] for name in dict.fromkeys(names)]


def _figure_shares(outcome: Outcome, model: str) -> np.ndarray:
    """(n_images, n_classes): the share of regions that are figure, for the positives alone."""
    shares = np.zeros(outcome.test.labels.shape)
    if (figure := outcome.models[model].prediction.figure) is not None:
        for row, k in np.argwhere(outcome.test.labels == POSITIVE):
            shares[row, k] = figure[outcome.regions(row), k].mean()
    return shares


def _strongest_third(
    outcome: Outcome, model: str, image: np.ndarray, row: int, k: int
) -> np.ndarray:
    evidence = outcome.models[model].prediction.evidence
    assert evidence is not None
    ranks = np.argsort(-evidence[outcome.regions(row), k], kind="stable").argsort()
    return veil(image, ~outcome.geometries[row].paint(ranks < len(ranks) / 3, *image.shape[:2]))


def _class_rule(test: Dataset, shown: list[int], named: list[str]) -> str:
    if named:
        return "The classes are named in the settings."
    if len(shown) == len(test.classes):
        return ""
    hard = f"{_PAPERS_HARD_CLASS} and " * (_PAPERS_HARD_CLASS in test.classes[shown])
    return f"The classes are {hard}those with the highest AP."


def _image_rule(judge: str, regional: bool, named: bool, failures: bool) -> str:
    images = "The images are named in the settings, and made up to two per class with"
    median = ", and whose share of figure is nearest the class's median" * regional
    return (
        f"{images if named else 'The images are'} {judge}'s true positives that have no other "
        f"class where possible{median}. Of those, they lie a third and two thirds down the ranking."
    ) + " The last row shows the median miss and the median false positive." * failures


def _draw(
    test: Dataset,
    margins: np.ndarray,
    rows: list[tuple[str, list[Example]]],
    columns: list[tuple[str, Painter]],
    caption: str,
    *paths: Path,
) -> None:
    lefts = _LEFT + np.arange(len(columns) + 1) * (2 * _WIDTH + _GAP)
    lines = textwrap.wrap(caption, int(16 * (lefts[-1] - _LEFT - _GAP)))
    height = _TOP + len(rows) * _HEIGHT + (len(lines) + 1) * _LINE
    with canvas(*paths, size=(lefts[-1], height), layout=None) as figure:
        inches = figure.dpi_scale_trans
        centred = {"transform": inches, "ha": "center", "va": "center", "weight": "bold"}
        for (heading, _), left in zip(columns, lefts, strict=False):
            figure.text(left + _WIDTH, height - _TOP / 2, shortened(heading, 36), centred, size=11)
        for number, (name, examples) in enumerate(rows, 1):
            bottom = height - _TOP - number * _HEIGHT
            name = shortened(name, 2 * _LABEL_LETTERS)
            name = f"{name[:_LABEL_LETTERS]}\n{name[_LABEL_LETTERS:]}".strip()
            figure.text(_LEFT / 2, bottom + _HEIGHT * 0.55, name, centred, rotation=90)
            for place, (row, k) in enumerate(examples):
                image, label = (
                    photograph(test, row, _PICTURE_PIXELS),
                    shortened(test.images[row], 32),
                )
                if verdict := _VERDICTS[test.labels[row, k], margins[row, k] > 0]:
                    label = (
                        f"{shortened(label, 12)}: {verdict.format(shortened(test.classes[k], 12))}"
                    )
                for (_, paint), left in zip(columns, lefts, strict=False):
                    _place(figure, paint(image, row, k), label, left + place * _WIDTH, bottom)
        figure.text(_LEFT, _LINE * 0.6, "\n".join(lines), transform=inches, size=8, va="bottom")


def _place(figure: Figure, picture: np.ndarray, label: str, left: float, bottom: float) -> None:
    """Fit a picture into the cell with this lower left corner, above its label."""
    cell = np.reshape([left + 0.03, bottom + 0.2, _WIDTH - 0.06, _HEIGHT - 0.23], (2, 2))
    axes = figure.add_axes(tuple((cell / figure.get_size_inches()).ravel()), xticks=[], yticks=[])
    axes.imshow(picture)
    axes.spines[:].set(visible=True, color="#bbbbbb")
    axes.set_xlabel(label, size=6.5, color=GREY, labelpad=2)
