"""Collect an experiment's scores and regions for its tables and figures."""

from pathlib import Path
from typing import TypedDict

import numpy as np

from regionsvm.bags import offsets_of, ranges
from regionsvm.data.dataset import Dataset
from regionsvm.evaluation.outcome import ModelOutcome, Outcome
from regionsvm.files import read_json
from regionsvm.models.base import Prediction, unpack_histories
from regionsvm.records import Records, load_arrays
from regionsvm.regions.geometry import geometry_of


class Scored(TypedDict):
    experiment: str
    bags: str
    models: list[tuple[str, str, str]]  # name, selection and scores


def load_outcome(scored: Scored, table: str) -> Outcome:
    """The stores are in the order of the images' hashes, and the outcome in that of their names."""
    test, records = Dataset.load(Path(table)), Records.read(Path(scored["bags"]))
    order = np.argsort(test.images, kind="stable")
    geometries = [geometry_of(records.field("geometry", image)) for image in order]
    stored = offsets_of(records.sizes)
    regions = ranges(stored[order], stored[order + 1])
    models = {}
    for name, selection, scores in scored["models"]:
        chosen, arrays = read_json(Path(selection)), load_arrays(Path(scores))
        regional = [arrays[key][regions] for key in ("evidence", "figure") if key in arrays]
        models[name] = ModelOutcome(
            Prediction(arrays["scores"][order], *regional),
            chosen["chosen"],
            chosen["val_map"],
            np.array(chosen["thresholds"]),
            unpack_histories(arrays),
        )
    offsets = offsets_of(records.sizes[order])
    return Outcome(scored["experiment"], test[order], models, offsets, geometries)
