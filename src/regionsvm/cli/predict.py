"""`predict`: stream images or bags through a model file, on all cores and in constant memory."""

import math
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import cached_property, partial
from io import BytesIO
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

from regionsvm.cli.outputs import CocoWriter, Destination, MaskFolder
from regionsvm.data.walk import BAG_SUFFIXES, IMAGE_SUFFIXES, find_files
from regionsvm.errors import UserError
from regionsvm.figures.text import safe_name
from regionsvm.files import CsvWriter
from regionsvm.instance_table import INSTANCE_COLUMNS, instance_rows
from regionsvm.process import is_out_of_memory, map_in_workers, use_one_core

if TYPE_CHECKING:
    from regionsvm.classifier import Classifier, Result

_IMAGES_AT_ONCE = 16


class Entry(NamedTuple):
    path: Path
    name: str  # relative to the folder that was named, or as it was typed


class Findings(NamedTuple):
    """What a worker sends back for one image. Only the main process writes files."""

    entry: Entry
    shape: tuple[int, int]
    classes: list[str]
    rows: list[list[Any]]
    pictures: dict[str, bytes]
    labels: bytes
    annotations: list[dict[str, Any]]
    instances: tuple[str, Any, dict[str, Any]]  # the arguments of `instance_rows`


type Outcome = Findings | str  # or else what was wrong with the image


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL")
    add("images", type=Path, nargs="+", metavar="IMAGE_OR_FOLDER")
    add("--output", type=Path, metavar="CSV", help="default: standard output")
    add("--best", action="store_true", help="one row per image, with its best class")
    add("--instances", type=Path, metavar="CSV", help="save the score of each region or instance")
    add("--masks", type=Path, metavar="DIR", help="draw each class that is present")
    add("--segmentation", type=Path, metavar="DIR", help="save each pixel's class as a PNG")
    add("--coco", type=Path, metavar="JSON", help="save boxes and outlines in COCO's format")
    add("--weights", type=Path, metavar="DIR", help="the backbone's weights, for use offline")
    add("--trust", action="store_true", help="let the model run its author's own code")


def predict(options: Namespace) -> int:
    from regionsvm.model_file import reads_bags

    job, problems, bags = Predictor(options), 0, reads_bags(options.model)
    if bags and (options.masks or options.segmentation or options.coco):
        raise UserError(
            "Bags have no pictures to mask. Use --instances to see where the model looks."
        )
    with ExitStack() as stack:
        find = partial(_entries, options.images, bags, stack)
        entries = find()
        if not (first := list(islice(entries, 2))):
            places = ", ".join(map(str, options.images))
            raise UserError(f"There are no {'bags' if bags else 'images'} in {places}.")
        writer = _Writer(options, stack)
        outcomes: Any
        if len(first) == 1:
            outcomes = job(first)
        else:
            # Even one core gets a worker, which the system can kill without ending the run.
            entries = chain(first, entries)
            batches = iter(lambda: list(islice(entries, batch_size(bags))), [])
            outcomes = map_in_workers(job, batches, options.cores, _lost)
            stack.enter_context(closing(outcomes))
            if sys.stderr.isatty():
                outcomes = _with_progress(outcomes, sum(1 for _ in find()), stack)
        for outcome in outcomes:
            for problem in [outcome] if isinstance(outcome, str) else writer.add(outcome):
                problems += 1
                print(f"regionsvm: {problem}", file=sys.stderr)
        writer.finish()
    if problems:
        raise UserError(f"{problems} could not be done, as listed above. The rest are finished.")
    return 0


def batch_size(bags: bool) -> int:
    """A bag from a file may fill a worker's memory alone."""
    return 1 if bags else _IMAGES_AT_ONCE


def _entries(sources: list[Path], bags: bool, stack: ExitStack) -> Iterator[Entry]:
    for source in sources:
        if source.is_dir():
            names = find_files(source, BAG_SUFFIXES if bags else IMAGE_SUFFIXES)
            inside = ((source / name, name) for name in names)
        elif bags and source.suffix.lower() in (".csv", ".tsv", ".txt", ".arff"):
            from regionsvm.data.readers.bag_files import unpack

            folder = Path(stack.enter_context(TemporaryDirectory()))
            inside = ((folder / file, name) for name, file, _ in unpack(source, folder, False))
        else:
            yield Entry(source, source.as_posix())
            continue
        for path, name in inside:
            # With several sources, relative names could clash.
            yield Entry(
                path,
                name if len(sources) == 1 else f"{source.as_posix()}/{name}".removeprefix("./"),
            )


def _lost(entry: Entry) -> str:
    return f"{entry.path}: its worker was killed, probably for lack of memory"


def _with_progress(outcomes: Iterator[Outcome], total: int, stack: ExitStack) -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    progress = Progress(
        *(BarColumn(), MofNCompleteColumn(), "done,", TimeRemainingColumn(), "left"),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )
    return stack.enter_context(progress).track(outcomes, total)


