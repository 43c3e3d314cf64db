"""Pre-quantized models agree with ONNX Runtime layer by layer, and run as integer layers."""

import numpy as np
import onnx
import pytest
from onnx import helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import catamount
from support import graphs, quantized

# Tolerance on the probabilities. Off-by-one quantized values accumulate over the layers.
MAX_DRIFT = 0.03


@pytest.mark.parametrize("weight_type", quantized.QUANTIZED_TYPES)
@pytest.mark.parametrize("input_type", quantized.QUANTIZED_TYPES)
def test_the_oracle_does_not_saturate(tmp_path, input_type, weight_type):
    x, w = np.iinfo(input_type).max, np.iinfo(weight_type).max
    inputs, constants = (
        {"x": np.full((2, 8), x, input_type)},
        {"w": np.full((8, 2), w, weight_type)},
    )
    path = quantized.write(tmp_path / "matmul.onnx", "y = MatMulInteger(x, w)", inputs, constants)
    assert (quantized.compute_all_tensors(onnx.load(path), inputs)["y"] == 8 * x * w).all()


class SampleReader(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self.samples = iter(samples)

    def get_next(self):
        return next(self.samples, None)


def check_network(path, inputs=None, layers=quantized.NETWORK_LAYERS):
    inputs = inputs or {"x": graphs.make_noise(*quantized.NETWORK_INPUT, seed=99)}
    tensors = quantized.assert_each_layer_agrees(path, inputs)
    model = catamount.compile(path)
    (y,) = model.run(inputs)
    np.testing.assert_allclose(y, tensors[model.outputs[0].name], atol=MAX_DRIFT)
    model.save(path.with_suffix(".catm"))
    np.testing.assert_array_equal(catamount.load(path.with_suffix(".catm")).run(inputs)[0], y)
    quantized.assert_runs_in_integers(model, layers)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("activations", "weights"), [("QUInt8", "QInt8"), ("QInt8", "QInt8"), ("QUInt8", "QUInt8")]
)
@pytest.mark.parametrize("style", ["QDQ", "QOperator"])
def test_static_quantization(tmp_path, style, activations, weights, per_channel):
    quantization.quantize_static(
        quantized.make_network(tmp_path / "float.onnx"),
        tmp_path / "quantized.onnx",
        SampleReader(quantized.make_calibration()),
        quant_format=QuantFormat[style],
        per_channel=per_channel,
        activation_type=QuantType[activations],
        weight_type=QuantType[weights],
    )
    check_network(tmp_path / "quantized.onnx")


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("weights", ["QInt8", "QUInt8"])
def test_dynamic_quantization(tmp_path, weights, per_channel):
    quantization.quantize_dynamic(
        quantized.make_network(tmp_path / "float.onnx"),
        tmp_path / "quantized.onnx",
        per_channel=per_channel,
        weight_type=QuantType[weights],
    )
    check_network(tmp_path / "quantized.onnx")


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_1d_convolution_runs_in_integers(tmp_path, is_dynamic):
    inputs = {"x": graphs.make_noise(2, 4, 9)}
    source, path = tmp_path / "float.onnx", tmp_path / "quantized.onnx"
    quantized.write(
        source, "y = Conv<pads = [1, 2]>(x, k)", inputs, {"k": graphs.make_noise(5, 4, 3)}
    )
    if is_dynamic:
        quantization.quantize_dynamic(source, path)
    else:
        quantization.quantize_static(source, path, SampleReader([inputs]), per_channel=True)
    quantized.assert_each_layer_agrees(path, inputs)
    quantized.assert_runs_in_integers(catamount.compile(path), 1)


@pytest.mark.full
@pytest.mark.parametrize("preset", ["performance", "mixed"])
def test_nncf(tmp_path, monkeypatch, preset):
    monkeypatch.setenv("CI", "true")  # Otherwise NNCF sends usage statistics.
    import nncf

    model = nncf.quantize(
        onnx.load(quantized.make_network(tmp_path / "float.onnx")),
        nncf.Dataset(quantized.make_calibration()),
        preset=nncf.QuantizationPreset(preset),
    )
    onnx.save(model, tmp_path / "quantized.onnx")
    check_network(tmp_path / "quantized.onnx")


