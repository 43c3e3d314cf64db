"""Small files that request a huge tensor or graph. Run this module to time their rejection."""

import ctypes
import os
import resource
import struct
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnx

import catamount
from benchmarks import caffe_files
from benchmarks.mxnet_files import Checkpoint
from support import graphs
from support import tensorflow_files as tf

X = np.ones((1, 1), np.float32)
# Sides of square tensors: one exceeds the element limit, and the other only the available memory.
OVER_LIMIT_SIDE, OVER_MEMORY_SIDE = 1 << 20, 1 << 16


def write_onnx_square(directory, side):
    text = "g (float[1, 1] x) => (float[a, b] y) { wide = Expand(x, shape) y = Erf(wide) }"
    return graphs.write_model(directory / "m.onnx", text, shape=np.int64([side, side]))


def write_onnx_constant(directory, side):
    text = """g (float[1, 1] x) => (float[a, b] y) {
        zeros = ConstantOfShape(shape) ones = Exp(zeros) y = Add(x, ones)
    }"""
    return graphs.write_model(directory / "m.onnx", text, shape=np.int64([side, side]))


def write_onnx_costly_shape(directory):
    text = """g (float[1, 1] x) => (float[a, b] y) {
        zeros = ConstantOfShape(shape) product = MatMul(zeros, zeros)
        total = ReduceSum(product) flat = Reshape(total, one) sizes = Cast<to = 7>(flat)
        y = Reshape(x, sizes)
    }"""
    return graphs.write_model(
        directory / "m.onnx", text, shape=np.int64([2048, 2048]), one=np.int64([1])
    )


def write_onnx_functions(directory, depth, calls, name=""):
    """Each function calls the next `calls` times."""
    text = '<ir_version: 8, opset_import: ["": 17, "a": 1]>'
    text += "g (float[1, 1] x) => (float[1, 1] y) { y = a.f0(x) }"
    for index in range(depth + 1):
        op = f"a.f{index + 1}" if index < depth else "Neg"
        body = " ".join(f"v{i + 1} = {op}(v{i})" for i in range(calls))
        text += f'<domain: "a", opset_import: ["": 17, "a": 1]> f{index} (v0) => (v{calls})'
        text += f"{{ {body} }}"
    model = onnx.parser.parse_model(text)
    for function in model.functions:
        function.node[0].name = name
    onnx.save(model, directory / "m.onnx")
    return directory / "m.onnx"


def write_onnx_loop(directory):
    text = """g (float[1, 1] x) => (float[1, 1] y) {
        y = Loop("", "", x) <body = b (int64 i, bool c, float[1, 1] v) => (bool c, float[1, 1] w) {
            w = Neg(v)
        }>
    }"""
    return graphs.write_model(directory / "m.onnx", text)


def write_onnx_cycle(directory):
    text = "g (float[1, 1] x) => (float[1, 1] y) { z = Add(x, y) y = Neg(z) }"
    return graphs.write_model(directory / "m.onnx", text)


def write_onnx_axes(directory):
    text = "g (float[1, 1] x) => (float y) { y = Reshape(x, shape) }"
    return graphs.write_model(directory / "m.onnx", text, shape=np.ones(1000, np.int64))


def write_onnx_long_axis(directory, node):
    """The plan would hold a table with an entry for each position."""
    text = f"g (float[1, 1] x) => (float[a, b] y) {{ y = {node} }}"
    sizes = {"sizes": np.int64([1, 1 << 27]), "pads": np.int64([0, 0, 0, 1 << 27])}
    return graphs.write_model(directory / "m.onnx", text, **sizes)


def _write_caffe(directory, *layers):
    text = caffe_files.format_input_layer("x", X.shape) + "".join(layers)
    return caffe_files.write_network(directory / "m.prototxt", text)


def write_caffe_square(directory, side):
    tiles = [
        caffe_files.format_layer(
            "Tile", top, bottom, params=f"tile_param {{ axis: {axis} tiles: {side} }}"
        )
        for axis, (bottom, top) in enumerate(("xt", "ty"))
    ]
    return _write_caffe(directory, *tiles)


