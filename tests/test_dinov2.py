import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
from dinov2_networks import ANSWERS, CAT, IMAGES, NETWORKS, save_random, transformers_answers
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load

from regionsvm import Classifier
from regionsvm.errors import UserError
from regionsvm.features import dinov2_graph
from regionsvm.features.dinov2 import Dinov2
from regionsvm.features.timm_vit import Timm
from regionsvm.records import load_arrays

FIRST, SECOND = "a" * 40, "b" * 40


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr("regionsvm.features.backbone.user_cache_path", lambda _: tmp_path / "cache")
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return save_random(tmp_path_factory.mktemp("weights") / "tiny")


@pytest.fixture(scope="module")
def small():
    try:
        return Dinov2()._snapshot()
    except UserError:
        pytest.skip("the weights cannot be downloaded")


@pytest.fixture
def hub(tmp_path, tiny, monkeypatch):
    """A stand-in for Hugging Face with one model, whose main branch the test can move."""
    main = {"main": FIRST}
    shutil.copytree(tiny, tmp_path / FIRST)

    def download(name, file, revision):
        if name != "lab/tiny":
            raise ConnectionError(name)
        return str(tmp_path / main.get(revision, revision) / file)

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda url: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return main


@pytest.fixture(params=NETWORKS)
def network(request, tmp_path):
    """The name and the folder of a network whose answers are stored."""
    if (options := NETWORKS[request.param]) is None:
        return request.param, request.getfixturevalue("small")
    return request.param, save_random(tmp_path / "weights", **options)


def test_float32_equals_transformers(network):
    (name, folder), stored = network, load_arrays(ANSWERS)
    for (rows, columns), image in IMAGES.items():
        ours = Dinov2(str(folder), rows * columns, precision="float32").describe(image)
        tokens, context = np.split(stored[f"{name} {rows}x{columns}"], [-4])
        assert ours.descriptors.dtype == np.float16
        np.testing.assert_allclose(ours.descriptors, tokens, rtol=2**-11, atol=5e-4)
        np.testing.assert_allclose(ours.context, context.ravel(), atol=5e-4)
        np.testing.assert_allclose(ours.points[columns + 1], [1.5 / columns, 1.5 / rows])


def test_the_stored_answers_are_those_of_transformers(network):
    pytest.importorskip("transformers")
    stored = load_arrays(ANSWERS)
    for key, answer in transformers_answers(*network).items():
        np.testing.assert_allclose(stored[key], answer, atol=2e-4)


def test_int8_is_close_to_float32_and_the_same_on_any_number_of_threads(small, monkeypatch):
    def tokens(precision, threads):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        return Dinov2(tokens=150, precision=precision).describe(CAT).descriptors.astype(float)

    exact, quick = tokens("float32", "1"), tokens("int8", "1")
    cosines = (exact * quick).sum(1) / np.linalg.norm(exact, axis=1) / np.linalg.norm(quick, axis=1)
    assert 0.997 < cosines.mean() < 0.99999 and cosines.min() > 0.97
    np.testing.assert_array_equal(tokens("int8", "3"), quick)


def test_giants_architecture_runs_in_int8_and_keeps_its_weights_out_of_the_graph(tmp_path):
    folder = save_random(tmp_path / "weights", use_swiglu_ffn=True, hidden_size=64)
    exact, quick = (Dinov2(str(folder), 16, precision=p).describe(CAT) for p in ("float32", "int8"))
    assert 0.995 < np.corrcoef(exact.descriptors.ravel(), quick.descriptors.ravel())[0, 1] < 1
    network = dinov2_graph.network_from(folder, quantised=False)
    assert len(load(network)["graph"]) < len(network) / 20


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.integers(1, 40), st.floats(-3, 3), st.sampled_from([0, 1e-6, 1, 1e4]))
def test_no_pair_of_products_overflows_16_bits(pairs, mean, size):
    weights = size * np.random.default_rng(pairs).normal(mean, 1, (2 * pairs, 9))
    integers, scales = dinov2_graph.quantised_weights(weights)
    assert (np.abs(integers * scales - weights) <= 0.5001 * scales).all()
    for signed in (integers.clip(min=0), integers.clip(max=0)):
        assert np.abs(255 * signed.astype(int).reshape(pairs, 2, 9).sum(axis=1)).max() < 2**15


