"""Precision–recall curves, and the trainer's convergence."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from regionsvm.evaluation.outcome import Outcome
from regionsvm.evaluation.precision import precision_at_positives, scorable
from regionsvm.figures.canvas import canvas, model_colours, plain_ticks, shortened
from regionsvm.figures.published import caveat, title

_MOST_CLASSES = 20
_PANELS_ACROSS = 7
_RECALLS = np.arange(1, 101)
_SMALLEST_GAP = 1e-6  # a logarithmic axis cannot show a gap of zero


def write_curves(outcome: Outcome, *, precision_recall: Path, convergence: Path) -> None:
    _draw_precision_recall(outcome, precision_recall)
    _draw_convergence(outcome, convergence)


def _draw_precision_recall(outcome: Outcome, path: Path) -> None:
    test, colours = outcome.test, model_colours(outcome.models)
    classes = scorable(test.labels)
    curves = [
        [
            100 * precision_at_positives(test.labels[:, k], fitted.prediction.scores[:, k])
            for fitted in outcome.models.values()
        ]
        for k in classes
    ]
    heading = f"Precision against recall on {len(test):,} test images"
    shown = np.arange(len(classes))
    if len(classes) > _MOST_CLASSES:
        by_ap = np.argsort([-np.mean(by_model) for by_model in curves], kind="stable")
        shown = by_ap[np.linspace(0, len(classes) - 1, _MOST_CLASSES).round().astype(int)]
        heading += (
            f"\n{_MOST_CLASSES} of {len(classes):,} classes, evenly spaced from best to worst"
        )
    panels = [(shortened(test.classes[classes[k]], 22), curves[k]) for k in shown]
    if len(classes) > 1:
        sampled = [[_at_recalls(curve) for curve in by_model] for by_model in curves]
        panels.insert(0, (f"mean of {len(classes):,} classes", list(np.mean(sampled, axis=0))))

    rows = max(1, -(-len(panels) // _PANELS_ACROSS))
    across = -(-len(panels) // rows)
    with canvas(path, size=(max(6, 1.8 * across), 1.4 + 1.8 * rows)) as figure:
        for number, (name, by_model) in enumerate(panels):
            axes = figure.add_subplot(rows, across, number + 1)
            for precision, colour in zip(by_model, colours.values(), strict=True):
                recall = np.linspace(0, 100, len(precision) + 1)
                axes.step(recall, [precision[0], *precision], color=colour, linewidth=1)
            axes.set(title=name, xlim=(0, 100), ylim=(0, 102))
            axes.set(xticks=[0, 50, 100], yticks=[0, 50, 100])
            axes.set_ylabel("precision (%)" if number % across == 0 else "")
            axes.set_xlabel("recall (%)" if number + across >= len(panels) else "")
            axes.grid()
        keys = [Line2D([], [], color=colour) for colour in colours.values()]
        names = [shortened(title(model), 22) for model in colours]
        figure.legend(keys, names, loc="outside lower center", ncols=4)
        figure.suptitle(f"{heading}\n{caveat(test.origin)}".strip())


def _at_recalls(precision: np.ndarray) -> np.ndarray:
    """Precision at the first positive that reaches each whole percent of recall."""
    return precision[-(-_RECALLS * len(precision) // 100) - 1]


def _draw_convergence(outcome: Outcome, path: Path) -> None:
    colours = model_colours(outcome.models)
    trained = {
        model: histories
        for model, fitted in outcome.models.items()
        if (histories := [history for history in fitted.histories if len(history)])
    }
    size = (max(6.5, 3.6 * len(trained)), 5.5 if trained else 1)
    with canvas(path, size=size) as figure:
        heading = "Training on all but the test images, one line per class"
        if not trained:
            heading = "No model of this experiment is trained in rounds."
        figure.suptitle(f"{heading}\n{caveat(outcome.test.origin)}".strip())
        for column, (model, histories) in enumerate(trained.items(), 1):
            objectives = figure.add_subplot(2, len(trained), column)
            gaps = figure.add_subplot(2, len(trained), column + len(trained), sharex=objectives)
            gaps.set(yscale="log", xlabel="round", ylabel="duality gap / objective")
            plain_ticks(gaps.yaxis)
            objectives.set(title=shortened(title(model), 36), ylabel="objective / first objective")
            objectives.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            objectives.ticklabel_format(axis="y", useOffset=False)
            shares = [history[:, 0] / (history[0, 0] or 1) for history in histories]
            floored = [np.maximum(history[:, 1], _SMALLEST_GAP) for history in histories]
            _draw_lines(objectives, shares, colours[model])
            _draw_lines(gaps, floored, colours[model])
            # The limits are whole decades, so that the axis always has labels.
            low, high = np.log10(gaps.get_ylim())
            gaps.set_ylim(10 ** np.floor(low), 10 ** np.ceil(high))


def _draw_lines(axes: Axes, series: list[np.ndarray], colour: str) -> None:
    """Draw one line per class, with a dot where it ends."""
    lines = [np.column_stack([np.arange(1, len(values) + 1), values]) for values in series]
    alpha = max(0.05, min(1, 2 / len(lines) ** 0.5))
    axes.add_collection(LineCollection(lines, color=colour, linewidth=0.9, alpha=alpha))
    axes.plot(*np.transpose([line[-1] for line in lines]), ".", color=colour, alpha=alpha)
    axes.grid()
