"""Each Caffe layer, against its formula in NumPy, and against OpenCV where it has the layer."""

import itertools
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import catamount
from benchmarks.caffe_files import format_input_layer, format_layer, write_network
from support import caffe
from support.oracle import assert_close

X = (2, 4, 5, 6)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def per_channel(values):
    return values[:, None, None]


def extract_windows(x, size, pad=(0, 0), stride=(1, 1), dilation=1):
    """Returns a view of shape [n, c, rows, columns, *size]."""
    padded = np.pad(x, [(0, 0), (0, 0), *((amount, amount) for amount in pad)])
    spans = [(side - 1) * dilation + 1 for side in size]
    return sliding_window_view(padded, spans, (2, 3))[
        :, :, :: stride[0], :: stride[1], ::dilation, ::dilation
    ]


def convolve(x, w, groups=1, **window):
    parts = zip(
        np.split(extract_windows(x, w.shape[2:], **window), groups, 1),
        np.split(w, groups),
        strict=True,
    )
    return np.concatenate([np.einsum("nchwij,ocij->nohw", *part) for part in parts], 1)


def deconvolve(x, w, b):
    """With two groups, a stride of 2 and a padding of 1."""
    dilated = np.zeros((2, 4, 9, 11))
    dilated[..., ::2, ::2] = x
    flipped = w.reshape(2, 2, 3, 4, 4).swapaxes(1, 2).reshape(6, 2, 4, 4)[..., ::-1, ::-1]
    return convolve(dilated, flipped, 2, pad=(2, 2)) + per_channel(b)


def resize(x, height, width):
    for axis, length in ((2, height), (3, width)):
        indices = np.arange(x.shape[axis])
        coordinates = np.linspace(0, indices[-1], length)
        x = np.apply_along_axis(
            lambda line, new, old: np.interp(new, old, line), axis, x, coordinates, indices
        )
    return x


def pool_pyramid(x):
    """SPP of a 5x6 input, whose four bins are 3x3 after one row of padding."""
    bins = itertools.product((slice(0, 2), slice(2, 5)), (slice(0, 3), slice(3, 6)))
    fine = np.stack([x[..., rows, columns].max((2, 3)) for rows, columns in bins], 2)
    return np.concatenate([x.max((2, 3)), fine.reshape(2, -1)], 1)


def lrn(x):
    squares = sliding_window_view(np.pad(x * x, [(0, 0), (1, 1), (0, 0), (0, 0)]), 3, 1)
    return x / (2 + 0.5 * squares.mean(-1)) ** 0.75


def lstm_unit(cell, gates, continues):
    i, f, o, g = np.split(gates, 4, -1)
    cell = sigmoid(f) * continues[..., None] * cell + sigmoid(i) * np.tanh(g)
    return cell, sigmoid(o) * np.tanh(cell)


def lstm(x, continues, static, hidden, cell, w_x, b, w_static, w_h):
    steps = []
    for step, flags in zip(x, continues, strict=True):
        gates = step @ w_x.T + b + static @ w_static.T + hidden * flags[:, None] @ w_h.T
        cell, hidden = lstm_unit(cell, gates, flags)
        steps.append(hidden)
    return np.concatenate(steps), hidden, cell


def rnn(x, continues, w_x, b, w_h, w_o, b_o):
    hidden = np.zeros((2, 3))
    steps = []
    for step, flags in zip(x, continues, strict=True):
        hidden = np.tanh(step @ w_x.T + b + hidden * flags[:, None] @ w_h.T)
        steps.append(np.tanh(hidden @ w_o.T + b_o))
    return np.stack(steps)


@dataclass
class Case:
    """Bottoms and blobs are arrays, or the shapes of random ones. `formula` takes them all."""

    kind: str
    params: str
    formula: object
    blobs: tuple = ()
    bottoms: tuple = (X,)
    in_opencv: bool = True


def numpy_only(*arguments, **keywords):
    """Returns a case that OpenCV does not support, or computes differently from Caffe."""
    return Case(*arguments, **keywords, in_opencv=False)


POSITIVE = np.random.default_rng(0).uniform(0.5, 2, X)
TIES = np.array([[1, 3, 3, 0], [2, 2, 1, 2]])
VARIANCES = np.array([500, 1000, 1500, 2000])

