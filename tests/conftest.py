import shutil
import signal

import pytest
from project import INTERMEDIATES, Project

# A shell starts background jobs with Ctrl-C ignored. The runs that tests start must not be so.
signal.signal(signal.SIGINT, signal.default_int_handler)

SLOWEST_FILES = (
    "test_workflow",
    "test_command_line",
    "test_studies",
    "test_installed",
    "test_bag_data",
)


def pytest_collection_modifyitems(items):
    """Start the slowest files first, so that the quick ones even out the workers at the end."""
    places = {name: place for place, name in enumerate(SLOWEST_FILES)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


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
