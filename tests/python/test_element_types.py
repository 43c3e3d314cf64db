"""float16, float64 and 16-bit integers, scalars and empty arrays, from the file to the result."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import catamount
from support import command, graphs, mxnet, oracle
from support import tensorflow_files as tf

# Ties, subnormal numbers, overflow, and values that are not finite.
ROUNDING_CASES = np.float32([0.1, 1.2345678, 2049, 2051, 3e-8, 1e-6, 65519, -65520, np.inf, np.nan])


@pytest.fixture(params=["cpu", "reference"])
def compile_graph(request, tmp_path):
    """Compiles a graph in ONNX's text form, and returns it after saving and loading."""

    def compile_text(text, **weights):
        source = graphs.write_model(tmp_path / "model.onnx", text, **weights)
        catamount.compile(source, target=request.param).save(tmp_path / "model.catm")
        return catamount.load(tmp_path / "model.catm", cores=1)

    return compile_text


def round_to_float16(values):
    with np.errstate(over="ignore"):
        return values.astype(np.float16)


def assert_identical(actual, expected):
    assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("cast", ["Cast<to = 10>(x)", "CastLike(x, half)"])
def test_a_cast_to_float16_and_back_rounds(compile_graph, cast):
    model = compile_graph(
        f"g (float[n] x) => (float[n] y) {{ h = {cast} y = Cast<to = 1>(h) }}",
        half=np.float16([1]),
    )
    (y,) = model.run(ROUNDING_CASES)
    assert_identical(y, round_to_float16(ROUNDING_CASES).astype(np.float32))


def test_a_cast_to_bfloat16_and_back_rounds(compile_graph):
    model = compile_graph(
        "g (float[3] x) => (float[3] y) { h = Cast<to = 16>(x) y = Cast<to = 1>(h) }"
    )
    assert_identical(model.run(np.float32([257, 259, 1.001]))[0], np.float32([256, 260, 1]))


def test_a_cast_from_float16_rounds_its_input(compile_graph):
    model = compile_graph(
        "g (float16[n] x) => (int32[n] y) { m = Mul(x, c) y = Cast<to = 6>(m) }", c=np.float16(0.1)
    )
    x = np.arange(2000, dtype=np.float16)
    assert_identical(model.run(x)[0], (x * np.float16(0.1)).astype(np.int32))


def test_a_float16_model_has_float16_inputs_and_outputs(compile_graph):
    kernel = graphs.make_noise(4, 3, 1, 1).astype(np.float16)
    model = compile_graph(
        "g (float16[n, 3, 5, 5] x) => (float16[n, 4, 5, 5] y) { c = Conv(x, kernel) y = Relu(c) }",
        kernel=kernel,
    )
    assert model.inputs[0].dtype == model.outputs[0].dtype == np.float16
    x = graphs.make_noise(2, 3, 5, 5)
    expected = np.einsum("oc,nchw->nohw", kernel[..., 0, 0], x.astype(np.float16), dtype=float)
    (y,) = model.run(x.astype(np.float16))
    assert y.dtype == np.float16
    assert_allclose(y, expected.clip(0), rtol=2**-10, atol=1e-6)
    assert_identical(model.run(x)[0], y)
    assert model.verify().first_difference is None


def test_a_float16_classifier_accepts_images(tmp_path, image_path):
    source = graphs.write_model(
        tmp_path / "model.onnx",
        """g (float16[1, 3, 16, 16] x) => (float16[1, 3] y) {
            pooled = GlobalAveragePool(x) scores = Flatten(pooled) y = Softmax(scores)
        }""",
    )
    model = catamount.compile(source, preprocess=graphs.PREPROCESS)
    assert model.task == "classify"
    (expected,) = model.run(model.preprocess(image_path).array)
    assert [p.probability for p in model.classify(image_path)] == sorted(expected[0], reverse=True)


