"""An experiment's test scores, and the paper's Table 1 with its intervals and thresholds."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import astuple, fields
from pathlib import Path
from typing import Any

import numpy as np

from regionsvm.errors import UserError
from regionsvm.evaluation.outcome import Outcome
from regionsvm.evaluation.precision import (
    average_precision,
    average_precision_voc07,
    class_aps,
    precision_recall_f1,
    roc_auc,
    scorable,
)
from regionsvm.evaluation.uncertainty import Estimate, Estimates, estimate
from regionsvm.figures import published
from regionsvm.figures.published import title
from regionsvm.figures.text import (
    MISSING,
    Bold,
    escape_latex,
    escape_markdown,
    markdown_table,
    read_csv,
    rounded,
    safe_name,
    write_markdown,
)
from regionsvm.files import atomic, csv_line, write_csv, write_text

type Grid = list[list[str]]  # a table's cells: the first row and the first column are its headings
type Aps = dict[str, dict[str, list[float]]]  # both kinds of AP and ROC AUC, by model and by class

INTERVALS = "Parentheses hold 95% intervals from a paired bootstrap over the test images."
EDGE = "†"

_MOST_CLASSES_ACROSS = 20
_COLUMNS_A_BLOCK = 8
_LATEX_ROWS_A_PAGE = 40


def write_scores(outcome: Outcome, *, csv: Path, voc_results: Path) -> None:
    """Write every test score to one file, and to a folder for the VOC development kit."""
    # There may be tens of millions of rows, so each name and number becomes text only once.
    images = outcome.test.images.tolist()
    cells = [csv_line([image]) for image in images]
    ids = [" ".join(image.splitlines()) for image in images]
    with (
        atomic(voc_results) as results,
        atomic(csv) as partial,
        partial.open("w", encoding="utf-8", newline="") as table,
    ):
        table.write("model,class,image,score\n")
        for model, fitted in outcome.models.items():
            for name, scores in zip(outcome.test.classes, fitted.prediction.scores.T, strict=True):
                numbers = list(map(repr, scores.tolist()))
                table.write(_lines(csv_line([model, name]) + ",", cells, ",", numbers))
                path = results / safe_name(model) / f"comp1_cls_test_{safe_name(name)}.txt"
                write_text(path, _lines("", ids, " ", numbers))


def _lines(start: str, images: list[str], separator: str, numbers: list[str]) -> str:
    pairs = zip(images, numbers, strict=True)
    return "".join([f"{start}{image}{separator}{number}\n" for image, number in pairs])


def write_table1(
    outcome: Outcome,
    resamples: int,
    seed: int,
    *,
    csv: Path,
    markdown: Path,
    latex: Path,
    uncertainty: Path,
    thresholds: Path,
) -> None:
    """Write the APs, their bootstrap intervals, and the figures at each class's threshold."""
    test = outcome.test
    classes = test.classes[scorable(test.labels)].tolist()
    if not classes:
        raise UserError("No test image is a positive of any class, so there is nothing to score.")
    # The baselines go first, so that every comparison with one of them is a gain over it.
    baselines = [model for model in published.BASELINES if model in outcome.models]
    models = {model: outcome.models[model] for model in [*baselines, *outcome.models]}
    scores = {model: fitted.prediction.scores for model, fitted in models.items()}
    val_maps = {model: float(fitted.val_map) for model, fitted in models.items()}
    edges = {model: fitted.at_grid_edge for model, fitted in models.items()}
    estimates = estimate(test.labels, scores, val_maps, resamples, seed, edges)
    aps: Aps = {}
    for model in models:
        measures = average_precision, average_precision_voc07, roc_auc
        values = [class_aps(test.labels, scores[model], measure) for measure in measures]
        aps[model] = dict(zip(classes, np.transpose(values).tolist(), strict=True))

    _write_aps(outcome, aps, csv)
    _write_thresholds(outcome, thresholds)
    write_estimates(uncertainty, estimates)
    blocks, caption = _blocks(_grid(aps, classes, test.origin)), _caption(outcome)
    write_markdown(
        markdown,
        f"# Table 1: {escape_markdown(outcome.experiment)}",
        escape_markdown(caption),
        *(markdown_table(block[0], block[1:]) for block in blocks),
        "## Uncertainty",
        INTERVALS if resamples else "",
        *_estimate_tables(outcome, estimates),
    )
    tabulars = "\n\\medskip\n\n".join(part for block in blocks for part in _tabulars(block))
    write_text(latex, f"% {escape_latex(caption)}\n{tabulars}")