CASES = [
    Case("AbsVal", "", np.abs),
    numpy_only("ArgMax", "", lambda x: np.array([2, 3]).reshape(2, 1, 1), bottoms=[TIES]),
    numpy_only(
        "ArgMax",
        "argmax_param { top_k: 2 out_max_val: true }",
        lambda x: np.array([[[2, 1], [3, 3]], [[3, 1], [2, 2]]]),
        bottoms=[TIES],
    ),
    numpy_only("ArgMax", "argmax_param { axis: 1 }", lambda x: x.argmax(1, keepdims=True)),
    numpy_only(
        "ArgMax", "argmax_param { axis: -1 out_max_val: true }", lambda x: x.max(3, keepdims=True)
    ),
    numpy_only("Axpy", "", lambda a, x, y: a * x + y, bottoms=[(2, 4, 1, 1), X, X]),
    Case(
        "BatchNorm",
        "batch_norm_param { eps: 0.1 }",
        lambda x, m, v, w: (x - per_channel(m / w)) / np.sqrt(per_channel(v / w) + 0.1),
        [(4,), VARIANCES, np.array([999.98])],
    ),
    Case("BatchNorm", "", lambda x, *_: x / np.sqrt(1e-5), [(4,), VARIANCES, np.zeros(1)]),
    numpy_only(
        "BatchNorm",
        "batch_norm_param { use_global_stats: false }",
        lambda x, *_: (
            (x - per_channel(x.mean((0, 2, 3)))) / per_channel(np.sqrt(x.var((0, 2, 3)) + 1e-5))
        ),
        [(4,), (4,), (1,)],
    ),
    numpy_only("BatchReindex", "", lambda x, _: x[[1, 1, 0]], bottoms=[X, np.array([1, 1, 0])]),
    numpy_only("Bias", "bias_param { axis: 2 num_axes: -1 }", np.add, [(5, 6)]),
    numpy_only(
        "Bias", "bias_param { axis: 0 }", lambda x, b: x + b[..., None, None], bottoms=[X, (2, 4)]
    ),
    Case("BNLL", "", lambda x: np.logaddexp(0, x)),
    numpy_only("Clip", "clip_param { min: -0.5 max: 1 }", lambda x: x.clip(-0.5, 1)),
    Case(
        "Concat",
        "concat_param { axis: -1 }",
        lambda *x: np.concatenate(x, 3),
        bottoms=[X, (2, 4, 5, 1)],
    ),
    numpy_only(
        "Concat", "concat_param { concat_dim: 0 }", lambda *x: np.concatenate(x), bottoms=[X, X]
    ),
    Case(
        "Convolution",
        "convolution_param { num_output: 6 group: 2 stride: 2"
        " kernel_h: 2 kernel_w: 3 pad_h: 0 pad_w: 1 }",
        lambda x, w, b: convolve(x, w, 2, pad=(0, 1), stride=(2, 2)) + per_channel(b),
        [(6, 2, 2, 3), (6,)],
    ),
    Case(
        "Convolution",
        "convolution_param { num_output: 3 kernel_size: [3, 2] dilation: 2 bias_term: false }",
        lambda x, w: convolve(x, w, dilation=2),
        [(3, 4, 3, 2)],
    ),
    numpy_only(
        "Convolution",
        "convolution_param { num_output: 3 kernel_size: 1 axis: 2 bias_term: false }",
        lambda x, y, w: (w[..., 0] @ x, w[..., 0] @ y),
        [(3, 5, 1)],
        [X, X],
    ),
    Case(
        "Convolution",
        "convolution_param { num_output: 3 kernel_size: [2, 2, 2] bias_term: false }",
        lambda x, w: np.einsum(
            "ncdhwijk,ocijk->nodhw", sliding_window_view(x, (2, 2, 2), (2, 3, 4)), w
        ),
        [(3, 2, 2, 2, 2)],
        [(2, 2, 3, 4, 5)],
    ),
    Case(
        "Crop",
        "crop_param { offset: 1 offset: 2 }",
        lambda x, _: x[..., 1:4, 2:4],
        bottoms=[X, (2, 1, 3, 2)],
    ),
    Case(
        "Crop",
        "crop_param { axis: 1 offset: 1 }",
        lambda x, _: x[:, 1:2, 1:4, 1:3],
        bottoms=[X, (2, 1, 3, 2)],
    ),
    Case(
        "Deconvolution",
        "convolution_param { num_output: 6 group: 2 kernel_size: 4 stride: 2 pad: 1 }",
        deconvolve,
        [(4, 3, 4, 4), (6,)],
    ),
    Case("Dropout", "dropout_param { dropout_ratio: 0.5 }", lambda x: x),
    Case(
        "Eltwise",
        "eltwise_param { coeff: [1, -2, 0.5] }",
        lambda a, b, c: a - 2 * b + c / 2,
        bottoms=[X] * 3,
    ),
    Case("Eltwise", "eltwise_param { operation: PROD }", np.multiply, bottoms=[X] * 2),
    Case("Eltwise", "eltwise_param { operation: MAX }", np.maximum, bottoms=[X] * 2),
    Case("ELU", "elu_param { alpha: 0.5 }", lambda x: np.where(x > 0, x, np.expm1(x) / 2)),
    numpy_only(
        "Embed",
        "embed_param { input_dim: 4 num_output: 3 }",
        lambda _, w, b: w[TIES] + b,
        [(4, 3), (3,)],
        [TIES],
    ),
    Case("Exp", "exp_param { base: 2 scale: 0.5 shift: 1 }", lambda x: 2 ** (x / 2 + 1)),
    numpy_only(
        "Filter", "", lambda x, y, _: (x[1:], y[1:]), bottoms=[X, (2, 3), np.array([[0], [2]])]
    ),
    Case("Flatten", "flatten_param { end_axis: -2 }", lambda x: x.reshape(2, 20, 6)),
    numpy_only(
        "Im2col",
        "convolution_param { kernel_size: 2 pad: 1 stride: 2 dilation: 2 }",
        lambda x: np.moveaxis(
            extract_windows(x, (2, 2), (1, 1), (2, 2), 2), (4, 5), (2, 3)
        ).reshape(2, 16, 3, 3),
    ),
    Case(
        "InnerProduct",
        "inner_product_param { num_output: 3 }",
        lambda x, w, b: x.reshape(2, -1) @ w.T + b,
        [(3, 120), (3,)],
    ),
    numpy_only(
        "InnerProduct",
        "inner_product_param { num_output: 3 axis: -1 transpose: true bias_term: false }",
        np.matmul,
        [(6, 3)],
    ),
    Case("Interp", "interp_param { height: 7 width: 4 }", lambda x: resize(x, 7, 4)),
    numpy_only(
        "Interp", "interp_param { zoom_factor: 3 shrink_factor: 2 }", lambda x: resize(x, 7, 7)
    ),
    numpy_only(
        "Interp",
        "interp_param { zoom_factor: 2 pad_beg: -1 pad_end: -1 }",
        lambda x: resize(x[..., 1:-1, 1:-1], 5, 7),
    ),
    numpy_only("Interp", "", lambda x, _: resize(x, 8, 3), bottoms=[X, (2, 1, 8, 3)]),
    numpy_only(
        "Log",
        "log_param { base: 10 scale: 2 shift: 1 }",
        lambda x: np.log10(2 * x + 1),
        bottoms=[POSITIVE],
    ),
    numpy_only("LRN", "lrn_param { local_size: 3 alpha: 0.5 k: 2 }", lrn),
    Case(
        "LRN",
        "lrn_param { local_size: 3 norm_region: WITHIN_CHANNEL alpha: 1 k: 2 }",
        lambda x: x / (1 + extract_windows(x * x, (3, 3), (1, 1)).mean((4, 5))) ** 0.75,
    ),
    numpy_only(
        "LSTM",
        "recurrent_param { num_output: 3 expose_hidden: true }",
        lstm,
        [(12, 5), (12,), (12, 6), (12, 3)],
        [(4, 2, 5), TIES.T % 2, (2, 6), (1, 2, 3), (1, 2, 3)],
    ),
    numpy_only("LSTMUnit", "", lstm_unit, bottoms=[(1, 2, 3), (1, 2, 12), np.array([[0, 1]])]),
    Case("MVN", "", lambda x: (x - x.mean((2, 3), keepdims=True)) / x.std((2, 3), keepdims=True)),
    numpy_only(
        "MVN",
        "mvn_param { across_channels: true eps: 1 }",
        lambda x: (x - x.mean((1, 2, 3), keepdims=True)) / (x.std((1, 2, 3), keepdims=True) + 1),
    ),
    Case(
        "MVN",
        "mvn_param { normalize_variance: false }",
        lambda x: x - x.mean((2, 3), keepdims=True),
    ),
    Case(
        "Normalize",
        "norm_param { across_spatial: false channel_shared: false }",
        lambda x, s: x / np.linalg.norm(x, axis=1, keepdims=True) * per_channel(s),
        [(4,)],
    ),
    numpy_only(
        "Normalize", "", lambda x, s: x / np.sqrt((x * x).sum((1, 2, 3), keepdims=True)) * s, [()]
    ),
    numpy_only("Permute", "permute_param { order: [0, 3] }", lambda x: x.transpose(0, 3, 1, 2)),
    Case(
        "Pooling",
        "pooling_param { pool: AVE global_pooling: true }",
        lambda x: x.mean((2, 3), keepdims=True),
    ),
    numpy_only(
        "Pooling",
        "pooling_param { pool: STOCHASTIC kernel_size: 2 }",
        lambda x: (
            extract_windows(x * x, (2, 2)).sum((4, 5)) / extract_windows(x, (2, 2)).sum((4, 5))
        ),
        bottoms=[POSITIVE],
    ),
    numpy_only(
        "Pooling",
        "pooling_param { kernel_h: 2 kernel_w: 3 stride: 2 }",
        lambda x: (np.array([[[[3, 3]]]]), np.array([[[[1, 2]]]])),
        bottoms=[TIES[None, None]],
    ),
    Case(
        "Power",
        "power_param { power: 1.5 scale: 2 shift: 1 }",
        lambda x: (2 * x + 1) ** 1.5,
        bottoms=[POSITIVE],
    ),
    Case("Power", "power_param { power: 2 }", np.square),
    Case("PReLU", "", lambda x, s: np.where(x > 0, x, x * per_channel(s)), [(4,)]),
    Case(
        "PReLU",
        "prelu_param { channel_shared: true }",
        lambda x, s: np.where(x > 0, x, x * s),
        [(1,)],
    ),
    numpy_only("Reduction", "", np.sum),
    numpy_only(
        "Reduction",
        "reduction_param { operation: MEAN axis: 2 coeff: 3 }",
        lambda x: 3 * x.mean((2, 3)),
    ),
    numpy_only(
        "Reduction", "reduction_param { operation: ASUM axis: -1 }", lambda x: np.abs(x).sum(3)
    ),
    numpy_only(
        "Reduction",
        "reduction_param { operation: SUMSQ axis: 1 }",
        lambda x: (x * x).sum((1, 2, 3)),
    ),
    Case("ReLU", "relu_param { negative_slope: 0.1 }", lambda x: np.maximum(x, x / 10)),
    Case("ReLU6", "", lambda x: x.clip(0, 6), bottoms=[8 * POSITIVE - 8]),
    Case(
        "Reshape",
        "reshape_param { shape { dim: [0, -1, 0, 2] } }",
        lambda x: x.reshape(2, 12, 5, 2),
    ),
    Case(
        "Reshape",
        "reshape_param { shape { dim: [2, 2] } axis: 1 num_axes: 1 }",
        lambda x: x.reshape(2, 2, 2, 5, 6),
    ),
    numpy_only(
        "Reshape", "reshape_param { shape { dim: 1 } axis: -1 num_axes: 0 }", lambda x: x[..., None]
    ),
    numpy_only(
        "RNN",
        "recurrent_param { num_output: 3 }",
        rnn,
        [(3, 5), (3,), (3, 3), (3, 3), (3,)],
        [(4, 2, 5), TIES.T % 2],
    ),
    Case(
        "Scale",
        "scale_param { bias_term: true }",
        lambda x, s, b: x * per_channel(s) + per_channel(b),
        [(4,), (4,)],
    ),
    numpy_only("Scale", "scale_param { num_axes: 0 }", np.multiply, [()]),
    Case(
        "Scale", "scale_param { axis: 0 }", lambda x, s: x * s[..., None, None], bottoms=[X, (2, 4)]
    ),
    Case(
        "ShuffleChannel",
        "shuffle_channel_param { group: 2 }",
        lambda x: x[:, [0, 3, 1, 4, 2, 5]],
        bottoms=[(2, 6, 2, 3)],
    ),
    Case("Sigmoid", "", sigmoid),
    numpy_only("Slice", "", lambda x: tuple(np.split(x, 2, 1))),
    Case(
        "Slice",
        "slice_param { axis: 3 slice_point: [1, 4] }",
        lambda x: tuple(np.split(x, [1, 4], 3)),
    ),
    Case("Softmax", "", lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True)),
    Case("Split", "", lambda x: (x, x)),
    numpy_only("SPP", "spp_param { pyramid_height: 2 }", pool_pyramid),
    numpy_only(
        "SPP", "spp_param { pyramid_height: 1 pool: AVE }", lambda x: x.mean((2, 3), keepdims=True)
    ),
    numpy_only("Swish", "swish_param { beta: 2 }", lambda x: x * sigmoid(2 * x)),
    Case("TanH", "", np.tanh),
    numpy_only(
        "Threshold", "threshold_param { threshold: 1 }", lambda x: 1.0 * (x > 1), bottoms=[TIES]
    ),
    numpy_only("Tile", "tile_param { axis: 2 tiles: 3 }", lambda x: np.tile(x, (3, 1))),
]


