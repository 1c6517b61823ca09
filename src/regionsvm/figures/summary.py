"""Tables that gather finished results: the summary, the spread over seeds, the report's page."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from markdown_it import MarkdownIt

from regionsvm.evaluation.uncertainty import Estimate, Estimates
from regionsvm.figures import published
from regionsvm.figures.localisation import class_means
from regionsvm.figures.published import BASELINE, BASELINES, HEADLINE, PYRAMID, title
from regionsvm.figures.tables import (
    INTERVALS,
    classes_won,
    edge_note,
    read_estimates,
    with_interval,
    write_estimates,
)
from regionsvm.figures.text import (
    MISSING,
    escape_markdown,
    markdown_table,
    read_frame,
    rounded,
    write_markdown,
)
from regionsvm.files import write_csv, write_text

type Runs = list[tuple[str, Estimates]]  # each with its name

_MAP_COLUMNS = ("model", "map", "low", "high", "map_voc07", "val_map")
_GAIN_COLUMNS = {
    "gain": "map",
    "gain_low": "low",
    "gain_high": "high",
    "classes_won": "classes_won",
}
_PREFIXES = {BASELINE: "", PYRAMID: "over_pyramid_"}
# New columns go last, so that programs which read a column by its position keep working.
_LAST_COLUMNS = ("roc_auc", "at_grid_edge", *(_PREFIXES[PYRAMID] + name for name in _GAIN_COLUMNS))
_HEAD = """<!doctype html><meta charset="utf-8"><title>Tables</title><style>
body { font: 15px/1.5 system-ui, sans-serif; margin: 2em; color: #222 }
table { border-collapse: collapse; margin: 1em 0; font-variant-numeric: tabular-nums }
th, td { padding: .2em .7em; border-bottom: 1px solid #ddd }
</style>
"""


def write_summary(
    origin: str,
    *,
    uncertainty: dict[str, Path],
    localisation: dict[str, Path],
    segmentation: dict[str, Path],
    csv: Path,
    markdown: Path,
) -> None:
    """Compare experiments. The three inputs map an experiment's name to its CSV file."""
    runs = [(name, read_estimates(path)) for name, path in uncertainty.items()]
    regions, models = _means(localisation, 2), _models(runs)
    voc07 = [
        [name, *(rounded(getattr(run.get((model, "")), "map_voc07", None)) for model in models)]
        for name, run in runs
    ]
    runs = with_published(runs, origin)
    rows = []
    for name, run in runs:
        for row in model_rows(run):
            pointing, iou = regions.get(name, {}).get(row["model"], (None, None))
            rows.append(row | {"experiment": name, "pointing": pointing, "iou": iou})
    write_model_rows(csv, rows, before=["experiment"], after=["pointing", "iou"])
    write_markdown(
        markdown,
        "# Summary",
        f"Test mAP (%). {INTERVALS} {published.caveat(origin)}",
        *map_table("experiment", runs),
        *_gain_table(runs),
        "## 11-point mAP, as VOC 2007 defines it",
        markdown_table(["experiment", *map(title, models)], voc07),
        *_section("Localisation: pointing / IoU (%)", regions),
        *_section("Segmentation: mIoU / CorLoc / detection AP (%)", _means(segmentation, 3)),
    )


def write_seeds(
    runs: dict[int, Estimates], means: list[Estimate], *, csv: Path, mean_csv: Path, markdown: Path
) -> None:
    """Write each mAP and each gain, for the `runs` of each seed and for their `means`."""
    seeds = sorted(runs)
    rows, mean_lines, spread_lines = [], [], []
    for mean in means:
        model, baseline = mean.model, mean.baseline
        maps = [runs[seed][model, baseline].map for seed in seeds]
        spread = [fmean(maps), stdev(maps) if len(maps) > 1 else None, min(maps), max(maps), *maps]
        rows.append([model, baseline, *spread])
        name = _difference(model, baseline) if baseline else title(model)
        voc07 = rounded(mean.map_voc07, "+.1f" if baseline else ".1f")
        mean_lines.append([name, with_interval(mean), voc07, classes_won(mean)])
        spread_lines.append([name, *(rounded(value, ".2f") for value in spread)])
    header = ["mean", "sd", "min", "max", *(f"seed_{seed}" for seed in seeds)]
    write_csv(csv, ["model", "baseline", *header], rows)
    write_estimates(mean_csv, means)
    write_markdown(
        markdown,
        "# Mean over seeds",
        f"Test mAP (%) and its differences. {INTERVALS} Each resample takes the mean over the "
        "seeds, so an interval covers the choice of test images, and not that of the seeds.",
        markdown_table(["model", "mAP", "11-point mAP", "classes won"], mean_lines),
        edge_note(means),
        "# Spread over seeds",
        "The same mAPs and differences, seed by seed. sd is the sample standard deviation.",
        markdown_table(["model", *header], spread_lines),
    )


def write_page(
    manifest: dict[str, Any], *, tables: Sequence[Path], thresholds: Path, page: Path
) -> None:
    """Put an experiment's Markdown `tables`, its settings and its cost on one HTML page."""
    saved = manifest["settings"]["export"]
    figures = read_frame(thresholds).query("model == @saved").drop(columns=["model", "threshold"])
    operating = [[name, *map(rounded, row)] for name, *row in figures.itertuples(index=False)]
    costs = [[stage, *map(str, cost.values())] for stage, cost in manifest["cost"].items()]
    facts = {key: manifest[key] for key in ("settings", "data", "code", "libraries")}
    blocks = [
        *(path.read_text("utf-8") for path in tables),
        f"# The saved model, {escape_markdown(title(saved))}, at its thresholds",
        markdown_table(["class", "test precision", "test recall", "F1"], operating),
        "# Cost",
        markdown_table(["stage", "jobs", "processor seconds", "peak MB"], costs),
        "# Settings",
        "\n".join("    " + line for line in json.dumps(facts, indent=2).splitlines()),
    ]
    body = MarkdownIt("js-default").render("\n\n".join(blocks))  # this preset passes no HTML
    write_text(page, _HEAD + body)


def _models(runs: Runs) -> list[str]:
    return list(dict.fromkeys(model for _, run in runs for model, baseline in run if not baseline))


def _difference(model: str, baseline: str) -> str:
    return f"{title(model)} − {title(baseline)}"


def with_published(runs: Runs, origin: str) -> Runs:
    """`runs`, followed by the paper's figures for the same models if the data is the same."""
    printed = published.estimates(_models(runs), origin)
    return [*runs, ("published", printed)] if printed else runs


def model_rows(run: Estimates) -> list[dict[str, Any]]:
    """One row for each model, with its mAP and its gain over each baseline."""
    rows = {model: dict(vars(one)) for (model, baseline), one in run.items() if not baseline}
    for (model, baseline), gain in run.items():
        if baseline in _PREFIXES:
            for column, field in _GAIN_COLUMNS.items():
                rows[model][_PREFIXES[baseline] + column] = getattr(gain, field)
    return list(rows.values())


def write_model_rows(
    path: Path, rows: Iterable[dict[str, Any]], before: Sequence[str], after: Sequence[str] = ()
) -> None:
    """Write `model_rows`, to which the caller has added the columns `before` and `after`."""
    header = [*before, *_MAP_COLUMNS, *_GAIN_COLUMNS, *after, *_LAST_COLUMNS]
    write_csv(path, header, ([*map(row.get, header)] for row in rows))


def map_table(heading: str, runs: Runs) -> list[str]:
    """A Markdown table and its note. Each run's row has its mAPs, and the RBLSVM's gains."""
    models = _models(runs)
    baselines = [one for one in BASELINES if any((HEADLINE, one) in run for _, run in runs)]
    header = [heading, *map(title, models)]
    header += [cell for one in baselines for cell in (_difference(HEADLINE, one), "classes won")]
    rows = [
        [
            name,
            *(with_interval(run.get((model, ""))) for model in models),
            *_gain_cells(run, HEADLINE, baselines),
        ]
        for name, run in runs
    ]
    return [markdown_table(header, rows), edge_note(one for _, run in runs for one in run.values())]


def _gain_table(runs: Runs) -> list[str]:
    """The gains that `map_table` leaves out."""
    baselines = [one for one in BASELINES if one in _models(runs)]
    header = [cell for one in baselines for cell in (f"over {title(one)}", "classes won")]
    rows = [
        [name, title(model), *_gain_cells(run, model, baselines)]
        for name, run in runs
        for model in _models([(name, run)])
        if model != HEADLINE and any((model, one) in run for one in baselines)
    ]
    table = markdown_table(["experiment", "model", *header], rows, labels=2)
    return ["## Gains of the other models", table] if rows else []


def _gain_cells(run: Estimates, model: str, baselines: list[str]) -> list[str]:
    gains = [run.get((model, baseline)) for baseline in baselines]
    return [cell for gain in gains for cell in (with_interval(gain), classes_won(gain))]


def _means(files: dict[str, Path], count: int) -> dict[str, dict[str, list[float]]]:
    """The means over classes of the first `count` measures, by experiment and then by model."""
    return {
        name: class_means(read_frame(path)).iloc[:, :count].T.to_dict("list")
        for name, path in files.items()
    }


def _section(heading: str, means: dict[str, dict[str, list[float]]]) -> list[str]:
    # Each experiment lists the controls last, and reversing twice keeps them there.
    names = [model for by_model in means.values() for model in by_model]
    models = list(dict.fromkeys(reversed(names)))[::-1]
    rows = [
        [name, *(" / ".join(map(rounded, by_model.get(model, ()))) or MISSING for model in models)]
        for name, by_model in means.items()
    ]
    table = markdown_table(["experiment", *map(title, models)], rows)
    return [f"## {heading}", table] if models else []
