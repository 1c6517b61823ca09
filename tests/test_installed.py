"""The built wheel, away from the checkout, on the demo and on real photographs."""

import os
import shutil
import subprocess
import sys

import pytest
from project import ROOT

from regionsvm.figures.tables import read_estimates
from regionsvm.figures.text import read_csv

MINI = ROOT.parent / "shared" / "data" / "voc2007-mini"


@pytest.fixture(scope="module")
def regionsvm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    site = folder / "site"
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, ROOT], check=True)
    wheel = next(folder.glob("*.whl"))
    subprocess.run([*pip, "install", "--no-deps", "--target", site, wheel], check=True)
    # Numba's cache goes by the source's content, so what other tests have compiled serves here too.
    for file in (ROOT / "src").rglob("*.nb[ic]"):
        copy = site / file.relative_to(ROOT / "src")
        copy.parent.mkdir(exist_ok=True)
        shutil.copy(file, copy)

    environment = os.environ | {"PYTHONPATH": str(site)}

    def run(*words, cwd):
        command = [sys.executable, site / "bin" / "regionsvm", *words]
        done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    located = [sys.executable, "-c", "import regionsvm; print(regionsvm.__file__)"]
    assert str(site) in subprocess.check_output(located, env=environment, text=True)
    return run


def test_the_demo_runs_from_the_wheel(regionsvm, tmp_path):
    assert "Synthetic" in regionsvm("demo", cwd=tmp_path)
    demo = tmp_path / "results" / "demo"
    maps = {key: row.map for key, row in read_estimates(demo / "tuned/uncertainty.csv").items()}
    assert 60 < maps["bow_svm", ""] < maps["rblsvm", ""] < 100
    pointing = [
        float(row["pointing"])
        for row in read_csv(demo / "tuned" / "localisation.csv")
        if row["model"] == "rblsvm"
    ]
    assert min(pointing) > 75
    assert (demo / "report.html").stat().st_size > 100_000

    image = next(demo.glob("work/demo/*/JPEGImages/test000.jpg"))
    _, row = regionsvm("predict", demo / "tuned/model.npz", image, "--best", cwd=tmp_path).split()
    assert row.split(",")[2] in (demo / "tuned" / "scores.csv").read_text()


@pytest.mark.skipif(not MINI.is_dir(), reason="needs the 560-image sample of VOC 2007")
def test_the_paper_experiment_learns_from_real_photographs(regionsvm, tmp_path):
    # The demo has run the other two models.
    two_models = "experiments: {paper: {models: {mi_svm: null, rblsvm_v: null}}}"
    (tmp_path / "few_jobs.yaml").write_text(f"classes_per_job: 10\n{two_models}")
    words = ["benchmark", MINI, "--run", "paper", "--settings", "few_jobs.yaml"]
    regionsvm(*words, "--", "table1", "figure1", cwd=tmp_path)
    (paper,) = tmp_path.glob("results/*/paper")
    estimates = read_estimates(paper / "uncertainty.csv")
    assert estimates["bow_svm", ""].classes == 20
    assert min(estimates[model, ""].map for model in ("bow_svm", "rblsvm")) > 20  # chance is 11
    assert "published" not in (paper / "table1.md").read_text()
