# Every other rule inherits from this one, and says only what it reads and writes.
rule job:
    log:
        "work/logs/job.log",
    priority: longest_chain_first
    conda:
        "../../envs/regionsvm.yaml"
    threads: 1
    resources:
        mem_mb=megabytes,
        runtime=minutes,
    params:
        python=python,
        own_modules=lambda wildcards: str(RUN.launch_folder),
    shell:
        "{params.python:q} -m regionsvm.pipeline.worker {log:q} {params.own_modules:q}"
