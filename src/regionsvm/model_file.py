"""The model file: an uncompressed NumPy archive of plain arrays, with a JSON header."""

import json
import math
import zipfile
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, reduce
from itertools import islice
from pathlib import Path
from typing import Any, get_args

import numpy as np

from regionsvm.bags import Bags
from regionsvm.errors import UserError
from regionsvm.evaluation.decision import Decision, Labels
from regionsvm.models.base import Point, Prediction, State
from regionsvm.parts import Spec, build, is_own, portable
from regionsvm.records import load_arrays, save_arrays

FORMAT_VERSION = 2
AVERAGE = "average"
_MAY_BE_INFINITE = ("history", "reach")  # the log of training, and distances in Citation-kNN


@dataclass(frozen=True)
class ModelFile:
    """Everything that is needed to classify and segment a new image.

    Attributes
    ----------
    classes : list of str
    decision : Decision
        What the scores mean: the thresholds and the calibration.
    encoder : dict
        The settings of `Encoder`, with `max_side` and the `levels` of deep images (or None).
        A model of bags from files has only `reads`, `standardise` and `seed`.
    model : dict
        The kind of model, and its options. The kind "average" has `members`, each with its
        `model`, the `weight` of its scores, and the number of its `states`.
    chosen : dict
        The point of the model's grid that held-out images preferred.
    vocabulary : dict of arrays
        What the coder learned, or the scaling of bags from files.
    states : list of dict of arrays
        What the model learned. Each state covers a run of classes.
    segmenter : dict or None
        The kind of segmenter, and its options. Without one, masks are the model's regions.
    segmenter_state : dict of arrays
        What the segmenter learned.
    trained_on : (n_images,) uint64 or None
        The `short_hashes` of the training images' files, if they are known.
    """

    classes: list[str]
    decision: Decision
    encoder: Spec
    model: Spec
    chosen: Point
    vocabulary: State
    states: list[State]
    segmenter: Spec | None = None
    segmenter_state: State = field(default_factory=dict)
    trained_on: np.ndarray | None = None

    def save(self, path: Path) -> None:
        header = {name: getattr(self, name) for name in self.__dataclass_fields__}
        if descriptor := self.encoder.get("descriptor"):
            header["encoder"] = self.encoder | {"descriptor": portable("descriptor", descriptor)}
        header["decision"] = asdict(self.decision)
        header["thresholds"] = header["decision"].pop("thresholds")
        parts = {str(number): state for number, state in enumerate(self.states)}
        parts |= {
            "vocabulary": header.pop("vocabulary"),
            "segmenter": header.pop("segmenter_state"),
        }
        if header.pop("trained_on") is not None:
            parts["training"] = {"hashes": np.asarray(self.trained_on)}
        text = json.dumps({"format": FORMAT_VERSION, **header, "states": len(self.states)})
        arrays = {f"{part}/{k}": v for part, state in parts.items() for k, v in state.items()}
        save_arrays(path, {"header": np.frombuffer(text.encode(), np.uint8), **arrays})

    @classmethod
    def load(cls, path: Path) -> ModelFile:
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
            header["decision"] = Decision(header.pop("thresholds"), **header["decision"])
            header["states"] = [parts[str(number)] for number in range(header["states"])]
            vocabulary, segmenter = (parts.get(name, {}) for name in ("vocabulary", "segmenter"))
            header["trained_on"] = parts.get("training", {}).get("hashes")
            return cls(**header, vocabulary=vocabulary, segmenter_state=segmenter)
        except UserError:
            raise
        except Exception as error:  # damage makes zipfile and NumPy raise errors of many types
            raise damaged(path, error) from error

    @property
    def reads_bags(self) -> bool:
        return self.encoder.get("reads") == "bags"

    @property
    def members(self) -> list[Spec]:
        if self.model["kind"] == AVERAGE:
            return self.model["members"]
        return [{"model": self.model, "weight": 1, "states": len(self.states)}]

    @property
    def specs(self) -> list[Spec]:
        return [member["model"] for member in self.members]

    def with_specs(self, specs: list[Spec]) -> Spec:
        """What `model` would be with these in place of `specs`."""
        members = [old | {"model": spec} for old, spec in zip(self.members, specs, strict=True)]
        return self.model | {"members": members} if self.model["kind"] == AVERAGE else specs[0]

    @cached_property
    def _learners(self) -> list[Any]:
        return [build("model", spec, self.encoder["seed"]) for spec in self.specs]

    def predict(self, bags: Bags) -> Prediction:
        """The members' weighted scores, with the regions of the first member that has any."""
        states, predictions, scores = iter(self.states), [], []
        for member, learner in zip(self.members, self._learners, strict=True):
            own = [learner.predict(state, bags) for state in islice(states, member["states"])]
            predictions.append(join(own, axis=1))
            scores.append(member["weight"] * predictions[-1].scores)
        shown = min(predictions, key=lambda prediction: prediction.figure is None)
        return replace(shown, scores=reduce(np.add, scores))


def reads_bags(path: Path) -> bool:
    """Whether a model is one of bags, from its header alone. `load` reports any damage."""
    try:
        with np.load(path, allow_pickle=False) as arrays:
            return json.loads(arrays["header"].tobytes())["encoder"]["reads"] == "bags"
    except Exception:
        return False


def short_hashes(hashes: np.ndarray) -> np.ndarray:
    """The first 64 bits of each of `Dataset.hashes`."""
    return np.array([int(text[:16], 16) for text in hashes.tolist()], np.uint64)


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
    encoder["levels"], header["decision"] = None, {}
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
    decision = Decision(thresholds, **header["decision"])
    if not (
        decision.labels in get_args(Labels)
        and len(decision.offsets) in (len(classes), len(classes) * decision.likeliest)
        and math.isfinite(sum(decision.offsets))
        and 0 < decision.slope < math.inf
    ):
        raise ValueError("its calibration does not fit its classes")
    if encoder.get("reads") == "bags":
        return
    if not (isinstance(encoder["max_side"], int) and encoder["max_side"] > 0):
        raise ValueError("its max_side is not a whole number above 0")
    if (levels := encoder.get("levels")) is not None:
        low, high = levels
        if not (math.isfinite(high - low) and low <= high):
            raise ValueError("its levels are not a range")
