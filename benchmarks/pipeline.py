"""From JPEGs to Table 1, in wall time on the same cores, and how far more cores would go."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
from harness import Comparison, Options, snakemake, timed_command

from regionsvm.figures.tables import read_estimates


def comparisons(options: Options) -> Iterator[Comparison]:
    results = options.scratch / "pipeline"
    settings = {"data": options.data, "run": "paper"}
    ours = snakemake(results, options.cores, settings, "table1")
    # The peer is handed the labels, since our reader would also hash every image.
    dataset, listing = options.dataset(), options.scratch / "listing.joblib"
    paths = [dataset.path(row) for row in range(len(dataset))]
    joblib.dump((paths, dataset.labels, dataset.splits), listing)
    stock = Path(__file__).with_name("stock.py")
    theirs, printed = timed_command(sys.executable, stock, listing, options.cores)
    maps = {model: float(value) for model, value in map(str.split, printed.splitlines())}
    estimates = read_estimates(next(results.glob("*/paper/uncertainty.csv")))
    yield Comparison(
        "JPEGs to Table 1, `paper`",
        "stock parts",
        replace(ours, quality=np.mean([estimates[model, ""].map for model in maps])),
        replace(theirs, quality=np.mean(list(maps.values()))),
        "mean mAP",
        target=2.5,
    )
    yield Comparison("A rerun with nothing to do", "", snakemake(results, 1, settings, "table1"))
