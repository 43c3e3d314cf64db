"""Prototxts that describe training: phases, losses, data layers and mean images."""

import numpy as np
import pytest
from PIL import Image

import catamount
from benchmarks.caffe_files import encode_blob, format_input_layer, format_layer, write_network
from support import command

TRAIN = "include { phase: TRAIN }"
MEAN = np.arange(3 * 9 * 9, dtype=np.float32).reshape(3, 9, 9) / 2
PIXELS = np.random.default_rng(0).integers(0, 256, (9, 9, 3), np.uint8)
BGR = PIXELS.transpose(2, 0, 1)[::-1].astype(np.float32)


def format_data_layers(transform="crop_size: 4"):
    """Returns Data layers for both phases. The TRAIN layer has a different crop size."""
    test = f"transform_param {{ {transform} }} include {{ phase: TEST }}"
    train = f"transform_param {{ crop_size: 8 mirror: true }} {TRAIN}"
    return "".join(
        format_layer("Data", "data", "", "data label", params) for params in (train, test)
    )


BODY = format_layer("Pooling", "main", "data", params="pooling_param { global_pooling: true }")
AUXILIARY = format_layer("TanH", "side", "data")


def format_loss(scores, kind="SoftmaxWithLoss", params=""):
    return format_layer(kind, f"{scores}/{kind}", f"{scores} label", params=params)


def compile_text(directory, text, **options):
    return catamount.compile(write_network(directory / "net.prototxt", text), **options)


@pytest.fixture
def image_path(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "image.png")
    return tmp_path / "image.png"


@pytest.fixture
def mean_file(tmp_path):
    path = tmp_path / "mean.binaryproto"
    path.write_bytes(encode_blob(MEAN, legacy_shape=True))
    return path


@pytest.mark.parametrize(
    "loss_layers",
    [
        format_loss("main") + format_loss("main", "Accuracy"),
        format_loss("main", params=TRAIN),
        format_loss("main") + AUXILIARY + format_loss("side", params="loss_weight: 0.3"),
        AUXILIARY + format_loss("side", params=TRAIN) + format_loss("main"),
        format_loss("main") + AUXILIARY + format_loss("side", "EuclideanLoss", "loss_weight: 5"),
        format_loss("main") + AUXILIARY + format_layer("Silence", "silence", "side", ""),
        format_layer("Softmax", "prob", "main")
        + format_loss("main")
        + format_loss("prob", "Accuracy"),
    ],
    ids=["accuracy", "train", "lighter", "earlier", "other", "silence", "explicit"],
)
def test_main_loss_becomes_a_softmax_and_other_heads_are_dropped(tmp_path, loss_layers):
    model = compile_text(tmp_path, format_data_layers() + BODY + loss_layers)
    assert [(port.name, port.shape) for port in model.inputs] == [("data", ("batch", 3, 4, 4))]
    assert [port.name for port in model.outputs] == ["prob"]
    x = np.log([1, 2, 5]).reshape(1, 3, 1, 1) * np.ones((4, 4))
    np.testing.assert_allclose(model.run(x)[0].ravel(), [1 / 8, 2 / 8, 5 / 8], 1e-6)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        ("EuclideanLoss", "main", 0),
        ("Accuracy", "main", 0),
        ("SigmoidCrossEntropyLoss", "prob", 0.5),
    ],
)
def test_non_softmax_main_loss_outputs_its_prediction(tmp_path, kind, name, value):
    outputs = compile_text(tmp_path, format_data_layers() + BODY + format_loss("main", kind)).run(
        np.zeros((1, 3, 4, 4))
    )
    assert len(outputs) == 1
    np.testing.assert_allclose(outputs[name], value, 1e-6)


def test_include_and_exclude_rules_use_the_net_state(tmp_path):
    rules = {
        "staged": 'include { stage: "deploy" min_level: 1 }',
        "unstaged": 'include { not_stage: "deploy" }',
        "low": "include { max_level: 1 }",
        "not_test": "exclude { phase: TEST }",
        "not_train": "exclude { phase: TRAIN }",
    }
    text = 'state { level: 2 stage: "deploy" }' + format_input_layer("x", (1, 2))
    text += "".join(format_layer("TanH", name, "x", params=rule) for name, rule in rules.items())
    assert [port.name for port in compile_text(tmp_path, text).outputs] == ["staged", "not_train"]


@pytest.mark.parametrize(
    ("kind", "params", "shape"),
    [
        ("ImageData", "image_data_param { new_height: 5 new_width: 6 is_color: false }", (1, 5, 6)),
        (
            "MemoryData",
            "memory_data_param { batch_size: 9 channels: 2 height: 5 width: 6 }",
            (2, 5, 6),
        ),
        ("DummyData", "dummy_data_param { num: 9 channels: 2 height: 5 width: 6 }", (2, 5, 6)),
        ("Data", 'transform_param { mean_file: "/elsewhere/mean.binaryproto" }', (3, 9, 9)),
    ],
)
@pytest.mark.usefixtures("mean_file")
def test_data_layer_determines_the_input_shape(tmp_path, kind, params, shape):
    model = compile_text(tmp_path, format_layer(kind, "data", params=params) + BODY)
    assert model.inputs[0].shape == ("batch", *shape)


