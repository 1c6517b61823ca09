"""The synthetic demo, written as a VOC tree with boxes and masks."""

from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
from PIL import Image

from regionsvm.data.demo_scenes import CLASSES, Studio
from regionsvm.data.truth import MASK_NAMES, MASKS
from regionsvm.files import atomic

SPLIT_SIZES = {"train": 70, "val": 70, "test": 100}
_TWO_OBJECTS = 0.2
_PALETTE = bytes.fromhex("000000 e69f00 56b4e9 d55e00 009e73")


def write_demo(tree: Path) -> None:
    studio, rng = Studio(), np.random.default_rng(2007)
    with atomic(tree) as root:
        for folder in ("JPEGImages", "Annotations", "ImageSets/Main", MASKS):
            (root / folder).mkdir(parents=True)
        (root / MASK_NAMES).write_text("\n".join(["background", *CLASSES, ""]))
        for split, size in SPLIT_SIZES.items():
            contents = {}
            for number in range(size):
                name = f"{split}{number:03}"
                contents[name] = _classes(number, rng)
                _write_image(root, name, *studio.scene(contents[name], rng))
            for index, label in enumerate(CLASSES):
                lines = [f"{name} {1 if index in its else -1}\n" for name, its in contents.items()]
                (root / "ImageSets" / "Main" / f"{label}_{split}.txt").write_text("".join(lines))


def _classes(number: int, rng: np.random.Generator) -> list[int]:
    """Each class in turn, sometimes with a second one, and then clutter alone."""
    if (first := number % (len(CLASSES) + 1)) == len(CLASSES):
        return []
    if rng.random() >= _TWO_OBJECTS:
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
