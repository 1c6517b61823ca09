"""Our learners beside torchmil's attention model (ABMIL), each tuned inside the training bags.

Both sides meet the same outer and inner folds. Their times cover scaling, tuning, fitting and
predicting. The candidates and the network were compared on other shuffles than those scored here.
"""

import copy
import importlib.util
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import Comparison, Options, Timing, isolated, timed
from scipy.special import ndtri
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from regionsvm import Bags, InstanceTransformer, TopKSVM, WitnessSVM

FOLDS, INNER_FOLDS, REPEATS = 10, 3, 3
EPOCHS, BATCH = 40, 16
# On slides the loss stays flat for several epochs, and more weight decay prolongs that.
PATIENCE, DECAY, SLIDE_DECAY = 10, 5e-3, 1e-5
ALL = 100_000  # With this `top`, a bag scores the mean of its instances.
TARGET = 10


def on_folds(name: str, bags: Bags, y: np.ndarray, small: bool) -> Comparison:
    y = (y == np.unique(y)[-1]).astype(int)
    count, repeats = (2, 1) if small else (FOLDS, REPEATS)
    splits = [split for seed in range(repeats) for split in folds(y, count, seed)]
    sides = partial(cross_validated, our_choice), partial(cross_validated, their_choice)
    return compared(f"Tuned on inner folds, {name}", *sides, bags, y, splits)


def on_slides(options: Options) -> Comparison:
    shape = (16, 200, 8) if options.small else (160, 10_000, 768)
    write_slides(file := options.scratch / "slides.npy", shape)
    work = f"Tuned on held-out bags, {shape[0]} slides of {shape[1]:,} × {shape[2]}"
    return compared(work, our_slides, their_slides, file)


def compared(work: str, ours: Callable, theirs: Callable, *arguments: object) -> Comparison:
    peer = isolated(theirs, *arguments) if importlib.util.find_spec("torchmil") else None
    mine = isolated(ours, *arguments)
    return Comparison(work, "torchmil ABMIL", mine, peer, "accuracy", target=TARGET)


def folds(y: np.ndarray, count: int, seed: int = 0) -> list[tuple[np.ndarray, np.ndarray]]:
    return list(StratifiedKFold(count, shuffle=True, random_state=seed).split(y, y))


