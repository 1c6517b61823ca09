"""Apply a model file to the test images."""

from pathlib import Path

import numpy as np

from regionsvm.model_file import ModelFile, join
from regionsvm.models.base import pack_histories, unpack_histories
from regionsvm.records import Records, save_arrays

BYTES_AT_ONCE = 8 << 20  # about a processor's cache, as every class reads the same images


def score(output: Path, model: str, bags: str, all_at_once: bool) -> None:
    trained, records = ModelFile.load(Path(model)), Records.read(Path(bags))
    size = sum(values.nbytes for values in records.values.values())
    count = 1 if all_at_once else min(1 + size // BYTES_AT_ONCE, 1 + len(records) // 32)
    stored, parts = records.bags(), np.array_split(np.arange(len(records)), count)
    prediction = join([trained.predict(stored[part]) for part in parts], axis=0)
    histories = [history for state in trained.states for history in unpack_histories(state)]
    arrays = {name: array for name, array in vars(prediction).items() if array is not None}
    save_arrays(output, arrays | (pack_histories(histories) if histories else {}))
