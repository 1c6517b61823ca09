"""The results that users ask for, each under a fixed name."""

from functools import cache, cached_property
from importlib import metadata
from typing import Any

from regionsvm.data.truth import truth_digest
from regionsvm.errors import UserError
from regionsvm.files import digest as digest_of_arrays
from regionsvm.pipeline.jobs import Job
from regionsvm.pipeline.plan import Data, Plan
from regionsvm.schema import Experiment
from regionsvm.settings import Resolved


class Targets:
    """Jobs are planned when first asked for, so a run pays only for its own targets."""

    def __init__(self, settings: Resolved, data: Data) -> None:
        self.settings, self.data, self.add = settings, data, data.ledger.add
        self.plan, self.results = cache(self._plan), cache(self._results)

    @cached_property
    def truth(self) -> str:
        return truth_digest(self.data.dataset)

    @cached_property
    def test_table(self) -> tuple[str, str]:
        return self.data.stored(self.data.test.table)

    def experiment(self, name: str) -> Experiment:
        if name in self.settings.experiments:
            return self.settings.experiments[name]
        if name in self.settings.ablations:
            return self.settings.ablations[name].experiment
        raise UserError(f"There is no experiment {name!r}.")

    def _plan(self, name: str, seed: int | None = None) -> Plan:
        experiment = self.experiment(name)
        if experiment.descriptor["kind"] == "dinov2":
            from regionsvm.parts import build

            spec = experiment.descriptor | build("descriptor", experiment.descriptor, 0).pinned()
            experiment = experiment.model_copy(update={"descriptor": spec})
        seed = experiment.seeds[0] if seed is None else seed
        return Plan(self.data, experiment, seed, self.settings.top.images_per_job)

    def _report(
        self, rule: str, name: str, plan: Plan, output: str, content: Any = None, **arguments: Any
    ) -> Job:
        models = [(key, model.selection, model.scores) for key, model in plan.models.items()]
        table, table_content = self.test_table
        return self.add(
            rule,
            f"{rule}:write",
            {"scored": {"experiment": name, "bags": plan.test_bags, "models": models}, **arguments},
            unhashed={"table": table},
            content=[table_content, content],
            result=(output.rpartition("/")[0], output),
            megabytes=400 + plan.evidence_megabytes * len(models),
            minutes=plan.evidence_megabytes / 100,
        )

    def _table1(self, name: str, folder: str, seed: int | None = None) -> Job:
        plan = self.plan(name, seed)
        options = {"resamples": plan.experiment.resamples, "seed": plan.seed}
        return self._report("tables", name, plan, f"{folder}/table1.csv", **options)

    def _results(self, name: str) -> dict[str, Job]:
        """All results of one experiment, by rule."""
        plan = self.plan(name, None)
        experiment, dataset = plan.experiment, self.data.dataset
        if experiment.export not in plan.models:
            raise UserError(
                f"Setting {name}.export is {experiment.export!r}, which is not a model."
            )
        for what, known in [("classes", dataset.classes), ("images", self.data.test.table.images)]:
            if unknown := [n for n in getattr(experiment.figure1, what) if n not in known]:
                raise UserError(
                    f"Setting {name}.figure1.{what}: {unknown[0]!r} is not among the test {what}."
                )
        table = self._table1(name, name)
        jobs = [
            table,
            self._report(
                "masks", name, plan, f"{name}/figure1.png", **experiment.figure1.model_dump()
            ),
            self._report("localisation", name, plan, f"{name}/localisation.csv", self.truth),
            self._report(
                "diagnostics", name, plan, f"{name}/mistakes.html", model=experiment.export
            ),
            self.add(
                "export",
                "export:copy",
                {"model": plan.models[experiment.export].model},
                result=(name, f"{name}/model.npz"),
            ),
        ]
        first, *others = experiment.seeds
        runs = [(first, table), *((s, self._table1(name, f"{name}/seeds/{s}", s)) for s in others)]
        jobs.append(
            self.add(
                "seeds", "comparisons:seeds", {"runs": runs}, result=(name, f"{name}/seeds.csv")
            )
        )
        data = {
            "origin": dataset.origin,
            "images": len(dataset),
            "classes": len(dataset.classes),
            "digest": digest_of_arrays(
                *(
                    array
                    for part in (self.data.fit.table, self.data.test.table)
                    for array in (part.hashes, part.folds, part.labels)
                )
            ),
        }
        facts = {
            "version": metadata.version("regionsvm"),
            "settings": experiment.model_dump(),
            "data": data,
            "results": jobs,
            "names": [job.name for job in jobs],
            "selections": {key: model.selection for key, model in plan.models.items()},
        }
        jobs.append(
            self.add("manifest", "manifest:write", facts, result=(name, f"{name}/manifest.json"))
        )
        return {job.rule: job for job in jobs}

    def summary(self) -> Job:
        experiments = [
            (name, self.results(name)["tables"], self.results(name)["localisation"])
            for name in self.settings.top.run
        ]
        arguments = {"experiments": experiments, "origin": self.data.dataset.origin}
        return self.add("summary", "comparisons:summary", arguments, result=("all", "summary.md"))

    def ablations(self) -> Job:
        runs = [
            (variant.group, variant.label, self._table1(name, f"ablations/{name}"))
            for name, variant in self.settings.ablations.items()
        ]
        return self.add(
            "ablations",
            "comparisons:ablations",
            {"runs": runs, "origin": self.data.dataset.origin},
            result=("all", "ablations/ablations.csv"),
        )
