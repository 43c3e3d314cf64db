"""Custom operators in Caffe, MXNet and TensorFlow models."""

import numpy as np
import pytest

import catamount
from benchmarks import caffe_files
from support import graphs, mxnet, tensorflow_files

X = graphs.make_noise(2, 3, 4, 4)


class Recorder:
    """Records its arguments, and returns twice input 0 and its per-sample sums."""

    def __call__(self, inputs, attributes):
        self.inputs, self.attributes = inputs, attributes
        return 2 * inputs[0], inputs[0].sum((1, 2, 3))


def run_after_reload(tmp_path, path, name, **options):
    """Saves, loads and runs a model of one custom operator, and returns its Recorder."""
    recorder = Recorder()
    catamount.compile(path, operators={name: recorder}, **options).save(tmp_path / "model.catm")
    model = catamount.load(tmp_path / "model.catm", operators={name: recorder})
    assert model.describe().operators == (name,)
    for actual, expected in zip(model.run(X), (2 * X, X.sum((1, 2, 3))), strict=True):
        np.testing.assert_allclose(actual, expected, 1e-5)
    return recorder


def write_caffe_net(tmp_path, text):
    path = tmp_path / "net.prototxt"
    path.write_text(f"""input: "data" input_shape {{ dim: [1, 3, 4, 4] }}
        layer {{ name: "odd" bottom: "data" top: "a" top: "b" {text} }}""")
    return path


@pytest.mark.parametrize("name", ["Python", "Twice"])
def test_a_caffe_python_layer_by_its_type_or_its_class(tmp_path, name):
    path = write_caffe_net(
        tmp_path, """type: "Python" python_param { module: "m" layer: 'Twice' param_str: "k: 2" }"""
    )
    with pytest.raises(catamount.ModelError, match=r"unsupported operators: Twice \(1\)"):
        catamount.compile(path)
    attributes = run_after_reload(tmp_path, path, name).attributes
    assert attributes == {"module": "m", "layer": "Twice", "param_str": "k: 2", "blobs": []}


def test_a_caffe_python_layer_by_its_class_may_have_unknown_fields(tmp_path):
    text = """type: "Python" python_param { layer: "Twice" } twice_param { factor: 2 }"""
    path = write_caffe_net(tmp_path, text)
    assert run_after_reload(tmp_path, path, "Twice").attributes["factor"] == 2


def test_a_layer_of_a_caffe_fork_gets_its_parameters_and_blobs(tmp_path):
    path = write_caffe_net(
        tmp_path,
        """type: "Reorg" reorg_param {  # A comment.
            stride: -2; scale: [1, 0.5f] flip: true mode: MAX size: 3 size: 4 filler < value: 1e-1 >
        }""",
    )
    blob = graphs.make_noise(3, 2)
    path.with_suffix(".caffemodel").write_bytes(caffe_files.encode_caffemodel({"odd": [blob]}))
    attributes = run_after_reload(tmp_path, path, "Reorg").attributes
    np.testing.assert_array_equal(attributes.pop("blobs"), [blob])
    assert attributes == {
        "stride": -2,
        "scale": [1.0, 0.5],
        "flip": True,
        "mode": "MAX",
        "size": [3, 4],
        "filler.value": 0.1,
    }


@pytest.mark.parametrize("name", ["Custom", "twice"])
def test_an_mxnet_custom_operator(tmp_path, name):
    weights = graphs.make_noise(5)
    prefix = mxnet.write_single_layer_model(
        tmp_path / "net", "Custom", X, weights, results=2, op_type="twice", k=2
    )
    recorder = run_after_reload(tmp_path, prefix, name, shapes={"data": X.shape})
    assert recorder.attributes == {"op_type": "twice", "k": "2"}
    np.testing.assert_array_equal(recorder.inputs[1], weights)


def test_an_mxnet_operator_that_is_named_like_a_training_head_keeps_its_inputs(tmp_path):
    weights = graphs.make_noise(5)
    prefix = mxnet.write_single_layer_model(
        tmp_path / "net", "DetectionOutput", X, weights, results=2
    )
    recorder = run_after_reload(tmp_path, prefix, "DetectionOutput", shapes={"data": X.shape})
    np.testing.assert_array_equal(recorder.inputs[1], weights)


def test_an_unknown_tensorflow_operation(tmp_path):
    attributes = {"count": 2, "rate": 0.5, "fast": True, "mode": "same", "sizes": (1, 2)}
    path = tensorflow_files.write_frozen_graph(
        tmp_path / "graph.pb",
        [
            tensorflow_files.make_placeholder("x", (-1, 3, 4, 4)),
            tensorflow_files.make_node("odd", "Twice", "x", _note="left out", **attributes),
        ],
    )
    recorder = run_after_reload(tmp_path, path, "Twice", outputs=["odd", "odd:1"])
    assert recorder.attributes == attributes | {"sizes": [1, 2]}


def test_tensorflow_function_resolves_named_outputs(tmp_path):
    files = tensorflow_files
    body = [files.make_node("odd", "Multiples", "x", N=2)]
    results = {"a": "odd:first:1", "b": "odd:last:0"}
    ends = {"a": ("call:0", X.shape), "b": ("call:1", X.shape)}
    directory = files.write_saved_model(
        tmp_path / "model",
        [
            files.make_placeholder("x", X.shape),
            files.make_node("call", "PartitionedCall", "x", f=files.make_function_name("layer")),
        ],
        {"serving_default": files.make_signature({"image": ("x:0", X.shape)}, ends)},
        variables={},
        functions=[files.make_function("layer", ["x"], body, results)],
        operators=[files.make_operator("Multiples", first="N", last="")],
    )
    operators = {"Multiples": lambda inputs, _: [k * inputs[0] for k in (2, 3, 4)]}
    outputs = catamount.compile(directory, operators=operators).run(X)
    np.testing.assert_allclose(outputs["a"], 3 * X)
    np.testing.assert_allclose(outputs["b"], 4 * X)
