import numpy as np
import pytest
from skimage import data

from regionsvm import Classifier
from regionsvm.errors import UserError
from regionsvm.features import dinov2_weights
from regionsvm.features.dinov2 import Dinov2


def test_without_the_extra_the_install_command_is_named(monkeypatch):
    monkeypatch.setattr(dinov2_weights, "find_spec", lambda name: None)
    with pytest.raises(UserError, match=r'pip install ".\[dinov2\]"'):
        dinov2_weights.weights_folder("any")


def test_tokens_equal_those_of_the_librarys_own_preprocessing():
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    try:
        folder = dinov2_weights.weights_folder("facebook/dinov2-small")
    except UserError:
        pytest.skip("the weights cannot be downloaded")
    image = np.ascontiguousarray(data.chelsea()[:112, :224])
    ours = Dinov2(str(folder), tokens=128).describe(image)
    scaled = (image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    network = transformers.Dinov2Model.from_pretrained(folder)
    with torch.no_grad():
        tokens = network(torch.tensor(scaled).float().permute(2, 0, 1)[None]).last_hidden_state[0]
    np.testing.assert_allclose(ours.descriptors, tokens[1:], atol=0.02)
    np.testing.assert_allclose(ours.context[-384:], tokens[0], atol=0.02)
    np.testing.assert_allclose(ours.points[17], [1.5 / 16, 1.5 / 8])


def test_the_workflow_on_weights_from_a_folder(project):
    transformers = pytest.importorskip("transformers")
    shape = transformers.Dinov2Config(hidden_size=16, num_hidden_layers=4, num_attention_heads=2)
    weights = project.folder / "weights"
    transformers.Dinov2Model(shape).save_pretrained(weights)
    experiment = {
        "descriptor": {"kind": "dinov2", "weights": str(weights), "tokens": 16},
        "coder": {"kind": "mean"},
        "normalisation": {"kind": "linear"},
        "models": {"bow_svm": None},
    }
    project.snakemake("-c2", "table1", "quick/model.npz", experiment=experiment)
    model, name = project.output("quick/model.npz"), "40 é's.png"
    for label, score in Classifier(model).predict(project.data.parent / name).scores.items():
        assert score == pytest.approx(float(project.scores("rblsvm")[name, label]), abs=0.02)

    before = project.plan(experiment)
    transformers.Dinov2Model(shape).save_pretrained(weights)
    dinov2_weights.checksum_of.cache_clear()
    assert project.plan(experiment)["describe"].isdisjoint(before["describe"])
    with pytest.raises(UserError, match="differ from those"):
        Classifier(model).predict(project.data.parent / name)
