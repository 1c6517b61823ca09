"""Frozen DINOv2 patch tokens as local descriptors."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import cv2
import numpy as np
from annotated_types import Interval

from regionsvm.errors import UserError
from regionsvm.features.dinov2_weights import checksum_of, weights_folder
from regionsvm.features.patches import Patches, lattice

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
CONTEXT_LAYERS = 4


@dataclass
class Dinov2:
    """Describe an image by about `tokens` patch tokens, keeping its aspect ratio.

    The context is the class token of each of the last four layers.
    """

    weights: str = "facebook/dinov2-small"
    tokens: Annotated[int, Interval(ge=1, le=4096)] = 400
    precision: str = "float32"
    checksum: str | None = None

    @cached_property
    def network(self) -> Any:
        folder = weights_folder(self.weights)
        if self.checksum and checksum_of(folder) != self.checksum:
            raise UserError(f"The weights in {folder} differ from those that were trained with.")
        import torch
        from transformers import AutoModel
        from transformers.utils import logging

        logging.disable_progress_bar()
        on_gpu = torch.cuda.is_available()
        network = AutoModel.from_pretrained(
            folder,
            dtype=getattr(torch, self.precision),
            # On a CPU, plain products are a quarter quicker in bfloat16 than the fused kernel.
            attn_implementation="sdpa" if on_gpu else "eager",
            use_safetensors=True,
            trust_remote_code=False,
        )
        return network.to("cuda" if on_gpu else "cpu").eval()

    def describe(self, image: np.ndarray) -> Patches:
        import torch

        network = self.network
        height, width = image.shape[:2]
        rows = min(self.tokens, max(1, round((self.tokens * height / width) ** 0.5)))
        columns = max(1, round(self.tokens / rows))
        side = network.config.patch_size
        shrinking = columns * side < width
        resized = cv2.resize(
            image,
            (columns * side, rows * side),
            interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC,
        )
        pixels = (resized.astype(np.float32) / 255 - IMAGENET_MEAN) / IMAGENET_DEVIATION
        # One image a batch, so that its tokens do not depend on its neighbours.
        batch = torch.from_numpy(pixels).permute(2, 0, 1)[None].to(network.device, network.dtype)
        with torch.inference_mode():
            output = network(batch, output_hidden_states=True)
            class_tokens = [layer[0, 0] for layer in output.hidden_states[-CONTEXT_LAYERS:]]
            context = network.layernorm(torch.stack(class_tokens))
        tokens = output.last_hidden_state[0, -rows * columns :]
        return Patches(
            lattice(rows, columns),
            tokens.half().cpu().numpy(),
            context.float().cpu().numpy().ravel(),
        )
