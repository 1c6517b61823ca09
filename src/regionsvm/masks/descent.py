"""The two losses that scorers of tokens are trained on, and the descent that they share.

A scorer is a row of weights whose last entry is its bias.
"""

from collections.abc import Callable

import numpy as np

_POOLED_SHARES = np.array([0.005, 0.025, 0.1])  # There are several, as objects vary in size.
_POSITIVE_WEIGHT = 1.5
_DOUBT = 0.7  # q in the loss on tokens


def bag_gradient(
    scorers: np.ndarray, grid: np.ndarray, present: np.ndarray, border: float
) -> np.ndarray:
    """The gradient of the loss on one image's tokens (rows, columns, d), given its classes.

    It is the logistic loss of the mean of a class's highest scores, averaged over three sizes of
    pool. A present class adds `border` times the mean loss of the outermost tokens as negatives,
    which keeps its scorer off the rails and the water that come with trains and boats.
    """
    tokens, edge = grid.reshape(-1, grid.shape[2]), outermost(grid).ravel()
    scores = scorers[:, :-1] @ tokens.T + scorers[:, -1:]
    ranked, slopes = np.sort(scores, axis=1), np.zeros_like(scores)
    for size in np.ceil(_POOLED_SHARES * len(tokens)).astype(int).tolist():
        chance = _sigmoid(ranked[:, -size:].mean(axis=1))
        slope = np.where(present, _POSITIVE_WEIGHT * (chance - 1), chance) / len(_POOLED_SHARES)
        slopes += (scores >= ranked[:, -size, None]) * (slope / size)[:, None]
    slopes[present] += border * _sigmoid(scores[present]) * edge / edge.sum()
    return np.column_stack([slopes @ tokens, slopes.sum(axis=1)])


def token_gradient(
    scorers: np.ndarray, tokens: np.ndarray, targets: np.ndarray, rivals: np.ndarray
) -> np.ndarray:
    """The gradient of the mean loss of a softmax over ground, which is scorer 0, and the classes.

    Only the classes marked in `rivals` (n_tokens, n_classes) compete with ground for a token.

    The loss is (1 - p ** q) / q for the target's probability p (Zhang and Sabuncu, 2018). Unlike
    -log p it is bounded, so the scorers can give up on a wrong target.
    """
    scores = scorers[:, :-1] @ tokens.T + scorers[:, -1:]
    scores[1:] = np.where(rivals.T, scores[1:], -np.inf)
    slopes, wanted = softmax(scores), (targets, np.arange(len(tokens)))
    trust = slopes[wanted] ** _DOUBT
    slopes[wanted] -= 1
    slopes *= trust / len(tokens)
    return np.column_stack([slopes @ tokens, slopes.sum(axis=1)])


def descend(
    gradient: Callable[[np.ndarray], np.ndarray], scorers: np.ndarray, penalty: float, steps: int
) -> np.ndarray:
    """Adam (Kingma and Ba, 2015) on a loss plus `penalty` / 2 × the squares of all but biases."""
    rates = np.full(scorers.shape[1], 0.005, np.float32)
    rates[-1] *= 5
    mean, square = np.zeros_like(scorers), np.zeros_like(scorers)
    for step in range(1, steps + 1):
        slope = gradient(scorers)
        slope[:, :-1] += penalty * scorers[:, :-1]
        mean += 0.1 * (slope - mean)
        square += 0.01 * (slope**2 - square)
        direction = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-8)
        ramp = min(step / 0.2, (steps + 1 - step) / 0.8) / steps
        scorers = scorers - ramp * rates * direction
    return scorers


def outermost(grid: np.ndarray) -> np.ndarray:
    """(rows, columns) bool: the tokens along the image's border."""
    edge = np.ones(grid.shape[:2], bool)
    edge[1:-1, 1:-1] = False
    return edge


def softmax(scores: np.ndarray) -> np.ndarray:
    """Probabilities that sum to 1 in each column."""
    # The floor avoids denormal numbers, which are many times slower.
    powers = np.exp(np.maximum(scores - scores.max(axis=0), -30))
    return powers / powers.sum(axis=0)


def _sigmoid(scores: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(scores / 2)) / 2
