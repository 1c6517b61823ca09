"""Fitting the numbers of the objectness measure to a data set's boxes."""

from collections import defaultdict
from typing import Any

import numpy as np

from regionsvm.data.dataset import Boxes, Dataset
from regionsvm.data.images import read_image
from regionsvm.errors import UserError
from regionsvm.regions.objectness.cues import measure
from regionsvm.regions.objectness.proposer import bands_of, fit_likelihoods
from regionsvm.regions.objectness.windows import CELLS, candidates, fit_prior, iou

_BACKGROUND_WINDOWS = 200  # per image
_OBJECT_IOU = 0.55


def fit_objectness(
    dataset: Dataset, boxes: Boxes, images: int = 1000, seed: int = 0
) -> dict[str, Any]:
    """Count the prior over all train boxes, and fit the cues on a sample of `images` train images.

    An object's example is the candidate window nearest to its box.
    """
    objects = train_objects(dataset, boxes)
    prior = fit_prior(np.vstack(list(objects.values())))
    windows, chances = candidates(prior)
    random = np.random.default_rng(seed)
    rows = np.sort(random.permutation(list(objects))[:images])
    cues, bands, is_object = [], [], []
    for row in rows:
        overlap = iou(objects[row] * CELLS, windows)
        nearest = overlap.argmax(axis=1)[overlap.max(axis=1) >= _OBJECT_IOU]
        background = random.choice(len(windows), _BACKGROUND_WINDOWS, p=chances / chances.sum())
        examples = windows[np.concatenate([nearest, background])]
        cues.append(measure(read_image(dataset.path(row)), examples))
        bands.append(bands_of(examples))
        is_object.append(np.arange(len(examples)) < len(nearest))
    likelihoods = fit_likelihoods(np.vstack(cues), np.hstack(bands), np.hstack(is_object))
    return {"images": len(rows), "seed": seed, "likelihoods": likelihoods, "prior": prior}


def objects_by_row(dataset: Dataset, boxes: Boxes) -> dict[int, np.ndarray]:
    """Corners of the objects that are not difficult, for each row that has any."""
    found = defaultdict(list)
    for index in np.flatnonzero(~boxes.difficult):
        found[boxes.images[index]].append(index)
    return {
        row: boxes.corners[found[image]]
        for row, image in enumerate(dataset.images)
        if image in found
    }


def train_objects(dataset: Dataset, boxes: Boxes) -> dict[int, np.ndarray]:
    objects = objects_by_row(dataset, boxes)
    objects = {row: corners for row, corners in objects.items() if dataset.splits[row] == "train"}
    if not objects:
        raise UserError("Fitting windows needs boxes, and no train image has one.")
    return objects
