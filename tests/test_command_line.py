import csv
import io
import json
import shutil
import zipfile

import numpy as np
import pytest
from PIL import Image
from project import CLASSES, ROOT

from regionsvm import Classifier
from regionsvm.cli import main
from regionsvm.errors import UserError
from regionsvm.figures.text import read_csv, safe_name
from regionsvm.records import load_arrays, save_arrays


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


@pytest.mark.parametrize("cores", ["1", "2"])
def test_predict_repeats_the_benchmark_under_other_names(finished, model, tmp_path, cores):
    folder = tmp_path / "new" / "deep"
    folder.mkdir(parents=True)
    for name in finished.rows:
        shutil.copy(finished.data.parent / name, folder / f"copy of {name}")
    (folder / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    output, masks = tmp_path / "found.csv", tmp_path / "masks"
    options = ["--output", output, "--masks", masks, "--cores", cores]
    done = finished.regionsvm("predict", model, folder.parent, *options, check=False)
    assert done.returncode == 1 and "cut.jpg" in done.stderr
    rows = read_csv(output)
    found = {
        (row["image"].removeprefix("deep/copy of "), row["class"]): row["score"] for row in rows
    }
    assert len(found) == 96 and finished.scores("rblsvm").items() <= found.items()
    for row in rows:
        if row["present"] == "1":
            assert (masks / f"{row['image']}.{safe_name(row['class'])}.jpg").exists()


def test_best_gives_one_row_and_python_agrees(finished, model):
    image = finished.data.parent / "33 é's.png"
    _, row = csv.reader(io.StringIO(finished.regionsvm("predict", model, image, "--best").stdout))
    result = Classifier(model).predict(image)
    assert row[1:] == [CLASSES[0], repr(result.scores[CLASSES[0]]), "1"]
    assert result.present == [CLASSES[0]] and result.mask().any()
    assert Classifier(model).predict(np.array(Image.open(image))).scores == result.scores


def test_a_large_photograph_on_its_side_gets_an_upright_mask(model, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (3000, 2000), "grey").save(tmp_path / "large.jpg", exif=exif)
    classifier = Classifier(model)
    assert classifier.predict(tmp_path / "large.jpg").mask().shape == (500, 333)
    assert np.isfinite(
        list(classifier.predict(np.zeros((1, 1, 3), np.uint8)).scores.values())
    ).all()


def with_header(model, path, change):
    arrays = load_arrays(model)
    header = json.loads(arrays["header"].tobytes())
    change(header)
    save_arrays(path, arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    return path


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header: header.update(format=3), "later release"),
        (lambda header: header.update(model={"kind": "builtins:print"}), "--trust"),
        (lambda header: header["encoder"].update(coder={"kind": "builtins:print"}), "--trust"),
        (lambda header: header["encoder"].update(coder="builtins:print"), "Cannot set up"),
        (lambda header: header.pop("classes"), "damaged"),
    ],
)
def test_a_strangers_model_runs_no_code(model, tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        Classifier(with_header(model, tmp_path / "other.npz", change))


def test_pickles_and_truncated_files_are_refused(model, tmp_path):
    (tmp_path / "cut.npz").write_bytes(model.read_bytes()[:-100])
    np.savez(tmp_path / "pickle.npz", header=np.array([{}]))
    assert zipfile.is_zipfile(tmp_path / "pickle.npz")
    for name in ("cut.npz", "pickle.npz"):
        with pytest.raises(UserError, match="not a regionsvm model"):
            Classifier(tmp_path / name)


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
    for name in ("colours.py", "top_regions.py"):
        shutil.copy(ROOT / "docs" / "examples" / name, project.folder)
    settings = ROOT / "docs" / "examples" / "extension.yaml"
    words = ["benchmark", project.data, "--results", project.results, "--settings", settings, "--"]
    project.regionsvm(*words, "table1", "figure1")
    rows = [
        row for row in read_csv(project.output("mine/table1.csv")) if row["model"] == "top_regions"
    ]
    assert len(rows) == 2 and rows[0]["top"] in ("1", "3")
    assert project.output("mine/figure1.png").exists()

    with (project.folder / "top_regions.py").open("a") as source:
        source.write("EDITED = True\n")
    planned = project.regionsvm(*words, "table1", "-n").stdout
    assert "rule search:" in planned and "rule pool:" not in planned
