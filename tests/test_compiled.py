"""Compiled code gives the same scores however Numba is set up."""

import json
import os
import subprocess
import sys

import numpy as np

from regionsvm.models import MODELS

SCORES = """
import json
import numpy as np
from scipy import sparse
from regionsvm.bags import Bags
from regionsvm.parts import build

values = np.random.default_rng(0).poisson(0.2, (12, 3, 6)).astype(np.float16)
labels = np.int8([[1], [-1]] * 6)
halves = Bags.from_list(values, [[[0, 1], [1, 2]]] * 12)
scattered = Bags.from_list([sparse.csr_array(bag.astype(float)) for bag in values])
latent = {"kind": "latent_svm", "deviations": True, "pairwise": -0.1, "tol": 1e-5}
scores = [
    build("model", spec, 0).search(bags, labels, bags, [{}]).ravel().tolist()
    for spec in (latent, {"kind": "citation_knn"}, {"kind": "citation_knn", "metric": "chi2"})
    for bags in (halves, scattered)
]
print(json.dumps(scores))
"""
EVERY_HALF = """
import numpy as np
from regionsvm.models.rows import project

halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)[:, None]
found = project(halves, np.arange(len(halves)), np.ones((1, 1)))
print(np.array_equal(found, halves, equal_nan=True))
"""


def printed(script, **environment):
    command = [sys.executable, "-c", script]
    return subprocess.check_output(command, env=os.environ | environment, text=True).strip()


def test_everything_runs_as_plain_python_for_a_debugger(capsys):
    exec(SCORES, {})
    stepped = json.loads(printed(SCORES, NUMBA_DISABLE_JIT="1"))
    np.testing.assert_allclose(stepped, json.loads(capsys.readouterr().out), atol=0.01)


def test_half_precision_is_exact_on_a_generic_processor_without_a_cache():
    # This locator finds a folder only for code inside a ZIP file.
    no_cache = {"NUMBA_CACHE_LOCATOR_CLASSES": "ZipCacheLocator"}
    assert printed(EVERY_HALF, NUMBA_CPU_NAME="generic", **no_cache) == "True"


def test_a_file_system_without_locks_still_caches(tmp_path):
    no_locks = """
import fcntl
def refuse(*_): raise OSError(38, "Function not implemented")
fcntl.flock = refuse
"""
    assert printed(no_locks + EVERY_HALF, NUMBA_CACHE_DIR=str(tmp_path)) == "True"
    assert list(tmp_path.rglob("*.nbc"))


def test_importing_the_methods_imports_no_heavy_library():
    modules = ", ".join(target.partition(":")[0] for target in MODELS.values())
    heavy = "{'numba', 'sklearn', 'scipy.sparse', 'pydantic'}"
    assert printed(f"import sys, {modules}; print({heavy} & sys.modules.keys())") == "set()"


def test_the_fork_server_loads_cached_code_and_compiles_none(tmp_path):
    load = """
from regionsvm.models import rows
from regionsvm.stages.fork_server import _load_compiled_code

list(_load_compiled_code())
found = [getattr(value, "_dispatcher", None) for value in vars(rows).values()]
statistics = [dispatcher.stats for dispatcher in found if dispatcher]
print(any(s.cache_hits for s in statistics), any(s.cache_misses for s in statistics))
"""
    printed(EVERY_HALF, NUMBA_CACHE_DIR=str(tmp_path))
    assert printed(load, NUMBA_CACHE_DIR=str(tmp_path)) == "True False"
