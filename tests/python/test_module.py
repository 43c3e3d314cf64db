"""The Python API: input and output arrays, options, result types and error messages."""

import dataclasses
import gc
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import catamount
from support import graphs, oracle

X = graphs.make_noise(2, 3, 16, 16)


def make_read_only(x):
    return np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape)


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


INPUT_VARIANTS = {
    "plain": X,
    "by name": {"x": X},
    "read-only": make_read_only(X),
    "float64": X.astype(np.float64),
    "big-endian": X.astype(">f4"),
    "column-major": np.asfortranarray(X),
    "strided": np.repeat(X, 2, axis=3)[..., ::2],
    "reversed": X[::-1].copy()[::-1],
    "unaligned": np.frombuffer(b"." + X.tobytes(), np.float32, offset=1).reshape(X.shape),
    "lists": X.tolist(),
    "DLPack": OnlyDLPack(X),
    "strided DLPack": OnlyDLPack(np.asfortranarray(X)),
    "buffer": memoryview(X),
}


@pytest.mark.parametrize("variant", INPUT_VARIANTS)
def test_every_array_type_and_layout_gives_the_same_result(classifier, variant):
    outputs = catamount.compile(classifier).run(INPUT_VARIANTS[variant])
    oracle.assert_close(outputs, oracle.run(oracle.create_session(classifier), X))


def test_bytes_are_an_array_of_uint8(tmp_path):
    model = catamount.compile(graphs.write_identity(tmp_path / "identity.onnx", "uint8", "[3]"))
    assert model.run(b"abc")[0].tolist() == [97, 98, 99]


@pytest.mark.parametrize("variant", ["DLPack", "buffer"])
def test_a_single_array_is_one_calibration_batch(classifier, variant):
    outputs = [
        catamount.compile(classifier, precision="int8", calibration=data).run(X)[0]
        for data in (X, INPUT_VARIANTS[variant])
    ]
    np.testing.assert_array_equal(*outputs)


def test_contiguous_inputs_and_outputs_are_not_copied(tmp_path):
    text = "relu (float[1, 1000000] x) => (float[1, 1000000] y) { y = Relu(x) }"
    model = catamount.compile(graphs.write_model(tmp_path / "m.onnx", text))
    x = graphs.make_noise(1, 1_000_000)

    def measure_allocated_bytes(array):  # NumPy reports its buffers to tracemalloc.
        tracemalloc.start()
        model.run(array)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert measure_allocated_bytes(x[:, ::-1]) >= x.nbytes
    assert measure_allocated_bytes(x) < x.nbytes / 100
    assert measure_allocated_bytes(make_read_only(x)) < x.nbytes / 100
    assert not model.run(x)[0].flags.owndata


def test_outputs_are_independent_of_inputs_weights_and_later_runs(tmp_path):
    text = "ends (float[3] x) => (float[3] y, float[3] c) { y = Identity(x)  c = Identity(w) }"
    x, w = graphs.make_noise(2, 3)
    catamount.compile(graphs.write_model(tmp_path / "m.onnx", text, w=w)).save(tmp_path / "m.catm")
    model = catamount.load(tmp_path / "m.catm")
    for output in model.run(x):
        assert not np.shares_memory(output, x)
        output[:] = 0
    outputs = model.run(x)
    model.run(-x)
    del model
    gc.collect()
    np.testing.assert_array_equal(list(outputs), [x, w])


def test_outputs_are_indexed_by_position_and_by_name(tmp_path):
    outputs = catamount.compile(graphs.write_detector(tmp_path / "m.onnx")).run(X[:1])
    boxes, heat = outputs
    assert outputs["boxes"] is outputs[0] is boxes
    assert outputs["heat"] is outputs[-1] is outputs[1:][0] is heat
    assert list(dict(outputs)) == ["boxes", "heat"]
    assert "heat" in outputs
    with pytest.raises(KeyError):
        outputs["missing"]
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(outputs))["heat"], heat)


def test_several_inputs_need_their_names(tmp_path):
    model = catamount.compile(graphs.write_subtraction(tmp_path / "m.onnx"))
    a, b = graphs.make_noise(2, 5, 3)
    np.testing.assert_array_equal(model.run({"b": b, "a": a})["y"], a - b)
    with pytest.raises(catamount.InputError, match="'a', 'b'"):
        model.run(a)