@pytest.mark.parametrize("shape", [(1, 1), (1, 500), (500, 1)])
@pytest.mark.parametrize("resampling", ["bicubic", "area"])
def test_blank_and_thin_images_are_described(tiny, shape, resampling):
    patches = Dinov2(str(tiny), 16, resampling=resampling).describe(np.zeros((*shape, 3), "u1"))
    assert patches.descriptors.shape == (16, 32) and np.isfinite(patches.descriptors).all()


@pytest.mark.parametrize(
    ("change", "name"), [({"model_type": "vit"}, "'vit'"), ({"hidden_act": "relu"}, "relu")]
)
def test_another_architecture_is_refused_before_its_download(hub, tmp_path, change, name):
    config = tmp_path / FIRST / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    config.with_name("model.safetensors").unlink()
    with pytest.raises(UserError, match=name):
        Dinov2("lab/tiny").pinned()


@pytest.mark.parametrize("file", ["config.json", "model.safetensors"])
def test_damaged_and_missing_files_are_named(tiny, tmp_path, file):
    folder = shutil.copytree(tiny, tmp_path / "copy")
    os.truncate(folder / file, 100)
    with pytest.raises(UserError, match=file):
        Dinov2(str(folder)).pinned()
    (folder / file).unlink()
    with pytest.raises(UserError, match=f"lacks {file}"):
        Dinov2(str(folder)).pinned()


def test_weights_that_cannot_be_had_give_advice(hub):
    with pytest.raises(UserError, match=r"(?s)--weights FOLDER.*--experiment tuned"):
        Dinov2().pinned()


def test_an_unreachable_hub_is_reported_without_the_downloads_retries(hub, monkeypatch):
    def refuse(url):
        raise ConnectionRefusedError(url)

    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", refuse)
    with pytest.raises(UserError, match="ConnectionRefusedError"):
        Dinov2("lab/tiny").pinned()


def test_a_relative_folder_travels_without_its_path(tiny, tmp_path, cache, monkeypatch):
    monkeypatch.chdir(tiny.parent)
    options = Dinov2("tiny").pinned()
    monkeypatch.chdir(tmp_path)
    expected = Dinov2(**options).describe(CAT).descriptors
    assert options.pop("folder") == str(tiny) and "/" not in json.dumps(options)

    shutil.rmtree(cache)
    with pytest.raises(UserError, match="--weights FOLDER"):
        Dinov2(**options).describe(CAT)
    copy = shutil.copytree(tiny, tmp_path / "copy")
    found = Dinov2(**options, folder="copy").describe(CAT).descriptors
    np.testing.assert_array_equal(found, expected)
    save_random(copy, seed=1)
    with pytest.raises(UserError, match="differ from those"):
        Dinov2(**options, folder="copy").describe(CAT)


def test_the_workflow_makes_a_model_that_travels(project, tiny, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.folder / "makers cache"))
    weights = shutil.copytree(tiny, project.folder / "my weights")
    experiment = {
        "descriptor": {"kind": "dinov2", "weights": "my weights", "tokens": 16},
        "coder": {"kind": "mean"},
        "normalisation": {"kind": "linear"},
        "models": {"bow_svm": None},
    }
    project.snakemake("-c2", "table1", "quick/model.npz", experiment=experiment)
    shutil.rmtree(weights)
    model, name = project.output("quick/model.npz"), "40 é's.png"
    assert project.folder.name.encode() not in model.read_bytes()
    result = Classifier(model, weights=tiny).predict(project.data.parent / name)
    for label, score in result.scores.items():
        assert score == pytest.approx(float(project.scores("rblsvm")[name, label]), abs=1e-4)


def test_a_model_outlives_the_hubs_main_branch(hub, tmp_path, cache):
    options = Dinov2("lab/tiny").pinned()
    expected = Dinov2(**options).describe(CAT).descriptors
    hub["main"] = save_random(tmp_path / SECOND, seed=1).name
    shutil.rmtree(cache)
    np.testing.assert_array_equal(Dinov2(**options).describe(CAT).descriptors, expected)
    assert Dinov2("lab/tiny").pinned()["checksum"] != options["checksum"]


