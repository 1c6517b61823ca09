"""Image files as upright RGB pixels at a working size."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from regionsvm.data.dataset import Levels
from regionsvm.errors import UserError

MAX_PIXELS = 250_000_000
MAX_BYTES = 2 << 30

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF", "JPEG2000")
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Pillow's own limit lies below the 200 megapixels that telephones now take.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


class ImageError(UserError):
    """A file that gives no pixels. `cause` is the message without the file's name."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


def read_image(path: Path, max_side: int = 500, levels: Levels | None = None) -> np.ndarray:
    """Upright RGB uint8 (h, w, 3), scaled down so that no side exceeds `max_side`."""
    return decode(read_bytes(path), path, max_side, levels)


def from_memory(
    image: Image.Image | np.ndarray, max_side: int, levels: Levels | None = None
) -> np.ndarray:
    """As `read_image`, for a PIL image or an array."""
    file = BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(file, "TIFF")
    return decode(file.getvalue(), Path("image"), max_side, levels)


def read_bytes(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise ImageError(path, "not a file" if path.exists() else "no such file")
        if path.stat().st_size > MAX_BYTES:
            raise ImageError(path, f"larger than the limit of {MAX_BYTES >> 30} GB a file")
        return path.read_bytes()
    except OSError as error:
        raise ImageError(path, f"cannot be read ({error.strerror})") from error


def decode(content: bytes, path: Path, max_side: int, levels: Levels | None = None) -> np.ndarray:
    """As `read_image`, from the bytes of the file. `path` serves only for messages."""
    return decode_with_shape(content, path, max_side)[0]


def decode_with_shape(
    content: bytes, path: Path, max_side: int
) -> tuple[np.ndarray, tuple[int, int]]:
    """`decode` and `upright_shape` in one pass."""
    with _opened(content, path) as stored:
        shape = _upright_shape(stored)
        scale = min(1.0, max_side / max(stored.size))
        size = max(1, round(stored.width * scale)), max(1, round(stored.height * scale))
        reduced = stored.draft(None, size)  # a JPEG decodes at 1/2, 1/4 or 1/8 of its size
        stored.load()
        image = _as_rgb(stored)
        if image.size != size:
            box = reduced[1] if reduced else None
            image = image.resize(size, Image.Resampling.BICUBIC, box, reducing_gap=3.0)
        if (orientation := _orientation(stored)) in _TO_UPRIGHT:
            image = image.transpose(_TO_UPRIGHT[orientation])
        return np.array(image), shape


def upright_shape(content: bytes, path: Path) -> tuple[int, int]:
    """Height and width of the upright image at full size."""
    with _opened(content, path) as stored:
        return _upright_shape(stored)


def _upright_shape(stored: Image.Image) -> tuple[int, int]:
    on_its_side = _orientation(stored) in (5, 6, 7, 8)
    return stored.size if on_its_side else (stored.height, stored.width)


@contextmanager
def _opened(content: bytes, path: Path) -> Iterator[Image.Image]:
    too_large = f"more than the limit of {MAX_PIXELS // 10**6} megapixels"
    try:
        with Image.open(BytesIO(content), formats=_FORMATS) as stored:
            if stored.width * stored.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield stored
    except Image.DecompressionBombError as error:
        raise ImageError(path, too_large) from error
    except UnidentifiedImageError as error:
        unknown = "damaged, or in a format that cannot be read: convert it to JPEG or PNG"
        raise ImageError(path, unknown if content else "the file is empty") from error
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise many types
        raise ImageError(path, f"truncated or damaged ({error})") from error


def _orientation(stored: Image.Image) -> int:
    if stored.format == "TIFF":  # Pillow turns these itself
        return 1
    try:
        return stored.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, struct.error):  # damaged metadata beside sound pixels
        return 1


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(_eight_bits(np.asarray(image)))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _eight_bits(grey: np.ndarray) -> np.ndarray:
    if grey.dtype.kind != "f" and grey.min() >= 0 and grey.max() < 1 << 16:
        # Many sensors store 8 or 12 bits in 16, which would otherwise come out almost black.
        depth = next(bits for bits in (8, 12, 16) if grey.max() < 1 << bits)
        return (grey >> (depth - 8)).astype(np.uint8)
    grey = np.nan_to_num(grey.astype(np.float32), posinf=0, neginf=0)
    return np.rint((grey - grey.min()) / (np.ptp(grey) or 1) * 255).astype(np.uint8)
