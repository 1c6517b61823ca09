"""The peer of `train` and `predict`: DINOv2's class token and a logistic regression.

python benchmarks/class_token.py DATA

DATA has train/, val/ and test/, each with a folder per class. Images are squeezed to 224 px rather
than cropped, so that the peer sees all of each one. Like `train`, it chooses C on val.
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from transformers import AutoModel

MEAN, DEVIATION = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
network = AutoModel.from_pretrained("facebook/dinov2-small").eval()


def described(split: str) -> tuple[np.ndarray, np.ndarray]:
    files, tokens = sorted(Path(sys.argv[1], split).glob("*/*")), []
    for start in range(0, len(files), 8):
        images = [Image.open(f).convert("RGB").resize((224, 224)) for f in files[start : start + 8]]
        pixels = (np.array(images, np.float32) / 255 - MEAN) / DEVIATION
        with torch.inference_mode():
            tokens.append(network(torch.from_numpy(pixels).permute(0, 3, 1, 2)).pooler_output)
    return torch.cat(tokens).numpy(), np.array([file.parent.name for file in files])


train, val, test = map(described, ("train", "val", "test"))
models = [LogisticRegression(C=C, max_iter=1000) for C in (1, 0.1, 0.01, 10)]
best = max(models, key=lambda model: model.fit(*train).score(*val))
best.fit(*map(np.concatenate, zip(train, val, strict=True)))
errors = (best.predict(test[0]) != test[1]).sum()
print(f"C={best.C}: {errors} errors in {len(test[1])}, {time.process_time():.0f} CPU seconds")
