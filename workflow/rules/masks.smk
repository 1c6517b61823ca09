# Pixel masks from image labels, for experiments with a `segmenter`.


# The segmenter, from trainval's tokens and labels. It reads no box and no mask.
rule segmenter:
    input:
        shard=images_of(all_of("trainval")),
        tokens=tokens_of(all_of("trainval")),
        labels=labels_of_its_classes(),
    output:
        state="work/segmenter/{digest}.npz",
    log:
        "work/logs/segmenter/{digest}.log",
    priority: 7
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(4000),
        runtime=growing(30),
    params:
        files=named_files,
        settings=settings(*SEGMENTING),
    shell:
        stage("masks:segmenter")


# The baseline for those masks: a linear model of the whole image, for class activation maps.
rule cam:
    input:
        shard=images_of(all_of("trainval")),
        tokens=tokens_of(all_of("trainval")),
        labels=labels_of_its_classes(),
    output:
        weights="work/cam/{digest}.npz",
    log:
        "work/logs/cam/{digest}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(2000),
        runtime=growing(15),
    params:
        files=named_files,
        settings=settings("descriptor", "seed", "max_side", "levels"),
    shell:
        stage("masks:cam")


# What each method's masks get right in a shard, where the data has true masks or boxes.
rule tally:
    input:
        shard=images_of(its_shard),
        tokens=tokens_of(its_shard),
        table=table_of("{part}"),
        bags=outputs_of(rules.gather),
        classifier=outputs_of(rules.assemble, model=exported_model),
        state=outputs_of(rules.segmenter),
        weights=outputs_of(rules.cam),
    output:
        counts="work/tally/{part}-{digest}/{shard}.json",
    log:
        "work/logs/tally/{part}-{digest}/{shard}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(2000, plus=declared_megabytes),
        runtime=growing(10 + RUN.top.images_per_job / 100),
    params:
        files=named_files,
        settings=settings("name", *SEGMENTING),
    shell:
        stage("masks:tally")
