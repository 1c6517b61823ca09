"""What pretrained vision transformers share: finding their weights, and sizing their input.

Weights are known by their checksum. A name and a revision only say where a copy can be found.
"""

import hashlib
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from annotated_types import Interval
from PIL import Image
from platformdirs import user_cache_path

from regionsvm.errors import UserError
from regionsvm.features.patches import Patches
from regionsvm.files import atomic, digest, exclusive, read_json

CONFIG, TENSORS = FILES = "config.json", "model.safetensors"
CONTEXT_LAYERS = 4
_OVERLAP = 0.15  # the least share of a tile's side that its neighbour also sees
_HOW_TO_SUPPLY = (
    f"Copy their {CONFIG} and {TENSORS} into a folder. To train, name that folder as the "
    "descriptor's `weights` in the settings; to predict, pass `--weights FOLDER`.\n"
    "Or train with `--experiment tuned`, which needs no weights but is far less accurate."
)


@dataclass(frozen=True)
class Backbone:
    """A frozen network whose patch tokens are the local descriptors.

    The context is the class token of each of the last four layers. Each subclass describes the
    options.
    """

    weights: str
    tokens: Annotated[int, Interval(ge=1, le=4096)] = 400
    tile: Annotated[int, Interval(ge=112, le=4000)] | None = None
    revision: str | None = None
    checksum: str | None = None
    folder: str | None = None

    token_cache: ClassVar[bool] = True
    published: ClassVar[dict[str, tuple[str, str]]] = {}  # checksum: (name, revision)

    def check(self, config: dict[str, Any]) -> None:
        """Refuse an architecture that this backbone cannot run."""
        raise NotImplementedError

    def prepare(self) -> None:
        """Do what all jobs would otherwise repeat. The options are pinned by now."""
        raise NotImplementedError

    def describe_at_once(self, image: np.ndarray) -> Patches:
        raise NotImplementedError

    def describe(self, image: np.ndarray) -> Patches:
        height, width = image.shape[:2]
        if not self.tile or max(height, width) <= self.tile:
            return self.describe_at_once(image)
        points, descriptors, contexts = [], [], []
        for down, across in product(tiles_along(height, self.tile), tiles_along(width, self.tile)):
            start, stop, first, last = np.transpose([across, down])
            own = self.describe_at_once(image[start[1] : stop[1], start[0] : stop[0]])
            places = start + own.points * (stop - start)
            kept = ((first <= places) & (places < last)).all(axis=1)
            points.append((places[kept] / (width, height)).astype(np.float32))
            descriptors.append(own.descriptors[kept])
            contexts.append(own.context)
        return Patches(np.vstack(points), np.vstack(descriptors), np.mean(contexts, axis=0))

    def pinned(self) -> dict[str, Any]:
        """Fetch the weights, and return the options that find the same ones anywhere."""
        folder, checksum = self.located()
        is_local = self.local_folder() is not None
        origin = (folder.name, None) if is_local else (self.hub_name(), folder.name)
        name, revision = self.published.get(checksum, origin)
        options: dict[str, Any] = {"weights": name, "revision": revision, "checksum": checksum}
        if is_local:
            options["folder"] = str(folder)
        replace(self, **options).prepare()
        return options

    def hub_name(self) -> str:
        return self.weights

    def local_folder(self) -> Path | None:
        folder = Path(self.folder or self.weights).expanduser()
        return folder.resolve() if self.folder or folder.is_dir() else None

    def located(self) -> tuple[Path, str]:
        """The folder that holds the weights, after a download if need be, and their checksum."""
        folder = self.local_folder() or self._snapshot()
        if missing := [name for name in FILES if not (folder / name).is_file()]:
            raise UserError(f"The weights folder {folder} lacks {' and '.join(missing)}.")
        self.check(read_config(folder))
        checksum = _checksum_of(folder)
        if self.checksum not in (None, checksum):
            raise UserError(
                f"The weights in {folder} differ from those that the model was trained with, "
                f"which were {self.weights!r}.\n{_HOW_TO_SUPPLY}"
            )
        return folder, checksum

    def _snapshot(self) -> Path:
        if self.checksum in self.published:
            name, revision = self.published[self.checksum]
        elif self.checksum and self.revision is None and self.weights.count("/") != 1:
            raise UserError(
                f"The model was trained with weights from a folder, {self.weights!r}.\n"
                + _HOW_TO_SUPPLY
            )
        else:
            name = self.hub_name()
            revision = self.revision or dict(self.published.values()).get(name, "main")
        # The small file comes first, so that another architecture is refused before its download.
        folder = _fetch(name, CONFIG, revision).parent
        self.check(read_config(folder))
        return _fetch(name, TENSORS, folder.name).parent

    def shape_for(self, image: np.ndarray) -> tuple[int, int]:
        """The rows and columns of patches for an image."""
        height, width = image.shape[:2]
        rows = min(self.tokens, max(1, round((self.tokens * height / width) ** 0.5)))
        return rows, max(1, round(self.tokens / rows))


def tiles_along(length: int, tile: int) -> np.ndarray:
    """For each tile on one axis: where it starts and stops, and the span that is nearest to it."""
    tile = min(tile, length)
    count = 1 + math.ceil((length - tile) / (tile * (1 - _OVERLAP)))
    starts = np.linspace(0, length - tile, count).round().astype(int)
    bounds = [0, *(starts[:-1] + starts[1:] + tile) // 2, length]
    return np.column_stack([starts, starts + tile, bounds[:-1], bounds[1:]])


def bicubic(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """Pillow's resizing, which is what the networks saw in training."""
    return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BICUBIC))


def read_config(folder: Path) -> dict[str, Any]:
    try:
        return dict(read_json(folder / CONFIG))
    except (OSError, TypeError, ValueError) as error:
        raise UserError(f"Cannot read {folder / CONFIG} ({error}).") from error


def cached(name: str, make: Callable[[], bytes]) -> bytes:
    """A file in the user's cache, which one job makes while the others wait.

    Where the cache cannot be written, each process makes its own copy.
    """
    path = user_cache_path("regionsvm") / name
    with suppress(OSError):
        return path.read_bytes()
    with exclusive(path.with_suffix(".lock")):
        with suppress(OSError):
            return path.read_bytes()
        content = make()
        with suppress(OSError), atomic(path) as partial:
            partial.write_bytes(content)
        return content


def _checksum_of(folder: Path) -> str:
    paths = [folder / name for name in FILES]

    def hashed() -> bytes:
        total = hashlib.sha256()
        for path in paths:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: total)
        return total.hexdigest().encode()

    stamps = [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in map(Path.stat, paths)]
    return cached(f"checksums/{digest(str(folder), stamps)}", hashed).decode()


def _fetch(name: str, file: str, revision: str) -> Path:
    """The file's path in Hugging Face's cache, where its folder is named after its commit."""
    import huggingface_hub as hub
    from huggingface_hub.errors import HfHubHTTPError

    try:
        path = hub.try_to_load_from_cache(name, file, revision=revision)
        if not isinstance(path, str):
            # Offline, the download would keep trying for half a minute, but this fails at once.
            with suppress(HfHubHTTPError):  # the download deals with whatever a server answers
                hub.get_hf_file_metadata(hub.hf_hub_url(name, file, revision=revision))
            path = hub.hf_hub_download(name, file, revision=revision)
    except Exception as error:  # the hub's errors have no common base
        raise UserError(
            f"The weights {name!r} are not a folder, and their {file} could not be downloaded "
            f"from Hugging Face ({type(error).__name__}).\n{_HOW_TO_SUPPLY}"
        ) from error
    return Path(path)
