# Sets up the run that all rules share. A rule's `{digest}` stands for the code, settings and inputs
# of its job, and `regionsvm.stages.digests` computes it.
import os
import sys
from contextlib import contextmanager
from pathlib import Path

from regionsvm.errors import ERROR_PREFIX, UserError
from regionsvm.settings import COMBINED, read_yaml
from regionsvm.stages import fork_server
from regionsvm.stages.run import DIGEST, Run


@contextmanager
def plain_errors():
    try:
        yield
    except (UserError, OSError) as error:
        for line in str(error).splitlines():
            print(ERROR_PREFIX + line, file=sys.stderr, flush=True)
        # Snakemake would bury an exception in a traceback.
        os._exit(1)


def mode():
    if not workflow.is_main_process:
        return "node"
    return "work" if workflow.execution_settings and not workflow.dryrun else "look"


# On a node, Slurm's executor starts Snakemake once more, from inside the results folder. Relative
# paths in the settings must still start from where the user stood.
if workflow.is_main_process:
    os.environ.pop("REGIONSVM_STARTED_IN", None)
os.chdir(os.environ.setdefault("REGIONSVM_STARTED_IN", os.getcwd()))

with plain_errors():
    for file in map(Path, workflow.overwrite_configfiles):
        if file.suffix != ".json":
            read_yaml(file)  # Snakemake has read it, but passes over a repeated key.
    RUN = Run(config, mode, logger.info)

DEPLOYMENTS = {method.name for method in workflow.deployment_settings.deployment_method}
ENVIRONMENT = "../../envs/regionsvm.yaml"
SEGMENTING = ("segmenter", "descriptor", "seed", "max_side", "levels")


# Snakemake would look for the files of `--report` in the results folder, where `workdir` takes it.
def create_report(report_settings, create=workflow.create_report, **others):
    for name in ("path", "stylesheet_path"):
        if path := getattr(report_settings, name, None):
            setattr(report_settings, name, RUN.launch_folder / path)
    create(report_settings=report_settings, **others)


workflow.create_report = create_report


def shown(what):
    """How a result appears in `snakemake --report`."""
    return {"category": "{experiment}", "labels": {"result": what}}


wildcard_constraints:
    digest=DIGEST.pattern,
    shard=DIGEST.pattern,
    model="[a-z][a-z0-9_]*",
    classes="[^/]+",
    part="trainval|test",
    experiment="[a-z][a-z0-9_]*",
    folder="(ablations/)?[a-z][a-z0-9_]*(/seeds/[0-9]+)?",
