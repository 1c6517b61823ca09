# Images -> bags of regions -> models -> tables and figures. docs/workflow.md explains the stages.
from snakemake.utils import min_version

min_version("9.27")


include: "workflow/rules/common.smk"
include: "workflow/rules/job.smk"
include: "workflow/rules/encode.smk"
include: "workflow/rules/train.smk"
include: "workflow/rules/results.smk"
include: "workflow/rules/studies.smk"
include: "workflow/rules/targets.smk"


report: "workflow/report/workflow.rst"


workdir: RUN.folder


# Every result of the experiments in `run`, and their summary.
rule all:
    default_target: True
    input:
        of_experiments(),
        "summary.md",
