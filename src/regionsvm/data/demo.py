"""The synthetic demo: cut-outs from scikit-image's sample pictures, pasted into clutter.

It is written as a VOC tree with boxes and masks.
"""

from importlib.resources import files
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import cv2
import numpy as np
from PIL import Image

from regionsvm.data.images import read_image
from regionsvm.data.truth import MASK_NAMES, MASKS
from regionsvm.data.walk import new_folder

CLASSES = ("cat", "cup", "motorbike", "zebra")
HEIGHT, WIDTH = 180, 240
SPLIT_SIZES = {"train": 70, "val": 70, "test": 100}

_SHARE_WITH_TWO_OBJECTS = 0.2
_SHARE_OF_SMALL_OBJECTS = 0.2
_SAMPLES = "chelsea.png coffee.png motorcycle_left.png horse.png astronaut.png coins.png"
_BACKDROPS = "brick.png grass.png gravel.png rocket.jpg hubble_deep_field.jpg ihc.png page.png"
_MOTORBIKE = (
    "94,204 142,198 139,161 205,165 299,198 346,193 378,168 449,154 480,130 472,91 501,75 528,106 "
    "562,130 562,169 543,193 570,264 614,272 644,300 674,350 682,405 658,445 614,450 559,421 "
    "524,374 512,303 528,284 501,232 480,256 472,303 480,342 425,377 339,375 276,363 244,393 "
    "197,401 150,374 123,319 126,264 145,237 102,237"
)
_PALETTE = bytes.fromhex("000000 e69f00 56b4e9 d55e00 009e73")


def write_demo(tree: Path) -> None:
    generator, rng = SceneGenerator(), np.random.default_rng(2007)
    with new_folder(tree) as root:
        for folder in ("JPEGImages", "Annotations", "ImageSets/Main", MASKS):
            (root / folder).mkdir(parents=True)
        (root / MASK_NAMES).write_text("\n".join(["background", *CLASSES, ""]))
        for split, size in SPLIT_SIZES.items():
            contents = {}
            for number in range(size):
                name = f"{split}{number:03}"
                contents[name] = _classes(number, rng)
                _write_image(root, name, *generator.scene(contents[name], rng))
            for index, label in enumerate(CLASSES):
                lines = [
                    f"{name} {1 if index in held else -1}\n" for name, held in contents.items()
                ]
                (root / "ImageSets" / "Main" / f"{label}_{split}.txt").write_text("".join(lines))


def _classes(number: int, rng: np.random.Generator) -> list[int]:
    """The classes of an image. They take turns, and every fifth image holds only clutter."""
    if (first := number % (len(CLASSES) + 1)) == len(CLASSES):
        return []
    if rng.random() >= _SHARE_WITH_TWO_OBJECTS:
        return [first]
    second = (first + int(rng.integers(1, len(CLASSES)))) % len(CLASSES)
    return rng.permutation([first, second]).tolist()


def _write_image(root: Path, name: str, pixels: np.ndarray, mask: np.ndarray) -> None:
    Image.fromarray(pixels).save(root / "JPEGImages" / f"{name}.jpg", quality=92)
    indexed = Image.fromarray(mask)
    indexed.putpalette(_PALETTE)
    indexed.save(root / MASKS / f"{name}.png", compress_level=1)
    annotation = Element("annotation")
    _add(annotation, filename=f"{name}.jpg")
    _add(SubElement(annotation, "size"), width=mask.shape[1], height=mask.shape[0])
    for index, label in enumerate(CLASSES):
        if box := Image.fromarray(mask == index + 1).getbbox():
            thing = SubElement(annotation, "object")
            _add(thing, name=label, difficult=0)
            left, top, right, bottom = box
            _add(SubElement(thing, "bndbox"), xmin=left + 1, ymin=top + 1, xmax=right, ymax=bottom)
    (root / "Annotations" / f"{name}.xml").write_bytes(tostring(annotation))


def _add(parent: Element, **children: object) -> None:
    for tag, value in children.items():
        SubElement(parent, tag).text = str(value)


