"""`Model.run(inputs, out=...)` writes to preallocated arrays."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import catamount
from support import graphs

X = graphs.make_noise(2, 3)


@pytest.fixture
def model(tmp_path):
    text = """g (float[n, 3] x) => (float[n, 3] negated, float[n, 3] rectified) {
        negated = Neg(x)
        rectified = Relu(x)
    }"""
    return catamount.compile(graphs.write_model(tmp_path / "model.onnx", text), cores=1)


def make_buffer(shape=X.shape, dtype=np.float32):
    return np.full(shape, 9, dtype)


def assert_outputs_are_correct(outputs, x=X):
    assert_array_equal(list(outputs), [-x, np.maximum(x, 0)])


def test_a_sequence_of_buffers_is_filled_and_returned(model):
    buffers = make_buffer(), make_buffer()
    outputs = model.run(X, out=buffers)
    assert outputs[0] is buffers[0]
    assert outputs["rectified"] is buffers[1]
    assert_outputs_are_correct(buffers)


@pytest.mark.parametrize("make_out", [lambda y: {"rectified": y}, lambda y: (None, y)])
def test_omitted_outputs_are_allocated(model, make_out):
    buffer = make_buffer()
    outputs = model.run(X, out=make_out(buffer))
    assert outputs["rectified"] is buffer
    assert_outputs_are_correct(outputs)


def test_the_outputs_of_an_earlier_run_can_be_reused(model):
    outputs = model.run(X)
    model.run(2 * X, out=outputs)
    assert_outputs_are_correct(outputs, 2 * X)


def test_a_run_without_buffers_does_not_write_to_earlier_ones(model):
    outputs = model.run(X, out=(make_buffer(), make_buffer()))
    model.run(2 * X)
    assert_outputs_are_correct(outputs)


def test_a_single_output_is_written_to_a_slice_of_a_larger_array(classifier):
    model = catamount.compile(classifier, cores=1)
    x, scores = graphs.make_noise(2, 3, 16, 16), make_buffer((4, 7))
    model.run(x, out=scores[1:3])
    assert_array_equal(scores[1:3], model.run(x)[0])
    assert_array_equal(scores[[0, 3]], 9)


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (make_buffer(), "one entry for each of the outputs"),
        ({"missing": make_buffer()}, "'missing'"),
        ({"negated": X.tolist()}, "'negated' is a list"),
        ({"negated": np.frombuffer(X.tobytes(), np.float32)}, "'negated' is read-only"),
        ({"negated": make_buffer((3, 2)).T}, "'negated' is not C-contiguous"),
        ({"negated": make_buffer(dtype=">f4")}, "'negated'.*byte order"),
        ({"negated": make_buffer(dtype=np.complex64)}, "output 'negated'.*complex64"),
        ({"negated": make_buffer(dtype=np.float64)}, "'negated'.*float64"),
        ({"negated": make_buffer((3, 3))}, "'negated'"),
        ({"negated": X}, "overlap"),
        ([make_buffer()] * 2, "overlap"),
    ],
)
def test_an_invalid_buffer_is_rejected(model, out, message):
    with pytest.raises(catamount.InputError, match=message):
        model.run(X, out=out)
