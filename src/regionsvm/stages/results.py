"""An experiment's tables, figures and model file, and the tables that compare experiments.

Each function imports its own writer, so that a job loads only the libraries that it needs.
"""

import json
import platform
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from regionsvm.bags import offsets_of, ranges
from regionsvm.data.dataset import Dataset
from regionsvm.evaluation.decision import Decision
from regionsvm.evaluation.outcome import ModelOutcome, Outcome
from regionsvm.files import read_json, write_json
from regionsvm.model_file import ModelFile, short_hashes
from regionsvm.models.base import Prediction, unpack_histories
from regionsvm.parts import Spec, spelt_out
from regionsvm.records import Records, load_arrays
from regionsvm.regions.geometry import geometry_of
from regionsvm.stages.code import LIBRARIES, library_version
from regionsvm.stages.worker import usage_in

LOGS = Path("work", "logs")


def outcome_of(
    experiment: str,
    models: list[str],
    table: Path,
    bags: Path,
    choices: list[Path],
    scores: list[Path],
    **pixel_masks: Any,
) -> Outcome:
    """The stores are in the order of the images' hashes, and the outcome in that of their names.

    `pixel_masks` holds the arguments of `segmenting`, for the results that show its masks.
    """
    test, records = Dataset.load(table), Records.read(bags)
    order = np.argsort(test.images, kind="stable")
    pictures = "geometry" in records.values
    geometries = [geometry_of(records.field("geometry", image)) for image in order if pictures]
    stored = offsets_of(records.sizes)
    regions = ranges(stored[order], stored[order + 1])
    outcomes = {}
    for name, choice, found in zip(models, choices, scores, strict=True):
        selected, arrays = read_json(choice), load_arrays(found)
        regional = [arrays[key][regions] for key in ("evidence", "figure") if key in arrays]
        outcomes[name] = ModelOutcome(
            Prediction(arrays["scores"][order], *regional),
            selected["chosen"],
            selected["val_map"],
            Decision(**json.loads(arrays["decision"].item())),
            unpack_histories(arrays),
            selected["grid"],
        )
    offsets = offsets_of(records.sizes[order])
    outcome = Outcome(experiment, test[order], outcomes, offsets, geometries, pictures=pictures)
    if not pixel_masks.get("state"):
        return outcome
    from regionsvm.stages.masks import segmenting

    segment, classes = segmenting(**pixel_masks), np.arange(len(test.classes))
    return replace(outcome, segment=lambda row, k: segment(order[row], classes == k))


def tables(
    csv: Path,
    markdown: Path,
    latex: Path,
    uncertainty: Path,
    thresholds: Path,
    all_scores: Path,
    voc_results: Path,
    resamples: int,
    seed: int,
    **tested: Any,
) -> None:
    from regionsvm.figures.tables import write_scores, write_table1

    outcome = outcome_of(**tested)
    write_scores(outcome, csv=all_scores, voc_results=voc_results)
    write_table1(
        outcome,
        resamples,
        seed,
        csv=csv,
        markdown=markdown,
        latex=latex,
        uncertainty=uncertainty,
        thresholds=thresholds,
    )


def figure1(png: Path, pdf: Path, figure1: Spec, **tested: Any) -> None:
    from regionsvm.figures.figure1 import write_figure1

    write_figure1(outcome_of(**tested), **figure1, png=png, pdf=pdf)


def localisation(csv: Path, markdown: Path, **tested: Any) -> None:
    from regionsvm.figures.localisation import write_localisation

    write_localisation(outcome_of(**tested), csv=csv, markdown=markdown)


def segmentation(
    counts: list[Path], experiment: str, classes: list[str], origin: str, **outputs: Path
) -> None:
    from regionsvm.figures.segmentation import write_segmentation

    write_segmentation(map(read_json, counts), experiment, classes, origin, **outputs)


def diagnostics(
    mistakes: Path, precision_recall: Path, convergence: Path, export: str, **tested: Any
) -> None:
    from regionsvm.figures.diagnostics import write_curves
    from regionsvm.figures.report import write_mistakes

    outcome = outcome_of(**tested)
    write_curves(outcome, precision_recall=precision_recall, convergence=convergence)
    write_mistakes(outcome, export, page=mistakes)


def report(
    trainval: Path,
    held_out: Path,
    uncertainty: Path,
    segmentation: list[Path],
    saved: Path,
    uses: Path,
    page: Path,
    calibration: Path,
    headline: Path,
    accuracy: Path,
    confusion: Path,
    export: str,
    **tested: Any,
) -> None:
    from regionsvm.figures.headline import write_headline
    from regionsvm.figures.report import write_report
    from regionsvm.figures.tables import read_estimates

    outcome, training = outcome_of(**tested), Dataset.load(trainval)
    files = {"text": headline, "accuracies": accuracy, "confusions": confusion}
    result = write_headline(outcome, export, read_estimates(uncertainty)[export, ""], [], **files)
    costs = _costs(set(read_json(uses)["stages"]))
    seconds = {rule: cost["cpu_seconds"] for rule, cost in costs.items()}
    describing = sum(seconds.get(rule, 0) for rule in ("describe", "vocabulary", "pool", "gather"))
    megabytes = max((cost["peak_megabytes"] for cost in costs.values()), default=0)
    cost = [
        f"The model learned from {len(training):,} images, and its file has "
        f"{saved.stat().st_size / 1e6:.1f} MB. Describing all images took {describing:,} seconds "
        f"of processor time, and training and testing took {sum(seconds.values()) - describing:,}.",
        f"No job needed over {megabytes:,} MB of memory.",
    ]
    unseen = training[training.folds >= 0], load_arrays(held_out)["scores"]
    masks = segmentation[0] if segmentation else None
    write_report(outcome, export, result, unseen, masks, cost, page=page, calibration=calibration)