@pytest.mark.parametrize("element", ["float16", "double", "uint16", "int16"])
def test_an_array_keeps_its_dtype_through_run_and_convert(tmp_path, element):
    source = graphs.write_identity(tmp_path / "model.onnx", element, "[4]")
    x = np.array([0, 1 / 3, 4095, 32767]).astype(element)
    np.save(tmp_path / "x.npy", x.astype(x.dtype.newbyteorder(">")))
    printed = command.run_cli("run", source, tmp_path / "x.npy", "-o", tmp_path / "y.npz")
    assert f"y: {x.dtype}[4] = 0 " in printed
    assert_identical(np.load(tmp_path / "y.npz")["y"], x)
    command.run_cli("convert", source, "-o", tmp_path / "converted.onnx")
    assert_identical(oracle.create_session(tmp_path / "converted.onnx").run(None, {"x": x})[0], x)


def test_uint16_supports_casts_and_arithmetic(compile_graph):
    model = compile_graph(
        """g (uint16[3] x) => (float[3] scaled, uint16[3] total) {
            floats = Cast<to = 1>(x) scaled = Mul(floats, half) total = Add(x, offset)
        }""",
        half=np.float32(0.5),
        offset=np.uint16(2),
    )
    scaled, total = model.run(np.uint16([0, 4095, 65535]))
    assert_identical(scaled, np.float32([0, 2047.5, 32767.5]))
    assert_identical(total, np.uint16([2, 4097, 1]))


@pytest.mark.parametrize(("length", "factor"), [(90, 0.7), (100, 0.29), (100, 0.57), (90, 0.75)])
def test_a_size_is_computed_in_float64(compile_graph, length, factor):
    model = compile_graph(
        f"""g (float[{length}] x) => (float[m] y) {{
            size = Shape(x) wide = Cast<to = 11>(size) scaled = Mul(wide, factor)
            whole = Floor(scaled) end = Cast<to = 7>(whole) y = Slice(x, zero, end)
        }}""",
        factor=np.float64(factor),
        zero=np.int64([0]),
    )
    assert model.outputs[0].shape == (int(length * factor),)


FLOAT64_CASES = {
    "index": ("int64", "m = Mul(x, c) f = Floor(m) y = Cast<to = 7>(f)"),
    "comparison": ("bool", "m = Mul(x, c) r = Round(m) y = Less(m, r)"),
    "quotient": ("int64", "m = Div(x, c) f = Ceil(m) y = Cast<to = 7>(f)"),
    "reciprocal": ("bool", "r = Reciprocal(x) m = Mul(r, x) one = Div(x, x) y = Equal(m, one)"),
    "maximum": ("int64", "m = Add(x, large) r = Relu(m) y = ArgMax<axis = 0>(r)"),
    "matmul": ("int64", "m = Gemm(x, matrix) y = Cast<to = 7>(m)"),
    "sum": ("double", "m = Add(x, large) y = ReduceSum(m)"),
}


@pytest.mark.parametrize("case", FLOAT64_CASES)
def test_float64_data_is_computed_in_float64(compile_graph, tmp_path, case):
    element, body = FLOAT64_CASES[case]
    model = compile_graph(
        f"g (double[n, 1] x) => ({element}[a, b] y) {{ {body} }}",
        c=np.float64(0.7),
        large=np.float64(1e12),
        matrix=np.float64([[0.7]]),
    )
    x = np.arange(1, 400, dtype=np.float64)[:, None]
    (expected,) = oracle.run(oracle.create_session(tmp_path / "model.onnx"), x)
    assert_identical(model.run(x)[0], expected)
    assert_identical(model.run(x.astype(np.float32))[0], expected)


def test_a_float64_convolution_is_computed_in_float32(compile_graph):
    kernel = graphs.make_noise(4, 3, 1, 1).astype(np.float64)
    model = compile_graph(
        "g (double[1, 3, 5, 5] x) => (double[1, 4, 5, 5] y) { c = Conv(x, kernel) y = Relu(c) }",
        kernel=kernel,
    )
    x = graphs.make_noise(1, 3, 5, 5).astype(np.float64)
    (y,) = model.run(x)
    assert y.dtype == np.float64
    assert_allclose(y, np.einsum("oc,nchw->nohw", kernel[..., 0, 0], x).clip(0), atol=1e-5)


