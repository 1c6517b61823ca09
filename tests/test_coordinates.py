"""The positions of instances travel with their bags."""

import numpy as np
import pytest

from regionsvm.bags import Bags
from regionsvm.encoder import Encoder
from regionsvm.records import Records


def test_coordinates_are_indexed_like_the_features():
    bags = Bags.from_list([[[1], [2]], [[3]]], coordinates=[[[0, 1], [2, 3]], [[4, 5]]])
    view = bags[[1, 0]]
    assert view.coordinates.dtype == np.float32
    assert view.coordinates[view.rows].tolist() == [[4, 5], [0, 1], [2, 3]]
    assert Bags.from_list([[[1]]]).coordinates is None


@pytest.mark.parametrize("wrong", [[], [[[0, 0]]], [[[0], [0]]], [[[0, 0], [0, np.nan]]]])
def test_each_instance_needs_a_finite_position(wrong):
    with pytest.raises(ValueError, match="coordinates"):
        Bags.from_list([[[1], [2]]], coordinates=wrong)


def test_a_region_lies_at_its_centre_as_a_share_of_the_image(tmp_path):
    settings = {
        "regions": {"kind": "grid", "rows": 1, "columns": 2},
        "descriptor": {"kind": "dense_sift"},
        "coder": {"kind": "mean"},
        "normalisation": {"kind": "linear"},
        "storage": "dense",
        "seed": 0,
    }
    record = Encoder(settings, {}).encode(np.zeros((48, 80, 3), np.uint8))
    Records.write(tmp_path / "bags", [record, record])
    for records in Records.of([record, record]), Records.read(tmp_path / "bags"):
        assert records.bags().coordinates.tolist() == [[0.25, 0.5], [0.75, 0.5]] * 2
