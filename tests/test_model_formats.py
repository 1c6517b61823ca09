"""Each released format keeps a model here, with the scores that its own release gave."""

from pathlib import Path

import pytest
from project import draw

from regionsvm import Classifier
from regionsvm.files import read_json
from regionsvm.model_file import FORMAT_VERSION

MODELS = Path(__file__).with_name("released_models")


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_released_model_opens_whole(version, tmp_path):
    classifier = Classifier(MODELS / f"format{version}.model")
    recorded = read_json(MODELS / f"format{version}.json")
    assert classifier.thresholds == recorded["thresholds"]
    draw(tmp_path / "ring.png", 0, [1, 0])
    result = classifier.predict(tmp_path / "ring.png")
    # Another processor may round a patch to another word.
    assert result.scores == pytest.approx(recorded["scores"], abs=0.05)
    assert result.mask().any()
