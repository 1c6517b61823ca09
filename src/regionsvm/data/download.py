"""Fetching the official VOC 2007 archives, once for each user."""

import os
import shutil
import tarfile
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from regionsvm.data.walk import new_folder
from regionsvm.errors import UserError
from regionsvm.files import PARTIAL_PREFIX, exclusive

if TYPE_CHECKING:
    from rich.progress import Progress

ADDRESSES = (
    "https://thor.robots.ox.ac.uk/pascal/VOC/voc2007/",
    "http://host.robots.ox.ac.uk/pascal/VOC/voc2007/",
)
ARCHIVES = {  # These are the published MD5 sums.
    "VOCtrainval_06-Nov-2007.tar": "c52e279531787c972589f7e41ab4ae64",
    "VOCtest_06-Nov-2007.tar": "b6e924de25625d8de591ea690078ad9f",
}
_TREE = "VOCdevkit"
_TIMEOUT_SECONDS = 30
_MAX_ARCHIVE_BYTES = 1 << 30


class _Meter:
    """Takes pooch's reports of progress, and ends a download that would fill the disk."""

    total = 0

    def __init__(self, progress: Progress, name: str) -> None:
        self._progress, self._task = progress, progress.add_task(name, total=None)

    def update(self, count: int) -> None:
        self._progress.update(self._task, advance=count, total=self.total or None)
        if self._progress.tasks[self._task].completed > _MAX_ARCHIVE_BYTES:
            raise ValueError("larger than the archive can be")

    def reset(self) -> None:
        self._progress.reset(self._task)

    def close(self) -> None:
        self._progress.stop()


def cache_folder() -> Path:
    if chosen := os.environ.get("REGIONSVM_DATA"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "regionsvm"


def fetch_voc2007(may_download: bool = True) -> Path:
    """The folder VOCdevkit, from the cache, from archives copied there, or from the network."""
    folder = cache_folder()
    if (tree := folder / _TREE).is_dir():
        return tree
    if not may_download and not all((folder / name).is_file() for name in ARCHIVES):
        raise UserError("VOC 2007 has not been downloaded. Run `snakemake --cores 1 data` first.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with exclusive(folder / ".lock"):
            if not tree.is_dir():
                with new_folder(tree) as partial:
                    _unpack([_archive(folder, name) for name in ARCHIVES], partial)
    except OSError as error:
        raise UserError(
            f"Cannot store VOC 2007 in {folder}: {error.strerror}. It needs 2 GB. "
            "Finished archives are kept, and REGIONSVM_DATA can name another folder."
        ) from error
    # Killed runs leave these. Without locks they may be a live run's, which now finds the tree.
    for leftover in folder.glob(f"{PARTIAL_PREFIX}*"):
        shutil.rmtree(leftover, ignore_errors=True)
    return tree


def _archive(folder: Path, name: str) -> Path:
    import pooch
    from requests import RequestException
    from rich.console import Console
    from rich.progress import Progress

    if (path := folder / name).exists():
        if pooch.file_hash(str(path), "md5") != ARCHIVES[name]:
            raise UserError(f"{path} has the wrong checksum. Delete it or copy it again.")
        return path
    failures = []
    for url in (address + name for address in ADDRESSES):
        try:
            with (
                TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=folder) as partial,
                Progress(console=Console(stderr=True), transient=True) as progress,
            ):
                meter = _Meter(progress, name)
                downloader = pooch.HTTPDownloader(meter, 1 << 18, timeout=_TIMEOUT_SECONDS)
                pooch.retrieve(url, f"md5:{ARCHIVES[name]}", name, partial, downloader=downloader)
                Path(partial, name).chmod(0o644)  # Several users may share the folder.
                return Path(partial, name).replace(path)
        except RequestException as error:
            failures.append(f"  {url}: {_root_cause(error)}")
        except ValueError:
            failures.append(f"  {url}: it arrived incomplete or altered (wrong checksum)")
    advice = [
        f"Copy {' and '.join(ARCHIVES)} into {folder},",
        "or name an unpacked copy with data=PATH, or try the offline demo with data=demo.",
    ]
    raise UserError("\n".join(["VOC 2007 could not be downloaded:", *failures, *advice]))


def _root_cause(error: BaseException) -> BaseException:
    """Requests wraps a plain "Connection refused" in three layers of its own errors."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return error


def _unpack(archives: Sequence[Path], tree: Path) -> None:
    """Write only plain files, and only below `tree`. Pooch's `Untar` would also write links."""
    for path in archives:
        with tarfile.open(path) as archive:
            for member in archive:
                if member.isdir():
                    continue
                top, *below = member.name.split("/")
                if not member.isfile() or top != _TREE or ".." in below:
                    raise UserError(f"{path}: refused to unpack {member.name!r}")
                target = tree.joinpath(*below)
                target.parent.mkdir(parents=True, exist_ok=True)
                if source := archive.extractfile(member):
                    target.write_bytes(source.read())
