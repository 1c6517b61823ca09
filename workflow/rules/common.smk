# The package plans the jobs; these functions hand its plan to Snakemake.
import os
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from regionsvm.errors import ERROR_PREFIX, UserError
from regionsvm.pipeline import fork_server
from regionsvm.pipeline.cleaning import clean
from regionsvm.pipeline.jobs import minutes_ahead, spec_path
from regionsvm.pipeline.run import Run


@contextmanager
def plain_errors():
    try:
        yield
    except (UserError, OSError) as error:
        for line in str(error).splitlines():
            print(ERROR_PREFIX + line, file=sys.stderr, flush=True)
        # No job has started, and Snakemake would bury an exception in a traceback.
        os._exit(1)


# On a node, Slurm's executor starts Snakemake once more, from inside the results folder. Relative
# paths in the settings must still start from where the user stood.
if workflow.is_main_process:
    os.environ.pop("REGIONSVM_STARTED_IN", None)
os.chdir(os.environ.setdefault("REGIONSVM_STARTED_IN", os.getcwd()))

with plain_errors():
    RUN = Run(Path(workflow.basedir, "config.yaml"), config)


wildcard_constraints:
    digest="[0-9a-f]{20}",
    experiment="(?!work/|ablations/)[a-z][a-z0-9_]*",
    folder="(ablations/)?[a-z][a-z0-9_]*(/seeds/[0-9]+)?",


@cache
def announce_data():
    RUN.may_download = not workflow.dryrun
    logger.info(RUN.describe())


def planned(find_jobs):
    """The inputs of a target: the outputs of the jobs that `find_jobs` plans."""

    def outputs(wildcards):
        with plain_errors():
            announce_data()
            return [job.output for job in find_jobs()]

    return outputs


def of_experiments(*rules):
    return planned(
        lambda: [
            job
            for name in RUN.settings.top.run
            for job in RUN.targets.results(name).values()
            if job.rule in rules or not rules
        ]
    )


def key_of(wildcards):
    return next(iter(wildcards), "all")


def job_of(rulename, wildcards):
    key = key_of(wildcards)
    # A result can be asked for by its file name, before any target has planned it.
    if workflow.is_main_process and f"{rulename}/{key}" not in RUN.ledger.jobs:
        with plain_errors():
            if rulename != "classic":
                announce_data()
            RUN.plan_result(rulename, key)
    return RUN.job(f"{rulename}/{key}")


def inputs_of(rulename):
    """A result also depends on its job's description, which is rewritten when its digest changes."""

    def inputs(wildcards):
        job = job_of(rulename, wildcards)
        return job.inputs + [spec_path(job.name)] * job.is_result

    return inputs


def megabytes(wildcards, attempt, rulename):
    return job_of(rulename, wildcards).megabytes * 2 ** (attempt - 1)


def minutes(wildcards, attempt, rulename):
    return job_of(rulename, wildcards).minutes * 2 ** (attempt - 1)


@cache
def chains():
    return minutes_ahead(RUN.ledger.jobs)


def longest_chain_first(wildcards, rulename):
    return chains()[f"{rulename}/{key_of(wildcards)}"]


def deployment_methods():
    return {method.name for method in workflow.deployment_settings.deployment_method}


def python(wildcards):
    if "CONDA" in deployment_methods():
        return ["env", f"PYTHONPATH={RUN.package_link()}", "python"]
    return [sys.executable]


def remove_unused(wildcards):
    with plain_errors():
        announce_data()
        wanted = [
            job.name for name in RUN.settings.top.run for job in RUN.targets.results(name).values()
        ]
        if not workflow.dryrun:
            count, size = clean(RUN.folder, wanted)
            logger.info(f"Removed {count} unused files and folders, {size/1e6:.0f} MB.")
    return []


def shown(category, what):
    """How a result appears in `snakemake --report`."""
    return {"category": category, "labels": {"result": what}}
