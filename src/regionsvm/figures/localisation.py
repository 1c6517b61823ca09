"""The localisation tables."""

from functools import partial
from pathlib import Path

import numpy as np

from regionsvm.data.truth import read_boxes, read_mask
from regionsvm.evaluation.localisation import MEASURES, TOLERANCE, localise
from regionsvm.evaluation.outcome import Outcome
from regionsvm.figures.published import caveat
from regionsvm.figures.text import escape_markdown, markdown_table, rounded, write_markdown
from regionsvm.files import write_csv

_HEADINGS = ("pointing", "IoU with boxes", "IoU with pixel masks", "figure share")
_RULES = f"""\
Percent, over each class's positive test images, then over classes.

- Pointing: the centre of the strongest region lies within {TOLERANCE} px of a true box.
- IoU: the figure regions against the union of the class's boxes, or against its pixels.
- Figure share: how much of the image is called figure.
- `centre` points at the image's centre, and its mask is the central box of half the area.
- `whole_image` points at a uniformly random place, and its mask is everything.
"""


def write_localisation(outcome: Outcome, folder: Path) -> None:
    """Write localisation.csv and localisation.md."""
    test, rows, means = outcome.test, [], []
    results = {}
    if (boxes := read_boxes(test)) is not None:
        predictions = {model: fitted.prediction for model, fitted in outcome.models.items()}
        results = localise(
            test, boxes, predictions, outcome.offsets, outcome.geometries, partial(read_mask, test)
        )
    for model, values in results.items():
        known = np.isfinite(values)
        for name, cells in zip(test.classes, np.ma.masked_invalid(values).tolist(), strict=True):
            if cells[0] is not None:
                rows.append([model, name, *cells])
        columns = (column[kept] for column, kept in zip(values.T, known.T, strict=True))
        means.append([model, *(rounded(one.mean() if len(one) else None) for one in columns)])
    write_csv(folder / "localisation.csv", ["model", "class", *MEASURES], rows)
    blocks = [markdown_table(["model", *_HEADINGS], means), _RULES, caveat(test.origin)]
    if not rows:
        blocks = ["The test images have no true boxes, so localisation is not scored."]
    title = f"# Localisation: {escape_markdown(outcome.experiment)}"
    write_markdown(folder / "localisation.md", title, *blocks)
