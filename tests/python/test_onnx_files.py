"""Weight encodings and functions, as the onnx package writes them."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, parser

import catamount

WEIGHTS = np.array([1.5, -2, 0, 2**-10], np.float32)
X = np.array([1, 2, 3, 4], np.float32)


def make_mul_model(weights):
    model = parser.parse_model(
        """<ir_version: 10, opset_import: ["" : 18]>
        g (float[4] x) => (float[4] y) { f = Cast<to = 1>(w) y = Mul(x, f) }"""
    )
    model.graph.initializer.append(weights)
    return model


def save_and_run(model, path, **saving):
    onnx.save(model, path, **saving)
    return catamount.compile(path).run({"x": X})[0]


@pytest.mark.parametrize("raw", [False, True], ids=["typed", "raw"])
@pytest.mark.parametrize(
    "element", ["FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16", "INT64", "INT32", "INT8", "BOOL"]
)
def test_weights_of_each_type(tmp_path, element, raw):
    number = getattr(TensorProto, element)
    values = WEIGHTS.astype(helper.tensor_dtype_to_np_dtype(number))
    weights = helper.make_tensor("w", number, [4], values.tobytes() if raw else values, raw)
    actual = save_and_run(make_mul_model(weights), tmp_path / "model.onnx")
    np.testing.assert_array_equal(actual, X * values.astype(np.float32))


def test_external_data(tmp_path):
    model = make_mul_model(onnx.numpy_helper.from_array(WEIGHTS, "w"))
    saving = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    np.testing.assert_array_equal(
        save_and_run(model, tmp_path / "model.onnx", **saving), X * WEIGHTS
    )
    assert (tmp_path / "weights.bin").stat().st_size == WEIGHTS.nbytes


def test_functions_with_attributes_and_defaults(tmp_path):
    model = parser.parse_model(
        """<ir_version: 10, opset_import: ["" : 18, "local" : 1]>
        g (float[4] x) => (float[4] y) { a = local.Flip(x) y = local.Flip<slope = 3.0>(a) }

        <domain: "local", opset_import: ["" : 18]>
        Flip <slope: float = 0.5> (x) => (y) {
            a = Abs(x)
            n = Neg(a)
            y = LeakyRelu<alpha: float = @slope>(n)
        }"""
    )
    np.testing.assert_array_equal(save_and_run(model, tmp_path / "model.onnx"), -1.5 * X)
