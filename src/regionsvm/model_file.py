"""The model file: an uncompressed NumPy archive of plain arrays, with a JSON header."""

import json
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


@dataclass(frozen=True)
class ModelFile:
    """An encoder and all classes' models. Each of `states` covers a run of classes."""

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
        header = {"format": FORMAT_VERSION, **vars(self), "states": len(self.states)}
        parts = {str(number): state for number, state in enumerate(self.states)}
        parts["vocabulary"] = header.pop("vocabulary")
        parts["segmenter"] = header.pop("segmenter_state")
        arrays = {f"{part}/{k}": v for part, state in parts.items() for k, v in state.items()}
        save_arrays(
            path, {"header": np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays}
        )

    @classmethod
    def load(cls, path: Path) -> "ModelFile":
        try:
            with zipfile.ZipFile(path) as archive:
                if any(member.compress_type for member in archive.infolist()):
                    raise ValueError("it is compressed")
            arrays = load_arrays(path)
            header = json.loads(arrays.pop("header").tobytes())
            version = header.pop("format")
            if version == 1:
                header["encoder"]["levels"] = None
            elif version != FORMAT_VERSION:
                raise UserError(
                    f"{path} has format {version}, from a later release. Upgrade regionsvm."
                )
            if not is_own("model", header["model"]):
                header["model"].pop("seed", None)  # an earlier name of `random_state`
            parts: dict[str, State] = {}
            for key, array in arrays.items():
                part, name = key.split("/")
                parts.setdefault(part, {})[name] = array
            header["states"] = [parts[str(number)] for number in range(header["states"])]
            return cls(
                **header,
                vocabulary=parts.get("vocabulary", {}),
                segmenter_state=parts.get("segmenter", {}),
            )
        except UserError:
            raise
        except OSError as error:
            raise UserError(f"Cannot read the model {path}: {error.strerror}.") from error
        except (zipfile.BadZipFile, AttributeError, KeyError, TypeError, ValueError) as error:
            raise UserError(f"{path} is damaged, or not a regionsvm model ({error}).") from error

    @cached_property
    def learner(self) -> Any:
        return build("model", self.model, self.encoder["seed"])

    def predict(self, bags: Bags) -> Prediction:
        return join([self.learner.predict(state, bags) for state in self.states], axis=1)


def join(predictions: list[Prediction], axis: int) -> Prediction:
    """Along axis 0 more bags, along axis 1 more classes."""
    fields = zip(*(vars(prediction).values() for prediction in predictions), strict=True)
    return Prediction(*(None if f[0] is None else np.concatenate(f, axis) for f in fields))  # type: ignore[arg-type]
