"""A model file, applied to new images or bags."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from inspect import signature
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from regionsvm.bag_encoder import BagEncoder
from regionsvm.data.arrays import BagError, checked_bag, read_bag
from regionsvm.data.images import decode_with_shape, from_memory, from_pillow, read_bytes
from regionsvm.encoder import Encoder, normalise
from regionsvm.errors import UserError
from regionsvm.features.patches import Patches
from regionsvm.masks.segmentation import Segmentation, detection_score, from_regions
from regionsvm.model_file import ModelFile, damaged
from regionsvm.parts import Spec, build, checked, factory_of, is_own
from regionsvm.process import is_out_of_memory
from regionsvm.records import Record, Records
from regionsvm.regions.geometry import geometry_of

type Source = str | PathLike[str] | Image.Image | np.ndarray | tuple[np.ndarray, np.ndarray]
_ENCODER_ROLES = ("regions", "descriptor", "coder", "normalisation")
_HUB_NAME = re.compile(r"(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", re.ASCII)
_COMMIT = re.compile("[0-9a-f]{40}")


class Photograph(NamedTuple):
    pixels: np.ndarray  # upright RGB at the working size
    shape: tuple[int, int]  # upright height and width at full size
    bag: Record | None = None  # A bag from a file is encoded at once, and has no pixels.


class Detection(NamedTuple):
    """One connected piece of a class, in pixels of the upright photograph at full size.

    Attributes
    ----------
    name : str
        The class.
    score : float
        From 0 to 1. It ranks the pieces of a class across images, and is not a probability.
    box : (left, top, right, bottom) int
        Right and bottom lie just outside the piece.
    area : int
        The number of pixels.
    outline : list of (n, 2) int arrays
        Polygons of (x, y).
    """

    name: str
    score: float
    box: tuple[int, int, int, int]
    area: int
    outline: list[np.ndarray]


@dataclass(frozen=True, eq=False)
class Result:
    """What a classifier found in one image. Masks are worked out only when they are asked for.

    Attributes
    ----------
    image : (height, width, 3) uint8
        The upright RGB pixels at the working size. A bag from a file has none.
    shape : (int, int)
        The height and width of the upright photograph at full size.
    scores : dict of str to float
        The score of each class, in the order of `Classifier.classes`.
    margins : dict of str to float
        How far each score lies above what it needs for its class to be present.
    probabilities : dict of str to float
        Each class's probability, calibrated on held-out images. A model of format 1 gives NaN.
    instance_scores : dict of str to (n_instances,) float32
        Each class's score for each region or instance. It is empty for a model of whole images.
    coordinates : (n_instances, 2) float32 or None
        The x and y of those instances, as in `Bags`.
    segment : callable or None
        Gives the `Segmentation` for a Boolean array of present classes, if the model has masks.
    """

    image: np.ndarray = field(repr=False)
    shape: tuple[int, int]
    scores: dict[str, float]
    margins: dict[str, float]
    probabilities: dict[str, float]
    instance_scores: dict[str, np.ndarray] = field(repr=False)
    coordinates: np.ndarray | None = field(repr=False)
    segment: Callable[[np.ndarray], Segmentation] | None = field(repr=False)
    _masks_overlap: bool = field(repr=False)

    @property
    def present(self) -> list[str]:
        """The classes that the model finds. With one label per image, there is at most one."""
        return [name for name, margin in self.margins.items() if margin > 0]

    @property
    def best(self) -> str:
        """The class that is furthest above its threshold, or least below it."""
        return max(self.margins, key=self.margins.__getitem__)

    def mask(self, name: str | None = None) -> np.ndarray:
        """The pixels of `image` that the model takes for a class, by default the best one."""
        number, segmentation = self._assuming(name)
        return segmentation.labels(*self.image.shape[:2]) == 1 + number

    def heat_map(self, name: str | None = None) -> np.ndarray:
        """The evidence for a class at each pixel of `image`, as float32 from 0 to 1."""
        number, segmentation = self._assuming(name)
        return segmentation.strength(number, *self.image.shape[:2]).clip(0, 1)

    def labels(self) -> np.ndarray:
        """A uint16 array of `shape`: 0 for ground, and 1 + k for class k if it is present."""
        return self._segmentation.labels(*self.shape)

    def boxes(self) -> list[Detection]:
        """The connected pieces of `labels()`, the highest score first."""
        names, found = list(self.scores), []
        for piece in self._segmentation.pieces(*self.shape):
            name = names[piece.class_number]
            score = detection_score(piece.score, self.margins[name])
            found.append(Detection(name, score, piece.box, piece.area, piece.outline))
        return sorted(found, key=lambda detection: -detection.score)

    @cached_property
    def _segmentation(self) -> Segmentation:
        return self._segmented(self.present)

    def _assuming(self, name: str | None) -> tuple[int, Segmentation]:
        """A class's number, and the segmentation if that class is present."""
        name = name or self.best
        if name not in self.scores:
            raise UserError(f"The model has no class {name!r}.")
        number = list(self.scores).index(name)
        names = [name] if self._masks_overlap else [name, *self.present]
        is_usual = set(names) == set(self.present)
        return number, self._segmentation if is_usual else self._segmented(names)

    def _segmented(self, names: list[str]) -> Segmentation:
        if self.segment is None:
            raise UserError(
                "This model has no masks, as it scores whole images or bags from files."
            )
        return self.segment(np.array([name in names for name in self.scores]))


