"""The interchangeable parts of an experiment: finding them by name, and checking their options.

A built-in part is a dataclass that its package registers in `__init__.py`. Its fields are its
options, with their defaults, and their annotations hold the ranges. A kind with a colon, such as
`my_module:MyClass`, is a user's own class.

A part may declare what it needs as class attributes, and `NEEDS` has their defaults. It may also
have a method `pinned()`, which runs once on the submitting machine before any job. That fetches
what the part needs, and returns the options that must stay fixed from then on.
"""

import inspect
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from difflib import get_close_matches
from functools import cache
from pkgutil import resolve_name
from typing import Annotated, Any, get_origin, get_type_hints

from annotated_types import Ge, Gt

from regionsvm.errors import UserError
from regionsvm.features import CODERS, DESCRIPTORS, NORMALISATIONS
from regionsvm.masks import SEGMENTERS
from regionsvm.models import MODELS, OWN_MODEL
from regionsvm.regions import REGIONS

Spec = dict[str, Any]  # {"kind": ..., and the class's keyword arguments}
Count = Annotated[int, Ge(1)]
Positive = Annotated[float, Gt(0)]

KINDS = {
    "regions": REGIONS,
    "descriptor": DESCRIPTORS,
    "coder": CODERS,
    "normalisation": NORMALISATIONS,
    "model": MODELS,
    "segmenter": SEGMENTERS,
}
NEEDS = {
    "token_cache": False,  # a descriptor that is slow enough for its output to be kept
    "most_jobs": None,  # a limit on the jobs of a model whose classes share work
    "megabytes": 0,  # memory beyond what a job's inputs take
    "bytes_per_image_pair": 0,  # memory that grows with the square of the training images
}
_SEEDS = ("seed", "random_state")


def is_own(role: str, spec: Mapping[str, Any]) -> bool:
    return spec["kind"] not in KINDS[role]


def target_of(role: str, spec: Mapping[str, Any]) -> str:
    """The `module:Class` that a spec names."""
    return KINDS[role].get(spec["kind"], spec["kind"])


def factory_of(role: str, spec: Mapping[str, Any]) -> Any:
    try:
        return resolve_name(target_of(role, spec))
    except (AttributeError, ImportError) as error:
        raise UserError(f"Cannot load the {role} {spec['kind']!r}: {error}") from error


def need_of(role: str, spec: Mapping[str, Any], name: str) -> Any:
    return getattr(factory_of(role, spec), name, NEEDS[name])


def seed_options(factory: Any) -> list[str]:
    """The options through which a part takes the experiment's seed."""
    return [name for name in _SEEDS if name in inspect.signature(factory).parameters]


def build(role: str, spec: Mapping[str, Any], seed: int) -> Any:
    """Make the part. It gets the experiment's seed if it takes one."""
    factory = factory_of(role, spec)
    options = {name: value for name, value in spec.items() if name != "kind"}
    if role == "model" and is_own(role, spec):
        return resolve_name(OWN_MODEL)(factory, options, seed)
    return factory(**dict.fromkeys(seed_options(factory), seed) | options)


def pinned(role: str, spec: Spec) -> Spec:
    """The spec with the options that its part wants fixed for a whole run."""
    if not hasattr(factory_of(role, spec), "pinned"):
        return spec
    return spec | build(role, spec, 0).pinned()


def portable(role: str, spec: Spec) -> Spec:
    """The spec without `folder`, which says where a built-in part's files lie on this machine."""
    return {name: value for name, value in spec.items() if name != "folder" or is_own(role, spec)}


def spelt_out(role: str, spec: Spec, seed: int) -> Spec:
    """The spec with every default written down, so that it outlives a change of defaults."""
    return spec if is_own(role, spec) else portable(role, spec | asdict(build(role, spec, seed)))


def grid_points(grid: Mapping[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def checked(factory: Any, options: Mapping[str, Any], where: str = "") -> dict[str, Any]:
    """`options` as the types that a part's fields declare. `where` names a section of settings."""
    from pydantic import ValidationError

    values = {}
    for name in sorted(options, key=str):
        require_known(name, inspect.signature(factory).parameters, where)
        try:
            values[name] = _adapter(factory, name).validate_python(options[name])
        except ValidationError as error:
            subject = f"Setting {where}.{name}" if where else name
            problem = error.errors()[0]["msg"]
            raise UserError(f"{subject} is {options[name]!r}. {problem}.") from None
    return values


@cache
def _adapter(factory: Any, option: str) -> Any:
    from pydantic import BeforeValidator, ConfigDict, TypeAdapter

    annotation = get_type_hints(factory, include_extras=True)[option]
    if get_origin(get_type_hints(factory)[option]) in (list, tuple, Sequence):
        annotation = Annotated[annotation, BeforeValidator(listed)]
    return TypeAdapter(annotation, config=ConfigDict(allow_inf_nan=False))


def listed(value: Any) -> Any:
    """`--config` gives a list as `a,b`, and a list of one as a bare value."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value if isinstance(value, list | tuple) else [value]


def require_known(name: Any, known: Iterable[str], where: str) -> None:
    if name in (names := sorted(known)):
        return
    close = get_close_matches(str(name), names, 1)
    hint = f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(names) or 'none'}."
    place = f"setting {where}" if where else "the settings"
    raise UserError(f"Unknown name {name!r} in {place}. {hint}")