@pytest.mark.parametrize("style", ["qdq", "qoperator"])
def test_published_keyword_spotter(test_data, tmp_path, style):
    model = onnx.load(
        test_data / f"models/onnx/micro_kws_quantized/micro_kws_m_static_{style}.onnx"
    )
    onnx.save(model, tmp_path / "model.onnx")
    x = np.random.default_rng(0).random((1, 1960), np.float32)
    check_network(tmp_path / "model.onnx", {model.graph.input[0].name: x})
    assert catamount.compile(tmp_path / "model.onnx").describe().activation == "none"


def make_integers(dtype, *shape):
    bounds = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(bounds.min, bounds.max, shape, dtype, True)


def make_constants(dtype):
    """Scales s*, zero points z* and weights w*; names that end in 4 are per-channel."""
    return {
        "s": np.float32(0.02),
        "t": np.float32(0.07),
        "sw": np.float32(0.004),
        "s4": np.array([0.002, 0.003, 0.005, 0.007], np.float32),
        "s256": np.float32(1 / 256),
        "z": make_integers(dtype, 2)[0] // 2,
        "low": dtype(np.iinfo(dtype).min),
        "z4": make_integers(dtype, 4),
        "w": make_integers(dtype, 4, 4),
        "k": make_integers(dtype, 4, 2, 3, 3),
        "bias": np.array([900, -70, 0, 4000], np.int32),
        "shift": graphs.make_noise(4),
        "mask": graphs.make_noise(4) > 0,
        "twice": np.array([1, 1, 2, 2], np.float32),
        "pads": [0, 0, 1, 2, 0, 0, 2, 1],
    }


IMAGE = (2, 4, 5, 4)
MATRIX = (4, 4)
OPERATORS = {
    "y = DequantizeLinear<axis = -1>(x, s4, z4)": IMAGE,
    "f = DequantizeLinear(x, s)  y = QuantizeLinear(f, s4, z4)": IMAGE,
    "f = DequantizeLinear(x, s, z)  y = QuantizeLinear<output_dtype = 3>(f, t)": IMAGE,
    "f = ms.DequantizeLinear(x, s, z)  y = ms.QuantizeLinear(f, t, z)": IMAGE,
    "y = MaxPool<kernel_shape = [2, 2], pads = [1, 0, 0, 1]>(x)": IMAGE,
    'y = Pad<mode = "reflect">(x, pads)': IMAGE,
    "y = Pad(x, pads, z)": IMAGE,
    "y = Resize(x, , twice)": IMAGE,
    'y = Resize<mode = "linear">(x, , twice)': IMAGE,
    "y = QLinearConv<group = 2, pads = [1, 0, 2, 1]>(x, s, z, k, sw, z, t, z, bias)": IMAGE,
    "y = ms.QLinearConv<group = 2, channels_last = 1>(x, s, z, k, sw, z, t, z)": IMAGE,
    "y = QLinearMatMul(x, s, z, w, s4, z4, t, z)": IMAGE,
    "y = QLinearMatMul(x, s, z, x, sw, z, t, z)": MATRIX,
    "y = ms.QGemm<alpha = 0.5, transA = 1>(x, s, z, w, s4, z4, bias, t, z)": MATRIX,
    "y = ms.QGemm<transB = 1>(x, s, z, w, s4, z4, bias)": MATRIX,
    "y = ms.QLinearAdd(x, s, z, z4, sw, z, t, z)": IMAGE,
    "y = ms.QLinearMul(x, s, z, x, sw, z, t, z)": IMAGE,
    "y = ms.QLinearConcat<axis = 2>(t, z, x, s, z, x, t, z)": IMAGE,
    "y = ms.QLinearAveragePool<kernel_shape = [2, 3], channels_last = 1>(x, s, z, s, z)": IMAGE,
    "y = ms.QLinearGlobalAveragePool<channels_last = 1>(x, s, z, s, z)": IMAGE,
    "y = ms.QLinearLeakyRelu<alpha = 0.3>(x, s, z, s, z)": IMAGE,
    "y = ms.QLinearSigmoid(x, s, z, s256, low)": IMAGE,
    "y = ms.QLinearSoftmax<opset = 13, axis = 1>(x, s, z, s256, low)": IMAGE,
    "y = ms.QLinearSoftmax<opset = 11, axis = 2>(x, s, z, s256, low)": IMAGE,
    "y = ms.QLinearSoftmax<opset = 11>(x, s, z, s256, low)": IMAGE,
    "y = ms.QLinearWhere(mask, x, s, z, w, sw, z, t, z)": MATRIX,
    "y = ConvInteger<group = 2, pads = [1, 1, 1, 1]>(x, k, z, z)": IMAGE,
    "y = MatMulInteger(x, w, z, z4)": IMAGE,
    "y = ms.MatMulIntegerToFloat(x, w, s, s4, z, z4, shift)": IMAGE,
    "f = DequantizeLinear(x, s, z)  y = ms.DynamicQuantizeMatMul(f, w, s4, z4, shift)": IMAGE,
}


