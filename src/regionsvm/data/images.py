"""Images as upright 8-bit RGB pixels at a working size, whatever their format and depth."""

import re
import struct
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageFile

from regionsvm.data.dataset import Levels
from regionsvm.data.levels import Spread, full_scale, measure, own_levels, to_eight_bits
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
_TOO_LARGE = f"more than the limit of {MAX_PIXELS // 10**6} megapixels"
_PILLOWS_LIMIT = threading.Lock()


class ImageError(UserError):
    """An image that gives no pixels. `cause` is the message without the file's name."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


class FormatError(Exception):
    """The cause of an ImageError, raised where the file's name is not known."""


class Turn(NamedTuple):
    """The steps that make a stored picture upright, in this order."""

    swap_axes: bool = False
    mirror_x: bool = False
    mirror_y: bool = False

    @classmethod
    def of(cls, orientation: int) -> Turn:
        """The turn that an EXIF orientation stands for."""
        return cls(*(orientation in its for its in ((5, 6, 7, 8), (2, 3, 6, 7), (3, 4, 7, 8))))

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        pixels = pixels.swapaxes(0, 1) if self.swap_axes else pixels
        return pixels[:: -1 if self.mirror_y else 1, :: -1 if self.mirror_x else 1]


class Stored(NamedTuple):
    """A picture as it is stored.

    A deep picture is an array (h, w, channels) of grey or RGB, which alpha may follow. Any other
    is a PIL image, whose pixels may not be loaded yet.
    """

    picture: Image.Image | np.ndarray
    orientation: int = 1

    def upright_shape(self) -> tuple[int, int]:
        picture = self.picture
        height, width = picture.shape[:2] if isinstance(picture, np.ndarray) else picture.size[::-1]
        return (width, height) if Turn.of(self.orientation).swap_axes else (height, width)


class Decoded(NamedTuple):
    """`shape` is upright and at full size. `spread` is that of a deep image without levels."""

    pixels: np.ndarray
    shape: tuple[int, int]
    spread: Spread | None
    floating: bool


def read_image(path: Path, max_side: int = 500, levels: Levels | None = None) -> np.ndarray:
    """Upright RGB uint8 (h, w, 3), scaled down so that no side exceeds `max_side`.

    `levels` are the values that become black and white in an image of more than 8 bits per
    sample. Without them, such an image is stretched by itself.
    """
    return decode(read_bytes(path), path, max_side, levels)


def read_bytes(path: Path) -> bytes:
    with _naming(path):
        try:
            if not path.is_file():
                raise FormatError("not a file" if path.exists() else "no such file")
            if path.stat().st_size > MAX_BYTES:
                raise FormatError(f"larger than the limit of {MAX_BYTES >> 30} GB per file")
            return path.read_bytes()
        except OSError as error:
            raise FormatError(f"cannot be read ({error.strerror})") from error


def decode(content: bytes, path: Path, max_side: int, levels: Levels | None = None) -> np.ndarray:
    """As `read_image`, from the bytes of the file. `path` serves only for messages."""
    return examine(content, path, max_side, levels).pixels


def decode_with_shape(
    content: bytes, path: Path, max_side: int, levels: Levels | None = None
) -> tuple[np.ndarray, tuple[int, int]]:
    """As `decode`, with the height and width of the upright image at full size."""
    return examine(content, path, max_side, levels)[:2]


def examine(content: bytes, path: Path, max_side: int, levels: Levels | None = None) -> Decoded:
    """As `decode`, with all that is learned on the way."""
    return _from_file(content, path, lambda stored: _decoded(stored, max_side, levels))


def from_memory(
    image: Image.Image | np.ndarray, max_side: int, levels: Levels | None = None
) -> np.ndarray:
    """As `read_image` of a lossless file, for a PIL image or an array of grey, RGB or RGBA."""
    with _naming(Path("image")):
        if isinstance(image, Image.Image):
            image.load()  # Once it is loaded, reading it small cannot shrink the caller's image.
            return _decoded(from_pillow(image), max_side, levels).pixels
        return _decoded(_from_array(np.asarray(image)), max_side, levels).pixels


def upright_shape(content: bytes, path: Path) -> tuple[int, int]:
    """The height and width of the upright image. For a JPEG, this parses only the header."""
    return _from_file(content, path, Stored.upright_shape)


def read_turn(path: Path) -> Turn:
    return _from_file(read_bytes(path), path, lambda stored: Turn.of(stored.orientation))


def from_pillow(image: Image.Image) -> Stored:
    deep = image.mode.startswith(("I", "F"))
    return Stored(np.asarray(image)[..., None] if deep else image, _orientation(image))


