"""One invocation of the workflow: its settings, its data, and its claim on the results folder."""

import json
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, chdir, suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from regionsvm.data.dataset import Dataset
from regionsvm.data.prepare import BUILT_IN, describe, is_of_bags, locate, prepare
from regionsvm.data.walk import holds_bags
from regionsvm.errors import UserError
from regionsvm.files import PARTIAL_PREFIX, exclusive, read_json, write_text
from regionsvm.parts import KINDS, Spec, pinned, require_known
from regionsvm.settings import ENCODER_PARTS, FOR_BAGS, Experiment, resolve
from regionsvm.stages.code import PACKAGE, Code
from regionsvm.stages.digests import BagDigests, Digests, ExperimentDigests, StudyDigests
from regionsvm.stages.inputs import DIGEST_LENGTH, Inputs

DIGEST = re.compile(f"[0-9a-f]{{{DIGEST_LENGTH}}}")
RECORDS = Path("work", "current")
_NOT_STAGES = ("current", "demo", "index", "package")


def workflow_folder() -> Path:
    """Where the Snakefile is: inside an installed package, or at the top of a checkout."""
    packaged = PACKAGE / "_workflow"
    return packaged if packaged.is_dir() else PACKAGE.parents[1]


class Run:
    """Checks the settings at once. The data is read only when a target needs it.

    Parameters
    ----------
    changes : dict
        The user's settings.
    mode : callable
        Returns "work" if jobs will run, "look" for a dry run or a report, and "node" inside a
        cluster job. Only "work" locks the folder and changes what counts as current.
    announce : callable
        Is given the summary of the data.
    """

    def __init__(
        self, changes: Mapping[str, Any], mode: Callable[[], str], announce: Callable[[str], Any]
    ) -> None:
        self.settings = resolve(workflow_folder() / "config.yaml", changes)
        self.top = top = self.settings.top
        self.mode, self.announce, self.launch_folder = mode, announce, Path.cwd()
        self.source = top.data if top.data in BUILT_IN else str(_absolute(top.data))
        self.bag_files = [_absolute(file) for file in top.bag_files]
        self.rule_files = [str(_absolute(file)) for file in top.rules]
        results = _absolute(top.results)
        self.folder = results / "bag_files" if self.bag_files else locate(self.source, results)
        if "run" not in changes and not self.bag_files and self.data_is_bags:
            top.run = [FOR_BAGS]
        self.reads_bags = self.settings.experiments[top.run[0]].reads == "bags"
        self.code = Code(self.folder / "work" / "code.json", self.launch_folder)
        self.lock, self._locked = ExitStack(), False
        self.known: dict[str, tuple[Digests, Spec]] = {}
        self.experiment = cache(self._experiment)
        self._digests, self._studies = cache(self._new_digests), StudyDigests(self)
        sys.path.append(str(self.launch_folder))  # The user's own parts declare their needs too.

    @cached_property
    def data_is_bags(self) -> bool:
        """This reads only the labels, so it can be asked before the data is checked."""
        return is_of_bags(self.source, self.folder, self.settings.reading)

    @cached_property
    def dataset(self) -> Dataset:
        if self.bag_files:
            raise UserError("The setting bag_files is for the target `classic` alone.")
        if self.mode() == "node":
            return Dataset.load(self.folder / read_json(self.folder / RECORDS / "data.json"))
        self._take_lock()
        dataset = prepare(
            self.source,
            self.folder,
            reading=self.settings.reading,
            skip_unreadable=self.top.skip_unreadable,
            may_download=self.mode() == "work",
            **self.top.splitting.model_dump(),
        )
        self.announce(describe(dataset, self.folder))
        return dataset

    @cached_property
    def inputs(self) -> Inputs:
        top = self.top
        inputs = Inputs(self.dataset, self.folder, top.images_per_job, top.classes_per_job)
        self.record("", "data", inputs.table("all"))  # Nodes read this, and not the user's files.
        return inputs

    def digests(self, name: str, seed: int | None = None) -> ExperimentDigests:
        """Those of an experiment, by default at its first seed."""
        return self._digests(name, self.experiment(name).seeds[0] if seed is None else seed)

    def digests_for(self, wildcards: Mapping[str, str]) -> Digests:
        """Those that a job with these wildcards belongs to."""
        if "digest" in wildcards:
            return self.look_up(wildcards["digest"])[0]
        if folder := wildcards.get("folder") or wildcards.get("experiment"):
            name, _, seed = folder.removeprefix("ablations/").partition("/seeds/")
            return self.digests(name, int(seed) if seed else None)
        return self._studies

    def look_up(self, digest: str) -> tuple[Digests, Spec]:
        """The `Digests` that gave this digest, and the settings that it covers."""
        # Only a cluster's node meets a digest that its own process has not computed.
        candidates = self._all_digests()
        while digest not in self.known:
            if not (digests := next(candidates, None)):
                raise UserError("The code or the settings changed during the run. Run it again.")
            with suppress(UserError):
                list(digests().everything())
        return self.known[digest]

    def parts_for(self, digest: str) -> Spec:
        settings = self.look_up(digest)[1]
        return {role: settings[role] for role in KINDS if settings.get(role)}

    def record(self, folder: str, name: str, content: Any) -> str:
        """Keep `content` in a file whose date says when it last changed, and return its path.

        A dry run must not disturb a run at work, so it writes a change beside the file.
        """
        self._take_lock()
        file, text = self.folder / RECORDS / folder / f"{name}.json", json.dumps(content)
        if self.mode() != "node" and not (file.exists() and file.read_text() == text):
            file = file.with_suffix(".dry") if self.mode() == "look" else file
            write_text(file, text)
        return str(file.relative_to(self.folder))

    def clean(self, wanted: Iterable[str]) -> None:
        """Remove what is named by a digest that neither `wanted` nor a result's record mentions."""
        self._take_lock()
        records = self.folder / RECORDS
        texts = [
            record.read_text()
            for record in records.rglob("*.json")
            if (self.folder / record.parent.relative_to(records)).exists()
        ]
        used = set(DIGEST.findall(" ".join([*wanted, *texts])))
        stages = [path for path in self.folder.glob("work/*") if path.name not in _NOT_STAGES]
        unused = [path for stage in stages for path in _unused(stage, used)]
        unused += self.folder.rglob(f"{PARTIAL_PREFIX}*")
        size = 0
        for path in filter(Path.exists, unused):
            size += sum(file.lstat().st_size for file in [path, *path.rglob("*")])
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        self.announce(f"Removed {len(unused)} unused files and folders, {size / 1e6:.0f} MB.")

    def package_link(self) -> Path:
        """A folder that holds this package and nothing else, for another environment's Python."""
        link = self.folder / "work" / "package" / PACKAGE.name
        if link.resolve() != PACKAGE.resolve():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(PACKAGE)
        return link.parent.relative_to(self.folder)

    def _take_lock(self) -> None:
        """The lock is held until `lock` is closed or this process ends, however it ends."""
        if self.mode() == "work" and not self._locked:
            try:
                self.lock.enter_context(exclusive(self.folder / "work" / "lock", wait=False))
            except BlockingIOError:
                raise UserError(
                    f"Another run is at work in {self.folder}. "
                    "Wait, or choose another results folder."
                ) from None
            self._locked = True

    def _new_digests(self, name: str, seed: int) -> ExperimentDigests:
        are_bags = holds_bags(self.dataset.files)
        for other in name, self.top.run[0]:
            if are_bags != (self.settings.experiments[other].reads == "bags"):
                raise UserError(
                    f"The data holds bags of features, but the experiment {other} reads images. "
                    f"Run `{FOR_BAGS}`, or an experiment with the line `extends: {FOR_BAGS}`."
                    if are_bags
                    else f"The experiment {other} reads bags, but the data holds images."
                )
        return (BagDigests if are_bags else ExperimentDigests)(self, name, seed)

    def _experiment(self, name: str) -> Experiment:
        """Its settings, once its parts have fetched and fixed what they need."""
        require_known(name, self.settings.experiments, "run")
        experiment = self.settings.experiments[name]
        parts = {role: getattr(experiment, role) for role in (*ENCODER_PARTS, "segmenter")}
        with chdir(self.launch_folder):
            for role, spec in parts.items():
                parts[role] = spec and pinned(role, spec)
        return experiment.model_copy(update=parts)

    def _all_digests(self) -> Iterator[Callable[[], Any]]:
        """The likeliest come first, since an experiment that is not run may want a download."""
        experiments = self.settings.experiments
        names = [*self.top.run, "", self.top.sampling.experiment, *self.settings.ablations]
        for name in [*names, *experiments]:
            if not name:
                yield lambda: self._studies
            else:
                yield from (partial(self.digests, name, seed) for seed in experiments[name].seeds)


def _unused(folder: Path, used: set[str]) -> Iterator[Path]:
    for path in folder.iterdir() if folder.is_dir() else ():
        if set(re.findall(rf"\b{DIGEST.pattern}\b", path.name)) - used:
            yield path
        else:
            yield from _unused(path, used)


def _absolute(path: str) -> Path:
    return Path(path).expanduser().absolute()