def test_tensorflow_casts_round_and_keep_float64(tmp_path):
    def cast(name, x, dtype):
        return tf.make_node(name, "Cast", x, DstT=tf.encode_message((6, tf.ELEMENTS[dtype])))

    nodes = [
        tf.make_placeholder("x", [2]),
        cast("half", "x", "float16"),
        cast("rounded", "half", "float32"),
        cast("wide", "x", "float64"),
        tf.make_constant("factor", 0.7, "float64"),
        tf.make_node("scaled", "Mul", "wide", "factor"),
        cast("index", "scaled", "int32"),
    ]
    source = tf.write_frozen_graph(tmp_path / "graph.pb", nodes)
    model = catamount.compile(source, outputs=["half", "rounded", "index"])
    half, rounded, index = model.run(np.float32([90, 2049]))
    assert_identical(half, np.float16([90, 2048]))
    assert_identical(rounded, np.float32([90, 2048]))
    assert_identical(index, np.int32([62, 1434]))


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_mxnet_casts_return_their_dtype(tmp_path, dtype):
    x = np.float32([[0.1, 2049]])
    prefix = mxnet.write_single_layer_model(tmp_path / "cast", "Cast", x, dtype=dtype)
    assert_identical(mxnet.run(prefix, x)[0], x.astype(dtype))


def test_a_scalar_and_a_one_element_vector_are_interchangeable(compile_graph):
    model = compile_graph("g (float a, float[1] b) => (float[1] y) { y = Sub(a, b) }")
    assert_identical(model.run({"a": np.float32([3]), "b": 1.0})[0], np.float32([2]))
    with pytest.raises(catamount.InputError, match=r"expected float32\[\], but got float32\[2\]"):
        model.run({"a": np.float32([3, 4]), "b": 1.0})


@pytest.mark.parametrize(
    ("shape", "body"),
    [
        ((0, 3), "y = Relu(x)"),
        ((2, 0), "y = Softmax<axis = 0>(x)"),
        ((0, 3), "y = Gemm(x, matrix)"),
        ((0, 3), "y = Concat<axis = 0>(x, matrix)"),
        ((0, 3), "y = ReduceSum(x)"),
    ],
)
def test_a_dynamic_dimension_may_be_empty(compile_graph, tmp_path, shape, body):
    model = compile_graph(
        f"g (float[n, m] x) => (float[a, b] y) {{ {body} }}", matrix=graphs.make_noise(3, 3)
    )
    x = np.zeros(shape, np.float32)
    assert_identical(
        model.run(x)[0], oracle.run(oracle.create_session(tmp_path / "model.onnx"), x)[0]
    )


@pytest.mark.parametrize("batch", ["batch", "2"])
def test_an_empty_batch_gives_empty_outputs(tmp_path, batch):
    source = graphs.write_classifier(
        tmp_path / "model.onnx", "Softmax", shape=f"{batch}, 3, 16, 16"
    )
    x = np.zeros((0, 3, 16, 16), np.float32)
    assert catamount.compile(source).run(x)[0].shape == (0, 7)
    np.save(tmp_path / "x.npy", x)
    command.run_cli("run", source, tmp_path / "x.npy", "-o", tmp_path / "y.npz")
    assert np.load(tmp_path / "y.npz")["y"].shape == (0, 7)


def test_an_empty_dimension_is_rejected_where_folding_assumed_otherwise(compile_graph):
    model = compile_graph(
        """g (float[n] x) => (float[1] y) {
            size = Shape(x) count = Max(size, one) divisor = Cast<to = 1>(count)
            total = ReduceSum(x) y = Div(total, divisor)
        }""",
        one=np.int64([1]),
    )
    with pytest.raises(catamount.InputError, match="'n' of at least 1"):
        model.run(np.zeros(0, np.float32))
