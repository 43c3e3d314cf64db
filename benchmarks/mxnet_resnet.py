"""Writes timm's ResNet-50 as an MXNet checkpoint."""

from pathlib import Path

import numpy as np

from benchmarks.mxnet_files import Checkpoint, Entry
from benchmarks.networks import INPUT
from examples.resnet50 import build_resnet50


class _MxnetBuilder:
    def __init__(self, weights_file: Path) -> None:
        self.weights = dict(np.load(weights_file))
        self.net = Checkpoint()

    def add_weights(self, layer: str, *parts: str) -> list[Entry]:
        return [self.net.add_weight(f"{layer}_{p}", self.weights[f"{layer}.{p}"]) for p in parts]

    def conv_norm(self, x: Entry, conv: str, norm: str, stride: int) -> Entry:
        filters, _, kernel_size, _ = self.weights[f"{conv}.weight"].shape
        window = {
            "kernel": (kernel_size, kernel_size),
            "stride": (stride, stride),
            "pad": (kernel_size // 2,) * 2,
        }
        operands = x, *self.add_weights(conv, "weight")
        x = self.net.add_node(
            "Convolution", conv, *operands, num_filter=filters, no_bias=True, **window
        )
        parameters = self.add_weights(norm, "weight", "bias", "running_mean", "running_var")
        return self.net.add_node("BatchNorm", norm, x, *parameters, eps=1e-5, fix_gamma=False)

    def relu(self, x: Entry) -> Entry:
        name = self.net.nodes[x[0]]["name"]
        return self.net.add_node("Activation", f"{name}.relu", x, act_type="relu")

    def max_pool(self, x: Entry) -> Entry:
        window = {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1)}
        return self.net.add_node("Pooling", "maxpool", x, pool_type="max", **window)

    def add(self, x: Entry, y: Entry, name: str) -> Entry:
        return self.net.add_node("elemwise_add", f"{name}.add", y, x)

    def head(self, x: Entry) -> Entry:
        x = self.net.add_node(
            "Pooling", "pool", x, kernel=(7, 7), global_pool=True, pool_type="avg"
        )
        operands = x, *self.add_weights("fc", "weight", "bias")
        return self.net.add_node("FullyConnected", "fc", *operands, num_hidden=1000)


def write_model(weights_file: Path, directory: Path) -> Path:
    builder = _MxnetBuilder(weights_file)
    return builder.net.save(
        directory / "resnet-50", build_resnet50(builder, builder.net.add_input(INPUT))
    )
