# From bags and labels to test scores. Every model takes this path, with a job for each few classes.
NOT_COMBINED = f"(?!{COMBINED}-)[a-z][a-z0-9_]*"


# Held-out scores at every point of the grid.
rule search:
    input:
        bags=outputs_of(rules.gather, part="trainval"),
        labels=labels_of_its_classes(),
    output:
        scores="work/search/{model}/{classes}-{digest}.npz",
    log:
        "work/logs/search/{model}/{classes}-{digest}.log",
    priority: 5
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(600, 3, plus=declared_megabytes),
        runtime=per_class(growing(10, 0.02)),
    params:
        files=named_files,
        settings=settings("model", "grid", "seed"),
    shell:
        stage("train:search")


# The point with the best mAP over all classes. With `extend_grids`, it may lie beyond the grid.
rule choose:
    input:
        searches=outputs_of(rules.search, classes=every_class),
        bags=outputs_of(rules.gather, part="trainval"),
        labels=labels_of_its_classes(),
    output:
        choice="work/choose/{model}-{digest}.json",
        held_out="work/choose/{model}-{digest}.npz",
    log:
        "work/logs/choose/{model}-{digest}.log",
    wildcard_constraints:
        model=NOT_COMBINED,
    priority: 9
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(600, 3, plus=declared_megabytes),
        runtime=growing(10, 0.1),
    params:
        files=named_files,
        settings=settings("model", "grid", "seed", "extend_grids"),
    shell:
        stage("train:choose")


# The chosen point, fitted on all of trainval.
rule refit:
    input:
        bags=outputs_of(rules.gather, part="trainval"),
        labels=labels_of_its_classes(),
        choice=outputs_of(rules.choose),
    output:
        state="work/refit/{model}/{classes}-{digest}.npz",
    log:
        "work/logs/refit/{model}/{classes}-{digest}.log",
    priority: 3
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(600, 3, plus=declared_megabytes),
        runtime=per_class(growing(10, 0.005)),
    params:
        files=named_files,
        settings=settings("model", "seed"),
    shell:
        stage("train:refit")


# One model file with the encoder and all classes. Held-out scores set its thresholds.
rule assemble:
    input:
        vocabulary=outputs_of(rules.vocabulary),
        labels=labels_of_its_classes(),
        choice=outputs_of(rules.choose),
        held_out=outputs_of(rules.choose, "held_out"),
        states=outputs_of(rules.refit, classes=every_class),
    output:
        classifier="work/assemble/{model}-{digest}.npz",
    log:
        "work/logs/assemble/{model}-{digest}.log",
    wildcard_constraints:
        model=NOT_COMBINED,
    priority: 9
    localrule: True
    conda:
        ENVIRONMENT
    params:
        files=named_files,
        settings=settings("classes", "encoder", "model", "seed", "decision"),
    shell:
        stage("train:assemble")


# The model `combined`: the one of `combine`, or the average, that held-out images prefer.
rule combine:
    input:
        classifiers=outputs_of(rules.assemble, model=every_member),
        scores=outputs_of(rules.choose, "held_out", model=every_member),
        labels=labels_of_its_classes(),
    output:
        **{
            name: file.replace("{model}", COMBINED)
            for name, file in [*rules.choose.output.items(), *rules.assemble.output.items()]
        },
    log:
        "work/logs/combine/{digest}.log",
    priority: 9
    localrule: True
    conda:
        ENVIRONMENT
    params:
        files=named_files,
        settings=settings("members", "decision"),
    shell:
        stage("train:combine")


# A model file, applied to the test images.
rule score:
    input:
        classifier=outputs_of(rules.assemble),
        bags=outputs_of(rules.gather, part="test"),
    output:
        scores="work/score/{model}-{digest}.npz",
    log:
        "work/logs/score/{model}-{digest}.log",
    priority: 4
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(1000, 3, plus=declared_megabytes),
        runtime=growing(15, 0.02),
    params:
        files=named_files,
    shell:
        stage("train:score")
