"""Released formats still open, and a damaged or hostile model gives a clear error."""

import json
from pathlib import Path

import numpy as np
import pytest
from project import draw

from regionsvm import Classifier
from regionsvm.errors import UserError
from regionsvm.files import read_json
from regionsvm.model_file import FORMAT_VERSION, ModelFile
from regionsvm.records import load_arrays, save_arrays

MODELS = Path(__file__).with_name("released_models")
NEWEST = MODELS / f"format{FORMAT_VERSION}.model"
PIXELS = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)


def edited(path, change, source=NEWEST):
    """A copy with valid checksums. `change` gets the header and the arrays."""
    arrays = load_arrays(source)
    header = json.loads(arrays["header"].tobytes())
    change(header, arrays)
    save_arrays(path, arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    return path


def with_backbone(path, source=NEWEST, **options):
    descriptor = {"kind": "dinov2", "checksum": "0" * 64, **options}
    return edited(path, lambda header, _: header["encoder"].update(descriptor=descriptor), source)


@pytest.mark.parametrize(
    "name",
    [f"format{n + 1}" for n in range(FORMAT_VERSION)] + ["format2_segmenter", "format2_bags"],
)
def test_a_released_model_predicts_as_it_did(name, tmp_path):
    """`format2` averages one model of each kind that `dinov2` and `tuned` can save."""
    classifier = Classifier(MODELS / f"{name}.model", trust="segmenter" in name)
    recorded = read_json(MODELS / f"{name}.json")
    assert classifier.thresholds == recorded["thresholds"]
    draw(image := tmp_path / "ring.png", 0, [1, 0])
    result = classifier.predict(np.array([[4.0, 0, 0], [0, 1, 0]]) if "bags" in name else image)
    # Another processor may round a patch to another word.
    close = {"abs": 1e-4} if "_" in name else {"abs": 0.05, "rel": 0.05}
    assert result.scores == pytest.approx(recorded["scores"], **close)
    if "probabilities" in recorded:
        assert result.probabilities == pytest.approx(recorded["probabilities"], **close)
    if "mask_area" in recorded:
        assert result.mask().sum() == pytest.approx(recorded["mask_area"], rel=0.05)


def test_a_format_1_backbone_keeps_its_resizing_and_runs_in_float32(tmp_path):
    path = with_backbone(tmp_path / "old.npz", MODELS / "format1.model", precision="bfloat16")
    file = ModelFile.load(path)
    assert file.encoder["levels"] is None and file.segmenter is None
    descriptor = Classifier(path).encoder.pooler.descriptor
    assert (descriptor.precision, descriptor.resampling) == ("float32", "area")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda h, a: h.update(format=FORMAT_VERSION + 1), "later release"),
        (lambda h, a: h.update(model={"kind": "builtins:print"}), "--trust"),
        (lambda h, a: h.update(segmenter={"kind": "builtins:print"}), "--trust"),
        (lambda h, a: h["encoder"].update(coder={"kind": "builtins:print"}), "--trust"),
        (lambda h, a: h["encoder"].update(coder="builtins:print"), "damaged"),
        (lambda h, a: h["encoder"]["regions"].update(rows=10**6), "damaged.*rows"),
        (lambda h, a: h["encoder"].update(levels=[9, 1]), "damaged.*levels"),
        (lambda h, a: h.pop("classes"), "damaged.*lacks 'classes'"),
        (lambda h, a: h.update(classes=["a", "a"]), "damaged.*twice"),
        (lambda h, a: h.update(classes=["a"], thresholds=[0]), "damaged.*calibration"),
        (lambda h, a: h.update(classes=["a"], thresholds=[0], decision={}), "one score per class"),
        (lambda h, a: a.pop("0/bias"), "damaged.*lacks 'bias'"),
        (lambda h, a: a["0/pairwise"].fill(np.nan), "damaged.*NaN"),
        (lambda h, a: a.update({"0/weights": a["0/weights"][..., 1:]}), "damaged.*do not fit"),
    ],
)
def test_an_edited_model_is_refused_with_its_cause(tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        Classifier(edited(tmp_path / "other.npz", change)).predict(PIXELS)


def test_a_flipped_bit_is_refused_or_changes_nothing(tmp_path):
    content, path = NEWEST.read_bytes(), tmp_path / "flipped.npz"
    expected = Classifier(NEWEST).predict(PIXELS).scores
    random, refused = np.random.default_rng(0), 0
    # The archive's directory lies at its end, and no checksum covers it.
    for place in [*random.integers(len(content), size=100), *random.integers(-800, 0, 100)]:
        flipped = bytearray(content)
        flipped[place] ^= 1 << random.integers(8)
        path.write_bytes(flipped)
        try:
            assert Classifier(path).predict(PIXELS).scores == expected
        except UserError as error:
            refused += "damaged" in str(error)
    assert refused > 100


def test_pickles_and_cut_or_inflating_files_are_refused(tmp_path):
    (tmp_path / "cut.npz").write_bytes(NEWEST.read_bytes()[:-100])
    np.savez(tmp_path / "pickle.npz", header=np.array([{}]))
    np.savez_compressed(tmp_path / "bomb.npz", **load_arrays(NEWEST), **{"0/x": np.zeros(10**6)})
    for name in ("cut.npz", "pickle.npz", "bomb.npz"):
        with pytest.raises(UserError, match="not a regionsvm model"):
            Classifier(tmp_path / name)


@pytest.mark.parametrize("option", ["weights", "folder", "revision"])
@pytest.mark.parametrize("relative", [False, True])
def test_only_the_user_can_name_a_folder(tmp_path, monkeypatch, option, relative):
    folder = tmp_path / "private"
    folder.mkdir()
    (folder / "config.json").write_text('{"model_type": "secret"}')
    (folder / "model.safetensors").touch()
    monkeypatch.chdir(tmp_path)
    options = {"weights": "mine", option: "private" if relative else str(folder)}
    path = with_backbone(tmp_path / "model.npz", **options)
    with pytest.raises(UserError, match="pass `--weights") as refusal:
        Classifier(path).predict(PIXELS)
    assert "secret" not in str(refusal.value)
    with pytest.raises(UserError, match="architecture 'secret'"):
        Classifier(path, weights="private").predict(PIXELS)


def test_a_saved_model_holds_no_folder_of_its_maker(tmp_path):
    file = ModelFile.load(with_backbone(tmp_path / "first.npz", folder="/home/maker/weights"))
    file.save(tmp_path / "second.npz")
    assert b"maker" not in (tmp_path / "second.npz").read_bytes()


def test_weights_for_a_model_without_a_backbone_are_refused(tmp_path):
    with pytest.raises(UserError, match="takes no weights"):
        Classifier(MODELS / "format1.model", weights=tmp_path)
