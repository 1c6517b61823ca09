"""mIoU, CorLoc and detection AP, against scikit-learn, pycocotools and brute force."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy import ndimage
from sklearn.metrics import jaccard_score

from regionsvm.data.dataset import Boxes, Dataset
from regionsvm.data.truth import VOID
from regionsvm.evaluation.masks import CAM_THRESHOLD, class_activation, measure, tally_shard
from regionsvm.figures.segmentation import write_segmentation
from regionsvm.figures.text import read_csv
from regionsvm.masks.segmentation import Segmentation, detection_score

HEIGHT, WIDTH = 20, 30
CLASSES = np.array(["=cat", "NA"])


def table(labels, split):
    names, n = np.arange(len(labels)).astype(str), len(labels)
    shapes, splits = np.tile((HEIGHT, WIDTH), (n, 1)), np.full(n, split)
    columns = (names, names, names, shapes, splits, np.full(n, -1), np.array(labels))
    return Dataset(Path(), "user", CLASSES, *columns)


def boxes_of(objects):
    """An object is (image, class number, corners in pixels, difficult)."""
    images, classes, corners, difficult = map(np.array, zip(*objects, strict=True))
    return Boxes(images.astype(str), CLASSES[classes], corners / ([WIDTH, HEIGHT] * 2), difficult)


def painted(pieces, sharp=False):
    """A piece is (class number, corners in pixels, strength)."""
    maps = np.zeros((3, HEIGHT, WIDTH), np.float32)
    maps[0] = 0.1
    for k, (left, top, right, bottom), strength in pieces:
        maps[1 + k, top:bottom, left:right] = strength
    return Segmentation(np.arange(2), maps, sharp)


def shards_of(dataset, boxes, found, pixels=None, margins=None, size=1000):
    """Tally `size` images at a time, and pass each shard through JSON."""
    margins = np.ones(dataset.labels.shape) if margins is None else margins
    pixels = [None] * len(dataset) if pixels is None else pixels
    for start in range(0, len(dataset), size):
        rows = slice(start, start + size)

        def segment(row, present, start=start):
            return {"ours": found[start + row]}

        shard = tally_shard(dataset[rows], boxes, pixels[rows].__getitem__, segment, margins[rows])
        yield json.loads(json.dumps(shard))


def scored(*arguments, **options):
    return measure(shards_of(*arguments, **options), len(CLASSES))


def scenes(seed, n=30):
    """Each third of an image may hold an object, and a piece near it that may be misnamed."""
    random = np.random.default_rng(seed)
    objects, found, labels = [], [], np.full((n, 2), -1)
    for row in range(n):
        pieces = []
        for left in (0, 10, 20):
            k, true, guess = int(random.integers(2)), *random.integers(0, 3, (2, 4))
            corners = np.array([left, 0, left + 7, 18])
            if random.random() < 0.6:
                objects.append((row, k, corners + true, False))
                labels[row, k] = 1
            if random.random() < 0.8:
                k = k if random.random() < 0.8 else 1 - k
                pieces.append((k, corners + guess, random.uniform(0.2, 1)))
        found.append(painted(pieces, sharp=row % 2 == 0))
    return objects, found, labels


@pytest.mark.parametrize("seed", range(3))
def test_iou_equals_scikit_learns_over_all_pixels_that_are_not_void(seed):
    _, found, labels = scenes(seed, n=7)
    pixels = [*np.random.default_rng(seed).integers(VOID, 2, (6, HEIGHT, WIDTH)), None]
    true = np.array(pixels[:6])
    ours = np.array([one.maps.argmax(axis=0) - 1 for one in found[:6]])
    theirs = jaccard_score(true[true != VOID], ours[true != VOID], average=None)
    values = scored(table(labels, "test"), None, found, pixels, size=3)["ours"]
    np.testing.assert_allclose(values[:, 0], 100 * theirs)
    assert np.isnan(values[:, 1:]).all()


@pytest.mark.parametrize("seed", range(3))
def test_detection_ap_equals_pycocotools_at_eleven_recalls(seed):
    objects, found, labels = scenes(seed)
    margins = np.random.default_rng(seed).uniform(0, 2, labels.shape)

    def annotation(row, k, corners, **more):
        box = [*map(int, corners[:2]), *map(int, np.subtract(corners[2:], corners[:2]))]
        return {"image_id": row, "category_id": k, "bbox": box, **more}

    truth = COCO()
    truth.dataset = {
        "images": [{"id": row} for row in range(len(labels))],
        "categories": [{"id": 0}, {"id": 1}],
        "annotations": [
            annotation(*one[:3], id=number, area=1, iscrowd=0)
            for number, one in enumerate(objects, 1)
        ],
    }
    truth.createIndex()
    detections = [
        annotation(row, k, piece.box, score=detection_score(piece.score, margins[row, k]))
        for row, one in enumerate(found)
        for piece in one.pieces(HEIGHT, WIDTH)
        for k in [piece.class_number]
    ]
    judge = COCOeval(truth, truth.loadRes(detections), "bbox")
    judge.params.iouThrs, judge.params.recThrs = np.array([0.5]), np.arange(11) / 10
    judge.evaluate()
    judge.accumulate()
    theirs = 100 * judge.eval["precision"][0, :, :, 0, -1].mean(axis=0)
    values = scored(table(labels, "test"), boxes_of(objects), found, margins=margins, size=7)
    assert ((theirs > 5) & (theirs < 95)).all()
    np.testing.assert_allclose(values["ours"][1:, 2], theirs)


def test_detection_follows_vocs_rules_for_difficult_objects():
    left, right = (0, 0, 10, 20), (20, 0, 30, 20)
    objects = [(0, 0, left, True), (0, 0, right, False), (1, 0, left, False), (1, 0, right, False)]
    found = [
        painted([(0, left, 1.0), (0, right, 0.8)]),  # a difficult object, and then a hit
        painted([(0, left, 0.7), (0, (20, 0, 25, 20), 0.3)]),  # a hit, and one at an IoU of ½
        painted([(0, left, 0.9)]),  # a positive that has no box
        painted([(0, left, 0.5)]),  # a negative
    ]
    dataset = table([[1, -1], [1, -1], [1, -1], [-1, -1]], "test")
    values = scored(dataset, boxes_of(objects), found, size=1)["ours"]
    assert values[1, 2] == pytest.approx(100 * (7 + 4 * 3 / 4) / 11)
    assert np.isnan(values[2, 2])


def test_a_second_piece_on_the_same_object_is_a_false_alarm():
    box = (0, 0, 30, 20)
    twice = painted([(0, box, 0.9), (0, (1, 1, 29, 19), 0), (0, (2, 2, 28, 18), 0.8)])
    boxes = boxes_of([(0, 0, box, False), (1, 0, box, False)])
    values = scored(table([[1, -1]] * 2, "test"), boxes, [twice, painted([(0, box, 0.5)])])
    assert values["ours"][1, 2] == pytest.approx(100 * (6 + 5 * 2 / 3) / 11)


@pytest.mark.parametrize("seed", range(3))
def test_corloc_equals_counting_pixels(seed):
    objects, found, labels = scenes(seed)
    labels[0] = 0  # difficult images are left out
    hits = [[], []]
    for row, k in np.argwhere(labels > 0):
        owners, count = ndimage.label(found[row].maps.argmax(axis=0) == 1 + k, np.ones((3, 3)))
        guess, overlaps = np.zeros((HEIGHT, WIDTH), bool), []
        if count:
            guess[ndimage.find_objects(owners)[np.bincount(owners.ravel())[1:].argmax()]] = True
        for left, top, right, bottom in (one[2] for one in objects if one[:2] == (row, k)):
            true = np.zeros_like(guess)
            true[top:bottom, left:right] = True
            overlaps.append((guess & true).sum() / (guess | true).sum())
        hits[k].append(max(overlaps) >= 0.5)
    values = scored(table(labels, "val"), boxes_of(objects), found, size=7)["ours"]
    np.testing.assert_allclose(values[1:, 1], [100 * np.mean(own) for own in hits])
    assert np.isnan(values[:, [0, 2]]).all()


def test_the_controls_guess_for_every_true_class_and_paint_the_best_predicted_one():
    boxes = boxes_of([(0, 0, (0, 0, 30, 20), False), (0, 1, (8, 4, 22, 16), False)])
    dataset, found = table([[1, 1]], "train"), [painted([])]
    values = scored(dataset, boxes, found)
    assert list(values) == ["ours", "centre", "whole_image"]
    assert [one[1:, 1].tolist() for one in values.values()] == [[0, 0], [100, 100], [100, 0]]
    test, pixels = replace(dataset, splits=np.array(["test"])), [np.ones((240, 240), int)]
    values = scored(test, None, found, pixels, np.array([[0.5, 2]]))
    assert values["centre"][2, 0] == pytest.approx(50, abs=0.2)
    assert values["whole_image"][2, 0] == 100
    assert scored(test, None, found, pixels, np.array([[0.5, -2]]))["whole_image"][2, 0] == 0


def test_cam_by_hand():
    tokens = np.array([[[6, 0], [4, 0], [2, 0], [-4, 0]]], np.float16)  # the mean has norm 2
    weights, biases = np.array([[1.0, 0], [9, 9], [0, 1]]), np.array([-1.0, 0, -1])
    found = class_activation(tokens, weights, biases, np.array([True, False, True]))
    assert found.classes.tolist() == [0, 2]
    np.testing.assert_allclose(found.maps[:, 0], [[CAM_THRESHOLD] * 4, [1, 0.5, 0, 0], [0] * 4])


@pytest.mark.parametrize("origin", ["voc2007", "user"])
def test_the_tables_hold_what_can_be_scored(tmp_path, origin):
    objects, found, labels = scenes(0, n=8)
    pixels = [np.tile([-1, 0, 1], (2, 1))] * 8
    paths = {"csv": tmp_path / "a.csv", "markdown": tmp_path / "a.md"}

    def written(*shards):
        write_segmentation(shards, "<b>", CLASSES.tolist(), origin, **paths)
        rows = [row for row in read_csv(paths["csv"]) if row["method"] == "ours"]
        return rows, paths["markdown"].read_text("utf-8")

    rows, text = written(*shards_of(table(labels, "test"), None, found, pixels))
    assert [row["class"] for row in rows] == ["", *CLASSES]
    assert f"| ours | {np.mean([float(row['iou']) for row in rows]):.1f} | – | – |" in text
    assert ("| ToCo | VOC 2012 val | 71.1 |" in text) == (origin == "voc2007")

    parts = (shards_of(table(labels, split), boxes_of(objects), found) for split in ("val", "test"))
    rows, text = written(*map(next, parts))
    assert [row["class"] for row in rows] == [*CLASSES]
    means = [np.mean([float(row[key]) for row in rows]) for key in ("corloc", "detection_ap_voc07")]
    assert "| ours | – | {:.1f} | {:.1f} |".format(*means) in text

    for shards in ([], shards_of(table(labels, "test"), None, found)):
        rows, text = written(*shards)
        assert not rows and "no true masks or boxes, so" in text and "ToCo" not in text
