# Snakemake loads this for every run of the Snakefile beside it.

# Digests in file names already say what is stale.
rerun-triggers: mtime
# After a kill, the same command goes on. The workflow holds a lock that dies with it.
nolock: true
rerun-incomplete: true
# The default solves an integer program before each job, which takes longer than many jobs do.
scheduler: greedy
