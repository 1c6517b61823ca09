"""Fit at the chosen point on all images but the test images."""

from pathlib import Path

from regionsvm.files import read_json
from regionsvm.parts import Spec, build
from regionsvm.records import Records, load_arrays, save_arrays


def refit(output: Path, model: Spec, seed: int, bags: str, labels: str, selection: str) -> None:
    everything, signs = Records.read(Path(bags)).bags(), load_arrays(Path(labels))["labels"]
    chosen = read_json(Path(selection))["chosen"]
    save_arrays(output, build("model", model, seed).fit(everything, signs, chosen))