def write_caffe_steps(directory):
    """Recurrent layers, which are always unrolled."""
    shapes = "shape { dim: 4096 dim: 1 dim: 1 } shape { dim: 4096 dim: 1 }"
    layers = [
        caffe_files.format_layer("DummyData", "d", "", "h0 c", f"dummy_data_param {{ {shapes} }}")
    ]
    blobs = "".join(
        f"blobs {{ shape {{ dim: {shape} }} data: [0, 0, 0, 0] }}"
        for shape in ("[4, 1]", 4, "[4, 1]")
    )
    settings = f"recurrent_param {{ num_output: 1 }} {blobs}"
    layers += [
        caffe_files.format_layer("LSTM", f"h{i + 1}", f"h{i} c", params=settings) for i in range(50)
    ]
    return _write_caffe(
        directory,
        *layers,
        caffe_files.format_layer("Bias", "y", "h50 x", params="bias_param { axis: 1 }"),
    )


def write_mxnet_square(directory, side):
    net = Checkpoint()
    x = net.add_node("null", "x", __shape__=X.shape)
    return net.save(directory / "m", net.add_node("broadcast_to", "y", x, shape=(side, side)))


def write_mxnet_splits(directory):
    net = Checkpoint()
    x = net.add_node(
        "broadcast_to", "wide", net.add_node("null", "x", __shape__=X.shape), shape=(1, 1024)
    )
    splits = [net.add_node("SliceChannel", f"s{i}", x, num_outputs=1024) for i in range(300)]
    return net.save(directory / "m", net.add_node("Concat", "y", *splits))


def write_mxnet_weights(directory):
    prefix = write_mxnet_square(directory, 1)
    array = struct.pack("<IiIqqiii", 0xF993FAC9, 0, 2, OVER_MEMORY_SIDE, OVER_MEMORY_SIDE, 1, 0, 0)
    Path(f"{prefix}-0000.params").write_bytes(struct.pack("<QQQ", 0x112, 0, 1) + array)
    return prefix


def _write_tensorflow(directory, *nodes, functions=()):
    return tf.write_frozen_graph(
        directory / "m.pb", [tf.make_placeholder("x", X.shape), *nodes], functions
    )


def write_tensorflow_square(directory, side):
    ones = tf.make_typed_constant("ones", tf.ELEMENTS["float32"], [side, side], (5, 1.0))
    return _write_tensorflow(directory, ones, tf.make_node("y", "Add", "x", "ones"))


def write_tensorflow_functions(directory, depth, calls):
    functions = []
    for index in range(depth + 1):
        op = f"f{index + 1}" if index < depth else "Neg"
        nodes = [tf.make_node(f"v{i + 1}", op, f"v{i}:y:0" if i else "x") for i in range(calls)]
        functions.append(tf.make_function(f"f{index}", ["x"], nodes, {"y": f"v{calls}:y:0"}))
    return _write_tensorflow(directory, tf.make_node("y", "f0", "x"), functions=functions)


def write_tensorflow_splits(directory):
    ones = tf.make_typed_constant("ones", tf.ELEMENTS["float32"], [OVER_MEMORY_SIDE], (5, 1.0))
    splits = [tf.make_node(f"u{i}", "Unpack", "ones", num=OVER_MEMORY_SIDE) for i in range(20)]
    return _write_tensorflow(
        directory, ones, *splits, tf.make_node("y", "AddN", *(f"u{i}" for i in range(20)))
    )


def _write_artifact(source, change=None, **options):
    """`change` alters the index, whose checksum is then made valid."""
    path = source.with_suffix(".catm")
    catamount.compile(source, **options).save(path)
    file = bytearray(path.read_bytes())
    index = memoryview(file)[32 : 32 + struct.unpack_from("<I", file, 12)[0]]
    if change:
        change(index)
    checksum = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    checksum.restype = ctypes.c_uint64
    struct.pack_into("<Q", file, 24, checksum(bytes(index), ctypes.c_size_t(len(index))))
    path.write_bytes(file)
    return path


