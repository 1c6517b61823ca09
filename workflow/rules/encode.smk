# From images to bags of regions. No label reaches these jobs.


# The codebook or mixture, from a sample of the images that are not test images.
use rule job as vocabulary with:
    input:
        inputs_of("vocabulary"),
    output:
        "work/vocabulary/{digest}",
    log:
        "work/logs/vocabulary/{digest}.log",


# A shard's descriptors, where they are slow enough to be worth keeping.
use rule job as describe with:
    input:
        inputs_of("describe"),
    output:
        directory("work/describe/{digest}"),
    log:
        "work/logs/describe/{digest}.log",


# A shard's regions, their graph and their pooled features.
use rule job as pool with:
    input:
        inputs_of("pool"),
    output:
        directory("work/pool/{digest}"),
    log:
        "work/logs/pool/{digest}.log",


# All shards of trainval, or of test, normalised into one memory-mapped store.
use rule job as gather with:
    input:
        inputs_of("gather"),
    output:
        directory("work/gather/{digest}"),
    log:
        "work/logs/gather/{digest}.log",
