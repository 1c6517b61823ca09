"""The files that `predict` writes. None replaces a file that a user made or changed.

A file's columns cannot show whose it is, because people correct predictions to make labels. So
each file gets a receipt, which is a digest of its name and content, in a hidden folder.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from regionsvm.data.walk import RESULTS_MARKER
from regionsvm.errors import UserError
from regionsvm.files import atomic

RECEIPTS = ".regionsvm-receipts"


class Destination:
    """The file `name` below `folder`, where the receipts are kept."""

    def __init__(self, folder: Path, name: str) -> None:
        self.folder, self.name, self.path = folder, name, folder / name

    @classmethod
    def of(cls, path: Path) -> Destination:
        path = Path(os.path.realpath(path))  # so that a link stays a link
        return cls(path.parent, path.name)

    def check(self) -> None:
        if not self.path.exists():
            return
        if self.path.is_file():
            if not self.path.stat().st_size:
                return
            with self.path.open("rb") as content:
                if self._is_recorded(self._receipt(content)):
                    return
        raise UserError(
            f"{self.path} is left alone: `predict` did not write it, or it has been changed since."
            " Move it away, or choose another name."
        )

    def spool(self) -> IO[str]:
        """A file to gather the content in. It has no name, so even a kill leaves nothing behind."""
        self.folder.mkdir(parents=True, exist_ok=True)
        return TemporaryFile("w+", encoding="utf-8", newline="", dir=self.folder)

    def write(self, content: IO[bytes]) -> None:
        self.check()
        content.seek(0)
        # The receipt comes first, so that an interruption never leaves a file without one.
        if not self._is_recorded(receipt := self._receipt(content)):
            self._ledger(receipt).parent.mkdir(exist_ok=True)
            with self._ledger(receipt).open("ab") as ledger:
                ledger.write(receipt + b"\n")
        content.seek(0)
        with atomic(self.path) as partial, partial.open("wb") as file:
            shutil.copyfileobj(content, file)

    def _receipt(self, content: Any) -> bytes:
        digest = hashlib.file_digest(content, lambda: hashlib.sha256(os.fsencode(self.name)))
        return digest.hexdigest()[:32].encode()

    def _ledger(self, receipt: bytes) -> Path:
        """One of 256 files, so that a look-up stays quick among a million receipts."""
        return self.folder / RECEIPTS / receipt[:2].decode()

    def _is_recorded(self, receipt: bytes) -> bool:
        return self._ledger(receipt).exists() and receipt in self._ledger(receipt).read_bytes()


class MaskFolder:
    """A folder that is new, empty or ours. Its marker hides the masks from searches for images."""

    def __init__(self, path: Path) -> None:
        self.path, self.marker = path, path / RESULTS_MARKER
        if path.exists() and not self.marker.exists() and (path.is_file() or any(path.iterdir())):
            raise UserError(f"{path} is not empty. Choose a new folder for the masks.")

    def claim(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        self.marker.touch()

    def write(self, name: str, content: bytes) -> None:
        inside = "/".join("_up" if part == ".." else part for part in name.split("/") if part)
        Destination(self.path, inside).write(BytesIO(content))

    def name_classes(self, classes: Iterable[str]) -> None:
        """Line k of `class_names.txt` names the value k, for the folder's earlier masks too."""
        lines = (" ".join(name.splitlines()) + "\n" for name in ("_background_", *classes))
        content, path = "".join(lines).encode(), self.path / "class_names.txt"
        if not path.exists():
            self.write(path.name, content)
        elif path.read_bytes() != content:
            raise UserError(f"{path} names other classes. Choose a new folder for these masks.")


class CocoWriter:
    """Streams a COCO file to `file`. The images wait in `scratch` until the annotations end."""

    def __init__(self, file: IO[str], scratch: IO[str], folder: Path) -> None:
        self.file, self.scratch, self.folder = file, scratch, folder
        self.images = self.annotations = 0
        file.write('{"info": {"description": "Predicted by regionsvm"},\n"annotations": [')

    def add(self, path: Path, shape: tuple[int, int], annotations: list[dict[str, Any]]) -> None:
        self.images += 1
        name = os.path.relpath(path.parent.resolve() / path.name, self.folder)
        image = {"file_name": name, "height": shape[0], "width": shape[1]}
        _append(self.scratch, self.images, image)
        for annotation in annotations:
            self.annotations += 1
            _append(self.file, self.annotations, {"image_id": self.images, **annotation})

    def finish(self, classes: Iterable[str]) -> None:
        self.file.write('\n],\n"images": [')
        self.scratch.seek(0)
        shutil.copyfileobj(self.scratch, self.file)
        self.file.write('\n],\n"categories": [')
        for number, name in enumerate(classes, 1):
            _append(self.file, number, {"name": name})
        self.file.write("\n]}\n")


def _append(file: IO[str], number: int, item: dict[str, Any]) -> None:
    file.write((",\n" if number > 1 else "\n") + json.dumps({"id": number, **item}))
