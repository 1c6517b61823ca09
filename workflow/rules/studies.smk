# The second paper's side studies. `sampling`, `objectness`, `coverage` and `classic` are targets.


# The second paper's protocol of small balanced samples.
rule sampling:
    input:
        trainval=table_of("trainval"),
        trainval_bags=outputs_of(rules.gather, part="trainval"),
        test=table_of("test"),
        test_bags=outputs_of(rules.gather, part="test"),
        recorded=recorded("studies:sampling", "protocol", depends=("sampled",)),
    output:
        csv="sampling/table.csv",
        markdown="sampling/table.md",
        accuracies="sampling/accuracies.csv",
        ribbons_png="sampling/ribbons.png",
        ribbons_pdf="sampling/ribbons.pdf",
        photographs=directory("sampling/photographs"),
    log:
        "work/logs/sampling.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(1500),
        runtime=growing(10 + RUN.top.sampling.repeats),
    params:
        files=named_files,
    shell:
        stage("studies:sampling")


# The numbers that the objectness measure ships with, fitted again.
rule objectness:
    input:
        table=table_of("all"),
        recorded=recorded("studies:objectness", depends=("boxes",)),
    output:
        weights="objectness/weights.json",
    log:
        "work/logs/objectness.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(3000),
        runtime=growing(15),
    params:
        files=named_files,
    shell:
        stage("studies:objectness")


# Fixed windows for the objectness measure to beat.
rule control:
    input:
        table=table_of("all"),
    output:
        windows="work/control/{digest}.json",
    log:
        "work/logs/control/{digest}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(3000),
        runtime=growing(15),
    params:
        files=named_files,
    shell:
        stage("studies:control")


# The true objects that a shard's windows cover.
rule cover:
    input:
        table=table_of("test"),
        shard=images_of(its_shard),
        windows=outputs_of(rules.control),
    output:
        counts="work/cover/{digest}/{shard}.json",
    log:
        "work/logs/cover/{digest}/{shard}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(1000),
        runtime=growing(10 + RUN.top.images_per_job / 30),
    params:
        files=named_files,
    shell:
        stage("studies:cover")


rule coverage:
    input:
        counts=outputs_of(rules.cover, shard=shards_of("test")),
        recorded=recorded("studies:coverage", depends=("covered",)),
    output:
        csv="objectness/coverage.csv",
        markdown="objectness/coverage.md",
    log:
        "work/logs/coverage.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        files=named_files,
    shell:
        stage("studies:coverage")


# One learner on one file of bags.
rule cross_validate:
    output:
        row="work/cross_validate/{file}/{learner}-{digest}.json",
    log:
        "work/logs/cross_validate/{file}/{learner}-{digest}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(2000),
        runtime=growing(30 * RUN.top.classic.repeats),
    params:
        files=named_files,
        settings=settings("file", "learner", "model", "grid", "scalings", "repeats", "seed"),
    shell:
        stage("studies:validate")


rule classic:
    input:
        rows=outputs_of(rules.cross_validate, file=every_bag_file, learner=every_learner),
        recorded=recorded("studies:classic", depends=("validated",)),
    output:
        csv="accuracy.csv",
    log:
        "work/logs/classic.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        files=named_files,
    shell:
        stage("studies:classic")
