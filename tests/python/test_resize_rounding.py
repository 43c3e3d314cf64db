"""Nearest Resize picks the neighbors that the source framework's float32 arithmetic picks."""

import itertools

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import catamount
from support import graphs, oracle
from support import tensorflow_files as tf

COORDINATE_MODES = [
    "asymmetric",
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
]
NEAREST_MODES = ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]
SCALES = [1 / 3, 2 / 3, 1 / 6, 1 / 7, 0.1, 0.3, 0.6, 0.7, 1.01, 1.1, 1.2, 4 / 3, 5 / 3, 3]
LENGTH = 30
SIZES = range(1, 100)


def write_resizes(path, attributes, operands, opset=19):
    """Writes a model that resizes x once for each of `operands`, the scales or int64 sizes."""
    names = [f"operand{i}" for i in range(len(operands))]
    skipped = ", , " if operands[0].dtype == np.float32 else ", , , "
    separator = skipped if opset > 10 else ", "
    outputs = ", ".join(f"float[?] y_{name}" for name in names)
    nodes = " ".join(f"y_{name} = Resize<{attributes}>(x{separator}{name})" for name in names)
    text = f"g (float[{LENGTH}] x) => ({outputs}) {{ {nodes} }}"
    model = onnx.load(graphs.write_model(path, text, **dict(zip(names, operands, strict=True))))
    model.opset_import[0].version = opset
    onnx.save(model, path)
    return path


def assert_matches_onnx_runtime(path, operands):
    x = np.arange(LENGTH, dtype=np.float32)
    expected = oracle.create_session(path).run(None, {"x": x})
    model = catamount.compile(path, cores=1)
    model.export_onnx(path.with_name("converted.onnx"))
    converted = oracle.create_session(path.with_name("converted.onnx")).run(None, {"x": x})
    for outputs in (model.run(x), converted):
        for operand, actual, reference in zip(operands, outputs, expected, strict=True):
            assert_array_equal(actual, reference, f"resizing by {operand}", strict=True)


def test_a_scale_of_one_third_selects_every_third_element(tmp_path):
    attributes = 'coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"'
    path = write_resizes(tmp_path / "resize.onnx", attributes, [np.float32([1 / 3])])
    (y,) = catamount.compile(path).run(np.arange(LENGTH, dtype=np.float32))
    assert_array_equal(y, np.arange(0, LENGTH, 3))


@pytest.mark.parametrize(
    ("coordinates", "nearest"), list(itertools.product(COORDINATE_MODES, NEAREST_MODES))
)
def test_every_mode_matches_onnx_runtime(tmp_path, coordinates, nearest):
    attributes = f'coordinate_transformation_mode = "{coordinates}", nearest_mode = "{nearest}"'
    for operands in ([np.float32([s]) for s in SCALES], [np.int64([size]) for size in SIZES]):
        path = write_resizes(tmp_path / "resize.onnx", attributes, operands)
        assert_matches_onnx_runtime(path, operands)


def test_opset_10_matches_onnx_runtime(tmp_path):
    operands = [np.float32([scale]) for scale in SCALES]
    path = write_resizes(tmp_path / "resize.onnx", 'mode = "nearest"', operands, opset=10)
    assert_matches_onnx_runtime(path, operands)


@pytest.mark.parametrize("mode", [None, "half_pixel_centers", "align_corners"])
def test_tensorflow_multiplies_by_a_float32_ratio(tmp_path, mode):
    """The formula is that of TensorFlow's resize_nearest_neighbor_op.cc."""
    sizes = SIZES[1:]
    nodes = [tf.make_placeholder("x", [1, 1, LENGTH, 1])]
    flags = {mode: True} if mode else {}
    for size in sizes:
        nodes.append(tf.make_constant(f"size{size}", [1, size], "int32"))
        nodes.append(tf.make_node(f"y{size}", "ResizeNearestNeighbor", "x", f"size{size}", **flags))
    source = tf.write_frozen_graph(tmp_path / "graph.pb", nodes)
    model = catamount.compile(source, outputs=[f"y{size}" for size in sizes], cores=1)
    outputs = model.run(np.arange(LENGTH, dtype=np.float32).reshape(1, 1, -1, 1))
    corner = mode == "align_corners"
    for size, y in zip(sizes, outputs, strict=True):
        indices = np.arange(size, dtype=np.float32) + (0.5 if mode == "half_pixel_centers" else 0)
        positions = indices * (np.float32(LENGTH - corner) / np.float32(size - corner))
        expected = np.floor(positions.astype(float) + 0.5 * corner).clip(0, LENGTH - 1)
        assert_array_equal(y.ravel(), expected, f"resizing to {size}")


@pytest.mark.full
def test_a_pytorch_module_matches_pytorch():
    import torch
    from torch.nn.functional import interpolate

    class Resizes(torch.nn.Module):
        def forward(self, x):
            by_size = [interpolate(x, size=(1, size)) for size in SIZES]
            return [*by_size, *(interpolate(x, scale_factor=(1, scale)) for scale in SCALES)]

    x = torch.arange(float(LENGTH)).reshape(1, 1, 1, -1)
    model = catamount.compile(Resizes(), example_inputs=x, cores=1)
    for actual, expected in zip(model.run(x), Resizes()(x), strict=True):
        assert_array_equal(actual, expected.numpy(), strict=True)
