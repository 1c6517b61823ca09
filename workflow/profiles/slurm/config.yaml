# snakemake --profile workflow/profiles/slurm
executor: slurm
jobs: 200
# Each retry asks for twice the memory and time.
retries: 2
# Seconds to wait for a file that another node wrote.
latency-wait: 60
# Most clusters need these:
# default-resources:
#   slurm_account: my_account
#   slurm_partition: my_partition
# To describe images on a GPU, install onnxruntime-gpu and add:
# set-resources:
#   describe:
#     gpu: 1