@pytest.mark.parametrize("dtype", quantized.QUANTIZED_TYPES)
@pytest.mark.parametrize("text", OPERATORS)
def test_each_operator(tmp_path, text, dtype):
    inputs = {"x": make_integers(dtype, *OPERATORS[text])}
    text = text.replace("ms.", "com.microsoft.")
    path = quantized.write(tmp_path / "case.onnx", text, inputs, make_constants(dtype))
    expected = quantized.compute_all_tensors(onnx.load(path), inputs)["y"]
    quantized.assert_within_a_step(catamount.compile(path).run(inputs)[0], expected)


def make_large_operand(dtype, *shape):
    """Returns values near the type's maximum, so that their sums exceed 2^24."""
    maximum = np.iinfo(dtype).max
    return np.random.default_rng(shape).integers(maximum - 40, maximum, shape, dtype, True)


@pytest.mark.parametrize("runtime_names", ["x", "x zx", "x w zw"])
@pytest.mark.parametrize(
    ("x_type", "w_type", "length"),
    [
        (np.uint8, np.int8, 1500),
        (np.int8, np.uint8, 1500),
        (np.uint8, np.uint8, 5000),
        (np.int8, np.int8, 90_000),  # The sums wrap around int32.
    ],
)
@pytest.mark.parametrize("operator", ["MatMulInteger", "ConvInteger"])
def test_integer_sums_above_2_to_the_24_are_exact(
    tmp_path, operator, x_type, w_type, length, runtime_names
):
    x, w = make_large_operand(x_type, 2, length), make_large_operand(w_type, length, 3)
    zx, zw = x_type(np.iinfo(x_type).min + 3), w_type(np.iinfo(w_type).min + 1)
    expected = (x.astype(np.int64) - zx) @ (w.astype(np.int64) - zw)
    assert (expected != expected.astype(np.float32).astype(np.int64)).any()
    if operator == "ConvInteger":
        x, w = x.reshape(2, -1, 2, 2), w.T.reshape(3, -1, 2, 2)
    tensors = {"x": x, "w": w, "zx": np.asarray(zx), "zw": np.asarray(zw)}
    inputs = {name: tensors.pop(name) for name in runtime_names.split()}
    path = quantized.write(tmp_path / "m.onnx", f"y = {operator}(x, w, zx, zw)", inputs, tensors)
    (y,) = catamount.compile(path).run(inputs)
    np.testing.assert_array_equal(y.reshape(2, 3), expected.astype(np.int32), strict=True)


