"""Exactly the right work is redone: a job runs again if and only if its digest is new."""

import os
import shutil

import pytest
from project import ROOT, draw, planned_rules

from regionsvm.stages import code

FEATURES = {"vocabulary", "pool", "gather"}
TRAINING = {"search", "choose", "refit", "assemble", "score"}


def redone(before, after):
    return {rule: len(new) for rule in after if (new := after[rule] - before.get(rule, set()))}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"resamples": 30}, set()),
        ({"models": {"rblsvm": {"grid": {"C": [2]}}}}, TRAINING),
        ({"normalisation": {"kind": "region_root"}}, TRAINING | {"gather"}),
        ({"regions": {"rows": 2}}, TRAINING | {"gather", "pool"}),
        ({"max_side": 64}, FEATURES | TRAINING),
        ({"seeds": [1]}, FEATURES | TRAINING),
    ],
)
def test_a_changed_setting(project, change, expected):
    assert redone(project.plan(), project.plan(change)).keys() == expected


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"classes_per_job": 1, "images_per_job": 5}, set()),
        ({"experiment": {"figure1": {"images": ["40 é's.png"]}}}, {"draw_figure1"}),
        ({"experiment": {"resamples": 30}}, {"tables", "seeds", "summary", "report_page"}),
    ],
)
def test_a_finished_run_redoes_only_the_results_that_a_setting_reaches(finished, changes, expected):
    planned = planned_rules(finished.snakemake("-n", **changes))
    assert planned == (expected and expected | {"manifest", "all"})


def test_a_corrected_label_redoes_no_features_and_searches_one_class(project):
    before = project.plan(classes_per_job=1)
    project.label("0 é's.png", "train", [1, 0])
    again = redone(before, project.plan(classes_per_job=1))
    assert again.keys() == TRAINING
    assert again["search"] == len(before["search"]) / 2


def test_test_labels_and_test_images_reach_no_training_job(project):
    before, outcome = project.plan(), project.digests().outcome
    project.label("40 é's.png", "test", [1, 1])
    assert not redone(before, project.plan()) and project.digests().outcome != outcome
    project.add("41 é's.png", 1000, "test", [0, 0])
    assert redone(before, project.plan()).keys() == {"pool", "gather", "score"}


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
    assert redone(before, project.plan(images_per_job=1)).keys() == {"gather", "score"}


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Add a line to a file, in a copy of the package that digests then read."""

    def append(file, line):
        copy = tmp_path / "code" / "regionsvm"
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / "src" / "regionsvm", copy, ignore=ignored)
        with (copy / file).open("a") as source:
            print(line, file=source)
        monkeypatch.setattr(code, "PACKAGE", copy)

    return append


@pytest.mark.parametrize(
    ("file", "line", "expected"),
    [
        ("models/solver.py", "# a remark", set()),
        ("models/solver.py", "EDITED = 1", TRAINING),
        ("models/__init__.py", 'MODELS["new"] = "regionsvm.models.new:New"', set()),
        ("features/dense_sift.py", "EDITED = 1", FEATURES | TRAINING),
        ("features/fisher.py", "EDITED = 1", set()),
        ("stages/train.py", "def another_stage(): pass", set()),
    ],
)
def test_an_edited_source_file(project, edit, file, line, expected):
    before = project.plan()
    edit(file, line)
    assert redone(before, project.plan()).keys() == expected


@pytest.mark.parametrize(
    ("file", "changed", "unchanged"),
    [
        ("figures/figure1.py", "results:figure1", "results:tables"),
        ("regions/objectness/voc2007.json", "studies:cover", "studies:validate"),
    ],
)
def test_an_edit_reaches_only_the_stages_that_use_it(tmp_path, edit, file, changed, unchanged):
    def digests():
        return [code.Code(tmp_path / "memo", tmp_path).of_stage(s) for s in (changed, unchanged)]

    before = digests()
    edit(file, "EDITED = 1")
    assert [old == new for old, new in zip(before, digests(), strict=True)] == [False, True]


@pytest.mark.parametrize("line", ["from regionsvm import InstanceSVM", "import regionsvm.bags"])
def test_a_users_module_follows_the_solver_behind_a_public_name(tmp_path, edit, line):
    (tmp_path / "mine.py").write_text(line)
    before = code.Code(tmp_path / "memo", tmp_path).of_part("mine:Model")
    edit("models/solver.py", "EDITED = 1")
    assert code.Code(tmp_path / "memo", tmp_path).of_part("mine:Model") != before
