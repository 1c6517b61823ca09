"""Tables that gather finished results: the summary, the spread over seeds, the report's page."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from markdown_it import MarkdownIt

from regionsvm.figures import published
from regionsvm.figures.localisation import class_means
from regionsvm.figures.published import BASELINE, HEADLINE, title
from regionsvm.figures.tables import (
    INTERVALS,
    Estimates,
    classes_won,
    read_estimates,
    with_interval,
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

_MAP_COLUMNS = ("model", "map", "low", "high", "map_voc07", "val_map")
MODEL_COLUMNS = (*_MAP_COLUMNS, "gain", "gain_low", "gain_high", "classes_won")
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
    runs = {name: read_estimates(path) for name, path in uncertainty.items()}
    regions = _means(localisation, 2)  # pointing and IoU
    models = _models(runs.values())
    header = ["experiment", *MODEL_COLUMNS, "pointing", "iou"]
    rows = [
        [name, *row, *regions[name].get(row[0], (None, None))]
        for name, run in runs.items()
        for row in model_rows(run)
    ]
    for model in published.comparable(models, origin):
        gain, won = published.gain(model) if model != BASELINE else (None, None)
        printed = {"model": model, "map": published.MAPS[model], "gain": gain, "classes_won": won}
        rows.append(["published", *map(printed.get, header[1:])])
    write_csv(csv, header, rows)

    voc07 = [
        [name, *(rounded(getattr(run.get((model, "")), "map_voc07", None)) for model in models)]
        for name, run in runs.items()
    ]
    write_markdown(
        markdown,
        "# Summary",
        f"Test mAP (%). {INTERVALS} {published.caveat(origin)}",
        map_table("experiment", list(runs.items()), origin),
        "## 11-point mAP, as VOC 2007 defines it",
        markdown_table(["experiment", *map(title, models)], voc07),
        *_section("Localisation: pointing / IoU (%)", regions),
        *_section("Segmentation: mIoU / CorLoc / detection AP (%)", _means(segmentation, 3)),
    )


def write_seeds(*, uncertainty: dict[int, Path], csv: Path, markdown: Path) -> None:
    """Write each mAP and each gain, by seed and over the seeds."""
    seeds = sorted(uncertainty)
    estimates = [read_estimates(uncertainty[seed]) for seed in seeds]
    rows, lines = [], []
    for model, baseline in estimates[0]:
        maps = [run[model, baseline].map for run in estimates]
        spread = [fmean(maps), stdev(maps) if len(maps) > 1 else None, min(maps), max(maps)]
        rows.append([model, baseline, *spread, *maps])
        name = _difference(model, baseline) if baseline else title(model)
        lines.append([name, *(rounded(value, ".2f") for value in [*spread, *maps])])
    header = ["mean", "sd", "min", "max", *(f"seed_{seed}" for seed in seeds)]
    write_csv(csv, ["model", "baseline", *header], rows)
    write_markdown(
        markdown,
        "# Spread over seeds",
        "Test mAP (%) and its differences, seed by seed. sd is the sample standard deviation.",
        markdown_table(["model", *header], lines),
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


def _models(runs: Iterable[Estimates]) -> list[str]:
    return list(dict.fromkeys(model for run in runs for model, baseline in run if not baseline))


def _difference(model: str, baseline: str) -> str:
    return f"{title(model)} − {title(baseline)}"


def model_rows(run: Estimates) -> list[list[Any]]:
    """Each model's cells under `MODEL_COLUMNS`."""
    rows = []
    for model in _models([run]):
        gain = run.get((model, BASELINE))
        gains = [gain.map, gain.low, gain.high, gain.classes_won] if gain else [None] * 4
        rows.append([*(getattr(run[model, ""], column) for column in _MAP_COLUMNS), *gains])
    return rows


def map_table(heading: str, runs: list[tuple[str, Estimates]], origin: str) -> str:
    """A Markdown table with one row of mAPs for each named run."""
    models = _models(run for _, run in runs)
    rows = []
    for name, run in runs:
        gain = run.get((HEADLINE, BASELINE))
        maps = [with_interval(run.get((model, ""))) for model in models]
        rows.append([name, *maps, with_interval(gain), classes_won(gain)])
    if published.comparable(models, origin):
        points, won = published.gain(HEADLINE)
        maps = [rounded(published.MAPS.get(model)) for model in models]
        rows.append(["published", *maps, f"{points:+.1f}", f"{won} of {len(published.CLASSES)}"])
    header = [heading, *map(title, models)]
    if any((HEADLINE, BASELINE) in run for _, run in runs):
        header += [_difference(HEADLINE, BASELINE), "classes won"]
    return markdown_table(header, [row[: len(header)] for row in rows])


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
