"""The model set from both of PyTorch's exporters, and the trained ResNet-50 against timm."""

import pytest
from PIL import Image

from benchmarks.model_set import VARIANTS, ModelSet
from benchmarks.networks import NETWORKS
from examples import demo
from support import graphs, oracle
from support.command import run_cli_json

pytestmark = pytest.mark.full

IMAGENET_CATS = range(281, 286)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", NETWORKS)
def test_outputs_match_onnx_runtime(tmp_path, name, variant):
    network = NETWORKS[name]
    shapes = [network.get_input_shape(batch_size=1), network.get_input_shape(batch_size=3)]
    if variant.endswith("dynamic") and network.has_dynamic_size:
        shapes.append((2, 3, 160, 256))
    inputs = [graphs.make_noise(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    path = ModelSet().get_onnx_file(name, variant)
    oracle.assert_agrees_before_and_after_saving(path, inputs, tmp_path)


@pytest.fixture
def trained_resnet50():
    models = ModelSet()
    path = models.get_onnx_file("resnet50", "script")
    if models.is_seeded("resnet50"):
        pytest.skip("Hugging Face could not be reached when ResNet-50 was exported")
    return path


def test_the_demo_model_matches_the_pytorch_export(trained_resnet50, tmp_path):
    x = graphs.make_noise(1, 3, 224, 224)
    demo_model, _ = demo.download_model(tmp_path)
    oracle.assert_close(
        *(oracle.run(oracle.create_session(path), x) for path in (demo_model, trained_resnet50))
    )


def test_resnet50_top_class_matches_timm_on_jpeg_files(trained_resnet50, test_data):
    import timm
    import torch

    network = timm.create_model(NETWORKS["resnet50"].timm_name, pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))

    directory = test_data / "images/originals"
    expected = {}
    for image_path in (*directory.glob("*.JPEG"), *directory.glob("*.jpg")):
        with Image.open(image_path) as image, torch.no_grad():
            expected[str(image_path)] = int(network(transform(image.convert("RGB"))[None]).argmax())
    results = run_cli_json("run", trained_resnet50, directory, *demo.PREPROCESS_FLAGS)
    actual = {result["input"]: result["predictions"][0]["index"] for result in results}
    assert actual == expected
    assert actual[str(directory / "kitten_small.jpg")] in IMAGENET_CATS