def _from_file[T](content: bytes, path: Path, read: Callable[[Stored], T]) -> T:
    with _naming(path):
        try:
            return read(_open(content))
        except OSError, ValueError:
            if not (repaired := _repaired(content)):
                raise
        return read(_open(repaired))


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Turn any failure to read an image into an ImageError."""
    try:
        yield
    except FormatError as error:
        raise ImageError(path, str(error)) from error
    except (MemoryError, Image.DecompressionBombError) as error:
        raise ImageError(path, "too large to decode in memory: scale it down") from error
    except Exception as error:  # The decoders raise many types.
        raise ImageError(path, f"truncated or damaged ({error})") from error


def _from_array(array: np.ndarray) -> Stored:
    samples = array[..., None] if array.ndim == 2 else array
    if samples.ndim != 3 or samples.shape[2] > 4 or not 0 < samples[..., :1].size <= MAX_PIXELS:
        raise FormatError(
            "an array must have the shape (height, width) or (height, width, 1 to 4 channels) "
            f"and at most {MAX_PIXELS // 10**6} megapixels, but its shape is {array.shape}"
        )
    if samples.dtype.kind not in "buif":
        raise FormatError(f"an array must hold real numbers, but it holds {array.dtype}")
    if samples.dtype == bool:
        samples = samples * np.uint8(255)
    return Stored(_as_pillow(samples) if samples.dtype == np.uint8 else samples)


def _decoded(stored: Stored, max_side: int, levels: Levels | None) -> Decoded:
    image, shape, spread, floating = stored.picture, stored.upright_shape(), None, False
    if isinstance(image, np.ndarray):
        floating, colours = image.dtype.kind == "f", 3 if image.shape[2] > 2 else 1
        colour, alpha = image[..., :colours], image[..., colours:]
        if levels is None:
            levels = own_levels(colour, spread := measure(colour))
        opaque = float(np.fmax.reduce(alpha, axis=None, initial=0))
        alpha = to_eight_bits(alpha, (0, full_scale(opaque) or opaque))
        image = _as_pillow(np.dstack([to_eight_bits(colour, levels), alpha]))
    scale = min(1.0, max_side / max(shape))
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    reduced = image.draft(None, size)  # A JPEG can be decoded at 1/2, 1/4 or 1/8 of its size.
    image.load()
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    image = image if image.mode == "RGB" else image.convert("RGB")
    if image.size != size:
        box = reduced[1] if reduced else None
        image = image.resize(size, Image.Resampling.BICUBIC, box, reducing_gap=3.0)
    pixels = Turn.of(stored.orientation).apply(np.asarray(image)).copy()
    return Decoded(pixels, shape, spread, floating)


def _as_pillow(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _open(content: bytes) -> Stored:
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


def _open_with_pillow(content: bytes, page: int = 0) -> ImageFile.ImageFile:
    """As `Image.open`, but with our limit on pixels.

    Pillow's limit is below the 200 megapixels of today's phones. It belongs to the program that
    imports us, so we change it only while the header is read.
    """
    quiet = warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning)
    with _PILLOWS_LIMIT, quiet:
        theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
        try:
            image = Image.open(BytesIO(content), formats=_FORMATS)
            if page:
                image.seek(page)
        except Image.UnidentifiedImageError as error:
            raise FormatError(_UNKNOWN if content else "the file is empty") from error
        except Image.DecompressionBombError as error:
            raise FormatError(_TOO_LARGE) from error
        finally:
            Image.MAX_IMAGE_PIXELS = theirs
    _check_size(*image.size)
    return image


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise FormatError(_TOO_LARGE)


def _orientation(image: Image.Image) -> int:
    if image.format == "TIFF":  # Pillow turns these itself.
        return 1
    try:
        return image.getexif().get(ExifTags.Base.Orientation, 1)
    except SyntaxError, ValueError, struct.error:  # The pixels may be sound all the same.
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
    image = _open_with_pillow(content, page.index)
    image.load()
    return from_pillow(image)


def _main_page(tiff: TiffFile) -> TiffPage:
    """The one picture of a TIFF, beside which it may hold masks, thumbnails and a pyramid."""
    pages = [page.aspage() for page in tiff.pages]
    if not pages:
        raise FormatError(_UNKNOWN)
    main = max(pages, key=lambda page: (not page.is_mask, page.imagewidth * page.imagelength))
    if main.is_reduced and main.subifds:  # This is the preview of a camera's raw file.
        raise FormatError(_UNKNOWN)

    def is_auxiliary(page: TiffPage) -> bool:
        # Not every program marks its reduced pages, so their shape counts too.
        scale = page.imagewidth / main.imagewidth
        shrunk = scale < 0.55 and abs(page.imagelength - scale * main.imagelength) <= 2
        return page.is_reduced or page.is_mask or shrunk

    count = main.imagedepth + sum(page is not main and not is_auxiliary(page) for page in pages)
    if (count := max(count, (tiff.imagej_metadata or {}).get("images", 1))) > 1:
        raise FormatError(f"a multi-page TIFF with {count:,} pages: save one file for each page")
    return main


def _tiff_samples(page: TiffPage) -> np.ndarray:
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


def _repaired(content: bytes) -> bytes | None:
    """The same picture in a file that Pillow accepts, if only its wrapping was at fault."""
    if content.startswith(_JPEG_START) and _has_all_scans(body := content.removesuffix(b"\xff")):
        return body + _JPEG_END
    if not content.startswith(_PNG_SIGNATURE):
        return None
    # Pillow refuses text and colour profiles above 1 MB, and we need neither.
    chunks, start = [_PNG_SIGNATURE], len(_PNG_SIGNATURE)
    while start + 8 <= len(content):
        length, kind = struct.unpack_from(">I4s", content, start)
        if kind not in _PNG_METADATA:
            chunks.append(content[start : start + length + 12])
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
