"""`evaluate`: score a saved model on labelled images, with the workflow's tables and report."""

import math
import time
import unicodedata
from argparse import Namespace
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rich.console import Console
from rich.progress import track

from regionsvm.classifier import Result
from regionsvm.cli.predict import Predictor, batch_size
from regionsvm.data.dataset import NEGATIVE, POSITIVE, Boxes, Dataset
from regionsvm.data.duplicates import duplicate_pairs
from regionsvm.data.prepare import INDEX, locate, share_labels
from regionsvm.data.readers.cells import yes_or_no
from regionsvm.data.readers.folders import class_folders
from regionsvm.data.readers.layouts import Source, read_listing, recognise
from regionsvm.data.readers.listing import (
    Entry,
    Listing,
    Reading,
    class_name,
    counted,
    some,
    tabulate,
)
from regionsvm.data.readers.paths import find_photographs
from regionsvm.data.results_folder import noun_for, printable, report_unreadable
from regionsvm.data.scan import scan_images
from regionsvm.data.truth import read_boxes, read_mask
from regionsvm.data.walk import holds_bags
from regionsvm.errors import UserError
from regionsvm.evaluation.masks import Shard, Tally, tally_shard
from regionsvm.evaluation.outcome import ModelOutcome, Outcome
from regionsvm.figures.text import safe_name
from regionsvm.files import content_hash, digest
from regionsvm.masks.segmentation import Segmentation
from regionsvm.model_file import ModelFile, short_hashes
from regionsvm.models.base import Prediction
from regionsvm.process import map_in_workers
from regionsvm.settings import read_yaml, resolve
from regionsvm.stages.run import workflow_folder

_MODEL = "model"  # its name in the tables
_RESAMPLES = 1000


class _Case(NamedTuple):
    image: Dataset  # of one row
    boxes: Boxes | None


def evaluate(options: Namespace) -> int:
    started = time.perf_counter()
    settings = resolve(
        workflow_folder() / "config.yaml", read_yaml(options.settings) if options.settings else {}
    )
    classifier, source = Predictor(options).classifier, Path(options.data).expanduser().absolute()
    home = locate(str(source), Path(options.results or settings.top.results).expanduser())
    skip = options.skip_unreadable or settings.top.skip_unreadable
    test, warnings = _read(source, home, settings.reading, skip, classifier.file)
    size = counted(len(test), noun_for(test.files))
    print(*map(printable, [f"{size} in {test.root}", *test.notes]), sep="\n")

    scores, tallies = _score(test, options)
    decision = classifier.file.decision
    if not decision.offsets and (test.labels >= 0).sum(axis=1).max() <= 1:
        decision = replace(decision, labels="one_or_none")  # Format 1 does not say.
    fitted = ModelOutcome(Prediction(scores), {}, math.nan, decision, [])
    outcome = Outcome(printable(options.model.name), test, {_MODEL: fitted}, np.zeros(1, int), [])
    outcome = replace(outcome, pictures=not classifier.file.reads_bags)
    if tallies is not None:
        predicted = lru_cache(64)(lambda row: classifier.predict(test.path(row)))
        numbers = np.arange(len(test.classes))
        outcome = replace(outcome, segment=lambda row, k: _segment(predicted(row), numbers == k))
    seconds = time.perf_counter() - started
    cost = f"Scoring these images took {seconds:,.0f} seconds on {counted(options.cores, 'core')}."

    # Other models or other labels get another folder, so an earlier result is never lost.
    key = digest(content_hash(options.model.read_bytes()), test.images, test.hashes, test.labels)
    folder = home / f"evaluation-{safe_name(options.model.stem)}-{key[:8]}"
    with Console(stderr=True).status("Drawing the report"):
        _write(folder, outcome, tallies or {}, warnings, cost)
    print(f"\n{(folder / 'headline.txt').read_text('utf-8')}")
    print(f"Tables and scores:  {folder}\nReport:  {folder / 'report.html'}")
    return 0


