"""Pixel masks: training the segmenter and its baseline, and scoring them against the truth."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from regionsvm.bags import Bags
from regionsvm.data.dataset import Dataset, Levels
from regionsvm.data.truth import read_boxes, read_mask
from regionsvm.evaluation.masks import class_activation, tally_shard
from regionsvm.files import write_json
from regionsvm.masks.segmentation import Segmentation, from_regions
from regionsvm.model_file import ModelFile
from regionsvm.models.linear_svm import WholeImageLearner
from regionsvm.parts import Spec, build
from regionsvm.records import Records, load_arrays, save_arrays
from regionsvm.regions.geometry import geometry_of
from regionsvm.stages.encode import Descriptions, Images

type Segment = Callable[[int, np.ndarray], Segmentation]  # from an image's number and its classes


def segmenter(labels: Path, state: Path, segmenter: Spec, seed: int, **images: Any) -> None:
    patches, method = _described(seed, **images), build("segmenter", segmenter, seed)
    save_arrays(state, method.fit(patches, patches.images, load_arrays(labels)["labels"]))


def cam(labels: Path, weights: Path, seed: int, **images: Any) -> None:
    """Fit the baseline of class activation maps: a linear SVM on each image's mean token."""
    means = np.array([p.descriptors.mean(0, np.float32) for p in _described(seed, **images)])
    bags = Bags.from_list((means / np.linalg.norm(means, axis=1, keepdims=True))[:, None])
    learner = WholeImageLearner(random_state=seed)
    save_arrays(weights, learner.fit(bags, load_arrays(labels)["labels"], {}))


def segmenting(state: Path, segmenter: Spec, seed: int, **images: Any) -> Segment:
    """Apply a trained segmenter to the images of a shard."""
    patches, method = _described(seed, **images), build("segmenter", segmenter, seed)
    arrays = load_arrays(state)
    return lambda row, present: method.segment(arrays, patches.images[row], patches[row], present)


def tally(
    table: Path,
    bags: Path,
    classifier: Path,
    state: Path | None,
    weights: Path | None,
    counts: Path,
    name: str,
    segmenter: Spec,
    seed: int,
    **images: Any,
) -> None:
    """Count what the segmenter, CAM and the regions of the model `name` get right in a shard."""
    dataset, records, model = Dataset.load(table), Records.read(bags), ModelFile.load(classifier)
    patches = _described(seed, **images)
    rows = np.searchsorted(dataset.hashes, patches.images.hashes)
    rows += np.arange(len(rows)) - np.searchsorted(rows, rows)  # Copies stand side by side.
    shard, own_bags = dataset[rows], records.bags()[rows]
    prediction = model.predict(own_bags)
    methods: dict[str, Segment] = {}

    def activation(row: int, present: np.ndarray) -> Segmentation:
        tokens = patches[row]
        lattice = tokens.descriptors.reshape(len(np.unique(tokens.points[:, 1])), -1, width)
        return class_activation(lattice, baseline["weights"], baseline["biases"], present)

    def regions(row: int, present: np.ndarray) -> Segmentation:
        geometry = geometry_of(records.field("geometry", rows[row]))
        return from_regions(geometry, figures[row], evidence[row], present)

    if state and weights:
        baseline = load_arrays(weights)
        width = baseline["weights"].shape[1]
        methods = {"segmenter": segmenting(state, segmenter, seed, **images), "cam": activation}
    if prediction.figure is not None and prediction.evidence is not None:
        figures, evidence = own_bags.split(prediction.figure), own_bags.split(prediction.evidence)
        methods[name] = regions
    found = tally_shard(
        shard,
        read_boxes(shard),
        partial(read_mask, shard),
        lambda row, present: {key: method(row, present) for key, method in methods.items()},
        model.decision.margins(prediction.scores),
    )
    write_json(counts, found)


def _described(
    seed: int, shard: Path, tokens: list[Path], descriptor: Spec, max_side: int, levels: Levels
) -> Descriptions:
    images = Images(shard, max_side, levels)
    return Descriptions(images, tokens, build("descriptor", descriptor, seed))
