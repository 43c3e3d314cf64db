"""Rewrites and fused kernels keep the rounding that a comparison, floor or cast would expose, and
avoid catastrophic cancellation. The oracle is ONNX Runtime with its optimizations off."""

import numpy as np
import pytest

import catamount
from benchmarks.job import compute_relative_rms_error
from support import converted, graphs, oracle, quantized, rounding_graphs
from support.graphs import make_noise

PIXELS = np.arange(256, dtype=np.float32).reshape(1, 1, 16, 16)
MAX_ERRORS = {"f32": oracle.MAX_ERROR, "half": 5e-3}


def run_with_oracle(tmp_path, text, x, constants, precision="f32"):
    """Returns Catamount's and ONNX Runtime's y for nodes in ONNX's text form."""
    constants = {
        name: np.float32(value) if isinstance(value, float) else value
        for name, value in constants.items()
    }
    path = quantized.write(tmp_path / "case.onnx", text, {"x": x}, constants)
    actual = catamount.compile(path, precision=precision, cores=1).run(x)[0]
    return actual, converted.create_session(path, optimized=False).run(None, {"x": x})[0]


@pytest.mark.parametrize(
    "text",
    [
        "q = Div(x, c255)  y = Greater(q, fifth)",
        "q = Div(x, c41)  u = Unsqueeze(q, axes)  y = Floor(u)",
        "q = Div(x, c41)  r = Relu(q)  j = Concat<axis = 1>(r, x)  y = Ceil(j)",
        "q = Div(x, c41)  y = Mod<fmod = 1>(q, one)",
        "a = Div(x, half)  b = Sub(a, one)  c = Add(b, one)  d = Mul(c, half)  y = Cast<to = 2>(d)",
        "a = Mul(x, fifth)  b = Add(a, minus)  y = Floor(b)",
        "q = Div(x, c41)  i = Cast<to = 7>(q)  y = Gather(table, i)",
        "q = Div(x, c41)  h = Cast<to = 10>(q)  f = Cast<to = 1>(h)  y = Mul(f, c41)",
        "a = Add(x, huge)  b = Sub(a, huge)  y = Mul(b, fifth)",
        """q = Div(x, c41)
           y = If(yes) <then_branch = a () => (float t) { t = Floor(q) },
                        else_branch = b () => (float e) { e = Ceil(q) }>""",
    ],
)
def test_arithmetic_before_a_discontinuity_is_bit_exact(tmp_path, text):
    constants = {"c255": 255.0, "c41": 41.0, "half": 127.5, "one": 1.0, "fifth": 0.2, "huge": 1e8}
    constants |= {"minus": -31.0, "axes": [0], "table": make_noise(7), "yes": True}
    np.testing.assert_array_equal(*run_with_oracle(tmp_path, text, PIXELS, constants), strict=True)


@pytest.mark.parametrize(
    "mean",
    [
        "m = AveragePool<kernel_shape = [3, 3]>(x)",
        "m = GlobalAveragePool(x)",
        "m = ReduceMean(x, last)",
    ],
)
def test_the_mean_of_equal_integers_is_that_integer(tmp_path, mean):
    x = np.tile(PIXELS.reshape(1, 256, 1, 1), (1, 1, 3, 41))
    actual, _ = run_with_oracle(tmp_path, f"{mean}  y = Cast<to = 2>(m)", x, {"last": [3]})
    np.testing.assert_array_equal(actual, np.broadcast_to(x[:, :, :1, :1], actual.shape))


@pytest.mark.parametrize("precision", MAX_ERRORS)
@pytest.mark.parametrize("consumer", ["y = Equal(s, nine)", "m = Div(s, nine)  y = Floor(m)"])
def test_a_layer_with_integer_weights_is_exact_on_integers(tmp_path, consumer, precision):
    x = np.float32(make_noise(1, 64, 24, 24) > 0)
    constants = {"w": np.round(make_noise(64, 64, 3, 3, seed=1)), "nine": 9.0}
    text = f"s = Conv<pads = [1, 1, 1, 1]>(x, w)  {consumer}"
    np.testing.assert_array_equal(*run_with_oracle(tmp_path, text, x, constants, precision))


@pytest.mark.parametrize("precision", MAX_ERRORS)
@pytest.mark.parametrize("channels", [3, 64])
@pytest.mark.parametrize(
    ("offset", "deviation"), [(100.0, 1.0), (3000.0, 1.0), (30000.0, 1.0), (1.0, 0.001)]
)
@pytest.mark.parametrize(
    "text",
    [
        "d = Sub(x, c)  y = Conv(d, w)",
        "d = Sub(x, c)  n = Div(d, s)  y = Conv(n, w)",
        "r = Relu(x)  d = Sub(r, c)  n = Div(d, s)  p = GlobalAveragePool(n)  y = Conv(p, w)",
    ],
)
def test_a_large_offset_causes_no_catastrophic_cancellation(
    tmp_path, text, offset, deviation, channels, precision
):
    x = offset + deviation * make_noise(4, channels, 6, 6)
    weights = make_noise(64, channels, 1, 1, seed=1) / np.float32(channels**0.5)
    constants = {"c": offset, "s": deviation, "w": weights}
    actual, expected = run_with_oracle(tmp_path, text, x, constants, precision)
    assert compute_relative_rms_error(actual, expected) < MAX_ERRORS[precision]


def test_preprocessing_and_batch_norm_fold_before_a_final_argmax(tmp_path):
    path = graphs.write_model(
        tmp_path / "classifier.onnx",
        """classifier (float[1, 3, 16, 16] x) => (int64[1, 1, 4, 4] y) {
            unit = Div(x, range)
            centered = Sub(unit, mean)
            normalized = Div(centered, std)
            conv = Conv<strides = [4, 4]>(normalized, w)
            logits = BatchNormalization(conv, scale, shift, shift, scale)
            y = ArgMax<axis = 1>(logits)
        }""",
        range=np.float32(255),
        mean=np.float32([0.485, 0.456, 0.406]).reshape(3, 1, 1),
        std=np.float32([0.229, 0.224, 0.225]).reshape(3, 1, 1),
        w=make_noise(8, 3, 4, 4) / 7,
        scale=1 + np.abs(make_noise(8)),
        shift=make_noise(8, seed=1),
    )
    segments = catamount.compile(path).describe().segments
    kinds = {layer.kind for segment in segments for layer in segment.layers}
    assert kinds - {"transpose", "reshape"} == {"conv", "arg_reduce"}


@pytest.mark.parametrize("first_seed", range(0, 400, 100))
def test_random_arithmetic_before_a_discontinuity(tmp_path, first_seed):
    for seed in range(first_seed, first_seed + 100):
        text, x, constants = rounding_graphs.build_discontinuous_graph(seed)
        actual, expected = run_with_oracle(tmp_path, text, x, constants)
        np.testing.assert_array_equal(actual, expected, f"seed {seed}:\n{text}", strict=True)


@pytest.mark.parametrize("precision", MAX_ERRORS)
def test_random_networks_with_offsets_and_unequal_channels(tmp_path, precision):
    for seed in range(100):
        text, x, constants = rounding_graphs.build_unequal_network(seed)
        actual, expected = run_with_oracle(tmp_path, text, x, constants, precision)
        assert compute_relative_rms_error(actual, expected) < MAX_ERRORS[precision], (
            f"seed {seed}:\n{text}"
        )
