"""The pages for people: the report on one model, and each class's worst mistakes.

Each is one file with its pictures inside. Only `_tag` and `_picture` put text into it, escaped.
"""

import base64
import io
from collections.abc import Iterable, Iterator
from html import escape
from pathlib import Path

import numpy as np
from PIL import Image

from regionsvm.data.dataset import Dataset
from regionsvm.evaluation.accuracy import reliability, wilson
from regionsvm.evaluation.decision import Decision
from regionsvm.evaluation.outcome import Outcome
from regionsvm.evaluation.precision import best_first, mistakes, precision_recall_f1
from regionsvm.figures.canvas import GREY, canvas, photograph, shortened
from regionsvm.figures.figure1 import typical_first
from regionsvm.figures.headline import MOST_ON_A_PAGE, NO_CLASS, Headline
from regionsvm.figures.localisation import class_means
from regionsvm.figures.overlay import highlight
from regionsvm.figures.published import caveat, title
from regionsvm.figures.tables import Grid
from regionsvm.figures.text import read_frame, rounded
from regionsvm.files import write_text

_MOST_PICTURES, _MOST_OF_A_KIND = 400, 4  # in the page of mistakes
_MOST_EXAMPLES, _MOST_WRONG = 200, 12  # in the report
_PICTURE_PIXELS = 200
_OUTLINED = "A yellow line surrounds what the model takes for the class, and the rest is shaded."
_MASK_SCORES = {
    "iou": ("mIoU", "is the overlap of the model's pixels with the true ones."),
    "corloc": ("CorLoc", "is how often the largest piece in a training image fits a true box."),
    "detection_ap_voc07": ("Detection AP", "scores each piece as a box around an object."),
}
_METHODS = {
    "segmenter": "the model's masks",
    "cam": "a simple baseline (CAM)",
    "centre": "always the centre",
    "whole_image": "always everything",
}
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 56em;
  margin: 0 auto; padding: 1em; overflow-wrap: break-word }
