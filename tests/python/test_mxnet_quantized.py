"""Pre-quantized MXNet layers, against their arithmetic in NumPy."""

import numpy as np
import pytest

from benchmarks.mxnet_files import Checkpoint
from support import mxnet
from support.mxnet import make_random_array

X = make_random_array(2, 16, 6, 6)
WEIGHTS = make_random_array(16, 16, 1, 1) / 4
GAMMA, BETA, MEAN = (make_random_array(16, seed=seed) for seed in range(3))
VARIANCE = np.abs(make_random_array(16, seed=3)) + 0.5
CONV = {"kernel": (1, 1), "num_filter": 16, "no_bias": True}
DIVISORS = {"int8": 127.5, "uint8": 255.5}


def quantize(x, max_abs, dtype="int8", divisor=None):
    limits = np.iinfo(dtype)
    return np.round(x * np.float32((divisor or DIVISORS[dtype]) / max_abs)).clip(
        limits.min, limits.max
    )


def fake_quantize(x, max_abs, dtype="int8"):
    return quantize(x, max_abs, dtype) * max_abs / DIVISORS[dtype]


def convolve(x, weights=WEIGHTS):
    weights = weights[:, :, 0, 0]
    max_abs = np.abs(weights).max(1, keepdims=True)
    return np.einsum("nchw,oc->nohw", x, fake_quantize(weights, max_abs))


def make_calibration_attributes(max_abs, low=None):
    return {"min_calib_range": -max_abs if low is None else low, "max_calib_range": max_abs}


class Network(Checkpoint):
    def add_quantized(self, op, tensors, quantized_inputs, *fused, **attributes):
        """Adds a layer whose inputs are `tensors`, followed by the ranges of `quantized_inputs`."""
        ranges = [(node, bound) for node, _ in quantized_inputs for bound in (1, 2)]
        y = self.add_node(op, f"layer{len(self.nodes)}", *tensors, *ranges, **attributes)
        inner = Checkpoint()
        for kind, layer_attributes in fused:
            inner.add_node(kind, kind, **layer_attributes)
        self.nodes[-1]["subgraphs"] = [inner.make_symbol([])]
        return y

    def add_quantized_input(self, **attributes):
        return self.add_node("_contrib_quantize_v2", "start", self.add_input(), **attributes)

    def add_weights(self, *arrays):
        return [self.add_weight(f"w{len(self.nodes)}", array) for array in arrays]

    def add_conv(self, x, *fused_layers, stored=(), addend=(), **attributes):
        tensors = x, *self.add_weights(WEIGHTS, *stored), *addend
        fused = ("Convolution", CONV), *fused_layers
        quantized_inputs = x, *addend
        return self.add_quantized(
            "_sg_mkldnn_conv", tensors, quantized_inputs, *fused, quantized=1, **attributes
        )

    def compile(self, directory, y):
        return mxnet.compile_for_inputs(self.save(directory / "net", y), {"data": X})


RELU = "Activation", {"act_type": "relu"}


def assert_differs_by_at_most_one(model, expected, dtype):
    (y,) = model.run(X)
    assert y.dtype == dtype
    assert np.abs(y - expected).max() <= 1
    assert np.mean(y != expected) < 0.1


@pytest.mark.parametrize("max_abs", [2.5, None])
def test_fused_convolution_uses_a_calibrated_or_dynamic_range(max_abs, tmp_path):
    net = Network()
    x = net.add_quantized_input(
        **(make_calibration_attributes(max_abs) if max_abs else {}), out_type="auto"
    )
    norm = "BatchNorm", {"fix_gamma": False}
    y = net.add_conv(
        x, norm, RELU, stored=(GAMMA, BETA, MEAN, VARIANCE), **make_calibration_attributes(6, low=0)
    )
    model = net.compile(tmp_path, y)

    factor = (GAMMA / np.sqrt(VARIANCE.astype(float) + 1e-3)).astype(np.float32)
    sums = convolve(
        fake_quantize(X, max_abs or np.abs(X).max()), WEIGHTS * factor[:, None, None, None]
    )
    expected = quantize(sums + (BETA - factor * MEAN)[:, None, None], 6, "uint8")
    assert_differs_by_at_most_one(model, expected, "uint8")
    assert [layer.precision for layer in mxnet.get_layers(model) if layer.precision] == ["int8"]


def test_a_fused_sum_saturates_in_the_type_of_its_addend(tmp_path):
    net = Network()
    x = net.add_quantized_input(**make_calibration_attributes(3))
    y = net.add_conv(
        x, ("elemwise_add", {}), RELU, addend=[x], **make_calibration_attributes(4, low=0)
    )
    expected = quantize(convolve(fake_quantize(X, 3)) + fake_quantize(X, 3), 4, "uint8")
    assert expected.max() > 127
    assert_differs_by_at_most_one(net.compile(tmp_path, y), np.minimum(expected, 127), "uint8")


def test_tensors_stay_in_8_bits_between_layers(tmp_path):
    net = Network()
    x = net.add_conv(
        net.add_quantized_input(**make_calibration_attributes(3)),
        RELU,
        **make_calibration_attributes(3, low=0),
    )
    x = net.add_quantized("_contrib_quantized_pooling", [x], [x], kernel=(2, 2), stride=(2, 2))
    x = net.add_conv(x, **make_calibration_attributes(4))
    x = net.add_conv(
        x, ("elemwise_add", {}), RELU, addend=[x], **make_calibration_attributes(8, low=0)
    )
    x = net.add_conv(x, **make_calibration_attributes(8))
    model = net.compile(tmp_path, net.add_quantized("_contrib_dequantize", [x], [x]))
    kernels = [step.kernel for step in model.profile(runs=1)]
    gemms = [kernel for kernel in kernels if kernel.startswith("int8 gemm")]
    assert len(gemms) == 4
    assert all("+ quantize" in kernel for kernel in gemms), kernels
    assert sum(kernel.startswith(("quantize", "dequantize")) for kernel in kernels) == 2, kernels


def test_int32_accumulators_are_requantized(tmp_path):
    weights = quantize(make_random_array(8, 576), 4, divisor=127)
    net = Network()
    x = net.add_quantized_input(**make_calibration_attributes(3))
    stored = net.add_weights(weights.astype(np.int8), np.float32([-0.1]), np.float32([0.1]))
    operands = x, stored[0], (x[0], 1), (x[0], 2), *stored[1:]
    dense = "_contrib_quantized_fully_connected"
    sums = net.add_node(dense, "dense", *operands, num_hidden=8, no_bias=True)
    model = net.compile(
        tmp_path,
        net.add_quantized("_contrib_requantize", [sums], [sums], **make_calibration_attributes(2)),
    )
    real = quantize(X, 3).reshape(2, -1) @ weights.T * (3 / 127) * (0.1 / 127)
    assert_differs_by_at_most_one(model, quantize(real, 2, divisor=127), "int8")
    assert [layer.precision for layer in mxnet.get_layers(model) if layer.precision] == ["int8"]
