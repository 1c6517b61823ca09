# The memory and the time that a job asks a cluster for. Each retry doubles them.
from functools import cache
from pathlib import Path

from regionsvm.parts import need_of


@cache
def megabytes_in(path):
    """Where the input does not exist yet, the error makes Snakemake ask again later."""
    return sum(file.stat().st_size for file in [Path(path), *Path(path).rglob("*")]) / 1e6


def growing(least, per_input_megabyte=0, plus=lambda wildcards: 0):
    def amount(wildcards, input, attempt):
        held = set(input) - set(input.get("tokens", []))  # Tokens are read one image at a time.
        size = sum(map(megabytes_in, held)) if per_input_megabyte else 0
        return round(least + per_input_megabyte * size + plus(wildcards)) * 2 ** (attempt - 1)

    return amount


def per_class(amount):
    def for_all(wildcards, input, attempt):
        groups = RUN.look_up(wildcards.digest)[0].class_groups(wildcards.model)
        return len(groups[wildcards.classes]) * amount(wildcards, input, attempt)

    return for_all


def declared_megabytes(wildcards):
    """What the parts that the job uses say that they need."""
    pairs = len(RUN.inputs.parts["trainval"]) ** 2
    return sum(
        need_of(role, spec, "megabytes") + need_of(role, spec, "bytes_per_image_pair") * pairs / 1e6
        for role, spec in RUN.parts_for(wildcards.digest).items()
    )
