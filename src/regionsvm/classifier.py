"""A model file, applied to new images."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from regionsvm.data.images import read_image
from regionsvm.encoder import Encoder
from regionsvm.errors import UserError
from regionsvm.model_file import ModelFile
from regionsvm.parts import is_own
from regionsvm.records import Record, Records
from regionsvm.regions.geometry import Geometry, geometry_of

Source = str | PathLike[str] | np.ndarray


@dataclass(frozen=True)
class Result:
    """What a classifier found in one image.

    Attributes
    ----------
    image : the upright RGB pixels at the working size
    scores : by class
    margins : by class, the score less its threshold
    """

    image: np.ndarray
    scores: dict[str, float]
    margins: dict[str, float]
    geometry: Geometry
    figures: dict[str, np.ndarray]

    @property
    def present(self) -> list[str]:
        """The classes that score above their thresholds."""
        return [name for name, margin in self.margins.items() if margin > 0]

    @property
    def best(self) -> str:
        """The class that is furthest above its threshold, or least below it."""
        return max(self.margins, key=self.margins.__getitem__)

    def mask(self, name: str | None = None) -> np.ndarray:
        """The pixels of `image` that the model takes for a class, by default the best one."""
        if not self.figures:
            raise UserError("This model scores whole images, and has no masks.")
        return self.geometry.paint(self.figures[name or self.best], *self.image.shape[:2])


class Classifier:
    """A model that `regionsvm train` wrote. Loading one runs no code that it names, unless
    `trust` allows a model with its author's own features or estimator to do so.

    Examples
    --------
    >>> classifier = Classifier("model.npz")  # doctest: +SKIP
    >>> result = classifier.predict("photo.jpg")  # doctest: +SKIP
    >>> result.present, result.scores, result.mask()  # doctest: +SKIP
    """

    def __init__(self, path: str | PathLike[str], *, trust: bool = False) -> None:
        self.file = file = ModelFile.load(Path(path))
        try:
            parts = {role: spec for role, spec in file.encoder.items() if isinstance(spec, dict)}
            own = [
                spec["kind"]
                for role, spec in (parts | {"model": file.model}).items()
                if is_own(role, spec)
            ]
            if own and not trust:
                raise UserError(
                    f"{path} would run code that is not regionsvm's: {', '.join(own)}.\n"
                    "If you trust its author, pass --trust (in Python, trust=True)."
                )
            self.encoder = Encoder(file.encoder, file.vocabulary)
            self.classes = list(file.classes)
            self.thresholds = dict(zip(file.classes, map(float, file.thresholds), strict=True))
            self.max_side = int(file.encoder["max_side"])
        except UserError:
            raise
        except (AttributeError, ImportError, KeyError, TypeError, ValueError) as error:
            raise UserError(
                f"Cannot set up the model {path} ({type(error).__name__}: {error})."
            ) from error

    def predict(self, image: Source) -> Result:
        """Classify an image file, or upright RGB pixels of shape (height, width, 3)."""
        return self.predict_batch([image])[0]

    def predict_batch(self, images: Sequence[Source]) -> list[Result]:
        """The same results as `predict` gives, a little sooner."""
        if not len(images):
            return []
        pixels = [self.read(image) for image in images]
        records: list[Record] = [self.encoder.encode(image) for image in pixels]
        bags = Records.of(records).bags()
        prediction = self.file.predict(bags)
        figures = None if prediction.figure is None else bags.split(prediction.figure)
        results = []
        for number, row in enumerate(prediction.scores.tolist()):
            scores = dict(zip(self.classes, row, strict=True))
            margins = {name: score - self.thresholds[name] for name, score in scores.items()}
            regions = dict(zip(self.classes, figures[number].T, strict=True)) if figures else {}
            geometry = geometry_of(records[number]["geometry"])
            results.append(Result(pixels[number], scores, margins, geometry, regions))
        return results

    def read(self, image: Source) -> np.ndarray:
        """The pixels that the model sees."""
        if not isinstance(image, np.ndarray):
            return read_image(Path(image), self.max_side)
        if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
            raise UserError(
                f"Pixels must be uint8 (height, width, 3), not {image.dtype} {image.shape}."
            )
        from PIL import Image

        picture = Image.fromarray(image)
        picture.thumbnail((self.max_side, self.max_side), reducing_gap=3.0)
        return np.array(picture)
