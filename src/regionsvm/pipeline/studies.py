"""The second paper's side studies, each a target of its own."""

from pathlib import Path

from regionsvm.errors import UserError
from regionsvm.files import content_hash
from regionsvm.pipeline.jobs import Job, Ledger
from regionsvm.pipeline.targets import Targets
from regionsvm.schema import Classic


class Studies:
    def __init__(self, targets: Targets) -> None:
        self.targets, self.data, self.add = targets, targets.data, targets.add

    def sampling(self) -> Job:
        settings = self.targets.settings.top.sampling
        plan = self.targets.plan(settings.experiment, None)
        (fit, fit_content), (test, test_content) = (
            self.data.stored(self.data.fit.table),
            self.targets.test_table,
        )
        return self.add(
            "sampling",
            "sampling:write",
            {"fit_bags": plan.fit_bags, "test_bags": plan.test_bags}
            | settings.model_dump(exclude={"experiment"}),
            unhashed={"fit_table": fit, "test_table": test},
            content=[fit_content, test_content],
            result=("all", "sampling/table.csv"),
            megabytes=500,
            minutes=settings.repeats,
        )

    def objectness(self) -> Job:
        table, content = self._with_boxes()
        result = ("all", "objectness/weights.json")
        return self.add(
            "objectness",
            "objectness:fit",
            {},
            unhashed=table,
            content=content,
            result=result,
            megabytes=2000,
        )

    def coverage(self) -> Job:
        table, content = self._with_boxes()
        control = self.add(
            "control", "objectness:control", {}, unhashed=table, content=content, megabytes=2000
        )
        counts = [
            self.add(
                "cover",
                "objectness:cover",
                {"control": control, "images": self.data.test.table.images[rows].tolist()},
                unhashed=table,
                content=content,
            )
            for rows in self.data.test.shards(self.targets.settings.top.images_per_job)
        ]
        result = ("all", "objectness/coverage.csv")
        return self.add("coverage", "objectness:coverage", {"counts": counts}, result=result)

    def _with_boxes(self) -> tuple[dict[str, str], list[str]]:
        if not self.targets.truth:
            raise UserError("This target needs a data set with boxes.")
        table, content = self.data.stored(self.data.dataset)
        return {"table": table}, [content, self.targets.truth]


def classic(ledger: Ledger, files: list[Path], settings: Classic) -> Job:
    from regionsvm.studies.classic import LEARNERS

    if not files:
        raise UserError(
            "Name the files: snakemake classic --config bag_files=FIRST.csv,SECOND.arff"
        )
    if missing := [str(file) for file in files if not file.is_file()]:
        raise UserError(f"No such bag file: {', '.join(missing)}")
    rows = [
        ledger.add(
            "cross_validate",
            "classic:validate",
            {"learner": learner, **settings.model_dump()},
            unhashed={"file": str(file)},
            content=content,
            megabytes=file.stat().st_size / 1e5,
            minutes=settings.repeats * file.stat().st_size / 1e6,
        )
        for file in files
        for content in [(file.name, content_hash(file.read_bytes()))]
        for learner in LEARNERS
    ]
    return ledger.add("classic", "classic:table", {"rows": rows}, result=("all", "accuracy.csv"))
