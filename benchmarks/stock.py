"""The `paper` experiment with stock parts: OpenCV, scikit-learn, LIBLINEAR and PyMaxflow.

It is the peer of our pipeline and of our solvers. It has the same features, grids and rounds, and
the savings that a careful user of these libraries would find: keypoints with an octave, one matrix
product to assign words or to score all regions, sparse matrices, the loosest tolerance that costs
under 0.5% of the objective, and no graph cut for an image that cannot violate its margin.

It does not centre the features as we do, which changes only how the bias is regularised. Centring
saves LIBLINEAR a third of its epochs, but it makes the rows dense, and training three times slower.
Without centring, our smaller `intercept_scaling` gains no time and ends at a higher objective.

    python benchmarks/stock.py LISTING CORES

LISTING is a joblib file of the images' paths, labels and splits, as `pipeline.py` writes it.
"""

import sys
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import maxflow
import numpy as np
from joblib import Parallel, delayed, load
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.metrics import average_precision_score
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from regionsvm.parts import grid_points
from regionsvm.process import use_one_core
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
    whole: np.ndarray  # (n, WORDS)
    weights: np.ndarray  # (n, 40), of the edges

    def take(self, rows: np.ndarray) -> Images:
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


def encode_some(paths: list[Path], words: np.ndarray, seed: int) -> Images:
    use_one_core()  # This also tunes the allocator, as for our jobs.
    regions, whole, weights, random = [], [], [], np.random.default_rng(seed)
    halves, tiles = np.square(words).sum(axis=1) / 2, np.arange(60) // 12
    first_bins = ((5 * tiles[:, None] + tiles)[..., None] * 3 + np.arange(3)) * 12
    for path in paths:
        image = cv2.imread(str(path))
        descriptors, cells = describe(image, random)
        nearest = (descriptors @ words.T - halves).argmax(axis=1)  # KMeans.predict is slower.
        places, counts = np.unique(cells * WORDS + nearest, return_counts=True)
        offsets = np.searchsorted(places, WORDS * np.arange(CELLS + 1))
        layout = np.sqrt(counts / len(cells)), places % WORDS, offsets
        regions.append(sparse.csr_matrix(layout, (CELLS, WORDS)))
        whole.append(np.sqrt(np.bincount(nearest, None, WORDS) / len(cells)))
        luv = cv2.cvtColor(cv2.resize(image, (60, 60)), cv2.COLOR_BGR2Luv)
        bins = first_bins + luv.astype(int) * 12 // 256
        colours = np.bincount(bins.ravel(), None, CELLS * 36).reshape(CELLS, -1)
        distances = np.linalg.norm(colours[EDGES[:, 0]] - colours[EDGES[:, 1]], axis=1) / 144
        weights.append(1 / (1 + distances))
    return Images(sparse.vstack(regions, "csr"), np.array(whole), np.array(weights))