def test_an_unknown_shape_names_the_option(tmp_path, mean_file):
    with pytest.raises(catamount.InputError, match=r"input 'data' is unknown.*shapes="):
        compile_text(tmp_path, format_data_layers("") + BODY)
    model = compile_text(tmp_path, format_data_layers("") + BODY, preprocess={"mean": mean_file})
    assert model.inputs[0].shape == ("batch", 3, 9, 9)


def test_the_mean_is_subtracted_before_the_scale(tmp_path, image_path):
    model = compile_text(
        tmp_path, format_data_layers("crop_size: 9 mean_value: [1, 2, 3] scale: 0.25") + BODY
    )
    expected = (BGR - np.reshape([1, 2, 3], (3, 1, 1))) / 4
    np.testing.assert_array_equal(model.preprocess(image_path).array[0], expected)


def test_one_channel_selects_grayscale(tmp_path, image_path):
    model = compile_text(tmp_path, format_data_layers("") + BODY, shapes={"data": (1, 1, 9, 9)})
    np.testing.assert_array_equal(
        model.preprocess(image_path).array[0, 0], Image.open(image_path).convert("L")
    )


def test_preset_replaces_the_preprocessing_and_an_option_overrides_it(tmp_path, image_path):
    text = format_data_layers("crop_size: 9 mean_value: 10 scale: 0.5") + BODY
    model = compile_text(tmp_path, text, preprocess="ml-suite")
    expected = BGR - np.reshape([104, 117, 123], (3, 1, 1))
    np.testing.assert_array_equal(model.preprocess(image_path).array[0], expected)
    model = compile_text(tmp_path, text, preprocess={"channels": "rgb"})
    np.testing.assert_array_equal(model.preprocess(image_path).array[0], (BGR[::-1] - 10) / 2)


def test_mean_image_is_cropped_like_the_image_and_saved(tmp_path, image_path, mean_file):
    text = format_data_layers('crop_size: 4 mean_file: "data/mean.binaryproto" scale: 0.5') + BODY
    compile_text(tmp_path, text).save(tmp_path / "net.catm")
    mean_file.unlink()
    preprocessed = catamount.load(tmp_path / "net.catm").preprocess(image_path)
    np.testing.assert_array_equal(preprocessed.array[0], (BGR - MEAN)[:, 2:6, 2:6] / 2)


def test_mean_image_applies_to_a_channels_last_input(tmp_path, mean_file):
    Image.new("RGB", (4, 6)).save(tmp_path / "black.png")
    text = format_input_layer("data", (1, 6, 4, 3)) + AUXILIARY
    model = compile_text(tmp_path, text, preprocess={"preset": "caffe", "mean": mean_file})
    expected = -MEAN[:, 1:7, 2:6].transpose(1, 2, 0)
    np.testing.assert_array_equal(model.preprocess(tmp_path / "black.png").array[0], expected)


def test_missing_mean_file_fails_only_for_image_inputs(tmp_path, image_path, mean_file):
    text = (
        format_data_layers('crop_size: 4 mean_file: "gone.binaryproto"')
        + BODY
        + format_loss("main")
    )
    prototxt = write_network(tmp_path / "net.prototxt", text)
    artifact = tmp_path / "net.catm"
    command.run_cli("compile", prototxt, "-o", artifact)
    assert catamount.load(artifact).run(np.zeros((1, 3, 4, 4)))[0].size == 3
    message = command.expect_cli_error("run", artifact, image_path)
    assert "gone.binaryproto" in message
    assert "--mean" in message
    for mean in (mean_file, "1,2,3"):
        assert "probability=" in command.run_cli("run", prototxt, image_path, "--mean", mean)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (None, "mean: cannot read .*bad.binaryproto"),
        (b"text", "bad.binaryproto: the file is not a mean image"),
        (encode_blob(np.ones((2, 3, 9, 9))), "one mean image.*2x3x9x9"),
        (encode_blob(np.ones((3, 3, 9))), "3x3x9.*does not cover.*3x4x4"),
        (encode_blob(np.ones((1, 9, 9))), "1x9x9.*does not cover.*3x4x4"),
    ],
    ids=["missing", "foreign", "several", "small", "grey"],
)
def test_invalid_mean_file_is_rejected(tmp_path, contents, message):
    path = tmp_path / "bad.binaryproto"
    if contents:
        path.write_bytes(contents)
    text = format_input_layer("data", (1, 3, 4, 4)) + BODY
    with pytest.raises(catamount.Error, match=message):
        compile_text(tmp_path, text, preprocess={"preset": "caffe", "mean": path})


def test_the_imagenet_mean_has_its_known_averages(tmp_path, test_data):
    mean = test_data / "models/caffe/imagenet_mean/imagenet_mean.binaryproto"
    Image.new("RGB", (8, 8)).save(tmp_path / "black.png")
    model = compile_text(tmp_path, format_data_layers("") + BODY, preprocess={"mean": mean})
    preprocessed = model.preprocess(tmp_path / "black.png").array
    assert preprocessed.shape == (1, 3, 256, 256)
    np.testing.assert_allclose(preprocessed.mean((0, 2, 3)), [-104.007, -116.669, -122.679], 1e-4)
