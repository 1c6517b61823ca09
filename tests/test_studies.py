"""Each side study, and the scoring of masks, through Snakemake."""

import shutil

import numpy as np
from PIL import Image
from project import QUICK, ROOT
from sklearn.metrics import jaccard_score

from regionsvm.figures.text import read_csv
from regionsvm.files import read_json


def test_ablations_and_sampling(resumed, finished):
    variants = {"small_c": {"extends": "quick", "models": {"bow_svm": {"C": 0.01}}}}
    shipped = dict.fromkeys(resumed.digests().run.top.ablations)
    resumed.snakemake(
        *("-c2", "ablations", "sampling"),
        ablations=shipped | {"Mine": {"as_it_is": {"extends": "quick"}} | variants},
        sampling={"experiment": "quick", "repeats": 2},
    )
    maps = {
        (row["variant"], row["model"]): row["map"]
        for row in read_csv(resumed.output("ablations/ablations.csv"))
    }
    expected = read_csv(finished.output("summary.csv"))
    assert len(maps) == 2 * len([model for model in QUICK["models"].values() if model])
    assert all(maps["as_it_is", row["model"]] == row["map"] for row in expected)
    assert {row["repeat"] for row in read_csv(resumed.output("sampling/accuracies.csv"))} == {
        "0",
        "1",
    }


def test_classic(project):
    random, lines = np.random.default_rng(0), []
    for bag in range(20):
        instances = random.normal(size=(2, 2)) + np.array([[8 * (bag % 2)], [0]])
        lines += [f"{bag % 2},{bag},{x:.3f},{y:.3f}\n" for x, y in instances]
    (project.folder / "easy {1}.csv").write_text("".join(lines))
    shutil.copy(ROOT / "docs/examples/top_regions.py", project.folder)
    slow = "citation_knn", "diverse_density", "em_dd", "witness_svm", "rblsvm", "bow_svm", "knn"
    models = dict.fromkeys(slow) | {"own": {"kind": "top_regions:TopRegions", "C": 100, "top": 1}}
    classic = {"repeats": 1, "models": models}
    project.snakemake("-c2", "classic", bag_files=["easy {1}.csv"], classic=classic)
    rows = {row["learner"]: row for row in read_csv(project.output("accuracy.csv"))}
    assert list(rows) == ["mi_svm", "naive_bayes", "own"]
    assert float(rows["mi_svm"]["accuracy"]) == 100 and float(rows["own"]["ap"]) > 95
    assert rows["own"]["file"] == "easy {1}.csv"


def test_objectness_and_coverage(project):
    for name in project.rows:  # Each image gets one box, in its middle.
        box = "<xmin>25</xmin><ymin>25</ymin><xmax>72</xmax><ymax>72</ymax>"
        number = int(name.split()[0])
        folder = project.folder / "boxes" / ("test" if number < 4 else "train")
        folder.mkdir(parents=True, exist_ok=True)
        if number < 16:
            (folder / f"{number}.png").write_bytes((project.data.parent / name).read_bytes())
            thing = f"<object><name>{'ab'[number % 2]}</name><bndbox>{box}</bndbox></object>"
            (folder / f"{number}.xml").write_text(f"<annotation>{thing}</annotation>")
    project.snakemake("-c2", "objectness", "coverage", data="boxes")
    assert read_json(project.output("objectness/weights.json"))
    control = read_csv(project.output("objectness/coverage.csv"))[0]
    assert (control["ranking"], control["covered"], control["objects"]) == ("control", "4", "4")


def test_the_scored_masks_are_those_that_the_saved_model_paints(project):
    shutil.copy(ROOT / "tests" / "token_colours.py", project.folder)
    experiment = {
        "descriptor": {"kind": "token_colours:Colours"},
        "coder": {"kind": "mean"},
        "models": {"rblsvm": None},
        "segmenter": {"kind": "tokens", "rounds": 1},
        "export": "bow_svm",
    }
    targets = "quick/segmentation.csv", "quick/model.npz", "figure1"
    project.snakemake("-c2", *targets, experiment=experiment, data="demo", classes_per_job=4)
    images, model = project.output("work/demo/*/JPEGImages"), project.output("quick/model.npz")
    names = sorted(path.name for path in images.glob("test*"))
    (tested := project.folder / "tested").mkdir()
    for name in names:
        shutil.copy(images / name, tested)
    project.regionsvm("predict", model, tested, "--trust", "--segmentation", "painted")
    true, painted = (
        np.ravel([np.array(Image.open(file)) for file in files])
        for files in (
            sorted(images.with_name("SegmentationClass").glob("test*")),
            [project.folder / "painted" / f"{name}.png" for name in names],
        )
    )
    rows = read_csv(project.output("quick/segmentation.csv"))
    scored = [float(row["iou"]) for row in rows if row["method"] == "segmenter"]
    assert painted.any() and {row["method"] for row in rows} >= {"cam", "centre"}
    np.testing.assert_allclose(scored, 100 * jaccard_score(true, painted, average=None), atol=0.01)
