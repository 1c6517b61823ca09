# The input functions, which say what a job reads.
import json
from functools import cache

from regionsvm.stages.inputs import SHARD

PARTS = ("trainval", "test")


def planned(function):
    """An input function from `function(digests, job)`, where `job` holds the job's wildcards."""

    def evaluate(wildcards):
        # These functions write small files, which a cached listing of their folder would miss.
        workflow.iocache.remaining_wait_time = 0
        with plain_errors():
            return function(RUN.digests_for(job := dict(wildcards.items())), job)

    return evaluate


def outputs_of(rule, output=0, **chosen):
    """What another rule writes for this job. The two share the wildcards that are not `chosen`.

    `output` names one of its outputs, and is the first by default. A chosen value is text, or a
    function that gives text or a list, such as `every_class`.
    """

    def paths(digests, job):
        jobs, several = [job], False
        for name, choice in chosen.items():
            found = [choice(digests, job) if callable(choice) else choice for job in jobs]
            several |= not all(isinstance(values, str) for values in found)
            jobs = [job | {name: v} for job, values in zip(jobs, found) for v in flatten([values])]
        jobs = [job | {"digest": digests.of(rule.rule.name, job)} for job in jobs]
        files = [str(rule.output[output]).format(**job) for job in jobs if job["digest"]]
        return files if several or not files else files[0]

    return planned(paths)


def every_part(digests, job):
    return list(PARTS)


def shards_of(part):
    return lambda digests, job: RUN.inputs.shards(part.format(**job))


def with_masks(experiments):
    return [name for name in experiments if RUN.settings.experiments[name].segmenter]


def every_class(digests, job):
    return list(digests.class_groups(job["model"]))


def every_model(digests, job):
    return digests.models


def every_member(digests, job):
    return digests.experiment.combine


def exported_model(digests, job):
    return digests.export


def every_bag_file(digests, job):
    return list(digests.bag_files)


def every_learner(digests, job):
    return list(digests.learners)


def its_shard(digests, job):
    return job["shard"]


def vocabulary_sample(digests, job):
    return digests.sample


def all_of(part):
    return lambda digests, job: RUN.inputs.whole(part.format(**job))


def tables_for_the_page(digests, job):
    tables = [rules.tables.output.markdown, rules.localisation.output.markdown]
    tables += [rules.segmentation.output.markdown] * bool(digests.experiment.segmenter)
    return [str(table).format(folder=digests.name, **job) for table in tables]


def other_results(digests, job):
    """Without pictures, the scores of the instances show where the saved model looked."""
    looked = rules.instances if RUN.reads_bags else rules.draw_figure1
    wanted = looked, rules.diagnostics, rules.report_page, rules.seeds
    files = [file for rule in wanted for file in rule.output]
    return [str(file).format(model=digests.export, **job) for file in files]


def mask_scores(digests, job):
    return expand(rules.segmentation.output.csv, experiment=with_masks([digests.name]))


def images_of(shard):
    """The list of a shard's images. Its name is a digest, so its date does not matter."""
    return ancient(planned(lambda digests, job: SHARD.format(shard=shard(digests, job))))


def token_stores(digests, shard=""):
    if not (digest := digests.of("describe")):
        return []
    pattern = str(rules.describe.output.tokens).format(digest=digest, shard="{shard}")
    return RUN.inputs.token_shards(pattern, shard)


def tokens_of(shard):
    """The stores that hold the tokens of a shard's images, if the descriptor's are kept."""
    return outputs_of(
        rules.describe, shard=lambda digests, job: token_stores(digests, shard(digests, job))
    )


def labels_of_its_classes():
    """Trainval's folds, and the labels of the job's classes, or of all."""
    return ancient(
        planned(lambda digests, job: digests.labels(job.get("model", ""), job.get("classes", "")))
    )


def table_of(part):
    """The `Dataset` of "trainval" or "test", in the order of the stored bags, or of "all"."""
    return ancient(planned(lambda digests, job: RUN.inputs.table(part.format(**job))))


def recorded(stage, *names, depends=("outcome",)):
    """The settings of a result with a fixed name, in a file that changes when it must be redone.

    The file also covers the values that the result `depends` on, and the code of `module:function`.
    A user's rule gives a plain name instead.
    """

    def file(digests, job):
        uses(digests, job)
        package, _, function = stage.rpartition(":")
        content = {
            "settings": {name: digests.value(name) for name in names},
            "depends": [package and RUN.code.of_stage(stage), *map(digests.value, depends)],
        }
        return RUN.record(folder_of(job), function, content)

    return planned(file)


@cache
def used_by(digests):
    """The names of all that an experiment is made from, which `clean` keeps."""
    files = [digests.sample, digests.labels(), *token_stores(digests)]
    for part in RUN.inputs.parts:
        files += [RUN.inputs.table(part), RUN.inputs.whole(part), *RUN.inputs.shards(part)]
    for model in digests.experiment.models:
        files += [digests.labels(model, classes) for classes in digests.class_groups(model)]
    return {"stages": list(digests.everything()), "files": files}


def uses(digests, job):
    """The file that lists them, for a job of an experiment."""
    return folder_of(job) and RUN.record(folder_of(job), "uses", used_by(digests))


def folder_of(job):
    return job.get("folder") or job.get("experiment", "")


def at_once(action):
    """A target that needs no job. The action runs while the graph is built."""

    def no_inputs(wildcards):
        with plain_errors():
            action()
        return []

    return no_inputs


def remove_unused():
    wanted = [json.dumps(used_by(RUN.digests(name))) for name in RUN.top.run]
    if mode() == "work":
        RUN.clean(wanted)
