"""`predict --segmentation` beside Grad-CAM on a ResNet-50, in processor time from a cold start.

python benchmarks/grad_cam.py MODEL PHOTOGRAPHS

Both sides run on one thread, and write a full-size label image for each file in the folder. The
peer imports no model library, folds its batch norms, runs channels-last batches at 224 px, and
differentiates only its head. It explains the likeliest of ImageNet's classes, as its time does not
depend on what it was trained on.
"""

import os
import resource
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

BATCH, SIDE, BLOCKS = 4, 224, (3, 4, 6, 3)
MEAN, DEVIATION = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])


def grad_cam(weights: str, destination: str, *files: str) -> None:
    import torch
    from safetensors.torch import load_file
    from torch.nn import functional
    from torch.nn.utils import fuse_conv_bn_weights

    tensors = load_file(weights)

    @cache
    def folded(name: str) -> tuple[torch.Tensor, torch.Tensor]:
        norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
        parts = ("running_mean", "running_var", "weight", "bias")
        mean, variance, gain, bias = (tensors[f"{norm}.{part}"] for part in parts)
        kernel, bias = fuse_conv_bn_weights(
            tensors[f"{name}.weight"], None, mean, variance, 1e-5, gain, bias
        )
        return kernel.contiguous(memory_format=torch.channels_last), bias

    def convolve(x: torch.Tensor, name: str, stride: int = 1) -> torch.Tensor:
        kernel, bias = folded(name)
        return functional.conv2d(x, kernel, bias, stride, kernel.shape[-1] // 2)

    @torch.no_grad()
    def trunk(x: torch.Tensor) -> torch.Tensor:
        x = functional.max_pool2d(convolve(x, "conv1", 2).relu_(), 3, 2, 1)
        for layer, count in enumerate(BLOCKS, 1):
            for block in range(count):
                name, stride = f"layer{layer}.{block}", 2 if layer > 1 and not block else 1
                y = convolve(convolve(x, f"{name}.conv1").relu_(), f"{name}.conv2", stride).relu_()
                shortcut = x if block else convolve(x, f"{name}.downsample.0", stride)
                x = convolve(y, f"{name}.conv3").add_(shortcut).relu_()
        return x

    for start in range(0, len(files), BATCH):
        batch = files[start : start + BATCH]
        images = [Image.open(file).convert("RGB") for file in batch]
        pixels = np.array([image.resize((SIDE, SIDE)) for image in images], np.float32) / 255
        features = trunk(torch.from_numpy((pixels - MEAN) / DEVIATION).permute(0, 3, 1, 2))
        pooled = features.mean(dim=(2, 3)).requires_grad_()
        functional.linear(pooled, tensors["fc.weight"], tensors["fc.bias"]).amax(1).sum().backward()
        maps = (pooled.grad[..., None, None] * features).sum(dim=1).relu_()
        for file, image, heat in zip(batch, images, maps.numpy(), strict=True):
            large = np.asarray(Image.fromarray(heat).resize(image.size, Image.Resampling.BILINEAR))
            labels = Image.fromarray((large > 0.15 * large.max()).astype(np.uint8))
            labels.save(Path(destination, f"{Path(file).stem}.png"), compress_level=1)


def seconds(*words: object) -> float:
    """The least processor time of two runs of Python. The word DEST stands for a new folder."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    totals = [sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])]
    for _ in range(2):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, *(folder if w == "DEST" else str(w) for w in words)]
            subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
        totals.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]))
    return float(np.diff(totals).min())


def main(model: str, photographs: str) -> None:
    from huggingface_hub import hf_hub_download

    weights = hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors")
    every = sorted(Path(photographs).iterdir())
    for files in (every, every[:1]):
        options = "--cores", 1, "--segmentation", "DEST"
        ours = seconds("-m", "regionsvm", "predict", model, *files, *options)
        theirs = seconds(__file__, "--peer", weights, "DEST", *files)
        print(f"{len(files)}: ours {ours:.2f} s, Grad-CAM {theirs:.2f} s, {theirs / ours:.2f}×")


if __name__ == "__main__":
    if sys.argv[1] == "--peer":
        grad_cam(*sys.argv[2:])
    else:
        main(*sys.argv[1:])