def write_case(case, directory):
    """Returns the prototxt's path, its inputs, and the expected outputs."""
    random = np.random.default_rng(1)
    bottoms, blobs = (
        [
            np.asarray(random.normal(size=item) if isinstance(item, tuple) else item, np.float32)
            for item in group
        ]
        for group in (case.bottoms, case.blobs)
    )
    expected = case.formula(*bottoms, *blobs)
    expected = expected if isinstance(expected, tuple) else (expected,)
    inputs = {f"x{i}": bottom for i, bottom in enumerate(bottoms)}
    text = "".join(format_input_layer(name, x.shape) for name, x in inputs.items())
    tops = " ".join(f"y{i}" for i in range(len(expected)))
    text += format_layer(case.kind, "y0", " ".join(inputs), tops, case.params)
    return (
        write_network(directory / "net.prototxt", text, {"y0": blobs} if blobs else None),
        inputs,
        expected,
    )


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.kind)
def test_layer_matches_numpy(tmp_path, case):
    prototxt, inputs, expected = write_case(case, tmp_path)
    assert_close(catamount.compile(prototxt).run(inputs), expected)


@pytest.mark.frameworks
@pytest.mark.parametrize(
    "case", [case for case in CASES if case.in_opencv], ids=lambda case: case.kind
)
def test_layer_matches_opencv(tmp_path, case):
    prototxt, inputs, _ = write_case(case, tmp_path)
    expected = caffe.run_in_opencv(
        prototxt, prototxt.with_suffix(".caffemodel"), inputs, ["y0"], tmp_path
    )
    assert_close([catamount.compile(prototxt).run(inputs)[0]], expected)


