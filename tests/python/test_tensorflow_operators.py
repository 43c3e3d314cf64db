"""Operators against NumPy and known values. test_tensorflow.py compares with TensorFlow."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import catamount
from support.tensorflow_files import make_constant, make_node, make_placeholder, write_frozen_graph

X = np.random.default_rng(0).standard_normal((2, 5, 6, 4), np.float32)
FILTER = np.random.default_rng(1).standard_normal((3, 3, 4, 4), np.float32)
ONES = (1, 1, 1, 1)


def make_ints(name, values):
    return make_constant(name, values, "int32")


@pytest.fixture(params=["static", "dynamic"])
def run(request, tmp_path):
    """Runs `nodes` on `x`. The last model's layer kinds are stored in `run.kinds`."""

    def run_nodes(x, *nodes):
        declared_shape = x.shape if request.param == "static" else (-1, -1, -1, x.shape[3])
        model = catamount.compile(
            write_frozen_graph(
                tmp_path / "graph.pb", [make_placeholder("x", declared_shape), *nodes]
            )
        )
        run_nodes.kinds = [layer.kind for s in model.describe().segments for layer in s.layers]
        return model.run(x)[0]

    return run_nodes


def make_row(*values):
    return np.float32(values).reshape(1, 1, -1, 1)


def test_same_padding_follows_the_stride(run):
    conv = make_node("y", "Conv2D", "x", "w", strides=(1, 1, 2, 1), padding="SAME")
    y = run(make_row(1, 2, 3, 4, 5, 6), make_constant("w", np.ones((1, 3, 1, 1))), conv)
    assert_array_equal(y, make_row(6, 12, 11))


def test_same_padding_follows_the_dilation(run):
    conv = make_node("y", "Conv2D", "x", "w", strides=ONES, dilations=(1, 1, 2, 1), padding="SAME")
    y = run(make_row(1, 2, 3, 4, 5, 6), make_constant("w", np.ones((1, 6, 1, 1))), conv)
    assert_array_equal(y, make_row(12, 9, 12, 9, 12, 9))


def test_average_pool_excludes_padding(run):
    pool = make_node("y", "AvgPool", "x", ksize=(1, 1, 3, 1), strides=ONES, padding="SAME")
    assert_allclose(run(make_row(1, 2, 6), pool), make_row(1.5, 3, 4), rtol=1e-6)


def test_depthwise_outputs_are_grouped_by_input_channel(run):
    weights = FILTER[:1, :1, :, :2]
    conv = make_node("y", "DepthwiseConv2dNative", "x", "w", strides=ONES, padding="VALID")
    expected = (X[..., None] * weights).reshape(2, 5, 6, 8)
    assert_allclose(run(X, make_constant("w", weights), conv), expected, rtol=1e-6)


def test_transposed_convolution_has_the_requested_output_shape(run):
    conv = make_node(
        "y", "Conv2DBackpropInput", "size", "w", "x", strides=(1, 1, 2, 1), padding="SAME"
    )
    weights = make_constant("w", np.reshape([1, 10, 100], (1, 3, 1, 1)))
    assert_array_equal(
        run(make_row(1, 2), make_ints("size", (1, 1, 4, 1)), weights, conv),
        make_row(1, 10, 102, 20),
    )
    assert_array_equal(
        run(make_row(1, 2), make_ints("size", (1, 1, 3, 1)), weights, conv), make_row(10, 102, 20)
    )


@pytest.mark.parametrize(
    ("op", "flags", "expected"),
    [
        ("ResizeBilinear", {"half_pixel_centers": True}, (0, 0.25, 0.75, 1)),
        ("ResizeBilinear", {}, (0, 0.5, 1, 1)),
        ("ResizeBilinear", {"align_corners": True}, (0, 1 / 3, 2 / 3, 1)),
        ("ResizeNearestNeighbor", {}, (0, 0, 1)),
        ("ResizeNearestNeighbor", {"half_pixel_centers": True}, (0, 1, 1)),
        ("ResizeNearestNeighbor", {"align_corners": True}, (0, 1, 1)),
    ],
)
def test_resize_conventions(run, op, flags, expected):
    y = run(
        make_row(0, 1),
        make_ints("size", (1, len(expected))),
        make_node("y", op, "x", "size", **flags),
    )
    assert_allclose(y, make_row(*expected), rtol=1e-6)


@pytest.mark.parametrize(
    ("bounds", "masks", "subscript"),
    [
        (((0, 1), (0, -1), (1, 2)), {"begin_mask": 1, "end_mask": 1}, np.s_[:, 1:-1:2]),
        (((0, -1), (0, 0), (1, 1)), {"ellipsis_mask": 1, "shrink_axis_mask": 2}, np.s_[..., -1]),
        (
            ((0, 0), (0, 0), (1, -1)),
            {"new_axis_mask": 1, "begin_mask": 2, "end_mask": 2},
            np.s_[None, ::-1],
        ),
    ],
)
def test_strided_slice_is_a_python_subscript(run, bounds, masks, subscript):
    names = ("start", "end", "step")
    y = run(X, *map(make_ints, names, bounds), make_node("y", "StridedSlice", "x", *names, **masks))
    assert_array_equal(y, X[subscript])


