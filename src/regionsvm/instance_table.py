"""The table of instances' scores, which both the workflow and `predict` write."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

INSTANCE_COLUMNS = ("image", "instance", "x", "y", "class", "score")


def instance_rows(
    image: str, coordinates: np.ndarray | None, scores: Mapping[str, np.ndarray]
) -> Iterator[list[Any]]:
    """Instances are numbered from 0, in the order of their file's rows or their image's regions."""
    for name, values in scores.items():
        points = [(None, None)] * len(values) if coordinates is None else coordinates.tolist()
        for number, (point, score) in enumerate(zip(points, values.tolist(), strict=True)):
            yield [image, number, *point, name, score]
