from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from regionsvm.bags import Bags
from regionsvm.data.dataset import Dataset
from regionsvm.errors import UserError
from regionsvm.figures.text import read_csv
from regionsvm.regions.geometry import Windows
from regionsvm.studies import sampling
from regionsvm.studies.sampling import Sampling, draw, run_protocol, write_pictures, write_tables

WINDOWS = Windows(np.float32([[0.1, 0.1, 0.5, 0.6], [0.4, 0.3, 1, 0.9], [0, 0.5, 0.3, 1]]))
SMALL = Sampling(["car"], repeats=3, metric="euclidean", seed=0)


def part(root, seed, count):
    """Class k puts word k in window k. Class 2 has no positives."""
    random = np.random.default_rng(seed)
    labels = random.choice(np.int8([1, 1, 0, -1, -1]), (count, 3))
    labels[:, 2] = -1
    counts = random.poisson(1, (count, 3, 8))
    for k in range(2):
        counts[labels[:, k] > 0, k, k] += 5
    names = np.array([f"{seed}-{number}" for number in range(count)])
    files, folds = np.full(count, "image.png"), np.arange(count) % 2 - 1
    classes, shapes = np.array(["=$x$/y", "car", "rare"]), np.tile([30, 40], (count, 1))
    table = Dataset(root, "user", classes, names, files, names, shapes, names, folds, labels)
    return table, Bags.from_list(list(counts))


@pytest.fixture
def data(tmp_path, monkeypatch):
    for name, value in {"TRAIN_SIZE": 12, "TEST_SIZE": 4, "STARTS": 3}.items():
        monkeypatch.setattr(sampling, name, value)
    Image.radial_gradient("L").resize((40, 30)).save(tmp_path / "image.png")
    return *part(tmp_path, 0, 100), *part(tmp_path, 1, 40)


def test_samples_are_balanced_apart_seeded_and_shrunk(data, monkeypatch):
    monkeypatch.setattr(sampling, "TEST_SIZE", 1000)
    train, _, test, _ = data
    sample = draw(0, train, test, 0, 0)
    assert sorted(train.labels[sample.train, 0]) == [-1] * 12 + [1] * 12
    assert set(train.folds[sample.train]) == {-1}
    assert set(train.folds[sample.val]) == {0}
    fewest = min((test.labels[:, 0] == sign).sum() for sign in (1, -1))
    assert sorted(test.labels[sample.test, 0]) == [-1] * fewest + [1] * fewest
    first, again, second = (draw(0, train, test, 0, repeat).train for repeat in (0, 0, 1))
    assert first.tolist() == again.tolist() != second.tolist()


def test_folds_take_turns_at_being_val(data):
    train = replace(data[0], folds=np.arange(100) % 3)
    for repeat in range(4):
        sample = draw(0, train, data[2], 0, repeat)
        assert set(train.folds[sample.val]) == {repeat % 3}
        assert repeat % 3 not in train.folds[sample.train]


@pytest.mark.parametrize("origin", ["user", "voc2007"])
def test_the_table_follows_from_the_accuracies(data, tmp_path, origin):
    files = {"csv": "table.csv", "markdown": "table.md", "accuracies": "accuracies.csv"}
    paths = {key: tmp_path / name for key, name in files.items()}
    write_tables(run_protocol(*data, SMALL), origin, "euclidean", **paths)
    rows = {row["model"]: row for row in read_csv(tmp_path / "table.csv")}
    cells = [row for row in read_csv(tmp_path / "accuracies.csv") if row["model"] == "citation_knn"]
    val, test = (np.reshape([float(c[s]) for c in cells], (3, 100)) for s in ("val", "test"))
    row = rows["citation_knn"]
    picked = np.mean([t[v.argmax()] for v, t in zip(val, test, strict=True)])
    assert float(row["picked_on_val"]) == pytest.approx(picked, abs=0.02)
    assert float(row["highest"]) == pytest.approx(test.max(axis=1).mean(), abs=0.02)
    best = cells[test.mean(axis=0).argmax()]
    assert f"({best['references']},{best['citers']})" in row["highest_at"]
    assert float(rows["diverse_density"]["picked_on_val"]) > 75
    assert row.get("published_highest") == ("85.71" if origin == "voc2007" else None)
    assert ("buildings" in (tmp_path / "table.md").read_text("utf-8")) == (origin == "voc2007")


def test_only_the_photographs_folder_shows_images(data, tmp_path):
    settings = SMALL._replace(classes=["=$x$/y"], repeats=1)
    files = {
        "ribbons_png": "ribbons.png",
        "ribbons_pdf": "ribbons.pdf",
        "photographs": "photographs",
    }
    paths = {key: tmp_path / "out" / name for key, name in files.items()}
    write_pictures(run_protocol(*data, settings), *data[2:], [WINDOWS] * 40, **paths)
    assert set((tmp_path / "out").iterdir()) == set(paths.values())
    kinds = {path.stem.split("-")[-1] for path in (tmp_path / "out" / "photographs").iterdir()}
    assert kinds == {"right", "wrong", "windows"}


@pytest.mark.parametrize("name", ["rare", "buildings"])
def test_a_class_that_cannot_be_sampled_is_refused(data, name):
    with pytest.raises(UserError, match=f"Cannot sample '{name}'.*'car'"):
        run_protocol(*data, SMALL._replace(classes=[name]))
