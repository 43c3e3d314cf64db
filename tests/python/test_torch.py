"""Compiles PyTorch modules and timm and Transformers models, and compares with those libraries."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import catamount
from examples.demo import get_cat_image
from support import command, graphs, oracle

full = pytest.mark.full


@pytest.fixture(scope="module")
def torch():
    import torch

    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    with torch.no_grad():
        yield torch
    torch.set_num_threads(thread_count)


@pytest.fixture(scope="module")
def cat():
    return Image.open(get_cat_image()).convert("RGB")


def test_invalid_arguments_are_rejected(classifier):
    with pytest.raises(catamount.InputError, match="only for a PyTorch module"):
        catamount.compile(classifier, example_inputs=graphs.make_noise(1))
    with pytest.raises(catamount.InputError, match="a path or a PyTorch module, not int"):
        catamount.compile(3)


def test_extras_are_imported_on_demand_and_named_when_missing():
    script = """
        import sys, catamount
        assert not {"torch", "PIL", "ray"} & set(sys.modules)
        sys.modules["torch"] = None
        try:
            catamount.compile("hf:timm/resnet18.a1_in1k")
        except catamount.InputError as error:
            print(error)
    """
    assert "pip install 'catamount[hub]'" in command.run_python(script)


@full
def test_a_module_is_exported_in_eval_mode_and_keeps_its_training_flags(torch, tmp_path):
    nn = torch.nn
    module = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Dropout(), nn.Flatten())
    module(torch.randn(4, 3, 8, 8))
    module[2].eval()
    model = catamount.compile(module, example_inputs=torch.randn(1, 3, 8, 8), cores=1)
    assert [layer.training for layer in module] == [True, True, False, True]

    model.save(tmp_path / "model.catm")
    x = torch.randn(3, 3, 8, 8)
    for candidate in model, catamount.load(tmp_path / "model.catm", cores=1):
        oracle.assert_close(candidate.run(x), [module.eval()(x).numpy()])
    with pytest.raises(catamount.InputError, match="detach"), torch.enable_grad():
        model.run(x.requires_grad_())


@full
def test_inputs_have_the_names_of_the_arguments(torch):
    class Pair(torch.nn.Module):
        def forward(self, left, right):
            return left - right, left * right

    a, b = graphs.make_noise(2, 3), graphs.make_noise(2, 3, seed=1)
    for example in (a, b), {"right": b, "left": a}:
        model = catamount.compile(Pair(), example_inputs=example, cores=1)
        oracle.assert_close(model.run({"left": a, "right": b}), [a - b, a * b])
    with pytest.raises(catamount.InputError, match="needs example_inputs"):
        catamount.compile(Pair())
    with pytest.raises(catamount.ModelError, match=r"cannot export Pair: .*right"):
        catamount.compile(Pair(), example_inputs=a)


@full
def test_a_timm_hub_model_matches_timm(torch, cat):
    import timm

    model = catamount.compile("hf:timm/resnet18.a1_in1k", cores=1)
    module = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    x = timm.data.create_transform(**timm.data.resolve_model_data_config(module))(cat)[None]
    assert_allclose(model.preprocess(cat).array, x, atol=1e-6)

    expected = module(x).softmax(1)[0].topk(5)
    for predictions in model.classify([cat, get_cat_image()]):
        assert [p.index for p in predictions] == expected.indices.tolist()
        assert_allclose([p.probability for p in predictions], expected.values, atol=1e-5)
        assert "cat" in predictions[0].label


@full
def test_a_transformers_hub_model_matches_its_pipeline(torch, cat):
    from transformers import pipeline

    actual = catamount.compile("hf:microsoft/resnet-50", cores=1).classify(cat, 2)
    expected = pipeline("image-classification", "microsoft/resnet-50")(cat, top_k=2)
    assert [prediction.label for prediction in actual] == [
        prediction["label"] for prediction in expected
    ]
    assert_allclose([p.probability for p in actual], [p["score"] for p in expected], atol=0.01)


def save_small_resnet(directory, processor, kind="ResNetForImageClassification", **config):
    import transformers

    sizes = {"embedding_size": 8, "hidden_sizes": [16], "depths": [1], "layer_type": "basic"}
    config = transformers.ResNetConfig(id2label=dict(enumerate(graphs.LABELS)), **sizes, **config)
    getattr(transformers, kind)(config).save_pretrained(directory)
    processor.save_pretrained(directory)
    return f"hf:{directory}"


@full
@pytest.mark.parametrize(
    ("kind", "settings", "activation"),
    [
        ("ConvNext", {"size": {"shortest_edge": 224}}, "softmax"),
        ("ViT", {"size": {"height": 96, "width": 128}}, "sigmoid"),
        ("Bit", {"size": {"shortest_edge": 256}}, "softmax"),
    ],
)
def test_a_transformers_classifier_provides_its_preprocessing_and_labels(
    torch, cat, tmp_path, kind, settings, activation
):
    import transformers

    processor = getattr(transformers, f"{kind}ImageProcessorPil")(**settings)
    problem = "multi_label_classification" if activation == "sigmoid" else None
    location = save_small_resnet(tmp_path, processor, problem_type=problem)
    module = transformers.AutoModelForImageClassification.from_pretrained(tmp_path)
    model = catamount.compile(module if kind == "ViT" else location, cores=1)

    square = cat.crop((0, 0, 300, 300))  # Its crop offsets need no rounding.
    x = processor(square, return_tensors="pt")["pixel_values"]
    assert_allclose(model.preprocess(square).array, x, atol=1e-5)
    logits = module(x).logits[0]
    expected = (logits.sigmoid() if problem else logits.softmax(0)).topk(5)
    predictions = model.classify(square)
    assert [p.label for p in predictions] == [graphs.LABELS[i] for i in expected.indices]
    assert_allclose([p.probability for p in predictions], expected.values, atol=1e-5)


@full
def test_unsupported_preprocessing_is_rejected(torch, tmp_path):
    import transformers

    # It pads the shorter side of a landscape image.
    processor = transformers.BitImageProcessorPil(
        size={"shortest_edge": 48}, crop_size={"height": 64, "width": 64}
    )
    location = save_small_resnet(tmp_path, processor)
    with pytest.raises(catamount.ModelError, match="a step that Catamount lacks"):
        catamount.compile(location, cores=1)
    model = catamount.compile(location, preprocess="raw", labels=list("abcdefg"), cores=1)
    white = Image.new("RGB", (8, 8), "white")
    assert np.all(model.preprocess(white).array == 255)
    assert model.classify(white)[0].label in "abcdefg"


@full
def test_a_missing_config_or_missing_weights_are_rejected(torch, tmp_path):
    import transformers

    with pytest.raises(catamount.FileError, match=r"config\.json"):
        catamount.compile(f"hf:{tmp_path}")
    location = save_small_resnet(tmp_path, transformers.ViTImageProcessorPil(), "ResNetModel")
    config = tmp_path / "config.json"
    config.write_text(config.read_text().replace("ResNetModel", "ResNetForMaskedImageModeling"))
    with pytest.raises(catamount.ModelError, match="not a trained classifier"):
        catamount.compile(location)
