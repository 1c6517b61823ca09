"""The paper's Table 1, with its intervals and the figures at each class's threshold."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from regionsvm.errors import UserError
from regionsvm.evaluation.metrics import class_aps, precision_recall_f1, scorable
from regionsvm.evaluation.outcome import Outcome
from regionsvm.evaluation.precision import average_precision_voc07
from regionsvm.evaluation.uncertainty import Estimate, estimate
from regionsvm.figures import published
from regionsvm.figures.estimates import INTERVALS, classes_won, with_interval, write_estimates
from regionsvm.figures.text import (
    MISSING,
    Bold,
    escape_latex,
    escape_markdown,
    markdown_table,
    rounded,
    write_markdown,
)
from regionsvm.files import write_csv, write_text

Grid = list[list[str]]  # a table's cells: the first row and the first column are its headings
Aps = dict[str, dict[str, tuple[float, float]]]  # both APs, by model and by class

_MOST_CLASSES_ACROSS = 20
_COLUMNS_A_BLOCK = 8
_LATEX_ROWS_A_PAGE = 40


def write_table1(outcome: Outcome, folder: Path, resamples: int, seed: int) -> None:
    """Write table1.csv, table1.md, table1.tex, uncertainty.csv and thresholds.csv."""
    test = outcome.test
    classes = test.classes[scorable(test.labels)].tolist()
    if not classes:
        raise UserError("No test image is a positive of any class, so there is nothing to score.")
    # The baseline goes first, so that every comparison with it is a gain over it.
    models = sorted(outcome.models, key=lambda model: model != published.BASELINE)
    scores = {model: outcome.models[model].prediction.scores for model in models}
    val_maps = {model: float(outcome.models[model].val_map) for model in models}
    estimates = estimate(test.labels, scores, val_maps, resamples, seed)
    aps: Aps = {}
    for model in models:
        paper = class_aps(test.labels, scores[model])
        voc07 = class_aps(test.labels, scores[model], average_precision_voc07)
        aps[model] = dict(zip(classes, zip(paper, voc07, strict=True), strict=True))

    _write_aps(outcome, aps, folder / "table1.csv")
    _write_thresholds(outcome, folder / "thresholds.csv")
    write_estimates(estimates, folder)
    blocks, caption = _blocks(_grid(aps, classes, test.origin)), _caption(outcome)
    write_markdown(
        folder / "table1.md",
        f"# Table 1: {escape_markdown(outcome.experiment)}",
        escape_markdown(caption),
        *(markdown_table(block[0], block[1:]) for block in blocks),
        "## Uncertainty",
        INTERVALS if resamples else "",
        *_estimate_tables(outcome, estimates),
    )
    tabulars = "\n\\medskip\n\n".join(part for block in blocks for part in _tabulars(block))
    write_text(folder / "table1.tex", f"% {escape_latex(caption)}\n{tabulars}")


def _write_aps(outcome: Outcome, aps: Aps, path: Path) -> None:
    settings = list(dict.fromkeys(key for one in outcome.models.values() for key in one.chosen))
    rows = (
        [model, name, *aps[model].get(name, (None, None))]
        + [_setting(outcome.models[model].chosen.get(key)) for key in settings]
        for model in aps
        for name in outcome.test.classes.tolist()
    )
    write_csv(path, ["model", "class", "ap", "ap_voc07", *settings], rows)


def _setting(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, list | tuple | dict | bool) else value


def _write_thresholds(outcome: Outcome, path: Path) -> None:
    test = outcome.test
    rows = (
        [model, name, threshold, *precision_recall_f1(labels, scores, threshold)]
        for model, fitted in outcome.models.items()
        for name, labels, scores, threshold in zip(
            test.classes, test.labels.T, fitted.prediction.scores.T, fitted.thresholds, strict=True
        )
    )
    write_csv(path, ["model", "class", "threshold", "precision", "recall", "f1"], rows)


def _grid(aps: Aps, classes: list[str], origin: str) -> Grid:
    """A row a model; a column a class, then the means of both APs."""
    values = np.array([[*by_class.values()] for by_class in aps.values()])
    values = np.hstack([values[:, :, 0], values.mean(axis=1)])
    # The best is judged as printed, so that two cells that read the same are set the same.
    best = [rounded(value) if len(aps) > 1 else None for value in values.max(axis=0)]
    grid = [["", *classes, "mean AP", "11-point mean"]]
    for model, row in zip(aps, values, strict=True):
        cells = zip(map(rounded, row), best, strict=True)
        grid.append([model, *(Bold(cell) if cell == top else cell for cell, top in cells)])
    for model in published.comparable(aps, origin):
        printed = dict(zip(published.CLASSES, published.APS[model], strict=True))
        figures = [*map(printed.get, classes), published.MAPS[model], None]
        grid.append([f"{model} (published)", *map(rounded, figures)])
    return grid


def _blocks(grid: Grid) -> list[Grid]:
    """The paper's layout, cut to a page's width; or, with many classes, a row a class."""
    columns = np.arange(1, len(grid[0]))
    if len(columns) - 2 > _MOST_CLASSES_ACROSS:
        return [[[row[column] for row in grid] for column in [0, *np.roll(columns, 2)]]]
    parts = np.array_split(columns, -(-len(columns) // _COLUMNS_A_BLOCK))
    return [[[row[column] for column in [0, *part]] for row in grid] for part in parts]


def _caption(outcome: Outcome) -> str:
    test = outcome.test
    sentences = [f"Average precision (%) on {len(test):,} test images."]
    if len(outcome.models) > 1:
        sentences.append("The best of our models is in bold.")
    if published.comparable(outcome.models, test.origin):
        sentences.append("Published rows are from Yakhnenko, Verbeek and Schmid (2011).")
    if unscored := np.delete(test.classes, scorable(test.labels)).tolist():
        sentences.append(f"Left out for want of a positive test image: {', '.join(unscored)}.")
    return " ".join([*sentences, published.caveat(test.origin)])


def _estimate_tables(outcome: Outcome, estimates: list[Estimate]) -> list[str]:
    def settings(model: str) -> str:
        chosen = outcome.models[model].chosen.items()
        return ", ".join(f"{key}={_setting(value)}" for key, value in chosen) or MISSING

    maps = [
        [one.model, settings(one.model), rounded(one.val_map), with_interval(one)]
        for one in estimates
        if not one.baseline
    ]
    gains = [
        [one.model, one.baseline, with_interval(one), classes_won(one)]
        for one in estimates
        if one.baseline
    ]
    return [
        markdown_table(["model", "chosen settings", "held-out mAP", "test mAP"], maps, labels=2),
        markdown_table(["model", "over", "gain", "classes won"], gains, labels=2) if gains else "",
    ]


def _tabulars(block: Grid) -> Iterator[str]:
    """Plain LaTeX, which needs no package. A tabular cannot cross a page, so long ones are cut."""

    def cell(text: str) -> str:
        return rf"\textbf{{{text}}}" if isinstance(text, Bold) else escape_latex(text)

    header, *rows = (" & ".join(map(cell, row)) + r" \\" for row in block)
    for start in range(0, len(rows), _LATEX_ROWS_A_PAGE):
        begin = rf"\begin{{tabular}}{{l{'r' * (len(block[0]) - 1)}}}"
        page = rows[start : start + _LATEX_ROWS_A_PAGE]
        lines = [begin, r"\hline", header, r"\hline", *page, r"\hline", r"\end{tabular}"]
        yield "\n".join(lines) + "\n"