def _read(
    source: Path, home: Path, reading: Reading, skip: bool, model: ModelFile
) -> tuple[Dataset, list[str]]:
    """All images as test images of the model's classes, and what to bear in mind about them."""
    # A name such as `good` is a class after all if the model has it.
    no_class = {_folded(str(name)) for name in reading.no_class} - {*map(_folded, model.classes)}
    reading = replace(reading, no_class=tuple(sorted(no_class)))
    found, known = recognise(source), {*map(_folded, model.classes), *no_class}
    listing = _one_class_folder(found, known) or read_listing(found, home / INDEX, reading)
    if holds_bags(listing.files) != model.reads_bags:
        wanted = "bags of features" if model.reads_bags else "images"
        raise UserError(f"The model reads {wanted}, but {source} holds {noun_for(listing.files)}s.")
    scan, problems = scan_images(listing.root, listing.files, home / INDEX / "images.npz", True)
    warnings = report_unreadable(listing, problems, skip, home)
    listing, scan = listing[scan.hashes != ""], scan[scan.hashes != ""]
    if not listing.protocol:
        listing = share_labels(listing, scan, duplicate_pairs(scan.hashes, scan.thumbnails))
    labels, kept, unmatched = _matched(listing, reading, model)
    test = Dataset(
        root=listing.root,
        origin="user",
        classes=np.array(model.classes),
        images=listing.images,
        files=listing.files,
        hashes=scan.hashes,
        shapes=scan.shapes,
        splits=np.full(len(listing), "test"),
        folds=np.full(len(listing), -1),
        labels=labels,
        annotations=listing.annotations,
        levels=tuple(model.encoder.get("levels") or ()) or None,
        notes=listing.notes,
    )[kept]
    if model.trained_on is None:
        warnings.append(
            "This model file is too old to tell whether it was trained on these images."
        )
    elif seen := np.isin(short_hashes(test.hashes), model.trained_on).sum():
        warnings.append(
            f"The model was trained on {seen:,} of these {len(test):,} images, "
            "so expect it to do worse on new ones."
        )
    else:
        test = replace(test, notes=(*test.notes, "The model was trained on none of these files."))
    return test, [*warnings, *unmatched]


def _one_class_folder(source: Source, known: set[str]) -> Listing | None:
    """One class folder is too few to be recognised as such, but the model knows its name."""
    if source.layout != "folders" or class_folders(root := source.path):
        return None
    entries = []
    for file in find_photographs(root):
        names = map(class_name, reversed([root.name, *file.split("/")[:-1]]))
        if not (name := next((name for name in names if _folded(name) in known), "")):
            return None
        entries.append(Entry(file, file, {name: POSITIVE}))
    return tabulate(root, root, entries, [])


