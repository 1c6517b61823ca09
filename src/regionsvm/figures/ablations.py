"""The ablations' tables, and one plot of each variant's mAP beside its gains."""

from itertools import groupby
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from regionsvm.evaluation.uncertainty import Estimate
from regionsvm.figures import published
from regionsvm.figures.canvas import GREY, canvas, model_colours, shortened
from regionsvm.figures.published import BASELINE, BASELINES, HEADLINE, PYRAMID, title
from regionsvm.figures.summary import Runs, map_table, model_rows, with_published, write_model_rows
from regionsvm.figures.tables import INTERVALS, read_estimates
from regionsvm.figures.text import escape_markdown, write_markdown

_MARKERS = {BASELINE: "s", PYRAMID: "^", HEADLINE: "o", "rblsvm_v": "D"}
_COLOURS = model_colours(_MARKERS)
_BAND = "#f4f4f4"


def write_ablations(
    origin: str, *, uncertainty: list[tuple[str, str, Path]], csv: Path, markdown: Path, png: Path
) -> None:
    """Compare variants of an experiment.

    `uncertainty` holds each variant's group, label and file, in display order. The first group is
    a ladder, on which each variant changes one thing from the one before.
    """
    groups = [
        (group, [(label, read_estimates(path)) for _, label, path in members])
        for group, members in groupby(uncertainty, key=lambda run: run[0])
    ]
    rows = (
        row | {"group": group, "variant": label}
        for group, variants in groups
        for label, run in variants
        for row in model_rows(run)
    )
    write_model_rows(csv, rows, before=["group", "variant"])
    blocks = []
    for number, (group, variants) in enumerate(groups):
        table = map_table("variant", variants if number else with_published(variants, origin))
        blocks += [f"## {escape_markdown(group)}", *table]
    write_markdown(
        markdown,
        "# Ablations",
        f"Test mAP (%). {INTERVALS} {published.caveat(origin)}",
        "In the first table each row changes one thing from the row above.",
        *blocks,
    )
    _draw(groups, origin, png)


def _draw(groups: list[tuple[str, Runs]], origin: str, path: Path) -> None:
    """`groups` holds each group's name and labelled variants. The first is joined as a ladder."""
    n_rows = sum(len(variants) + 1 for _, variants in groups)
    runs = [run for _, variants in groups for _, run in variants]
    models = [model for model in _MARKERS if any((model, "") in run for run in runs)]
    baselines = [model for model in BASELINES if model in models]
    size = 8 + 3 * len(baselines), 1.4 + max(0.28, 0.13 * len(models)) * n_rows
    with canvas(path, size=size) as figure:
        widths = [5, *[2] * len(baselines)]
        (row_of_axes,) = figure.subplots(
            1, len(widths), sharey=True, squeeze=False, width_ratios=widths
        )
        panels = dict(zip(["", *baselines], row_of_axes, strict=True))
        maps = panels[""]
        headings: list[int] = []
        labels: list[str] = []
        for number, (group, variants) in enumerate(groups):
            headings.append(len(labels))
            for place, model in enumerate(models):
                first = (
                    len(labels) + 1 + min(0.3, 0.85 / len(models)) * (place - (len(models) - 1) / 2)
                )
                for baseline, axes in panels.items():
                    dots = {
                        first + row: run[model, baseline]
                        for row, (_, run) in enumerate(variants)
                        if (model, baseline) in run
                    }
                    _draw_dots(axes, model, dots, joined=number == 0)
            labels += [group, *(label for label, _ in variants)]
        maps.set_yticks(range(n_rows), [shortened(label, 56) for label in labels])
        maps.set_ylim(n_rows - 0.3, -0.5)
        for row in headings:
            maps.get_yticklabels()[row].set_fontweight("bold")
        for axes in panels.values():
            axes.grid(axis="x")
            axes.margins(x=0.08 if axes is maps else 0.2)
            axes.tick_params(axis="y", length=0)
            axes.spines["left"].set_visible(False)
            for row in range(n_rows):
                if row not in headings:
                    axes.axhspan(row - 0.46, row + 0.46, color=_BAND, linewidth=0, zorder=0)
        maps.set_xlabel("Test mAP (%), with 95% bootstrap interval")
        for baseline in baselines:
            panels[baseline].axvline(0, color=GREY, linewidth=0.8)
            panels[baseline].set_xlabel(f"Gain over {title(baseline)}")
        for (model, baseline), printed in published.estimates([BASELINE, HEADLINE], origin).items():
            if baseline in panels:
                side = "center" if baseline else "right" if model == BASELINE else "left"
                _mark_published(panels[baseline], printed.map, model, side)
        keys = [Line2D([], [], color=_COLOURS[one], marker=_MARKERS[one]) for one in models]
        names, note = map(title, models), published.caveat(origin)
        figure.legend(keys, names, loc="outside lower center", ncols=len(_MARKERS), title=note)


def _draw_dots(axes: Axes, model: str, dots: dict[float, Estimate], joined: bool) -> None:
    colour, values = _COLOURS[model], [estimate.map for estimate in dots.values()]
    if joined:
        axes.plot(values, list(dots), color=colour, linewidth=0.7, alpha=0.4)
    axes.plot(values, list(dots), _MARKERS[model], color=colour, markersize=4)
    for row, estimate in dots.items():
        end = estimate.map
        if estimate.low is not None and estimate.high is not None:
            axes.plot([estimate.low, estimate.high], [row, row], color=colour, linewidth=1)
            end = estimate.high
        text = format(estimate.map, "+.1f" if estimate.baseline else ".1f")
        label = axes.annotate(text, (end, row), (4, 0), textcoords="offset points", va="center")
        label.set(size=7, color=colour, bbox={"color": _BAND, "linewidth": 0, "pad": 0.3})


def _mark_published(axes: Axes, value: float, model: str, side: str) -> None:
    colour = _COLOURS[model]
    axes.axvline(value, color=colour, linestyle="--", linewidth=0.8, zorder=1)
    place = axes.get_xaxis_transform()
    axes.text(value, 1, f"published {value}", transform=place, ha=side, va="bottom", color=colour)
