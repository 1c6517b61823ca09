from pathlib import Path

import numpy as np
import pytest

from regionsvm.data.dataset import Boxes, Dataset
from regionsvm.data.truth import BACKGROUND, VOID
from regionsvm.evaluation.localisation import localise
from regionsvm.models.base import Prediction
from regionsvm.regions.geometry import Partition, Windows

QUARTERS = Partition(np.arange(4, dtype=np.int16).reshape(2, 2))
TOP_LEFT = [0, 0, 0.5, 0.5]


def scored(images, shape=(200, 400), geometry=QUARTERS, pixels=None):
    """Localise one class. An image is (label, boxes, strongest region, figure regions)."""
    n, names = len(images), np.arange(len(images)).astype(str)
    labels, corners, strongest, figures = zip(*images, strict=True)
    labels, shapes = np.array(labels)[:, None], np.tile(shape, (n, 1))
    dataset = Dataset(
        Path(), "user", np.array(["cat"]), names, names, names, shapes, names, np.zeros(n), labels
    )
    owners = np.repeat(names, [len(one) for one in corners])
    corners = np.reshape([box for one in corners for box in one], (-1, 4))
    boxes = Boxes(owners, np.full(len(owners), "cat"), corners, np.zeros(len(owners), bool))
    regions = np.arange(len(geometry))
    evidence = np.concatenate([regions == one for one in strongest]).astype(np.float32)
    figure = np.concatenate([np.isin(regions, one) for one in figures])
    predictions = {
        "whole": Prediction(np.zeros((n, 1))),
        "model": Prediction(np.zeros((n, 1)), evidence[:, None], figure[:, None]),
    }
    offsets = np.arange(n + 1) * len(geometry)
    results = localise(dataset, boxes, predictions, offsets, [geometry] * n, lambda row: pixels)
    return {model: values[0] for model, values in results.items()}


def test_means_cover_only_positives_with_boxes():
    results = scored(
        [
            (1, [TOP_LEFT], 0, [0, 1]),
            (1, [TOP_LEFT, [0, 0, 1, 0.5]], 3, [1, 3]),
            (1, [TOP_LEFT], 0, []),
            (1, [], 0, [0]),
            (0, [TOP_LEFT], 0, [0]),
            (-1, [], 0, [0]),
        ]
    )
    assert list(results) == ["model", "centre", "whole_image"]
    np.testing.assert_allclose(results["model"], [200 / 3, (50 + 100 / 3) / 3, np.nan, 100 / 3])


@pytest.mark.parametrize(
    ("across", "down", "hit"), [(14, 0, 100), (16, 0, 0), (0, 14, 100), (0, 16, 0), (11, 11, 0)]
)
def test_the_tolerance_is_a_distance_in_full_size_pixels(across, down, hit):
    box = [0.25 + across / 400, 0.25 + down / 200, 1, 1]
    assert scored([(1, [box], 0, [0])])["model"][0] == hit


def test_controls():
    results = scored([(1, [[0.25, 0.25, 0.75, 0.75]], 0, [0])])
    within_reach = 200 * 100 + 2 * 15 * (200 + 100) + np.pi * 15**2
    np.testing.assert_allclose(results["centre"], [100, 50, np.nan, 50], atol=0.2)
    np.testing.assert_allclose(
        results["whole_image"], [100 * within_reach / (200 * 400), 25, np.nan, 100], atol=0.2
    )


def test_windows_paint_their_union():
    windows = Windows(np.float32([TOP_LEFT, [0.25, 0, 0.75, 0.5], [0, 0, 1, 1]]))
    results = scored([(1, [TOP_LEFT], 0, [0, 1])], geometry=windows)
    np.testing.assert_allclose(results["model"], [100, 200 / 3, np.nan, 37.5])


def test_void_pixels_count_for_nothing():
    pixels = np.array([[0, VOID, BACKGROUND, BACKGROUND], [0, BACKGROUND, BACKGROUND, BACKGROUND]])
    assert scored([(1, [TOP_LEFT], 0, [0])], pixels=pixels)["model"][2] == 50


def test_a_box_smaller_than_a_cell_still_counts():
    assert scored([(1, [[0.9999, 0.9999, 1, 1]], 0, [])])["model"][1] == 0
