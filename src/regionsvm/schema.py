"""The names and ranges of all settings. Their values, with advice, are in config.yaml."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

MAX_REGIONS = 1024
MAX_GRID_POINTS = 1000


def _whole(low: int, high: int) -> Any:
    return Annotated[int, Field(ge=low, le=high)]


def _number(**bounds: Any) -> Any:
    return Annotated[float, Field(allow_inf_nan=False, **bounds)]


def _listed(value: Any) -> Any:
    """`--config` gives a list as `a,b`, and a list of one as a bare value."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value if isinstance(value, list | tuple) else [value]


_POSITIVE, _PATCHES = _number(gt=0), _whole(1, 200_000)
_METRIC = Literal["euclidean", "chi2"]
_START = Literal["baseline", "above_mean", "strongest", "centre", "first"]
_SVM = {
    "C": _POSITIVE,
    "loss": Literal["hinge", "squared_hinge"],
    "positive_weight": _POSITIVE,
    "intercept_scaling": _number(ge=0),
    "tol": _number(gt=0, lt=1),
}
_INTEREST_POINTS = {"max_points": _PATCHES, "threshold": _number(ge=0)}

# For each role and kind, the options that it takes.
OPTIONS: dict[str, dict[str, dict[str, Any]]] = {
    "regions": {
        "grid": {"rows": _whole(1, 60), "columns": _whole(1, 60)},
        "normalised_cuts": {"segments": _whole(1, 100)},
        "superpixels": {"count": _whole(1, 1000)},
        "objectness": {"count": _whole(1, 1000)},
    },
    "descriptor": {
        "sift": {
            "patches": _PATCHES,
            "smallest": _number(ge=4, le=1000),
            "largest": _number(ge=4, le=1000),
            "blur": _number(gt=0, le=10),
        },
        "dense_sift": {
            "patches": _PATCHES,
            "smallest": _number(ge=8, le=1000),
            "scales": _whole(1, 12),
            "blur": _number(ge=0, le=10),
            "root": bool,
            "flat": _number(ge=0),
        },
        "surf": _INTEREST_POINTS,
        "kaze": _INTEREST_POINTS,
        "dinov2": {
            "weights": str,
            "tokens": _whole(1, 4096),
            "precision": Literal["auto", "float32", "bfloat16"],
        },
    },
    "coder": {
        "words": {
            "size": _whole(2, 65_536),
            "dimensions": _whole(1, 4096) | None,
            "iterations": _whole(1, 1000),
        },
        "fisher": {
            "components": _whole(1, 1024),
            "dimensions": _whole(1, 512),
            "position": bool,
            "iterations": _whole(1, 1000),
        },
        "mean": {},
    },
    "normalisation": {
        "region_root": {},
        "shared_root": {"block": _whole(1, 65_536) | None},
        "linear": {},
        "frequencies": {},
        "counts": {},
        "chi2_map": {"steps": _whole(1, 3)},
        "rbf_map": {"components": _whole(1, 65_536), "gamma": _POSITIVE},
    },
    "model": {
        "linear_svm": _SVM | {"centred": bool},
        "instance_svm": _SVM | {"rounds": _whole(1, 1000)},
        "witness_svm": _SVM | {"rounds": _whole(1, 1000)},
        "latent_svm": _SVM
        | {
            "n_states": _whole(1, 32),
            "contrast": _POSITIVE,
            "ground": Literal["free", "shared"],
            "deviations": bool,
            "centred": bool,
            "pairwise": _number(le=0) | None,
            "pairwise_scale": _POSITIVE | None,
            "figure_cost": _number(ge=0),
            "starts": Annotated[list[_START], BeforeValidator(_listed), Field(min_length=1)],
            "rounds": _whole(1, 1000) | None,
        },
        "citation_knn": {
            "references": _whole(0, 1000),
            "citers": _whole(0, 1000),
            "rank": _whole(1, MAX_REGIONS) | Literal["max"],
            "metric": _METRIC,
            "skip_empty": bool,
        },
        "diverse_density": {
            "concepts": _whole(1, 100),
            "starts": _whole(1, 100_000) | None,
            "method": Literal["noisy_or", "em"],
            "metric": _METRIC,
            "max_iter": _whole(1, 100_000),
            "max_bags": _whole(2, 1_000_000),
        },
        "naive_bayes": {"smoothing": _POSITIVE},
        "knn": {"neighbours": _whole(1, 1000), "metric": _METRIC},
    },
}

Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Count = Annotated[int, Field(ge=1)]
Texts = Annotated[list[str], BeforeValidator(_listed)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, defer_build=True)


class Vocabulary(_Section):
    images: Count
    descriptors: Annotated[int, Field(ge=1, le=5_000_000)]


class Figure1(_Section):
    classes: Texts
    images: Texts


class Experiment(_Section):
    seeds: Annotated[list[Seed], BeforeValidator(_listed), Field(min_length=1)]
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
    run: Annotated[list[Name], BeforeValidator(_listed), Field(min_length=1)]
    images_per_job: Count
    classes_per_job: Count
    skip_unreadable: bool
    bag_files: Texts
    splitting: Splitting
    sampling: Sampling
    classic: Classic
    experiments: dict[Name, dict[str, Any]]
    ablations: dict[str, dict[Name, dict[str, Any]]]