def test_padded_grouped_conv_integer_is_exact(tmp_path):
    inputs = {"x": make_large_operand(np.uint8, 1, 512, 4, 4)}
    weights = {"w": make_large_operand(np.int8, 4, 256, 3, 3), "z": np.uint8(7)}
    text = "y = ConvInteger<group = 2, pads = [1, 1, 1, 1]>(x, w, z)"
    path = quantized.write(tmp_path / "m.onnx", text, inputs, weights)
    expected = quantized.compute_all_tensors(onnx.load(path), inputs)["y"]
    assert expected.min() > 2**24
    np.testing.assert_array_equal(catamount.compile(path).run(inputs)[0], expected, strict=True)


def test_matmul_integer_with_dynamic_inner_dimension_is_exact(tmp_path):
    text = "g (uint8[2, k] x, uint8[k, 3] w) => (int32[2, 3] y) { y = MatMulInteger(x, w) }"
    model = catamount.compile(graphs.write_model(tmp_path / "m.onnx", text))
    x, w = make_large_operand(np.uint8, 2, 999), make_large_operand(np.uint8, 999, 3)
    np.testing.assert_array_equal(model.run({"x": x, "w": w})[0], x.astype(np.int32) @ w)


@pytest.mark.parametrize(
    ("text", "weight_values", "layer_count"),
    [
        ("y = MatMulInteger(x, w)", [127], 2),
        ("y = MatMulInteger(x, w)", [20], 1),
        ("y = MatMulInteger(x, w)", [40, -40], 1),
        ("i = MatMulInteger(x, w)  f = Cast<to = 1>(i)  y = Mul(f, s)", [127], 1),
        ("i = MatMulInteger(x, w)  y = DequantizeLinear(i, s)", [127], 1),
    ],
)
def test_integer_layer_is_split_only_if_int32_sums_may_exceed_2_to_the_24(
    tmp_path, text, weight_values, layer_count
):
    inputs = {"x": make_large_operand(np.uint8, 2, 3000)}
    weights = {"w": np.resize(np.int8(weight_values), (4, 3000)).T, "s": np.float32(0.5)}
    model = catamount.compile(quantized.write(tmp_path / "m.onnx", text, inputs, weights))
    assert quantized.count_integer_layers(model) == layer_count


@pytest.mark.parametrize("x", [[0, 0, 0], [1, 2, 7], [-7, -2, -1], [-3, 0.3, 11]])
def test_dynamic_range_includes_zero(tmp_path, x):
    inputs = {"x": np.array(x, np.float32)}
    text = "q, s, z = DynamicQuantizeLinear(x)  y = DequantizeLinear(q, s, z)"
    path = quantized.write(tmp_path / "case.onnx", text, inputs, {})
    expected = quantized.compute_all_tensors(onnx.load(path), inputs)["y"]
    np.testing.assert_allclose(catamount.compile(path).run(inputs)[0], expected, 1e-6)


def make_zero(element):
    return np.zeros((), helper.tensor_dtype_to_np_dtype(element))


@pytest.mark.parametrize(
    ("attributes", "scale", "zero_point", "cause"),
    [
        ("<block_size = 2>", np.ones((4, 3)), np.zeros((4, 3), np.uint8), "numbers of blocks"),
        ("", 1, make_zero(onnx.TensorProto.INT4), "int4 is not supported"),
        ("", 1, make_zero(onnx.TensorProto.UINT16), "cannot quantize to uint16"),
        ("", 1, make_zero(onnx.TensorProto.FLOAT8E4M3FN), "float8e4m3fn is not supported"),
        ("", 0, np.uint8(0), "a scale must be positive"),
        ("", [1, 2, 3], np.zeros(3, np.uint8), "scale or zero point"),
    ],
)
def test_unsupported_quantization_is_rejected(tmp_path, attributes, scale, zero_point, cause):
    path = quantized.write(
        tmp_path / "case.onnx",
        f"y = QuantizeLinear{attributes}(x, s, z)",
        {"x": graphs.make_noise(*MATRIX)},
        {"s": np.array(scale, np.float32), "z": zero_point},
    )
    with pytest.raises(catamount.ModelError, match=f"y_node.*{cause}"):
        catamount.compile(path)
