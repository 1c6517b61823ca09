import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from regionsvm.data.dataset import Boxes, Dataset
from regionsvm.errors import UserError
from regionsvm.figures.text import read_csv
from regionsvm.regions.objectness.windows import iou
from regionsvm.studies.objectness import control_windows, covered, fit_objectness, write_coverage

SPLITS = np.array(["train"] * 8 + ["test"] * 4)


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """A red square in each image; the last is marked difficult."""
    root, random, n = tmp_path_factory.mktemp("planted"), np.random.default_rng(0), len(SPLITS)
    names = np.array([f"{row}.png" for row in range(n)])
    starts = random.integers(5, 80, (n, 2))
    for name, (left, top) in zip(names, starts, strict=True):
        image = random.normal((90, 140, 80), 5, (128, 128, 3))
        image[top : top + 40, left : left + 40] = 200, 60, 60
        Image.fromarray(image.astype(np.uint8)).save(root / name)
    shapes, folds, labels = np.full((n, 2), 128), np.full(n, -1), np.ones((n, 1), np.int8)
    classes = np.array(["square"])
    dataset = Dataset(root, "user", classes, names, names, names, shapes, SPLITS, folds, labels)
    corners = np.hstack([starts, starts + 40]) / 128
    return dataset, Boxes(names, classes.repeat(n), corners, np.arange(n) == n - 1)


def test_fitting_learns_the_cues_from_train_rows_alone(planted):
    dataset, boxes = planted
    numbers = fit_objectness(dataset, boxes, images=5, seed=0)
    assert numbers["images"] == 5 and np.sum(numbers["prior"]["sizes"]) == 2 * 8
    for cue in numbers["likelihoods"].values():
        assert cue["object"][2] > cue["background"][2]
    assert json.loads(json.dumps(numbers)) == fit_objectness(dataset[:8], boxes, images=5, seed=0)


def test_fitting_reads_deep_images_with_the_data_sets_levels(planted, tmp_path):
    dataset, boxes = planted
    for name in dataset.images[:8]:
        grey = np.asarray(Image.open(dataset.root / name).convert("L"))
        for folder, pixels in (("plain", grey), ("deep", grey * np.uint16(16))):
            (tmp_path / folder).mkdir(exist_ok=True)
            Image.fromarray(pixels).save(tmp_path / folder / name)
    plain = replace(dataset, root=tmp_path / "plain")
    deep = replace(dataset, root=tmp_path / "deep", levels=(0, 255 * 16))
    assert fit_objectness(deep, boxes, images=3) == fit_objectness(plain, boxes, images=3)


def test_the_control_covers_train_boxes_and_ignores_the_others(planted):
    dataset, boxes = planted
    corners = np.where((SPLITS == "train")[:, None], [0.3, 0.1, 0.7, 0.5], [0.1, 0.6, 0.9, 1.0])
    control = control_windows(dataset, replace(boxes, corners=corners))
    assert control.shape == (1000, 4)
    assert iou(control[:1], corners[:1]) >= 0.5 > iou(control, corners[-1:]).max()


def test_shards_add_up_to_the_table(planted, tmp_path):
    dataset, boxes = planted
    control = np.tile([0, 0, 0.01, 0.01], (1000, 1))
    control[[9, 10, 999]] = boxes.corners[8:11]
    shards = [covered(rows, boxes, control) for rows in (dataset[8:9], dataset[9:], dataset[:0])]
    write_coverage(
        json.loads(json.dumps(shards)),
        csv=tmp_path / "coverage.csv",
        markdown=tmp_path / "coverage.md",
    )
    rows = read_csv(tmp_path / "coverage.csv")
    percent = {(row["ranking"], int(row["windows"])): float(row["percent"]) for row in rows}
    assert [percent["control", count] for count in (10, 100, 1000)] == [33.33, 66.67, 100]
    assert percent["prior", 10] < percent["combined", 10] == 100
    assert (
        "| Fixed windows (control) | 33.3 | 66.7 | 100.0 |"
        in (tmp_path / "coverage.md").read_text()
    )


def test_missing_boxes_are_refused(planted, tmp_path):
    dataset, boxes = planted
    with pytest.raises(UserError, match="no train image"):
        fit_objectness(dataset[8:], boxes)
    with pytest.raises(UserError, match="no test image"):
        write_coverage([], csv=tmp_path / "a", markdown=tmp_path / "b")
