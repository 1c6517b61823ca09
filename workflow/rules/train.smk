# Every model takes this path.


localrules:
    choose,
    assemble,


# A class and a model: held-out scores at every point of the grid.
use rule job as search with:
    input:
        inputs_of("search"),
    output:
        "work/search/{digest}",
    log:
        "work/logs/search/{digest}.log",


# A model: the point with the best mAP over all classes.
use rule job as choose with:
    input:
        inputs_of("choose"),
    output:
        "work/choose/{digest}",
    log:
        "work/logs/choose/{digest}.log",


# A class and a model: the chosen point, fitted on trainval.
use rule job as refit with:
    input:
        inputs_of("refit"),
    output:
        "work/refit/{digest}",
    log:
        "work/logs/refit/{digest}.log",


# A model: one file with the encoder and all classes.
use rule job as assemble with:
    input:
        inputs_of("assemble"),
    output:
        "work/assemble/{digest}",
    log:
        "work/logs/assemble/{digest}.log",


# A model: that file applied to the test images.
use rule job as score with:
    input:
        inputs_of("score"),
    output:
        "work/score/{digest}",
    log:
        "work/logs/score/{digest}.log",
