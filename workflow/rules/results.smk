# What an experiment writes under fixed names. docs/outputs.md describes each file.


# `folder` is an experiment's, one of its further seeds', or an ablation's.
rule tables:
    input:
        table=table_of("test"),
        bags=outputs_of(rules.gather, part="test"),
        choices=outputs_of(rules.choose, model=every_model),
        scores=outputs_of(rules.score, model=every_model),
        recorded=recorded("results:tables", "experiment", "models", "resamples", "seed"),
    output:
        csv="{folder}/table1.csv",
        markdown="{folder}/table1.md",
        latex="{folder}/table1.tex",
        uncertainty="{folder}/uncertainty.csv",
        thresholds="{folder}/thresholds.csv",
        all_scores="{folder}/scores.csv",
        voc_results=directory("{folder}/voc_results"),
    log:
        "work/logs/tables/{folder}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(1000, 4),
        runtime=growing(15),
    params:
        files=named_files,
    shell:
        stage("results:tables")


rule draw_figure1:
    input:
        table=table_of("test"),
        bags=outputs_of(rules.gather, part="test"),
        choices=outputs_of(rules.choose, model=every_model),
        scores=outputs_of(rules.score, model=every_model),
        state=outputs_of(rules.segmenter),
        shard=images_of(all_of("test")),
        tokens=tokens_of(all_of("test")),
        recorded=recorded(
            "results:figure1",
            "experiment",
            "models",
            "figure1",
            *SEGMENTING,
            depends=("outcome", "pixel_masks"),
        ),
    output:
        png=report("{experiment}/figure1.png", "../report/figure1.rst", **shown("Masks")),
        pdf="{experiment}/figure1.pdf",
    log:
        "work/logs/draw_figure1/{experiment}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(1000, 4),
        runtime=growing(15),
    params:
        files=named_files,
    shell:
        stage("results:figure1")


# One model's score for each test instance. For images, it is made only when it is asked for.
rule instances:
    input:
        table=table_of("test"),
        bags=outputs_of(rules.gather, part="test"),
        scores=outputs_of(rules.score),
        recorded=recorded("bags:instances"),
    output:
        csv="{experiment}/instances/{model}.csv",
    log:
        "work/logs/instances/{experiment}/{model}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(1000, 0.5),
        runtime=growing(15),
    params:
        files=named_files,
    shell:
        stage("bags:instances")


# Each model's regions, scored against true boxes.
rule localisation:
    input:
        table=table_of("test"),
        bags=outputs_of(rules.gather, part="test"),
        choices=outputs_of(rules.choose, model=every_model),
        scores=outputs_of(rules.score, model=every_model),
        recorded=recorded(
            "results:localisation", "experiment", "models", depends=("outcome", "truth")
        ),
    output:
        csv="{experiment}/localisation.csv",
        markdown="{experiment}/localisation.md",
    log:
        "work/logs/localisation/{experiment}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(1000, 4),
        runtime=growing(15),
    params:
        files=named_files,
    shell:
        stage("results:localisation")


# mIoU, CorLoc and detection AP. Without a segmenter it is made only when it is asked for.
rule segmentation:
    input:
        counts=outputs_of(rules.tally, part=every_part, shard=shards_of("{part}")),
        recorded=recorded(
            "results:segmentation", "experiment", "classes", "origin", depends=("tallies",)
        ),
    output:
        csv="{experiment}/segmentation.csv",
        markdown="{experiment}/segmentation.md",
    log:
        "work/logs/segmentation/{experiment}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        files=named_files,
    shell:
        stage("results:segmentation")


rule diagnostics:
    input:
        table=table_of("test"),
        bags=outputs_of(rules.gather, part="test"),
        choices=outputs_of(rules.choose, model=every_model),
        scores=outputs_of(rules.score, model=every_model),
        state=outputs_of(rules.segmenter),
        shard=images_of(all_of("test")),
        tokens=tokens_of(all_of("test")),
        recorded=recorded(
            "results:diagnostics",
            "experiment",
            "models",
            "export",
            *SEGMENTING,
            depends=("outcome", "pixel_masks"),
        ),
    output:
        mistakes=report(
            "{experiment}/mistakes.html", "../report/mistakes.rst", **shown("Worst mistakes")
        ),
        precision_recall=report(
            "{experiment}/precision_recall.png",
            "../report/precision_recall.rst",
            **shown("Precision and recall"),
        ),
        convergence=report(
            "{experiment}/convergence.png", "../report/convergence.rst", **shown("Convergence")
        ),
    log:
        "work/logs/diagnostics/{experiment}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(1000, 4),
        runtime=growing(15),
    params:
        files=named_files,
    shell:
        stage("results:diagnostics")


