"""Whole models against MXNet: real files, and the output of MXNet's quantizer."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from benchmarks.job import compute_relative_rms_error
from benchmarks.mxnet_files import Checkpoint
from support import mxnet, oracle
from support.mxnet import make_random_array

pytestmark = pytest.mark.frameworks

IMAGENET = (1, 3, 224, 224)
TRAINED = {
    "mtcnn/det1": (2, 3, 47, 60),
    "mtcnn/det2": (2, 3, 24, 24),
    "cifar_resnet20_v1/cifar_resnet20_v1": (2, 3, 32, 32),
}
GRAPHS = {
    "resnet50_zoo": IMAGENET,
    "squeezenet_v1.1": IMAGENET,
    "mobileface_v1": (2, 1, 100, 100),
    "mobileface_v2": (2, 3, 112, 112),
    "mobilefacedet_v1": (1, 256, 256, 3),
}
INT8_GRAPHS = {
    "resnet50_v1_int8": IMAGENET,
    "mobilenet1.0_int8": IMAGENET,
    "ssd300_vgg16_int8": (1, 3, 300, 300),
}


def write_seeded_model(test_data, name, shape, directory):
    (symbol,) = (test_data / "models" / "mxnet" / name).glob("*-symbol.json")
    mxnet.run_reference("seed", symbol, directory / "model", list(shape))
    return directory / "model"


@pytest.mark.parametrize("name", TRAINED)
def test_a_trained_model_matches(name, test_data, tmp_path):
    prefix = test_data / "models" / "mxnet" / name
    (weights,) = prefix.parent.glob(f"{prefix.name}-*.params")
    shutil.copyfile(weights, tmp_path / "model-0000.params")
    shutil.copyfile(f"{prefix}-symbol.json", tmp_path / "model-symbol.json")
    x = make_random_array(*TRAINED[name])
    oracle.assert_close(mxnet.run(prefix, x), mxnet.run_in_mxnet(tmp_path / "model", {"data": x}))


@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_with_seeded_weights_matches(name, test_data, tmp_path):
    prefix = write_seeded_model(test_data, name, GRAPHS[name], tmp_path)
    x = make_random_array(*GRAPHS[name])
    oracle.assert_close(mxnet.run(prefix, x), mxnet.run_in_mxnet(prefix, {"data": x}))


def is_quantized(node):
    return "quantize" in node["op"] or node.get("attrs", {}).get("quantized") in ("true", "True")


def has_dynamic_range(node):
    converts = node["op"] in ("_contrib_quantize_v2", "_contrib_requantize")
    return converts and "min_calib_range" not in node["attrs"]


def write_variant(prefix, name, symbol):
    """Writes a checkpoint named `name`, with `symbol` and the weights of `prefix`."""
    other = prefix.with_name(name)
    symbol = symbol | {"arg_nodes": [i for i, n in enumerate(symbol["nodes"]) if n["op"] == "null"]}
    symbol.pop("node_row_ptr", None)
    Path(f"{other}-symbol.json").write_text(json.dumps(symbol))
    Path(f"{other}-0000.params").symlink_to(f"{prefix}-0000.params")
    return other


def assert_each_layer_matches(prefix, x):
    """Feeds each layer MXNet's own inputs. Its quantized output may differ by at most 1."""
    symbol = json.loads(Path(f"{prefix}-symbol.json").read_text())
    nodes = symbol["nodes"]
    heads = {(i, 0) for i, node in enumerate(nodes) if is_quantized(node)}
    ranges = {(i, end) for i, node in enumerate(nodes) if has_dynamic_range(node) for end in (1, 2)}
    # Seeded scores saturate, so their last bits would decide the order of the boxes.
    boxes = {tuple(node["inputs"][0][:2]) for node in nodes if node["op"] == "_contrib_box_nms"}
    heads = sorted(heads | ranges | boxes | {(node, k) for node, k, _ in symbol["heads"]})
    exposed = write_variant(prefix, "exposed", symbol | {"heads": [[*head, 0] for head in heads]})
    expected = dict(zip(heads, mxnet.run_in_mxnet(exposed, {"data": x}), strict=True))

    # The new inputs come first, which shifts the indices of the other nodes.
    quantized = [head for head in heads if expected[head].itemsize == 1]
    consumed = {(node, result) for reader in nodes for node, result, _ in reader["inputs"]}
    cuts = Checkpoint()
    fed_inputs = {
        head: cuts.add_input(f"given{head}", expected[head].dtype.name)
        for head in (*quantized, *ranges, *boxes)
        if head in consumed
    }

    def shift_entry(node, result):
        return [node + len(fed_inputs), result, 0]

    for node in nodes:
        node["inputs"] = [fed_inputs.get((i, k)) or shift_entry(i, k) for i, k, _ in node["inputs"]]
    compared = [head for head in heads if expected[head].dtype != np.int32 and head not in ranges]
    isolated = {"nodes": cuts.nodes + nodes, "heads": [shift_entry(*head) for head in compared]}
    inputs = {"data": x} | {f"given{head}": expected[head] for head in fed_inputs}
    outputs = mxnet.compile_for_inputs(write_variant(prefix, "isolated", isolated), inputs).run(
        inputs
    )
    for head, actual in zip(compared, outputs, strict=True):
        name, expected_output = nodes[head[0]]["name"], expected[head]
        assert (actual.dtype, actual.shape) == (expected_output.dtype, expected_output.shape), name
        if head in quantized:
            assert len(np.unique(expected_output)) > 2, name
            assert np.abs(actual.astype(int) - expected_output).max() <= 1, name
        else:
            assert compute_relative_rms_error(actual, expected_output) <= oracle.MAX_ERROR, name


