"""The workflow as users start it."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from project import CLASSES, ROOT, finished_rules, planned_rules

from regionsvm.figures.text import read_csv
from regionsvm.files import exclusive, read_json
from regionsvm.records import load_arrays


def scores_of(project):
    return project.output("quick/scores.csv").read_bytes()


def test_a_run_learns_and_keeps_odd_names_as_text(finished):
    rows = read_csv(finished.output("quick/table1.csv"))
    assert {(row["model"], row["class"]) for row in rows} == {
        (model, name) for model in ("bow_svm", "rblsvm") for name in CLASSES
    }
    assert min(float(row["ap"]) for row in rows) > 80
    assert not list(finished.folder.rglob("pwned"))
    manifest = read_json(finished.output("quick/manifest.json"))
    assert manifest["libraries"]["numpy"] == np.__version__
    assert manifest["data"]["images"] == 48 and manifest["cost"]["search"]["jobs"] == 2


def test_a_second_run_does_nothing_even_without_snakemakes_memory(finished, tmp_path):
    memory = finished.output(".snakemake")
    aside = memory.rename(tmp_path / "aside")
    try:
        assert "Nothing to be done" in finished.snakemake("--cores", "1").stderr
    finally:  # Other tests read it.
        shutil.copytree(aside, memory, dirs_exist_ok=True)


def test_fixed_names_follow_settings_a_b_a_and_clean_removes_only_b(resumed, finished):
    other = {"models": {"bow_svm": {"grid": {"C": [0.01]}}}}
    assert finished_rules(resumed.snakemake("-c2", "table1")) == {"tables", "table1"}
    resumed.snakemake("-c2", "table1", experiment=other)
    assert scores_of(resumed) != scores_of(finished)
    shutil.rmtree(resumed.output(".snakemake"))
    assert finished_rules(resumed.snakemake("-c2", "table1")) == {"tables", "table1"}
    assert scores_of(resumed) == scores_of(finished)

    work = resumed.output("work")
    (work / "search" / "notes.txt").write_text("mine")
    resumed.snakemake("-c1", "clean")
    kept = {path.name for path in work.rglob("search/**/*.*") if "logs" not in path.parts}
    assert kept == {"notes.txt", *(p.name for p in finished.output("work/search").rglob("*.npz"))}
    assert "Nothing to be done" in resumed.snakemake("-c1", "table1").stderr


def test_other_test_images_and_labels_change_no_trained_weight(project, finished):
    for number in range(32, 48):
        project.add(f"{number} é's.png", 1000 + number, "test", [number // 4 % 2, number % 2])
    project.snakemake("-c2", "quick/model.npz")
    ours, theirs = (load_arrays(p.output("quick/model.npz")) for p in (project, finished))
    assert "0/weights" in ours
    np.testing.assert_equal(ours, theirs)


def wait_for_a_job(project, process, after):
    """Let a job of the rule `after` finish, and wait until a later one is seen to be at work."""
    assert any(line.startswith("Finished") and f"Rule: {after})" in line for line in process.stderr)
    while process.poll() is None:
        started = time.time() - 0.05
        for log in project.results.glob("*/work/logs/**/*.log"):
            with contextlib.suppress(OSError):
                if log.stat().st_mtime > started and not log.stat().st_size:
                    os.killpg(process.pid, signal.SIGSTOP)
                    running = not log.stat().st_size
                    os.killpg(process.pid, signal.SIGCONT)
                    if running:
                        return True
    return False


def test_kills_at_each_stage_then_the_same_bytes_with_another_fan_out(project, finished):
    """Also: the data lies elsewhere, there is one core, and no image is written to."""
    images = {path: path.stat() for path in project.data.parent.iterdir()}
    command = project.command("-c1", "table1", images_per_job=5, classes_per_job=1)
    # Each blow falls after some seconds of the start, or on the job that follows one of a rule.
    blows = [
        (signal.SIGKILL, 1.0),
        (signal.SIGINT, 1.3),
        (signal.SIGKILL, "pool"),
        (signal.SIGINT, "pool"),
        (signal.SIGKILL, "gather"),
        (signal.SIGINT, "search"),
        (signal.SIGKILL, "refit"),
    ]
    for blow, moment in blows:
        with subprocess.Popen(
            command, cwd=project.folder, stderr=subprocess.PIPE, text=True, start_new_session=True
        ) as process:
            if isinstance(moment, str):
                assert wait_for_a_job(project, process, after=moment)
            else:
                time.sleep(moment)
            os.killpg(process.pid, blow)
            process.communicate()
    project.run(command)
    assert scores_of(project) == scores_of(finished)
    after = {path: path.stat() for path in project.data.parent.iterdir()}
    assert {p: s.st_ctime_ns for p, s in after.items()} == {
        p: s.st_ctime_ns for p, s in images.items()
    }


def test_a_cluster_gives_the_same_scores(project, finished):
    pytest.importorskip("snakemake_executor_plugin_cluster_generic")
    scheduler = project.folder / "qsub"
    scheduler.write_text(
        '#!/bin/sh\necho "$@" >> "$(dirname "$0")/submitted"\nfor script; do :; done\n'
        'sh "$script" >/dev/null 2>&1 &\necho $!\n'
    )
    scheduler.chmod(0o755)
    profile = ROOT / "workflow" / "profiles" / "cluster-generic"
    options = "--profile", profile, "--seconds-between-status-checks", "1"
    # Each job starts Snakemake anew, and one model already takes every rule to a node.
    command = project.command("table1", *options, experiment={"models": {"bow_svm": None}})
    project.run(["env", f"PATH={project.folder}:{os.environ['PATH']}", *command])
    assert project.scores("rblsvm") == finished.scores("rblsvm") != {}
    assert "ncpus=1:mem=" in (project.folder / "submitted").read_text()


def test_a_job_asks_for_time_for_each_of_its_classes(resumed):
    models = {"bow_svm": {"grid": {"C": [0.01]}}, "together": {"kind": "discriminant"}}
    plan = resumed.snakemake("-n", "table1", experiment={"models": models}, classes_per_job=1)
    minutes = dict(re.findall(r"(?s)rule search:.*?model=(\w+).*?runtime=(\d+)", plan.stdout))
    assert int(minutes["together"]) == len(CLASSES) * int(minutes["bow_svm"])


def test_a_second_run_is_refused_but_a_dry_run_takes_no_lock(resumed):
    with exclusive(resumed.output("work") / "lock"):
        done = resumed.snakemake("-c1", check=False)
        assert "tables" in planned_rules(resumed.snakemake("-n"))
    assert done.returncode and "Another run is at work" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_printed_command_names_its_class_and_runs_by_hand(resumed):
    other = {"models": {"bow_svm": {"grid": {"C": [0.01]}}}}
    printed = resumed.snakemake("-np", "table1", experiment=other, classes_per_job=1).stdout
    assert "model=bow_svm, classes=ring_touch_pwned" in printed
    command = next(line for line in printed.splitlines() if "train:search" in line)
    folder = resumed.output("work").parent
    subprocess.run(command.removeprefix("Shell command: "), shell=True, cwd=folder, check=True)
    found = load_arrays(folder / command.split("--scores=")[1].split()[0])
    assert found["scores"].shape == (1, 16, 1)


def test_slow_descriptors_see_each_image_once(project):
    (project.folder / "counted.py").write_text(
        "from regionsvm.features.dense_sift import DenseSift\n"
        "class Sift(DenseSift):\n"
        "    token_cache = True\n"
        "    def describe(self, image):\n"
        f"        open({str(project.folder / 'calls')!r}, 'a').write('.')\n"
        "        return super().describe(image)\n"
    )

    def calls(*targets, **changes):
        experiment = {"descriptor": {"kind": "counted:Sift", "patches": 300, "scales": 2}}
        experiment |= {"models": {"rblsvm": None}, "export": "bow_svm"}
        project.snakemake("-c2", *targets, experiment=experiment, **changes)
        return len((project.folder / "calls").read_text())

    assert calls("table1") == 48
    project.add("new.png", 1000, "train", [1, 0])
    project.label("40 é's.png", "train", [0, 0])
    assert calls("table1", images_per_job=20) == 49
    assert len(list(project.output("work/describe").glob("*/*"))) == 3
    project.snakemake("-c1", "clean")
    assert calls("table1") == 49  # The results in the folder still depend on the tokens.
    shutil.rmtree(project.output("quick"))
    project.snakemake("-c1", "clean")
    assert not list(project.output("work/describe").iterdir())


def test_a_misspelt_setting_stops_before_any_job(project):
    done = project.snakemake("-c1", "--config", "image_per_job=3", check=False)
    assert done.returncode and "Did you mean 'images_per_job'?" in done.stderr
    assert not project.results.exists()


def test_a_full_disk_is_named_and_loses_nothing(resumed, finished):
    (resumed.folder / "full.py").write_text(
        "class Disk:\n"
        "    def apply(self, regions, whole):\n"
        "        raise OSError(28, 'No space left on device')\n"
    )
    full = resumed.settings_file({"normalisation": {"kind": "full:Disk"}})
    done = resumed.regionsvm("benchmark", resumed.data, "--settings", full, check=False)
    assert done.returncode == 1 and "The disk is full" in done.stderr
    assert len(done.stderr.splitlines()) < 5 and not list(resumed.results.rglob(".partial-*"))
    assert finished_rules(resumed.snakemake("-c2", "table1")) == {"tables", "table1"}


def test_seeds_report_their_spread(resumed):
    only_baseline = {"seeds": [0, 1], "models": {"rblsvm": None}, "export": "bow_svm"}
    resumed.snakemake("-c2", "quick/seeds.csv", experiment=only_baseline)
    assert resumed.output("quick/seeds/1/scores.csv").read_bytes() != scores_of(resumed)
    (spread,), (mean,) = (
        read_csv(resumed.output(f"quick/{n}.csv")) for n in ("seeds", "seeds_mean")
    )
    assert float(mean["low"]) <= float(mean["map"]) == pytest.approx(float(spread["mean"]))


@pytest.mark.skipif(sys.platform != "linux", reason="only there are jobs forked")
def test_a_job_that_dies_is_named(resumed):
    (resumed.folder / "dying.py").write_text(
        "import os\nclass Job:\n    def apply(self, regions, whole):\n"
        "        os.kill(os.getpid(), 9)\n"
    )
    dying = resumed.settings_file({"normalisation": {"kind": "dying:Job"}})
    done = resumed.regionsvm("benchmark", resumed.data, "--settings", dying, check=False)
    assert done.returncode == 1 and "A job died" in done.stderr


def test_no_process_outlives_an_interrupted_run(resumed):
    (resumed.folder / "slow.py").write_text(
        "import sys, time\nclass Job:\n    def apply(self, regions, whole):\n"
        "        print('asleep', file=sys.__stderr__, flush=True)\n        time.sleep(600)\n"
    )
    command = resumed.command("-c1", experiment={"normalisation": {"kind": "slow:Job"}})
    with subprocess.Popen(
        command, cwd=resumed.folder, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        assert "asleep\n" in process.stderr
        os.killpg(process.pid, signal.SIGINT)
        process.communicate(timeout=60)  # ends when the last process has closed the pipe
