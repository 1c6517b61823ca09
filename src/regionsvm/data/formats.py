"""What is particular to each image format: opening it, its deep samples and its usual flaws."""

import re
import struct
from io import BytesIO
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageFile

from regionsvm.errors import UserError

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

MAX_PIXELS = 250_000_000
MAX_BYTES = 2 << 30

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF", "JPEG2000")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_METADATA = (b"tEXt", b"zTXt", b"iTXt", b"iCCP")
_JPEG_START, _JPEG_SCAN, _JPEG_END = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"
_UNKNOWN = "damaged, or in a format that cannot be read: convert it to JPEG or PNG"


class FormatError(UserError):
    """Bytes that give no picture. The message is the cause, without the file's name."""


class Stored(NamedTuple):
    """A picture as it is stored, and the EXIF orientation that says how to turn it upright.

    A deep picture is an array (h, w, channels) of grey or RGB, which alpha may follow. Any other
    is a PIL image, whose pixels may not be loaded yet.
    """

    picture: Image.Image | np.ndarray
    orientation: int = 1


def open_picture(content: bytes) -> Stored:
    if content.startswith(_TIFF_SIGNATURES):
        return _open_tiff(content)
    image = _open_with_pillow(content)
    if not _has_deep_colour(image, content):
        return from_pillow(image)
    import cv2

    image.load()  # Pillow keeps only 8 bits of these, but it names the damage that OpenCV prints.
    samples = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if samples is None:
        raise FormatError(_UNKNOWN)
    return Stored(samples[..., [2, 1, 0, 3][: samples.shape[2]]], _orientation(image))


def from_pillow(image: Image.Image) -> Stored:
    deep = image.mode.startswith(("I", "F"))
    return Stored(np.asarray(image)[..., None] if deep else image, _orientation(image))


def repaired(content: bytes) -> bytes | None:
    """The same picture in a file that Pillow accepts, if only its wrapping was at fault."""
    if content.startswith(_PNG_SIGNATURE):
        return _without_metadata(content)
    if content.startswith(_JPEG_START) and _has_all_scans(body := content.removesuffix(b"\xff")):
        return body + _JPEG_END
    return None


def _open_with_pillow(content: bytes) -> ImageFile.ImageFile:
    """As `Image.open`, but with our limit on pixels.

    Pillow's limit is below the 200 megapixels of today's phones, and it belongs to the program
    that imports us.
    """
    Image.preinit()
    for name in _FORMATS:
        if name not in Image.OPEN:
            Image.init()
        factory, accepts = Image.OPEN.get(name, (None, None))
        if factory and accepts and accepts(content[:16]) is True:
            try:
                image = factory(BytesIO(content), "")
            except SyntaxError as error:
                raise FormatError(_UNKNOWN) from error
            _check_size(*image.size)
            return image
    raise FormatError(_UNKNOWN if content else "the file is empty")


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise FormatError(f"more than the limit of {MAX_PIXELS // 10**6} megapixels")


def _orientation(image: Image.Image) -> int:
    if image.format == "TIFF":  # Pillow turns these itself.
        return 1
    try:
        return image.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, struct.error):  # The pixels may be sound all the same.
        return 1


def _has_deep_colour(image: ImageFile.ImageFile, content: bytes) -> bool:
    """Pillow does not say how many bits it dropped, so this asks the header."""
    if image.mode not in ("RGB", "RGBA"):
        return False
    match image.format:
        case "PNG":
            return content[24] > 8
        case "PPM":  # A maximum other than 255 is the last argument of the decoder.
            return isinstance(options := image.tile[0][3], tuple) and options[-1] > 255
        case "JPEG2000":  # The SIZ segment gives the first component's depth, less one.
            return content[content.index(b"\xff\x4f\xff\x51") + 42] & 0x7F >= 8
    return False


def _open_tiff(content: bytes) -> Stored:
    from tifffile import PHOTOMETRIC, TiffFile

    with TiffFile(BytesIO(content)) as tiff:
        page = _main_page(tiff)
        _check_size(page.imagewidth, page.imagelength)
        plain = PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB
        if page.photometric in plain and np.max(page.bitspersample) > 8:
            return Stored(_tiff_samples(page), int(page.tags.valueof("Orientation", 1)))
    image = _open_with_pillow(content)
    image.seek(page.index)
    # Pillow would check its own limit if it had to allocate the pixels itself.
    image.im = Image.new(image.mode, (page.imagewidth, page.imagelength), None).im
    image.load()
    return from_pillow(image)


