"""The labellings that constrain the latent SVM, each kept as its feature vector (Eq. 4 and 5)."""

import numpy as np

from regionsvm.bags import Bags, offsets_of
from regionsvm.models.products import squared_norms, weighted_sums
from regionsvm.models.rows import frozen

IDLE_SOLVES = 2
_ENTRY = np.dtype(
    [
        ("image", np.int64),
        ("slot", np.int64),
        ("norm", float),
        ("cut", float),
        ("cost", float),
        ("alpha", float),
        ("idle", np.int64),
    ]
)


class WorkingSet:
    """Entries sorted by image, whose vectors lie in the reusable slots of one array.

    A summed vector is read many times faster than the regions that it sums.
    """

    def __init__(self, n_images: int, n_directions: int, n_features: int) -> None:
        self.n_images = n_images
        self.entries = np.zeros(0, _ENTRY)
        self.slots = np.empty((0, n_directions, n_features), np.float32)

    @property
    def vectors(self) -> np.ndarray:
        n_slots, n_directions, n_features = self.slots.shape
        return frozen(self.slots.reshape(n_slots, n_directions * n_features))

    @property
    def first(self) -> np.ndarray:
        return offsets_of(np.bincount(self.entries["image"], minlength=self.n_images))

    def column(self, name: str) -> np.ndarray:
        return self.entries[name].copy()

    def add(
        self,
        images: np.ndarray,
        bags: Bags,
        factors: np.ndarray,
        cuts: np.ndarray,
        costs: np.ndarray,
        replacing: np.ndarray,
    ) -> None:
        """Add a labelling of each of `images`, given as the `factors` of its regions in `bags`.

        Where `replacing`, it takes the place and the dual weight of the image's other entries.
        """
        new = np.zeros(len(images), _ENTRY)
        new["image"], new["cut"], new["cost"] = images, cuts, costs
        totals = np.bincount(self.entries["image"], self.entries["alpha"], self.n_images)
        new["alpha"] = totals[images] * replacing
        replaced = np.zeros(self.n_images, bool)
        replaced[images[replacing]] = True
        self.entries = self.entries[~replaced[self.entries["image"]]]
        slots = new["slot"] = self._free_slots(len(images))
        weighted_sums(bags, factors, self.slots, slots)
        new["norm"] = squared_norms(self.vectors, slots)
        entries = np.concatenate([self.entries, new])
        self.entries = entries[np.argsort(entries["image"], kind="stable")]

    def prune(self, alpha: np.ndarray, protected: np.ndarray) -> None:
        """Record a solve, and drop the long-inactive entries of images that are not protected."""
        self.entries["alpha"] = alpha
        self.entries["idle"] = np.where(alpha > 0, 0, self.entries["idle"] + 1)
        keep = (self.entries["idle"] < IDLE_SOLVES) | protected[self.entries["image"]]
        self.entries = self.entries[keep]

    def _free_slots(self, count: int) -> np.ndarray:
        if len(self.entries) + count > len(self.slots):
            # Pages that are never written cost nothing, so grow generously.
            grown = np.empty((3 * (len(self.entries) + count), *self.slots.shape[1:]), np.float32)
            for slot in self.entries["slot"]:
                grown[slot] = self.slots[slot]
            self.slots = grown
        free = np.ones(len(self.slots), bool)
        free[self.entries["slot"]] = False
        return np.flatnonzero(free)[:count]
