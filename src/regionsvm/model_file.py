"""The model file: an uncompressed NumPy archive of plain arrays, with a JSON header."""

import json
import math
import zipfile
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from regionsvm.bags import Bags
from regionsvm.errors import UserError
from regionsvm.models.base import Point, Prediction, State
from regionsvm.parts import Spec, build, is_own
from regionsvm.records import load_arrays, save_arrays

FORMAT_VERSION = 2
_MAY_BE_INFINITE = ("history", "reach")  # the log of training, and distances in Citation-kNN


@dataclass(frozen=True)
class ModelFile:
    """Everything that is needed to classify and segment a new image.

    Attributes
    ----------
    classes : list of str
    thresholds : list of float
        A class is present where its score is above its threshold.
    encoder : dict
        The settings of `Encoder`, with `max_side` and the `levels` of deep images (or None).
    model : dict
        The kind of model, and its options.
    chosen : dict
        The point of the model's grid that held-out images preferred.
    vocabulary : dict of arrays
        What the coder learned.
    states : list of dict of arrays
        What the model learned. Each state covers a run of classes.
    segmenter : dict or None
        The kind of segmenter, and its options. Without one, masks are the model's regions.
    segmenter_state : dict of arrays
        What the segmenter learned.
    """

    classes: list[str]
    thresholds: list[float]
    encoder: Spec
    model: Spec
    chosen: Point
    vocabulary: State
    states: list[State]
    segmenter: Spec | None = None
    segmenter_state: State = field(default_factory=dict)

    def save(self, path: Path) -> None:
        header = {name: getattr(self, name) for name in self.__dataclass_fields__}
        if not is_own("descriptor", descriptor := dict(self.encoder["descriptor"])):
            descriptor.pop("folder", None)  # a path on its maker's machine
        header["encoder"] = self.encoder | {"descriptor": descriptor}
        parts = {str(number): state for number, state in enumerate(self.states)}
        parts |= {
            "vocabulary": header.pop("vocabulary"),
            "segmenter": header.pop("segmenter_state"),
        }
        text = json.dumps({"format": FORMAT_VERSION, **header, "states": len(self.states)})
        arrays = {f"{part}/{k}": v for part, state in parts.items() for k, v in state.items()}
        save_arrays(path, {"header": np.frombuffer(text.encode(), np.uint8), **arrays})

    @classmethod
    def load(cls, path: Path) -> "ModelFile":
        """Open a file of this format or an earlier one."""
        try:
            path.open("rb").close()
        except OSError as error:
            raise UserError(f"Cannot read the model {path}: {error.strerror}.") from error
        try:
            header, parts = _read(path)
            if (version := header.pop("format")) > FORMAT_VERSION:
                raise UserError(
                    f"{path} has format {version}, from a later release. Upgrade regionsvm."
                )
            if version == 1:
                _upgrade_format_1(header)
            _check(header)
            header["states"] = [parts[str(number)] for number in range(header["states"])]
            vocabulary, segmenter = (parts.get(name, {}) for name in ("vocabulary", "segmenter"))
            return cls(**header, vocabulary=vocabulary, segmenter_state=segmenter)
        except UserError:
            raise
        except Exception as error:  # damage makes zipfile and NumPy raise errors of many types
            raise damaged(path, error) from error

    @cached_property
    def learner(self) -> Any:
        return build("model", self.model, self.encoder["seed"])

    def predict(self, bags: Bags) -> Prediction:
        return join([self.learner.predict(state, bags) for state in self.states], axis=1)


def join(predictions: list[Prediction], axis: int) -> Prediction:
    """Axis 0 joins predictions for different bags, and axis 1 for different classes."""
    fields = zip(*(vars(prediction).values() for prediction in predictions), strict=True)
    return Prediction(*(None if f[0] is None else np.concatenate(f, axis) for f in fields))  # type: ignore[arg-type]


def damaged(path: Path, error: Exception) -> UserError:
    cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error) or repr(error)
    return UserError(f"{path} is damaged, or not a regionsvm model ({cause}).")


def _read(path: Path) -> tuple[dict[str, Any], dict[str, State]]:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > path.stat().st_size:
            raise ValueError("it is compressed, or cut short")
        # NumPy misses a checksum if damage makes an array seem shorter than its member.
        if member := archive.testzip():
            raise ValueError(f"{member!r} fails its checksum")
    arrays = load_arrays(path)
    header = json.loads(arrays.pop("header").tobytes())
    parts: dict[str, State] = {}
    for key, array in arrays.items():
        part, name = key.split("/", 1)
        is_float = array.dtype.char in "efd"
        if not is_float and array.dtype.kind not in "biuU":
            raise ValueError(f"{key!r} has the type {array.dtype}")
        # A graph cut would never end on such weights.
        if is_float and name not in _MAY_BE_INFINITE and not np.isfinite(array).all():
            raise ValueError(f"{key!r} holds NaN or infinity")
        parts.setdefault(part, {})[name] = array
    return header, parts


def _upgrade_format_1(header: dict[str, Any]) -> None:
    encoder, model = header["encoder"], header["model"]
    encoder["levels"] = None
    if not is_own("model", model):
        model.pop("seed", None)  # it is the encoder's seed, which `build` passes on
    if encoder["descriptor"]["kind"] == "dinov2":
        encoder["descriptor"] |= {"precision": "float32", "resampling": "area"}


def _check(header: dict[str, Any]) -> None:
    """The parts' own options are checked where they are built."""
    classes, thresholds, encoder = header["classes"], header["thresholds"], header["encoder"]
    if not (isinstance(classes, list) and classes and all(name.encode() for name in classes)):
        raise ValueError("its classes have no names")
    if len(set(classes)) != len(classes):
        raise ValueError("it names a class twice")
    if len(thresholds) != len(classes) or any(map(math.isnan, thresholds)):
        raise ValueError("it does not have one threshold per class")
    if not (isinstance(encoder["max_side"], int) and encoder["max_side"] > 0):
        raise ValueError("its max_side is not a whole number above 0")
    if (levels := encoder.get("levels")) is not None:
        low, high = levels
        if not (math.isfinite(high - low) and low <= high):
            raise ValueError("its levels are not a range")