def run_layer(directory, kind, params, x, blobs=None):
    text = format_input_layer("x", x.shape) + format_layer(kind, "y", "x", params=params)
    return catamount.compile(write_network(directory / "net.prototxt", text, blobs)).run(
        x.astype(float)
    )[0]


@pytest.mark.parametrize(
    ("rounding", "width"), [("", 5), ("round_mode: FLOOR", 4), ("ceil_mode: false", 4)]
)
def test_pooling_uses_ceil_mode_by_default(tmp_path, rounding, width):
    params = f"pooling_param {{ kernel_size: 3 stride: 2 {rounding} }}"
    assert run_layer(tmp_path, "Pooling", params, np.ones((1, 1, 10, 10))).shape[3] == width


def test_convolution_rounds_down(tmp_path):
    params = "convolution_param { num_output: 1 kernel_size: 3 stride: 2 bias_term: false }"
    blobs = {"y": [np.ones((1, 1, 3, 3))]}
    assert run_layer(tmp_path, "Convolution", params, np.ones((1, 1, 10, 10)), blobs).shape[3] == 4


def test_an_average_counts_the_padding_but_not_the_overhang(tmp_path):
    params = "pooling_param { pool: AVE kernel_size: 3 stride: 2 pad: 1 }"
    assert (
        run_layer(tmp_path, "Pooling", params, np.arange(1, 17).reshape(1, 1, 4, 4))[0, 0, -1, -1]
        == 4
    )


