"""`predict`: stream images through a model file, on all cores and in constant memory."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from regionsvm.data.walk import RESULTS_MARKER, find_images
from regionsvm.errors import UserError
from regionsvm.figures.text import safe_name
from regionsvm.files import CsvWriter, atomic
from regionsvm.process import use_one_core

if TYPE_CHECKING:
    from regionsvm.classifier import Classifier, Result

BATCH = 16
_classifier: "Classifier"


class Entry(NamedTuple):
    path: Path
    name: str  # relative to the folder that was named, or as it was typed


Batch = tuple[list[list[Any]], list[str]]  # rows, and what was wrong with the other images


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL")
    add("images", type=Path, nargs="+", metavar="IMAGE_OR_FOLDER")
    add("--output", type=Path, metavar="CSV", help="default: standard output")
    add("--masks", type=Path, metavar="DIR", help="draw each class that is present")
    add("--best", action="store_true", help="one row per image, with its best class")
    add("--trust", action="store_true", help="let the model run its author's own code")


def predict(options: Namespace) -> int:
    if (
        options.output
        and options.output.exists()
        and options.output.suffix.lower() not in (".csv", ".txt", ".tsv")
    ):
        raise UserError(f"{options.output} exists and is not a CSV file, so it is left alone.")
    entries = _entries(options.images)
    batches = iter(lambda: list(islice(entries, BATCH)), [])
    first = list(islice(batches, 2))
    if not first:
        raise UserError(f"There are no images in {', '.join(map(str, options.images))}.")
    _load(options)
    if options.masks:
        _claim(options.masks)
    failures = 0
    with ExitStack() as stack:
        file = sys.stdout
        if options.output:
            partial = stack.enter_context(atomic(options.output))
            file = stack.enter_context(partial.open("w", encoding="utf-8", newline=""))
        writer = CsvWriter(file, ["image", "class", "score", "present"])
        cores = options.cores if len(first) > 1 else 1
        for rows, problems in _results(chain(first, batches), options, cores):
            writer.write(rows)
            failures += len(problems)
            for problem in problems:
                print(f"regionsvm: {problem}", file=sys.stderr)
    if failures:
        raise UserError(f"{failures} could not be read, as listed above. The rest are done.")
    return 0


def _entries(sources: list[Path]) -> Iterator[Entry]:
    for source in sources:
        if not source.is_dir():
            yield Entry(source, source.as_posix())
            continue
        for path in find_images(source):
            # With several sources, relative names could clash.
            yield Entry(path, (path.relative_to(source) if len(sources) == 1 else path).as_posix())


def _claim(masks: Path) -> None:
    """Mark the folder, so that its masks are never read as photographs."""
    if not (masks / RESULTS_MARKER).exists():
        if masks.exists() and any(masks.iterdir()):
            raise UserError(f"{masks} is not empty. Choose a new folder for the masks.")
        masks.mkdir(parents=True, exist_ok=True)
        (masks / RESULTS_MARKER).touch()


def _load(options: Namespace) -> None:
    global _classifier
    use_one_core()
    from regionsvm.classifier import Classifier

    if options.trust:
        sys.path.append(str(Path.cwd()))
    _classifier = Classifier(options.model, trust=options.trust)


def _results(batches: Iterable[list[Entry]], options: Namespace, cores: int) -> Iterator[Batch]:
    if cores == 1:
        yield from (_classify(batch, options) for batch in batches)
        return
    from concurrent.futures import Future, ProcessPoolExecutor
    from multiprocessing import get_context

    pool = ProcessPoolExecutor(cores, get_context("spawn"), _load, (options,))
    pending: deque[Future[Batch]] = deque()
    try:
        for batch in batches:
            pending.append(pool.submit(_classify, batch, options))
            if len(pending) > 2 * cores:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    finally:
        pool.shutdown(cancel_futures=True)


def _classify(batch: list[Entry], options: Namespace) -> Batch:
    names, images, problems, rows = [], [], [], []
    for entry in batch:
        try:
            images.append(_classifier.read(entry.path))
            names.append(entry.name)
        except UserError as error:
            problems.append(str(error))
    try:
        results = _classifier.predict_batch(images)
    except UserError:
        raise
    except (IndexError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"The parts of {options.model} do not fit together ({error}).") from error
    for name, result in zip(names, results, strict=True):
        shown = os.fsencode(name).decode(errors="replace")
        for label in [result.best] if options.best else result.scores:
            rows.append([shown, label, result.scores[label], int(result.margins[label] > 0)])
        if options.masks:
            _draw(result, name, options.masks)
    return rows, problems


def _draw(result: "Result", name: str, masks: Path) -> None:
    """`a/b.jpg` gives `a/b.jpg.<class>.jpg`, for each class present or else for the best one."""
    from PIL import Image

    from regionsvm.figures.overlay import veil

    inside = masks.joinpath(*("_up" if part == ".." else part for part in name.split("/") if part))
    for label in result.present or [result.best]:
        with atomic(inside.with_name(f"{inside.name}.{safe_name(label)}.jpg")) as partial:
            Image.fromarray(veil(result.image, ~result.mask(label))).save(partial, quality=90)
