"""DINOv2 (Oquab et al., 2024) on ONNX Runtime, which needs no PyTorch."""

import json
import os
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, ClassVar, Literal

import cv2
import numpy as np

from regionsvm.errors import UserError
from regionsvm.features.backbone import Backbone, bicubic, cached
from regionsvm.features.patches import Patches, lattice
from regionsvm.files import digest

_ARCHITECTURES = ("dinov2", "dinov2_with_registers")
_CPU = "CPUExecutionProvider"
_ACCELERATORS = {
    "CUDAExecutionProvider": {"use_tf32": "0"},
    "CoreMLExecutionProvider": {"ModelFormat": "MLProgram"},
}


@dataclass(frozen=True)
class Dinov2(Backbone):
    """DINOv2 of any size, with or without registers.

    Parameters
    ----------
    weights : str
        A Hugging Face name, or a folder that holds `config.json` and `model.safetensors`.
    tokens : int
        Each image is resized to about this many patches, and keeps its aspect ratio.
    tile : int or None
        A larger image is described in overlapping squares of this many pixels, and each square
        gets `tokens` patches. The context is then the mean of theirs.
    revision, checksum, folder : str or None
        A commit, tag or branch on Hugging Face, the SHA-256 of the two files together, and a copy
        on this machine. `pinned` fills them in. Weights with another checksum are refused.
    precision : {"auto", "int8", "float32", "bfloat16"}
        "auto" is float32 on an accelerator and int8 on a processor. "bfloat16" means "auto".
    resampling : {"bicubic", "area"}
        "bicubic" resizes as the publisher does. Models of format 1 were trained with "area".
    """

    weights: str = "facebook/dinov2-small"
    precision: Literal["auto", "int8", "float32", "bfloat16"] = "auto"
    resampling: Literal["bicubic", "area"] = "bicubic"

    megabytes: ClassVar[int] = 1200  # This suits large in int8. Small takes a quarter of it.
    published: ClassVar[dict[str, tuple[str, str]]] = {
        "b9e5cdfff18d742eefc6b7ce302242475a8942468020e751042d80a5c7a28afe": (
            "facebook/dinov2-small",
            "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        ),
        "15e3fe907c05f35e6d31afd8e2a221390a566bd33b766318eb40ff8fd9a61e6f": (
            "facebook/dinov2-base",
            "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        ),
        "9a0cba8635e307531511ad2fd1ad714de73803c84b48ba6919bb2bc1e24d6a4f": (
            "facebook/dinov2-large",
            "47b73eefe95e8d44ec3623f8890bd894b6ea2d6c",
        ),
        "3c138d93776f73e3b104e94961cec2bae87a838ad34c844f1f166e1d4cfa39cd": (
            "facebook/dinov2-with-registers-small",
            "0d9846e56b43a21fa46d7f3f5070f0506a5795a9",
        ),
        "14f2abb2afca3b75dc551ef3db5f75641f7747eb7168d3f9b20c8798ded3e578": (
            "facebook/dinov2-with-registers-base",
            "a1d738ccfa7ae170945f210395d99dde8adb1805",
        ),
        "6faec710b85180f4cdfebb1b847ac40c4ee0a6dcb22c51b8265dd93fac4f8326": (
            "facebook/dinov2-with-registers-large",
            "e4c89a4e05589de9b3e188688a303d0f3c04d0f3",
        ),
    }

    def check(self, config: dict[str, Any]) -> None:
        found = config.get("model_type") or config.get("architecture", "unnamed")
        if found in _ARCHITECTURES and config.get("hidden_act", "gelu") != "gelu":
            found = f"DINOv2 with {config['hidden_act']}"
        if found not in _ARCHITECTURES:
            raise UserError(
                f"The weights {self.folder or self.weights!r} have the architecture {found!r}. "
                "`kind: dinov2` runs DINOv2 of any size, with or without registers. "
                "For other vision transformers, use `kind: timm`."
            )

    def prepare(self) -> None:
        self._network("float32" if self.precision == "float32" else "int8")

    def describe_at_once(self, image: np.ndarray) -> Patches:
        rows, columns = self.shape_for(image)
        side, positions, antialias = self._layout
        resize = bicubic if self.resampling == "bicubic" else _by_area
        pixels = resize(image, rows * side, columns * side).reshape(rows, side, columns, side * 3)
        # The network takes one image at a time, so its tokens never depend on a batch.
        inputs = {
            "patches": pixels.swapaxes(1, 2).reshape(rows * columns, -1),
            "down": _interpolation(positions, rows, antialias),
            "across": _interpolation(positions, columns, antialias),
        }
        tokens, context = self._session.run(None, inputs)
        tokens = tokens[-rows * columns :].astype(np.float16)
        return Patches(lattice(rows, columns), tokens, context.ravel())

    @cached_property
    def _layout(self) -> tuple[int, int, bool]:
        return tuple(json.loads(self._session.get_modelmeta().custom_metadata_map["layout"]))

    @cached_property
    def _session(self) -> Any:
        # The official builds would otherwise report each session to their maker.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        installed = onnxruntime.get_available_providers()
        accelerators = [entry for entry in _ACCELERATORS.items() if entry[0] in installed]
        if self.precision == "float32":
            return _start(self._network("float32"), *accelerators)
        if accelerators and self.precision != "int8":
            session = _start(self._network("float32"), *accelerators)
            if session.get_providers() != [_CPU]:  # a provider may be installed without its device
                return session
        return _start(self._network("int8"))

    def _network(self, precision: str) -> bytes:
        """The graph and its constants. Once they are cached, the weights are no longer needed."""
        checksum = self.checksum if self.checksum and not self.folder else self.located()[1]

        def build() -> bytes:
            from regionsvm.features.dinov2_graph import network_from

            return network_from(self.located()[0], quantised=precision == "int8")

        builder = Path(__file__).with_name("dinov2_graph.py").read_bytes()
        return cached(f"networks/dinov2-{precision}-{digest(checksum, builder)}.safetensors", build)


def _start(network: bytes, *accelerators: Any) -> Any:
    import onnxruntime
    from safetensors.numpy import load

    options = onnxruntime.SessionOptions()
    threads = os.environ.get("OMP_NUM_THREADS", "")
    options.intra_op_num_threads = int(threads) if threads.isdigit() else cv2.getNumThreads()
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # The graph is already in its quickest form, and the automatic fusions only slow it.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    constants = load(network)
    graph = constants.pop("graph").tobytes()
    values = list(map(onnxruntime.OrtValue.ortvalue_from_numpy, constants.values()))
    options.add_external_initializers(list(constants), values)
    session = onnxruntime.InferenceSession(graph, options, providers=[*accelerators, _CPU])
    session.constants = values  # The options only borrow them, and a fallback reads them again.
    return session


def _by_area(image: np.ndarray, height: int, width: int) -> np.ndarray:
    interpolation = cv2.INTER_AREA if width < image.shape[1] else cv2.INTER_CUBIC
    return cv2.resize(image, (width, height), interpolation=interpolation)


@lru_cache(128)
def _interpolation(old: int, new: int, antialias: bool) -> np.ndarray:
    """The (new, old) matrix of PyTorch's bicubic resizing along one axis.

    PyTorch follows Pillow when it antialiases, and OpenCV when it does not.
    """
    identity = np.eye(old, dtype=np.float32)
    if antialias:
        return bicubic(identity, new, old)
    return cv2.resize(identity, (old, new), interpolation=cv2.INTER_CUBIC)