@pytest.mark.parametrize("name", INT8_GRAPHS)
def test_a_quantized_graph_matches_layer_by_layer_on_the_int8_kernels(name, test_data, tmp_path):
    shape = INT8_GRAPHS[name]
    prefix = write_seeded_model(test_data, name, shape, tmp_path)
    x = make_random_array(*shape)
    assert_each_layer_matches(prefix, x)
    layers = mxnet.get_layers(mxnet.compile_for_inputs(prefix, {"data": x}))
    fused = Path(f"{prefix}-symbol.json").read_text().count('"op": "_sg_mkldnn_conv"')
    assert [layer.precision for layer in layers if "conv" in layer.kind] == ["int8"] * fused


CALIBRATION = make_random_array(4, 32, 17, 17)


@pytest.fixture(scope="module")
def float_model(tmp_path_factory):
    """A network with every layer type that MXNet's quantizer supports."""
    prefix = tmp_path_factory.mktemp("floats") / "floats"
    net = Checkpoint()

    def add_layer(op, name, x, parts, **attributes):
        return net.add_node(
            op, name, x, *(net.add_input(f"{name}_{part}") for part in parts), **attributes
        )

    def add_conv(name, x, kernel_size=3):
        window = {"kernel": (kernel_size, kernel_size), "pad": (kernel_size // 2,) * 2}
        return add_layer("Convolution", name, x, ("weight", "bias"), num_filter=16, **window)

    def add_batch_norm(name, x):
        parts = ("gamma", "beta", "moving_mean", "moving_var")
        return add_layer("BatchNorm", name, x, parts, fix_gamma=False)

    def add_relu(name, x):
        return net.add_node("Activation", name, x, act_type="relu")

    def add_dense(name, x):
        return add_layer("FullyConnected", name, x, ("weight", "bias"), num_hidden=24)

    def add_pool(name, x, kind):
        window = {"kernel": (3, 3), "stride": (2, 2), "pooling_convention": "full"}
        return net.add_node("Pooling", name, x, pool_type=kind, **window)

    x = add_pool(
        "max", add_relu("relu1", add_batch_norm("norm1", add_conv("conv1", net.add_input()))), "max"
    )
    x = add_relu(
        "relu2",
        net.add_node(
            "elemwise_add", "sum", add_conv("conv2", x), add_conv("skip", x, kernel_size=1)
        ),
    )
    left = net.add_node("clip", "six", add_conv("left", x), a_min=0, a_max=6)
    right = add_relu("relu3", add_conv("right", x))
    both = add_batch_norm("norm2", net.add_node("elemwise_add", "both", left, right))
    x = net.add_node("Concat", "join", both, right, num_args=2)
    x = net.add_node("Flatten", "flat", add_pool("mean", x, "avg"))
    x = add_relu("relu4", add_dense("dense1", x))
    graph = net.save(prefix.with_name("graph"), add_dense("dense2", x))
    mxnet.run_reference("seed", f"{graph}-symbol.json", prefix, list(CALIBRATION.shape))
    mxnet.save_inputs(prefix, {"data": CALIBRATION})
    return prefix


FUSED = {"method": "quantize_model_mkldnn", "quantized_dtype": "auto", "calib_mode": "naive"}
QUANTIZER_OPTIONS = {
    "fused floats": {"method": "fuse"},
    "smart": FUSED,
    "full": FUSED | {"quantize_mode": "full"},
    "channel-wise": FUSED | {"quantize_granularity": "channel-wise"},
    "int8": FUSED | {"quantized_dtype": "int8"},
    # Without ranges MXNet drops a fused clip, and cannot run a batch normalisation.
    "uncalibrated": FUSED | {"calib_mode": "none", "excluded_sym_names": ["left", "norm2"]},
    # MXNet's unfused convolution reads only uint8, which only conv2 and skip receive.
    "unfused": FUSED
    | {
        "method": "quantize_model",
        "excluded_sym_names": ["conv1", "norm1", "relu1", "left", "right"],
    },
}


@pytest.mark.parametrize("method", QUANTIZER_OPTIONS)
def test_mxnet_quantizer_output_matches_layer_by_layer(method, float_model, tmp_path):
    mxnet.run_reference(
        "quantize", float_model, tmp_path / "model", json.dumps(QUANTIZER_OPTIONS[method])
    )
    assert_each_layer_matches(tmp_path / "model", CALIBRATION)


INT8_VALUES = np.round(40 * make_random_array(6, 8)).clip(-127, 127).astype(np.int8)
BOUNDS = np.float32([-2]), np.float32([2])
SINGLE_LAYERS = {
    "multiplication": (
        "quantized_elemwise_mul",
        (INT8_VALUES, INT8_VALUES[::-1], *BOUNDS, *BOUNDS),
        {"min_calib_range": -1, "max_calib_range": 4},
    ),
    "embedding": (
        "quantized_embedding",
        (np.float32([5, 0]), INT8_VALUES, *BOUNDS),
        {"input_dim": 6, "output_dim": 8},
    ),
    "to uint8": ("quantize", (make_random_array(6, 8), np.float32([0]), BOUNDS[1]), {}),
    "to int8": (
        "quantize",
        (make_random_array(6, 8), np.float32([-1]), BOUNDS[1]),
        {"out_type": "int8"},
    ),
}


@pytest.mark.parametrize("name", SINGLE_LAYERS)
def test_single_quantized_layer_matches_mxnet(name, tmp_path):
    op, arrays, attributes = SINGLE_LAYERS[name]
    prefix = mxnet.write_single_layer_model(
        tmp_path / "model", f"_contrib_{op}", *arrays, results=3, **attributes
    )
    quantized, *bounds = mxnet.run(prefix, arrays[0])
    expected_output, *expected_bounds = mxnet.run_in_mxnet(prefix, {"data": arrays[0]})
    assert quantized.dtype == expected_output.dtype
    assert np.abs(quantized.astype(int) - expected_output).max() <= 1
    np.testing.assert_array_equal(bounds, expected_bounds)
