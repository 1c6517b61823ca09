import sys

import pytest
from project import ROOT

# Each side of a comparison gets a fresh process, whose imports take longer than the small work.
# `pipeline` checks that. In the other suites, the call is only pickled as if it were sent there.
IN_ONE_PROCESS = """
import functools, pickle, sys
sys.path.insert(0, sys.argv.pop(1))
import harness, run
harness.isolated = lambda *call: pickle.loads(pickle.dumps(functools.partial(*call)))()
run.main()
"""


@pytest.mark.benchmarks
@pytest.mark.parametrize("suite", ["pipeline", "training", "features", "mil", "commands", "scale"])
def test_a_benchmark_runs_on_a_small_input(suite, project):
    folder = ROOT / "benchmarks"
    start = [folder / "run.py"] if suite == "pipeline" else ["-c", IN_ONE_PROCESS, folder]
    done = project.run([sys.executable, *start, suite, "--small", "--voc", project.data])
    rows = done.stdout.splitlines()[2:]
    assert rows and all(float(row.split("|")[3]) > 0 for row in rows)


def test_the_critical_path_of_a_finished_run(finished):
    script, folder = ROOT / "benchmarks" / "critical_path.py", finished.output("quick").parent
    lines = finished.run([sys.executable, script, folder, "--run", "quick"]).stdout.splitlines()
    assert [line.split()[0] for line in lines[:3]] == ["vocabulary", "pool", "gather"]
    gains = [float(line.split()[-1].rstrip("×")) for line in lines if "cores" in line]
    assert gains[0] == 1 and 1 < gains[1] <= 2
