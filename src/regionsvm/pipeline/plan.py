"""The jobs that lead from images to test scores: what each reads, and what its digest covers."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from regionsvm.data.dataset import Dataset
from regionsvm.files import atomic
from regionsvm.files import digest as digest_of_arrays
from regionsvm.parts import OWN_MODEL, Spec, is_own, target_of
from regionsvm.pipeline.jobs import TASKS, WORK, Job, Ledger
from regionsvm.pipeline.shards import Shard
from regionsvm.schema import Experiment
from regionsvm.settings import grid_points

# These models share their distances between classes, and so take all classes in one job.
NEIGHBOUR_MODELS = ("citation_knn", "knn")
HASH_SPACE = 16**8


class Part:
    """The images to fit on, or the test images, in the order of their hashes.

    That order is the same wherever the files lie and whatever they are called.
    """

    def __init__(self, table: Dataset) -> None:
        self.table = table[np.argsort(table.hashes, kind="stable")]
        self.hashes, self.files = self.table.hashes.tolist(), self.table.files.tolist()
        self.digest = digest_of_arrays(self.table.hashes)

    def __len__(self) -> int:
        return len(self.hashes)

    def shards(self, most: int, low: int = 0, high: int = HASH_SPACE) -> list[slice]:
        """Halve the range of hashes until at most `most` images are left in it.

        Adding or removing an image then changes one shard, and not all that follow it.
        """
        start, stop = (
            bisect_left(self.hashes, f"{b:08x}" if b < HASH_SPACE else "g") for b in (low, high)
        )
        if stop - start <= most or high - low == 1:
            return [slice(at, min(at + most, stop)) for at in range(start, stop, most)]
        middle = (low + high) // 2
        return self.shards(most, low, middle) + self.shards(most, middle, high)

    def shard(self, rows: slice, max_side: int) -> Shard:
        root = str(self.table.root)
        return Shard(root=root, files=self.files[rows], hashes=self.hashes[rows], max_side=max_side)


class Data:
    """A data set as the plans of all experiments see it."""

    def __init__(self, ledger: Ledger, dataset: Dataset, classes_per_job: int) -> None:
        self.ledger, self.dataset, self.classes_per_job = ledger, dataset, classes_per_job
        self.fit = Part(dataset[dataset.splits != "test"])
        self.test = Part(dataset[dataset.splits == "test"])

    def labels(self, together: bool) -> list[str]:
        """One file a job, with the folds and the labels of that job's classes and no others."""
        table = self.fit.table
        step = len(table.classes) if together else self.classes_per_job
        files = []
        for start in range(0, len(table.classes), step):
            labels = np.ascontiguousarray(table.labels[:, start : start + step])
            files.append(f"{WORK}/labels/{digest_of_arrays(labels, table.folds)[:20]}.npz")
            if not (path := self.ledger.folder / files[-1]).exists():
                with atomic(path) as partial:
                    np.savez(partial, labels=labels, folds=table.folds)
        return files

    def stored(self, table: Dataset) -> tuple[str, str]:
        """Write a table for jobs to read. Return its file, and a digest that ignores its place."""
        content = digest_of_arrays(
            *(v for k, v in vars(table).items() if k not in ("root", "annotations"))
        )
        file = f"{WORK}/tables/{digest_of_arrays(content, table.root, table.annotations)[:20]}.npz"
        if not (self.ledger.folder / file).exists():
            table.save(self.ledger.folder / file)
        return file, content


@dataclass(frozen=True)
class Trained:
    selection: Job
    model: Job
    scores: Job


