import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import norm
from skimage import data
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from regionsvm.errors import UserError
from regionsvm.features.backbone import Backbone
from regionsvm.features.dense_sift import DenseSift
from regionsvm.features.fisher import Fisher
from regionsvm.features.mean import Mean, Nearest
from regionsvm.features.normalisation import Chi2Map, RbfMap, RegionRoot, SharedRoot
from regionsvm.features.patches import Patches, lattice
from regionsvm.features.sift import Sift, sift_at
from regionsvm.features.words import Words, k_means, nearest
from regionsvm.records import Records, pack_features
from regionsvm.regions.geometry import Cells, Grid, Partition, Windows
from regionsvm.regions.pictures import colour_graph

PHOTOGRAPH = np.ascontiguousarray(data.chelsea()[:296, :448])
seeded = settings(max_examples=30, deadline=None, derandomize=True)


@pytest.mark.parametrize(("width", "octave"), [(16, 0), (32, 1)])
def test_dense_sift_agrees_with_opencv(width, octave):
    ours = DenseSift(300, width, scales=1, blur=0.5, root=False, flat=0).describe(PHOTOGRAPH)
    keypoints = [
        cv2.KeyPoint(float(x), float(y), width / 6, 0, 0, octave)
        for x, y in ours.points * [448, 296] - 0.5
    ]
    grey = cv2.cvtColor(PHOTOGRAPH, cv2.COLOR_RGB2GRAY)
    cosines = 1 - cdist(
        ours.descriptors, cv2.SIFT.create(sigma=0.7).compute(grey, keypoints)[1], "cosine"
    )
    assert np.median(cosines.diagonal()) > 0.96
    assert (cosines.argmax(axis=1) == np.arange(300)).mean() > 0.95


@pytest.mark.parametrize(("shape", "blur"), [((296, 448), 0.7), ((61, 37), 1.6), ((9, 200), 0.7)])
def test_sift_equals_opencvs_to_within_rounding(shape, blur):
    grey = cv2.cvtColor(PHOTOGRAPH, cv2.COLOR_RGB2GRAY)[: shape[0], : shape[1]].copy()
    random = np.random.default_rng(0)
    centres, widths = random.random((300, 2)) * shape[::-1] - 0.5, random.uniform(12, 47, 300)
    keypoints = [
        cv2.KeyPoint(x, y, width / 6, 0, 0, int(width >= 24))
        for (x, y), width in zip(centres.tolist(), widths.tolist(), strict=True)
    ]
    _, expected = cv2.SIFT.create(sigma=blur).compute(grey, keypoints)
    errors = np.abs(sift_at(grey, centres, widths, blur).clip(0, 255) - expected).max(axis=1)
    assert np.median(errors) <= 1 and errors.max() <= 5  # of a norm of 512


def test_root_sift_is_the_root_of_the_unit_sum_descriptor():
    plain, root = (
        DenseSift(50, root=r, flat=0).describe(PHOTOGRAPH).descriptors for r in (False, True)
    )
    expected = plain / plain.sum(axis=1, keepdims=True)
    np.testing.assert_allclose((root / 512) ** 2, expected, atol=0.002)


@pytest.mark.parametrize("descriptor", [Sift(20), DenseSift(20)])
@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (40, 40)])
def test_tiny_and_blank_images_are_described(descriptor, shape):
    patches = descriptor.describe(np.full((*shape, 3), 90, np.uint8))
    assert patches.descriptors.shape == (len(patches.points), 128)
    assert len(patches.points) and np.isfinite(patches.descriptors).all()
    assert ((patches.points >= 0) & (patches.points <= 1)).all()


