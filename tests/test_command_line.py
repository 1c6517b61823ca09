import shutil

import pytest
from project import ROOT

from regionsvm.cli import main
from regionsvm.figures.text import read_csv
from regionsvm.records import load_arrays


@pytest.fixture
def model(finished):
    return finished.output("quick/model.npz")


def test_train_saves_the_benchmarks_model_and_a_report(resumed, model):
    words = ["train", resumed.data, "--settings", resumed.settings_file(), "--experiment", "quick"]
    done = resumed.regionsvm(*words, "--output", "my model")
    assert "with the experiment quick" in done.stdout and "Finished jobid" not in done.stderr
    assert (resumed.folder / "my model").read_bytes() == model.read_bytes()
    assert "Worst mistakes" in resumed.output("report.html").read_text()


def test_train_does_not_overwrite_what_is_not_a_model(project, capsys):
    labels = project.data.read_bytes()
    assert main(["train", str(project.data), "--output", str(project.data)]) == 1
    assert "not a model" in capsys.readouterr().err and project.data.read_bytes() == labels


def test_other_targets_hand_over_no_old_model_and_no_foreign_profile_is_used(resumed):
    (resumed.folder / "default").mkdir()
    (resumed.folder / "default" / "config.yaml").write_text("no-such-option: 1")
    words = ["train", resumed.data, "--experiment", "quick", "--output", "model.npz", "--settings"]
    resumed.regionsvm(*words, resumed.settings_file(), "--", "quick_model/model.npz", "summary.md")
    other = resumed.settings_file({"models": {"rblsvm": {"C": 0.01}}})
    for target in ("table1", "clean"):
        assert "No model was saved" in resumed.regionsvm(*words, other, "--", target).stdout
    assert resumed.output("quick_model/model.npz") and not (resumed.folder / "model.npz").exists()


def test_compare_applies_its_tolerance(finished, tmp_path, capsys):
    folder = finished.output("quick").parent
    shutil.copytree(folder / "quick", tmp_path / "quick")
    words = ["compare", str(folder), "--reference", str(tmp_path)]
    assert main(words) == 0
    table = tmp_path / "quick" / "uncertainty.csv"
    value = read_csv(table)[0]["map"]
    table.write_text(table.read_text().replace(value, str(float(value) - 1), 1))
    assert main(words) == 1 and "differs" in capsys.readouterr().out
    assert main([*words, "--tolerance", "1.5"]) == 0


def test_the_documented_extensions_run_and_rerun(project):
    for name in ("colours.py", "top_regions.py", "my_rules.smk"):
        shutil.copy(ROOT / "docs" / "examples" / name, project.folder)
    settings = ROOT / "docs" / "examples" / "extension.yaml"
    words = ["benchmark", project.data, "--results", project.results, "--settings", settings, "--"]
    project.regionsvm(*words, "table1", "figure1", "mine/top_images.csv", "mine/test_features.npz")
    assert len(read_csv(project.output("mine/top_images.csv"))) == 2 * 2 * 3
    stored = load_arrays(project.output("mine/test_features.npz"))
    assert stored["features"].shape == (16, 64) and stored["labels"].shape == (16, 2)
    rows = [
        row for row in read_csv(project.output("mine/table1.csv")) if row["model"] == "top_regions"
    ]
    assert len(rows) == 2 and rows[0]["top"] in ("1", "3")
    assert project.output("mine/figure1.png").exists()

    with (project.folder / "top_regions.py").open("a") as source:
        source.write("EDITED = True\n")
    planned = project.regionsvm(*words, "table1", "-n").stdout
    assert "rule search:" in planned and "rule pool:" not in planned
