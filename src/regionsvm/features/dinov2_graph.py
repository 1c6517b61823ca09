"""DINOv2 as an ONNX graph, built from the publisher's safetensors file.

In int8, the linear layers multiply whole numbers. Each output channel's weights have their own
scale, and each token is scaled by its own range as it arrives, so there is nothing to calibrate.
Attention, normalisation and the residual stream stay in float32. So does the first block, whose
inputs vary little around large constants; quantising it would cause most of the error.
"""

import json
import math
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from regionsvm.errors import UserError
from regionsvm.features.backbone import CONTEXT_LAYERS, TENSORS, read_config

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406])
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225])
_RUNTIME = "com.microsoft"  # the domain of ONNX Runtime's own operators
# The byte that stands for zero. GELU's outputs are hardly negative, so theirs is low.
_CENTRED_ZERO, _GELU_ZERO = 128, 32
_MOST_INLINE_BYTES = 1024  # Shapes and axes must stay in the graph, for shapes to be inferred.


def network_from(folder: Path, quantised: bool) -> bytes:
    """A safetensors file that holds the serialised `graph` and, apart from it, the large constants.

    A graph cannot exceed 2 GB, but the weights of DINOv2 giant do.

    The inputs are `patches`, the RGB bytes of one patch per row, and the matrices `down` and
    `across` that resize the position embeddings. The outputs are the last layer's tokens, which end
    with those of the patches, and the class tokens of the last four layers.
    """
    config = read_config(folder)
    try:
        # A classifier that was fine-tuned from DINOv2 keeps it under a prefix.
        tensors = {
            name.removeprefix(f"{config['model_type']}."): tensor.astype(np.float32, copy=False)
            for name, tensor in load_file(folder / TENSORS).items()
        }
        transformer = _Transformer(config, tensors)
        graph = transformer.model(quantised).SerializeToString()
    except (KeyError, SafetensorError, TypeError, ValueError) as error:
        raise UserError(
            f"{folder / TENSORS} is damaged, or does not hold the network that its configuration "
            f"describes ({type(error).__name__}: {error})."
        ) from error
    tensors.clear()  # Giant's take 4.5 GB.
    return save(transformer.external | {"graph": np.frombuffer(graph, np.uint8)})


