import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import tifffile
from pictures import by_image, class_folders, picture, prepared, write_pictures

from regionsvm.data import images
from regionsvm.data.dataset import Dataset
from regionsvm.data.prepare import describe, locate
from regionsvm.data.truth import read_boxes, read_mask
from regionsvm.errors import UserError
from regionsvm.figures.text import read_csv

MINI = Path(__file__).parents[2] / "shared/data/voc2007-mini"


@pytest.fixture
def pets(tmp_path):
    return class_folders(tmp_path / "pets", cat=10, dog=10)


@pytest.fixture
def results(tmp_path):
    return tmp_path / "results"


def test_data_sets_of_one_name_get_two_folders(tmp_path, pets, results):
    other = shutil.copytree(pets, tmp_path / "other/pets")
    first, second = locate(str(pets), results), locate(str(other), results)
    assert first == results / "pets" != second
    shutil.rmtree(first)
    assert locate(str(other), results) == second


def test_every_path_to_a_voc_tree_gets_one_folder(tmp_path, results):
    tree = tmp_path / "above/VOCdevkit/VOC2007"
    for name in "JPEGImages", "Annotations":
        (tree / name).mkdir(parents=True)
    (tmp_path / "link").symlink_to(tree)
    paths = tree, tree.parent, tree.parent.parent, tmp_path / "link"
    assert {locate(str(path), results) for path in paths} == {results / "voc2007"}
    assert locate("voc2007", results) != results / "voc2007"


@pytest.mark.parametrize(
    ("name", "tame"),
    [("Reference", "reference-data"), ("Été {1} $(x)", "ete-1-x"), ("猫", "data")],
)
def test_folder_names_are_tame(pets, results, name, tame):
    assert locate(str(pets.rename(pets.with_name(name))), results) == results / tame


def test_the_data_is_neither_adopted_nor_written_to(tmp_path, pets):
    before = {path: path.stat().st_ctime_ns for path in [pets, *pets.rglob("*")]}
    prepared(pets, tmp_path)
    assert {path: path.stat().st_ctime_ns for path in [pets, *pets.rglob("*")]} == before


def test_results_inside_the_data_are_not_data(pets):
    write_pictures(locate(str(pets), pets / "results"), [f"paper/{n}.png" for n in range(9)])
    assert len(prepared(pets, pets / "results")) == 20


