import pickle
import struct
import zlib
from io import BytesIO
from pathlib import Path
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pictures import picture, write_pictures
from PIL import Image, PngImagePlugin

from regionsvm.data.images import ImageError, decode, from_memory, read_image, upright_shape
from regionsvm.data.walk import RESULTS_MARKER, find_images
from regionsvm.errors import UserError

MINI = Path(__file__).parents[2] / "shared/data/voc2007-mini/VOC2007"
CLEAN = np.array(picture("clean", (96, 64)))
GREY = CLEAN[..., 0]
DEEP = CLEAN.astype(np.uint16)


def error(first, second):
    return np.abs(first.astype(int) - second).mean()


def from_tiff(samples, max_side=500, **options):
    tifffile.imwrite(file := BytesIO(), samples, **options)
    return decode(file.getvalue(), Path("a.tif"), max_side)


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


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pnm", ".jp2"])
@pytest.mark.parametrize("factor", [1, 16, 257])
@pytest.mark.parametrize("clean", [GREY, CLEAN, CLEAN // 4], ids=["grey", "colour", "dark"])
def test_a_picture_saved_with_more_bits_keeps_its_pixels(tmp_path, suffix, factor, clean):
    samples = np.atleast_3d(clean)[..., ::-1].astype(np.uint16) * factor
    lossless = [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000] * (suffix == ".jp2")
    cv2.imwrite(path := tmp_path / f"a{suffix}", samples, lossless)
    assert error(read_image(path), np.atleast_3d(clean)) == 0


@pytest.mark.parametrize(
    ("samples", "options"),
    [
        (CLEAN / 255, {"photometric": "rgb"}),
        (np.float32(CLEAN / 255), {"photometric": "rgb", "compression": "lzw", "predictor": True}),
        (np.float16(CLEAN), {"photometric": "minisblack", "planarconfig": "contig"}),
        (np.int32(CLEAN).transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}),
        (DEEP * 16, {"photometric": "rgb", "bitspersample": 12}),
        (DEEP * 257, {"byteorder": ">", "bigtiff": True, "tile": (16, 16), "compression": "zstd"}),
        (np.dstack([DEEP * 16, np.full_like(GREY, 4095, np.uint16)]), {"photometric": "rgb"}),
        (DEEP[::-1, ::-1] * 257, {"extratags": [(274, "H", 1, 3)]}),
    ],
)
def test_every_kind_of_deep_tiff(samples, options):
    np.testing.assert_array_equal(from_tiff(samples, **options), CLEAN)


@pytest.mark.parametrize("samples", [255 - GREY, (255 - DEEP[..., 0]) * 257, 1 - GREY / 255])
def test_white_may_be_zero(samples):
    np.testing.assert_array_equal(from_tiff(samples, photometric="miniswhite")[..., 0], GREY)


@pytest.mark.parametrize("where", [np.s_[9, 9], np.s_[20:26, 30:36], np.s_[:, 40], np.s_[:, :50]])
@pytest.mark.parametrize(
    ("samples", "outlier"),
    [
        (DEEP[..., 0], 65535),
        (DEEP[..., 0] * 2 + 7900, 0),
        (DEEP[..., 0] * 2 + 7900, 41234),
        (np.int16(GREY) - 300, -32768),
        (np.float32(GREY / 200 + 290), np.nan),
        (np.float32(GREY / 200 + 290), -3.4e38),
        (GREY * 1e-9, np.inf),
        (GREY / 255, -9999),
    ],
)
def test_outliers_and_borders_leave_the_rest_of_a_picture(samples, outlier, where):
    spoilt, rest = samples.copy(), np.ones(GREY.shape, bool)
    spoilt[where], rest[where] = outlier, False
    clean, image = from_tiff(samples)[rest, 0], from_tiff(spoilt)[rest, 0]
    assert np.corrcoef(image, GREY[rest])[0, 1] > 0.999
    assert len(np.unique(image)) > 150
    assert error(image, clean) == 0


def test_the_no_data_tag_is_black_and_has_no_say():
    samples = DEEP[..., 0] * 2 + 7900
    clean, samples[10:-10, 10:50] = from_tiff(samples), 12345
    clean[10:-10, 10:50] = 0
    np.testing.assert_array_equal(from_tiff(samples, extratags=[(42113, "s", 0, "12345")]), clean)


def test_levels_map_deep_images_only():
    samples = np.array([[np.nan, 0, 1000, 1250, 1500, 2000, 1e308]])
    assert from_memory(samples, 9, (1000, 2000))[0, :, 0].tolist() == [0, 0, 0, 64, 128, 255, 255]
    np.testing.assert_array_equal(from_memory(CLEAN, 500, (1000, 2000)), CLEAN)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(arrays(st.sampled_from(["u2", "i8", "f4", "f8"]), array_shapes(min_dims=2, max_dims=2)))
@pytest.mark.filterwarnings("error")
def test_any_samples_keep_their_order(samples):
    known = ~np.isnan(samples)
    pixels = from_memory(samples, 500)[known, 0][np.argsort(samples[known])]
    assert (np.diff(pixels.astype(int)) >= 0).all()


@pytest.mark.parametrize(
    "array", [GREY > 99, GREY, CLEAN, np.dstack([CLEAN, GREY]), DEEP + 900, CLEAN / 7, GREY / 7]
)
def test_an_image_in_memory_equals_its_file(array):
    expected = from_tiff(array, 40, photometric="rgb" if array.ndim == 3 else "minisblack")
    np.testing.assert_array_equal(from_memory(array, 40), expected)
    if array.ndim == 2 or array.dtype == np.uint8:
        np.testing.assert_array_equal(from_memory(Image.fromarray(array), 40), expected)


@pytest.mark.parametrize("array", [CLEAN.T, CLEAN[None], GREY[:0], GREY[0], GREY.astype(str)])
def test_other_arrays_are_refused(array):
    with pytest.raises(ImageError, match="an array must"):
        from_memory(array, 40)


@pytest.mark.parametrize("main", [CLEAN, DEEP * 257])
def test_a_tiff_may_hold_thumbnails_but_only_one_picture(tmp_path, main):
    def write(*pages):
        with tifffile.TiffWriter(tmp_path / "a.tif") as file:
            for samples, reduced in pages:
                file.write(samples, subfiletype=reduced)
        return tmp_path / "a.tif"

    path = write((CLEAN[:9, :9], 1), (main, 0), (main[::2, ::2], 0))
    np.testing.assert_array_equal(read_image(path), CLEAN)
    for other in main, main[:20]:
        with pytest.raises(ImageError, match="multi-page TIFF with 2 pages"):
            read_image(write((main, 0), (other, 0)))


def test_a_multispectral_tiff_is_refused_by_name():
    with pytest.raises(ImageError, match="6 bands"):
        from_tiff(np.dstack([DEEP, DEEP]), photometric="minisblack", planarconfig="contig")


def test_a_phones_second_picture_is_ignored(tmp_path):
    others = [picture("depth")]
    Image.fromarray(CLEAN).save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=others)
    assert error(read_image(tmp_path / "a.jpg"), CLEAN) < 10


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 1}])
def test_a_jpeg_may_lack_its_end_marker_and_nothing_else(options):
    picture("clean", (32, 24)).save(file := BytesIO(), "JPEG", **options)
    content, path = file.getvalue(), Path("a.jpg")
    for cut in 1, 2:
        np.testing.assert_array_equal(decode(content[:-cut], path, 99), decode(content, path, 99))
    for length in range(len(content) - 2):
        with pytest.raises(ImageError):
            decode(content[:length], path, 99)