def encode(paths: list[Path], training: list[Path], cores: int) -> Images:
    def draw(number: int, path: Path) -> np.ndarray:
        return describe(cv2.imread(str(path)), np.random.default_rng([1, number]))[0][:each]

    sampled = training[: PAPER.vocabulary.images]
    each = -(-PAPER.vocabulary.descriptors // len(sampled))
    sample = Parallel(cores, prefer="threads")(delayed(draw)(*job) for job in enumerate(sampled))
    iterations = PAPER.coder["iterations"]
    codebook = KMeans(WORDS, init="random", n_init=1, max_iter=iterations, random_state=0)
    with threadpool_limits(cores):
        words = codebook.fit(np.vstack(sample)).cluster_centers_
    regions, whole, weights = zip(
        *Parallel(cores)(
            delayed(encode_some)(paths[start : start + 250], words, start)
            for start in range(0, len(paths), 250)
        ),
        strict=True,
    )
    return Images(sparse.vstack(regions, "csr"), np.vstack(whole), np.vstack(weights))


def liblinear(
    rows: Any, y: np.ndarray, C: float, intercept_scaling: float = 1, tol: float = 0.5
) -> LinearSVC:
    """The dual solver is the quicker one here."""
    svm = LinearSVC(C=C, dual=True, tol=tol, intercept_scaling=intercept_scaling, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        return svm.fit(rows, y)


def bow_svm(images: Images, y: np.ndarray, C: float) -> Any:
    svm = liblinear(images.whole, y, C)
    return lambda new: svm.decision_function(new.whole)


class MiSvm:
    def __init__(
        self, images: Images, y: np.ndarray, C: float, intercept_scaling: float, rounds: int
    ) -> None:
        labels, free = np.repeat(y, CELLS), np.repeat(y > 0, CELLS)
        for _ in range(rounds):
            self.svm = liblinear(images.regions, labels, C, intercept_scaling, tol=1)
            scores = self.svm.decision_function(images.regions[free]).reshape(-1, CELLS)
            positive = (scores > 0) | (scores == scores.max(axis=1, keepdims=True))
            labels[free] = np.where(positive, 1, -1).ravel()

    def __call__(self, images: Images) -> np.ndarray:
        return self.svm.decision_function(images.regions).reshape(-1, CELLS).max(axis=1)


class Rblsvm:
    """Section 3.2: EM around cutting planes, with the working set stacked for LIBLINEAR."""

    def __init__(
        self, images: Images, y: np.ndarray, C: float, pairwise: float | None = None
    ) -> None:
        self.cut_scale = 1 / images.weights.sum(axis=1).mean()
        baseline = liblinear(images.whole, y, C)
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
                svm = liblinear(rows if pairwise is None else rows[:, :-1], labels, C)
                self.states, self.bias = svm.coef_[0, : 2 * WORDS].reshape(2, -1), svm.intercept_[0]
                learned = min(svm.coef_[0, -1], 0) * (pairwise is None)
                self.pairwise = (pairwise or 0) + learned * self.cut_scale
                known = working @ np.append(self.states, self.pairwise / self.cut_scale) + self.bias
                best_known = np.full(len(negatives.weights), -1.0)
                np.maximum.at(best_known, owners, known)
                scores, states = infer(negatives, self.states, self.pairwise, self.bias, floor=-1)
                loss = C * np.square(np.maximum(1 + scores, 0)).sum()
                violated, active = np.flatnonzero(scores > best_known + 0.02), known > INACTIVE
                new = self.phi(negatives.take(violated), states[violated])
                working = sparse.vstack([working[active], new], "csr")
                owners = np.append(owners[active], violated)
            scores, states = infer(positives, self.states, self.pairwise, self.bias)
            fixed = self.phi(positives, states)
            loss += C * np.square(np.maximum(1 - scores, 0)).sum()
            squares = np.square(self.states).sum() + self.bias**2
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

    def __call__(self, images: Images) -> np.ndarray:
        return infer(images, self.states, self.pairwise, self.bias)[0]


def infer(
    images: Images, weights: np.ndarray, pairwise: float, bias: float, floor: float = -np.inf
) -> tuple[np.ndarray, np.ndarray]:
    """Scores and best states. An image that cannot score above `floor` gets no graph cut."""
    unary = (images.regions @ weights.T).reshape(-1, CELLS, 2)
    states = unary[..., 1] > unary[..., 0]
    if pairwise:
        for m in np.flatnonzero(unary.max(axis=2).sum(axis=1) + bias > floor):
            graph, capacities = maxflow.Graph[float](), -pairwise * images.weights[m]
            nodes = graph.add_nodes(CELLS)
            graph.add_edges(*EDGES.T, capacities, capacities)
            graph.add_grid_tedges(nodes, -unary[m, :, 1], -unary[m, :, 0])
            graph.maxflow()
            states[m] = graph.get_grid_segments(nodes)
    cuts = (images.weights * (states[:, EDGES[:, 0]] != states[:, EDGES[:, 1]])).sum(axis=1)
    scores = np.where(states, unary[..., 1], unary[..., 0]).sum(axis=1)
    return scores + pairwise * cuts + bias, states


MODELS = {"linear_svm": bow_svm, "instance_svm": MiSvm, "latent_svm": Rblsvm}


def points_of(name: str) -> list[dict[str, Any]]:
    """The grid of one of `paper`'s models, with the settings that its points share."""
    settings = PAPER.models[name]
    names = ("intercept_scaling", "rounds") if settings["kind"] == "instance_svm" else ()
    fixed = {name: settings[name] for name in names}
    return [fixed | point for point in grid_points(settings["grid"])]


def precisions(
    model: Any, points: list[dict[str, Any]], fit: Images, y: Any, held: Images, truth: Any
) -> list[float]:
    fit = fit.take(np.flatnonzero(y))
    scores = [model(fit, y[y != 0], **point)(held)[truth != 0] for point in points]
    return [100 * average_precision_score(truth[truth != 0], found) for found in scores]


def main(listing: str, cores: int) -> None:
    paths, labels, splits = load(listing)
    train, val, test = (np.flatnonzero(splits == split) for split in ("train", "val", "test"))
    images = encode(paths, [paths[row] for row in train], cores)

    def mean_aps(model: Any, points: list[dict[str, Any]], fit: Any, held: Any) -> np.ndarray:
        fit_images, held_images = images.take(fit), images.take(held)
        jobs = (
            delayed(precisions)(model, points, fit_images, y[fit], held_images, y[held])
            for y in labels.T
        )
        return np.mean(Parallel(cores)(jobs), axis=0)

    for name, settings in PAPER.models.items():
        model, points = MODELS[settings["kind"]], points_of(name)
        best = points[mean_aps(model, points, train, val).argmax()]
        print(name, *mean_aps(model, [best], np.append(train, val), test), flush=True)


if __name__ == "__main__":
    import stock  # so that joblib's workers can import what they are sent

    stock.main(sys.argv[1], int(sys.argv[2]))
