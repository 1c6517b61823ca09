# From images to bags of regions. No label reaches these jobs.


# The tokens of a slow descriptor. Its shards hold only images that no finished shard has.
rule describe:
    input:
        shard=images_of(its_shard),
    output:
        tokens=directory("work/describe/{digest}/{shard}"),
    log:
        "work/logs/describe/{digest}/{shard}.log",
    priority: 9
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(1000, plus=declared_megabytes),
        runtime=growing(10 + RUN.top.images_per_job / 30),
    params:
        files=named_files,
        settings=settings("descriptor", "seed", "max_side", "levels"),
    shell:
        stage("encode:describe")


# The codebook or mixture, from a sample of trainval.
rule vocabulary:
    input:
        sample=images_of(vocabulary_sample),
        tokens=tokens_of(vocabulary_sample),
    output:
        vocabulary="work/vocabulary/{digest}.npz",
    log:
        "work/logs/vocabulary/{digest}.log",
    priority: 9
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(3500, plus=declared_megabytes),
        runtime=growing(30),
    params:
        files=named_files,
        settings=settings("descriptor", "coder", "count", "seed", "max_side", "levels"),
    shell:
        stage("encode:vocabulary")


# A shard's regions, their graph and their pooled features.
rule pool:
    input:
        shard=images_of(its_shard),
        tokens=tokens_of(its_shard),
        vocabulary=outputs_of(rules.vocabulary),
    output:
        pooled=directory("work/pool/{digest}/{shard}"),
    log:
        "work/logs/pool/{digest}/{shard}.log",
    priority: 8
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(1500, plus=declared_megabytes),
        runtime=growing(10 + RUN.top.images_per_job / 30),
    params:
        files=named_files,
        settings=settings("regions", "descriptor", "coder", "storage", "seed", "max_side", "levels"),
    shell:
        stage("encode:pool")


# All shards of trainval or of test, normalised into one store that later jobs map into memory.
rule gather:
    input:
        shards=outputs_of(rules.pool, shard=shards_of("{part}")),
    output:
        bags=directory("work/gather/{part}-{digest}"),
    log:
        "work/logs/gather/{part}-{digest}.log",
    priority: 9
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(1000, 0.1),
        runtime=growing(10, 0.002),
    params:
        files=named_files,
        settings=settings("normalisation", "storage", "seed"),
    shell:
        stage("encode:gather")
