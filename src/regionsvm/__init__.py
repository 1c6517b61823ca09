"""Image classification from image-level labels that also shows which regions were the object."""

from importlib import import_module
from typing import Any

# Names are resolved at their first use, as importing scikit-learn would cost every job a second.
_EXPORTS = {
    "Bags": "bags",
    "CitationKNN": "estimators",
    "Classifier": "classifier",
    "DiverseDensity": "estimators",
    "InstanceSVM": "estimators",
    "InstanceTransformer": "estimators",
    "RegionLatentSVM": "estimators",
    "TopKSVM": "estimators",
    "WitnessSVM": "estimators",
    "read_bags": "data.readers.bag_files",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return __all__
