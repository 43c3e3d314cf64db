"""Writes a ResNet-50 as ONNX from weights with torchvision's names, without PyTorch."""

from collections.abc import Mapping

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from examples.resnet50 import build_resnet50


class _OnnxBuilder:
    def __init__(self, weights: Mapping[str, NDArray[np.float32]]) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []

    def add_node(self, kind: str, name: str, *inputs: str, **attributes: int | list[int]) -> str:
        node = helper.make_node(kind, inputs, [name], name)
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        self.nodes.append(node)
        return name

    def conv_norm(self, x: str, conv: str, norm: str, stride: int) -> str:
        kernel = f"{conv}.weight"
        pad = self.weights[kernel].shape[-1] // 2
        x = self.add_node("Conv", conv, x, kernel, strides=[stride] * 2, pads=[pad] * 4)
        parameters = (f"{norm}.{p}" for p in ("weight", "bias", "running_mean", "running_var"))
        return self.add_node("BatchNormalization", norm, x, *parameters)

    def relu(self, x: str) -> str:
        return self.add_node("Relu", f"{x}.relu", x)

    def max_pool(self, x: str) -> str:
        return self.add_node(
            "MaxPool", "maxpool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4
        )

    def add(self, x: str, y: str, name: str) -> str:
        return self.add_node("Add", name, x, y)

    def head(self, x: str) -> str:
        x = self.add_node("Flatten", "features", self.add_node("GlobalAveragePool", "avgpool", x))
        return self.add_node("Gemm", "logits", x, "fc.weight", "fc.bias", transB=1)


def build_resnet50_onnx(weights: Mapping[str, NDArray[np.float32]]) -> onnx.ModelProto:
    builder = _OnnxBuilder(weights)
    build_resnet50(builder, "input")
    used_names = {name for node in builder.nodes for name in node.input}
    graph = helper.make_graph(
        builder.nodes,
        "resnet50",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, ["batch", 3, 224, 224])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", 1000])],
        [
            numpy_helper.from_array(array, name)
            for name, array in weights.items()
            if name in used_names
        ],
    )
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