class Plan:
    """One experiment at one seed. A job gets only its own settings, so experiments share jobs."""

    def __init__(self, data: Data, experiment: Experiment, seed: int, images_per_job: int) -> None:
        self.data, self.experiment, self.seed = data, experiment, seed
        self.images_per_job, self.add = images_per_job, data.ledger.add

    @cached_property
    def encoder(self) -> Spec:
        names = {"regions", "descriptor", "coder", "normalisation", "storage", "max_side"}
        return self.experiment.model_dump(include=names) | {"seed": self.seed}

    @cached_property
    def vocabulary(self) -> Job | None:
        if self.experiment.coder["kind"] == "mean":
            return None
        sample = self.experiment.vocabulary
        return self._on_images(
            "vocabulary",
            "vocabulary:fit",
            self._settings("descriptor", "coder", "seed") | {"count": sample.descriptors},
            self.data.fit.shard(slice(sample.images), self.experiment.max_side),
            ("descriptor", "coder"),
            megabytes=sample.descriptors / 100,
        )

    @cached_property
    def fit_bags(self) -> Job:
        return self._gather(self.data.fit)

    @cached_property
    def test_bags(self) -> Job:
        return self._gather(self.data.test)

    @cached_property
    def models(self) -> dict[str, Trained]:
        return {name: self._train(model) for name, model in self.experiment.models.items()}

    def _settings(self, *names: str) -> Spec:
        return {name: self.encoder[name] for name in names}

    def _code(self, *roles: str) -> tuple[str, ...]:
        return tuple(target_of(role, self.encoder[role]) for role in roles)

    def _on_images(
        self,
        rule: str,
        task: str,
        arguments: Spec,
        shard: Shard,
        roles: tuple[str, ...],
        megabytes: float = 0,
    ) -> Job:
        return self.add(
            rule,
            task,
            arguments,
            unhashed={"shard": shard},
            content=[shard["hashes"], shard["max_side"]],
            code=self._code(*roles),
            megabytes=900 + megabytes,
            minutes=len(shard["files"]) / 30,
        )

    def _pool(self, shard: Shard) -> Job:
        described = None
        if self.experiment.descriptor["kind"] == "dinov2":
            settings = self._settings("descriptor", "seed")
            described = self._on_images(
                "describe", "describe:describe", settings, shard, ("descriptor",)
            )
        roles = ("regions", "descriptor", "coder")
        arguments = {
            "settings": self._settings(*roles, "storage", "seed"),
            "vocabulary": self.vocabulary,
            "described": described,
        }
        return self._on_images("pool", "pool:pool", arguments, shard, roles)

    def _gather(self, part: Part) -> Job:
        shards = [
            part.shard(rows, self.experiment.max_side) for rows in part.shards(self.images_per_job)
        ]
        # Its digest covers what the shards hold, but not how the images were divided among them.
        return self.add(
            "gather",
            "gather:gather",
            self._settings("normalisation", "storage", "seed"),
            unhashed={"shards": [self._pool(shard) for shard in shards]},
            content=[part.digest, self.encoder, self.vocabulary and self.vocabulary.identity],
            code=(
                *self._code("regions", "descriptor", "coder", "normalisation"),
                f"{TASKS}.describe",
                f"{TASKS}.pool",
            ),
            megabytes=self.megabytes(self.images_per_job) + len(part) / 200,
            minutes=self.megabytes(len(part)) / 500,
        )

    def _train(self, settings: Spec) -> Trained:
        model = {name: value for name, value in settings.items() if name != "grid"}
        grid, together = grid_points(settings), model["kind"] in NEIGHBOUR_MODELS
        code = (target_of("model", model), *[OWN_MODEL] * is_own("model", model))
        fit, test = self.data.fit, self.data.test
        size = 3 * self.megabytes(len(fit)) + together * 24e-6 * len(fit) ** 2
        minutes = size / 1000 * min(self.data.classes_per_job, len(fit.table.classes))
        shared: dict[str, Any] = {"model": model, "seed": self.seed, "bags": self.fit_bags}
        jobs = [shared | {"labels": labels} for labels in self.data.labels(together)]
        searches = [
            self.add(
                "search",
                "search:search",
                job | {"grid": grid},
                code=code,
                megabytes=size,
                minutes=minutes * (1 if together else len(grid)),
            )
            for job in jobs
        ]
        selection = self.add("choose", "choose:choose", {"grid": grid, "searches": searches})
        refits = [
            self.add(
                "refit",
                "refit:refit",
                job | {"selection": selection},
                code=code,
                megabytes=size,
                minutes=minutes,
            )
            for job in jobs
        ]
        parts = {
            "classes": fit.table.classes.tolist(),
            "encoder": self.encoder,
            "vocabulary": self.vocabulary,
            "model": model,
            "selection": selection,
            "refits": refits,
        }
        file = self.add("assemble", "assemble:assemble", parts, megabytes=together * size)
        scores = self.add(
            "score",
            "score:score",
            {"model": file, "bags": self.test_bags, "all_at_once": together},
            code=code,
            megabytes=self.megabytes(len(test)) + together * size + self.evidence_megabytes,
            minutes=self.megabytes(len(test)) * len(fit.table.classes) / 2000,
        )
        return Trained(selection, file, scores)

    @cached_property
    def _n_regions(self) -> int:
        regions = self.experiment.regions
        return math.prod(regions.get(n, 1) for n in ("rows", "columns", "count", "segments"))

    @property
    def evidence_megabytes(self) -> float:
        return 15e-6 * len(self.data.test) * len(self.data.dataset.classes) * (self._n_regions + 8)

    def megabytes(self, n_images: int) -> float:
        """A guess at the bags' size from the settings, for asking a cluster for enough."""
        coder, normalisation = self.experiment.coder, self.experiment.normalisation
        fisher = 2 * coder.get("components", 64) * (coder.get("dimensions") or 64)
        width = {"words": coder.get("size", 1000), "fisher": fisher}.get(coder["kind"], 1000)
        width = normalisation.get("components", width * (2 * normalisation.get("steps", 1) - 1))
        regions = 2 * self._n_regions * width
        if self.experiment.storage == "sparse":
            regions = min(4 * regions, 8 * self.experiment.descriptor.get("patches", regions))
        return n_images * (regions + 12 * width) / 1e6