@pytest.mark.parametrize("mode", ["reflect", "symmetric"])
def test_mirror_pad(run, mode):
    paddings = ((0, 0), (1, 2), (3, 0), (0, 0))
    y = run(
        X,
        make_ints("paddings", paddings),
        make_node("y", "MirrorPad", "x", "paddings", mode=mode.upper()),
    )
    assert_array_equal(y, np.pad(X, paddings, mode))


def test_depth_to_space_takes_one_transpose(run):
    y = run(X, make_node("y", "DepthToSpace", "x", block_size=2))
    assert_array_equal(y, X.reshape(2, 5, 6, 2, 2).swapaxes(2, 3).reshape(2, 10, 12, 1))
    assert run.kinds.count("transpose") == 1


def test_nchw_layers_match_nhwc_and_need_no_transposes(run):
    def make_layers(x, strides, **layout):
        return [
            make_constant("w", FILTER),
            make_constant("b", FILTER[0, 0, 0]),
            make_node("conv", "Conv2D", x, "w", strides=strides, padding="SAME", **layout),
            make_node("sum", "BiasAdd", "conv", "b", **layout),
            make_node(
                "pool", "MaxPool", "sum", ksize=strides, strides=ONES, padding="SAME", **layout
            ),
        ]

    expected = run(X, *make_layers("x", (1, 2, 3, 1)))
    to_nchw = [make_ints("to_nchw", (0, 3, 1, 2)), make_node("first", "Transpose", "x", "to_nchw")]
    to_nhwc = [make_ints("to_nhwc", (0, 2, 3, 1)), make_node("y", "Transpose", "pool", "to_nhwc")]
    y = run(X, *to_nchw, *make_layers("first", (1, 1, 2, 3), data_format="NCHW"), *to_nhwc)
    assert_array_equal(y, expected)
    assert run.kinds == ["conv", "pool"]


def test_pad_and_batch_norm_fold_into_the_convolution(run):
    same = make_node("y", "Conv2D", "x", "w", strides=ONES, padding="SAME")
    conv_output = run(X, make_constant("w", FILTER), same)
    scale, shift, mean, variance = np.abs(FILTER[0, 0])
    names = ("scale", "shift", "mean", "variance")
    y = run(
        X,
        make_constant("w", FILTER),
        make_ints("paddings", ((0, 0), (1, 1), (1, 1), (0, 0))),
        make_node("pad", "Pad", "x", "paddings"),
        make_node("conv", "Conv2D", "pad", "w", strides=ONES, padding="VALID"),
        *map(make_constant, names, (scale, shift, mean, variance)),
        make_node("y", "FusedBatchNormV3", "conv", *names, is_training=False),
    )
    assert_allclose(y, (conv_output - mean) / np.sqrt(variance + 1e-4) * scale + shift, atol=1e-4)
    assert run.kinds == ["conv"]


def test_space_to_batch_around_a_convolution_becomes_a_dilation(run):
    dilated = make_node(
        "y", "Conv2D", "x", "w", strides=ONES, dilations=(1, 2, 2, 1), padding="SAME"
    )
    expected = run(X, make_constant("w", FILTER), dilated)
    y = run(
        X,
        make_constant("w", FILTER),
        *map(make_ints, ("block", "pads", "crops"), ((2, 2), ((2, 3), (2, 2)), ((0, 1), (0, 0)))),
        make_node("spaced", "SpaceToBatchND", "x", "block", "pads"),
        make_node("conv", "Conv2D", "spaced", "w", strides=ONES, padding="VALID"),
        make_node("y", "BatchToSpaceND", "conv", "block", "crops"),
    )
    assert_array_equal(y, expected)
    assert run.kinds == ["conv"]


def test_bicubic_resize_rounds_coordinates_to_the_weight_table(run):
    # Output 1 lies at 4/3, which TensorFlow rounds to 1 + 341/1024.
    distance = 341 / 1024
    expected = (1.25 * distance - 2.25) * distance**2 + 1
    y = run(
        make_row(0, 1, 0, 0),
        make_ints("size", (1, 3)),
        make_node("y", "ResizeBicubic", "x", "size"),
    )
    assert_allclose(y.ravel()[1], expected, rtol=1e-6)


def test_erfc_keeps_its_relative_accuracy_for_large_arguments(run):
    x = np.linspace(-4, 9, 53, dtype=np.float32)
    assert_allclose(
        run(make_row(*x), make_node("y", "Erfc", "x")), make_row(*map(math.erfc, x)), rtol=1e-6
    )


@pytest.mark.parametrize("op", ["Erfc", "ResizeBicubic"])
def test_onnx_export_preserves_operators_that_onnx_lacks(tmp_path, op):
    x = np.float32(np.random.default_rng(0).uniform(2, 9, (1, 5, 6, 2)))
    resize = [make_ints("size", (7, 11)), make_node("y", op, "x", "size")]
    nodes = [make_node("y", op, "x")] if op == "Erfc" else resize
    path = write_frozen_graph(tmp_path / "graph.pb", [make_placeholder("x", x.shape), *nodes])
    model = catamount.compile(path)
    model.export_onnx(tmp_path / "graph.onnx")
    expected = model.run(x)[0]
    assert_allclose(catamount.compile(tmp_path / "graph.onnx").run(x)[0], expected, rtol=1e-5)