h1 { font-size: 1.5em; line-height: 1.2 }
h2 { font-size: 1.2em; margin-top: 1.6em; padding-top: .6em; border-top: 1px solid #ddd }
h3 { font-size: 1em; margin: .5em 0 }
aside { margin: .6em 0; padding: .6em .9em; background: #fff3d6; border-left: 4px solid #d55e00 }
strong { font-size: 1.2em }
div { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: min(.9em, 3.2vw) }
th, td { padding: .25em .5em; border-bottom: 1px solid #ddd; text-align: right; max-width: 24vw }
tr > :first-child { text-align: left; position: sticky; left: 0; background: #fff; max-width: 34vw }
section { display: grid; gap: .8em; grid-template-columns: repeat(auto-fill, minmax(150px, 1fr)) }
figure { margin: 0; font-size: .8em; line-height: 1.3; overflow-wrap: anywhere }
figure img { width: 100%; aspect-ratio: 1; object-fit: contain; background: #f3f3f3 }
img { max-width: 100%; display: block; margin-bottom: .3em }
small { display: block; color: #666 }
"""


def write_report(
    outcome: Outcome,
    model: str,
    headline: Headline,
    held_out: tuple[Dataset, np.ndarray] | None,
    mask_scores: Path | None,
    cost: list[str],
    *,
    page: Path,
    calibration: Path,
) -> None:
    """`held_out` holds training images, with their scores from models that did not see them."""
    test, fitted = outcome.test, outcome.models[model]
    scores, (first, *others) = fitted.prediction.scores, headline.sentences
    parts = [_tag("aside", warning) for warning in headline.warnings]
    parts += [f"<p>{_tag('strong', first)}</p>", _tag("p", " ".join(others))]
    caption, grid = headline.confusions(MOST_ON_A_PAGE)
    if grid:
        parts += _part("The confusion matrix", caption, _table(grid, shaded=not grid[0][0]))
    parts += _classes(outcome, model)

    count, wrong = _worst(test, scores, fitted.decision)
    parts += _part(
        "The worst mistakes",
        f"The model and the labels disagree on {count:,} of {len(test):,} test images."
        + " Here the model was surest, so check the labels too." * bool(count),
        _gallery(
            _figure(test, row, text, _masked(outcome, model, row, k)) for row, k, text in wrong
        ),
    )
    if held_out:
        images, (count, wrong) = held_out[0], _worst(*held_out, fitted.decision)
        parts += _part(
            "The labels most likely to be wrong",
            f"{len(images):,} of the training images were also scored by a model that had not seen "
            f"them. It disagrees with the labels of {count:,}."
            + " Look at these first, correct any that are wrong, and train again."
            * bool(count),
            _gallery(
                _figure(images, row, text, _photograph(outcome, images, row))
                for row, _, text in wrong
            ),
        )
    _draw_calibration(test.labels, fitted.decision.probabilities(scores), calibration)
    if fitted.decision.offsets:
        parts += _part(
            "Can the probabilities be trusted?",
            "A class that is given 80% should be there 80% of the time. Then the dots lie on the "
            "diagonal. The bars are 95% intervals, and are long where there are few cases.",
            _picture(calibration.read_bytes(), "png", "Calibration plot", 'width="420"'),
        )
    if mask_scores:
        parts += _mask_scores(mask_scores)
    parts += _part("Cost", " ".join(cost))
    _write(page, f"Report on {outcome.experiment}", parts)


def _classes(outcome: Outcome, model: str) -> Iterator[str]:
    test, margins = outcome.test, outcome.models[model].margins
    grid = [["class", "images", "precision", "recall"]]
    for name, labels, own in zip(test.classes.tolist(), test.labels.T, margins.T, strict=True):
        shares = map(rounded, precision_recall_f1(labels, own, 0)[:2])
        grid.append([name, f"{np.count_nonzero(labels > 0):,}", *shares])
    yield from _part(
        "Each class",
        "Precision is the percentage of the images given a class that really have it. "
        "Recall is the percentage of the images with a class in which it was found.",
        _table(grid),
    )
    classes = best_first(test.labels, margins)[::-1]
    if not (_has_masks(outcome, model) and len(classes)):
        return
    each = 2 if 2 * len(classes) <= _MOST_EXAMPLES else 1
    figures = (
        _figure(
            test,
            row,
            test.classes[k] + " (missed)" * bool(margins[row, k] <= 0),
            _masked(outcome, model, row, k),
        )
        for k in sorted(classes[:_MOST_EXAMPLES])
        for row in typical_first(test.labels[:, k], margins[:, k])[:each]
    )
    only = f" Only the {_MOST_EXAMPLES} weakest classes are shown." * (
        len(classes) > _MOST_EXAMPLES
    )
    text = f"These are typical test images of each class, and not its best. {_OUTLINED}{only}"
    yield from _part("Masks", text, _gallery(figures))


def _worst(
    images: Dataset, scores: np.ndarray, decision: Decision
) -> tuple[int, list[tuple[int, int, str]]]:
    """The number of images with a mistake, and the worst ones' row, class to show, and caption."""
    margins, probabilities = decision.margins(scores), decision.probabilities(scores)
    wrong = np.where(margins > 0, images.labels < 0, images.labels > 0)
    # A model of format 1 has no probabilities.
    errors = np.abs(probabilities - (images.labels > 0) if decision.offsets else margins)
    errors[~wrong] = -1
    count, found = int(wrong.any(axis=1).sum()), []
    for row in np.argsort(-errors.max(axis=1), kind="stable")[: min(count, _MOST_WRONG)].tolist():
        classes = [k for k in np.argsort(-errors[row])[:3].tolist() if wrong[row, k]]
        classes.sort(key=lambda k: margins[row, k] <= 0)
        labelled = ", ".join(images.classes[images.labels[row] > 0]) or NO_CLASS
        faults = [
            f"{'Found' if margins[row, k] > 0 else 'Missed'} {images.classes[k]}"
            + f" ({probabilities[row, k]:.0%})" * bool(decision.offsets)
            for k in classes
        ]
        found.append((row, classes[0], ". ".join([f"Labelled {shortened(labelled, 80)}", *faults])))
    return count, found


def _draw_calibration(labels: np.ndarray, probabilities: np.ndarray, path: Path) -> None:
    given, hits, cases = reliability(labels, probabilities)
    with canvas(path, size=(3.6, 3.4), dpi=200) as figure:
        axes = figure.add_subplot(xlim=(-3, 103), ylim=(-3, 103))
        axes.plot([0, 100], [0, 100], "--", color=GREY, linewidth=0.8)
        axes.vlines(100 * given, *100 * wilson(hits, cases), color="#0072b2", alpha=0.4)
        axes.plot(100 * given, 100 * hits / cases, "o", color="#0072b2")
        axes.set(xlabel="probability given to a class (%)", ylabel="how often it was there (%)")
        axes.set_title("" if len(given) else "This model gives no probabilities.")
        axes.grid()


def _mask_scores(csv: Path) -> list[str]:
    means = class_means(read_frame(csv)).dropna(axis=1, how="all")
    if means.empty:
        return []
    names = [_MASK_SCORES[column] for column in means.columns]
    rows = [
        [_METHODS.get(method, "the model's regions"), *map(rounded, row)]
        for method, row in means.iterrows()
    ]
    text = "The data has true masks or boxes, which training never saw. The best score is 100."
    grid = [["", *(name for name, _ in names)], *rows]
    return _part("How good the masks are", " ".join([text, *map(" ".join, names)]), _table(grid))


def write_mistakes(outcome: Outcome, model: str, *, page: Path) -> None:
    """Write one model's mistakes, from its worst class to its best."""
    test, fitted = outcome.test, outcome.models[model]
    scores = fitted.prediction.scores
    classes = best_first(test.labels, scores)[::-1].tolist()
    classes += np.setdiff1d(np.arange(len(test.classes)), classes).tolist()
    of_a_kind = min(_MOST_OF_A_KIND, max(1, _MOST_PICTURES // (2 * len(classes))))
    pictured = _MOST_PICTURES // (2 * of_a_kind)
    notes = [
        "A false positive is a negative test image that is given the class, and a miss is a "
        "positive that is not. Classes run from the lowest AP to the highest.",
        _OUTLINED * _has_masks(outcome, model),
        f"Only the first {pictured} classes have pictures." * (len(classes) > pictured),
        caveat(test.origin),
    ]
    parts = [_tag("p", " ".join(filter(None, notes)))]
    for place, k in enumerate(classes):
        parts.append(_tag("h2", test.classes[k]))
        kinds = mistakes(test.labels[:, k], fitted.margins[:, k], 0)
        for heading, rows in zip(("False positives", "Misses"), kinds, strict=True):
            figures = (
                _figure(test, row, f"score {scores[row, k]:.3g}", _masked(outcome, model, row, k))
                for row in rows[: of_a_kind if place < pictured else 0]
            )
            parts += [_tag("h3", f"{heading}: {len(rows):,}"), _gallery(figures)]
    _write(page, f"Worst mistakes of {title(model)} in {outcome.experiment}", parts)


def _has_masks(outcome: Outcome, model: str) -> bool:
    regional = outcome.models[model].prediction.figure is not None
    return outcome.pictures and (regional or bool(outcome.segment))


def _photograph(outcome: Outcome, images: Dataset, row: int) -> np.ndarray | None:
    return photograph(images, row, _PICTURE_PIXELS) if outcome.pictures else None


def _masked(outcome: Outcome, model: str, row: int, k: int) -> np.ndarray | None:
    if (image := _photograph(outcome, outcome.test, row)) is None:
        return None
    if outcome.segment:
        return highlight(image, outcome.segment(row, k).labels(*image.shape[:2]) == 1 + k)
    if (figure := outcome.models[model].prediction.figure) is None:
        return image
    regions = figure[outcome.regions(row), k]
    return highlight(image, outcome.geometries[row].paint(regions, *image.shape[:2]))


def _tag(name: str, text: str, attributes: str = "") -> str:
    return f"<{name}{attributes}>{escape(text)}</{name}>"


def _part(heading: str, text: str, *content: str) -> list[str]:
    return [_tag("h2", heading), _tag("p", text), *content]


def _table(grid: Grid, shaded: bool = False) -> str:
    """In a `shaded` matrix, a cell's tint is its share of its row: blue if right, else orange."""
    lines = ["".join(_tag("th", cell) for cell in grid[0])]
    for i, (name, *cells) in enumerate(grid[1:]):
        styles = [""] * len(cells)
        for j in np.flatnonzero(counts := np.array(cells if shaded else [], int)):
            colour = "0 114 178" if i == j else "213 94 0"
            share = counts[j] / counts.sum()
            styles[j] = f' style="background: rgb({colour} / {0.12 + 0.45 * share:.2f})"'
        lines.append(
            _tag("th", name) + "".join(map(_tag, ["td"] * len(cells), cells, styles, strict=True))
        )
    return "<div><table>" + "\n".join(f"<tr>{line}</tr>" for line in lines) + "</table></div>"


def _picture(content: bytes, kind: str, text: str, attributes: str = "") -> str:
    source = f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
    return f'<img src="{source}" alt="{escape(text)}" {attributes}>'


def _figure(images: Dataset, row: int, caption: str, pixels: np.ndarray | None) -> str:
    picture, name = "", _tag("small", images.images[row])
    if pixels is not None:
        Image.fromarray(pixels).save(jpeg := io.BytesIO(), "JPEG", quality=75)
        picture = _picture(jpeg.getvalue(), "jpeg", caption)
    return f"<figure>{picture}<figcaption>{_tag('span', caption)}{name}</figcaption></figure>"


def _gallery(figures: Iterable[str]) -> str:
    return f"<section>{''.join(figures)}</section>"


def _write(page: Path, heading: str, parts: list[str]) -> None:
    head = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width">',
        f"{_tag('title', heading)}\n<style>{_STYLE}</style>\n{_tag('h1', heading)}",
    ]
    write_text(page, "\n".join([*head, *parts, "</html>\n"]))
