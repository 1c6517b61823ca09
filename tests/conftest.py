import shutil
import signal

import pytest
from project import INTERMEDIATES, Project

# A shell starts background jobs with Ctrl-C ignored. The runs that tests start must not be so.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """One whole run, which tests only read."""
    project = Project(tmp_path_factory.mktemp("finished"))
    project.snakemake("--cores", "2")
    return project


@pytest.fixture
def resumed(finished, tmp_path):
    """A project at another place, that starts with the finished run's intermediates."""
    project = Project(tmp_path)
    project.plan()
    for stage in INTERMEDIATES:
        shutil.copytree(finished.output("work") / stage, project.output("work") / stage)
    return project
