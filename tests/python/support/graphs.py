"""Small seeded ONNX models. Each `write_` function saves one to `path`, and returns `path`."""

import numpy as np
import onnx
from onnx import numpy_helper, parser

LABELS = ["ant", "bee", "cat", "dog", "eel", "fox", "gnu"]
SHAPE = (1, 3, 16, 16)
PREPROCESS = {"preset": "torchvision", "resize": 18}
PREPROCESS_FLAGS = ("--preprocess", "torchvision", "--resize", "18")


def make_noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def write_model(path, text, **weights):
    """Writes a graph given in ONNX's textual syntax, with `weights` as its initializers."""
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    onnx.save(model, path)
    return path


def write_classifier(path, last="Identity", classes=7, shape="batch, 3, 16, 16", width=8):
    return write_model(
        path,
        f"""classifier (float[{shape}] x) => (float[{shape.split(",")[0]}, {classes}] y) {{
            conv = Conv<pads = [1, 1, 1, 1]>(x, kernel)
            relu = Relu(conv)
            pooled = GlobalAveragePool(relu)
            features = Flatten(pooled)
            scores = Gemm(features, matrix, bias)
            y = {last}(scores)
        }}""",
        kernel=make_noise(width, 3, 3, 3) / 4,
        matrix=make_noise(width, classes, seed=1),
        bias=make_noise(classes, seed=2),
    )


def write_detector(path):
    """Writes an image model with two outputs, which is not a classifier."""
    return write_model(
        path,
        """detector (float[1, 3, 16, 16] x) => (float[1, 4, 16, 16] boxes, float[1, 4, 16, 16] heat)
        {
            boxes = Conv(x, kernel)
            heat = Sigmoid(boxes)
        }""",
        kernel=make_noise(4, 3, 1, 1) / 100,
    )


def write_subtraction(path):
    return write_model(
        path, "difference (float[n, 3] a, float[n, 3] b) => (float[n, 3] y) { y = Sub(a, b) }"
    )


def write_identity(path, element="float", shape="[2, 3, 4]"):
    return write_model(
        path, f"identity ({element}{shape} x) => ({element}{shape} y) {{ y = Identity(x) }}"
    )
