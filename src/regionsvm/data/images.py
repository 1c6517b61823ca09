"""Images as upright 8-bit RGB pixels at a working size."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from PIL import Image

from regionsvm.data import formats
from regionsvm.data.dataset import Levels
from regionsvm.data.formats import MAX_BYTES, MAX_PIXELS, FormatError, Stored
from regionsvm.data.levels import Spread, full_scale, measure, own_levels, to_eight_bits
from regionsvm.errors import UserError

T = TypeVar("T")

_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class ImageError(UserError):
    """An image that gives no pixels. `cause` is the message without the file's name."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


class Preview(NamedTuple):
    """A small copy of an image, its full height and width, and the values of a deep image."""

    pixels: np.ndarray
    shape: tuple[int, int]
    spread: Spread | None = None
    floating: bool = False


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
    return decode_with_shape(content, path, max_side, levels)[0]


def decode_with_shape(
    content: bytes, path: Path, max_side: int, levels: Levels | None = None
) -> tuple[np.ndarray, tuple[int, int]]:
    """`decode` and `upright_shape` in one pass."""

    def read(stored: Stored) -> tuple[np.ndarray, tuple[int, int]]:
        shape = _upright_shape(stored)
        return _pixels(stored, max_side, levels), shape

    return _from_file(content, path, read)


def from_memory(
    image: Image.Image | np.ndarray, max_side: int, levels: Levels | None = None
) -> np.ndarray:
    """As `read_image` of a lossless file, for a PIL image or an array of grey, RGB or RGBA."""
    with _naming(Path("image")):
        if isinstance(image, Image.Image):
            image.load()  # Once it is loaded, reading it small cannot shrink the caller's image.
            return _pixels(formats.from_pillow(image), max_side, levels)
        return _pixels(_from_array(np.asarray(image)), max_side, levels)


def upright_shape(content: bytes, path: Path) -> tuple[int, int]:
    """The height and width of the upright image at full size."""
    return _from_file(content, path, _upright_shape)


def preview(content: bytes, path: Path, max_side: int) -> Preview:
    """Decode an image once, for all that the index of a data set keeps of it."""

    def look(stored: Stored) -> Preview:
        shape, picture = _upright_shape(stored), stored.picture
        if isinstance(picture, Image.Image):
            return Preview(_pixels(stored, max_side, None), shape)
        spread = measure(colour := _split_alpha(picture)[0])
        pixels = _pixels(stored, max_side, own_levels(colour, spread))
        return Preview(pixels, shape, spread, picture.dtype.kind == "f")

    return _from_file(content, path, look)


def _from_file(content: bytes, path: Path, read: Callable[[Stored], T]) -> T:
    with _naming(path):
        try:
            return read(formats.open_picture(content))
        except (OSError, ValueError) as error:
            if isinstance(error, FormatError) or not (repaired := formats.repaired(content)):
                raise
        return read(formats.open_picture(repaired))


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


def _size(stored: Stored) -> tuple[int, int]:
    picture = stored.picture
    return picture.size if isinstance(picture, Image.Image) else (picture.shape[1], len(picture))


def _upright_shape(stored: Stored) -> tuple[int, int]:
    width, height = _size(stored)
    return (width, height) if stored.orientation in (5, 6, 7, 8) else (height, width)


def _pixels(stored: Stored, max_side: int, levels: Levels | None) -> np.ndarray:
    image, (width, height) = stored.picture, _size(stored)
    if isinstance(image, np.ndarray):
        colour, alpha = _split_alpha(image)
        image = _as_pillow(np.dstack([to_eight_bits(colour, levels), *alpha]))
    scale = min(1.0, max_side / max(width, height))
    size = max(1, round(width * scale)), max(1, round(height * scale))
    reduced = image.draft(None, size)  # A JPEG can be decoded at 1/2, 1/4 or 1/8 of its size.
    image.load()
    image = _as_rgb(image)
    if image.size != size:
        box = reduced[1] if reduced else None
        image = image.resize(size, Image.Resampling.BICUBIC, box, reducing_gap=3.0)
    if stored.orientation in _TO_UPRIGHT:
        image = image.transpose(_TO_UPRIGHT[stored.orientation])
    return np.array(image)


def _split_alpha(samples: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """The grey or RGB of a deep image, and its alpha in 8 bits if it has any."""
    if samples.shape[2] % 2:
        return samples, []
    alpha = samples[..., -1:]
    most = float(np.fmax.reduce(alpha, axis=None, initial=0))
    return samples[..., :-1], [to_eight_bits(alpha, (0, full_scale(most) or most))]


def _as_pillow(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