@pytest.mark.parametrize("kind", ["text", "profile"])
def test_long_metadata_costs_a_png_neither_pixels_nor_orientation(tmp_path, kind):
    text, exif = PngImagePlugin.PngInfo(), Image.Exif()
    text.add_itxt("history", "step" * 300_000, zip=True)
    exif[274] = 3
    options = {"pnginfo": text} if kind == "text" else {"icc_profile": bytes(1_200_000)}
    Image.fromarray(CLEAN).save(tmp_path / "a.png", exif=exif, **options)
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), CLEAN[::-1, ::-1])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_pillows_limit_is_neither_changed_nor_applied(tmp_path, monkeypatch, suffix):
    assert Image.MAX_IMAGE_PIXELS < 100_000_000
    Image.fromarray(CLEAN).save(path := tmp_path / f"a{suffix}")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert read_image(path).shape == CLEAN.shape
    assert Image.MAX_IMAGE_PIXELS == 10


def test_running_out_of_memory_names_the_image(tmp_path, monkeypatch):
    Image.fromarray(CLEAN).save(tmp_path / "a.png")
    monkeypatch.setattr(Image.core, "new", Mock(side_effect=MemoryError))
    with pytest.raises(ImageError, match=r"a\.png: too large"):
        read_image(tmp_path / "a.png")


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
