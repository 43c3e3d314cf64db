"""MXNet's file versions, file lookup, and errors for invalid files."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import catamount
from benchmarks.mxnet_files import Checkpoint, encode_params
from support import command, mxnet
from support.mxnet import make_random_array

X = make_random_array(2, 3, 4, 4)
SHAPES = {"data": X.shape}
ARRAYS = {
    "conv_weight": make_random_array(5, 3, 1, 1),
    "norm_gamma": np.full(5, 0.5, np.float32),
    "norm_beta": make_random_array(5),
    "norm_moving_mean": make_random_array(5, seed=1),
    "norm_moving_var": np.full(5, 3.999, np.float32),
    "fc_weight": make_random_array(4, 80) / 8,
}


def compute_expected(arrays=ARRAYS):
    x = np.einsum("nchw,oc->nohw", X, arrays["conv_weight"][:, :, 0, 0])
    x = (x - arrays["norm_moving_mean"][:, None, None]) / 2 + arrays["norm_beta"][:, None, None]
    exponentials = np.exp(x.reshape(2, -1) @ arrays["fc_weight"].T)
    return exponentials / exponentials.sum(1, keepdims=True)


@pytest.fixture
def prefix(tmp_path):
    net = Checkpoint()
    x = net.add_input()
    weights, *statistics, matrix = (net.add_weight(*item) for item in ARRAYS.items())
    x = net.add_node(
        "Convolution", "conv", x, weights, kernel="(1L,1L)", num_filter=5, no_bias=True
    )
    x = net.add_node("BatchNorm", "norm", x, *statistics)
    x = net.add_node(
        "FullyConnected", "fc", x, matrix, num_hidden=4, no_bias=True, weight_lr_mult=2
    )
    x = net.add_node("SoftmaxOutput", "softmax", x, net.add_input("softmax_label"), grad_scale=1)
    return net.save(tmp_path / "net", x)


def edit_symbol(prefix, change):
    """Calls `change` with the symbol and with its nodes by name."""
    path = Path(f"{prefix}-symbol.json")
    symbol = json.loads(path.read_text())
    change(symbol, {node["name"]: node for node in symbol["nodes"]})
    path.write_text(json.dumps(symbol))


def write_params(prefix, arrays, epoch=0, version=2):
    path = Path(f"{prefix}-{epoch:04}.params")
    path.write_bytes(encode_params(arrays, version))
    return path


def assert_matches_expected(model, arrays=ARRAYS, **options):
    outputs = catamount.compile(model, shapes=SHAPES, **options).run(X)
    np.testing.assert_allclose(outputs["softmax_output"], compute_expected(arrays), rtol=1e-4)


def get_cli_error(model, *options):
    return command.expect_cli_error("inspect", model, "--shape", "data=2x3x4x4", *options)


@pytest.mark.parametrize("suffix", ["", "-symbol.json", "-0000.params"])
def test_the_prefix_or_either_file_names_the_model(prefix, suffix):
    assert_matches_expected(f"{prefix}{suffix}")


def test_label_is_not_an_input(prefix):
    assert [x.name for x in catamount.compile(prefix, shapes=SHAPES).inputs] == ["data"]


@pytest.mark.parametrize("key", ["param", "attr"])
def test_older_symbols_are_read(prefix, key):
    def downgrade(symbol, nodes):
        del symbol["attrs"]
        for node in symbol["nodes"]:
            node[key] = node.pop("attrs")
            node["inputs"] = [entry[:2] for entry in node["inputs"]]
        if key == "param":
            del nodes["norm"]["inputs"][3:]
            nodes["conv"]["attr"] = {"note": "the user's own"}

    edit_symbol(prefix, downgrade)
    assert_matches_expected(prefix)


@pytest.mark.parametrize("version", range(4))
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_each_record_version_is_read(prefix, version, dtype):
    arrays = ARRAYS | {"fc_weight": ARRAYS["fc_weight"].astype(dtype)}
    write_params(prefix, arrays, version=version)
    assert_matches_expected(prefix, arrays)


def test_bom_crlf_and_uppercase_file_names_are_accepted(prefix):
    symbol = Path(f"{prefix}-symbol.json")
    text = json.dumps(json.loads(symbol.read_text()), indent=1).replace("\n", "\r\n")
    symbol.unlink()
    Path(f"{prefix}-SYMBOL.JSON").write_text(text, encoding="utf-8-sig")
    Path(f"{prefix}-0000.params").rename(f"{prefix}-0000.PARAMS")
    assert_matches_expected(prefix)


def test_layers_may_share_a_name(prefix):
    edit_symbol(
        prefix, lambda _, nodes: [nodes[name].update(name="fwd") for name in ("conv", "fc")]
    )
    assert_matches_expected(prefix)


def test_the_epoch_chooses_among_checkpoints(prefix):
    later = ARRAYS | {"fc_weight": -ARRAYS["fc_weight"]}
    weights = write_params(prefix, later, epoch=12)
    write_params(f"{prefix}-other", ARRAYS)
    assert "net-0000.params, net-0012.params; choose with --weights or --epoch" in get_cli_error(
        prefix
    )
    assert_matches_expected(prefix, later, epoch=12)
    assert_matches_expected(prefix, later, weights=weights)
    assert_matches_expected(prefix, epoch=0)
    assert "net-0003.params" in get_cli_error(prefix, "--epoch", 3)


def test_error_names_the_missing_sidecar_file(prefix):
    weights = Path(f"{prefix}-0000.params").rename(prefix.with_name("lone-0000.params"))
    assert "net-NNNN.params" in get_cli_error(prefix)
    assert "lone-symbol.json" in get_cli_error(weights)


def test_a_missing_shape_names_the_option(prefix):
    assert "input 'data' is unknown; specify it with --shape" in command.expect_cli_error(
        "inspect", prefix
    )


def test_a_fully_convolutional_network_takes_any_size(tmp_path):
    weights = make_random_array(2, 3, 1, 1)
    window = {"kernel": (1, 1), "num_filter": 2, "no_bias": True}
    model = catamount.compile(
        mxnet.write_single_layer_model(tmp_path / "m", "Convolution", X, weights, **window)
    )
    for x in (X, make_random_array(1, 3, 9, 2)):
        expected = np.einsum("nchw,oc->nohw", x, weights[:, :, 0, 0])
        np.testing.assert_allclose(model.run(x)[0], expected, atol=1e-5)


def test_a_declared_shape_is_used(prefix):
    edit_symbol(prefix, lambda _, nodes: nodes["data"]["attrs"].update(__shape__="(0, 3, 4, 4)"))
    assert catamount.compile(prefix).inputs[0].shape == ("batch", 3, 4, 4)


@pytest.mark.parametrize("name", ["conv", "conv_output"])
def test_cut_accepts_a_layer_name_or_its_output_name(prefix, name):
    (features,) = catamount.compile(prefix, shapes=SHAPES, outputs=name).run(X)
    suffix_model = catamount.compile(prefix, shapes={name: features.shape}, inputs=name)
    np.testing.assert_allclose(suffix_model.run(features)[0], compute_expected(), rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "shape", "layer"),
    [
        ("conv_weight", (5, 4, 1, 1), "conv"),
        ("conv_weight", (5, 3, 3, 3), "conv"),
        ("norm_beta", (1,), "norm"),
        ("fc_weight", (4, 81), "fc"),
        ("fc_weight", (9, 80), "fc"),
        ("norm_moving_var", None, "norm"),
    ],
)
def test_mismatched_weights_error_names_the_layer(prefix, name, shape, layer):
    arrays = {key: array for key, array in ARRAYS.items() if key != name}
    write_params(prefix, arrays | ({name: make_random_array(*shape)} if shape else {}))
    message = get_cli_error(prefix)
    assert f"layer '{layer}'" in message
    assert f"'{name}'" in message


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda node: node.update(op="ROIPooling"), "unsupported operators: ROIPooling (1)"),
        (lambda node: node["attrs"].update(shift="2"), "the attribute 'shift' is not supported"),
        (
            lambda node: node["attrs"].update(stride="(1, x)"),
            "attribute 'stride': expected a number",
        ),
        (
            lambda node: node["attrs"].update(num_group="0"),
            "num_group must be at least 1, but is 0",
        ),
        (lambda node: node["attrs"].pop("kernel"), "'kernel' is missing"),
        (lambda node: node["inputs"].pop(), "input 1 is missing"),
        (lambda node: node["inputs"].append([99, 0]), "node 99, which does not exist"),
    ],
)
def test_invalid_layer_error_names_the_cause(prefix, change, message):
    edit_symbol(prefix, lambda _, nodes: change(nodes["conv"]))
    assert message in get_cli_error(prefix)


def test_corrupt_weights_error_names_the_file(prefix):
    path = Path(f"{prefix}-0000.params")
    original = path.read_bytes()
    for contents, message in (
        (original[:100], "array 0: the data is truncated"),
        (original[:16] + struct.pack("<Q", 2**62) + original[24:], "array 6"),
        (original[:28] + struct.pack("<i", 1) + original[32:], "array 0: sparse"),
        (b"not weights", "this is not an MXNet weights file"),
    ):
        path.write_bytes(contents)
        assert f"{path}: {message}" in get_cli_error(prefix)


@pytest.mark.parametrize("suffix", ["-symbol.json", "-0000.params"])
@settings(
    max_examples=150,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(offset=st.integers(0, 2000), byte=st.sampled_from(b'\0\xff\x0c09-,"[}'))
def test_any_corrupt_byte_compiles_or_raises_an_error(prefix, suffix, offset, byte):
    path = Path(f"{prefix}{suffix}")
    original = path.read_bytes()
    offset %= len(original)
    path.write_bytes(original[:offset] + bytes([byte]) + original[offset + 1 :])
    try:
        assert catamount.compile(prefix, shapes=SHAPES).outputs
    except catamount.Error as error:
        assert str(prefix) in str(error)
    finally:
        path.write_bytes(original)
