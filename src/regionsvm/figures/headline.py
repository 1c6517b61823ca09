"""A model's result in a few plain sentences, with which the terminal and the report begin."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from regionsvm.data.results_folder import printable
from regionsvm.evaluation.accuracy import Accuracy, accuracy, beats_chance, confusion
from regionsvm.evaluation.outcome import Outcome
from regionsvm.evaluation.uncertainty import Estimate
from regionsvm.figures.canvas import shortened
from regionsvm.figures.published import caveat
from regionsvm.figures.tables import Grid
from regionsvm.files import write_csv, write_text

NO_CLASS = "(no class)"
MOST_ON_A_PAGE, _MOST_IN_A_TERMINAL = 25, 10  # classes of a confusion matrix
_MOST_NAMED_COLUMNS = 4
_VERDICTS = {
    True: "",
    False: "This model is no better than chance on these images: guessing could score as well.",
    None: "These images are too few, or their labels too alike, to tell the model from chance.",
}


@dataclass(frozen=True)
class Headline:
    """`counts` is the confusion matrix over `names`. It is None with several labels per image."""

    warnings: list[str]
    sentences: list[str]
    names: list[str]
    counts: np.ndarray | None

    def confusions(self, most: int) -> tuple[str, Grid]:
        """A caption and the matrix or, beyond `most` classes, its largest mistakes."""
        if self.counts is None:
            return "", []
        kept = np.flatnonzero(self.counts.any(axis=0) | self.counts.any(axis=1))
        counts, names = self.counts[np.ix_(kept, kept)], [self.names[k] for k in kept]
        if len(kept) > most:
            pairs = [(i, j) for i, j in np.argwhere(counts) if i != j]
            pairs = sorted(pairs, key=lambda pair: -counts[pair])[:most]
            rows = [[names[i], names[j], str(counts[i, j])] for i, j in pairs]
            caption = "These are the commonest confusions. All of them are in confusion.csv."
            return (caption, [["label", "answer", "images"], *rows]) if rows else ("", [])
        columns = names
        if len(kept) > _MOST_NAMED_COLUMNS:
            columns = [str(number) for number in range(1, len(kept) + 1)]
            names = [f"{number}. {name}" for number, name in zip(columns, names, strict=True)]
        rows = [[name, *map(str, row)] for name, row in zip(names, counts, strict=True)]
        caption = "Each row counts the images with one label, by the answer that the model gave."
        return caption, [["", *columns], *rows]


def write_headline(
    outcome: Outcome,
    model: str,
    estimate: Estimate | None,
    warnings: list[str],
    *,
    text: Path,
    accuracies: Path,
    confusions: Path,
) -> Headline:
    """Write the terminal's text for one model, and every model's accuracy and confusion matrix."""
    test, fitted = outcome.test, outcome.models[model]
    matrices = {
        name: confusion(test.labels, one.margins)
        for name, one in outcome.models.items()
        if one.decision.labels != "several" and (test.labels >= 0).sum(axis=1).max() <= 1
    }
    rows = ([name, *accuracy(counts)] for name, counts in matrices.items())
    write_csv(accuracies, ["model", *Accuracy._fields], rows)
    classes = [*test.classes.tolist(), ""]
    cells = (
        [name, classes[i], classes[j], int(counts[i, j])]
        for name, counts in matrices.items()
        for i, j in np.argwhere(counts)
    )
    write_csv(confusions, ["model", "label", "answer", "images"], cells)

    counts = matrices.get(model)
    values = fitted.prediction.scores if counts is None else fitted.margins
    verdict = _VERDICTS[beats_chance(test.labels, values, counts is not None)]
    headline = Headline(
        list(filter(None, [verdict, *warnings, caveat(test.origin)])),
        _ranking(estimate, test.labels, fitted.margins) if counts is None else _answering(counts),
        [*classes[:-1], NO_CLASS],
        counts,
    )
    caption, grid = headline.confusions(_MOST_IN_A_TERMINAL)
    lines = map(printable, [*headline.warnings, *headline.sentences])
    write_text(text, "\n".join([*lines, *(["", caption, *_aligned(grid)] if grid else [])]) + "\n")
    return headline


def _answering(counts: np.ndarray) -> list[str]:
    found, total = accuracy(counts), counts.sum()
    return [
        f"Accuracy {found.accuracy:.1f}% (95% interval {found.low:.1f} to {found.high:.1f}): "
        f"the model is right on {counts.trace():,} of {total:,} test images.",
        f"Balanced accuracy {found.balanced_accuracy:.1f}%, where each class counts equally.",
        f"Always giving the commonest label would score {counts.sum(axis=1).max() / total:.1%}.",
    ]


def _ranking(estimate: Estimate | None, labels: np.ndarray, margins: np.ndarray) -> list[str]:
    right = np.where(margins > 0, labels >= 0, labels <= 0).all(axis=1).sum()
    exactly = f"The model finds exactly the labelled classes in {right:,} of the images."
    if estimate is None:
        return ["No test image has any of the model's classes, so there is no mAP.", exactly]
    return [
        f"mAP {estimate.map:.1f} (95% interval {estimate.low:.1f} to {estimate.high:.1f}) "
        f"on {len(labels):,} test images.",
        "This mean average precision is 100 if each class's images all score above the others.",
        exactly,
    ]


def _aligned(grid: Grid) -> list[str]:
    cells = [[shortened(printable(cell), 20) for cell in row] for row in grid]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return [
        "  ".join([name.ljust(first), *map(str.rjust, rest, widths, strict=True)])
        for name, *rest in cells
    ]
