"""An experiment's tables, settings and cost on one page, for the report."""

import json
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt

from regionsvm.figures.text import markdown_table, read_csv
from regionsvm.files import write_text

_HEAD = """<!doctype html><meta charset="utf-8"><title>Tables</title><style>
body { font: 15px/1.5 system-ui, sans-serif; margin: 2em; color: #222 }
table { border-collapse: collapse; margin: 1em 0; font-variant-numeric: tabular-nums }
th, td { padding: .2em .7em; border-bottom: 1px solid #ddd }
</style>
"""


def write_page(manifest: dict[str, Any], folder: Path) -> None:
    thresholds = read_csv(folder / "thresholds.csv")
    saved = manifest["settings"]["export"]
    operating = [
        [
            row["class"],
            *(
                f"{float(row[key]):.1f}" if row[key] else ""
                for key in ("precision", "recall", "f1")
            ),
        ]
        for row in thresholds
        if row["model"] == saved
    ]
    costs = [[stage, *map(str, cost.values())] for stage, cost in manifest["cost"].items()]
    facts = {key: manifest[key] for key in ("settings", "data", "code", "libraries")}
    blocks = [
        *((folder / f"{name}.md").read_text("utf-8") for name in ("table1", "localisation")),
        f"# The saved model, `{saved}`, at its thresholds",
        markdown_table(["class", "test precision", "test recall", "F1"], operating),
        "# Cost",
        markdown_table(["stage", "jobs", "processor seconds", "peak MB"], costs),
        "# Settings",
        "\n".join("    " + line for line in json.dumps(facts, indent=2).splitlines()),
    ]
    page = MarkdownIt("js-default").render("\n\n".join(blocks))  # this preset passes no HTML
    write_text(folder / "tables.html", _HEAD + page)
