# Where the data holds bags of features, these two jobs take the place of those in encode.smk.


# The mean and deviation of each feature, from a sample of trainval.
rule scaling:
    input:
        sample=images_of(vocabulary_sample),
    output:
        vocabulary="work/vocabulary/{digest}.npz",
    log:
        "work/logs/vocabulary/{digest}.log",
    priority: 9
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(3000),
        runtime=growing(30),
    params:
        files=named_files,
        settings=settings("count", "seed"),
    shell:
        stage("bags:scaling")


# All bags of trainval or of test, with their edges, in one store that later jobs map into memory.
rule store:
    input:
        shard=images_of(all_of("{part}")),
        vocabulary=outputs_of(rules.vocabulary),
    output:
        bags=directory("work/gather/{part}-{digest}"),
    log:
        "work/logs/gather/{part}-{digest}.log",
    priority: 9
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(3000),
        runtime=growing(60),
    params:
        files=named_files,
        settings=settings("standardise"),
    shell:
        stage("bags:store")


if RUN.reads_bags:

    ruleorder: scaling > vocabulary
    ruleorder: store > gather

else:

    ruleorder: vocabulary > scaling
    ruleorder: gather > store