def _write_aps(outcome: Outcome, aps: Aps, path: Path) -> None:
    settings = list(dict.fromkeys(key for one in outcome.models.values() for key in one.chosen))
    rows = []
    for model, by_class in aps.items():
        chosen = [_setting(outcome.models[model].chosen.get(key)) for key in settings]
        for name in outcome.test.classes.tolist():
            ap, voc07, auc = (None if np.isnan(x) else x for x in by_class.get(name, [np.nan] * 3))
            rows.append([model, name, ap, voc07, *chosen, auc])
    write_csv(path, ["model", "class", "ap", "ap_voc07", *settings, "roc_auc"], rows)


def _setting(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, list | tuple | dict | bool) else value


def _write_thresholds(outcome: Outcome, path: Path) -> None:
    test = outcome.test
    rows = (
        [model, name, threshold, *precision_recall_f1(labels, margins, 0)]
        for model, fitted in outcome.models.items()
        for name, labels, margins, threshold in zip(
            test.classes, test.labels.T, fitted.margins.T, fitted.decision.thresholds, strict=True
        )
    )
    write_csv(path, ["model", "class", "threshold", "precision", "recall", "f1"], rows)


def _grid(aps: Aps, classes: list[str], origin: str) -> Grid:
    """One row per model, and one column per class followed by the means of both APs."""
    values = np.array([[*by_class.values()] for by_class in aps.values()])
    values = np.hstack([values[:, :, 0], values[:, :, :2].mean(axis=1)])
    # The best is judged as printed, so that two cells that read the same are set the same.
    best = [rounded(value) if len(aps) > 1 else None for value in values.max(axis=0)]
    grid = [["", *classes, "mean AP", "11-point mean"]]
    for model, row in zip(aps, values, strict=True):
        cells = zip(map(rounded, row), best, strict=True)
        grid.append([title(model), *(Bold(cell) if cell == top else cell for cell, top in cells)])
    for model in published.comparable(aps, origin):
        printed = dict(zip(published.CLASSES, published.APS[model], strict=True))
        figures = [*map(printed.get, classes), published.MAPS[model], None]
        grid.append([f"{title(model)}, published", *map(rounded, figures)])
    return grid


def _blocks(grid: Grid) -> list[Grid]:
    """The paper's layout, cut to a page's width. Many classes get one row each instead."""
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
        sentences.append(f"Left out, as they have no positive test image: {', '.join(unscored)}.")
    edges = [
        f"{name} of {title(model)}"
        for model, fitted in outcome.models.items()
        for name in fitted.at_grid_edge
    ]
    if edges:
        sentences.append(f"Chosen at an edge of the grid: {', '.join(edges)}.")
    return " ".join([*sentences, published.caveat(test.origin)])


def _estimate_tables(outcome: Outcome, estimates: list[Estimate]) -> list[str]:
    def settings(model: str) -> str:
        chosen = outcome.models[model].chosen.items()
        return ", ".join(f"{key}={_setting(value)}" for key, value in chosen) or MISSING

    maps = [
        [title(one.model), settings(one.model), rounded(one.val_map), with_interval(one)]
        for one in estimates
        if not one.baseline
    ]
    gains = [
        [title(one.model), title(one.baseline), with_interval(one), classes_won(one)]
        for one in estimates
        if one.baseline
    ]
    return [
        markdown_table(["model", "chosen settings", "held-out mAP", "test mAP"], maps, labels=2),
        edge_note(estimates),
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


def write_estimates(path: Path, estimates: Iterable[Estimate]) -> None:
    write_csv(path, [field.name for field in fields(Estimate)], map(astuple, estimates))


def read_estimates(path: Path) -> Estimates:
    """Read a file from `write_estimates`. That of an earlier release has fewer columns."""
    estimates = {}
    for row in read_csv(path):
        names, edges = (row.pop("model"), row.pop("baseline")), row.pop("at_grid_edge", "")
        numbers: dict[str, Any] = {
            column: (int if column.startswith("classes") else float)(cell) if cell else None
            for column, cell in row.items()
        }
        estimates[names] = Estimate(*names, **numbers, at_grid_edge=edges)
    return estimates


def with_interval(estimate: Estimate | None) -> str:
    """`42.3 (41.0, 43.6)` for an mAP, and the same with signs for a gain."""
    if estimate is None:
        return MISSING
    style = "+.1f" if estimate.baseline else ".1f"
    value = format(estimate.map, style) + EDGE * bool(estimate.at_grid_edge)
    if estimate.low is None:
        return value
    return f"{value} ({estimate.low:{style}}, {estimate.high:{style}})"


def edge_note(estimates: Iterable[Estimate]) -> str:
    """The meaning of the mark that `with_interval` sets, if any of `estimates` has it."""
    note = f"{EDGE} A setting was chosen at an edge of its grid, so a wider grid may do better."
    return note * any(one.at_grid_edge for one in estimates)


def classes_won(estimate: Estimate | None) -> str:
    if estimate is None or estimate.classes_won is None:
        return MISSING
    return f"{estimate.classes_won} of {estimate.classes}"
