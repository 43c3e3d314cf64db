"""Compares with TensorFlow. references/tensorflow_cases.py describes the files of each case."""

from collections import Counter

import numpy as np
import pytest

import catamount
from benchmarks.frameworks import ENVIRONMENTS
from support import command, frameworks, oracle

# Each model's input, a shape for it, and its output.
REAL_MODELS = {
    "cifar_frozen/frozen_model.pb": ("Input", (2, 32, 32, 3), "Output"),
    "cifar_savedmodel_tf1": ("Input", (2, 32, 32, 3), "Output"),
    "dscnn_savedmodel_tf2": ("input_1", (2, 49, 10, 1), "dense"),
    "fsrcnn/FSRCNN-small_x3.pb": ("IteratorGetNext", (1, 20, 31, 1), "NCHW_output"),
    "fsrcnn/FSRCNN_x2.pb": ("IteratorGetNext", (2, 20, 31, 1), "NCHW_output"),
    "mnist_savedmodel_tf2": ("flatten_input", (2, 28, 28), "dense"),
    "mnist_softmax_frozen/simple_mnist_tf.pb": ("Placeholder", (2, 784), "Softmax"),
    "mobilenet_025_frozen/mnet.pb": ("input_1", (2, 128, 128, 3), "output_0"),
}
CONVOLUTIONAL = (
    "convnext",
    "densenet",
    "efficientnet_v1",
    "efficientnet_v2",
    "inception",
    "mobilenet_v1",
    "mobilenet_v2",
    "mobilenet_v3",
    "nasnet",
    "resnet_v2",
    "xception",
)


def count_layer_kinds(model):
    return Counter(layer.kind for segment in model.describe().segments for layer in segment.layers)


def assert_matches_reference(model, directory, name):
    runs = sorted(directory.glob(f"{name}.*.npz"))
    assert runs
    for run in map(np.load, runs):
        inputs, expected = (
            {key.removeprefix(prefix): run[key] for key in run if key.startswith(prefix)}
            for prefix in ("in ", "out ")
        )
        outputs = model.run(inputs)
        assert {output.name for output in model.outputs} == set(expected)
        for key, expected_output in expected.items():
            assert outputs[key].dtype == expected_output.dtype, key
            if expected_output.dtype == np.float32 and expected_output.any():
                oracle.assert_close([outputs[key]], [expected_output])
            else:
                np.testing.assert_array_equal(outputs[key], expected_output, key, strict=True)


def compile_real_model(test_data, file):
    name, shape, _ = REAL_MODELS[file]
    return catamount.compile(test_data / "models/tensorflow" / file, shapes={name: shape})


@pytest.mark.parametrize("file", REAL_MODELS)
def test_real_models_keep_their_names_and_simplify(test_data, file):
    name, _, output = REAL_MODELS[file]
    model = compile_real_model(test_data, file)
    assert [port.name for port in model.inputs + model.outputs] == [name, output]
    kinds = count_layer_kinds(model)
    if file.startswith("fsrcnn"):  # A PReLU after each convolution, and a bias at the end.
        assert (kinds["binary"], kinds["transpose"]) == (kinds["conv"] - 1, 1)
    else:
        assert set(kinds) <= {"conv", "clamp", "pool", "reduce", "reshape", "dense", "softmax"}


@pytest.mark.frameworks
def test_real_models_match_tensorflow(test_data, tmp_path, subtests):
    directory = test_data / "models/tensorflow"
    assert {path.name for path in directory.iterdir()} == {
        file.split("/")[0] for file in REAL_MODELS
    }
    arguments = [
        word
        for file, (name, shape, output) in REAL_MODELS.items()
        for word in (directory / file, name, "x".join(map(str, shape)), output)
    ]
    frameworks.run("tensorflow", "tensorflow_files.py", tmp_path, *arguments)
    for file in REAL_MODELS:
        with subtests.test(file):
            assert_matches_reference(
                compile_real_model(test_data, file), tmp_path, (directory / file).stem
            )


@pytest.mark.frameworks
@pytest.mark.parametrize("script", ["operators", "programs"])
def test_small_graphs_match_tensorflow(tmp_path, subtests, script):
    frameworks.run("tensorflow", f"tensorflow_{script}.py", tmp_path)
    paths = sorted(path for path in tmp_path.iterdir() if path.suffix != ".npz")
    assert paths
    for path in paths:
        with subtests.test(path.stem):
            model = catamount.compile(path)
            assert_matches_reference(model, tmp_path, path.stem)
            if path.stem.startswith("dilated"):
                assert count_layer_kinds(model) == {"conv": 2}


@pytest.mark.frameworks
def test_keras_models_match_tensorflow_and_simplify(tmp_path, subtests):
    names = (*CONVOLUTIONAL, "segmenter", "upscaler", "vision_transformer")
    frameworks.run("tensorflow", "tensorflow_keras.py", tmp_path, *names)
    for name in names:
        with subtests.test(name):
            model = catamount.compile(tmp_path / name)
            assert_matches_reference(model, tmp_path, name)
            kinds = count_layer_kinds(model)
            assert name not in CONVOLUTIONAL or "transpose" not in kinds
            assert name != "convnext" or kinds["normalize"] == 23
            assert name != "vision_transformer" or (kinds["attention"], kinds["normalize"]) == (
                2,
                5,
            )


@pytest.mark.frameworks
@pytest.mark.parametrize("order", ["catamount, tensorflow as tf", "tensorflow as tf, catamount"])
def test_catamount_and_tensorflow_load_in_one_process(tmp_path, order):
    script = f"""if True:
        import sys, {order}
        double = tf.function(lambda x: x * 2).get_concrete_function(tf.TensorSpec([1]))
        tf.saved_model.save(tf.Module(), sys.argv[1], double)
        model = catamount.compile(sys.argv[1])
        print(model.run(double(tf.ones(1)).numpy())[0])
    """
    python = ENVIRONMENTS / "tensorflow/bin/python"
    assert command.check_output(python, "-c", script, tmp_path) == "[4.]\n"