def test_a_last_window_that_starts_in_the_padding_is_dropped(tmp_path):
    params = "pooling_param { kernel_size: 3 stride: 3 pad: 1 }"
    assert run_layer(tmp_path, "Pooling", params, np.ones((1, 1, 2, 2))).shape == (1, 1, 1, 1)


def test_without_padding_a_last_window_past_the_input_stays(tmp_path):
    y = run_layer(
        tmp_path, "Pooling", "pooling_param { kernel_size: 1 stride: 2 }", np.ones((1, 1, 1, 4))
    )
    assert y.tolist() == [[[[1, 1, np.finfo(np.float32).min]]]]


def test_parameter_and_dummy_data_are_constants(tmp_path):
    shape = "shape { dim: [1, 2] }"
    text = format_input_layer("x", (1, 2)) + format_layer(
        "Parameter", "p", params=f"parameter_param {{ {shape} }}"
    )
    text += format_layer(
        "DummyData", "d", params=f"dummy_data_param {{ {shape} data_filler {{ value: 10 }} }}"
    )
    prototxt = write_network(
        tmp_path / "net.prototxt", text + format_layer("Eltwise", "y", "x p d"), {"p": [[[1, 2]]]}
    )
    assert catamount.compile(prototxt).run(np.ones((1, 2)))[0].tolist() == [[12, 13]]
