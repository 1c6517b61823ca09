"""One invocation of the workflow: its settings, its results folder and its jobs."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from regionsvm.data.dataset import Dataset
from regionsvm.data.prepare import BUILT_IN, describe, locate, prepare
from regionsvm.errors import UserError
from regionsvm.pipeline.jobs import WORK, Job, Ledger, read_job
from regionsvm.pipeline.plan import Data
from regionsvm.pipeline.sources import PACKAGE, Sources
from regionsvm.pipeline.studies import Studies, classic
from regionsvm.pipeline.targets import Targets
from regionsvm.settings import resolve

BAG_FILES_FOLDER = "bag_files"


def workflow_folder() -> Path:
    """Where the Snakefile is: inside an installed package, or at the top of a checkout."""
    packaged = PACKAGE / "_workflow"
    return packaged if packaged.is_dir() else PACKAGE.parents[1]


class Run:
    """Checks the settings at once. The data is read only when a target needs it."""

    def __init__(self, defaults: Path, changes: Mapping[str, Any]) -> None:
        self.settings = resolve(defaults, changes)
        top = self.settings.top
        self.launch_folder = Path.cwd()
        self.source = top.data if top.data in BUILT_IN else str(_absolute(top.data))
        self.bag_files = [_absolute(file) for file in top.bag_files]
        results = _absolute(top.results)
        self.folder = results / BAG_FILES_FOLDER if self.bag_files else locate(self.source, results)
        self.ledger = Ledger(
            self.folder, Sources(self.folder / WORK / "sources.json", self.launch_folder)
        )
        self.lock = FileLock(self.folder / WORK / "lock", thread_local=False)
        self.may_download = True
        self.fork_server: object = None  # held here, so that it lives as long as the run

    def take_lock(self) -> None:
        """It is held until this process ends, however it ends."""
        try:
            self.lock.acquire(timeout=0)
        except Timeout:
            raise UserError(
                f"Another run is at work in {self.folder}. Wait, or choose another results folder."
            ) from None

    @cached_property
    def dataset(self) -> Dataset:
        if self.bag_files:
            raise UserError("The setting bag_files is for the target `classic` alone.")
        self.take_lock()
        top = self.settings.top
        return prepare(
            self.source,
            self.folder,
            skip_unreadable=top.skip_unreadable,
            may_download=self.may_download,
            **top.splitting.model_dump(),
        )

    def describe(self) -> str:
        return describe(self.dataset, self.folder)

    @cached_property
    def targets(self) -> Targets:
        return Targets(
            self.settings, Data(self.ledger, self.dataset, self.settings.top.classes_per_job)
        )

    @cached_property
    def studies(self) -> Studies:
        return Studies(self.targets)

    def plan_result(self, rule: str, key: str) -> None:
        """Plan a job with fixed names, from its rule and the folder that it writes in."""
        if rule == "classic":
            self.take_lock()
            classic(self.ledger, self.bag_files, self.settings.top.classic)
        elif key == "all":
            getattr(self.targets if rule in ("summary", "ablations") else self.studies, rule)()
        elif key.startswith("ablations/"):
            self.targets.ablations()
        else:
            self.targets.results(key.partition("/")[0])

    def job(self, name: str) -> Job:
        """A job that this process planned or, on a compute node, that the submitting one did."""
        if name not in self.ledger.jobs:
            self.ledger.jobs[name] = read_job(self.folder, name)
        return self.ledger.jobs[name]

    def package_link(self) -> str:
        """A folder that holds this package and nothing else, for another environment's Python."""
        link = self.folder / WORK / "package" / PACKAGE.name
        if link.resolve() != PACKAGE.resolve():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(PACKAGE)
        return f"{WORK}/package"


def _absolute(path: str) -> Path:
    return Path(path).expanduser().absolute()