def test_only_changed_files_are_read_again(pets, results, monkeypatch):
    (path := pets / "cat/0.bmp").write_bytes(b"")
    picture("old").save(path)
    before, status = by_image(prepared(pets, results), "hashes"), path.stat()
    picture("new").save(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert path.stat().st_size == status.st_size
    read = []
    monkeypatch.setattr(images, "read_bytes", lambda p: read.append(p) or p.read_bytes())
    after = by_image(prepared(pets, results), "hashes")
    assert read == [path]
    assert [image for image in after if after[image] != before[image]] == ["cat/0.bmp"]


def test_a_second_run_is_light_and_writes_nothing(pets, results):
    prepared(pets, results)
    before = {path: path.stat().st_mtime_ns for path in results.rglob("*")}
    script = (
        "import sys, pathlib; from regionsvm.data.prepare import locate, prepare;"
        "dataset = prepare(sys.argv[1], locate(sys.argv[1], pathlib.Path(sys.argv[2])));"
        "print(len(dataset), *{'pandas', 'sklearn', 'cv2', 'numba', 'PIL'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, pets, results]).strip() == b"20"
    assert {path: path.stat().st_mtime_ns for path in results.rglob("*")} == before


def test_bad_images_are_listed_at_once_or_skipped(pets, results):
    (pets / "cat/0.jpg").write_bytes((pets / "cat/0.jpg").read_bytes()[:-200])
    (pets / "cat/phone.heic").write_bytes(b"\0\0\0\x18ftypheic")
    (pets / "dog/gone.jpg").symlink_to("nowhere")
    bad = ["cat/0.jpg", "cat/phone.heic", "dog/gone.jpg"]
    with pytest.raises(UserError, match="(?s)3 of 22.*" + ".*".join(bad)):
        prepared(pets, results)
    dataset = prepared(pets, results, skip_unreadable=True)
    assert len(dataset) == 19
    assert [row["image"] for row in read_csv(results / "pets/skipped.csv")] == bad
    assert "Skipped as unreadable: 3 images" in describe(dataset, results / "pets")
    for name in bad:
        (pets / name).unlink()
    prepared(pets, results, skip_unreadable=True)
    assert not (results / "pets/skipped.csv").exists()


def test_a_rare_class_is_named_and_its_images_stay_as_negatives(pets, results):
    dataset = prepared(class_folders(pets, owl=2, hare=3), results)
    assert dataset.classes.tolist() == ["cat", "dog", "hare"]
    assert (dataset.labels[-2:] == -1).all()
    text = describe(dataset, results / "pets")
    assert "owl (" in text
    assert ["hare", "1", "1", "1"] in [line.split() for line in text.splitlines()]


def test_too_little_data_is_refused_with_its_counts(tmp_path, results):
    with pytest.raises(UserError, match=r"No class has .* cat \("):
        prepared(class_folders(tmp_path / "few", cat=2, dog=2), results)


def test_a_dry_run_leaves_the_splits_and_reports_of_a_real_one(pets, results):
    def files():
        return {path: path.read_bytes() for path in results.rglob("*") if path.is_file()}

    prepared(pets, results)
    before = files()
    dry = prepared(pets, results, seed=1, may_download=False)
    assert files() == before
    assert by_image(dry, "splits") == by_image(prepared(pets, results, seed=1), "splits")


def frames(root, convert, numbers=range(30)):
    """Deep images in two classes. `convert` makes the samples from 0 to 255 and the number."""
    for number in numbers:
        (path := root / "ab"[number % 2] / f"{number}.tif").parent.mkdir(
            parents=True, exist_ok=True
        )
        tifffile.imwrite(path, convert(np.array(picture(number), np.uint16)[..., 0], number))
    return root


def thermal(grey, number):
    """Class a has a small hot object, and every frame has a hot pixel and a border of zeros."""
    samples = grey + 8000
    if number % 2 == 0:
        samples[10:15, 20:25] += 1000
    samples[20, 30], samples[:3] = 50_000 + number, 0
    return samples


def test_the_levels_hold_small_objects_but_no_outliers(tmp_path, results):
    dataset = prepared(frames(tmp_path / "d", thermal), results)
    black, white = dataset.levels
    assert 7600 < black < 8000 and 9255 < white < 9600
    dataset.save(tmp_path / "saved.npz")
    assert Dataset.load(tmp_path / "saved.npz").levels == (black, white)


def test_test_images_have_no_say_in_the_levels(tmp_path, results):
    def levels(name, offset):
        frames(tmp_path / name / "train", thermal)
        frames(tmp_path / name / "test", lambda grey, n: grey + offset, range(30, 50))
        return prepared(tmp_path / name, results).levels

    assert levels("alike", 8000) == levels("hotter", 10_000)


def test_a_few_more_images_leave_the_levels(tmp_path, results):
    before = prepared(frames(tmp_path / "d", thermal), results).levels
    frames(tmp_path / "d", lambda grey, n: grey + [7000, 9900, 40_000][n - 30], range(30, 33))
    assert prepared(tmp_path / "d", results).levels == before


@pytest.mark.parametrize(
    ("convert", "levels"),
    [
        (lambda grey, n: grey * 16, (0, 4096)),
        (lambda grey, n: grey * [16, 4][n % 2], (0, 4096)),
        (lambda grey, n: grey * [16, 16.0][n % 2], (0, 4096)),
        (lambda grey, n: grey.astype(np.uint8), None),
        (lambda grey, n: grey * [16, 257, 257][n % 3], None),
        (lambda grey, n: grey + 8000 if n % 3 else grey / 99 + 290, None),
    ],
    ids=["12 bits", "a dim class", "floats of one scale", "8 bits", "two depths", "two units"],
)
def test_only_images_of_one_scale_share_levels(tmp_path, results, convert, levels):
    assert prepared(frames(tmp_path / "d", convert), results).levels == levels


def test_a_stray_image_of_another_scale_is_named(tmp_path, results):
    root = frames(tmp_path / "d", lambda grey, n: grey + 8000 if n else grey / 255)
    with pytest.raises(UserError, match=r"floats on another scale .* a/0\.tif"):
        prepared(root, results)


def test_the_demo(results):
    dataset = prepared("demo", results)
    assert (dataset.origin, len(dataset), len(dataset.classes)) == ("demo", 240, 4)
    assert "synthetic" in describe(dataset, results / "demo")
    boxes = read_boxes(dataset)
    assert len(boxes.images) == (dataset.labels == 1).sum()
    for image, name, corners in zip(boxes.images, boxes.classes, boxes.corners, strict=True):
        row, column = dataset.images.tolist().index(image), dataset.classes.tolist().index(name)
        assert dataset.labels[row, column] == 1
        y, x = np.nonzero(read_mask(dataset, row) == column)
        pixels = corners * np.tile(dataset.shapes[row][::-1], 2)
        np.testing.assert_allclose(pixels, [x.min(), y.min(), x.max() + 1, y.max() + 1])


@pytest.mark.skipif(not MINI.is_dir(), reason="needs the VOC sample")
def test_part_of_voc_keeps_its_splits_and_is_not_called_official(results):
    dataset = prepared(MINI, results)
    assert (dataset.origin, len(dataset.classes)) == ("user", 20)
    assert Counter(zip(dataset.splits, dataset.folds, strict=True)) == {
        ("train", -1): 160,
        ("val", 0): 160,
        ("test", -1): 240,
    }
    assert (dataset.labels == 0).sum() == 71
    boxes = read_boxes(dataset)
    rows, columns = np.nonzero(dataset.labels == 1)
    plain = zip(boxes.images[~boxes.difficult], boxes.classes[~boxes.difficult], strict=True)
    assert set(plain) == set(zip(dataset.images[rows], dataset.classes[columns], strict=True))
