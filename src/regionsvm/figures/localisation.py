"""The localisation tables."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from regionsvm.data.truth import read_boxes, read_mask
from regionsvm.evaluation.localisation import MEASURES, TOLERANCE, localise
from regionsvm.evaluation.outcome import Outcome
from regionsvm.figures.published import caveat, title
from regionsvm.figures.text import (
    escape_markdown,
    markdown_table,
    rounded,
    write_frame,
    write_markdown,
)

_HEADINGS = ("pointing", "IoU with boxes", "IoU with pixel masks", "figure share")
_RULES = f"""\
Percent, over each class's positive test images, then over classes.

- Pointing: the centre of the strongest region lies within {TOLERANCE} px of a true box.
- IoU: the figure regions against the union of the class's boxes, or against its pixels.
- Figure share: how much of the image is called figure.
- `centre` points at the image's centre, and its mask is the central box of half the area.
- `whole_image` points at a uniformly random place, and its mask is everything.
"""


def write_localisation(outcome: Outcome, *, csv: Path, markdown: Path) -> None:
    """Score each model's regions against the true boxes, by class and as means."""
    test, results = outcome.test, {}
    if (boxes := read_boxes(test)) is not None:
        predictions = {model: fitted.prediction for model, fitted in outcome.models.items()}
        results = localise(
            test, boxes, predictions, outcome.offsets, outcome.geometries, partial(read_mask, test)
        )
    table = by_class(results, test.classes.tolist(), ["model", "class", *MEASURES])
    write_frame(csv, table)
    means = [[title(model), *map(rounded, row)] for model, row in class_means(table).iterrows()]
    blocks = [markdown_table(["model", *_HEADINGS], means), _RULES, caveat(test.origin)]
    if table.empty:
        blocks = ["The test images have no true boxes, so localisation is not scored."]
    write_markdown(markdown, f"# Localisation: {escape_markdown(outcome.experiment)}", *blocks)


def class_means(table: pd.DataFrame) -> pd.DataFrame:
    """Each model's or method's figures, as means over the classes that have them."""
    return table.drop(columns="class").groupby(table.columns[0], sort=False).mean()


def by_class(
    results: dict[str, np.ndarray], classes: Sequence[str], columns: list[str]
) -> pd.DataFrame:
    """One row for each of `results` and each class that has any figure."""
    rows = [
        (key, name, *figures)
        for key, values in results.items()
        for name, figures in zip(classes, values, strict=True)
    ]
    return pd.DataFrame(rows, columns=columns).dropna(subset=columns[2:], how="all")