class SceneGenerator:
    """Composes scenes from RGBA cut-outs and backdrops."""

    def __init__(self) -> None:
        photo = {
            name.partition(".")[0]: read_image(files("skimage") / "data" / name, 1000)  # type: ignore[arg-type]
            for name in f"{_SAMPLES} {_BACKDROPS}".split()
        }
        bike = photo["motorcycle_left"]
        outline = np.array([point.split(",") for point in _MOTORBIKE.split()], np.int32)
        self._objects = [
            _cat(photo["chelsea"]),
            _ovals(photo["coffee"], (278, 228, 199, 157), (294, 110, 119, 92)),
            _cut(bike, cv2.fillPoly(np.zeros(bike.shape[:2], np.uint8), [outline], (255,))),
            _zebra(photo["horse"]),
        ]
        gold = _tinted(photo["coins"], (1.35, 1.1, 0.55))
        self._distractors = [
            *(_ovals(gold, (x, y, r, r)) for x, y, r in [(334, 43, 27), (347, 186, 30)]),
            *(_ovals(gold, (x, y, r, r)) for x, y, r in [(46, 260, 27), (212, 193, 23)]),
            _ovals(photo["astronaut"], (171, 386, 37, 38)),  # a badge
            _ovals(photo["astronaut"], (388, 445, 104, 66), (388, 425, 96, 80)),  # a helmet
            _ovals(photo["ihc"], (250, 200, 110, 80)),
            _card(photo["page"][15:125, 130:330]),
            _card(bike[30:105, 525:645]),  # boxes on a shelf
            _card(photo["rocket"][200:427, 60:400]),
        ]
        # A piece of each object turns up where the object is absent, so texture alone misleads.
        cat, cup, _, zebra = (cutout[..., :3] for cutout in self._objects)
        self._decoys = [
            _ovals(cat, (160, 125, 90, 70)),
            _ovals(cup, (285, 255, 85, 70)),
            _ovals(bike, (600, 365, 78, 84)),
            _ovals(zebra, (150, 125, 105, 46)),
        ]
        self._walls = [
            _tinted(photo["brick"], (1.5, 0.95, 0.75)),
            _tinted(photo["brick"], (1.6, 1.55, 1.4)),
            _tinted(photo["rocket"], (1.7, 1.7, 1.7)),
            _tinted(photo["hubble_deep_field"], (1.3, 1.4, 2.0)),
            bike[:150, :440],
        ]
        self._floors = [
            _tinted(photo["grass"], (0.75, 1.15, 0.5)),
            _tinted(photo["grass"], (1.4, 1.25, 0.7)),
            _tinted(photo["gravel"], (1.1, 1.05, 0.95)),
        ]

    def scene(self, classes: list[int], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """RGB pixels with up to two objects, and a mask that holds 1 + the class, or 0."""
        image = _random_crop(self._walls[rng.integers(len(self._walls))], rng)
        horizon = int(HEIGHT * rng.uniform(0.35, 0.65))
        image[horizon:] = _random_crop(self._floors[rng.integers(len(self._floors))], rng)[horizon:]
        mask = np.zeros((HEIGHT, WIDTH), np.uint8)

        def scatter(cutouts: list[np.ndarray], fewest: int, areas: tuple[float, float]) -> None:
            for index in rng.integers(len(cutouts), size=fewest + rng.integers(3)):
                area = rng.uniform(*areas)
                mask[_paste(image, cutouts[index], area, 60, rng.random(2), rng)] = 0

        scatter(self._distractors, 2, (0.02, 0.08))
        decoys = [decoy for index, decoy in enumerate(self._decoys) if index not in classes]
        scatter(decoys, 0, (0.04, 0.1))
        for side, index in enumerate(classes):
            place, area = rng.random(2), rng.uniform(0.15, 0.33)
            if len(classes) > 1:
                place[0], area = side, rng.uniform(0.14, 0.18)
            if rng.random() < _SHARE_OF_SMALL_OBJECTS:
                area = rng.uniform(0.04, 0.09)
            mask[_paste(image, self._objects[index], area, 35, place, rng)] = index + 1
        scatter(self._distractors, 0, (0.015, 0.04))
        return _with_camera_effects(image, rng), mask


def _tinted(image: np.ndarray, gains: tuple[float, float, float]) -> np.ndarray:
    return cv2.transform(image, np.diag(gains))


def _cut(image: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    left, top, width, height = cv2.boundingRect(alpha)
    return np.dstack([image, alpha])[top : top + height, left : left + width]


def _card(image: np.ndarray) -> np.ndarray:
    return _cut(image, np.full(image.shape[:2], 255, np.uint8))


def _ovals(image: np.ndarray, *ovals: tuple[int, int, int, int]) -> np.ndarray:
    alpha = np.zeros(image.shape[:2], np.uint8)
    for x, y, half_width, half_height in ovals:
        cv2.ellipse(alpha, (x, y), (half_width, half_height), 0, 0, 360, (255,), cv2.FILLED)
    return _cut(image, alpha)


def _cat(photo: np.ndarray) -> np.ndarray:
    """The photograph ends at the forehead, so mirrored fur and two drawn ears complete the head."""
    fur = cv2.copyMakeBorder(photo, 110, 0, 0, 0, cv2.BORDER_REFLECT)
    alpha, hollow = np.zeros((2, *fur.shape[:2]), np.uint8)
    cv2.ellipse(alpha, (215, 245), (160, 160), 0, 0, 360, (255,), cv2.FILLED)
    for ear in np.array([[(58, 215), (66, 20), (205, 100)], [(372, 215), (366, 26), (240, 98)]]):
        cv2.fillConvexPoly(alpha, ear, (255,))
        cv2.fillConvexPoly(
            hollow, (0.55 * ear + 0.45 * (ear.mean(0) - (0, 20))).astype(int), (150,)
        )
    shade = cv2.blur(hollow, (17, 17))[..., None] / 255
    return _cut((fur * (1 - shade) + shade * (95, 50, 45)).astype(np.uint8), alpha)


def _zebra(silhouette: np.ndarray) -> np.ndarray:
    """The horse's silhouette, with stripes that fan out from below its belly."""
    alpha = cv2.dilate(255 - silhouette[..., 0], np.ones((5, 5), np.uint8))
    y, x = np.indices(alpha.shape)
    wave = np.sin(34 * np.arctan2(x - 175, 275 - y) + 1.3 * np.sin(y / 17) + np.sin(x / 23))
    depth = cv2.distanceTransform(alpha, cv2.DIST_L2, 3)
    coat = (130 + 105 * np.tanh(3 * wave)) * np.minimum(1, 0.55 + depth / 30)
    return _cut(np.dstack([coat, 0.97 * coat, 0.9 * coat]).astype(np.uint8), alpha)


def _random_crop(backdrop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    zoom = rng.uniform(0.6, 1) * min(backdrop.shape[0] / HEIGHT, backdrop.shape[1] / WIDTH, 2)
    height, width = int(HEIGHT * zoom), int(WIDTH * zoom)
    top, left = rng.integers(np.array(backdrop.shape[:2]) - (height, width) + 1)
    crop = backdrop[top : top + height, left : left + width]
    return cv2.resize(crop, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA).astype(np.float32)


def _paste(
    image: np.ndarray,
    cutout: np.ndarray,
    area: float,
    most_degrees: float,
    place: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Paste with a shadow, to fill `area` of the image, and return the pixels covered."""
    scale = np.sqrt(area * HEIGHT * WIDTH / np.count_nonzero(cutout[..., 3]))
    scale, stretch = min(scale, 0.95 * HEIGHT / len(cutout)), rng.uniform(0.88, 1.14)
    small = cv2.resize(cutout, None, None, scale * stretch, scale / stretch, cv2.INTER_AREA)
    small = cv2.flip(small, 1) if rng.random() < 0.5 else small
    size = np.array(small.shape[1::-1])
    turn = cv2.getRotationMatrix2D(tuple(size / 2), rng.uniform(-1, 1) * most_degrees, 1)
    turn[:, 2] += place * ((WIDTH, HEIGHT) - size)
    layer = cv2.warpAffine(small, turn, (WIDTH, HEIGHT))
    left, top, width, height = cv2.boundingRect(layer[..., 3].copy())
    near = np.s_[max(top - 8, 0) : top + height + 8, max(left - 8, 0) : left + width + 8]
    alpha = cv2.blur(layer[near][..., 3:].astype(np.float32) / 255, (2, 2))[..., None]
    image[near] *= 1 - 0.5 * cv2.blur(alpha, (9, 9), anchor=(6, 7))[..., None]
    image[near] += alpha * (layer[near][..., :3] * np.float32(rng.uniform(0.8, 1.15)) - image[near])
    return layer[..., 3] > 127


def _with_camera_effects(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add uneven, coloured light and the blur of a lens."""
    light = rng.uniform(0.8, 1.25, (2, 2, 1)) * rng.uniform(0.93, 1.07, 3)
    image = image * cv2.resize(light.astype(np.float32), (WIDTH, HEIGHT))
    return cv2.convertScaleAbs(cv2.GaussianBlur(image, (5, 5), rng.uniform(0.2, 0.8)))
