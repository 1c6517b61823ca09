"""Exactly the right work is redone: a job runs again if and only if its digest is new."""

import os
import shutil

import pytest
from project import ROOT, draw

from regionsvm.pipeline import sources

FEATURES = {"vocabulary", "pool", "gather"}
TRAINING = {"search", "choose", "refit", "assemble", "export"}
REPORTS = {"tables", "masks", "localisation", "diagnostics", "seeds", "manifest"}


def redone(before, after):
    return {rule: len(new) for rule in after if (new := after[rule] - before.get(rule, set()))}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, set()),
        ({"figure1": {"images": ["40 é's.png"]}}, {"masks", "manifest"}),
        ({"resamples": 30}, {"tables", "seeds", "manifest"}),
        ({"models": {"rblsvm": {"grid": {"C": [2]}}}}, TRAINING | REPORTS | {"score"}),
        ({"normalisation": {"kind": "region_root"}}, TRAINING | REPORTS | {"score", "gather"}),
        ({"regions": {"rows": 2}}, TRAINING | REPORTS | {"score", "gather", "pool"}),
        ({"seeds": [1]}, FEATURES | TRAINING | REPORTS | {"score"}),
    ],
)
def test_a_changed_setting(project, change, expected):
    assert redone(project.plan(), project.plan(change)).keys() == expected


def test_a_corrected_label_redoes_no_features_and_searches_one_class(project):
    before = project.plan(classes_per_job=1)
    project.label("0 é's.png", "train", [1, 0])
    again = redone(before, project.plan(classes_per_job=1))
    assert again.keys() == TRAINING | REPORTS | {"score"}
    assert again["search"] == len(before["search"]) / 2


def test_test_labels_and_test_images_reach_no_training_job(project):
    before = project.plan()
    project.label("40 é's.png", "test", [1, 1])
    assert redone(before, project.plan()).keys() == REPORTS
    project.add("41 é's.png", 1000, "test", [0, 0])
    assert redone(before, project.plan()).keys() == REPORTS | {"pool", "gather", "score"}


def test_a_replaced_image_is_noticed_despite_an_older_date(project):
    before, path = project.plan(images_per_job=4), project.data.parent / "40 é's.png"
    draw(path, 1000, [0, 0])
    os.utime(path, (1, 1))
    again = redone(before, project.plan(images_per_job=4))
    assert 1 <= again["pool"] <= 3 and again["gather"] == 1 and "vocabulary" not in again


def test_an_added_or_removed_image_redoes_its_own_shard(project):
    before = project.plan(images_per_job=1)
    assert len(before["pool"]) == 48
    project.add("new.png", 1000, "test", [1, 0])
    assert redone(before, project.plan(images_per_job=1))["pool"] == 1
    del project.rows["40 é's.png"], project.rows["new.png"]
    project.label("41 é's.png", "test", [1, 0])
    assert redone(before, project.plan(images_per_job=1)).keys() == REPORTS | {"gather", "score"}


def test_the_fan_out_changes_no_gathered_store(project):
    assert redone(project.plan(), project.plan(images_per_job=5)).keys() == {"pool"}


@pytest.mark.parametrize(
    ("file", "addition", "expected"),
    [
        ("models/solver.py", "# a remark", set()),
        ("models/solver.py", "EDITED = 1", TRAINING | REPORTS | {"score"}),
        ("figures/figure1.py", "EDITED = 1", {"masks", "manifest"}),
        ("features/dense_sift.py", "EDITED = 1", FEATURES | TRAINING | REPORTS | {"score"}),
        ("features/fisher.py", "EDITED = 1", set()),
    ],
)
def test_an_edited_source_file(project, monkeypatch, file, addition, expected):
    copy = project.folder / "code" / "regionsvm"
    shutil.copytree(ROOT / "src" / "regionsvm", copy, ignore=shutil.ignore_patterns("__pycache__"))
    before = project.plan()
    with (copy / file).open("a") as source:
        print(addition, file=source)
    monkeypatch.setattr(sources, "PACKAGE", copy)
    assert redone(before, project.plan()).keys() == expected
