"""Put the encoder and all classes' models in one file."""

import dataclasses
from pathlib import Path

from regionsvm.files import read_json
from regionsvm.model_file import ModelFile
from regionsvm.parts import Spec, build, is_own
from regionsvm.records import load_arrays


def assemble(
    output: Path,
    classes: list[str],
    encoder: Spec,
    vocabulary: str | None,
    model: Spec,
    selection: str,
    refits: list[str],
) -> None:
    selected = read_json(Path(selection))
    parts = {
        role: _spelt_out(role, encoder[role], encoder["seed"])
        for role in ("regions", "descriptor", "coder", "normalisation")
    }
    ModelFile(
        classes,
        selected["thresholds"],
        encoder | parts,
        _spelt_out("model", model, encoder["seed"]),
        selected["chosen"],
        load_arrays(Path(vocabulary)) if vocabulary else {},
        [load_arrays(Path(refit)) for refit in refits],
    ).save(output)


def _spelt_out(role: str, spec: Spec, seed: int) -> Spec:
    """With every default written down, so that the file outlives a change of defaults."""
    return spec if is_own(role, spec) else spec | dataclasses.asdict(build(role, spec, seed))
