# What an experiment writes under fixed names. docs/outputs.md describes each file.


localrules:
    export,
    seeds,
    manifest,
    summary,


use rule job as tables with:
    input:
        inputs_of("tables"),
    output:
        "{folder}/table1.csv",
        multiext("{folder}/table1", ".md", ".tex"),
        "{folder}/uncertainty.csv",
        "{folder}/thresholds.csv",
        "{folder}/scores.csv",
        directory("{folder}/voc_results"),
    log:
        "work/logs/tables/{folder}.log",


use rule job as masks with:
    input:
        inputs_of("masks"),
    output:
        report(
            "{experiment}/figure1.png", "../report/figure1.rst", **shown("{experiment}", "Masks")
        ),
        "{experiment}/figure1.pdf",
    log:
        "work/logs/masks/{experiment}.log",


use rule job as localisation with:
    input:
        inputs_of("localisation"),
    output:
        multiext("{experiment}/localisation", ".csv", ".md"),
    log:
        "work/logs/localisation/{experiment}.log",


use rule job as diagnostics with:
    input:
        inputs_of("diagnostics"),
    output:
        report(
            "{experiment}/mistakes.html",
            "../report/mistakes.rst",
            **shown("{experiment}", "Worst mistakes"),
        ),
        report(
            "{experiment}/precision_recall.png",
            "../report/precision_recall.rst",
            **shown("{experiment}", "Precision and recall"),
        ),
        report(
            "{experiment}/convergence.png",
            "../report/convergence.rst",
            **shown("{experiment}", "Convergence"),
        ),
    log:
        "work/logs/diagnostics/{experiment}.log",


use rule job as export with:
    input:
        inputs_of("export"),
    output:
        "{experiment}/model.npz",
    log:
        "work/logs/export/{experiment}.log",


use rule job as seeds with:
    input:
        inputs_of("seeds"),
    output:
        multiext("{experiment}/seeds", ".csv", ".md"),
    log:
        "work/logs/seeds/{experiment}.log",


use rule job as manifest with:
    input:
        inputs_of("manifest"),
    output:
        "{experiment}/manifest.json",
        report(
            "{experiment}/tables.html",
            "../report/tables.rst",
            **shown("{experiment}", "Tables, settings and cost"),
        ),
    log:
        "work/logs/manifest/{experiment}.log",


use rule job as summary with:
    input:
        inputs_of("summary"),
    output:
        multiext("summary", ".md", ".csv"),
    log:
        "work/logs/summary/all.log",
