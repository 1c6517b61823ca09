# Targets beside the experiments.


localrules:
    coverage,
    classic,


use rule job as ablations with:
    input:
        inputs_of("ablations"),
    output:
        multiext("ablations/ablations", ".csv", ".md", ".png"),
    log:
        "work/logs/ablations/all.log",


# The second paper's protocol of small balanced samples.
use rule job as sampling with:
    input:
        inputs_of("sampling"),
    output:
        multiext("sampling/table", ".csv", ".md"),
        "sampling/accuracies.csv",
        multiext("sampling/ribbons", ".png", ".pdf"),
        directory("sampling/photographs"),
    log:
        "work/logs/sampling/all.log",


# Fit the numbers that the objectness measure ships with.
use rule job as objectness with:
    input:
        inputs_of("objectness"),
    output:
        "objectness/weights.json",
    log:
        "work/logs/objectness/all.log",


# Fixed windows for the objectness measure to beat.
use rule job as control with:
    input:
        inputs_of("control"),
    output:
        "work/control/{digest}",
    log:
        "work/logs/control/{digest}.log",


# A shard of test images: the true objects that their windows cover.
use rule job as cover with:
    input:
        inputs_of("cover"),
    output:
        "work/cover/{digest}",
    log:
        "work/logs/cover/{digest}.log",


use rule job as coverage with:
    input:
        inputs_of("coverage"),
    output:
        multiext("objectness/coverage", ".csv", ".md"),
    log:
        "work/logs/coverage/all.log",


# A bag file and a learner.
use rule job as cross_validate with:
    input:
        inputs_of("cross_validate"),
    output:
        "work/cross_validate/{digest}",
    log:
        "work/logs/cross_validate/{digest}.log",


use rule job as classic with:
    input:
        inputs_of("classic"),
    output:
        "accuracy.csv",
    log:
        "work/logs/classic/all.log",
