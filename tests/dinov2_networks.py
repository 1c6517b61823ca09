"""Tiny DINOv2 networks, and the tokens that transformers computes with them.

PyTorch takes gigabytes to install, so its answers are stored. This writes them again:

    EXTRAS=reference ./in-venv python tests/dinov2_networks.py
"""

import json
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from skimage import data

from regionsvm.features.dinov2 import Dinov2

ANSWERS = Path(__file__).with_name("transformers_tokens.npz")
CAT = data.chelsea()
NETWORKS = {
    "plain": {},
    "registers": {"model_type": "dinov2_with_registers", "num_register_tokens": 4},
    "swiglu": {"use_swiglu_ffn": True},
    "classifier": {"prefix": "dinov2.", "qkv_bias": False},
    "published": None,
}
# By rows and columns of tokens. The random networks have 7×7 position embeddings.
IMAGES = {(7, 7): CAT[:, :300], (4, 12): CAT[:120, :360], (10, 4): CAT[:50, :20]}


def save_random(folder, seed=0, prefix="", **options):
    """A tiny network in which no gain is one and no bias is zero."""
    shape = {"hidden_size": 32, "num_hidden_layers": 5, "num_attention_heads": 2, "image_size": 98}
    config = {"model_type": "dinov2", "patch_size": 14, "layer_norm_eps": 1e-6} | shape | options
    width = config["hidden_size"]
    shapes = {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.mask_token": (1, width),
        "embeddings.position_embeddings": (1, 50, width),
    }
    if registers := config.get("num_register_tokens"):
        shapes["embeddings.register_tokens"] = (1, registers, width)
    layers = {"embeddings.patch_embeddings.projection": (width, 3, 14, 14), "layernorm": (width,)}
    block = {"norm1": (width,), "norm2": (width,), "attention.output.dense": (width, width)}
    block |= {f"attention.attention.{part}": (width, width) for part in ("query", "key", "value")}
    if config.get("use_swiglu_ffn"):
        hidden = (8 * width // 3 + 7) // 8 * 8
        block |= {"mlp.weights_in": (2 * hidden, width), "mlp.weights_out": (width, hidden)}
    else:
        block |= {"mlp.fc1": (4 * width, width), "mlp.fc2": (width, 4 * width)}
    for number in range(config["num_hidden_layers"]):
        layers |= {f"encoder.layer.{number}.{name}": size for name, size in block.items()}
        shapes |= {f"encoder.layer.{number}.layer_scale{n}.lambda1": (width,) for n in (1, 2)}
    for name, size in layers.items():
        shapes[f"{name}.weight"] = size
        if config.get("qkv_bias", True) or "attention.attention" not in name:
            shapes[f"{name}.bias"] = size[:1]

    # NumPy promises that this generator's numbers never change.
    random, tensors = np.random.RandomState(seed), {}
    for name, size in shapes.items():
        is_gain = len(size) == 1 and not name.endswith("bias")
        tensors[prefix + name] = random.normal(is_gain, 0.1, size).astype(np.float32)
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


def transformers_answers(name, folder):
    """The patch tokens and the last four class tokens of each image, by their names in ANSWERS."""
    import torch
    import transformers

    network, found = transformers.AutoModel.from_pretrained(folder, output_loading_info=True)
    assert not any(found.values())
    answers = {}
    for (rows, columns), image in IMAGES.items():
        processor = transformers.BitImageProcessorPil(
            size={"height": 14 * rows, "width": 14 * columns},
            do_center_crop=False,
            image_mean=[0.485, 0.456, 0.406],
            image_std=[0.229, 0.224, 0.225],
        )
        with torch.no_grad():
            output = network(**processor(image, return_tensors="pt"), output_hidden_states=True)
            context = network.layernorm(torch.cat([x[:, 0] for x in output.hidden_states[-4:]]))
        tokens = output.last_hidden_state[0, -rows * columns :]
        answers[f"{name} {rows}x{columns}"] = torch.cat([tokens, context]).numpy()
    return answers


if __name__ == "__main__":
    answers = {}
    for name, options in NETWORKS.items():
        with tempfile.TemporaryDirectory() as scratch:
            is_random = options is not None
            folder = save_random(Path(scratch), **options) if is_random else Dinov2()._snapshot()
            answers |= transformers_answers(name, folder)
    np.savez_compressed(ANSWERS, **answers)
