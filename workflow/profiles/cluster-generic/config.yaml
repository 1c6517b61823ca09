# snakemake --profile workflow/profiles/cluster-generic
executor: cluster-generic
# Written for PBS Professional. Put your scheduler's command here; runtime is in minutes.
cluster-generic-submit-cmd: >-
  qsub -V -j oe -o /dev/null -N regionsvm
  -l select=1:ncpus={threads}:mem={resources.mem_mb}mb
  -l walltime=$(({resources.runtime} * 60))
cluster-generic-cancel-cmd: qdel
jobs: 200
# Each retry asks for twice the memory and time.
retries: 2
# Seconds to wait for a file that another node wrote.
latency-wait: 60
