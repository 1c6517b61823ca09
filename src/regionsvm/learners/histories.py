"""The trainers' objective and duality gap by round, kept in a `State`."""

import numpy as np

from regionsvm.learners.base import State


def pack_histories(histories: list[np.ndarray]) -> State:
    return {"history": np.vstack(histories), "rounds": np.array([len(h) for h in histories])}


def unpack_histories(state: State) -> list[np.ndarray]:
    """One (n_rounds, 2) array a class, or none for a learner that keeps no history."""
    if "history" not in state:
        return []
    return np.split(state["history"], np.cumsum(state["rounds"])[:-1])
