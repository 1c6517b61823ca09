"""The data set as the small files that jobs read: shards of images, labels and tables.

Each file is named by a digest of its content, so that runs can share it and it is never stale.
"""

import json
import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from regionsvm.data.dataset import Dataset
from regionsvm.data.truth import truth_digest
from regionsvm.figures.text import safe_name
from regionsvm.files import digest, read_json, update_text
from regionsvm.records import save_arrays

SHARD = "work/shards/{shard}.json"
DIGEST_LENGTH = 20
_HASH_SPACE = 16**8

# More jobs than this for a model, or smaller ones, would spend much of their time starting.
_MOST_CLASS_GROUPS, _FEWEST_LABELS_PER_JOB = 10, 4000


def short_digest(*parts: object) -> str:
    return digest(*parts)[:DIGEST_LENGTH]


class Inputs:
    """A data set has two parts, "trainval" and "test". Each is in the order of its images' hashes.

    That order is the same wherever the files lie and whatever they are called.
    """

    def __init__(
        self, dataset: Dataset, folder: Path, images_per_job: int, classes_per_job: int | None
    ) -> None:
        self.dataset, self.folder = dataset, folder
        self.images_per_job = images_per_job
        self.classes_per_job = classes_per_job or math.ceil(
            max(len(dataset.classes) / _MOST_CLASS_GROUPS, _FEWEST_LABELS_PER_JOB / len(dataset))
        )
        ordered = dataset[np.argsort(dataset.hashes, kind="stable")]
        self.parts = {
            "trainval": ordered[ordered.splits != "test"],
            "test": ordered[ordered.splits == "test"],
        }
        self.images = {name: digest(part.hashes) for name, part in self.parts.items()}
        self._files = dict(zip(ordered.hashes.tolist(), ordered.files.tolist(), strict=True))
        self.shards, self.table = cache(self._shards), cache(self._table)
        self.labels, self.class_groups = cache(self._labels), cache(self._class_groups)
        self.whole, self._token_owners = cache(self._whole), cache(self._assign_tokens)

    @cached_property
    def truth(self) -> str:
        """A digest of the true boxes and masks, or "" if there are none."""
        return truth_digest(self.dataset)

    def shard_of(self, hashes: list[str]) -> str:
        """Write down a list of images, and return its name."""
        name, files = short_digest(hashes), [self._files[key] for key in hashes]
        shard = {"root": str(self.dataset.root), "files": files, "hashes": hashes}
        update_text(self.folder / SHARD.format(shard=name), json.dumps(shard))
        return name

    def hashes_in(self, shard: str) -> list[str]:
        return read_json(self.folder / SHARD.format(shard=shard))["hashes"]

    def token_shards(self, pattern: str, shard: str = "") -> list[str]:
        """The shards whose stores, at `pattern`, hold the tokens of a shard or of all images."""
        owners = self._token_owners(pattern)
        return sorted({owners[key] for key in (self.hashes_in(shard) if shard else self._files)})

    def _whole(self, part: str) -> str:
        return self.shard_of(self.parts[part].hashes.tolist())

    def _shards(self, part: str) -> list[str]:
        return self._sharded(self.parts[part].hashes.tolist())

    def _sharded(self, hashes: list[str]) -> list[str]:
        return [self.shard_of(hashes[rows]) for rows in _halved(hashes, self.images_per_job)]

    def _assign_tokens(self, pattern: str) -> dict[str, str]:
        """For each image's hash, the shard whose tokens lie, or will lie, at `pattern`.

        Finished shards stay as they are, and only the images that none holds form new ones.
        """
        finished = sorted(path.name for path in self.folder.glob(pattern.format(shard="[!.]*")))
        listed = [name for name in finished if (self.folder / SHARD.format(shard=name)).exists()]
        owners = self._owners(listed)
        for part in self.parts.values():
            owners |= self._owners(self._sharded(sorted({*part.hashes.tolist()} - owners.keys())))
        return owners

    def _owners(self, shards: Iterable[str]) -> dict[str, str]:
        return {key: shard for shard in shards for key in self.hashes_in(shard)}

    def _class_groups(self, most_jobs: int | None) -> dict[str, range]:
        """The columns of each job's classes. `cat+3` names the class cat and three more."""
        names = self.dataset.classes.tolist()
        step = max(self.classes_per_job, math.ceil(len(names) / (most_jobs or len(names))))
        groups = (range(len(names))[start : start + step] for start in range(0, len(names), step))
        return {f"{safe_name(names[g[0]])}+{len(g) - 1}".removesuffix("+0"): g for g in groups}

    def _labels(self, columns: range) -> str:
        """A file with trainval's folds and the labels of these classes alone."""
        table = self.parts["trainval"]
        arrays = {"labels": np.ascontiguousarray(table.labels[:, columns]), "folds": table.folds}
        file = f"work/labels/{short_digest(*arrays.values())}.npz"
        if not (self.folder / file).exists():
            save_arrays(self.folder / file, arrays)
        return file

    def _table(self, part: str) -> str:
        """A file with the `Dataset` of a part, or of "all" images."""
        table = replace(self.dataset if part == "all" else self.parts[part], notes=())
        file = f"work/tables/{short_digest(*vars(table).values())}.npz"
        if not (self.folder / file).exists():
            table.save(self.folder / file)
        return file


def _halved(hashes: list[str], most: int, low: int = 0, high: int = _HASH_SPACE) -> Iterator[slice]:
    """Halve the range of hashes until at most `most` images are left in each piece.

    Adding or removing an image then changes one shard, and not all that follow it.
    """
    start = bisect_left(hashes, f"{low:08x}")
    stop = bisect_left(hashes, f"{high:08x}") if high < _HASH_SPACE else len(hashes)
    if stop - start <= most or high - low == 1:
        yield from (slice(at, min(at + most, stop)) for at in range(start, stop, most))
    else:
        yield from _halved(hashes, most, low, (low + high) // 2)
        yield from _halved(hashes, most, (low + high) // 2, high)