@seeded
@given(
    st.integers(0, 300),
    st.integers(1, 40),
    st.integers(1, 33),
    st.sampled_from([2, 90, 4000, 50_000]),  # Small values tie, and large ones overflow 16 bits.
    st.booleans(),
)
def test_nearest_word_equals_brute_force(count, size, length, largest, projected):
    random = np.random.default_rng([count, size])
    descriptors = random.uniform(-largest, largest, (count, length)).astype(np.float32)
    descriptors[::7] *= 9
    vocabulary, points = {"scale": np.float32([0.5])}, np.rint(descriptors.astype(float) / 2)
    if projected and largest < 1000:
        axes = np.linalg.qr(random.normal(size=(length, length // 2 + 1)))[0]
        vocabulary["axes"] = np.rint(1024 * axes).astype(np.float32)
        points = np.rint(points @ vocabulary["axes"] / 1024)
    words = random.integers(-largest, largest, (size, points.shape[1])).astype(np.float32)
    expected = cdist(points, words, "sqeuclidean").argmin(axis=1)
    assert np.array_equal(nearest(descriptors, vocabulary | {"words": words}), expected)


def test_words_of_another_length_are_refused():
    with pytest.raises(UserError, match="another length"):
        nearest(np.ones((5, 4)), {"words": np.ones((3, 64))})


def test_k_means_is_as_tight_as_scikit_learns():
    points = DenseSift(3000).describe(PHOTOGRAPH).descriptors
    inertia = cdist(points, k_means(points, 30, 20, 0), "sqeuclidean").min(axis=1).sum()
    assert inertia < 1.02 * KMeans(30, n_init=1, random_state=0).fit(points).inertia_


def test_word_counts_add_up_whatever_the_threads():
    patches, coder, grid = DenseSift(2000).describe(PHOTOGRAPH), Words(50, 20), Grid().divide(None)
    vocabulary = coder.fit(patches)
    regions, whole = coder.pool(vocabulary, patches, grid)
    assert whole.sum() == 2000 and np.array_equal(regions.sum(axis=0), whole)
    assert regions[0].sum() == (patches.points < 0.2).all(axis=1).sum()
    with threadpool_limits(2):
        assert np.array_equal(coder.pool(vocabulary, patches, grid)[0], regions)


def test_fisher_vectors_follow_the_formula_in_overlapping_windows():
    random = np.random.default_rng(0)
    patches = Patches(random.random((400, 2), np.float32), random.normal(size=(400, 6)))
    coder = Fisher(3, 4, position=False)
    fitted = coder.fit(patches)
    windows = Windows(np.float32([[0, 0, 0.7, 1], [0.4, 0, 1, 0.5]]))
    regions, whole = coder.pool(fitted, patches, windows)

    points = (patches.descriptors @ fitted["axes"] - fitted["centre"])[:, None]
    density = fitted["priors"] * norm.pdf(points, fitted["means"], fitted["deviations"]).prod(
        axis=2
    )
    weight = (density / density.sum(axis=1, keepdims=True) / np.sqrt(fitted["priors"]))[..., None]
    z = (points - fitted["means"]) / fitted["deviations"]
    terms = np.stack([weight * z, weight * (z**2 - 1) / np.sqrt(2)], axis=2).reshape(400, -1) / 400
    np.testing.assert_allclose(whole, terms.sum(axis=0), atol=2e-3)
    np.testing.assert_allclose(regions[0], terms[patches.points[:, 0] < 0.7].sum(axis=0), atol=2e-3)


def test_mean_pooling_shares_a_descriptor_by_area():
    patches = Patches(lattice(1, 2), np.eye(2))
    regions, whole = Mean().pool({}, patches, Grid(1, 3).divide(None))
    np.testing.assert_allclose(regions * 6, [[2, 0], [1, 1], [0, 2]], atol=1e-6)
    np.testing.assert_allclose(whole, [0.5, 0.5])


@seeded
@given(st.integers(1, 3), st.integers(1, 70), st.booleans())
def test_mean_pooling_takes_the_nearest_descriptor(rows, columns, scattered):
    points = lattice(rows, columns)
    if scattered:
        points = np.random.default_rng(rows).random(points.shape, np.float32)
    places, cells = lattice(60, 60), Partition(np.arange(3600, dtype=np.int16).reshape(60, 60))
    taken = 3600 * Mean().pool({}, Patches(points, points), cells)[0]
    distances = np.linalg.norm(taken - places, axis=1)
    np.testing.assert_allclose(distances, cdist(places, points).min(axis=1), atol=1e-6)


def test_the_two_square_roots_by_hand():
    counts = np.array([[1.0, 0, 4], [3, 0, 8]])
    shared, whole = SharedRoot().apply(counts, counts.sum(axis=0))
    np.testing.assert_allclose(whole, np.sqrt([4, 0, 12]) / 4)
    np.testing.assert_allclose(shared, counts / np.sqrt(16 * np.array([4, 1, 12])))
    np.testing.assert_allclose(
        RegionRoot().apply(counts, counts.sum(axis=0))[0], np.sqrt(counts) / 4
    )


@seeded
@given(st.integers(0, 2**31))
def test_shared_regions_add_up_to_the_image_even_where_they_cancel(seed):
    regions = np.random.default_rng(seed).integers(-3, 4, (5, 30)).astype(float)
    shared, whole = SharedRoot().apply(regions, regions.sum(axis=0))
    np.testing.assert_allclose(shared.sum(axis=0), whole, atol=1e-9)
    assert np.abs(shared).max() < 1


def test_intra_normalisation_gives_each_block_the_same_norm():
    regions = np.random.default_rng(0).normal(size=(3, 8)) * np.repeat([1, 100], 4)
    shared, whole = SharedRoot(block=4).apply(regions, regions.sum(axis=0))
    np.testing.assert_allclose(np.square(whole).reshape(2, 4).sum(axis=1), 0.5)
    np.testing.assert_allclose(shared.sum(axis=0), whole)


def test_kernel_maps_approximate_their_kernels():
    counts = np.random.default_rng(0).poisson([[[1] * 20 + [6] * 20], [[4] * 40]], (2, 3, 40)) * 1.0
    wholes = counts.sum(axis=1)
    x, y = wholes / wholes.sum(axis=1, keepdims=True)
    (regions, first), (_, second) = map(Chi2Map(3).apply, counts, wholes, strict=True)
    assert first @ second == pytest.approx((2 * x * y / (x + y)).sum(), abs=0.03)
    np.testing.assert_allclose(regions.sum(axis=0), first)
    (_, first), (_, second) = map(RbfMap(gamma=2).apply, counts, wholes, strict=True)
    assert first @ second == pytest.approx(np.exp(-2 * np.square(x**0.5 - y**0.5).sum()), abs=0.05)


def test_edges_between_unlike_colours_are_weaker():
    image = np.zeros((60, 60, 3), np.uint8)
    image[:, :30], image[:, 30:] = (255, 0, 0), (0, 0, 255)
    edges, weights = colour_graph(image, Grid(2, 2).divide(image))
    assert edges.tolist() == [[0, 1], [0, 2], [1, 3], [2, 3]]
    apart = 1 / (1 + np.sqrt(6))  # each of three channels has all its mass in another bin
    np.testing.assert_allclose(weights, [apart, 1, 1, apart], rtol=1e-6)


@pytest.mark.parametrize("shape", [(1, 1), (4, 1), (1, 4), (3, 999)])
def test_dense_features_are_rounded_as_numpy_rounds(shape):
    random = np.random.default_rng(0)
    regions = (random.normal(size=shape) * 10 ** random.uniform(-9, 4, shape)).astype(np.float32)
    packed = pack_features(regions, "dense")["features"]
    np.testing.assert_array_equal(packed, regions.astype(np.float16), strict=True)


@pytest.mark.parametrize("storage", ["dense", "sparse"])
def test_ragged_bags_survive_the_store(tmp_path, storage):
    regions = [np.float32([[0, 2], [0, 0]]), np.float32([[1, 3]])]
    edges = [np.int32([[0, 1]]), np.zeros((0, 2), np.int32)]
    records = (
        pack_features(rows, storage)
        | {"whole": rows[0], "edges": pairs, "edge_weights": np.ones(len(pairs), np.float32)}
        for rows, pairs in zip(regions, edges, strict=True)
    )
    Records.write(tmp_path / "store", records)
    bags = Records.read(tmp_path / "store").bags()[::-1]
    assert (bags.instances() @ np.eye(2)).tolist() == [[1, 3], [0, 2], [0, 0]]
    assert bags.whole.tolist() == [[1, 3], [0, 2]]
    assert [part.tolist() for part in bags.graph()] == [[[0, 1]], [1], [0, 0, 1]]


@pytest.mark.parametrize("shape", [(100, 90), (200, 1000), (1111, 1500)])
def test_tiles_cover_each_place_once_and_pool_where_they_lie(shape):
    class Pixels(Backbone):  # Each token is the colour under it.
        def describe_at_once(self, image):
            assert max(image.shape) <= 280
            colours = cv2.resize(image, (20, 20), interpolation=cv2.INTER_AREA).reshape(-1, 3)
            return Patches(lattice(20, 20), colours.astype(np.float16), np.ones(1, np.float32))

    y, x = (np.indices(shape) + 0.5) / np.reshape(shape, (2, 1, 1))
    image = np.rint(255 * np.dstack([x, y, np.ones(shape)])).astype(np.uint8)
    patches = Pixels("none", tile=280).describe(image)
    np.testing.assert_allclose(patches.descriptors[:, :2] / 255, patches.points, atol=0.01)
    regions, _ = Nearest().pool({}, patches, cells := Cells(14).divide(image))
    assert len(cells) == round(shape[0] / 14) * round(shape[1] / 14)
    np.testing.assert_allclose(regions[:, :2] / 255, cells.centres(), atol=0.04)
