"""Hub configs: small untrained models in a directory, against timm and Transformers themselves."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import catamount
from support.images import make_noise_image

pytestmark = pytest.mark.full

# Landscape, portrait, and every remainder of the crop margin.
SIZES = [(160, 120), (120, 160), (131, 97), (97, 133), (135, 97), (137, 97), (64, 64), (21, 40)]
LABELS = ["ant", "bee", "cat"]
RESNET = {"embedding_size": 8, "hidden_sizes": [16], "depths": [1], "layer_type": "basic"}


@pytest.fixture(autouse=True)
def torch():
    import torch

    torch.manual_seed(0)
    with torch.no_grad():
        yield torch


def save_timm_model(directory, class_count=3, config=None, **data_config):
    import timm

    module = timm.create_model("test_resnet", num_classes=class_count).eval()
    module.pretrained_cfg |= {"input_size": (3, 32, 32), "test_input_size": None, **data_config}
    timm.models._hub.save_for_hf(module, directory, safe_serialization=True)
    path = directory / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | (config or {})))
    return module, timm.data.create_transform(**timm.data.resolve_model_data_config(module))


def assert_scores(model, image, labels, expected):
    actual = {prediction.label: prediction.probability for prediction in model.classify(image)}
    assert actual == pytest.approx(dict(zip(labels, expected.tolist(), strict=True)), abs=1e-5)


@pytest.mark.parametrize(
    "data_config",
    [
        {"input_size": (3, 32, 48), "crop_pct": 0.875},
        {"input_size": (3, 48, 32), "crop_pct": 0.9, "crop_mode": "squash"},
        {"crop_pct": 0.9, "interpolation": "lanczos"},
    ],
)
def test_timm_preprocessing(tmp_path, data_config):
    _, transform = save_timm_model(tmp_path, **data_config)
    model = catamount.compile(f"hf:{tmp_path}", cores=1)
    for image in map(make_noise_image, SIZES):
        assert_allclose(model.preprocess(image).array[0], transform(image), atol=1e-5)


def test_timm_label_names_as_a_sparse_mapping(tmp_path):
    module, transform = save_timm_model(tmp_path, config={"label_names": {"2": "cat", "0": "ant"}})
    image = make_noise_image(SIZES[0])
    expected = module(transform(image)[None])[0].softmax(0)
    assert_scores(
        catamount.compile(f"hf:{tmp_path}", cores=1), image, ["ant", "1", "cat"], expected
    )


def test_multi_label_timm_wrapper(tmp_path):
    import transformers

    config = {"label_names": LABELS, "problem_type": "multi_label_classification"}
    save_timm_model(tmp_path / "timm", config=config)
    module = transformers.AutoModelForImageClassification.from_pretrained(tmp_path / "timm")
    module.save_pretrained(tmp_path / "wrapper")
    image = make_noise_image(SIZES[1])
    rows = transformers.pipeline("image-classification", str(tmp_path / "wrapper"))(image)
    labels, scores = [row["label"] for row in rows], np.array([row["score"] for row in rows])
    for source in f"hf:{tmp_path / 'wrapper'}", module:
        assert_scores(catamount.compile(source, cores=1), image, labels, scores)


def test_timm_model_without_a_head_is_raw(tmp_path):
    module, transform = save_timm_model(tmp_path, class_count=0)
    model = catamount.compile(f"hf:{tmp_path}", cores=1)
    assert model.task == "raw"
    image = make_noise_image(SIZES[0])
    assert_allclose(model.run(image)[0], module(transform(image)[None]), atol=1e-4)


def test_transformers_model_without_a_head_is_raw(tmp_path):
    import transformers

    module = transformers.ResNetModel(transformers.ResNetConfig(**RESNET)).eval()
    processor = transformers.ViTImageProcessorPil(size={"height": 32, "width": 32})
    for part in module, processor:
        part.save_pretrained(tmp_path)
    model = catamount.compile(f"hf:{tmp_path}", cores=1)
    assert model.task == "raw"
    x = processor(make_noise_image(SIZES[0]), return_tensors="pt")["pixel_values"]
    expected = module(x)
    assert [output.name for output in model.outputs] == list(expected)
    for actual, tensor in zip(model.run(x), expected.values(), strict=True):
        assert_allclose(actual, tensor, atol=1e-4)


def make_size(height, width):
    return {"height": height, "width": width}


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("ConvNext", {"size": {"shortest_edge": 32}, "crop_pct": 0.9}),
        ("Bit", {"size": {"shortest_edge": 40}, "do_center_crop": False}),
        ("Bit", {"size": {"shortest_edge": 51}, "crop_size": make_size(32, 48)}),
        ("DeiT", {"size": make_size(39, 67), "crop_size": make_size(32, 48)}),
        ("Levit", {"size": {"shortest_edge": 32}, "crop_size": make_size(32, 32)}),
        ("PoolFormer", {"size": make_size(32, 32), "crop_size": make_size(32, 32)}),
        ("MobileViT", {"size": {"shortest_edge": 35}, "crop_size": make_size(32, 32)}),
        ("EfficientNet", {"size": make_size(32, 32), "rescale_offset": True}),
    ],
)
def test_transformers_preprocessing(tmp_path, kind, settings):
    import transformers

    config = transformers.ResNetConfig(id2label=dict(enumerate(LABELS)), **RESNET)
    module = transformers.ResNetForImageClassification(config).eval()
    processor = getattr(transformers, f"{kind}ImageProcessorPil")(**settings)
    for part in module, processor:
        part.save_pretrained(tmp_path)
    model = catamount.compile(f"hf:{tmp_path}", cores=1)
    for image in map(make_noise_image, SIZES):
        x = processor(image, return_tensors="pt")["pixel_values"]
        assert_allclose(model.preprocess(image).array, x, atol=1e-5)
        assert_scores(model, image, LABELS, module(x).logits[0].softmax(0))
