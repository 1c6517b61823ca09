import re

import pytest
from project import ROOT

from regionsvm.errors import UserError
from regionsvm.parts import grid_points
from regionsvm.settings import read_yaml, resolve


def paper(**changes):
    return resolve(ROOT / "config.yaml", {"experiments": {"paper": changes}}).experiments["paper"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"images_per_jobs": 3},
            "'images_per_jobs' in the settings. Did you mean 'images_per_job'",
        ),
        ({"images_per_job": 0}, "images_per_job is 0"),
        ({"run": "paper,tunde"}, "'tunde' in setting run. Did you mean 'tuned'"),
        ({"splitting": {"val_shar": 0.1}}, "'val_shar' in setting splitting"),
        ({"experiments": {"x": {"coder": {"sise": 5}}}}, "'sise' in setting x.coder"),
        ({"experiments": {"x": {"regions": {"rows": 50, "columns": 50}}}}, "limit is 1024 regions"),
        ({"experiments": {"x": {"regions": {"kind": "gird"}}}}, "Did you mean 'grid'"),
        ({"experiments": {"x": {"extends": "x"}}}, "circle"),
        ({"experiments": {"../x": {}}}, "../x"),
        ({"experiments": {"work": {}}}, "taken"),
        ({"experiments": {"x": {"models": {"rblsvm": {"pairwise": 1}}}}}, "rblsvm.pairwise is 1"),
        ({"experiments": {"x": {"models": {"bow_svm": {"grid": {"C": [1, -1]}}}}}}, "grid.C is -1"),
    ],
)
def test_mistakes_are_refused_by_name(changes, message):
    with pytest.raises(UserError, match=re.escape(message)):
        resolve(ROOT / "config.yaml", changes)


def test_numbers_may_arrive_as_text():
    model = paper(models={"bow_svm": {"grid": {"C": ["1e-3", "2"]}}}).models["bow_svm"]
    assert grid_points(model["grid"]) == [{"C": 0.001}, {"C": 2.0}]
    assert paper(seeds="1,2").seeds == [1, 2]


def test_another_kind_drops_the_old_options_and_like_inherits():
    experiment = paper(regions={"kind": "superpixels"}, models={"rblsvm": {"loss": "hinge"}})
    assert experiment.regions == {"kind": "superpixels"}
    assert experiment.models["rblsvm_v"]["loss"] == "hinge"


def test_a_fixed_value_replaces_an_inherited_grid_and_the_reverse():
    changes = {"rbf": {"models": {"rblsvm": {"C": 100, "grid": {"contrast": [1, 2]}}}}}
    models = resolve(ROOT / "config.yaml", {"experiments": changes}).experiments["rbf"].models
    assert models["rblsvm"]["C"] == 100
    assert models["rblsvm"]["grid"] == {"contrast": [1, 2]} and "contrast" not in models["rblsvm"]
    with pytest.raises(UserError, match="both a value and a grid"):
        paper(models={"rblsvm": {"C": 100, "grid": {"C": [1, 2]}}})


def test_a_removed_model_still_serves_those_that_build_on_it():
    changes = {"experiments": {"paper": {"models": {"mi_svm": None, "rblsvm": None}}}}
    experiments = resolve(ROOT / "config.yaml", changes).experiments
    assert list(experiments["paper"].models) == ["bow_svm", "rblsvm_v"]
    assert experiments["paper"].models["rblsvm_v"]["starts"][0] == "baseline"
    assert experiments["tuned"].models["mi_svm"]["kind"] == "instance_svm"


def test_a_repeated_key_is_refused_but_a_merged_one_is_not(tmp_path):
    (file := tmp_path / "mine.yaml").write_text("a: &a {x: 1}\nb: {<<: *a, x: 2}\n")
    assert read_yaml(file) == {"a": {"x": 1}, "b": {"x": 2}}
    file.write_text("experiments:\n  a: {seeds: 1}\n  b: {}\n  a: {max_side: 99}\n")
    with pytest.raises(UserError, match="'a' stands twice, on lines 2 and 4"):
        read_yaml(file)


def test_the_conda_environment_has_the_pinned_versions():
    wanted = re.findall(r"\S+==\S+", (ROOT / "envs" / "regionsvm.yaml").read_text())
    assert wanted and set(wanted) <= set((ROOT / "envs" / "pins.txt").read_text().split())
