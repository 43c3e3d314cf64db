"""Each real model exports to a file that gives the same outputs in ONNX Runtime and Catamount."""

import json
from pathlib import Path

import numpy as np
import pytest

import catamount
import test_caffe_models as caffe_models
import test_mxnet_models as mxnet_models
import test_real_models as onnx_models
import test_tensorflow as tensorflow_models
from benchmarks import caffe_files
from support import caffe, converted, frameworks, graphs, mxnet, oracle, quantized

SEEDED_CAFFE = caffe_models.GRAPH_ONLY | {
    "bvlc_alexnet/train_val.prototxt": 227,
    "bvlc_googlenet/train_val.prototxt": 224,
    "nin_v1/nin.prototxt": 224,
    "ssd300_vgg/SSD300.prototxt": 300,
}
# A model of each format, with its input and the shape of a sample.
CALIBRATED = {
    "caffe/cifar10_m4/cifar10_m4_train_test.prototxt": ("data", (3, 32, 32)),
    "mxnet/cifar_resnet20_v1/cifar_resnet20_v1": ("data", (3, 32, 32)),
    "onnx/micro_kws_quantized/micro_kws_m_static_fp32.onnx": ("serving_default_input:0", (1960,)),
    "tensorflow/dscnn_savedmodel_tf2": ("input_1", (49, 10, 1)),
}
LAYER_TESTS = ("convolution", "inner_product", "lrn_channels", "pooling_ave", "pooling_max")


@pytest.fixture
def directory(tmp_path):
    """A temporary directory that is emptied afterwards, because the files are large."""
    yield tmp_path
    for file in tmp_path.iterdir():
        file.unlink()


def assert_converts(model, directory, x=None):
    """`x` defaults to noise, with 2 for each dynamic dimension."""
    (declared,) = model.inputs
    if x is None:
        x = graphs.make_noise(
            *(2 if isinstance(length, str) else length for length in declared.shape)
        )
    inputs = {declared.name: x}
    operators = converted.write(model, directory / "out.onnx")
    expected = model.run(inputs)
    oracle.assert_close(
        converted.create_session(directory / "out.onnx").run(None, inputs), expected
    )
    oracle.assert_close(catamount.compile(directory / "out.onnx").run(inputs), expected)
    return operators


@pytest.mark.parametrize("file", onnx_models.FLOAT_FILES)
def test_onnx(test_data, directory, file):
    shape, max_value = onnx_models.FLOAT_FILES[file]
    x = np.random.default_rng(0).random((1, *shape), np.float32) * max_value
    assert_converts(catamount.compile(test_data / "models/onnx" / file), directory, x)


@pytest.mark.parametrize("style", ["qdq", "qoperator"])
def test_quantized_onnx(test_data, directory, style):
    source = test_data / f"models/onnx/micro_kws_quantized/micro_kws_m_static_{style}.onnx"
    model = catamount.compile(source)
    converted.write(model, directory / "out.onnx")
    inputs = {model.inputs[0].name: graphs.make_noise(1, 1960)}
    tensors = quantized.assert_each_layer_agrees(directory / "out.onnx", inputs)
    scale = 1 / 255  # The quantization scale of the probabilities.
    np.testing.assert_allclose(tensors[model.outputs[0].name], model.run(inputs)[0], atol=scale)


@pytest.mark.parametrize("file", tensorflow_models.REAL_MODELS)
def test_tensorflow(test_data, directory, file):
    name, shape, _ = tensorflow_models.REAL_MODELS[file]
    model = catamount.compile(
        test_data / "models/tensorflow" / file, shapes={name: (None, *shape[1:])}
    )
    assert (
        assert_converts(model, directory, graphs.make_noise(3, *shape[1:])).count("Transpose") <= 2
    )


@pytest.mark.parametrize(
    "file", [*caffe_models.TRAINED, *(f"layer_tests/layer_{name}.prototxt" for name in LAYER_TESTS)]
)
def test_trained_caffe(test_data, directory, file):
    assert_converts(catamount.compile(test_data / "models/caffe" / file), directory)


def test_caffe_without_a_deploy_file(test_data, directory):
    prototxt = test_data / "models/caffe/cifar10_m4/cifar10_m4_train_test.prototxt"
    assert_converts(catamount.compile(prototxt, shapes={"data": (2, 3, 32, 32)}), directory)


@pytest.mark.parametrize("name", mxnet_models.TRAINED)
def test_trained_mxnet(test_data, directory, name):
    shapes = {"data": (None, *mxnet_models.TRAINED[name][1:])}
    assert_converts(catamount.compile(test_data / "models/mxnet" / name, shapes=shapes), directory)