def _matched(
    listing: Listing, reading: Reading, model: ModelFile
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The labels of the model's classes, the images to score, and a note on any other class."""
    columns = {_folded(name): k for k, name in enumerate(model.classes)}
    columns |= {name: k for k, name in enumerate(model.classes)}
    labels = np.full((len(listing), len(model.classes)), NEGATIVE, np.int8)
    unknown, strangers = [], np.zeros(len(listing), bool)
    # Training gives bags that are labelled 0 and 1 the one class 1.
    binary = model.reads_bags and [*map(yes_or_no, model.classes)] == [1]
    for name, signs in zip(listing.classes.tolist(), listing.labels.T, strict=True):
        if (k := columns.get(name, columns.get(_folded(name)))) is not None:
            labels[:, k] = np.maximum(labels[:, k], signs)
        elif not (reading.means_no_class(name) or (binary and yes_or_no(name) in (0, -1))):
            unknown.append(name)
            strangers |= signs > 0
    if not unknown:
        return labels, ~strangers, []
    note = f"The model does not know these classes: {some(unknown, 10)}."
    strangers &= (labels < 0).all(axis=1)
    if len(unknown) == len(listing.classes) or strangers.all():
        raise UserError(printable(f"{note} Its own are {some(model.classes, 10)}."))
    if model.decision.labels == "several":
        return labels, np.ones(len(listing), bool), [f"{note} Those labels are ignored."]
    return labels, ~strangers, [f"{note} That leaves out {counted(int(strangers.sum()), 'image')}."]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _score(test: Dataset, options: Namespace) -> tuple[np.ndarray, Shard | None]:
    """All scores, and the counts of the masks, which are None for a model without masks."""
    cases, scores = _cases(test), np.empty(test.labels.shape)
    size = batch_size(holds_bags(test.files))
    batches = (cases[start : start + size] for start in range(0, len(cases), size))
    totals: dict[str, Tally] = defaultdict(lambda: Tally.empty(len(test.classes)))
    with closing(map_in_workers(_Scorer(options), batches, options.cores, _lost)) as outcomes:
        shown = track(outcomes, "Scoring", len(cases), console=Console(stderr=True), transient=True)
        for row, (own, counts) in enumerate(shown):
            scores[row] = own
            for method, stored in (counts or {}).items():
                totals[method].add_json(stored)
    return scores, None if counts is None else {name: t.as_json() for name, t in totals.items()}


def _cases(test: Dataset) -> list[_Case]:
    boxes, numbers = read_boxes(test), defaultdict(list)
    for number, image in enumerate(boxes.images.tolist() if boxes else ()):
        numbers[image].append(number)
    return [
        _Case(
            test[np.array([row])],
            boxes and Boxes(*(c[numbers[image]] for c in vars(boxes).values())),
        )
        for row, image in enumerate(test.images.tolist())
    ]


class _Scorer(Predictor):
    """A worker's part of `_score`."""

    def __call__(self, batch: list[_Case]) -> list[tuple[np.ndarray, Shard | None]]:  # type: ignore[override]
        results = self.classifier.predict_batch([case.image.path(0) for case in batch])
        return list(map(self._scored, batch, results, strict=True))

    def _scored(self, case: _Case, result: Result) -> tuple[np.ndarray, Shard | None]:
        scores, margins = (np.array([*x.values()]) for x in (result.scores, result.margins))
        if result.segment is None:
            return scores, None
        if case.boxes is None:
            return scores, {}
        method = "segmenter" if self.classifier.file.segmenter else _MODEL
        return scores, tally_shard(
            case.image,
            case.boxes,
            partial(read_mask, case.image),
            lambda _, present: {method: _segment(result, present)},
            margins[None],
        )


def _segment(result: Result, present: np.ndarray) -> Segmentation:
    assert result.segment is not None
    return result.segment(present)


def _lost(case: _Case) -> tuple[np.ndarray, None]:
    raise UserError(f"{case.image.path(0)}: its worker was killed, probably for lack of memory")


def _write(folder: Path, outcome: Outcome, tallies: Shard, warnings: list[str], cost: str) -> None:
    from regionsvm.figures.headline import write_headline
    from regionsvm.figures.report import write_report
    from regionsvm.figures.segmentation import write_segmentation
    from regionsvm.figures.tables import read_estimates, write_scores, write_table1

    test, estimate, masks = outcome.test, None, folder / "segmentation.csv"
    write_scores(outcome, csv=folder / "scores.csv", voc_results=folder / "voc_results")
    if (test.labels > 0).any():
        files = {name: folder / f"{name}.csv" for name in ("uncertainty", "thresholds")}
        files |= {"csv": folder / "table1.csv", "markdown": folder / "table1.md"}
        write_table1(outcome, _RESAMPLES, 0, **files, latex=folder / "table1.tex")
        estimate = read_estimates(files["uncertainty"])[_MODEL, ""]
    names = outcome.experiment, test.classes.tolist(), test.origin
    write_segmentation([tallies], *names, csv=masks, markdown=masks.with_suffix(".md"))
    files = {"accuracies": folder / "accuracy.csv", "confusions": folder / "confusion.csv"}
    headline = write_headline(
        outcome, _MODEL, estimate, warnings, text=folder / "headline.txt", **files
    )
    files = {"page": folder / "report.html", "calibration": folder / "calibration.png"}
    write_report(outcome, _MODEL, headline, None, masks, [cost], **files)
