"""One trained ResNet-50, converted to each format, matches its ONNX version."""

from collections import Counter

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

import catamount
from benchmarks.formats import FORMATS
from benchmarks.networks import INPUT
from examples.resnet50_onnx import build_resnet50_onnx

pytestmark = pytest.mark.frameworks


@pytest.fixture(scope="module")
def weights():
    return load_file(hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors"))


@pytest.fixture(scope="module")
def from_onnx(weights, tmp_path_factory):
    path = tmp_path_factory.mktemp("onnx") / "resnet50.onnx"
    onnx.save(build_resnet50_onnx(weights), path)
    return catamount.compile(path, preprocess="torchvision")


def count_layer_kinds(model):
    return Counter(layer.kind for segment in model.describe().segments for layer in segment.layers)


@pytest.mark.parametrize("name", FORMATS)
def test_resnet50_gives_the_same_classes_from_the_same_layers(
    name, weights, from_onnx, test_data, tmp_path
):
    model_format = FORMATS[name]
    np.savez(tmp_path / "weights.npz", **weights)
    (tmp_path / "model").mkdir()
    path = model_format.write(tmp_path / "weights.npz", tmp_path / "model")
    shape = (1, 224, 224, 3) if model_format.channels_last else (1, 3, 224, 224)
    model = catamount.compile(path, shapes={INPUT: shape}, preprocess="torchvision")

    kitten = test_data / "images/originals/kitten_small.jpg"
    actual, expected = model.classify(kitten), from_onnx.classify(kitten)
    assert [p.index for p in actual] == [p.index for p in expected]
    assert [p.probability for p in actual] == pytest.approx([p.probability for p in expected], 1e-4)
    assert count_layer_kinds(model) + Counter(
        transpose=model_format.channels_last
    ) == count_layer_kinds(from_onnx)