def write_artifact_square(directory, side):
    def enlarge(index):
        index[:] = bytes(index).replace(struct.pack("<q", 777), struct.pack("<q", side))

    return _write_artifact(write_onnx_square(directory, 777), enlarge, plans=False)


def write_artifact_loop(directory):
    return _write_artifact(write_onnx_loop(directory))


def write_artifact_shared_text(directory):
    """Each label is the same 100 kB."""
    labels = ["x" * 100_000] + [""] * 29_999

    def share_label_offsets(index):
        text = bytes(index).index(struct.pack("<I", len(labels[0])) + b"xxxx")
        first = bytes(index).rindex(struct.pack("<I", len(labels)), 0, text) + 4
        for offset in range(first, first + 4 * len(labels), 4):
            struct.pack_into("<I", index, offset, text - offset)

    text = "g (float[1, 1] x) => (float[1, 30000] y) { y = Expand(x, shape) }"
    source = graphs.write_model(directory / "m.onnx", text, shape=np.int64([1, len(labels)]))
    return _write_artifact(source, share_label_offsets, labels=labels)


# The writer of each file, and a pattern that its error message must match.
CASES = {
    f"{write.__name__.removeprefix('write_')}_{name}": (partial(write, side=side), error_pattern)
    for write in (
        write_onnx_square,
        write_onnx_constant,
        write_caffe_square,
        write_mxnet_square,
        write_tensorflow_square,
        write_artifact_square,
    )
    for name, side, error_pattern in (
        ("over_limit", OVER_LIMIT_SIDE, "limit of .* elements"),
        ("over_memory", OVER_MEMORY_SIDE, "out of memory"),
    )
} | {
    "onnx_axes": (write_onnx_axes, "1000 axes"),
    "onnx_costly_shape": (write_onnx_costly_shape, "too costly"),
    "onnx_cycle": (write_onnx_cycle, "cycle"),
    "onnx_long_resize": (
        partial(write_onnx_long_axis, node='Resize(x, "", "", sizes)'),
        "the limit of",
    ),
    "onnx_long_pad": (
        partial(write_onnx_long_axis, node='Pad<mode = "edge">(x, pads)'),
        "the limit of",
    ),
    "onnx_loop": (write_onnx_loop, "limit of .* iterations"),
    "onnx_deep_calls": (partial(write_onnx_functions, depth=100, calls=1), "nest past"),
    "onnx_doubling_calls": (partial(write_onnx_functions, depth=40, calls=2), "limit of .* nodes"),
    "onnx_long_names": (
        partial(write_onnx_functions, depth=15, calls=2, name="n" * 9000),
        "limit of .* MiB",
    ),
    "caffe_steps": (write_caffe_steps, "limit of .* nodes"),
    "mxnet_splits": (write_mxnet_splits, "limit of .* nodes"),
    "mxnet_weights": (write_mxnet_weights, "truncated"),
    "tensorflow_deep_calls": (partial(write_tensorflow_functions, depth=100, calls=1), "nest past"),
    "tensorflow_doubling_calls": (
        partial(write_tensorflow_functions, depth=40, calls=2),
        "expand past",
    ),
    "tensorflow_splits": (write_tensorflow_splits, "limit of .* nodes"),
    "artifact_loop": (write_artifact_loop, "limit of .* iterations"),
    "artifact_shared_text": (write_artifact_shared_text, "limit of .* MiB"),
}


def run_with_limits(model, directory):
    """Runs the CLI with 2 GB of address space. Returns its exit status, stderr and rusage."""

    def set_limits():
        resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    np.save(directory / "x.npy", X)
    command = ["catamount", "run", model, directory / "x.npy", "--cores", "1"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=set_limits
    ) as process:
        stderr = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    return os.waitstatus_to_exitcode(status), stderr, usage


if __name__ == "__main__":
    for name, (write, _) in CASES.items():
        with tempfile.TemporaryDirectory() as scratch:
            _, stderr, usage = run_with_limits(write(Path(scratch)), Path(scratch))
        seconds = usage.ru_utime + usage.ru_stime
        print(f"{name:26} {seconds:5.2f} s {usage.ru_maxrss / 1e3:4.0f} MB  {stderr.strip()[-70:]}")