@pytest.mark.parametrize("file", CALIBRATED)
def test_calibrated_int8(test_data, directory, file):
    name, shape = CALIBRATED[file]
    model = catamount.compile(
        test_data / "models" / file,
        shapes={name: (None, *shape)},
        precision="int8",
        calibration=[graphs.make_noise(2, *shape, seed=seed) for seed in range(4)],
        tolerance=1,
    )
    assert "QuantizeLinear" in converted.write(model, directory / "out.onnx")
    inputs = {name: graphs.make_noise(3, *shape, seed=9)}
    tensors = quantized.assert_each_layer_agrees(directory / "out.onnx", inputs)
    # Off-by-one roundings propagate, but the error stays well below that against f32.
    (output,) = model.outputs
    floats = catamount.compile(test_data / "models" / file, shapes={name: (None, *shape)})
    ours = model.run(inputs)[0]
    assert np.linalg.norm(tensors[output.name] - ours) < np.linalg.norm(
        floats.run(inputs)[0] - ours
    )


@pytest.mark.frameworks
def test_keras(tmp_path, subtests):
    names = ("efficientnet_v1", "mobilenet_v3", "segmenter", "upscaler", "vision_transformer")
    frameworks.run("tensorflow", "tensorflow_keras.py", tmp_path, *names)
    for name in names:
        with subtests.test(name):
            converted.write(catamount.compile(tmp_path / name), tmp_path / "out.onnx")
            for run in map(np.load, tmp_path.glob(f"{name}.*.npz")):
                inputs = {key[3:]: run[key] for key in run if key.startswith("in ")}
                reference = converted.create_session(tmp_path / "out.onnx")
                expected = [run[f"out {end.name}"] for end in reference.get_outputs()]
                oracle.assert_close(reference.run(None, inputs), expected)


@pytest.mark.frameworks
@pytest.mark.parametrize("file", SEEDED_CAFFE)
def test_seeded_caffe(test_data, directory, file):
    prototxt, side = test_data / "models/caffe" / file, SEEDED_CAFFE[file]
    weights = directory / "seeded.caffemodel"
    weights.write_bytes(
        caffe_files.encode_caffemodel(caffe.make_seeded_blobs(prototxt, (3, side, side)))
    )
    operators = assert_converts(catamount.compile(prototxt, weights), directory)
    assert "ssd" in file or "Transpose" not in operators


@pytest.mark.frameworks
@pytest.mark.parametrize("name", mxnet_models.GRAPHS)
def test_seeded_mxnet(test_data, directory, name):
    shape = mxnet_models.GRAPHS[name]
    prefix = mxnet_models.seeded(test_data, name, shape, directory)
    assert_converts(catamount.compile(prefix, shapes={"data": shape}), directory)


def assert_suppression_converts(prefix, x, directory):
    """Converts the model from its box_nms on. Seeded weights give scores that differ in the last
    bit, so two runtimes rank the boxes alike only if they are given the same scores."""
    symbol = json.loads(Path(f"{prefix}-symbol.json").read_text())
    (nms,) = (node for node in symbol["nodes"] if node["op"].endswith("box_nms"))
    before = mxnet_models.variant(prefix, "before", symbol | {"heads": nms["inputs"]})
    ((name, boxes),) = dict(mxnet.run(before, x)).items()
    rest = catamount.compile(prefix, inputs=name, shapes={name: boxes.shape})
    assert_converts(rest, directory, boxes)


@pytest.mark.frameworks
@pytest.mark.parametrize("name", mxnet_models.INT8_GRAPHS)
def test_quantized_mxnet(test_data, directory, monkeypatch, name):
    """Compares with MXNet layer by layer, running the exported model in ONNX Runtime."""
    shape = mxnet_models.INT8_GRAPHS[name]
    prefix = mxnet_models.seeded(test_data, name, shape, directory)
    path, x = directory / "out.onnx", mxnet.make_random_array(*shape)
    whole = mxnet.compile_for_inputs(prefix, {"data": x})
    operators = converted.write(whole, path)
    assert operators.count("DequantizeLinear") > operators.count("Conv")
    shapes = [end.shape for end in whole.outputs]
    assert [y.shape for y in converted.create_session(path).run(None, {"data": x})] == shapes
    precisions = [
        [layer.precision for layer in mxnet.get_layers(model) if "conv" in layer.kind]
        for model in (whole, catamount.compile(path))
    ]
    assert precisions[0] == precisions[1]

    if "ssd" in name:
        assert_suppression_converts(prefix, x, directory)

    class InOnnxRuntime:
        def __init__(self, prefix, inputs):
            converted.write(compile_for(prefix, inputs), path)

        def run(self, inputs):
            return converted.create_session(path, optimized=False).run(None, inputs)

    compile_for = mxnet.compile_for_inputs
    monkeypatch.setattr(mxnet, "compile_for", InOnnxRuntime)
    mxnet_models.assert_each_layer_matches(prefix, x)
