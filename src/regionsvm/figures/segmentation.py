"""The tables of mIoU, CorLoc and detection AP."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from regionsvm.evaluation.masks import MEASURES, Shard, measure
from regionsvm.figures import published
from regionsvm.figures.localisation import by_class, class_means
from regionsvm.figures.text import (
    escape_markdown,
    markdown_table,
    rounded,
    write_frame,
    write_markdown,
)

_GROUND = ""  # no class can have this name
_HEADINGS = ("method", "mIoU", "CorLoc", "detection AP")
_RULES = """\
Percent, as means over classes. A dash means that the data has no true masks or boxes for it.

- mIoU: the test images' pixels against their true masks, over ground and all classes. The classes
  in an image are predicted, and void pixels are ignored.
- CorLoc: on the positive train and val images, given their true classes, how often the box of a
  class's largest piece has an IoU of 0.5 or more with a true box.
- Detection AP: the boxes of all pieces in the test images, at IoU 0.5. It follows VOC 2007: it is
  the 11-point AP, and difficult objects count neither way.
- `centre` paints the central box of half the area, and `whole_image` paints everything.
"""
_CAM = "- CAM applies the whole-image model's weights to the same tokens."
_PUBLISHED = """\
These figures are as published, and were not run here. Those from VOC 2012 val are from other
images, and so are only roughly comparable."""


def write_segmentation(
    shards: Iterable[Shard],
    experiment: str,
    classes: Sequence[str],
    origin: str,
    *,
    csv: Path,
    markdown: Path,
) -> None:
    """Add up the results of `tally_shard`. Data with no masks and no boxes needs no shards."""
    results = measure(shards, len(classes))
    table = by_class(results, [_GROUND, *classes], ["method", "class", *MEASURES])
    write_frame(csv, table)
    means = [
        [published.title(name), *map(rounded, row)] for name, row in class_means(table).iterrows()
    ]
    rules = _RULES + _CAM * ("cam" in results)
    blocks = [markdown_table(_HEADINGS, means), rules, published.caveat(origin)]
    if origin == "voc2007":
        theirs = [
            [name, data, rounded(miou), rounded(corloc)]
            for name, data, miou, corloc in published.SEGMENTATIONS
        ]
        header = ["published method", "scored on", "mIoU", "CorLoc"]
        blocks += ["## Published", _PUBLISHED, markdown_table(header, theirs, labels=2)]
    if table.empty:
        blocks = ["The images have no true masks or boxes, so segmentation is not scored."]
    write_markdown(markdown, f"# Segmentation: {escape_markdown(experiment)}", *blocks)
