"""Record what an experiment's results came from, and what they cost."""

import platform
from collections import defaultdict
from pathlib import Path
from typing import Any

from regionsvm.figures.summary import write_page
from regionsvm.files import read_json, write_json
from regionsvm.pipeline.jobs import ancestry, usage_path
from regionsvm.pipeline.sources import LIBRARIES, library_version


def write(
    output: Path,
    version: str,
    settings: dict[str, Any],
    data: dict[str, Any],
    results: list[str],
    names: list[str],
    selections: dict[str, str],
) -> None:
    jobs = ancestry(Path(), names)
    stages: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for job in jobs.values():
        if (path := Path(usage_path(job.name))).exists():
            usage, stage = read_json(path), stages[job.rule]
            stage["jobs"] += 1
            stage["cpu_seconds"] += usage["cpu_seconds"]
            stage["peak_megabytes"] = max(stage["peak_megabytes"], usage["megabytes"])
    libraries = {LIBRARIES[module]: library_version(module) for module in LIBRARIES}
    manifest = {
        "settings": settings,
        "seed": settings["seeds"][0],
        "data": data,
        "code": {
            "regionsvm": version,
            "digests": {jobs[name].rule: jobs[name].identity for name in names},
        },
        "libraries": {"python": platform.python_version()}
        | {k: v for k, v in libraries.items() if v},
        "machine": platform.machine(),
        "selection": {name: read_json(Path(file))["grid"] for name, file in selections.items()},
        "cost": {rule: {k: round(v) for k, v in stage.items()} for rule, stage in stages.items()},
    }
    write_page(
        manifest,
        tables=[output.with_name("table1.md"), output.with_name("localisation.md")],
        thresholds=output.with_name("thresholds.csv"),
        page=output.with_name("tables.html"),
    )
    write_json(output, manifest)
