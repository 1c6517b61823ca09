import shutil
from dataclasses import replace
from importlib.metadata import version

import numpy as np
import pytest
from PIL import Image
from project import CLASSES, ROOT, draw

from regionsvm import Classifier
from regionsvm.cli import main
from regionsvm.cli.snakemake import _Display
from regionsvm.figures.text import read_csv
from regionsvm.files import write_csv, write_text
from regionsvm.model_file import ModelFile
from regionsvm.records import load_arrays
from regionsvm.stages.run import Run


@pytest.fixture
def model(finished):
    return finished.output("quick/model.npz")


def test_train_saves_the_benchmarks_model_and_a_report(resumed, model):
    words = ["train", resumed.data, "--settings", resumed.settings_file(), "--experiment", "quick"]
    done = resumed.regionsvm(*words, "--output", "my model")
    assert "with the experiment quick" in done.stdout and "Finished jobid" not in done.stderr
    assert (resumed.folder / "my model").read_bytes() == model.read_bytes()
    assert "\nmAP " in done.stdout and done.stdout.endswith(f" {resumed.output('report.html')}\n")
    assert "labels most likely to be wrong" in resumed.output("report.html").read_text("utf-8")


def test_snakemakes_report_lands_where_the_user_names_it(finished):
    finished.snakemake("--report", "named.html", "quick/report.html")
    assert (finished.folder / "named.html").exists()


def test_evaluate_repeats_the_workflows_scores_and_counts_training_images(
    finished, model, tmp_path, capsys
):
    words = ["evaluate", model, finished.data, "--results", tmp_path, "--cores", 1]
    assert main(list(map(str, words))) == 0
    assert "trained on 32 of these 48 images" in capsys.readouterr().out
    (scores,) = tmp_path.glob("*/evaluation-*/scores.csv")
    found = {(row["image"], row["class"]): float(row["score"]) for row in read_csv(scores)}
    for key, score in finished.scores("rblsvm").items():
        assert found[key] == pytest.approx(float(score), abs=1e-4)
    assert "trained on 32 of" in scores.with_name("report.html").read_text("utf-8")


def test_evaluate_matches_classes_by_name_and_reports_what_it_cannot_know(tmp_path, capsys):
    old = ROOT / "tests" / "released_models" / "format1.model"
    known = ModelFile.load(old).classes[1]
    rows = [["image", "label"], ["0.png", known.upper()], ["1.png", "owl"], ["2.png", "other"]]
    for number in range(3):
        draw(tmp_path / f"{number}.png", number, [0, number == 0])
    write_csv(labels := tmp_path / "labels.csv", rows[0], rows[1:])
    words = list(map(str, ["evaluate", old, labels, "--results", tmp_path / "out", "--cores", 1]))
    assert main(words) == 0
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("too few", "too old", "these classes: owl."))
    (table,) = tmp_path.glob("out/*/*/table1.csv")
    assert [row["class"] for row in read_csv(table) if row["ap"]] == [known]
    write_csv(labels, rows[0], rows[2:3])
    assert main(words) == 1 and "Its own are" in capsys.readouterr().err


def test_evaluate_takes_one_class_folder_and_scores_its_true_masks(tmp_path, capsys):
    model = ROOT / "tests" / "released_models" / "format2.model"
    classifier = Classifier(model)
    name = CLASSES[1]
    for folder in ("new", "new-truth"):
        (tmp_path / folder / name).mkdir(parents=True)
    draw(image := tmp_path / "new" / name / "a.png", 0, [0, 1])
    Image.new("L", (96, 96), 1).save(tmp_path / "new-truth" / name / "a.png")
    words = ["evaluate", model, tmp_path / "new", "--results", tmp_path / "out", "--cores", 1]
    assert main(list(map(str, words))) == 0 and "too few" in capsys.readouterr().out
    (table,) = tmp_path.glob("out/*/*/segmentation.csv")
    share = np.mean(classifier.predict(image).labels() == 1 + classifier.classes.index(name))
    row = next(row for row in read_csv(table) if row["class"] == name)
    assert float(row["iou"]) == pytest.approx(100 * share) != 0


def test_the_time_left_follows_the_jobs_of_the_rule_at_work():
    display, start = _Display(), "localrule describe:"
    lines = ["describe  6", "search  90", "total  96", start, start]
    for line in lines:
        display.read(line, 0)
    for line in ["Finished jobid: 1 (Rule: describe)", start] * 2:
        display.read(line, 60)
    # Two cores have four jobs of a minute each before them.
    assert display.steps["describe"].time_left(70) == "about 0:01:50 left"


def test_version(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"regionsvm {version('regionsvm')}\n"


def test_train_tells_the_cost_of_tiles_and_keeps_those_that_pay(project, monkeypatch, capsys):
    """The workflow is replaced by its outcome, as the tiles would take minutes."""
    maps, tried = {500: 55, 1200: 90, 2400: 90.5}, []

    def work(changes, options, quiet=False):
        run = Run(changes, lambda: "look", str)
        run.dataset = replace(run.dataset, shapes=np.tile([1800, 2400], (48, 1)))
        tried.append(side := run.settings.experiments[run.top.run[0]].max_side)
        folder = run.folder / run.top.run[0]
        write_text(folder / "uncertainty.csv", f"model,baseline,val_map\ncombined,,{maps[side]}\n")
        for name in ("model.npz", "report.html", "headline.txt"):
            write_text(folder / name, str(side))
        return run

    monkeypatch.setattr("regionsvm.cli.train.work", work)
    words = ["train", str(project.data), "--results", str(project.results), "--output"]
    for tiling, sides, kept in (
        ("auto", [500, 1200, 2400], 1200),
        ("off", [500], 500),
        (900, [900], 900),
    ):
        tried.clear()
        maps[900], model = 60, project.folder / f"{tiling}.npz"
        assert main([*words, str(model), "--tiling", str(tiling)]) == 0
        assert tried == sides and model.read_text() == str(kept)
    assert "Tiles at 1200 px take 20 times the work" in capsys.readouterr().out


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
