"""A small labelled data set with quick settings, and ways to run the workflow on it."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from regionsvm.figures.text import read_csv
from regionsvm.settings import overlay
from regionsvm.stages.run import Run

ROOT = Path(__file__).parents[1]
CLASSES = ['ring $(touch pwned) {a}/"b"', "=stripé & $x$"]
INTERMEDIATES = ("vocabulary", "pool", "gather", "search", "choose", "refit", "assemble", "score")
QUICK = {
    "extends": "free_states",
    "regions": {"rows": 3, "columns": 3},
    "descriptor": {"kind": "dense_sift", "patches": 300, "scales": 2},
    "coder": {"kind": "words", "size": 24, "dimensions": 16},
    "vocabulary": {"images": 10, "descriptors": 2000},
    "models": {
        "bow_svm": {"grid": {"C": [1, 10]}},
        "mi_svm": None,
        "rblsvm": {"grid": {"C": [1, 10]}},
        "rblsvm_v": None,
        "pyramid_svm": None,
    },
    "resamples": 20,
}


def draw(path, seed, labels):
    random = np.random.default_rng(seed)
    ground = random.integers(60, 200, (6, 6, 3), np.uint8)
    image = Image.fromarray(ground).resize((96, 96), Image.Resampling.BICUBIC)
    pen = ImageDraw.Draw(image)
    for label in np.flatnonzero(labels):
        x, y = random.integers(20, 76, 2).tolist()
        for step in (4, 11, 18):
            if label == 0:
                pen.ellipse([x - step, y - step, x + step, y + step], outline="white", width=2)
            else:
                pen.line([x - 18, y + 2 * step - 22, x + 18, y + 2 * step - 22], "black", 3)
    image.save(path)


class Project:
    def __init__(self, folder):
        self.folder, self.data = folder, folder / "my {photos} #1" / "labels.csv"
        self.results = folder / "out {x} 007"
        self.rows = {}
        self.data.parent.mkdir(parents=True)
        for number in range(48):
            split = ("train", "val", "test")[number // 16]
            self.add(f"{number} é's.png", number, split, [number % 2, number // 2 % 2])

    def add(self, name, seed, split, labels):
        draw(self.data.parent / name, seed, labels)
        self.label(name, split, labels)

    def label(self, name, split, labels):
        self.rows[name] = [split, *labels]
        header = ["image", "split", *('"' + name.replace('"', '""') + '"' for name in CLASSES)]
        lines = [header, *([name, *row] for name, row in self.rows.items())]
        self.data.write_text("".join(",".join(map(str, line)) + "\n" for line in lines), "utf-8")

    def settings(self, experiment=None, **changes):
        return {
            "data": str(self.data),
            "results": str(self.results),
            "run": ["quick"],
            "classes_per_job": 2,
            "experiments": {"quick": overlay(QUICK, experiment or {})},
        } | changes

    def settings_file(self, experiment=None, **changes):
        path = self.folder / "settings.json"
        path.write_text(json.dumps(self.settings(experiment, **changes)))
        return path

    def digests(self, experiment=None, **changes):
        run = Run(self.settings(experiment, **changes), lambda: "look", lambda text: None)
        return run.digests("quick")

    def plan(self, experiment=None, **changes):
        """The names of the intermediates, by rule."""
        digests = self.digests(experiment, **changes)
        inputs, models = digests.inputs, digests.experiment.models
        jobs = [
            {"model": model, "classes": classes, "part": part}
            for model in models
            for classes in digests.class_groups(model)
            for part in inputs.parts
        ]
        names = {rule: {digests.of(rule, job) for job in jobs} for rule in INTERMEDIATES}
        shards = [shard for part in inputs.parts for shard in inputs.shards(part)]
        return names | {"pool": {(digests.of("pool"), shard) for shard in shards}}

    def command(self, *options, experiment=None, **changes):
        settings = self.settings_file(experiment, **changes)
        return [
            sys.executable,
            "-m",
            "snakemake",
            "--configfile",
            settings,
            "-s",
            ROOT / "Snakefile",
            *options,
        ]

    def snakemake(self, *options, check=True, **changes):
        return self.run(self.command(*options, **changes), check)

    def regionsvm(self, *words, check=True):
        return self.run([sys.executable, "-m", "regionsvm", *words], check)

    def run(self, command, check=True):
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        assert not (check and done.returncode), done.stdout[-2000:] + done.stderr[-3000:]
        return done

    def output(self, name):
        (found,) = self.results.glob(f"*/{name}")
        return found

    def scores(self, model):
        rows = read_csv(self.output("quick/scores.csv"))
        return {(row["image"], row["class"]): row["score"] for row in rows if row["model"] == model}


def planned_rules(done):
    return set(re.findall(r"(?m)^(?:local)?rule (\w+):", done.stdout + done.stderr))


def finished_rules(done):
    lines = (done.stdout + done.stderr).splitlines()
    return {
        line.split("Rule: ")[1].rstrip(")") for line in lines if line.startswith("Finished jobid")
    }
