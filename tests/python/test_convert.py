"""Converting to ONNX. test_onnx_operators.py also converts each of its cases."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

import catamount
from support import command, converted, graphs, quantized

IMAGE_BATCHES = [{"x": graphs.make_noise(*shape)} for shape in ((1, 4, 8, 12), (3, 4, 7, 9))]


def compile_text(tmp_path, text, shape="n, 4, h, w", **weights):
    text = f"g (float[{shape}] x) => (float[] y) {{ {text} }}"
    return catamount.compile(graphs.write_model(tmp_path / "in.onnx", text, **weights), cores=1)


def test_export_preserves_classifier_structure(tmp_path, classifier):
    path = tmp_path / "out.onnx"
    batches = [{"x": graphs.make_noise(rows, 3, 16, 16)} for rows in (1, 3)]
    operators = converted.assert_round_trip(catamount.compile(classifier), path, batches)
    assert operators == ["Conv", "Relu", "GlobalAveragePool", "Flatten", "Gemm"]
    model = onnx.load(path)
    assert [node.name for node in model.graph.node if node.op_type != "Flatten"] == [
        *("conv", "relu", "pooled", "scores")
    ]
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 17)]
    assert model.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "batch"


def test_export_adds_no_transposes_between_layers(tmp_path):
    model = catamount.compile(quantized.make_network(tmp_path / "in.onnx"))
    operators = converted.assert_round_trip(
        model, tmp_path / "out.onnx", quantized.make_calibration()
    )
    assert not {"Transpose", "Reshape", "Identity"} & set(operators)


def test_a_channels_last_model_is_transposed_only_at_its_ends(tmp_path):
    text = """a = Transpose<perm = [0, 3, 1, 2]>(x) b = Conv(a, k) c = Resize(b, , s)
        d = Conv(c, k) e = Concat<axis = 1>(c, d) y = Transpose<perm = [0, 2, 3, 1]>(e)"""
    weights = {"k": graphs.make_noise(4, 4, 1, 1), "s": np.float32([1, 1, 2, 2])}
    model = compile_text(tmp_path, text, "n, h, w, 4", **weights)
    batches = [{"x": graphs.make_noise(2, 5, 6, 4)}]
    assert converted.assert_round_trip(model, tmp_path / "out.onnx", batches) == [
        *("Transpose", "Conv", "Resize", "Conv", "Concat", "Transpose")
    ]


@pytest.mark.parametrize(
    ("middle", "transposes"),
    [
        ('b = DepthToSpace<blocksize = 2, mode = "CRD">(a) c = Concat<axis = 1>(b, b, b, b)', 1),
        ("s = Shape(a) b = Reshape(a, groups) t = Transpose<perm = [0, 2, 1, 3]>(b)"
         " c = Reshape(t, s)", 1),
        ("c = InstanceNormalization(a, slope, slope)", 0),
        ("c = LRN<size = 3>(a)", 0),
        ("c = Softmax<axis = 1>(a)", 0),
        ("c = AveragePool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1>(a)", 0),
    ],
)  # fmt: skip
def test_layers_between_convolutions_keep_the_layout(tmp_path, middle, transposes):
    weights = {"k": graphs.make_noise(4, 4, 1, 1), "slope": graphs.make_noise(4)}
    text = f"a = Conv(x, k) {middle} y = Conv(c, k)"
    model = compile_text(tmp_path, text, groups=np.int64([0, 2, 2, -1]), **weights)
    operators = converted.assert_round_trip(model, tmp_path / "out.onnx", IMAGE_BATCHES)
    assert operators.count("Transpose") == transposes


def test_outputs_may_be_inputs_constants_or_each_other(tmp_path):
    text = """g (float[n] x) => (float[n] a, float[n] b, float[n] c, float[2] d)
        { a = Identity(x) b = Relu(x) c = Identity(b) d = Identity(k) }"""
    model = catamount.compile(
        graphs.write_model(tmp_path / "in.onnx", text, k=graphs.make_noise(2))
    )
    converted.assert_round_trip(model, tmp_path / "out.onnx", [{"x": graphs.make_noise(5)}])


def assert_qdq(model, path):
    operators = converted.write(model, path)
    inputs = {"x": graphs.make_noise(*quantized.NETWORK_INPUT, seed=99)}
    expected = model.run(inputs)[0]
    tensors = quantized.assert_each_layer_agrees(path, inputs)
    np.testing.assert_allclose(tensors["y"], expected, atol=2e-3)
    # With its rewrites on, ONNX Runtime fuses the layers, and rounds their biases.
    np.testing.assert_allclose(
        converted.create_session(path).run(None, inputs)[0], expected, atol=0.03
    )
    reimported = catamount.compile(path)
    np.testing.assert_allclose(reimported.run(inputs)[0], expected, atol=2e-3)
    return operators, reimported


def test_int8_becomes_qdq_and_imports_as_int8_again(tmp_path):
    model = catamount.compile(
        quantized.make_network(tmp_path / "in.onnx"),
        precision="int8",
        calibration=quantized.make_calibration(),
        tolerance=0.5,
    )
    operators, reimported = assert_qdq(model, tmp_path / "out.onnx")
    assert quantized.count_integer_layers(reimported) == quantized.count_integer_layers(model) > 0
    assert operators.count("DequantizeLinear") >= 2 * quantized.count_integer_layers(model)
    stored = onnx.load(tmp_path / "out.onnx").graph.initializer
    int8_weights = [t for t in stored if t.data_type == onnx.TensorProto.INT8 and len(t.dims) > 1]
    assert len(int8_weights) == quantized.count_integer_layers(model)


def test_dynamic_quantization_stays_dynamic(tmp_path):
    source = tmp_path / "in.onnx"
    quantization.quantize_dynamic(quantized.make_network(tmp_path / "float.onnx"), source)
    model = catamount.compile(source)
    converted.write(model, tmp_path / "out.onnx")
    reference = converted.create_session(tmp_path / "out.onnx")
    for gain in (1, 5):
        inputs = {"x": gain * graphs.make_noise(*quantized.NETWORK_INPUT)}
        np.testing.assert_allclose(reference.run(None, inputs)[0], model.run(inputs)[0], atol=0.03)


def test_the_command_converts_source_models_and_artifacts(tmp_path, classifier, artifact):
    first, second = tmp_path / "first.onnx", tmp_path / "second.onnx"
    assert command.run_cli("convert", classifier, "-o", first).startswith(f"wrote {first}")
    report = command.run_cli_json("convert", artifact, "-o", second)
    assert report == {"onnx": str(second), "bytes": second.stat().st_size}
    assert first.read_bytes() == second.read_bytes()


def test_the_command_cuts_and_fixes_shapes(tmp_path, classifier):
    path = tmp_path / "out.onnx"
    command.run_cli("convert", classifier, "-o", path, "--output", "relu", "--shape", "x=2x3x8x8")
    (output,) = converted.create_session(path).get_outputs()
    assert (output.name, output.shape) == ("relu", [2, 8, 8, 8])


def test_shape_option_allows_dynamic_batch_size(tmp_path, classifier):
    path = tmp_path / "out.onnx"
    command.run_cli("convert", classifier, "-o", path, "--shape", "x=Nx3x8x8")
    assert converted.create_session(path).get_inputs()[0].shape == ["batch", 3, 8, 8]
    timed = command.run_cli_json("bench", classifier, "--shape", "x=Nx3x8x8", "--runs", 1)
    assert timed["shapes"] == {"x": [1, 3, 8, 8]}


def test_failed_convert_modifies_no_file(tmp_path, classifier):
    before = classifier.read_bytes()
    assert "overwrite" in command.expect_cli_error(
        "convert", classifier, "-o", classifier, status=2
    )
    assert "missing" in command.expect_cli_error(
        "convert", classifier, "-o", tmp_path / "missing" / "a.onnx"
    )
    assert classifier.read_bytes() == before
    assert list(tmp_path.iterdir()) == [classifier]