def test_model_metadata(artifact):
    model = catamount.load(str(artifact), cores=1)
    assert model.inputs == (catamount.TensorInfo("x", ("batch", 3, 16, 16), np.dtype("float32")),)
    assert model.outputs == (catamount.TensorInfo("y", ("batch", 7), np.dtype("float32")),)
    assert (model.cores, model.is_classifier) == (1, True)
    assert repr(model) == "<catamount.Model x: float32[batch, 3, 16, 16] -> y: float32[batch, 7]>"
    description = model.describe()
    assert (description.labels, description.activation) == (7, "softmax")
    assert description.stored_plans == (description.target,)
    assert description.preprocessing["resize"] == "18"
    assert description.weight_bytes >= 4 * (8 * 27 + 8 * 7)
    assert "conv" in [layer.kind for layer in description.segments[0].layers]


def test_options_fix_shapes_and_select_outputs(classifier):
    model = catamount.compile(
        classifier, shapes={"x": np.array([2, 3, 8, 8])}, outputs="features", target="reference"
    )
    assert [(info.name, info.shape) for info in model.outputs] == [("features", (2, 8))]
    assert model.describe().target == "reference"


def test_a_fixed_batch_size_accepts_other_sizes(tmp_path):
    source = graphs.write_classifier(tmp_path / "m.onnx", shape="1, 3, 16, 16")
    assert catamount.compile(source).describe().any_batch
    oracle.assert_agrees_before_and_after_saving(source, [X[:1], X], tmp_path)


def test_preprocessing_options_accept_numbers_and_sequences(tmp_path, image_path):
    source = graphs.write_detector(tmp_path / "m.onnx")
    options = {"preset": "raw", "fit": "stretch"}
    plain = catamount.compile(source, preprocess=options).preprocess(image_path)
    assert (plain.array.shape, plain.scale, plain.offset) == (graphs.SHAPE, (0.25, 0.5), (0, 0))
    options |= {"scale": 1 / 255, "mean": (0.1, 0.2, 0.3), "std": np.float32([0.5])}
    scaled = catamount.compile(source, preprocess=options).preprocess(image_path)
    expected = (plain.array / 255 - np.reshape([0.1, 0.2, 0.3], (3, 1, 1))) / 0.5
    np.testing.assert_allclose(scaled.array, expected, atol=1e-6)


def test_verify_and_profile(artifact):
    model = catamount.load(artifact)
    passed, failed = model.verify(), model.verify(X, tolerance=0)
    assert passed
    assert [output.name for output in passed.outputs] == ["y"]
    assert "f32" in {layer.precision for layer in passed.layers}
    assert all(layer.error <= layer.limit == 1e-4 for layer in passed.layers)
    assert not failed
    assert failed.first_difference.error > 0
    assert model.sample_inputs({"x": (4, 3, 16, 16)})["x"].shape == (4, 3, 16, 16)
    assert sum(step.multiply_adds for step in model.profile(X, runs=2)) >= 2 * 16 * 16 * 8 * 27


def test_every_result_type_has_all_fields_and_survives_pickling(classifier, image_path):
    model = catamount.compile(
        classifier, preprocess=graphs.PREPROCESS, precision="int8", calibration=X
    )
    image_list = image_path.with_suffix(".txt")
    image_list.write_text(f"{image_path.name} 0\n")
    description, verification = model.describe(), model.verify(X)
    evaluation = model.evaluate(image_list, against=model)
    results = [
        *(description, description.quantization, description.segments[0]),
        *(verification, verification.outputs[0], verification.layers[0]),
        *(evaluation, evaluation.against),
        description.segments[0].layers[0],
        model.inputs[0],
        model.group_status,
        model.classify(image_path)[0],
        model.profile(X, runs=1)[0],
    ]
    for result in results:
        assert type(result) is getattr(catamount, type(result).__name__)
        # `replace` reads every field and calls the constructor.
        assert result == dataclasses.replace(result) == pickle.loads(pickle.dumps(result))
    prepared = model.preprocess(image_path)
    restored = pickle.loads(pickle.dumps(prepared))
    assert (restored.scale, restored.offset) == (prepared.scale, prepared.offset)
    np.testing.assert_array_equal(restored.array, prepared.array)


def test_an_artifact_can_be_saved_over_itself(artifact):
    model = catamount.load(artifact)
    expected = model.run(X)[0]
    model.save(artifact)
    np.testing.assert_array_equal(model.run(X)[0], expected)
    np.testing.assert_array_equal(catamount.load(artifact).run(X)[0], expected)


def test_the_package_includes_type_information():
    package = Path(catamount.__file__).resolve().parent
    assert (package / "py.typed").exists()
    assert (package / "_core.pyi").exists()
