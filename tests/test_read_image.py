import pickle
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from pictures import picture, write_pictures
from PIL import Image

from regionsvm.data.images import ImageError, read_image, upright_shape
from regionsvm.data.walk import RESULTS_MARKER, find_images
from regionsvm.errors import UserError

MINI = Path(__file__).parents[2] / "shared/data/voc2007-mini/VOC2007"
CLEAN = np.array(picture("clean", (96, 64)))
GREY = CLEAN[..., 0]


def error(first, second):
    return np.abs(first.astype(int) - second).mean()


def opencv(path):
    return cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR_RGB)


@pytest.mark.skipif(not MINI.is_dir(), reason="needs the VOC sample")
def test_voc_pixels_equal_those_of_opencv():
    for path in sorted((MINI / "JPEGImages").iterdir())[:25]:
        np.testing.assert_array_equal(read_image(path), opencv(path))


@pytest.mark.parametrize(
    ("name", "mode", "tolerance"),
    [
        ("a.JPG", "RGB", 4),
        ("a.jpg", "CMYK", 4),
        ("a.tif", "CMYK", 0),
        ("a.png", "RGBA", 0),
        ("a.webp", "RGB", 6),
        ("a.avif", "RGB", 6),
        ("a.jp2", "RGB", 0),
        ("a.ppm", "RGB", 0),
        ("a.bmp", "RGB", 0),
        ("a.gif", "RGB", 9),
    ],
)
def test_formats_give_the_clean_picture(tmp_path, name, mode, tolerance):
    options = {} if name == "a.tif" else {"quality": 95}
    Image.fromarray(CLEAN).convert(mode).save(tmp_path / name, **options)
    image = read_image(tmp_path / name)
    assert image.dtype == np.uint8
    assert error(image, CLEAN) <= tolerance


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("factor", [1, 16, 257])
def test_deep_greyscale_keeps_its_contrast(tmp_path, suffix, factor):
    cv2.imwrite(path := tmp_path / f"a{suffix}", GREY.astype(np.uint16) * factor)
    np.testing.assert_array_equal(read_image(path), np.dstack([GREY] * 3))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_sixteen_bit_colour(tmp_path, suffix):
    cv2.imwrite(path := tmp_path / f"a{suffix}", CLEAN[..., ::-1].astype(np.uint16) * 257)
    np.testing.assert_array_equal(read_image(path), CLEAN)


def test_floats_are_stretched(tmp_path):
    Image.fromarray(np.array([[0.25, 0.3, 0.5]], np.float32)).save(tmp_path / "a.tif")
    assert read_image(tmp_path / "a.tif")[0, :, 0].tolist() == [0, 51, 255]


def test_what_is_transparent_is_white(tmp_path):
    Image.fromarray(np.uint8([[[9, 9, 9, 0], [9, 9, 9, 255]]])).save(tmp_path / "a.png")
    assert read_image(tmp_path / "a.png")[0, :, 0].tolist() == [255, 9]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_turns_the_image_as_opencv_turns_a_jpeg(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    for path in tmp_path / "peer.jpg", tmp_path / f"a{suffix}":
        Image.fromarray(CLEAN).save(path, exif=exif)
    expected = opencv(tmp_path / "peer.jpg")
    assert upright_shape(path.read_bytes(), path) == expected.shape[:2]
    assert error(read_image(path), expected) < 10
    halved = cv2.resize(expected, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    assert error(read_image(path, 48), halved) < 10


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
def test_damaged_metadata_does_not_cost_the_image(tmp_path, suffix):
    Image.fromarray(CLEAN).save(path := tmp_path / f"a{suffix}", exif=b"Exif\0\0II*\0\1")
    assert error(read_image(path), CLEAN) < 10


@pytest.mark.parametrize(
    ("size", "shape"), [((2403, 1601), (333, 500)), ((1, 1), (1, 1)), ((3000, 2), (1, 500))]
)
def test_images_are_scaled_down_and_never_up(tmp_path, size, shape):
    picture("large", size).save(tmp_path / "a.jpg", quality=95)
    image = read_image(tmp_path / "a.jpg")
    assert image.shape == (*shape, 3)
    assert error(image, np.array(picture("large", shape[::-1]))) < 6


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".bmp"])
@pytest.mark.parametrize("max_side", [12, 500])
def test_a_truncated_file_is_refused(tmp_path, suffix, max_side):
    Image.fromarray(CLEAN).save(path := tmp_path / f"a{suffix}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(UserError, match="truncated or damaged"):
        read_image(path, max_side)


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "no such file"), (b"", "is empty"), (b"<html>", "convert it")]
)
def test_the_cause_is_named(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "a.jpg").write_bytes(content)
    with pytest.raises(ImageError, match=rf"a\.jpg: .*{cause}") as raised:
        read_image(tmp_path / "a.jpg")
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [16_000, 100_000])
def test_the_pixel_limit_is_read_from_the_header(tmp_path, side):
    Image.new("L", (1, 1)).save(path := tmp_path / "a.png")
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    with pytest.raises(UserError, match="limit of 250 megapixels"):
        read_image(path)


def test_finding_images(tmp_path):
    root = tmp_path / "photos"
    write_pictures(root, ["b/2.PNG", "b/1.jpg", "a.jpg", ".cache/x.jpg", "b/._1.jpg", "out/x.png"])
    write_pictures(tmp_path, ["elsewhere/c.jpg"])
    for name in "Thumbs.db", "notes.txt", "phone.HEIC", f"out/{RESULTS_MARKER}":
        (root / name).touch()
    links = {"b/up": root, "b/top": tmp_path, "knot": root / "knot", "c": tmp_path / "elsewhere"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    found = [path.relative_to(root).as_posix() for path in find_images(root)]
    assert found == ["a.jpg", "b/1.jpg", "b/2.PNG", "c/c.jpg", "phone.HEIC"]
