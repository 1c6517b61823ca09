"""Lay the user's settings over config.yaml, resolve what extends what, and refuse mistakes."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, TypeAdapter, ValidationError

from regionsvm.errors import UserError
from regionsvm.parts import KINDS, Spec, checked, factory_of, require_known
from regionsvm.schema import MAX_GRID_POINTS, MAX_REGIONS, Experiment, Settings

Section = TypeVar("Section", bound=BaseModel)
ROLES = ("regions", "descriptor", "coder", "normalisation")
RESERVED = ("work", "ablations", "objectness", "coverage", "sampling", "classic")


@dataclass(frozen=True)
class Ablation:
    group: str
    label: str
    experiment: Experiment


@dataclass(frozen=True)
class Resolved:
    top: Settings
    experiments: dict[str, Experiment]
    ablations: dict[str, Ablation]


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        values = yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except (OSError, yaml.YAMLError) as error:
        raise UserError(f"Cannot read the settings in {path}: {error}") from error
    if not isinstance(values or {}, dict):
        raise UserError(f"{path} must hold lines of the form `name: value`.")
    return values or {}


def overlay(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Merge section by section. A part of another `kind` starts afresh."""
    if "kind" in base and changes.get("kind", base["kind"]) != base["kind"]:
        return dict(changes)
    merged = dict(base)
    for name, value in changes.items():
        nested = isinstance(value, Mapping) and isinstance(base.get(name), Mapping)
        merged[name] = overlay(base[name], value) if nested else value
    return merged


def resolve(defaults: Path, changes: Mapping[str, Any]) -> Resolved:
    top = _section(Settings, overlay(read_yaml(defaults), changes), "")
    written, labels = dict(top.experiments), {}
    for group, variants in top.ablations.items():
        for name, variant in variants.items():
            if name in written:
                raise UserError(f"Setting ablations.{group}.{name}: that name is taken.")
            labels[name] = group, str(variant.get("label", name))
            written[name] = {key: value for key, value in variant.items() if key != "label"}
    experiments = {name: _experiment(_extended(written, name, ()), name) for name in written}
    ablations = {name: Ablation(*labels[name], experiments.pop(name)) for name in labels}
    for name in RESERVED:
        if name in experiments:
            raise UserError(f"Setting experiments.{name}: that name is taken by a target.")
    for name in top.run:
        require_known(name, experiments, "run")
    require_known(top.sampling.experiment, experiments, "sampling.experiment")
    return Resolved(top, experiments, ablations)


def grid_points(model: Spec) -> list[dict[str, Any]]:
    grid = model.get("grid", {})
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def _extended(written: dict[str, Any], name: str, visited: tuple[str, ...]) -> dict[str, Any]:
    if name in visited:
        raise UserError(f"Setting {name}.extends goes round in a circle.")
    changes = dict(written[name])
    if name == "paper":
        return changes
    parent = str(changes.pop("extends", "paper"))
    require_known(parent, written, f"{name}.extends")
    return overlay(_extended(written, parent, (*visited, name)), changes)


def _experiment(values: dict[str, Any], name: str) -> Experiment:
    if isinstance(models := values.get("models"), Mapping):
        values["models"] = {
            key: model for key, model in models.items() if model not in (None, "None", "null")
        }
    experiment = _section(Experiment, values, f"{name}.")
    for role in ROLES:
        setattr(experiment, role, _part(role, getattr(experiment, role), f"{name}.{role}"))
    regions = experiment.regions
    if (
        regions["kind"] == "grid"
        and regions.get("rows", 5) * regions.get("columns", 5) > MAX_REGIONS
    ):
        raise UserError(f"Setting {name}.regions: the limit is {MAX_REGIONS} regions an image.")
    written = dict(experiment.models)
    for key, model in written.items():
        if model.get("like"):
            require_known(str(model["like"]), written.keys() - {key}, f"{name}.models.{key}.like")
            model = overlay(written[model["like"]], model)
        model = {option: value for option, value in model.items() if option != "like"}
        experiment.models[key] = _model(model, f"{name}.models.{key}")
    return experiment


def _model(spec: Spec, where: str) -> Spec:
    model = _part("model", {key: value for key, value in spec.items() if key != "grid"}, where)
    if not isinstance(written := spec.get("grid") or {}, Mapping):
        raise UserError(f"Setting {where}.grid must give a list of values for each option.")
    grid = {}
    for option, values in written.items():
        if values is None:
            continue
        if not isinstance(values, list) or not values:
            raise UserError(f"Setting {where}.grid.{option} must be a list of one or more values.")
        points = ({"kind": model["kind"], option: value} for value in values)
        grid[option] = [_part("model", point, f"{where}.grid")[option] for point in points]
    if math.prod(map(len, grid.values())) > MAX_GRID_POINTS:
        raise UserError(f"Setting {where}.grid: the limit is {MAX_GRID_POINTS} combinations.")
    return model | {"grid": grid}


def _part(role: str, spec: Spec, where: str) -> Spec:
    kind = str(spec.get("kind"))
    if ":" in kind:  # the user's own class checks its own options
        return {name: _number_or_same(value) for name, value in spec.items()}
    require_known(kind, KINDS[role], f"{where}.kind")
    options = {name: value for name, value in spec.items() if name != "kind"}
    return {"kind": kind} | checked(factory_of(role, spec), options, where)


def _number_or_same(value: Any) -> Any:
    """YAML reads `1e-3` as text, and `--config` does so with every nested number."""
    if not isinstance(value, str):
        return value
    try:
        return TypeAdapter(int | float).validate_json(value)
    except ValidationError:
        return value


def _section(model: type[Section], values: Mapping[str, Any], where: str) -> Section:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    *parents, name = map(str, problem["loc"])
    if problem["type"] == "extra_forbidden":
        section: Any = model
        for parent in parents:
            section = section.model_fields[parent].annotation
        require_known(name, section.model_fields, (where + ".".join(parents)).rstrip("."))
    path = where + ".".join([*parents, name])
    raise UserError(f"Setting {path} is {problem['input']!r}. {problem['msg']}.")
