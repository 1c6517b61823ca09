# Images -> bags of regions -> models -> tables and figures. docs/workflow.md explains the stages.
from snakemake.utils import min_version

min_version("9.27")


include: "workflow/rules/common.smk"
include: "workflow/rules/inputs.smk"
include: "workflow/rules/commands.smk"
include: "workflow/rules/resources.smk"
include: "workflow/rules/encode.smk"
include: "workflow/rules/bags.smk"
include: "workflow/rules/train.smk"
include: "workflow/rules/masks.smk"
include: "workflow/rules/results.smk"
include: "workflow/rules/studies.smk"
include: "workflow/rules/targets.smk"


# Every result of the experiments in `run`, and their summary.
rule all:
    default_target: True
    input:
        expand(rules.manifest.output.manifest, experiment=RUN.top.run),
        rules.summary.output,
    localrule: True


# The user's own rules, from the setting `rules`.
for file in RUN.rule_files:

    include: file


report: "workflow/report/workflow.rst"


workdir: RUN.folder


onstart:
    if sys.platform == "linux" and workflow.local_exec and not DEPLOYMENTS:
        fork_server.start()