class Classifier:
    """A model that `regionsvm train` wrote.

    Parameters
    ----------
    path : str or path
        The model file.
    weights : str or path, optional
        A folder that holds the weights of the model's backbone, for use offline.
    trust : bool, default False
        Whether to run the code of a model that has its author's own features or estimator.
        Otherwise a model runs no code, and reads no file, that it names.

    Attributes
    ----------
    classes : list of str
    thresholds : dict of str to float
        A class is present where its score is above its threshold. A model of images with one
        label each takes the likeliest class instead.

    Examples
    --------
    >>> classifier = Classifier("model.npz")  # doctest: +SKIP
    >>> result = classifier.predict("photo.jpg")  # doctest: +SKIP
    >>> result.present, result.scores, result.mask()  # doctest: +SKIP
    """

    def __init__(
        self,
        path: str | PathLike[str],
        *,
        weights: str | PathLike[str] | None = None,
        trust: bool = False,
    ) -> None:
        self.path = Path(path)
        file = ModelFile.load(self.path)
        with _blaming(self.path):
            specs = {role: file.encoder[role] for role in _ENCODER_ROLES if not file.reads_bags}
            if file.segmenter is not None:
                specs["segmenter"] = file.segmenter
            specs = {role: self._vetted(role, spec, trust) for role, spec in specs.items()}
            if file.reads_bags and weights is not None:
                raise UserError("This model reads bags of features, and takes no weights.")
            if not (trust or file.reads_bags):
                specs["descriptor"] = _without_paths(specs["descriptor"])
            if weights is not None:
                specs["descriptor"] = _with_weights(specs["descriptor"], Path(weights))
            model = file.with_specs([self._vetted("model", spec, trust) for spec in file.specs])
            segmenter = specs.pop("segmenter", None)
            self.file = replace(
                file, encoder=file.encoder | specs, model=model, segmenter=segmenter
            )
            self.encoder: Any = (
                BagEncoder(file.encoder["standardise"], file.vocabulary)
                if file.reads_bags
                else Encoder(self.file.encoder, file.vocabulary)
            )
        self.classes = list(file.classes)
        self.thresholds = self._by_class(np.array(file.decision.thresholds, float))

    def predict(self, image: Source) -> Result:
        """Classify an image file, a PIL image, or an array of upright grey or RGB pixels.

        A model of bags takes a bag's file, its features, or a pair of features and coordinates.
        """
        return self.predict_batch([image])[0]

    def predict_batch(self, images: Sequence[Source]) -> list[Result]:
        """The same results as `predict` gives, a little sooner."""
        return self.classify([self.read(image) for image in images])

    def read(self, image: Source) -> Photograph:
        """The first half of `predict`: the pixels or the bag that the model sees."""
        if self.file.reads_bags:
            return Photograph(np.zeros((0, 0, 3), np.uint8), (0, 0), self._encoded_bag(image))
        max_side, levels = self.file.encoder["max_side"], self.file.encoder.get("levels")
        levels = levels and tuple(levels)
        if isinstance(image, str | PathLike):
            path = Path(image)
            return Photograph(*decode_with_shape(read_bytes(path), path, max_side, levels))
        if isinstance(image, tuple):
            raise UserError("This model reads images, and not bags of features.")
        pixels = from_memory(image, max_side, levels)
        if isinstance(image, Image.Image):
            on_its_side = from_pillow(image).orientation in (5, 6, 7, 8)
            return Photograph(pixels, image.size if on_its_side else (image.height, image.width))
        return Photograph(pixels, np.shape(image)[:2])

    def classify(self, photographs: Sequence[Photograph]) -> list[Result]:
        """The second half of `predict`."""
        if not photographs:
            return []
        with _blaming(self.path):
            return list(self._results(photographs))

    def _encoded_bag(self, source: Any) -> Record:
        is_file = isinstance(source, str | PathLike)
        try:
            arrays = source if isinstance(source, tuple) else (source,)
            bag = read_bag(Path(source)) if is_file else checked_bag(*arrays)
            with _blaming(self.path):
                return self.encoder.encode(bag)
        except BagError:
            raise
        except UserError as error:
            raise BagError(Path(source if is_file else "The bag"), str(error)) from None

    def _encoded(self, photograph: Photograph) -> tuple[Record, Patches | None]:
        """The bag, and the patches if a segmenter needs them."""
        if photograph.bag:
            return photograph.bag, None
        pooler = self.encoder.pooler
        patches = pooler.descriptor.describe(photograph.pixels)
        pooled = pooler.pool(photograph.pixels, patches)
        record = normalise(pooled, self.encoder.normalisation, pooler.storage)
        return record, patches if self.file.segmenter else None

    def _results(self, photographs: Sequence[Photograph]) -> Iterator[Result]:
        file = self.file
        records, descriptions = zip(*map(self._encoded, photographs), strict=True)
        bags = Records.of(records).bags()
        prediction = file.predict(bags)
        if prediction.scores.shape != (len(bags), len(self.classes)):
            raise ValueError("it does not give one score per class")
        if np.isnan(prediction.scores).any():
            raise ValueError("its scores are not numbers")
        scores = prediction.scores
        found = scores, file.decision.margins(scores), file.decision.probabilities(scores)
        for number, (pixels, shape, bag) in enumerate(photographs):
            own, margins, probabilities = (self._by_class(rows[number]) for rows in found)
            rows, segment, by_instance = slice(*bags.offsets[number : number + 2]), None, {}
            if prediction.evidence is not None:
                by_instance = dict(zip(self.classes, prediction.evidence[rows].T, strict=True))
            if file.segmenter:
                segment = partial(self._segment, pixels, descriptions[number])
            elif prediction.figure is not None and prediction.evidence is not None and not bag:
                geometry = geometry_of(records[number]["geometry"])
                regions = geometry, prediction.figure[rows], prediction.evidence[rows]
                segment = partial(from_regions, *regions, canvas=pixels.shape[:2])
            instances = by_instance, records[number].get("coordinates")
            yield Result(
                pixels, shape, own, margins, probabilities, *instances, segment, not file.segmenter
            )

    def _by_class(self, values: np.ndarray) -> dict[str, float]:
        return dict(zip(self.classes, values.tolist(), strict=True))

    @cached_property
    def _segmenter(self) -> Any:
        return build("segmenter", self.file.segmenter or {}, self.file.encoder["seed"])

    def _segment(
        self, pixels: np.ndarray, patches: Patches | None, present: np.ndarray
    ) -> Segmentation:
        with _blaming(self.path):
            found = self._segmenter.segment(self.file.segmenter_state, pixels, patches, present)
            if len(found.maps) != 1 + len(found.classes):
                raise ValueError("its segmenter does not give one map per class")
        return found

    def _vetted(self, role: str, spec: Spec, trust: bool) -> Spec:
        """A part of ours with options in their ranges, or else one that the user trusts."""
        if is_own(role, spec):
            if not trust:
                raise UserError(
                    f"{self.path} would run code that is not regionsvm's: {spec['kind']!r}.\n"
                    "If you trust its author, pass --trust (in Python, trust=True)."
                )
            try:
                factory_of(role, spec)
            except (AttributeError, ImportError) as error:
                raise UserError(f"{self.path} needs {spec['kind']!r} ({error}).") from error
            return spec
        options = {name: value for name, value in spec.items() if name != "kind"}
        try:
            return spec | checked(factory_of(role, spec), options, role)
        except UserError as error:
            raise damaged(self.path, error) from error


def _without_paths(descriptor: Spec) -> Spec:
    """A model may name its weights on Hugging Face, but it may not point into this machine."""
    if "weights" not in descriptor:
        return descriptor
    name, revision = descriptor["weights"], descriptor.get("revision")
    if not _HUB_NAME.fullmatch(name) or Path(name).is_dir():
        name, revision = f"<{Path(name).name}>", None  # this serves only for messages
    if not _COMMIT.fullmatch(revision or ""):
        revision = None
    return descriptor | {"weights": name, "revision": revision, "folder": None}


def _with_weights(descriptor: Spec, folder: Path) -> Spec:
    if "folder" not in signature(factory_of("descriptor", descriptor)).parameters:
        raise UserError(f"This model's descriptor, {descriptor['kind']}, takes no weights.")
    return descriptor | {"folder": str(folder.absolute())}


@contextmanager
def _blaming(model: Path) -> Iterator[None]:
    """Any image's pixels are valid input, so a failure means that the model's parts do not fit."""
    try:
        yield
    except Exception as error:
        if isinstance(error, UserError) or is_out_of_memory(error):
            raise
        raise damaged(model, error) from error
