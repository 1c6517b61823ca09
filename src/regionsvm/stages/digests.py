"""The digests that name the workflow's intermediates.

A stage's digest covers its code, its own settings and the content of its inputs, and nothing else.
Nothing can then go stale, and experiments share whatever they have in common. No digest depends on
where the data lies, or on how the work is divided among jobs.
"""

from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from regionsvm.errors import UserError
from regionsvm.figures.text import safe_name
from regionsvm.files import content_hash, digest
from regionsvm.models import OWN_MODEL
from regionsvm.parts import (
    KINDS,
    Spec,
    factory_of,
    is_own,
    need_of,
    portable,
    seed_options,
    target_of,
)
from regionsvm.settings import COMBINED, ENCODER_PARTS
from regionsvm.stages.inputs import short_digest

if TYPE_CHECKING:
    from regionsvm.stages.run import Run

_PIXELS = ("max_side", "levels")  # These settings decide what a file is decoded to.


class Digests:
    """Each stage has a method that is named after its rule and takes that rule's wildcards.

    It returns None if the stage is not needed. A result with a fixed name has no digest of its
    own. Its rule names the `settings` and the properties that it depends on.
    """

    def __init__(self, run: Run, settings: Spec) -> None:
        self.run, self.settings = run, settings
        self._of = cache(lambda stage, *values: getattr(self, stage)(*values))

    def of(self, stage: str, wildcards: Mapping[str, str] = {}) -> Any:
        method = getattr(self, stage).__code__
        return self._of(stage, *(wildcards[n] for n in method.co_varnames[1 : method.co_argcount]))

    def value(self, name: str) -> Any:
        return self.settings[name] if name in self.settings else getattr(self, name)

    @property
    def origin(self) -> str:
        return self.run.dataset.origin

    def _digest(self, stage: str, settings: Spec, *inputs: Any) -> str:
        parts = {role: spec for role, spec in settings.items() if spec and role in KINDS}
        targets = [target_of(role, spec) for role, spec in parts.items()]
        if "model" in parts and is_own("model", parts["model"]):
            targets.append(OWN_MODEL)
        code = [self.run.code.of_stage(stage), *map(self.run.code.of_part, targets)]
        covered = settings | {role: portable(role, spec) for role, spec in parts.items()}
        name = short_digest(stage, code, covered, *inputs)
        self.run.known[name] = self, settings
        return name


