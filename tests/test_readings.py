import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from project import ROOT
from scipy import sparse

from regionsvm import Bags
from regionsvm.models.latent_svm import LatentLearner
from regionsvm.regions.geometry import Grid

readings = SimpleNamespace(**runpy.run_path(ROOT / "benchmarks" / "readings.py"))


def test_a_second_pairwise_weight_is_a_feature_of_the_regions():
    random = np.random.default_rng(0)
    edges = np.sort(Grid(3, 4).divide(np.zeros((30, 40, 3), np.uint8)).neighbours())
    weights, states = random.random((2, len(edges))), random.integers(0, 2, (2, 12))
    bags = Bags.from_list(np.ones((2, 12, 1)), [edges, edges[:, ::-1]], weights)
    for inflow, p, z in zip(bags.split(readings.net_inflow(bags)), weights, states, strict=True):
        first, second = z[edges.T]
        assert inflow @ z == pytest.approx(p[first < second].sum() - p[first > second].sum())


@pytest.fixture(scope="module")
def planted():
    """The first of the ten words is common in one region of each positive image."""
    random, labels = np.random.default_rng(0), np.tile([[1], [-1]], (40, 1))
    counts = random.poisson(1, (80, 4, 10))
    counts[::2, 0, 0] += 20
    bags = Bags.from_list([sparse.csr_array(image / 10) for image in counts])
    return bags[:60], labels[:60], bags[60:], [{"C": readings.BASELINE_C}]


def test_the_usual_threshold_gives_the_packages_model(planted):
    ours = readings.OtherThreshold(bias_share=1 / 4, **readings.PAPER).search(*planted)
    theirs = LatentLearner(starts=["baseline"], **readings.PAPER).search(*planted)
    assert ours == pytest.approx(theirs, abs=1e-4)


def test_a_slack_for_each_constraint_finds_the_planted_word(planted):
    scores = readings.AsInLiblinear(**readings.PAPER).search(*planted).ravel()
    assert scores[::2].min() > scores[1::2].max()
