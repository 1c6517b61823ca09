"""Image classification from image-level labels that also shows which regions were the object."""

from importlib import import_module
from typing import Any

# Resolved on first use: importing scikit-learn costs a second that most jobs need not pay.
_EXPORTS = {
    "Bags": "bags",
    "CitationKNN": "estimators.citation_knn",
    "Classifier": "classifier",
    "DiverseDensity": "estimators.diverse_density",
    "InstanceSVM": "estimators.svm",
    "InstanceTransformer": "estimators.instance_transformer",
    "RegionLatentSVM": "estimators.svm",
    "WitnessSVM": "estimators.svm",
    "read_bags": "data.readers.bag_files",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return __all__
