# The command that a job runs, and its options.
import json
import shlex
import sys


def settings(*names):
    """Some of the settings that the job's digest covers."""

    def option(wildcards):
        covered = RUN.look_up(wildcards.digest)[1]
        chosen = json.dumps({name: covered[name] for name in names})
        return shlex.quote(f"--settings={chosen}")

    return option


def named_files(wildcards, input, output):
    """The job's inputs and outputs as options: `--bags=PATH`, or `--shards PATH PATH` for a list."""
    words = []
    for name, paths in [*input.items(), *output.items()]:
        words += [f"--{name}={paths}"] if isinstance(paths, str) else [f"--{name}", *paths]
    return shlex.join(words)


def stage(function):
    """The command that calls a function of `regionsvm.stages` with the rule's params."""
    python = [sys.executable]
    if "CONDA" in DEPLOYMENTS:
        python = ["env", f"PYTHONPATH={RUN.package_link()}", "python"]
    words = [*python, "-m", "regionsvm.stages", function, f"--modules={RUN.launch_folder}"]
    return shlex.join(words).replace("{", "{{").replace("}", "}}") + " {params} --log={log:q}"
