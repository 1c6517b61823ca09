import csv
import io
import json
import os
import pty
import shutil
import subprocess
import sys
import time
from argparse import ArgumentParser
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image
from project import CLASSES, draw
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from regionsvm import Classifier
from regionsvm.cli import main
from regionsvm.cli import predict as command
from regionsvm.data.readers.layouts import read_listing, recognise
from regionsvm.encoder import Encoder
from regionsvm.errors import UserError
from regionsvm.evaluation.decision import Decision
from regionsvm.features.patches import Patches, lattice
from regionsvm.figures.overlay import highlight
from regionsvm.figures.text import read_csv, safe_name
from regionsvm.model_file import ModelFile
from regionsvm.parts import build
from regionsvm.process import map_in_workers
from regionsvm.records import Records

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
MODEL = Path(__file__).with_name("released_models") / "format1.model"
COMMAND = [sys.executable, "-m", "regionsvm", "predict", MODEL]
RING = CLASSES[0]


@pytest.fixture
def ring(tmp_path):
    (tmp_path / "photos").mkdir()
    draw(tmp_path / "photos" / "ring.png", 0, [1, 0])
    return tmp_path / "photos" / "ring.png"


@pytest.fixture
def predict(monkeypatch):
    """Runs the command here. One image needs no worker, so that is quick."""
    monkeypatch.setattr("regionsvm.cli.predict.use_one_core", lambda: None)
    return lambda *words, model=MODEL: main(["predict", *map(str, (model, *words))])


def changed_model(path, **changes):
    if thresholds := changes.pop("thresholds", None):
        changes["decision"] = Decision(thresholds)
    replace(ModelFile.load(MODEL), **changes).save(path)
    return path