def quantised_weights(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Signed bytes for (inputs, outputs) weights, and the scale of each output.

    Processors without VNNI add each pair of neighbouring products in 16 bits. That sum cannot
    overflow while a pair of weights adds up to at most 128, as 255 × 128 < 2¹⁵. Bounding the pairs
    loses less than the usual remedy of 7-bit weights, and one network serves every processor.
    """
    pairs = np.add.reduceat(weights, np.arange(0, len(weights), 2))
    largest = np.maximum(np.abs(weights).max(axis=0), np.abs(pairs).max(axis=0))
    scales = np.where(largest > 0, largest / 127, 1)
    return np.rint(weights / scales).astype(np.int8), scales


class _Transformer:
    """Each method adds nodes to the graph, and returns the name of their result."""

    def __init__(self, config: dict[str, Any], tensors: dict[str, np.ndarray]) -> None:
        self.config, self.tensors = config, tensors
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.external: dict[str, np.ndarray] = {}
        self.positions = tensors["embeddings.position_embeddings"][0]
        self.grid_side = math.isqrt(len(self.positions) - 1)
        self.quantised_rows = cache(self._quantised_rows)  # query, key and value share theirs

    def model(self, quantised: bool) -> Any:
        layers = [self.embedding()]
        for number in range(self.config["num_hidden_layers"]):
            name = f"encoder.layer.{number}"
            layers.append(self.block(layers[-1], name, quantised and number > 0))
        class_tokens = [self.node("Gather", x, np.array([0])) for x in layers[-CONTEXT_LAYERS:]]
        results = layers[-1], self.node("Concat", *class_tokens, axis=0)
        value, side = helper.make_tensor_value_info, self.config["patch_size"]
        inputs = [
            value("patches", TensorProto.UINT8, ["patches", 3 * side**2]),
            value("down", TensorProto.FLOAT, ["rows", self.grid_side]),
            value("across", TensorProto.FLOAT, ["columns", self.grid_side]),
        ]
        outputs = [value(self.norm(x, "layernorm"), TensorProto.FLOAT, [None] * 2) for x in results]
        model = helper.make_model(
            helper.make_graph(self.nodes, "dinov2", inputs, outputs, self.constants),
            opset_imports=[helper.make_opsetid("", 20), helper.make_opsetid(_RUNTIME, 1)],
            ir_version=9,
        )
        antialias = self.config["model_type"] == "dinov2_with_registers"
        helper.set_model_props(model, {"layout": json.dumps([side, self.grid_side, antialias])})
        return model

    def embedding(self) -> str:
        """The class token, any registers and the patches. The pixels' scaling is folded in."""
        name, width = "embeddings.patch_embeddings.projection", self.positions.shape[1]
        kernel = self.tensors[f"{name}.weight"].transpose(2, 3, 1, 0) / IMAGENET_DEVIATION[:, None]
        bias = self.tensors[f"{name}.bias"] - IMAGENET_MEAN @ kernel.sum(axis=(0, 1))
        pixels = self.node("Cast", "patches", to=TensorProto.FLOAT)
        patches = self.node("Gemm", pixels, kernel.reshape(-1, width) / 255, bias)

        positions = self.node("MatMul", "down", self.positions[1:].reshape(self.grid_side, -1))
        positions = self.node("MatMul", "across", self.reshape(positions, 0, self.grid_side, width))
        patches = self.node("Add", patches, self.reshape(positions, -1, width))
        leading = self.tensors["embeddings.cls_token"][0] + self.positions[:1]
        if "embeddings.register_tokens" in self.tensors:
            leading = np.vstack([leading, self.tensors["embeddings.register_tokens"][0]])
        return self.node("Concat", leading, patches, axis=0)

    def block(self, x: str, name: str, quantised: bool) -> str:
        def linear(rows: str, layer: str, gain: Any = 1, zero: int = _CENTRED_ZERO) -> str:
            weights = self.tensors[f"{name}.{layer}.weight"].T * gain
            bias = self.tensors.get(f"{name}.{layer}.bias", np.zeros(weights.shape[1])) * gain
            if quantised:
                return self.node("Add", self.integer_product(rows, weights, zero), bias)
            return self.node("Gemm", rows, weights, bias)

        width, heads = self.positions.shape[1], self.config["num_attention_heads"]
        y = self.norm(x, f"{name}.norm1")
        parts = [linear(y, f"attention.attention.{part}") for part in ("query", "key", "value")]
        parts = [self.reshape(part, 1, -1, width) for part in parts]
        y = self.node("MultiHeadAttention", *parts, domain=_RUNTIME, num_heads=heads)
        first, second = (self.tensors[f"{name}.layer_scale{n}.lambda1"] for n in (1, 2))
        x = self.node("Add", x, linear(self.reshape(y, -1, width), "attention.output.dense", first))
        y = self.norm(x, f"{name}.norm2")
        if self.config.get("use_swiglu_ffn"):
            y = linear(y, "mlp.weights_in")
            half = self.tensors[f"{name}.mlp.weights_out.weight"].shape[1]
            gate, y = (self.node("Slice", y, [start], [start + half], [1]) for start in (0, half))
            y = self.node("Mul", self.node("Mul", gate, self.node("Sigmoid", gate)), y)
            return self.node("Add", x, linear(y, "mlp.weights_out", second))
        y = self.node("Gelu", linear(y, "mlp.fc1"))
        return self.node("Add", x, linear(y, "mlp.fc2", second, _GELU_ZERO))

    def integer_product(self, x: str, weights: np.ndarray, zero: int) -> str:
        rows, row_scales = self.quantised_rows(x, zero)
        integers, scales = quantised_weights(weights)
        operands = rows, integers, 1.0, scales, np.uint8(zero)
        product = self.node("MatMulIntegerToFloat", *operands, domain=_RUNTIME)
        return self.node("Mul", product, row_scales)

    def _quantised_rows(self, x: str, zero: int) -> tuple[str, str]:
        """Bytes, and a column of scales that fit each row's extremes into them."""
        above = self.node("Mul", self.node("ReduceMax", x, np.array([1])), 1 / (255 - zero))
        below = self.node("Mul", self.node("ReduceMin", x, np.array([1])), -1 / zero)
        scales = self.node("Max", above, below, 1e-20)
        flat = self.reshape(scales, -1)
        zeros = self.node("Expand", np.uint8(zero), self.node("Shape", flat))
        return self.node("QuantizeLinear", x, flat, zeros, axis=0), scales

    def norm(self, x: str, name: str) -> str:
        gain, bias = self.tensors[f"{name}.weight"], self.tensors[f"{name}.bias"]
        epsilon = float(self.config.get("layer_norm_eps", 1e-6))
        return self.node("LayerNormalization", x, gain, bias, epsilon=epsilon)

    def reshape(self, x: str, *shape: int) -> str:
        return self.node("Reshape", x, np.array(shape))

    def node(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """An operand is another node's name, or a constant."""
        names = [x if isinstance(x, str) else self.constant(np.asarray(x)) for x in operands]
        result = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def constant(self, array: np.ndarray) -> str:
        name = f"constant_{len(self.constants)}"
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        if array.nbytes > _MOST_INLINE_BYTES:
            self.external[name] = np.ascontiguousarray(array)
            kind = helper.np_dtype_to_tensor_dtype(array.dtype)
            tensor = TensorProto(name=name, dims=array.shape, data_type=kind)
            tensor.data_location = TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value=name)
        else:
            tensor = numpy_helper.from_array(array, name)
        self.constants.append(tensor)
        return name
