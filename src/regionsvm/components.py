"""The interchangeable parts of an experiment, by the names that settings give them.

A kind with a colon, such as `my_module:MyClass`, is a user's own class.
"""

import inspect
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

Spec = dict[str, Any]  # {"kind": ..., and the class's keyword arguments}

KINDS = {
    "regions": {
        "grid": "regions.grid:Grid",
        "normalised_cuts": "regions.normalised_cuts:NormalisedCuts",
        "superpixels": "regions.superpixels:Superpixels",
        "objectness": "regions.objectness:Objectness",
    },
    "descriptor": {
        "sift": "features.sift:Sift",
        "dense_sift": "features.dense_sift:DenseSift",
        "surf": "features.interest_points:Surf",
        "kaze": "features.interest_points:Kaze",
        "dinov2": "features.dinov2:Dinov2",
    },
    "coder": {
        "words": "features.words:Words",
        "fisher": "features.fisher:Fisher",
        "mean": "features.mean:Mean",
    },
    "normalisation": {
        "region_root": "features.normalisation:RegionRoot",
        "shared_root": "features.normalisation:SharedRoot",
        "linear": "features.normalisation:Linear",
        "frequencies": "features.normalisation:Frequencies",
        "counts": "features.normalisation:Counts",
        "chi2_map": "features.normalisation:Chi2Map",
        "rbf_map": "features.normalisation:RbfMap",
    },
    "model": {
        "linear_svm": "learners.linear_svm:WholeImageLearner",
        "instance_svm": "learners.linear_svm:InstanceLearner",
        "witness_svm": "learners.linear_svm:WitnessLearner",
        "latent_svm": "learners.latent_svm:LatentLearner",
        "citation_knn": "learners.citation_knn:CitationKnnLearner",
        "diverse_density": "learners.diverse_density:DiverseDensityLearner",
        "naive_bayes": "learners.naive_bayes:NaiveBayesLearner",
        "knn": "learners.knn:KnnLearner",
    },
}
OWN_MODEL = "regionsvm.learners.own_estimator:EstimatorLearner"


def is_own(role: str, spec: Mapping[str, Any]) -> bool:
    return spec["kind"] not in KINDS[role]


def target_of(role: str, spec: Mapping[str, Any]) -> str:
    """The `module:Class` that a spec names."""
    return spec["kind"] if is_own(role, spec) else f"regionsvm.{KINDS[role][spec['kind']]}"


def build(role: str, spec: Mapping[str, Any], seed: int) -> Any:
    """Make the part. It gets the experiment's seed if it takes one."""
    factory = resolve_name(target_of(role, spec))
    options = {name: value for name, value in spec.items() if name != "kind"}
    if role == "model" and is_own(role, spec):
        return resolve_name(OWN_MODEL)(factory, options, seed)
    if "seed" in inspect.signature(factory).parameters:
        options.setdefault("seed", seed)
    return factory(**options)
