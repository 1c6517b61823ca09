"""Any vision transformer of the timm library, on PyTorch. This is an optional extra."""

import inspect
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from typing import Any, ClassVar

import numpy as np

from regionsvm.errors import UserError
from regionsvm.features.backbone import CONTEXT_LAYERS, Backbone, bicubic, cached
from regionsvm.features.patches import Patches, lattice


@dataclass(frozen=True)
class Timm(Backbone):
    """A timm vision transformer in float32, with the mean and deviation that it was trained with.

    Parameters
    ----------
    weights : str
        A timm name with its tag, a Hugging Face name, or a folder that holds timm's `config.json`
        and `model.safetensors`.
    tokens : int
        Each image is resized to about this many patches, and keeps its aspect ratio. A network
        that takes only one size gets that size.
    tile : int or None
        A larger image is described in overlapping squares of this many pixels, and each square
        gets `tokens` patches. The context is then the mean of theirs.
    revision, checksum, folder : str or None
        A commit, tag or branch on Hugging Face, the SHA-256 of the two files together, and a copy
        on this machine. `pinned` fills them in. Weights with another checksum are refused.
    """

    weights: str = "vit_small_patch14_dinov2.lvd142m"

    megabytes: ClassVar[int] = 2000

    def hub_name(self) -> str:
        if "/" in self.weights:
            return self.weights
        if "." in self.weights:
            return f"timm/{self.weights}"
        default = _timm().get_pretrained_cfg(self.weights)
        return getattr(default, "hf_hub_id", None) or self.weights

    def check(self, config: dict[str, Any]) -> None:
        if "architecture" not in config:
            raise UserError(
                f"The weights {self.folder or self.weights!r} are not in timm's format. "
                f"They have the architecture {config.get('model_type', 'unnamed')!r}."
            )
        if not find_spec("timm"):
            _timm()

    def prepare(self) -> None:
        """Try the network once. A mark in the cache spares reruns the import of PyTorch."""
        blank = np.zeros((32, 32, 3), np.uint8)
        cached(
            f"networks/timm-{self.checksum}.tried", lambda: self.describe(blank).context.tobytes()
        )

    def describe_at_once(self, image: np.ndarray) -> Patches:
        network = self._network
        import torch

        settings = network.pretrained_cfg
        height, width = settings["input_size"][1:]
        if getattr(network, "dynamic_img_size", False):
            height, width = np.multiply(self.shape_for(image), network.patch_embed.patch_size)
        pixels = (bicubic(image, height, width) / 255 - settings["mean"]) / settings["std"]
        batch = torch.from_numpy(pixels).permute(2, 0, 1)[None].to(next(network.parameters()))
        options: dict[str, Any] = {"norm": True, "intermediates_only": True}
        if "return_prefix_tokens" in inspect.signature(network.forward_intermediates).parameters:
            options["return_prefix_tokens"] = bool(network.num_prefix_tokens)
        with torch.inference_mode():
            layers = network.forward_intermediates(batch, indices=CONTEXT_LAYERS, **options)
        if options.get("return_prefix_tokens"):
            grid, context = layers[-1][0], torch.cat([prefix[0, 0] for _, prefix in layers])
        else:
            grid, context = layers[-1], torch.zeros(0)
        tokens = grid[0].flatten(1).T.contiguous().half()
        return Patches(lattice(*grid.shape[2:]), tokens.cpu().numpy(), context.cpu().numpy())

    @cached_property
    def _network(self) -> Any:
        timm, (folder, _) = _timm(), self.located()
        import torch

        def create(**options: Any) -> Any:
            return timm.create_model(f"local-dir:{folder}", pretrained=True, **options)

        try:
            try:
                network = create(dynamic_img_size=True)
            except TypeError:  # this family takes only the size that it was trained on
                network = create()
        except Exception as error:  # the errors of timm and safetensors have no common base
            raise UserError(f"timm cannot load the weights in {folder}: {error}") from error
        if not (hasattr(network, "patch_embed") and hasattr(network, "forward_intermediates")):
            raise UserError(
                f"The weights {self.weights!r} have the architecture {type(network).__name__!r}, "
                "which is not a vision transformer that gives its patch tokens."
            )
        return network.to("cuda" if torch.cuda.is_available() else "cpu").eval()


def _timm() -> Any:
    try:
        import timm
    except (ImportError, RuntimeError) as error:  # a torchvision that does not match its torch
        raise UserError(
            f"`kind: timm` needs timm, which cannot be imported ({error}). "
            'In the regionsvm checkout, run:\n    pip install ".[timm]"'
        ) from error
    return timm