class ExperimentDigests(Digests):
    """One experiment at one seed."""

    def __init__(self, run: Run, name: str, seed: int) -> None:
        self.name, self.experiment, self.inputs = name, run.experiment(name), run.inputs
        self.models = [*self.experiment.models, *[COMBINED] * bool(self.experiment.combine)]
        written = self.experiment.model_dump()
        settings = written | {
            "settings": written | {"descriptor": portable("descriptor", written["descriptor"])},
            "experiment": name,
            "models": self.models,
            "decision": run.top.decision.model_dump(),
            "seed": seed,
            "version": metadata.version("regionsvm"),  # Under conda, a job cannot look it up.
            "levels": run.dataset.levels,
            "classes": run.dataset.classes.tolist(),
        }
        super().__init__(run, settings)
        if self.experiment.export not in self.models:
            del settings["export"]  # This is an error only for the results that need it.
        for what, known in ("classes", run.dataset.classes), ("images", self._test_images):
            if unknown := [named for named in written["figure1"][what] if named not in known]:
                raise UserError(
                    f"Setting {name}.figure1.{what}: {unknown[0]!r} is not among the test {what}."
                )

    def describe(self) -> str | None:
        descriptor = self.experiment.descriptor
        if not need_of("descriptor", descriptor, "token_cache"):
            return None
        settings = self._chosen("descriptor", "seed", *_PIXELS)
        if not seed_options(factory_of("descriptor", descriptor)):
            settings["seed"] = 0
        return self._digest("encode:describe", settings)

    def vocabulary(self) -> str | None:
        if not hasattr(factory_of("coder", self.experiment.coder), "fit"):
            return None
        settings = self._chosen("descriptor", "coder", "seed", *_PIXELS)
        settings["count"] = self.experiment.vocabulary.descriptors
        return self._digest("encode:vocabulary", settings, self._of("describe"), self.sample)

    def pool(self) -> str:
        settings = self._chosen("regions", "descriptor", "coder", "storage", "seed", *_PIXELS)
        return self._digest("encode:pool", settings, self._of("describe"), self._of("vocabulary"))

    def gather(self, part: str) -> str:
        settings = self._chosen("normalisation", "storage", "seed")
        return self._digest("encode:gather", settings, self._of("pool"), self.inputs.images[part])

    def search(self, model: str, classes: str) -> str:
        return self._trained("train:search", model, self.labels(model, classes))

    def choose(self, model: str) -> str:
        if model == COMBINED:
            return self.combine()
        settings = self._model(model) | self._chosen("extend_grids")
        search = self.run.code.of_stage("train:search")
        bags = self._of("gather", "trainval")
        return self._digest("train:choose", settings, search, bags, self.labels())

    def refit(self, model: str, classes: str) -> str:
        choice = self._of("choose", model)
        return self._trained("train:refit", model, choice, self.labels(model, classes))

    def assemble(self, model: str) -> str:
        if model == COMBINED:
            return self.combine()
        settings = self._model(model) | self._chosen("classes", "decision")
        settings["encoder"] = self._encoder
        refit = self.run.code.of_stage("train:refit")
        return self._digest("train:assemble", settings, self._of("choose", model), refit)

    def combine(self) -> str:
        settings = {"members": self.experiment.combine} | self._chosen("decision")
        members = [self._of("assemble", member) for member in self.experiment.combine]
        return self._digest("train:combine", settings, members)

    def score(self, model: str) -> str:
        inputs = self._of("assemble", model), self._of("gather", "test")
        return self._digest("train:score", self._model(model), *inputs)

    def segmenter(self) -> str | None:
        if not self.experiment.segmenter:
            return None
        settings = self._chosen("segmenter", "descriptor", "seed", *_PIXELS)
        return self._digest("masks:segmenter", settings, *self._labelled_tokens)

    def cam(self) -> str | None:
        if not self.experiment.segmenter:
            return None
        settings = self._chosen("descriptor", "seed", *_PIXELS)
        return self._digest("masks:cam", settings, *self._labelled_tokens)

    def tally(self, part: str) -> str | None:
        if not self.truth:
            return None
        settings = self._chosen("segmenter", "descriptor", "seed", *_PIXELS) | self._model(
            self.export
        )
        inputs = *self.saved, self._of("cam"), self._of("gather", part), self.inputs.table(part)
        return self._digest("masks:tally", settings, *inputs, self.truth)

    def everything(self) -> Iterator[str]:
        """The digests of all stages."""
        shared = "describe", "vocabulary", "pool", "segmenter", "cam"
        yield from filter(None, map(self._of, shared))
        yield from (self._of("gather", part) for part in self.inputs.parts)
        for model in self.models:
            yield from (self._of(stage, model) for stage in ("choose", "assemble", "score"))
        for model in self.experiment.models:
            for classes in self.class_groups(model):
                yield from (self._of(stage, model, classes) for stage in ("search", "refit"))
        if self.experiment.segmenter or self.run.mode() == "node":  # This reads all annotations.
            yield from filter(None, self.tallies)

    @cached_property
    def sample(self) -> str:
        """The shard of images that the vocabulary is fitted on."""
        hashes = self.inputs.parts["trainval"].hashes[: self.experiment.vocabulary.images]
        return self.inputs.shard_of(hashes.tolist())

    def class_groups(self, model: str) -> dict[str, range]:
        most_jobs = need_of("model", self.experiment.models[model], "most_jobs")
        return self.inputs.class_groups(most_jobs)

    def labels(self, model: str = "", classes: str = "") -> str:
        """The file with the labels of a group of classes, or of all."""
        every = range(len(self.run.dataset.classes))
        return self.inputs.labels(self.class_groups(model)[classes] if classes else every)

    @property
    def export(self) -> str:
        if "export" not in self.settings:
            raise UserError(
                f"Setting {self.name}.export is {self.experiment.export!r}, which is not a model."
            )
        return self.experiment.export

    @property
    def saved(self) -> list[str]:
        return [self._of("assemble", self.export), self._of("segmenter")]

    @property
    def outcome(self) -> list[str]:
        scores = [self._of("score", model) for model in self.models]
        return [*scores, self.inputs.table("test")]

    @property
    def training_table(self) -> str:
        return self.inputs.table("trainval")

    @property
    def pixel_masks(self) -> str | None:
        return self._of("segmenter")

    @property
    def tallies(self) -> list[str]:
        return [self._of("tally", part) for part in self.inputs.parts]

    @property
    def truth(self) -> str:
        return self.inputs.truth

    @property
    def digests(self) -> dict[str, str]:
        return {model: self._of("assemble", model) for model in self.models}

    @property
    def data(self) -> Spec:
        dataset, parts = self.run.dataset, self.inputs.parts.values()
        arrays = [array for part in parts for array in (part.hashes, part.folds, part.labels)]
        sizes = {"images": len(dataset), "classes": len(dataset.classes)}
        return {"origin": dataset.origin, **sizes, "digest": digest(*arrays)}

    @property
    def seed_folders(self) -> list[str]:
        return [self.name, *(f"{self.name}/seeds/{seed}" for seed in self.experiment.seeds[1:])]

    @property
    def _encoder(self) -> Spec:
        encoder = self._chosen(*ENCODER_PARTS, "storage", "seed", *_PIXELS)
        return encoder | {"descriptor": portable("descriptor", encoder["descriptor"])}

    @property
    def _test_images(self) -> Any:
        return self.inputs.parts["test"].images

    @property
    def _labelled_tokens(self) -> tuple[Any, ...]:
        trainval = self.inputs.parts["trainval"]
        return self._of("describe"), trainval.hashes, trainval.labels

    def _chosen(self, *names: str) -> Spec:
        return {name: self.settings[name] for name in names}

    def _model(self, model: str) -> Spec:
        if model == COMBINED:
            return {"name": model}
        spec = dict(self.experiment.models[model])
        return {"grid": spec.pop("grid"), "model": spec, "name": model} | self._chosen("seed")

    def _trained(self, stage: str, model: str, *inputs: str) -> str:
        return self._digest(stage, self._model(model), self._of("gather", "trainval"), *inputs)


