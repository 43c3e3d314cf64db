"""Writes timm's ResNet-50 as a Caffe model."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from benchmarks import caffe_files
from benchmarks.caffe_files import format_layer
from examples.resnet50 import build_resnet50

State = Mapping[str, NDArray[np.float32]]


class _CaffeBuilder:
    def __init__(self, state: State) -> None:
        self.state = state
        self.text = caffe_files.format_input_layer("input", (1, 3, 224, 224))
        self.blobs: dict[str, list[ArrayLike]] = {}

    def add_layer(self, kind: str, name: str, bottoms: str, params: str = "") -> str:
        self.text += format_layer(kind, name, bottoms, params=params)
        return name

    def relu(self, x: str) -> str:
        self.text += format_layer("ReLU", f"{x}/relu", x, x)
        return x

    def conv_norm(self, x: str, conv: str, norm: str, stride: int) -> str:
        """Adds Convolution, and in-place BatchNorm and Scale, as in the Caffe ResNet models."""
        weights = self.state[f"{conv}.weight"]
        size = weights.shape[-1]
        window = f"kernel_size: {size} pad: {size // 2} stride: {stride}"
        param = f"convolution_param {{ num_output: {len(weights)} {window} bias_term: false }}"
        self.add_layer("Convolution", conv, x, param)
        self.text += format_layer("BatchNorm", norm, conv, conv)
        self.text += format_layer(
            "Scale", f"{norm}/scale", conv, conv, "scale_param { bias_term: true }"
        )
        mean, variance, scale, shift = (
            self.state[f"{norm}.{part}"]
            for part in ("running_mean", "running_var", "weight", "bias")
        )
        self.blobs |= {
            conv: [weights],
            norm: [mean, variance, [1]],
            f"{norm}/scale": [scale, shift],
        }
        return conv

    def max_pool(self, x: str) -> str:
        window = "kernel_size: 3 stride: 2 pad: 1 round_mode: FLOOR"
        return self.add_layer("Pooling", "pool1", x, f"pooling_param {{ pool: MAX {window} }}")

    def add(self, x: str, y: str, name: str) -> str:
        return self.add_layer("Eltwise", name, f"{y} {x}")

    def head(self, x: str) -> str:
        x = self.add_layer("Pooling", "pool5", x, "pooling_param { pool: AVE kernel_size: 7 }")
        self.blobs["fc"] = [self.state["fc.weight"], self.state["fc.bias"]]
        return self.add_layer("InnerProduct", "fc", x, "inner_product_param { num_output: 1000 }")


def write_model(weights_file: Path, directory: Path) -> Path:
    """Returns the prototxt. `weights_file` is an .npz file of timm's state dict."""
    builder = _CaffeBuilder(np.load(weights_file))
    build_resnet50(builder, "input")
    return caffe_files.write_network(directory / "resnet50.prototxt", builder.text, builder.blobs)