def test_the_publishers_weights_are_recognised_in_a_folder(small):
    options = Dinov2(str(small)).pinned()
    assert (options["weights"], options["revision"]) == ("facebook/dinov2-small", small.name)
    # A model of format 1 recorded its maker's path, and no revision.
    assert Dinov2("/its/makers/folder", checksum=options["checksum"]).located()[0] == small


def test_concurrent_jobs_build_the_network_once(tiny, monkeypatch):
    builds, build = [], dinov2_graph.network_from
    monkeypatch.setattr(
        dinov2_graph, "network_from", lambda *a, **k: builds.append(a) or build(*a, **k)
    )
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: Dinov2(str(tiny)).pinned(), range(4)))
    assert len(builds) == 1


def test_no_writable_cache_is_needed(tiny, cache):
    expected = Dinov2(str(tiny)).describe(CAT).descriptors
    shutil.rmtree(cache)
    cache.touch()
    np.testing.assert_array_equal(Dinov2(str(tiny)).describe(CAT).descriptors, expected)


def test_a_cached_network_loads_no_heavy_library(tiny, tmp_path):
    script = """
import sys, numpy as np
from regionsvm.encoder import Encoder
from regionsvm.features.dinov2 import Dinov2
settings = {"regions": {"kind": "grid"}, "coder": {"kind": "mean"}, "storage": "dense", "seed": 0}
settings["descriptor"] = {"kind": "dinov2"} | Dinov2(sys.argv[1]).pinned()
Encoder(settings | {"normalisation": {"kind": "linear"}}, {}).encode(np.zeros((9, 9, 3), "u1"))
print(*sorted({"huggingface_hub", "onnx", "scipy.spatial", "torch"} & set(sys.modules)))
"""
    command, environment = [sys.executable, "-c", script, tiny], {"XDG_CACHE_HOME": str(tmp_path)}
    runs = [subprocess.check_output(command, env=os.environ | environment) for _ in range(2)]
    assert [run.split() for run in runs] == [[b"onnx"], []]


@pytest.mark.parametrize(("has_device", "precision"), [(True, "float32"), (False, "int8")])
def test_auto_is_float32_only_where_an_accelerator_starts(tiny, monkeypatch, has_device, precision):
    expected = Dinov2(str(tiny), precision=precision).describe(CAT).descriptors
    import onnxruntime

    class Session(onnxruntime.InferenceSession):
        def __init__(self, network, options, providers):
            super().__init__(network, options, providers=providers[-1:])
            self.get_providers = lambda: providers if has_device else providers[-1:]

    installed = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: installed)
    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    np.testing.assert_array_equal(Dinov2(str(tiny)).describe(CAT).descriptors, expected)


def test_without_timm_the_install_command_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(UserError, match=r'pip install ".\[timm\]"'):
        Timm("vit_small_patch16_224").pinned()


def save_timm(folder, architecture, **arguments):
    timm = pytest.importorskip("timm")
    network = timm.create_model(architecture, **arguments).eval()
    timm.models.save_for_hf(network, Path(folder), model_args=arguments, safe_serialization=True)
    return network


@pytest.mark.parametrize(
    "architecture", ["vit_tiny_patch16_224", "vit_base_patch16_siglip_224", "beit_base_patch16_224"]
)
def test_timm_gives_the_networks_own_tokens(tmp_path, architecture):
    network = save_timm(tmp_path, architecture, embed_dim=24, depth=4, num_heads=2)
    import torch

    image, config = np.ascontiguousarray(CAT[:224, :224]), network.pretrained_cfg
    part = Timm(tokens=196, **Timm(str(tmp_path)).pinned())
    pixels = torch.tensor((image / 255 - config["mean"]) / config["std"]).float()
    with torch.no_grad():
        theirs = network.forward_features(pixels.permute(2, 0, 1)[None])[0]
    ours = part.describe(image)
    np.testing.assert_allclose(ours.descriptors, theirs[-196:], atol=5e-3)
    np.testing.assert_allclose(ours.context[-24:], theirs[:-196].ravel(), atol=1e-4)
    oblong = part.describe(CAT[:100, :400]).points
    assert len(np.unique(oblong[:, 0])) == (14 if "beit" in architecture else 28)


def test_timm_refuses_a_convolutional_network_by_name(tmp_path):
    save_timm(tmp_path, "test_resnet")
    with pytest.raises(UserError, match="ResNet"):
        Timm(str(tmp_path)).pinned()
