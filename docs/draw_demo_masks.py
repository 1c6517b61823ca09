"""Draw the README's picture, after `regionsvm benchmark demo --run dinov2`.

python docs/draw_demo_masks.py results/demo docs/demo_masks.png
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

from regionsvm import Classifier
from regionsvm.figures.overlay import highlight

folder, output = map(Path, sys.argv[1:])
classifier, columns = Classifier(folder / "dinov2" / "model.npz"), []
files = sorted(folder.glob("work/demo/*/JPEGImages/test*.jpg"))
results = classifier.predict_batch(files)
truths = [np.array(Image.open(f.parents[1] / "SegmentationClass" / f"{f.stem}.png")) for f in files]
for label in range(1, 1 + len(classifier.classes)):
    cases = []
    for result, truth in zip(results, truths, strict=True):
        painted, true = result.labels() == label, truth == label
        if true.any():
            iou = (painted & true).sum() / (painted | true).sum()
            cases.append(
                (
                    iou,
                    np.pad(
                        highlight(result.image, painted),
                        [(2, 2), (2, 2), (0, 0)],
                        constant_values=255,
                    ),
                )
            )
    cases.sort(key=lambda case: case[0])
    columns.append(np.vstack([cases[len(cases) // 2][1], cases[0][1]]))  # the median and the worst
Image.fromarray(np.hstack(columns)).save(output, optimize=True)
