"""Linear scorers of tokens: one learned from images' labels, and one from tokens' labels."""

from collections.abc import Callable

import numpy as np

Grids = Callable[[int], np.ndarray]  # an image's standardised tokens, (rows, columns, d)

_IMAGES_PER_STEP = 32
_TOKENS_PER_STEP = 512
_CLASSES_AT_ONCE = 32
_POOLED_SHARES = np.array([0.005, 0.025, 0.1])  # of an image's tokens, since objects vary in size
_POSITIVE_WEIGHT = 4


def learn_seeds(
    grid_of: Grids, present: np.ndarray, sample: np.ndarray, border: float, rng: np.random.Generator
) -> np.ndarray:
    """Weights (n_classes, d) under which a class's images have high tokens and others have none.

    `present` is (n_images, n_classes) bool, and `sample` holds tokens from all over the data.
    """
    weights = unusual_directions(grid_of, present, sample)
    for start in range(0, len(weights), _CLASSES_AT_ONCE):
        group = slice(start, start + _CLASSES_AT_ONCE)
        weights[group] = _learn_bags(grid_of, present[:, group], weights[group], border, rng)
    return weights


def unusual_directions(grid_of: Grids, present: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """For each class, how its images' most unusual tokens differ from those of other images.

    Every token carries a trace of its whole image. Training that starts from zero follows that
    trace, and never finds an object that fills only a token or two.
    """
    variances, axes = np.linalg.eigh(sample.T @ sample / len(sample))
    whiten, discriminate = axes / np.sqrt(variances + 0.03), axes / (variances + 0.3) @ axes.T
    sums = np.zeros((present.shape[1], len(axes)), np.float32)
    total = np.zeros(len(axes), np.float32)
    for index, classes in enumerate(present):
        tokens = grid_of(index).reshape(-1, len(axes))
        distances = np.square((tokens - tokens.mean(axis=0)) @ whiten).sum(axis=1)
        unusual = tokens[np.argsort(distances)[-max(1, len(tokens) // 100) :]].mean(axis=0)
        sums[classes] += unusual
        total += unusual
    counts = present.sum(axis=0, dtype=np.float32)[:, None]
    contrasts = sums / np.maximum(counts, 1) - (total - sums) / np.maximum(len(present) - counts, 1)
    directions = contrasts @ discriminate
    return directions / np.maximum((sample @ directions.T).std(axis=0), 1e-6)[:, None]


def _learn_bags(
    grid_of: Grids, present: np.ndarray, start: np.ndarray, border: float, rng: np.random.Generator
) -> np.ndarray:
    has_class = present.any(axis=1)
    # Half of each step's images show one of these classes, however rare they are.
    chances = 1 / len(present) + has_class / max(has_class.sum(), 1)
    chances /= chances.sum()

    def gradient(weights: np.ndarray) -> np.ndarray:
        total = np.zeros_like(weights)
        for index in rng.choice(len(present), _IMAGES_PER_STEP, p=chances):
            total += bag_gradient(weights, grid_of(index), present[index], border)
        return total / _IMAGES_PER_STEP

    biases = np.full((len(start), 1), -2, np.float32)
    return _descend(gradient, np.hstack([start, biases]), penalty=0.1, steps=200)[:, :-1]


def bag_gradient(
    weights: np.ndarray, grid: np.ndarray, present: np.ndarray, border: float
) -> np.ndarray:
    """The gradient of one image's loss. The last column of `weights` holds the biases.

    The loss is the logistic loss of the mean of the highest scores, averaged over three sizes of
    pool. For a present class it adds `border` times the mean loss of the outermost tokens as
    negatives, which keeps the scorer off rails and water that come with trains and boats.
    """
    tokens = grid.reshape(-1, grid.shape[2])
    scores = weights[:, :-1] @ tokens.T + weights[:, -1:]
    ranked, slopes = np.sort(scores, axis=1), np.zeros_like(scores)
    for size in np.ceil(_POOLED_SHARES * len(tokens)).astype(int).tolist():
        chance = _sigmoid(ranked[:, -size:].mean(axis=1))
        slope = np.where(present, _POSITIVE_WEIGHT * (chance - 1), chance) / len(_POOLED_SHARES)
        slopes += (scores >= ranked[:, -size, None]) * (slope / size)[:, None]
    outermost = np.ones(grid.shape[:2], np.float32)
    outermost[1:-1, 1:-1] = 0
    slopes[present] += border * _sigmoid(scores[present]) * outermost.ravel() / outermost.sum()
    return np.column_stack([slopes @ tokens, slopes.sum(axis=1)])


def learn_softmax(
    tokens: np.ndarray,
    targets: np.ndarray,
    owners: np.ndarray,
    present: np.ndarray,
    penalty: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Weights and biases (n_classes, d + 1) of each class's log odds against ground.

    Token t has the target 0 for ground or else 1 + its class, and comes from image `owners[t]`.
    Only the classes present in that image compete for it. So the body of one kind of bird is no
    evidence against another kind, and the weights need not shrink to what tells them apart.
    """
    absent = np.pad(~present, ((0, 0), (1, 0)))

    def gradient(weights: np.ndarray) -> np.ndarray:
        rows = rng.integers(len(tokens), size=_TOKENS_PER_STEP)
        batch = tokens[rows].astype(np.float32)
        scores = weights[:, :-1] @ batch.T + weights[:, -1:]
        slopes = softmax(np.where(absent[owners[rows]].T, -np.inf, scores))
        slopes[targets[rows], np.arange(len(rows))] -= 1
        return np.column_stack([slopes @ batch, slopes.sum(axis=1)]) / len(rows)

    start = np.zeros((absent.shape[1], tokens.shape[1] + 1), np.float32)
    start[0, -1] = 2
    weights = _descend(gradient, start, penalty, steps=1000)
    return weights[1:] - weights[0]


def softmax(scores: np.ndarray) -> np.ndarray:
    """Probabilities that sum to 1 in each column."""
    powers = np.exp(scores - scores.max(axis=0))
    return powers / powers.sum(axis=0)


def _sigmoid(scores: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(scores / 2)) / 2


def _descend(
    gradient: Callable[[np.ndarray], np.ndarray], weights: np.ndarray, penalty: float, steps: int
) -> np.ndarray:
    """Adam (Kingma and Ba, 2015) on a loss plus `penalty` / 2 × the squares of all but biases."""
    rates = np.full(weights.shape[1], 0.005, np.float32)
    rates[-1] *= 5
    mean, square = np.zeros_like(weights), np.zeros_like(weights)
    for step in range(1, steps + 1):
        slope = gradient(weights)
        slope[:, :-1] += penalty * weights[:, :-1]
        mean += 0.1 * (slope - mean)
        square += 0.01 * (slope**2 - square)
        direction = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-8)
        ramp = min(step / 0.2, (steps + 1 - step) / 0.8) / steps
        weights = weights - ramp * rates * direction
    return weights