def test_predict_repeats_the_benchmark_under_other_names(finished, tmp_path):
    folder = tmp_path / "new" / "deep"
    folder.mkdir(parents=True)
    for name in finished.rows:
        shutil.copy(finished.data.parent / name, folder / f"copy of {name}")
    (folder / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    output, masks = tmp_path / "found.csv", tmp_path / "masks"
    words = [finished.output("quick/model.npz"), folder.parent, "--cores", "2"]
    done = finished.regionsvm("predict", *words, "--output", output, "--masks", masks, check=False)
    assert done.returncode == 1 and "cut.jpg" in done.stderr
    rows = read_csv(output)
    found = {
        (row["image"].removeprefix("deep/copy of "), row["class"]): row["score"] for row in rows
    }
    assert len(found) == 96 and finished.scores("rblsvm").items() <= found.items()
    assert [row["image"] for row in rows] == sorted(row["image"] for row in rows)
    for row in rows:
        if row["present"] == "1":
            assert (masks / f"{row['image']}.{safe_name(row['class'])}.jpg").exists()


def test_best_gives_one_row_and_python_agrees(predict, ring, capsys):
    assert predict(ring, "--best") == 0
    _, row = csv.reader(io.StringIO(capsys.readouterr().out))
    result = Classifier(MODEL).predict(ring)
    assert row[1:] == [RING, repr(result.scores[RING]), "1", ""] and result.present == [RING]


def test_images_in_memory_score_as_their_files_do(ring, tmp_path):
    classifier, colour = Classifier(MODEL), Image.open(ring).resize((700, 600))
    for image in (colour, colour.convert("L")):
        image.save(tmp_path / "saved.png")
        saved, *others = classifier.predict_batch([tmp_path / "saved.png", image, np.array(image)])
        assert all(other.scores == saved.scores and other.shape == (600, 700) for other in others)
    assert np.isfinite(classifier.predict(np.zeros((1, 1, 3), np.uint8)).scores[RING])


def test_deep_images_use_the_models_levels(tmp_path):
    encoder = ModelFile.load(MODEL).encoder | {"levels": (1000, 3550)}
    classifier = Classifier(changed_model(tmp_path / "deep.npz", encoder=encoder))
    deep = np.full((40, 40), 1500, np.uint16)
    deep[20:] = 2000
    Image.fromarray(deep).save(tmp_path / "deep.png")
    for image in (deep, tmp_path / "deep.png"):
        assert np.unique(classifier.predict(image).image).tolist() == [50, 100]


def test_a_large_photograph_on_its_side_gets_upright_masks(ring, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(ring).resize((1500, 1000)).save(tmp_path / "large.jpg", exif=exif)
    classifier = Classifier(changed_model(tmp_path / "eager.npz", thresholds=[9, -9]))
    assert classifier.predict(Image.open(tmp_path / "large.jpg")).shape == (1500, 1000)
    result = classifier.predict(tmp_path / "large.jpg")
    mask, heat, labels = result.mask(), result.heat_map(), result.labels()
    assert mask.shape == (500, 333) and mask.any() and ((heat > 0.5) == mask).all()
    assert labels.shape == (1500, 1000) and ((labels[1::3, 1::3] == 2) == mask).all()
    assert sum(box.area for box in result.boxes()) == np.count_nonzero(labels)
    with pytest.raises(UserError, match="no class 'dog'"):
        result.mask("dog")


class Colours:
    """A descriptor with a lattice of tokens, as a backbone has."""

    calls = 0

    def describe(self, image):
        Colours.calls += 1
        tokens = np.array(Image.fromarray(image).resize((12, 12), Image.Resampling.BOX)) / 255
        return Patches(lattice(12, 12), tokens.reshape(-1, 3).astype(np.float32))


def test_a_segmenter_paints_from_the_tokens_that_were_classified(tmp_path, monkeypatch):
    images = np.random.default_rng(0).integers(90, 110, (12, 96, 96, 3), np.uint8)
    images[::2, 24:56, 32:72] = 255, 0, 0
    labels = np.array([[1], [-1]] * 6, np.int8)
    encoder = ModelFile.load(MODEL).encoder | {
        "descriptor": {"kind": f"{__name__}:Colours"},
        "coder": {"kind": "mean"},
    }
    bags = Records.of([Encoder(encoder, {}).encode(image) for image in images]).bags()
    model, segmenter = {"kind": "linear_svm"}, {"kind": "tokens"}
    state = build("model", model, 0).fit(bags, labels, {"C": 100})
    patches = [Colours().describe(image) for image in images]
    masks = build("segmenter", segmenter, 0).fit(patches, images, labels)
    file = ModelFile(["red"], Decision([0]), encoder, model, {}, {}, [state], segmenter, masks)
    file.save(tmp_path / "model.npz")

    monkeypatch.setattr(Colours, "calls", 0)
    larger = Image.fromarray(images[0]).resize((960, 960))
    red, plain = Classifier(tmp_path / "model.npz", trust=True).predict_batch([larger, images[1]])
    (found,) = red.boxes()
    assert found.name == "red" and found.box == pytest.approx((320, 240, 720, 560), abs=30)
    assert red.mask().shape == (500, 500) and red.heat_map()[red.mask()].mean() > 0.5
    assert not plain.labels().any() and plain.heat_map().shape == (96, 96)
    assert Colours.calls == 2

    replace(file, segmenter_state={}).save(tmp_path / "damaged.npz")
    result = Classifier(tmp_path / "damaged.npz", trust=True).predict(larger)
    assert result.present == ["red"]  # the segmenter has not run yet
    with pytest.raises(UserError, match="damaged"):
        result.labels()


@pytest.mark.parametrize("option", ["--output", "--coco"])
def test_only_an_unchanged_file_of_ours_is_replaced(predict, ring, tmp_path, capsys, option):
    ours, copy = tmp_path / "found.csv", tmp_path / "copy.csv"
    assert predict(ring, option, ours) == 0
    first = ours.read_bytes()
    assert predict(tmp_path / "mistyped", option, ours) == 1 and ours.read_bytes() == first
    assert predict(ring.rename(ring.with_name("new.png")), option, ours) == 0
    assert b"new.png" in ours.read_bytes()

    shutil.copy(ours, copy)
    ours.write_bytes(ours.read_bytes().replace(b"1", b"0", 1))
    for path in (ours, copy, ring.with_name("new.png")):
        content = path.read_bytes()
        assert predict(ring.with_name("new.png"), option, path) == 1
        assert "left alone" in capsys.readouterr().err and path.read_bytes() == content


@pytest.mark.parametrize("option", ["--masks", "--segmentation"])
def test_a_corrected_mask_and_a_users_folder_survive(predict, ring, tmp_path, option):
    assert predict(ring.parent, option, ring.parent) == 1
    assert list(ring.parent.iterdir()) == [ring]
    masks = ring.parent / "masks"
    assert predict(ring.parent, option, masks) == predict(ring.parent, option, masks) == 0
    (mask,) = masks.rglob("ring.png.*")
    Image.new("L", (96, 96)).save(mask)
    assert predict(ring.parent, option, masks) == 1 and not np.array(Image.open(mask)).any()


def test_masks_of_other_classes_are_not_mixed(predict, ring, tmp_path, capsys):
    other = changed_model(tmp_path / "other.npz", classes=["a", "b"])
    assert predict(ring, "--segmentation", tmp_path / "labels") == 0
    assert predict(ring, "--segmentation", tmp_path / "labels", model=other) == 1
    assert "names other classes" in capsys.readouterr().err


@pytest.mark.parametrize(("copies", "mode"), [(1, "P"), (150, "I;16")])
def test_a_segmentations_values_are_lines_of_its_names(predict, ring, tmp_path, copies, mode):
    classes = [f"class\n{number}" for number in range(2 * copies)]
    thresholds = [9] * (len(classes) - 1) + [0]
    states = ModelFile.load(MODEL).states * copies
    model = changed_model(tmp_path / "m.npz", classes=classes, thresholds=thresholds, states=states)
    assert predict(ring.parent, "--segmentation", tmp_path / "labels", model=model) == 0
    names = (tmp_path / "labels" / "class_names.txt").read_text().splitlines()
    picture = Image.open(tmp_path / "labels" / "ring.png.png")
    assert picture.mode == mode and names[2 * copies] == f"class {2 * copies - 1}"
    assert (np.array(picture) == Classifier(MODEL).predict(ring).mask() * 2 * copies).all()


def test_coco_agrees_with_the_pngs_and_reads_back(predict, ring, tmp_path):
    for seed, labels in enumerate([[0, 0], [0, 1], [1, 0]]):
        draw(ring.with_name(f"{seed}.png"), seed + 32, labels)
    path, folder = tmp_path / "elsewhere" / "deep" / "found.json", tmp_path / "labels"
    assert predict(ring.parent, "--coco", path, "--segmentation", folder) == 0
    coco, shown = COCO(path), {}
    for image in coco.imgs.values():
        file = (path.parent / image["file_name"]).resolve(strict=True)
        labels = np.array(Image.open(folder / f"{file.name}.png"))
        pieces = coco.imgToAnns[image["id"]]
        assert (sum(coco.annToMask(p) * p["category_id"] for p in pieces) == labels).all()
        shown[file.name] = {coco.cats[piece["category_id"]]["name"] for piece in pieces}
    assert shown == {"0.png": set(), "1.png": {CLASSES[1]}, "2.png": {RING}, "ring.png": {RING}}
    listing = read_listing(recognise(path), tmp_path / "cache")
    assert shown == {
        (listing.root / file).resolve(strict=True).name: set(listing.classes[labels > 0])
        for file, labels in zip(listing.files, listing.labels, strict=True)
    }
    for kind in ("bbox", "segm"):
        found = coco.loadRes(json.loads(path.read_text())["annotations"])
        evaluation = COCOeval(coco, found, kind)
        evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
        assert evaluation.stats[0] == pytest.approx(1)


@pytest.mark.parametrize("grey", [0, 128, 255])
def test_a_drawn_mask_shows_on_a_plain_photograph(grey):
    image, mask = np.full((250, 250, 3), grey, np.uint8), np.zeros((250, 250), bool)
    mask[100:102, 100:102] = True
    picture = highlight(image, mask).astype(int)
    assert (picture[mask] == grey).all()
    assert abs(picture[0, 0] - grey).max() > 50 and abs(picture[99, 100] - grey).max() > 100


def test_an_image_too_large_for_memory_spares_the_others(ring, monkeypatch):
    def read(self, path, usual=Classifier.read):
        return np.empty(2**60, np.uint8) if path.name == "huge.png" else usual(self, path)

    monkeypatch.setattr(Classifier, "read", read)
    monkeypatch.setattr(command, "use_one_core", lambda: None)
    command.add_arguments(parser := ArgumentParser())
    job = command.Predictor(parser.parse_args([str(MODEL), "photos"]))
    first, huge, last = job([command.Entry(path, "") for path in (ring, Path("huge.png"), ring)])
    assert huge == "huge.png: there is not enough memory for this image"
    assert first.rows == last.rows and len(first.rows) == 2


def test_an_item_that_kills_its_worker_spares_the_others(tmp_path, monkeypatch):
    (tmp_path / "fragile.py").write_text(
        "import os\n"
        "def negate(batch):\n"
        "    return [os.kill(os.getpid(), 9) if item == 3 else -item for item in batch]\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    batches = [[1], [2, 3, 4], *([item] for item in range(5, 20))]
    found = map_in_workers(import_module("fragile").negate, batches, 2, lost=str)
    assert list(found) == [-1, -2, "3", *range(-4, -20, -1)]


def test_a_terminal_shows_progress_and_a_kill_leaves_nothing(ring, tmp_path):
    for number in range(2000):
        ring.with_name(f"{number}.png").symlink_to(ring)
    screen, terminal = pty.openpty()
    words = [*COMMAND, ring.parent, "--cores", "2", "--output", tmp_path / "out" / "found.csv"]
    with subprocess.Popen(words, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as run:
        os.close(terminal)
        shown = b""
        while len(workers := psutil.Process(run.pid).children()) < 3 or b"left" not in shown:
            shown += os.read(screen, 4096)
        run.kill()
    assert b"/2001" in shown and not list((tmp_path / "out").iterdir())
    deadline = time.monotonic() + 30
    while any(map(is_alive, workers)):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    os.close(screen)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