def _main_page(tiff: "TiffFile") -> "TiffPage":
    """The one picture of a TIFF, beside which it may hold masks, thumbnails and a pyramid."""
    pages = [page.aspage() for page in tiff.pages]
    if not pages:
        raise FormatError(_UNKNOWN)
    main = max(pages, key=lambda page: (not page.is_mask, page.imagewidth * page.imagelength))
    if main.is_reduced and main.subifds:  # This is the preview of a camera's raw file.
        raise FormatError(_UNKNOWN)

    def is_auxiliary(page: "TiffPage") -> bool:
        # Not every program marks its reduced pages, so their shape counts too.
        scale = page.imagewidth / main.imagewidth
        shrunk = scale < 0.55 and abs(page.imagelength - scale * main.imagelength) <= 2
        return page.is_reduced or page.is_mask or shrunk

    count = main.imagedepth + sum(page is not main and not is_auxiliary(page) for page in pages)
    if (count := max(count, (tiff.imagej_metadata or {}).get("images", 1))) > 1:
        raise FormatError(f"a multi-page TIFF with {count:,} pages: save one file for each page")
    return main


def _tiff_samples(page: "TiffPage") -> np.ndarray:
    from tifffile import EXTRASAMPLE, PHOTOMETRIC

    bands, rgb = page.samplesperpixel, page.photometric == PHOTOMETRIC.RGB
    # GIS programs store RGB as three bands of grey.
    colours = 3 if rgb or bands == 3 else 1
    alpha = bands == colours + 1 and EXTRASAMPLE.UNSPECIFIED not in page.extrasamples
    if bands > colours + alpha and not rgb:
        raise FormatError(f"a TIFF with {bands} bands: save one band, or three as RGB")
    if page.dtype is None or page.dtype.kind not in "uif":
        raise FormatError(_UNKNOWN)
    if page.nbytes > MAX_BYTES:
        raise FormatError(f"its samples exceed the limit of {MAX_BYTES >> 30} GB")
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    samples = np.moveaxis(planes, 0, -1).reshape(*planes.shape[1:3], bands)[..., : colours + alpha]
    if "GDAL_NODATA" in page.tags:
        samples = np.where(samples == page.nodata, np.float32("nan"), samples)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        white = {"u": 2**page.bitspersample - 1, "i": -1, "f": 1}[page.dtype.kind]
        samples[..., :colours] = white - samples[..., :colours]
    return samples


def _without_metadata(png: bytes) -> bytes:
    """Pillow refuses text and colour profiles above 1 MB, and we need neither."""
    chunks, start = [_PNG_SIGNATURE], len(_PNG_SIGNATURE)
    while start + 8 <= len(png):
        length, kind = struct.unpack_from(">I4s", png, start)
        if kind not in _PNG_METADATA:
            chunks.append(png[start : start + length + 12])
        start += length + 12
    return b"".join(chunks)


def _has_all_scans(jpeg: bytes) -> bool:
    """Whether a JPEG without an end marker still holds every pixel."""
    if jpeg.endswith(bytes(64)):  # An interrupted copy can leave zeros in place of the rest.
        return False
    image = _open_with_pillow(jpeg)
    first = jpeg.rindex(_JPEG_SCAN, 0, image.fp.tell())  # type: ignore[union-attr]
    # The scans must give the last bit of all 64 coefficients of each component.
    finished = 0
    for scan in re.compile(_JPEG_SCAN + b"..(.)", re.DOTALL).finditer(jpeg, first):
        components = ord(scan[1])
        low, high, bits = jpeg[scan.end() + 2 * components :][:3].ljust(3, b"\xff")
        finished += components * (high - low + 1) * (bits & 0x0F == 0)
    if finished != 64 * len(image.getbands()):
        return False
    # The decoder makes up whatever the last scan lacks. If it lacks nothing, then the picture
    # is the same whichever bytes follow.
    noise = np.random.default_rng(0).integers(0, 0xFF, (4, 256), np.uint8)
    restarts = b"".join(bytes([0xFF, 0xD0 + number, *noise[0]]) for number in range(8))
    endings = b"", restarts, *map(bytes, noise)
    return len({hash(_open_with_pillow(jpeg + end + _JPEG_END).tobytes()) for end in endings}) == 1
