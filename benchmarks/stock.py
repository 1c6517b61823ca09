"""The `paper` experiment with stock parts: OpenCV, scikit-learn, LIBLINEAR and PyMaxflow.

It is the peer of our pipeline and of our solvers. It takes the same settings, and the savings that
a careful user of these libraries would find: keypoints with an octave, sparse matrices, one product
for all regions' scores, and no graph cut for an image that cannot violate its margin.

    python benchmarks/stock.py DATA SCRATCH CORES
"""

import sys
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import maxflow
import numpy as np
from joblib import Parallel, delayed
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.metrics import average_precision_score
from sklearn.svm import LinearSVC

from regionsvm.data.prepare import locate, prepare
from regionsvm.parts import grid_points
from regionsvm.regions.geometry import Grid
from regionsvm.settings import resolve
from regionsvm.stages.run import workflow_folder

PAPER = resolve(workflow_folder() / "config.yaml", {}).experiments["paper"]
CELLS, WORDS, TOL = 25, PAPER.coder["size"], 0.01
# More rounds, or less pruning, took two to three times as long and ended at no lower objective.
CUTTING_ROUNDS, INACTIVE = 2, -1.2
EDGES = Grid().divide(np.zeros(0)).neighbours()


class Images(NamedTuple):
    regions: Any  # (25 n, WORDS) CSR
    whole: Any  # (n, WORDS) CSR
    weights: np.ndarray  # (n, 40), of the edges

    def take(self, rows: np.ndarray) -> "Images":
        cells = (rows[:, None] * CELLS + np.arange(CELLS)).ravel()
        return Images(self.regions[cells], self.whole[rows], self.weights[rows])


