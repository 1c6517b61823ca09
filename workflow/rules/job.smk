onstart:
    if sys.platform == "linux" and workflow.local_exec and not deployment_methods():
        RUN.fork_server = fork_server.start()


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
        "{params.python:q} -m regionsvm.pipeline.launcher {log:q} {params.own_modules:q}"
