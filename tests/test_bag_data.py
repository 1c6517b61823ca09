"""Bags from files as a data set: reading them, and the way from features to a table."""

import itertools
import re
import shlex
import shutil

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from project import ROOT, Project

from regionsvm import Classifier
from regionsvm.bag_encoder import BagEncoder, fit_scaling, neighbours
from regionsvm.cli import main
from regionsvm.data.arrays import Bag, read_bag
from regionsvm.data.prepare import locate, prepare
from regionsvm.errors import UserError
from regionsvm.figures.text import read_csv
from regionsvm.stages.run import Run

LATTICE = 256 * np.array(list(itertools.product(range(3), range(4))))
PLANTED = 7  # the instance that makes a bag positive


def features_of(number):
    features = np.random.default_rng(number).normal(size=(12, 6)).astype(np.float32)
    features[PLANTED, :2] += 9 * (number % 2)
    return features * [1, 1, 1, 1000, 1, 0]


def save(path, **arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.update(arrays)
    elif path.suffix == ".npz":
        np.savez_compressed(path, **arrays)
    else:
        np.save(path, arrays["features"])
    return path


def slides(folder, count=40):
    """As CLAM leaves them, with two slides for each case."""
    lines = ["case_id,slide_id,label"]
    for n in range(count):
        save(folder / "features" / f"slide.{n}.h5", features=features_of(n), coords=LATTICE)
        lines.append(f"case_{n // 2},slide.{n},{('normal', 'tumour')[n % 2]}")
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder / "labels.csv"


def prepared(path, **options):
    return prepare(str(path), locate(str(path), path.parent / "results"), **options)


@pytest.mark.parametrize("name", ["a.npz", "a.h5"])
@pytest.mark.parametrize("key", ["features", "feats"])
def test_the_same_numbers_are_the_same_bag_in_any_file(tmp_path, name, key):
    features = features_of(0).astype(np.float32)
    odd = np.asfortranarray(features.astype(">f8"))[None]
    bag = read_bag(save(tmp_path / name, **{key: odd, "coords": LATTICE}))
    assert np.array_equal(bag.features, features) and np.array_equal(bag.coordinates, LATTICE)
    plain = read_bag(save(tmp_path / "a.npy", features=features))
    assert plain.hash() == bag._replace(coordinates=None).hash() != bag.hash()


@pytest.mark.parametrize(
    ("name", "arrays", "cause"),
    [
        ("a.npy", {"features": np.array([{}])}, "more than numbers"),
        ("a.npz", {"features": np.array([{}])}, "more than numbers"),
        ("a.npy", {"features": np.array([[1, np.nan]], np.float16)}, "NaN"),
        ("a.npy", {"features": np.array([[1e300]])}, "infinity"),
        ("a.npy", {"features": np.zeros((0, 4))}, r"shape \(0, 4\)"),
        ("a.h5", {"x": [[1]], "y": [[1]]}, "no array called `features`, but only x, y"),
        ("a.h5", {"coords": LATTICE}, "no array called `features`"),
        ("a.h5", {"features": [[1]], "coords": LATTICE}, "coordinates of shape"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, arrays, cause):
    with pytest.raises(UserError, match=f"{name}: .*{cause}"):
        read_bag(save(tmp_path / name, **arrays))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.sets(st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=12))
def test_patches_of_a_lattice_are_joined_where_they_share_a_side(holes):
    points = [point for point in itertools.product(range(6), repeat=2) if point not in holes]
    pairs = itertools.combinations(range(len(points)), 2)
    sides = [[i, j] for i, j in pairs if abs(np.subtract(points[i], points[j])).sum() == 1]
    assert neighbours(224.0 * np.array(points)).tolist() == sides


def test_one_or_two_instances_have_as_many_edges_as_they_can():
    assert neighbours(np.zeros((1, 2))).shape == (0, 2)
    assert neighbours(np.eye(2)).tolist() == [[0, 1]]


def test_standardised_features_share_a_variance_of_one():
    bags = [Bag(features_of(n).astype(np.float32), None) for n in range(4)]
    scaling = fit_scaling(bags, 12, 0)
    records = list(map(BagEncoder(True, scaling).encode, bags))
    rows = np.vstack([record["features"] for record in records]).astype(float)
    assert np.allclose(rows.mean(axis=0), 0, atol=1e-3)
    assert np.allclose(rows.var(axis=0), [0.2] * 5 + [0], atol=1e-3)
    assert np.allclose(records[0]["whole"], rows[:12].mean(axis=0), atol=1e-3)
    assert np.array_equal(BagEncoder(False, scaling).encode(bags[0])["features"], bags[0].features)


def test_the_slides_of_a_case_and_the_copies_of_a_bag_stay_together(tmp_path):
    labels = slides(tmp_path)
    for n in range(0, 20, 2):
        save(tmp_path / "features" / f"copy{n}.npz", features=features_of(n), coords=LATTICE)
    labels.write_text(labels.read_text() + "".join(f"\n,copy{n},normal" for n in range(0, 20, 2)))
    data = prepared(labels)
    parts = dict(zip(data.images, zip(data.splits, data.folds, strict=True), strict=True))
    assert data.classes.tolist() == ["tumour"] and len(set(parts.values())) > 3
    for n in range(0, 20, 2):
        assert parts[f"slide.{n}"] == parts[f"slide.{n + 1}"] == parts[f"copy{n}"]


def test_odd_bags_are_listed_before_any_work(tmp_path):
    labels = slides(tmp_path)
    save(tmp_path / "features" / "slide.3.h5", features=np.ones((2, 5)))
    (tmp_path / "features" / "slide.4.h5").write_bytes(b"cut short")
    with pytest.raises(UserError, match=r"5 features, but most bags have 6\n.*4.h5: it is damaged"):
        prepared(labels)
    assert len(prepared(labels, skip_unreadable=True)) == 38
    labels.write_text("bag,label\na.pt,1\nb.pt,0")
    with pytest.raises(UserError, match="never from pickles"):
        prepared(labels)


def test_one_file_of_bags_is_a_data_set(tmp_path):
    rows = [[n % 2, n, *row] for n in range(30) for row in features_of(n)]
    np.savetxt(tmp_path / "bags.csv", rows, delimiter=",", fmt="%.9g")
    data = prepared(tmp_path / "bags.csv")
    assert data.classes.tolist() == ["1"] and len(data) == 30
    for row, name in enumerate(data.images):
        assert np.allclose(read_bag(data.path(row)).features, features_of(int(name)))
        assert data.labels[row, 0] == (-1, 1)[int(name) % 2]


def test_a_table_of_labels_is_not_mistaken_for_bags(tmp_path):
    (tmp_path / "labels.csv").write_text("bag,cat,dog\na,0,1\nb,1,0\n")
    with pytest.raises(UserError, match="call the column of the images or bags `image`"):
        prepared(tmp_path / "labels.csv")


def test_the_experiment_must_read_what_the_data_holds(tmp_path):
    changes = {"data": str(slides(tmp_path)), "results": str(tmp_path / "results")}
    assert Run(changes, lambda: "look", str).top.run == ["bags"]
    with pytest.raises(UserError, match="`extends: bags`"):
        Run(changes | {"run": "paper"}, lambda: "look", str).digests("paper")
    with pytest.raises(UserError, match="header `bag,label`"):
        prepared(tmp_path / "features")


@pytest.fixture(scope="module")
def walked(tmp_path_factory):
    """The folder in which the commands of the walk-through in extending.md have run."""
    project = Project(tmp_path_factory.mktemp("walked"))
    slides(project.folder)
    shutil.copytree(ROOT / "docs" / "examples", project.folder, dirs_exist_ok=True)
    section = (ROOT / "docs" / "extending.md").read_text().split("## Your own features")[1]
    for command in re.findall(r"(?m)^ +regionsvm (.*)$", section.split("\n## ")[0]):
        project.regionsvm(*shlex.split(command))
    return project.folder


def test_the_walk_through_ends_in_a_table_with_intervals(walked):
    results = walked / "results" / "labels" / "mine"
    (own,) = (
        row
        for row in read_csv(results / "uncertainty.csv")
        if (row["model"], row["baseline"]) == ("top_regions", "")
    )
    cells = [f"{float(own[column]):.1f}" for column in ("map", "low", "high")]
    assert " & ".join([r"top\_regions", *cells]) in (results / "intervals.tex").read_text()
    assert float(own["map"]) > 90 and not (results / "figure1.png").exists()


def test_the_workflow_predict_and_evaluate_agree_on_bags_and_instances(walked, monkeypatch):
    monkeypatch.chdir(walked)
    results = walked / "results" / "labels" / "mine"
    model = str(results / "model.npz")
    assert main(["predict", model, "features", "--output", "p.csv", "--instances", "i.csv"]) == 0
    assert main(["evaluate", model, "labels.csv", "--cores", "1"]) == 0
    (evaluated,) = results.parent.glob("evaluation-*/scores.csv")
    tested = [row for row in read_csv(results / "scores.csv") if row["model"] == "combined"]
    for table in read_csv(walked / "p.csv"), read_csv(evaluated):
        scores = {row["image"].removesuffix(".h5"): float(row["score"]) for row in table}
        assert [scores[row["image"]] for row in tested] == [float(row["score"]) for row in tested]

    stored = read_csv(results / "instances" / "combined.csv")
    predicted = [row | {"image": row["image"][:-3]} for row in read_csv(walked / "i.csv")]
    assert len(stored) == 12 * len(tested) and all(row in predicted for row in stored)
    best = max((r for r in predicted if r["image"] == "slide.1"), key=lambda r: float(r["score"]))
    assert [float(best[key]) for key in ("instance", "x", "y")] == [PLANTED, *LATTICE[PLANTED]]

    classifier = Classifier(model)
    result = classifier.predict((features_of(1), LATTICE))
    assert result.present == ["tumour"] and result.instance_scores["tumour"].argmax() == PLANTED
    with pytest.raises(UserError, match="no coordinates"):
        classifier.predict(features_of(1))
    with pytest.raises(UserError, match="3 features, but training had 6"):
        classifier.predict((features_of(1)[:, :3], LATTICE))
