"""Tables that span finished experiments: the summary, the spread over seeds, the ablations."""

from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from regionsvm.figures import published
from regionsvm.figures.estimates import (
    INTERVALS,
    Estimates,
    classes_won,
    read_estimates,
    with_interval,
)
from regionsvm.figures.published import BASELINE
from regionsvm.figures.text import (
    MISSING,
    escape_markdown,
    markdown_table,
    read_csv,
    rounded,
    write_markdown,
)
from regionsvm.files import write_csv

_COLUMNS = ("model", "map", "low", "high", "map_voc07", "val_map")
_GAIN_COLUMNS = ("gain", "gain_low", "gain_high", "classes_won")
_HEADLINE = "rblsvm"
_GAIN = f"{_HEADLINE} − {BASELINE}"


def write_summary(experiments: dict[str, Path], origin: str, folder: Path) -> None:
    """Write summary.csv and summary.md from each uncertainty.csv and localisation.csv."""
    runs = {name: read_estimates(path) for name, path in experiments.items()}
    masks = {name: _mean_localisation(path) for name, path in experiments.items()}
    models = _models(runs.values())
    header = ["experiment", *_COLUMNS, *_GAIN_COLUMNS, "pointing", "iou"]
    rows = [
        [name, *_figures(run, model), *masks[name].get(model, (None, None))]
        for name, run in runs.items()
        for model in _models([run])
    ]
    for model in published.comparable(models, origin):
        gain, won = published.gain(model) if model != BASELINE else (None, None)
        printed = {"model": model, "map": published.MAPS[model], "gain": gain, "classes_won": won}
        rows.append(["published", *map(printed.get, header[1:])])
    write_csv(folder / "summary.csv", header, rows)

    voc07 = [
        [name, *(rounded(getattr(run.get((model, "")), "map_voc07", None)) for model in models)]
        for name, run in runs.items()
    ]
    write_markdown(
        folder / "summary.md",
        "# Summary",
        f"Test mAP (%). {INTERVALS} {published.caveat(origin)}",
        _map_table("experiment", list(runs.items()), origin),
        "## 11-point mAP, as VOC 2007 defines it",
        markdown_table(["experiment", *models], voc07),
        *_localisation_section(masks),
    )


def write_seeds(runs: dict[int, Path], folder: Path) -> None:
    """Write seeds.csv and seeds.md: each mAP and each gain, by seed and over the seeds."""
    seeds = sorted(runs)
    estimates = [read_estimates(runs[seed]) for seed in seeds]
    rows, lines = [], []
    for model, baseline in estimates[0]:
        maps = [run[model, baseline].map for run in estimates]
        spread = [fmean(maps), stdev(maps) if len(maps) > 1 else None, min(maps), max(maps)]
        rows.append([model, baseline, *spread, *maps])
        name = f"{model} − {baseline}" if baseline else model
        lines.append([name, *(rounded(value, ".2f") for value in [*spread, *maps])])
    header = ["mean", "sd", "min", "max", *(f"seed_{seed}" for seed in seeds)]
    write_csv(folder / "seeds.csv", ["model", "baseline", *header], rows)
    write_markdown(
        folder / "seeds.md",
        "# Spread over seeds",
        "Test mAP (%) and its differences, seed by seed. sd is the sample standard deviation.",
        markdown_table(["model", *header], lines),
    )


def write_ablations(runs: list[tuple[str, str, Path]], origin: str, folder: Path) -> None:
    """Write ablations.csv, ablations.md and ablations.png.

    `runs` holds (group, label, folder) in display order. The first group is a ladder, on which
    each variant changes one thing from the one before.
    """
    from regionsvm.figures.ablation_plot import draw_ablations

    groups = [
        (group, [(label, read_estimates(path)) for _, label, path in members])
        for group, members in groupby(runs, key=lambda run: run[0])
    ]
    rows = (
        [group, label, *_figures(run, model)]
        for group, variants in groups
        for label, run in variants
        for model in _models([run])
    )
    write_csv(folder / "ablations.csv", ["group", "variant", *_COLUMNS, *_GAIN_COLUMNS], rows)
    blocks = []
    for number, (group, variants) in enumerate(groups):
        table = _map_table("variant", variants, origin if number == 0 else "")
        blocks += [f"## {escape_markdown(group)}", table]
    write_markdown(
        folder / "ablations.md",
        "# Ablations",
        f"Test mAP (%). {INTERVALS} {published.caveat(origin)}",
        "In the first table each row changes one thing from the row above.",
        *blocks,
    )
    draw_ablations(groups, origin, folder / "ablations.png")


def _models(runs: Iterable[Estimates]) -> list[str]:
    return list(dict.fromkeys(model for run in runs for model, baseline in run if not baseline))


def _figures(run: Estimates, model: str) -> list[Any]:
    """The cells under `_COLUMNS` and `_GAIN_COLUMNS`."""
    gain = run.get((model, BASELINE))
    gains = [gain.map, gain.low, gain.high, gain.classes_won] if gain else [None] * 4
    return [*(getattr(run[model, ""], column) for column in _COLUMNS), *gains]


def _map_table(heading: str, runs: list[tuple[str, Estimates]], origin: str) -> str:
    models = _models(run for _, run in runs)
    rows = []
    for name, run in runs:
        gain = run.get((_HEADLINE, BASELINE))
        maps = [with_interval(run.get((model, ""))) for model in models]
        rows.append([name, *maps, with_interval(gain), classes_won(gain)])
    if published.comparable(models, origin):
        points, won = published.gain(_HEADLINE)
        maps = [rounded(published.MAPS.get(model)) for model in models]
        rows.append(["published", *maps, f"{points:+.1f}", f"{won} of {len(published.CLASSES)}"])
    header = [heading, *models]
    if any((_HEADLINE, BASELINE) in run for _, run in runs):
        header += [_GAIN, "classes won"]
    return markdown_table(header, [row[: len(header)] for row in rows])


def _mean_localisation(folder: Path) -> dict[str, tuple[float, ...]]:
    """Each model's and control's pointing and IoU, as means over classes."""
    means = {}
    for model, group in groupby(read_csv(folder / "localisation.csv"), lambda row: row["model"]):
        rows = list(group)
        means[model] = tuple(fmean(float(row[key]) for row in rows) for key in ("pointing", "iou"))
    return means


def _localisation_section(masks: dict[str, dict[str, tuple[float, ...]]]) -> list[str]:
    # Each experiment lists the controls last, and reversing twice keeps them there.
    names = [model for means in masks.values() for model in means]
    models = list(dict.fromkeys(reversed(names)))[::-1]
    rows = [
        [name, *(" / ".join(map(rounded, means.get(model, ()))) or MISSING for model in models)]
        for name, means in masks.items()
    ]
    table = markdown_table(["experiment", *models], rows)
    return ["## Localisation: pointing / IoU (%)", table] if models else []