def cross_validated(choice: Callable, bags: Bags, y: np.ndarray, splits: list) -> Timing:
    """`choice(train, y, test)` takes standardised bags, and gives the labels of `test`."""

    def right(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        scaled = InstanceTransformer(StandardScaler()).fit(bags[train]).transform(bags)
        return choice(scaled[train], y[train], scaled[test]) == y[test]

    right(*splits[0])  # loads libraries and compiled code
    return timed(lambda: 100 * np.concatenate([right(*split) for split in splits]).mean())


def our_choice(train: Bags, y: np.ndarray, test: Bags) -> np.ndarray:
    """A top-k SVM on the sum of a linear and an RBF kernel, with k and C chosen by loss."""
    width, landmarks = train.n_features, min(300, train.sizes.sum())
    linear = FunctionTransformer(lambda rows: rows / width**0.5)
    rbf = Nystroem(gamma=1 / width, n_components=landmarks, random_state=0)
    mapping = InstanceTransformer(make_union(linear, rbf)).fit(train)
    train, inner = mapping.transform(train), folds(y, INNER_FOLDS)

    def loss(model: TopKSVM) -> float:
        scores = np.empty(len(y))
        for fit, held in inner:
            scores[held] = model.fit(train[fit], y[fit]).decision_function(train[held])
        return np.square(np.maximum(1 - (2 * y - 1) * scores, 0)).sum()

    candidates = [
        TopKSVM(C, top=top, rounds=rounds) for C in (0.3, 1) for top, rounds in ((ALL, 1), (3, 4))
    ]
    return min(candidates, key=loss).fit(train, y).predict(mapping.transform(test))


def their_choice(train: Bags, y: np.ndarray, test: Bags) -> np.ndarray:
    accuracies = np.zeros(EPOCHS)
    for fit, held in folds(y, INNER_FOLDS):
        for epoch, network in enumerate(trained(train[fit], y[fit], BATCH)):
            accuracies[epoch] += np.mean((logits(network, train[held], BATCH) > 0) == y[held])
    best = np.flatnonzero(accuracies == accuracies.max())[-1]
    network = next(itertools.islice(trained(train, y, BATCH), best, None))
    return logits(network, test, BATCH) > 0


def write_slides(file: Path, shape: tuple[int, int, int]) -> None:
    """Patches of eight tissues in varying shares, with a stain for each slide and unit noise.

    In every second slide, 0.5% to 10% of the patches are shifted in one direction.
    """
    random, (_, size, width) = np.random.default_rng(0), shape
    noise = ndtri((np.arange(256) + 0.5) / 256).astype(np.float32)  # quicker than true normals
    tissues, tumour = random.normal(0, 0.5, (8, width)), random.normal(0, 0.25, width)
    for number, slide in enumerate(np.lib.format.open_memmap(file, "w+", np.float16, shape)):
        centres = np.float32(tissues + random.normal(0, 0.1, width))
        patches = centres[random.choice(8, size, p=random.dirichlet(np.ones(8)))]
        patches += noise[random.integers(0, 256, patches.shape, np.uint8)]
        count = int(number % 2 * size * 10 ** random.uniform(-2.3, -1))
        patches[random.choice(size, count, replace=False)] += tumour
        slide[:] = patches


def read_slides(file: Path) -> list[tuple[Bags, np.ndarray]]:
    """The bags to fit, to choose on and to test, with their labels. They stay on disk."""
    slides = np.asarray(np.load(file, mmap_mode="r"))
    count, size, width = slides.shape
    bags = Bags.from_rows(slides.reshape(-1, width), size * np.arange(count + 1))
    parts = np.split(np.arange(count), [3 * count // 8, count // 2])
    return [(bags[part], part % 2) for part in parts]


def our_slides(file: Path) -> Timing:
    fit, held, test = read_slides(file)
    candidates = [TopKSVM(), TopKSVM(top=30), WitnessSVM(), TopKSVM(top=ALL, rounds=1)]

    def accuracy() -> float:
        return 100 * max(candidates, key=lambda model: model.fit(*fit).score(*held)).score(*test)

    return timed(accuracy, repeats=2)  # The first also loads the compiled code.


def their_slides(file: Path) -> Timing:
    fit, (held, held_y), (test, test_y) = read_slides(file)

    def accuracy() -> float:
        losses = []
        for network in trained(*fit, 1, SLIDE_DECAY):
            losses.append(np.logaddexp(0, (1 - 2 * held_y) * logits(network, held, 1)).mean())
            if losses[-1] == min(losses):
                best = copy.deepcopy(network)
            if len(losses) - np.argmin(losses) > PATIENCE or losses[-1] < 0.1:
                break
        return 100 * np.mean((logits(best, test, 1) > 0) == test_y)

    next(trained(held[:2], held_y[:2], 1))  # loads the libraries
    return timed(accuracy)


def trained(bags: Bags, y: np.ndarray, batch: int, decay: float = DECAY) -> Iterator[Any]:
    """The network after each epoch. Three hidden layers, as Ilse has, were slower and no better."""
    import torch
    from torch import nn
    from torchmil.models import ABMIL

    torch.manual_seed(0)
    hidden = nn.Sequential(nn.Linear(bags.n_features, 128), nn.ReLU(), nn.Dropout(0.5))
    network = ABMIL((bags.n_features,), att_dim=64, feat_ext=hidden)
    optimiser = torch.optim.Adam(network.parameters(), 1e-3, weight_decay=decay, fused=True)
    for _ in range(EPOCHS):
        network.train()
        for chosen in map(np.asarray, torch.randperm(len(y)).split(batch)):
            optimiser.zero_grad()
            _, losses = network.compute_loss(torch.tensor(y[chosen]), *padded(bags[chosen]))
            sum(losses.values()).backward()
            optimiser.step()
        yield network.eval()


def logits(network: Any, bags: Bags, batch: int) -> np.ndarray:
    import torch

    with torch.no_grad():
        starts = range(0, len(bags), batch)
        return np.concatenate([network(*padded(bags[start : start + batch])) for start in starts])


def padded(bags: Bags) -> tuple[Any, Any]:
    """The bags as one tensor, and the mask of their true instances."""
    import torch

    tensors = [torch.tensor(bag, dtype=torch.float32) for bag in bags]
    mask = torch.tensor(np.arange(bags.sizes.max()) < bags.sizes[:, None])
    if len(tensors) == 1:
        return tensors[0][None], mask
    return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True), mask