def export(
    classifier: Path, state: Path | None, trainval: Path, model: Path, segmenter: Spec, seed: int
) -> None:
    hashes = short_hashes(Dataset.load(trainval).hashes)
    saved = replace(ModelFile.load(classifier), trained_on=hashes)
    if state:
        spec = spelt_out("segmenter", segmenter, seed)
        saved = replace(saved, segmenter=spec, segmenter_state=load_arrays(state))
    saved.save(model)


def seeds(
    table: Path,
    scores: list[Path],
    uncertainty: list[Path],
    models: list[str],
    seeds: list[int],
    resamples: int,
    **outputs: Path,
) -> None:
    """`scores` holds the files of all `models` for the first seed, then the second, and so on."""
    from regionsvm.evaluation.uncertainty import estimate
    from regionsvm.figures.summary import write_seeds
    from regionsvm.figures.tables import read_estimates

    runs = list(map(read_estimates, uncertainty))
    means = list(runs[0].values())
    if len(runs) > 1:
        test, found, val_maps, edges = Dataset.load(table), {}, {}, {}
        for model in (one.model for one in means if not one.baseline):
            files = scores[models.index(model) :: len(models)]
            found[model] = np.array([load_arrays(file)["scores"] for file in files])
            own = [run[model, ""] for run in runs]
            val_maps[model] = fmean(one.val_map or 0 for one in own)
            edges[model] = sorted({name for one in own for name in one.at_grid_edge.split()})
        means = estimate(test.labels, found, val_maps, resamples, seeds[0], edges)
    write_seeds(dict(zip(seeds, runs, strict=True)), means, **outputs)


def manifest(
    tables: list[Path],
    thresholds: Path,
    others: list[Path],
    choices: list[Path],
    uses: Path,
    manifest: Path,
    page: Path,
    experiment: str,
    models: list[str],
    settings: Spec,
    data: Spec,
    version: str,
    digests: dict[str, str],
) -> None:
    """Record what the results came from. The `others` need only be finished, for their cost."""
    from regionsvm.figures.summary import write_page

    libraries = {name: library_version(module) for module, name in LIBRARIES.items()}
    grids = [read_json(choice)["grid"] for choice in choices]
    facts = {
        "settings": settings,
        "seed": settings["seeds"][0],
        "data": data,
        "code": {"regionsvm": version, "digests": digests},
        "libraries": {"python": platform.python_version()}
        | {name: found for name, found in libraries.items() if found},
        "machine": platform.machine(),
        "selection": dict(zip(models, grids, strict=True)),
        "cost": _costs({experiment, *read_json(uses)["stages"]}),
    }
    write_page(facts, tables=tables, thresholds=thresholds, page=page)
    write_json(manifest, facts)


def _costs(names: set[str]) -> dict[str, dict[str, int]]:
    """By rule, the cost of the jobs whose logs have one of these digests or names in their path."""
    usages = defaultdict(list)
    for log in sorted(LOGS.glob("*/**/*.log"), key=lambda log: log.stat().st_mtime):
        rule, *rest = log.relative_to(LOGS).with_suffix("").parts
        job = "/".join(rest)
        if names & {job, *re.findall("[0-9a-f]{20}", job)} and (usage := usage_in(log)):
            usages[rule].append(usage)
    return {
        rule: {
            "jobs": len(jobs),
            "cpu_seconds": round(sum(job["cpu_seconds"] for job in jobs)),
            "peak_megabytes": round(max(job["megabytes"] for job in jobs)),
        }
        for rule, jobs in usages.items()
    }


def summary(
    uncertainty: list[Path],
    localisation: list[Path],
    segmentation: list[Path],
    csv: Path,
    markdown: Path,
    experiments: list[str],
    origin: str,
) -> None:
    from regionsvm.figures.summary import write_summary

    write_summary(
        origin,
        uncertainty=dict(zip(experiments, uncertainty, strict=True)),
        localisation=dict(zip(experiments, localisation, strict=True)),
        segmentation={file.parent.name: file for file in segmentation},
        csv=csv,
        markdown=markdown,
    )


def ablations(
    uncertainty: list[Path], variants: list[tuple[str, str]], origin: str, **outputs: Path
) -> None:
    from regionsvm.figures.ablations import write_ablations

    files = [(*variant, file) for variant, file in zip(variants, uncertainty, strict=True)]
    write_ablations(origin, uncertainty=files, **outputs)