class BagDigests(ExperimentDigests):
    """An experiment on bags from files, which need no describing and no pooling."""

    def describe(self) -> None:
        return None

    pool = describe  # type: ignore[assignment]

    def vocabulary(self) -> str:
        settings = {"count": self.experiment.vocabulary.descriptors} | self._chosen("seed")
        return self._digest("bags:scaling", settings, self.sample)

    def gather(self, part: str) -> str:
        inputs = self._of("vocabulary"), self.inputs.images[part]
        return self._digest("bags:store", self._chosen("standardise"), *inputs)

    @property
    def _encoder(self) -> Spec:
        return self._chosen("reads", "standardise", "seed")


class StudyDigests(Digests):
    """The stages and results that belong to no one experiment."""

    def __init__(self, run: Run) -> None:
        settings = {
            "experiments": run.top.run,
            "variants": list(run.settings.ablations.values()),
            "protocol": run.top.sampling.model_dump(exclude={"experiment"}),
        }
        super().__init__(run, settings)

    def gather(self, part: str) -> str:
        return self.run.digests(self.run.top.sampling.experiment).of("gather", {"part": part})

    def control(self) -> str:
        return self._digest("studies:control", {}, self.boxes)

    def cover(self) -> str:
        return self._digest("studies:cover", {}, self._of("control"))

    def cross_validate(self, file: str, learner: str) -> str:
        settings = {"file": str(self.bag_files[file]), "learner": learner}
        settings |= self.run.top.classic.model_dump(exclude={"models"})
        return self._digest("studies:validate", settings | self.learners[learner], file)

    def everything(self) -> list[str]:
        return self.validated if self.run.bag_files else [self.covered]

    @cached_property
    def bag_files(self) -> dict[str, Path]:
        """The files, under names that change with their content."""
        if not (files := self.run.bag_files):
            raise UserError(
                "Name the files: snakemake classic --config bag_files=FIRST.csv,SECOND.arff"
            )
        if missing := [str(file) for file in files if not file.is_file()]:
            raise UserError(f"No such bag file: {', '.join(missing)}")
        return {f"{safe_name(f.stem)}_{content_hash(f.read_bytes())[:12]}": f for f in files}

    @property
    def learners(self) -> dict[str, Spec]:
        return self.run.settings.classic_models

    @property
    def validated(self) -> list[str]:
        pairs = ((file, learner) for file in self.bag_files for learner in self.learners)
        return [self._of("cross_validate", *pair) for pair in pairs]

    @property
    def sampled(self) -> list[str]:
        inputs = self.run.inputs
        return [name for part in inputs.parts for name in (self.gather(part), inputs.table(part))]

    @property
    def boxes(self) -> list[str]:
        if not self.run.inputs.truth:
            raise UserError("This target needs a data set with boxes.")
        return [self.run.inputs.table("all"), self.run.inputs.truth]

    @property
    def covered(self) -> str:
        return self._of("cover")
