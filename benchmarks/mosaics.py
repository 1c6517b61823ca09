"""Make large photographs with one small defect, from the magnetic tiles of Huang, Qiu and Yuan.

python benchmarks/mosaics.py TILES DEST

TILES has train/, val/ and test/, each with the folders crack/ and other/. A mosaic holds 36 tiles
of one split, so no tile is shared between splits. In every second mosaic, one tile is cracked.
DEST-truth marks that tile.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

COUNTS = {"train": 110, "val": 30, "test": 60}
ACROSS, WIDTH, HEIGHT = 6, 400, 300


def main(tiles: Path, destination: Path) -> None:
    random = np.random.default_rng(0)
    for split, count in COUNTS.items():
        sound, cracked = (sorted((tiles / split / name).iterdir()) for name in ("other", "crack"))
        for number in range(count):
            files = [sound[n] for n in random.choice(len(sound), ACROSS**2, replace=False)]
            mosaic, truth = (Image.new("L", (ACROSS * WIDTH, ACROSS * HEIGHT)) for _ in range(2))
            odd_one = random.integers(len(files)) if number % 2 else None
            for place, file in enumerate(files):
                left, top = WIDTH * (place % ACROSS), HEIGHT * (place // ACROSS)
                if place == odd_one:
                    file = cracked[number // 2 % len(cracked)]
                    truth.paste(1, (left, top, left + WIDTH, top + HEIGHT))
                mosaic.paste(Image.open(file).convert("L").resize((WIDTH, HEIGHT)), (left, top))
            name = Path(split, "crack" if number % 2 else "other", f"{number:03}")
            outputs = {
                f"{destination}/{name}.jpg": mosaic,
                f"{destination}-truth/{name}.png": truth,
            }
            for path, picture in outputs.items():
                Path(path).parent.mkdir(parents=True, exist_ok=True)
                picture.save(path, quality=92)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