# The model that users apply to new images.
rule export:
    input:
        classifier=outputs_of(rules.assemble, model=exported_model),
        state=outputs_of(rules.segmenter),
        trainval=table_of("trainval"),
        recorded=recorded("results:export", "segmenter", "seed", depends=("saved",)),
    output:
        model="{experiment}/model.npz",
    log:
        "work/logs/export/{experiment}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        files=named_files,
    shell:
        stage("results:export")


# The page for people, about that model. `regionsvm train` prints its headline.
rule report_page:
    input:
        table=table_of("test"),
        bags=outputs_of(rules.gather, part="test"),
        choices=outputs_of(rules.choose, model=every_model),
        scores=outputs_of(rules.score, model=every_model),
        state=outputs_of(rules.segmenter),
        shard=images_of(all_of("test")),
        tokens=tokens_of(all_of("test")),
        trainval=table_of("trainval"),
        held_out=outputs_of(rules.choose, "held_out", model=exported_model),
        uncertainty=expand(rules.tables.output.uncertainty, folder="{experiment}")[0],
        segmentation=planned(mask_scores),
        saved=rules.export.output.model,
        uses=ancient(planned(uses)),
        recorded=recorded(
            "results:report",
            "experiment",
            "models",
            "export",
            *SEGMENTING,
            depends=("outcome", "pixel_masks", "training_table"),
        ),
    output:
        page=report("{experiment}/report.html", "../report/page.rst", **shown("The saved model")),
        calibration="{experiment}/calibration.png",
        headline="{experiment}/headline.txt",
        accuracy="{experiment}/accuracy.csv",
        confusion="{experiment}/confusion.csv",
    log:
        "work/logs/report_page/{experiment}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing(1000, 4),
        runtime=growing(15),
    params:
        files=named_files,
    shell:
        stage("results:report")


rule seeds:
    input:
        table=table_of("test"),
        scores=planned(
            lambda digests, _: flatten(
                outputs_of(rules.score, model=every_model)({"folder": folder})
                for folder in digests.seed_folders
            )
        ),
        uncertainty=planned(
            lambda digests, _: expand(rules.tables.output.uncertainty, folder=digests.seed_folders)
        ),
        recorded=recorded("results:seeds", "models", "seeds", "resamples", depends=()),
    output:
        csv="{experiment}/seeds.csv",
        mean_csv="{experiment}/seeds_mean.csv",
        markdown="{experiment}/seeds.md",
    log:
        "work/logs/seeds/{experiment}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        files=named_files,
    shell:
        stage("results:seeds")


# What the results came from and what they cost, once all of them are done.
rule manifest:
    input:
        tables=planned(tables_for_the_page),
        thresholds=expand(rules.tables.output.thresholds, folder="{experiment}")[0],
        others=planned(other_results),
        choices=outputs_of(rules.choose, model=every_model),
        uses=ancient(planned(uses)),
        recorded=recorded(
            "results:manifest",
            "experiment",
            "models",
            "settings",
            "data",
            "version",
            "digests",
            depends=(),
        ),
    output:
        manifest="{experiment}/manifest.json",
        page=report(
            "{experiment}/tables.html",
            "../report/tables.rst",
            **shown("Tables, settings and cost"),
        ),
    log:
        "work/logs/manifest/{experiment}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        files=named_files,
    shell:
        stage("results:manifest")


rule summary:
    input:
        uncertainty=expand(rules.tables.output.uncertainty, folder=RUN.top.run),
        localisation=expand(rules.localisation.output.csv, experiment=RUN.top.run),
        segmentation=expand(rules.segmentation.output.csv, experiment=with_masks(RUN.top.run)),
        recorded=recorded("results:summary", "experiments", "origin", depends=()),
    output:
        markdown="summary.md",
        csv="summary.csv",
    log:
        "work/logs/summary.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        files=named_files,
    shell:
        stage("results:summary")


rule ablations:
    input:
        uncertainty=expand(
            rules.tables.output.uncertainty,
            folder=[f"ablations/{name}" for name in RUN.settings.ablations],
        ),
        recorded=recorded("results:ablations", "variants", "origin", depends=()),
    output:
        csv="ablations/ablations.csv",
        markdown="ablations/ablations.md",
        png="ablations/ablations.png",
    log:
        "work/logs/ablations.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        files=named_files,
    shell:
        stage("results:ablations")
