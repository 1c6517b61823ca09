"""Fetching the official VOC 2007 archives, once for each user."""

import hashlib
import http.client
import os
import shutil
import tarfile
import urllib.request
from collections.abc import Iterator, Sequence
from pathlib import Path

from regionsvm.errors import UserError
from regionsvm.files import PARTIAL_PREFIX, atomic

ADDRESSES = (
    "https://thor.robots.ox.ac.uk/pascal/VOC/voc2007/",
    "http://host.robots.ox.ac.uk/pascal/VOC/voc2007/",
)
ARCHIVES = {  # with their published MD5 sums
    "VOCtrainval_06-Nov-2007.tar": "c52e279531787c972589f7e41ab4ae64",
    "VOCtest_06-Nov-2007.tar": "b6e924de25625d8de591ea690078ad9f",
}
_TIMEOUT_SECONDS = 30
_MAX_ARCHIVE_BYTES = 1 << 30


class _DownloadError(Exception):
    """One address failed, and another may work."""


def cache_folder() -> Path:
    if chosen := os.environ.get("REGIONSVM_DATA"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "regionsvm"


def fetch_voc2007(may_download: bool = True) -> Path:
    """The folder VOCdevkit, from the cache, from archives copied there, or from the network."""
    folder = cache_folder()
    if (tree := folder / "VOCdevkit").is_dir():
        return tree
    if not may_download and not all((folder / name).is_file() for name in ARCHIVES):
        raise UserError("VOC 2007 has not been downloaded. Run `snakemake --cores 1 data` first.")
    from filelock import FileLock

    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            if not tree.is_dir():
                _remove_leftovers(folder)
                _unpack([_archive(folder, name) for name in ARCHIVES], tree)
    except OSError as error:
        raise UserError(
            f"Cannot store VOC 2007 in {folder}: {error.strerror}. It needs 2 GB. "
            "Finished archives are kept, and REGIONSVM_DATA can name another folder."
        ) from error
    return tree


def _remove_leftovers(folder: Path) -> None:
    for path in folder.glob(f"{PARTIAL_PREFIX}*"):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def _archive(folder: Path, name: str) -> Path:
    if (path := folder / name).exists():
        if not _is_intact(path, name):
            raise UserError(f"{path} has the wrong checksum. Delete it or copy it again.")
        return path
    failures = []
    for address in ADDRESSES:
        try:
            with atomic(path) as partial:
                _download(address + name, partial)
                if not _is_intact(partial, name):
                    raise _DownloadError("it arrived incomplete or altered (wrong checksum)")
        except _DownloadError as error:
            failures.append(f"  {address}{name}: {error}")
        else:
            return path
    advice = [
        f"Copy {' and '.join(ARCHIVES)} into {folder},",
        "or name an unpacked copy with data=PATH, or try the offline demo with data=demo.",
    ]
    raise UserError("\n".join(["VOC 2007 could not be downloaded:", *failures, *advice]))


def _is_intact(path: Path, name: str) -> bool:
    with path.open("rb") as file:
        checksum = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False))
    return checksum.hexdigest() == ARCHIVES[name]


def _download(url: str, path: Path) -> None:
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    columns = *Progress.get_default_columns(), DownloadColumn()
    with path.open("wb") as file, Progress(*columns, console=Console(stderr=True)) as progress:
        task = progress.add_task(url.rpartition("/")[2], total=None)
        for block, total in _blocks(url):
            file.write(block)
            progress.update(task, advance=len(block), total=total)
            if file.tell() > _MAX_ARCHIVE_BYTES:
                raise _DownloadError("it is larger than the archive can be")


def _blocks(url: str) -> Iterator[tuple[bytes, int | None]]:
    """Each block and the length of the whole. The network's errors stay apart from the disk's."""
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            total = response.length
            while block := response.read(1 << 18):
                yield block, total
    except (OSError, http.client.HTTPException) as error:
        raise _DownloadError(getattr(error, "reason", error)) from error


def _unpack(archives: Sequence[Path], tree: Path) -> None:
    """Write only plain files, and only below `tree`."""
    with atomic(tree) as partial:
        for path in archives:
            with tarfile.open(path) as archive:
                for member in archive:
                    if member.isdir():
                        continue
                    top, *below = member.name.split("/")
                    if not member.isfile() or top != tree.name or ".." in below:
                        raise UserError(f"{path}: refused to unpack {member.name!r}")
                    target = partial.joinpath(*below)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    if source := archive.extractfile(member):
                        target.write_bytes(source.read())
