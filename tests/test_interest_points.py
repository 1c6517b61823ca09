import cv2
import numpy as np
import pytest

from regionsvm.errors import UserError
from regionsvm.features.interest_points import Kaze, Surf
from regionsvm.parts import checked

pytestmark = pytest.mark.parametrize("kind", [Surf, Kaze])


def texture(height, width):
    noise = np.random.default_rng(0).integers(0, 256, (height // 4 + 1, width // 4 + 1, 3), "u1")
    return cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)


@pytest.mark.parametrize("contrast", [200, -200])
def test_the_strongest_point_is_a_planted_blob(kind, contrast):
    y, x = np.mgrid[:200, :320]
    blob = contrast * np.exp(-((x - 230) ** 2 + (y - 70) ** 2) / (2 * 3.5**2))
    image = np.dstack([(128 - contrast / 2 + blob).astype(np.uint8)] * 3)
    assert kind().describe(image).points[0] * (320, 200) == pytest.approx((230.5, 70.5), abs=1)


def test_the_limit_keeps_the_strongest_unit_descriptors(kind):
    image = texture(150, 200)
    few, many = kind(max_points=40).describe(image), kind().describe(image)
    kept = len(few.points)
    assert 0 < kept <= 40 < len(many.points)
    np.testing.assert_array_equal(few.points, many.points[:kept])
    np.testing.assert_array_equal(few.descriptors, many.descriptors[:kept])
    np.testing.assert_allclose(np.linalg.norm(many.descriptors, axis=1), 1, atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (500, 3), (16, 16), (16, 500), (90, 120)])
def test_blank_and_thin_images_keep_the_format(kind, shape):
    assert kind().describe(np.full((*shape, 3), 77, np.uint8)).descriptors.shape == (0, 64)
    patches = kind().describe(texture(*shape))
    assert patches.descriptors.shape == (len(patches.points), 64)
    assert patches.descriptors.dtype == patches.points.dtype == np.float32
    assert np.isfinite(patches.descriptors).all()


def test_bad_settings_are_refused(kind):
    with pytest.raises(UserError, match="max_points"):
        checked(kind, {"max_points": 0})
