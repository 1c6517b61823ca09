"""The names and ranges of all settings. Their values, with advice, are in config.yaml."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from regionsvm.parts import listed

MAX_REGIONS = 1024
MAX_GRID_POINTS = 1000


Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Count = Annotated[int, Field(ge=1)]
Texts = Annotated[list[str], BeforeValidator(listed)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, defer_build=True)


class Vocabulary(_Section):
    images: Count
    descriptors: Annotated[int, Field(ge=1, le=5_000_000)]


class Figure1(_Section):
    classes: Texts
    images: Texts


class Experiment(_Section):
    seeds: Annotated[list[Seed], BeforeValidator(listed), Field(min_length=1)]
    max_side: Annotated[int, Field(ge=32, le=4000)]
    regions: dict[str, Any]
    descriptor: dict[str, Any]
    coder: dict[str, Any]
    vocabulary: Vocabulary
    normalisation: dict[str, Any]
    storage: Literal["sparse", "dense"]
    models: Annotated[dict[Name, dict[str, Any]], Field(min_length=1)]
    export: Name
    resamples: Annotated[int, Field(ge=1, le=100_000)]
    figure1: Figure1


class Splitting(_Section):
    seed: Seed
    val_share: Annotated[float, Field(gt=0, lt=1)]
    test_share: Annotated[float, Field(gt=0, lt=1)]
    keep_duplicates_together: bool


class Sampling(_Section):
    experiment: Name
    classes: Texts
    repeats: Count
    metric: Literal["euclidean", "chi2"]
    seed: Seed


class Classic(_Section):
    repeats: Count
    seed: Seed


class Settings(_Section):
    data: str
    results: str
    run: Annotated[list[Name], BeforeValidator(listed), Field(min_length=1)]
    images_per_job: Count
    classes_per_job: Count
    skip_unreadable: bool
    bag_files: Texts
    splitting: Splitting
    sampling: Sampling
    classic: Classic
    experiments: dict[Name, dict[str, Any]]
    ablations: dict[str, dict[Name, dict[str, Any]]]
