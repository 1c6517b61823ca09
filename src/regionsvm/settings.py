"""Lay the user's settings over config.yaml, resolve what extends what, and refuse mistakes.

The values, with advice, are in config.yaml. A part's options and ranges are its own fields.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from regionsvm.data.readers.listing import Reading
from regionsvm.errors import UserError
from regionsvm.parts import (
    KINDS,
    Count,
    Spec,
    build,
    checked,
    factory_of,
    grid_points,
    listed,
    require_known,
)

MAX_GRID_POINTS = 1000
FOR_BAGS = "bags"  # the experiment that runs by default where the data holds bags
COMBINED = "combined"  # the model that an experiment's `combine` gives
ENCODER_PARTS = ("regions", "descriptor", "coder", "normalisation")
_RESERVED = ("work", "ablations", "objectness", "coverage", "sampling", "classic")
_SCALINGS = ("standard", "range", "rbf", "none")  # of `classic`
_NULL = (None, "None", "null")  # `--config` gives a nested null as text

Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Share = Annotated[float, Field(gt=0, lt=1)]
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
    reads: Literal["images", "bags"] = "images"
    standardise: bool = True  # for bags alone
    seeds: Annotated[list[Seed], BeforeValidator(listed), Field(min_length=1)]
    max_side: Annotated[int, Field(ge=32, le=4000)]
    regions: Spec
    descriptor: Spec
    coder: Spec
    vocabulary: Vocabulary
    normalisation: Spec
    storage: Literal["sparse", "dense"]
    models: Annotated[dict[Name, Spec], Field(min_length=1)]
    extend_grids: bool
    combine: Annotated[list[Name], BeforeValidator(listed), Field(max_length=6)]
    segmenter: Spec | None
    export: Name
    resamples: Annotated[int, Field(ge=1, le=100_000)]
    figure1: Figure1


class Splitting(_Section):
    seed: Seed
    val_share: Share
    test_share: Share
    keep_duplicates_together: bool


class Deciding(_Section):
    one_label: bool | None
    recall: Annotated[float, Field(gt=0, le=1)] | None
    precision: Annotated[float, Field(gt=0, le=1)] | None


class Sampling(_Section):
    experiment: Name
    classes: Texts
    repeats: Count
    metric: Literal["euclidean", "chi2"]
    seed: Seed


class Classic(_Section):
    repeats: Count
    seed: Seed
    models: dict[Name, Spec | Literal[None, "None", "null"]]


class Settings(_Section):
    data: str
    results: str
    run: Annotated[list[Name], BeforeValidator(listed), Field(min_length=1)]
    rules: Texts
    images_per_job: Count
    classes_per_job: Count | None
    skip_unreadable: bool
    bag_files: Texts
    labels: dict[str, Any]
    splitting: Splitting
    decision: Deciding
    tiling: Literal["auto", "off", False] | Annotated[int, Field(ge=280, le=2520)]
    sampling: Sampling
    classic: Classic
    experiments: dict[Name, dict[str, Any]]
    ablations: dict[str, dict[Name, dict[str, Any]] | None]


@dataclass(frozen=True)
class Resolved:
    """`experiments` holds the ablations too, and `ablations` gives their groups and labels.

    Each of `classic_models` has its `model`, the points of its `grid`, and its `scalings`.
    """

    top: Settings
    reading: Reading
    experiments: dict[str, Experiment]
    ablations: dict[str, tuple[str, str]]
    classic_models: dict[str, Spec]


class _UniqueKeyLoader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """PyYAML would keep the last of two blocks with one name, and say nothing."""

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        if isinstance(node, yaml.MappingNode) and node not in self.constructed_objects:
            lines: dict[str, int] = {}
            for key, _ in node.value:
                line = key.start_mark.line + 1
                if (name := str(key.value)) in lines:
                    raise yaml.YAMLError(
                        f"{name!r} stands twice, on lines {lines[name]} and {line}. Join the two."
                    )
                lines[name] = line
        return super().construct_object(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        values = yaml.load(path.read_bytes(), _UniqueKeyLoader)
    except (OSError, yaml.YAMLError) as error:
        raise UserError(f"Cannot read the settings in {path}: {error}") from error
    if not isinstance(values or {}, dict):
        raise UserError(f"{path} must hold lines of the form `name: value`.")
    return values or {}


def overlay(base: Mapping[str, Any], changes: Mapping[str, Any], section: str = "") -> Spec:
    """Merge section by section, so that the later word on any setting stands."""
    if "kind" in base and changes.get("kind", base["kind"]) != base["kind"]:
        return dict(changes)
    merged = {name: value for name, value in base.items() if name != "removed"}
    # A fixed value replaces an inherited grid of that option, and a grid an inherited value.
    if isinstance(grid := base.get("grid"), Mapping):
        merged["grid"] = {**grid, **dict.fromkeys(grid.keys() & changes.keys())}
    if isinstance(grid := changes.get("grid"), Mapping):
        merged = {name: value for name, value in merged.items() if grid.get(name) is None}
    for name, value in changes.items():
        if not isinstance(inherited := merged.get(name), Mapping):
            merged[name] = value
        elif isinstance(value, Mapping):
            merged[name] = overlay(inherited, value, name)
        elif section == "models" and value in _NULL:
            # Its settings stay, for the experiments and models that build on it.
            merged[name] = {**inherited, "removed": True}
        else:
            merged[name] = value
    return merged


def resolve(defaults: Path, changes: Mapping[str, Any]) -> Resolved:
    top = _section(Settings, overlay(read_yaml(defaults), changes), "")
    for name in _RESERVED:
        if name in top.experiments:
            raise UserError(f"Setting experiments.{name}: that name is taken by a target.")
    if top.decision.recall and top.decision.precision:
        raise UserError("Setting decision: ask for a recall or for a precision, but not for both.")
    for name in top.run:
        require_known(name, top.experiments, "run")
    require_known(top.sampling.experiment, top.experiments, "sampling.experiment")
    written, ablations = dict(top.experiments), {}
    for group, variants in top.ablations.items():
        for name, variant in (variants or {}).items():
            if name in written:
                raise UserError(f"Setting ablations.{group}.{name}: that name is taken.")
            ablations[name] = group, str(variant.get("label", name))
            written[name] = {key: value for key, value in variant.items() if key != "label"}
    experiments = {name: _experiment(_extended(written, name, ()), name) for name in written}
    reading = Reading(**checked(Reading, top.labels, "labels"))
    classic = {
        name: _classic_model(model, f"classic.models.{name}")
        for name, model in top.classic.models.items()
        if isinstance(model, Mapping) and not model.get("removed")
    }
    if not classic:
        raise UserError("Setting classic.models must keep at least one model.")
    return Resolved(top, reading, experiments, ablations, classic)


def _classic_model(written: Spec, where: str) -> Spec:
    """Here `grid` may also be a list of grids, for options whose values go together."""
    spec = dict(written)
    scalings = listed(spec.pop("scalings", "standard"))
    for scaling in scalings or [None]:
        require_known(scaling, _SCALINGS, f"{where}.scalings")
    grids = spec["grid"] if isinstance(spec.get("grid"), list) else [spec.get("grid")]
    models = [_model(spec | {"grid": grid}, where) for grid in grids or [None]]
    points = [point for model in models for point in grid_points(model.pop("grid"))]
    return {"model": models[0], "grid": points, "scalings": scalings}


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
        values["models"] = {key: model for key, model in models.items() if model not in _NULL}
    if values.get("segmenter") in _NULL or values.get("reads") == "bags":
        values["segmenter"] = None
    experiment = _section(Experiment, values, f"{name}.")
    for role in (*ENCODER_PARTS, "segmenter"):
        if (spec := getattr(experiment, role)) is not None:
            setattr(experiment, role, _part(role, spec, f"{name}.{role}"))
    written, experiment.models = experiment.models, {}
    for key, model in written.items():
        if model.get("removed"):
            continue
        if model.get("like"):
            require_known(str(model["like"]), written.keys() - {key}, f"{name}.models.{key}.like")
            model = overlay(written[model["like"]], model)
        experiment.models[key] = _model(model, f"{name}.models.{key}")
    if COMBINED in written:
        raise UserError(f"Setting {name}.models.{COMBINED}: that name is taken by `combine`.")
    for key in experiment.combine:
        require_known(key, written, f"{name}.combine")
    experiment.combine = [key for key in experiment.combine if key in experiment.models]
    return experiment


def _model(spec: Spec, where: str) -> Spec:
    fixed = {option: value for option, value in spec.items() if option not in ("grid", "like")}
    model = _part("model", fixed, where)
    if not isinstance(written := spec.get("grid") or {}, Mapping):
        raise UserError(f"Setting {where}.grid must give a list of values for each option.")
    grid = {}
    for option, values in written.items():
        if values is None:
            continue
        if not isinstance(values, list) or not values:
            raise UserError(f"Setting {where}.grid.{option} must be a list of one or more values.")
        if option in model:
            raise UserError(f"Setting {where}.{option} has both a value and a grid. Remove one.")
        points = ({"kind": model["kind"], option: value} for value in values)
        grid[option] = [_options("model", point, f"{where}.grid")[option] for point in points]
    if math.prod(map(len, grid.values())) > MAX_GRID_POINTS:
        raise UserError(f"Setting {where}.grid: the limit is {MAX_GRID_POINTS} combinations.")
    return model | {"grid": grid}


def _part(role: str, spec: Spec, where: str) -> Spec:
    spec = _options(role, spec, where)
    if spec["kind"] in KINDS[role]:
        try:
            build(role, spec, 0)  # the part refuses options that do not go together
        except ValueError as error:
            raise UserError(f"Setting {where}: {error}") from None
    return spec


def _options(role: str, spec: Spec, where: str) -> Spec:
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


def _section[Section: _Section](
    model: type[Section], values: Mapping[str, Any], where: str
) -> Section:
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
