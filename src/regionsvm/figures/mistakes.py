"""One self-contained page of each class's worst false positives and misses."""

import base64
import io
from pathlib import Path

import numpy as np
from PIL import Image

from regionsvm.data.images import read_image
from regionsvm.evaluation.metrics import best_first, mistakes
from regionsvm.evaluation.outcome import Outcome
from regionsvm.figures.masks import masked
from regionsvm.figures.published import caveat
from regionsvm.figures.text import escape_html
from regionsvm.files import write_text

_MOST_PICTURES = 400
_MOST_OF_A_KIND = 4
_PICTURE_PIXELS = 144
_STYLE = """
body { font: 14px/1.4 system-ui, sans-serif; margin: 1.5em; color: #222; background: #fff }
h2 { font-size: 1.1em; margin: 1em 0 0; padding-top: .6em; border-top: 1px solid #ddd }
h2, figcaption { overflow-wrap: anywhere }
h3 { font-size: 1em; font-weight: normal; margin: .3em 0 }
section { display: grid; gap: 0 2em; grid-template-columns: repeat(auto-fill, var(--column)) }
figure { display: inline-block; vertical-align: top; width: 146px; margin: 0 6px 6px 0 }
figcaption { font-size: 11px; color: #555 }
img { border: 1px solid #bbb; display: block }
"""


def write_mistakes(outcome: Outcome, folder: Path, model: str) -> None:
    """Write mistakes.html for one model, from its worst class to its best."""
    test, fitted = outcome.test, outcome.models[model]
    scores = fitted.prediction.scores
    classes = best_first(test.labels, scores)[::-1].tolist()
    classes += np.setdiff1d(np.arange(len(test.classes)), classes).tolist()
    of_a_kind = min(_MOST_OF_A_KIND, max(1, _MOST_PICTURES // (2 * len(classes))))
    pictured = _MOST_PICTURES // (2 * of_a_kind)

    title = escape_html(f"Worst mistakes of {model} in {outcome.experiment}")
    notes = [
        "A false positive is a negative test image that scores above the class's threshold, and a "
        "miss is a positive that does not. Classes run from the lowest AP to the highest.",
        "Ground lies under a white mask." if fitted.prediction.figure is not None else "",
        f"Only the first {pictured} classes have pictures." if len(classes) > pictured else "",
        caveat(test.origin),
    ]
    lines = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width">',
        f"<title>{title}</title>\n<style>{_STYLE}</style>",
        f'<body style="--column: min(100%, {max(2, of_a_kind) * 152}px)">',
        f"<h1>{title}</h1>\n<p>{' '.join(filter(None, notes))}</p>",
    ]
    for place, k in enumerate(classes):
        threshold = fitted.thresholds[k]
        lines.append(f"<h2>{escape_html(test.classes[k])}</h2>\n<section>")
        false, missed = mistakes(test.labels[:, k], scores[:, k], threshold)
        headings = f"False positives (above {threshold:.3g})", "Misses"
        for heading, rows in zip(headings, (false, missed), strict=True):
            shown = rows[: of_a_kind if place < pictured else 0]
            pictures = "".join(_thumbnail(outcome, model, row, k) for row in shown)
            lines.append(f"<div><h3>{heading}: {len(rows):,}</h3>{pictures}</div>")
        lines.append("</section>")
    write_text(folder / "mistakes.html", "\n".join([*lines, "</body>\n</html>\n"]))


def _thumbnail(outcome: Outcome, model: str, row: int, k: int) -> str:
    image = read_image(outcome.test.path(row), _PICTURE_PIXELS)
    jpeg = io.BytesIO()
    Image.fromarray(masked(image, outcome, model, row, k)).save(jpeg, "JPEG", quality=80)
    source = "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
    name = escape_html(outcome.test.images[row])
    score = outcome.models[model].prediction.scores[row, k]
    caption = f"<figcaption>{name}<br>score {score:.3g}</figcaption>"
    return f'<figure><img src="{source}" alt="{name}">{caption}</figure>'
