"""Seeded weights for real prototxts, and OpenCV as the reference for Caffe models."""

import math
import re
from collections import defaultdict

import numpy as np

from support import frameworks


def run_in_opencv(prototxt, caffemodel, inputs, layers, directory):
    """Returns the first top of each of `layers`, as OpenCV computes it."""
    np.savez(directory / "inputs.npz", **inputs)
    (directory / "opencv.prototxt").write_text(_swap_axpy_bottoms(prototxt.read_text()))
    files = (
        directory / "opencv.prototxt",
        directory / "inputs.npz",
        directory / "outputs.npz",
        caffemodel,
    )
    frameworks.run("opencv", "opencv_caffe.py", *files, *layers)
    types = {layer["name"][0]: layer["type"] for layer in parse_layers(prototxt)}
    outputs = zip(layers, np.load(directory / "outputs.npz").values(), strict=True)
    return [
        _sort_by_class(y) if types.get(name) == ["DetectionOutput"] else y for name, y in outputs
    ]


def _swap_axpy_bottoms(text):
    """OpenCV scales an Axpy's third bottom, where SENet's own layer scales the second."""
    bottom = r'(\s+bottom: "[^"]*")'
    return re.sub('(type: "Axpy")' + 3 * bottom, r"\1\2\4\3", text)


def _sort_by_class(detections):
    """OpenCV orders a sample's detections by score alone, and Caffe by class first."""
    return detections[:, :, np.argsort(detections[0, 0, :, 1], kind="stable")]


def parse_layers(prototxt):
    """Returns each layer as a dict of value lists, with its `_param` fields merged in."""
    tokens = iter(
        re.findall(r'"[^"]*"|\[[^]]*]|[{}]|[^\s{}:"]+', re.sub("#.*", "", prototxt.read_text()))
    )

    def parse_message():
        fields = defaultdict(list)
        for name in tokens:
            if name == "}":
                break
            value = next(tokens)
            fields[name].append(parse_message() if value == "{" else value.strip('"'))
            if name.endswith("_param"):
                fields |= fields[name][0]
        return fields

    net = parse_message()
    return net["layer"] + net["layers"]


def _get_int(layer, name, default):
    return int(layer[name][0]) if layer[name] else default


def _compute_window(layer, lengths, round_length):
    """Returns the kernel's height and width, and the output's."""
    kernel, output_lengths = [], []
    for axis, length in zip("hw", lengths, strict=True):
        size = _get_int(layer, f"kernel_{axis}", _get_int(layer, "kernel_size", length))
        stride = _get_int(layer, f"stride_{axis}", _get_int(layer, "stride", 1))
        pad = _get_int(layer, f"pad_{axis}", _get_int(layer, "pad", 0))
        span = (size - 1) * _get_int(layer, "dilation", 1) + 1
        kernel.append(size)
        output_lengths.append(round_length((length + 2 * pad - span) / stride) + 1)
    return kernel, output_lengths


def make_seeded_blobs(prototxt, image_shape):
    """Returns weights that preserve the activations' scale, for inputs of [n, *image_shape]."""
    random = np.random.default_rng(0)

    def normal(*shape, deviation=0.1):
        return random.standard_normal(shape, np.float32) * np.float32(deviation)

    shapes = defaultdict(lambda: image_shape)
    blobs = {}
    for layer in parse_layers(prototxt):
        if not layer["bottom"] or not layer["top"]:
            continue
        kind = layer["type"][0].replace("_", "").lower()
        channels, *lengths = shape = shapes[layer["bottom"][-1]]
        outputs = _get_int(layer, "num_output", 0)
        arrays = []
        if kind in ("convolution", "innerproduct"):
            kernel, lengths = _compute_window(layer, lengths, math.floor)
            filter_shape = (channels // _get_int(layer, "group", 1), *kernel)
            weights = normal(
                outputs, *filter_shape, deviation=math.sqrt(1.7 / math.prod(filter_shape))
            )
            arrays = [weights if kind == "convolution" else weights.reshape(outputs, -1)]
            arrays += [] if layer["bias_term"] == ["false"] else [normal(outputs)]
            shape = (outputs, *lengths)
        elif kind == "pooling":
            round_length = math.floor if layer["ceil_mode"] == ["false"] else math.ceil
            shape = (channels, *_compute_window(layer, lengths, round_length)[1])
        elif kind == "concat":
            shape = (sum(shapes[bottom][0] for bottom in layer["bottom"]), *lengths)
        elif kind == "batchnorm":
            arrays = [normal(channels) * 999.98, (1 + normal(channels)) * 999.98, [999.98]]
        elif kind == "scale":
            arrays = [0.9 + normal(channels), normal(channels)]
        elif kind == "normalize":
            arrays = [20 + normal(channels)]
        shapes[layer["top"][0]] = shape
        if arrays:
            blobs[layer["name"][0]] = arrays
    return blobs