def describe(image: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """SIFT at random places and scales, and the cell of each."""
    count, low, high = (PAPER.descriptor[name] for name in ("patches", "smallest", "largest"))
    shape = np.array(image.shape[1::-1])
    widths = np.exp(random.uniform(np.log(low), np.log(high), count))
    points = widths[:, None] / 2 + random.random((count, 2)) * (shape - widths[:, None])
    keypoints = [
        cv2.KeyPoint(x, y, width / 6, 0, 0, int(width >= 24))
        for (x, y), width in zip(points.tolist(), widths.tolist(), strict=True)
    ]
    _, descriptors = cv2.SIFT.create(sigma=PAPER.descriptor["blur"]).compute(image, keypoints)
    return descriptors, (5 * points / shape).astype(int).clip(0, 4) @ [1, 5]


def encode_some(paths: list[Path], codebook: KMeans, seed: int) -> Images:
    cv2.setNumThreads(1)
    regions, whole, weights, random = [], [], [], np.random.default_rng(seed)
    for path in paths:
        image = cv2.imread(str(path))
        descriptors, cells = describe(image, random)
        counts = np.zeros((CELLS, WORDS))
        np.add.at(counts, (cells, codebook.predict(descriptors)), 1)
        regions.append(sparse.csr_matrix(np.sqrt(counts / counts.sum())))
        whole.append(sparse.csr_matrix(np.sqrt(counts.sum(axis=0) / counts.sum())))
        luv = cv2.cvtColor(cv2.resize(image, (60, 60)), cv2.COLOR_BGR2Luv)
        tiles = [tile for band in np.vsplit(luv, 5) for tile in np.hsplit(band, 5)]
        colours = np.array(
            [[cv2.calcHist([tile], [c], None, [12], [0, 256]) for c in range(3)] for tile in tiles]
        ).reshape(CELLS, -1)
        distances = np.linalg.norm(colours[EDGES[:, 0]] - colours[EDGES[:, 1]], axis=1) / 144
        weights.append(1 / (1 + distances))
    return Images(sparse.vstack(regions, "csr"), sparse.vstack(whole, "csr"), np.array(weights))


def encode(paths: list[Path], training: list[Path], cores: int) -> Images:
    random, sampled = np.random.default_rng(0), training[: PAPER.vocabulary.images]
    each = -(-PAPER.vocabulary.descriptors // len(sampled))
    sample = np.vstack([describe(cv2.imread(str(path)), random)[0][:each] for path in sampled])
    iterations = PAPER.coder["iterations"]
    codebook = KMeans(WORDS, init="random", n_init=1, max_iter=iterations, random_state=0)
    codebook.fit(sample)
    regions, whole, weights = zip(
        *Parallel(cores)(
            delayed(encode_some)(paths[start : start + 250], codebook, start)
            for start in range(0, len(paths), 250)
        ),
        strict=True,
    )
    return Images(sparse.vstack(regions, "csr"), sparse.vstack(whole, "csr"), np.vstack(weights))


def liblinear(rows: Any, y: np.ndarray, C: float, intercept_scaling: float) -> LinearSVC:
    """The dual solver at LIBLINEAR's own default tolerance is the quickest here."""
    svm = LinearSVC(C=C, dual=True, tol=0.1, intercept_scaling=intercept_scaling, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        return svm.fit(rows, y)


def bow_svm(images: Images, y: np.ndarray, C: float, intercept_scaling: float = 1) -> Any:
    svm = liblinear(images.whole, y, C, intercept_scaling)
    return lambda new: svm.decision_function(new.whole)


class MiSvm:
    def __init__(
        self, images: Images, y: np.ndarray, C: float, intercept_scaling: float, rounds: int
    ) -> None:
        labels, free = np.repeat(y, CELLS), np.repeat(y > 0, CELLS)
        for _ in range(rounds):
            self.svm, self.labels = liblinear(images.regions, labels, C, intercept_scaling), labels
            scores = self.svm.decision_function(images.regions[free]).reshape(-1, CELLS)
            positive = (scores > 0) | (scores == scores.max(axis=1, keepdims=True))
            labels = labels.copy()
            labels[free] = np.where(positive, 1, -1).ravel()

    def __call__(self, images: Images) -> np.ndarray:
        return self.svm.decision_function(images.regions).reshape(-1, CELLS).max(axis=1)


class Rblsvm:
    """Section 3.2: EM around cutting planes, with the working set stacked for LIBLINEAR."""

    def __init__(
        self,
        images: Images,
        y: np.ndarray,
        C: float,
        intercept_scaling: float = 1,
        pairwise: float | None = None,
    ) -> None:
        self.cut_scale = 1 / images.weights.sum(axis=1).mean()
        baseline = liblinear(images.whole, y, C, intercept_scaling)
        start = images.regions @ baseline.coef_[0] + baseline.intercept_ / CELLS > 0
        positives, negatives = (images.take(np.flatnonzero(y == sign)) for sign in (1, -1))
        start = start.reshape(-1, CELLS)
        fixed, working = self.phi(positives, start[y > 0]), self.phi(negatives, start[y < 0])
        owners, self.objective = np.arange(working.shape[0]), np.inf
        for _ in range(100):
            for _ in range(CUTTING_ROUNDS):
                labels = np.repeat([1, -1], [fixed.shape[0], working.shape[0]])
                rows = sparse.vstack([fixed, working], "csr")
                # LIBLINEAR cannot hold a weight fixed, so a given λ joins only in inference.
                svm = liblinear(
                    rows if pairwise is None else rows[:, :-1], labels, C, intercept_scaling
                )
                self.states, self.bias = svm.coef_[0, : 2 * WORDS].reshape(2, -1), svm.intercept_[0]
                learned = min(svm.coef_[0, -1], 0) * (pairwise is None)
                self.pairwise = (pairwise or 0) + learned * self.cut_scale
                known = working @ np.append(self.states, self.pairwise / self.cut_scale) + self.bias
                best_known = np.full(len(negatives.weights), -1.0)
                np.maximum.at(best_known, owners, known)
                scores, states = self.infer(negatives, floor=-1)
                loss = C * np.square(np.maximum(1 + scores, 0)).sum()
                violated, active = np.flatnonzero(scores > best_known + 0.02), known > INACTIVE
                new = self.phi(negatives.take(violated), states[violated])
                working = sparse.vstack([working[active], new], "csr")
                owners = np.append(owners[active], violated)
            scores, states = self.infer(positives)
            fixed = self.phi(positives, states)
            loss += C * np.square(np.maximum(1 - scores, 0)).sum()
            squares = np.square(self.states).sum() + (self.bias / intercept_scaling) ** 2
            previous, self.objective = self.objective, (squares + learned**2) / 2 + loss
            if previous - self.objective < TOL * self.objective:
                break

    def phi(self, images: Images, states: np.ndarray) -> Any:
        count = states.size
        layout = np.arange(count), np.arange(0, count + 1, CELLS)
        sums = [
            sparse.csr_matrix((chosen.ravel() * 1.0, *layout), (len(states), count))
            @ images.regions
            for chosen in (~states, states)
        ]
        cuts = (images.weights * (states[:, EDGES[:, 0]] != states[:, EDGES[:, 1]])).sum(axis=1)
        return sparse.hstack([*sums, sparse.csr_matrix(cuts[:, None] * self.cut_scale)], "csr")

    def infer(self, images: Images, floor: float = -np.inf) -> tuple[np.ndarray, np.ndarray]:
        unary = (images.regions @ self.states.T).reshape(-1, CELLS, 2)
        states = unary[..., 1] > unary[..., 0]
        if self.pairwise:
            for m in np.flatnonzero(unary.max(axis=2).sum(axis=1) + self.bias > floor):
                graph, capacities = maxflow.Graph[float](), -self.pairwise * images.weights[m]
                nodes = graph.add_nodes(CELLS)
                graph.add_edges(*EDGES.T, capacities, capacities)
                graph.add_grid_tedges(nodes, -unary[m, :, 1], -unary[m, :, 0])
                graph.maxflow()
                states[m] = graph.get_grid_segments(nodes)
        cuts = (images.weights * (states[:, EDGES[:, 0]] != states[:, EDGES[:, 1]])).sum(axis=1)
        scores = np.where(states, unary[..., 1], unary[..., 0]).sum(axis=1)
        return scores + self.pairwise * cuts + self.bias, states

    def __call__(self, images: Images) -> np.ndarray:
        return self.infer(images)[0]


def precision(model: Any, point: dict, fit: Images, y: Any, held: Images, truth: Any) -> float:
    scores = model(fit.take(np.flatnonzero(y)), y[y != 0], **point)(held)
    return 100 * average_precision_score(truth[truth != 0], scores[truth != 0])


def main(data: str, scratch: str, cores: str) -> None:
    dataset = prepare(data, locate(data, Path(scratch)))
    paths = np.array([dataset.path(row) for row in range(len(dataset))])
    train, val, test = (np.flatnonzero(dataset.splits == s) for s in ("train", "val", "test"))
    images = encode(list(paths), list(paths[train]), int(cores))

    def mean_ap(model: Any, point: dict, fit: np.ndarray, held: np.ndarray) -> float:
        fit_images, held_images = images.take(fit), images.take(held)
        jobs = (
            delayed(precision)(model, point, fit_images, y[fit], held_images, y[held])
            for y in dataset.labels.T
        )
        return float(np.mean(Parallel(int(cores))(jobs)))

    models = {"linear_svm": bow_svm, "instance_svm": MiSvm, "latent_svm": Rblsvm}
    for name, settings in PAPER.models.items():
        model = models[settings["kind"]]
        fixed = {k: settings[k] for k in ("intercept_scaling", "rounds") if model is MiSvm}
        grid = [fixed | point for point in grid_points(settings["grid"])]
        best = max(grid, key=lambda point: mean_ap(model, point, train, val))
        print(name, mean_ap(model, best, np.append(train, val), test), flush=True)


if __name__ == "__main__":
    import stock  # so that joblib's workers can import what they are sent

    stock.main(*sys.argv[1:])
