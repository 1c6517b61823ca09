"""Finding DINOv2's weights and choosing its precision, without loading PyTorch."""

import hashlib
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from regionsvm.errors import UserError
from regionsvm.parts import Spec

FILES = ["config.json", "model.safetensors"]


@cache
def weights_folder(weights: str) -> Path:
    """A folder as it is, or the local copy of a Hugging Face model, downloaded if need be."""
    if not (find_spec("torch") and find_spec("transformers")):
        raise UserError(
            "DINOv2 needs PyTorch and transformers. In the regionsvm checkout, run:\n"
            '    pip install ".[dinov2]"'
        )
    if (folder := Path(weights).expanduser()).is_dir():
        if missing := [name for name in FILES if not (folder / name).is_file()]:
            raise UserError(f"The weights folder {folder} lacks {' and '.join(missing)}.")
        return folder.resolve()
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        files = [try_to_load_from_cache(weights, name) for name in FILES]
        if not all(isinstance(file, str) for file in files):
            files = [hf_hub_download(weights, name) for name in FILES]
    except Exception as error:  # the hub's errors have no common base
        raise UserError(
            f"{weights!r} is no folder, and did not download ({type(error).__name__})."
            f"\nCopy {' and '.join(FILES)} into a folder and name that as the descriptor's weights."
        ) from error
    return Path(str(files[0])).parent


@cache
def checksum_of(folder: Path) -> str:
    return hashlib.sha256(b"".join((folder / name).read_bytes() for name in FILES)).hexdigest()


def pinned(spec: Spec) -> Spec:
    """Fix the weights and the precision once, on the submitting node, for all jobs of a run."""
    folder = weights_folder(spec["weights"])
    is_local = Path(spec["weights"]).expanduser().is_dir()
    precision = spec.get("precision", "auto")
    return spec | {
        "weights": str(folder) if is_local else spec["weights"],
        "checksum": checksum_of(folder),
        "precision": _quickest_precision() if precision == "auto" else precision,
    }


def _quickest_precision() -> str:
    """Without instructions of its own, bfloat16 is several times slower than float32."""
    with suppress(OSError):
        if {"avx512_bf16", "amx_bf16"} & set(Path("/proc/cpuinfo").read_text().split()):
            return "bfloat16"
    return "float32"
