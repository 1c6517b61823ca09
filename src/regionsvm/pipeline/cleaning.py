"""Removing the intermediates that no result depends on."""

import json
import re
import shutil
from pathlib import Path

from regionsvm.files import PARTIAL_PREFIX
from regionsvm.pipeline.jobs import WORK, ancestry

_DIGEST = re.compile("[0-9a-f]{20}")


def clean(folder: Path, wanted: list[str]) -> tuple[int, int]:
    """Keep what the `wanted` jobs, and the results now in `folder`, were or would be made from.

    Only files that we named are removed. Returns their number and their bytes.
    """
    work = folder / WORK
    planned = [
        str(path.relative_to(work / "jobs").with_suffix("")) for path in work.glob("jobs/**/*.json")
    ]
    results = ancestry(folder, [name for name in planned if not _DIGEST.fullmatch(Path(name).name)])
    present = [
        name for name, job in results.items() if job.is_result and (folder / job.output).exists()
    ]
    used = set()
    for job in ancestry(folder, wanted + present).values():
        used |= {job.identity, *_DIGEST.findall(json.dumps(job.arguments))}
    candidates = [
        *work.glob("*/*"),
        *(path for kind in ("jobs", "logs", "usage") for path in work.glob(f"{kind}/*/*")),
    ]
    unused = [path for path in candidates if _DIGEST.fullmatch(path.stem) and path.stem not in used]
    unused += folder.rglob(f"{PARTIAL_PREFIX}*")
    size = 0
    for path in filter(Path.exists, unused):
        size += sum(file.lstat().st_size for file in [path, *path.rglob("*")])
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
    return len(unused), size