class Predictor:
    """Turns a batch of entries into outcomes. Each worker opens the model for itself."""

    def __init__(self, options: Namespace) -> None:
        self.options = options

    @cached_property
    def classifier(self) -> Classifier:
        use_one_core()
        from regionsvm.classifier import Classifier

        options = self.options
        if options.trust:
            sys.path.append(str(Path.cwd()))
        return Classifier(options.model, weights=options.weights, trust=options.trust)

    def __call__(self, batch: list[Entry]) -> list[Outcome]:
        classifier, readable, photographs = self.classifier, [], []
        outcomes: dict[Entry, Outcome] = {}
        try:
            for entry in batch:
                try:
                    photographs.append(classifier.read(entry.path))
                    readable.append(entry)
                except UserError as error:
                    outcomes[entry] = str(error)
            for entry, result in zip(readable, classifier.classify(photographs), strict=True):
                outcomes[entry] = self._findings(entry, result)
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            if len(batch) == 1:
                return [f"{batch[0].path}: there is not enough memory for this image"]
        return [outcomes.get(entry) or self([entry])[0] for entry in batch]

    def _findings(self, entry: Entry, result: Result) -> Findings:
        from PIL import Image

        from regionsvm.figures.overlay import highlight, label_picture

        options, classes = self.options, self.classifier.classes
        shown = os.fsencode(entry.name).decode(errors="replace")
        rows = [
            [
                shown,
                name,
                result.scores[name],
                int(result.margins[name] > 0),
                _or_empty(result.probabilities[name]),
            ]
            for name in ([result.best] if options.best else classes)
        ]
        pictures = {
            name: _encoded(
                Image.fromarray(highlight(result.image, result.mask(name))), "JPEG", quality=90
            )
            for name in (result.present or [result.best] if options.masks else [])
        }
        labels = b""
        if options.segmentation:
            labels = _encoded(label_picture(result.labels(), len(classes)), "PNG")
        annotations = [
            {
                "category_id": 1 + classes.index(name),
                "score": score,
                "bbox": [left, top, right - left, bottom - top],
                "area": area,
                "iscrowd": 0,
                "segmentation": [polygon.ravel().tolist() for polygon in outline],
            }
            for name, score, (left, top, right, bottom), area, outline in (
                result.boxes() if options.coco else []
            )
        ]
        if options.instances and not result.instance_scores:
            raise UserError("This model scores only whole images or bags, and no instances.")
        instances = shown, result.coordinates, result.instance_scores if options.instances else {}
        return Findings(
            entry, result.shape, classes, rows, pictures, labels, annotations, instances
        )


def _encoded(picture: Any, kind: str, **options: Any) -> bytes:
    file = BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


class _Writer:
    """All outputs. They are checked at once, but none changes until an image has been predicted."""

    def __init__(self, options: Namespace, stack: ExitStack) -> None:
        self.masks = options.masks and MaskFolder(options.masks)
        self.labels = options.segmentation and MaskFolder(options.segmentation)
        paths = options.output, options.coco, options.instances
        table, coco, instances = (path and Destination.of(path) for path in paths)
        destinations = list(filter(None, (table, coco, instances)))
        if len({destination.path for destination in destinations}) < len(destinations):
            raise UserError("--output, --coco and --instances need different files.")
        self.spools: dict[Destination, Any] = {}
        for destination in destinations:
            destination.check()
            self.spools[destination] = stack.enter_context(destination.spool())
        self.table_file = self.spools.get(table)
        self.instances = instances and CsvWriter(self.spools[instances], INSTANCE_COLUMNS)
        self.coco = coco and CocoWriter(
            self.spools[coco], stack.enter_context(coco.spool()), coco.folder
        )
        self.classes: list[str] = []

    def add(self, found: Findings) -> Iterator[str]:
        """Write one image's findings, and yield what was wrong with any file that was left out."""
        if not self.classes:
            self._start(found.classes)
        self.table.write(found.rows)
        if self.instances:
            self.instances.write(instance_rows(*found.instances))
        if self.coco:
            self.coco.add(found.entry.path, found.shape, found.annotations)
        files = [(self.masks, f"{safe_name(k)}.jpg", v) for k, v in found.pictures.items()]
        if self.labels:
            files.append((self.labels, "png", found.labels))
        for folder, suffix, content in files:
            try:
                folder.write(f"{found.entry.name}.{suffix}", content)
            except (UserError, OSError) as error:
                yield str(error)

    def _start(self, classes: list[str]) -> None:
        self.classes = classes
        for folder in filter(None, (self.masks, self.labels)):
            folder.claim()
        if self.labels:
            self.labels.name_classes(classes)
        self.table = CsvWriter(
            self.table_file or sys.stdout, ["image", "class", "score", "present", "probability"]
        )

    def finish(self) -> None:
        if not self.classes:
            raise UserError("Nothing could be predicted, so nothing was written.")
        if self.coco:
            self.coco.finish(self.classes)
        for destination, spool in self.spools.items():
            spool.flush()
            destination.write(spool.buffer)


def _or_empty(probability: float) -> float | None:
    return None if math.isnan(probability) else probability
