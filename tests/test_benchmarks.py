import subprocess
import sys

import pytest
from project import ROOT


@pytest.mark.parametrize("suite", ["pipeline", "training", "features", "mil", "commands", "scale"])
def test_a_benchmark_runs_on_a_small_input(suite):
    command = [sys.executable, ROOT / "benchmarks" / "run.py", suite, "--small"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    rows = done.stdout.splitlines()[2:]
    assert rows and all(float(row.split("|")[3]) > 0 for row in rows)


def test_the_critical_path_of_a_finished_run(finished):
    script, folder = ROOT / "benchmarks" / "critical_path.py", finished.output("quick").parent
    lines = finished.run([sys.executable, script, folder, "--run", "quick"]).stdout.splitlines()
    assert [line.split()[0] for line in lines[:3]] == ["vocabulary", "pool", "gather"]
    gains = [float(line.split()[-1].rstrip("×")) for line in lines if "cores" in line]
    assert gains[0] == 1 and 1 < gains[1] <= 2
