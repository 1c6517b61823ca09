"""Describing and dividing one image, beside the library call that does the same."""

import importlib.util
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from harness import Comparison, Options, Timing, isolated, timed

from regionsvm.data.images import read_image
from regionsvm.features.dense_sift import DenseSift
from regionsvm.features.dinov2 import Dinov2
from regionsvm.features.fisher import Fisher
from regionsvm.features.words import nearest
from regionsvm.parts import build
from regionsvm.regions.geometry import Grid

Step = Callable[[np.ndarray], Any]


def comparisons(options: Options) -> Iterator[Comparison]:
    paths = options.paths(20)

    def compare(work: str, ours: Any, peer: str = "", theirs: Any = None, **more: Any) -> Any:
        side, few = more.pop("side", 500), more.pop("few", None)
        sides = [isolated(per_image, make, paths[:few], side) for make in (ours, theirs) if make]
        return Comparison(work, peer, *sides, **more)

    dense = partial(part, "descriptor", kind="dense_sift", root=False)
    yield compare("8,000 dense SIFT", dense, "cv2.SIFT.compute", opencv_sift, target=8)
    yield compare("The same, 1,500 px", dense, "cv2.SIFT.compute", opencv_sift, side=1500)
    sift = partial(part, "descriptor", kind="sift")
    yield compare("1,000 SIFT", sift, "cv2.SIFT.compute", partial(opencv_sift, count=1000))
    yield compare("Assigning 8,000 words", words, "a float32 product, argmax", product)
    yield compare("Fisher vectors, 8,000 patches", fisher, "scikit-image", skimage_fisher, few=5)
    cuts = partial(part, "regions", kind="normalised_cuts")
    yield compare("Normalised cuts", cuts, "scikit-image", skimage_cuts, few=3)
    if options.small:
        return
    for kind in ("superpixels", "objectness"):
        yield compare(kind.capitalize(), partial(part, "regions", kind=kind))
    for kind in ("surf", "kaze"):
        yield compare(f"1,000 {kind.upper()}", partial(part, "descriptor", kind=kind))
    if importlib.util.find_spec("transformers"):
        for precision, target in (("int8", 2), ("float32", 1)):
            work, ours = f"DINOv2, 400 tokens, {precision}", partial(dinov2, precision=precision)
            yield compare(work, ours, "transformers, float32", stock_dinov2, target=target)


def per_image(make: Callable[[np.ndarray], Step], paths: list[Path], side: int) -> Timing:
    """`make` takes an example image, and sets up the step that is timed."""
    images = [read_image(path) for path in paths]
    images = [cv2.resize(image, None, fx=side / 500, fy=side / 500) for image in images]
    step = make(images[0])
    step(images[0])

    def work() -> None:
        for image in images:
            step(image)

    total = timed(work, repeats=3)
    return replace(total, seconds=total.seconds / len(images))


def part(role: str, example: np.ndarray, **spec: Any) -> Step:
    built = build(role, spec, 0)
    return built.divide if role == "regions" else built.describe


def opencv_sift(example: np.ndarray, count: int = 8000) -> Step:
    """As many patches, in the same sizes and proportions, each read from its own octave."""
    random = np.random.default_rng(0)
    widths = 16 * 2 ** (random.choice(4, count, p=np.array([8, 4, 2, 1]) / 15) / 2)
    places = random.uniform(0.05, 0.95, (count, 2)) * min(example.shape[:2])
    keypoints = [
        cv2.KeyPoint(x, y, width / 6, 0, 0, int(width >= 24))
        for (x, y), width in zip(places.tolist(), widths.tolist(), strict=True)
    ]
    return lambda image: cv2.SIFT.create(sigma=0.7).compute(image, keypoints)


def _descriptors() -> np.ndarray:
    return np.random.default_rng(0).integers(0, 100, (8000, 128)).astype(np.float32)


def words(example: np.ndarray) -> Step:
    points = _descriptors()
    return lambda _: nearest(points, {"words": points[:1000]})


def product(example: np.ndarray) -> Step:
    """In blocks that stay in the cache, and with ½‖w‖² as one more coordinate."""
    points = np.column_stack([_descriptors(), np.ones(8000, np.float32)])
    targets = points[:1000].T.copy()
    targets[-1] = -np.square(targets[:-1]).sum(axis=0) / 2
    return lambda _: [(block @ targets).argmax(axis=1) for block in np.split(points, 16)]


def fisher(example: np.ndarray) -> Step:
    """We give 25 regions' vectors and the image's; the peer gives only the image's."""
    patches, coder = DenseSift().describe(example), Fisher(64, 64, position=False)
    vocabulary, grid = coder.fit(patches), Grid().divide(example)
    return lambda _: coder.pool(vocabulary, patches, grid)


def skimage_fisher(example: np.ndarray) -> Step:
    from skimage.feature import fisher_vector, learn_gmm
    from sklearn.decomposition import PCA

    descriptors = DenseSift().describe(example).descriptors / 512
    pca = PCA(64, random_state=0).fit(descriptors)
    settings = {"covariance_type": "diag", "reg_covar": 1e-4, "random_state": 0}
    mixture = learn_gmm(pca.transform(descriptors), n_modes=64, gm_args=settings)
    return lambda _: fisher_vector(pca.transform(descriptors), mixture)


def skimage_cuts(example: np.ndarray) -> Step:
    """On a picture as small as ours, and as many superpixels."""
    from skimage import graph, segmentation

    def cut(image: np.ndarray) -> np.ndarray:
        small = cv2.resize(image, (160, 120), interpolation=cv2.INTER_AREA)
        labels = segmentation.slic(small, 160, compactness=30)
        return graph.cut_normalized(labels, graph.rag_mean_color(small, labels, mode="similarity"))

    return cut


def dinov2(example: np.ndarray, precision: str) -> Step:
    return Dinov2(precision=precision).describe


def stock_dinov2(example: np.ndarray) -> Step:
    import torch
    from transformers import AutoModel, logging

    logging.disable_progress_bar()
    network = AutoModel.from_pretrained("facebook/dinov2-small").eval()

    @torch.inference_mode()
    def tokens(image: np.ndarray) -> Any:
        pixels = torch.from_numpy(cv2.resize(image, (280, 280))).permute(2, 0, 1)[None]
        return network(pixels / 255).last_hidden_state

    return tokens
