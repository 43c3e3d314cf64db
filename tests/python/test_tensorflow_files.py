"""The structure of SavedModels and frozen graphs, tested on files written without TensorFlow."""

import contextlib
import itertools
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import catamount
from support import command
from support import tensorflow_files as files
from support.tensorflow_files import (
    make_constant,
    make_function,
    make_function_name,
    make_node,
    make_placeholder,
)

X = np.array([[1, -2], [3, 4]], np.float32)
VARIABLES = {"w": np.arange(6, dtype=np.float32).reshape(2, 3), "b": np.float32([1, 2, 3])}
SIGNATURE = files.make_signature({"image": ("x:0", (-1, 2))}, {"scores": ("call:1", (-1, 3))})
LAYER = make_function(
    "layer",
    ["x", "w", "b"],
    [
        make_node("read_w", "ReadVariableOp", "w"),
        make_node("read_b", "ReadVariableOp", "b"),
        make_node("matmul", "MatMul", "x", "read_w:value:0"),
        make_node("sum", "BiasAdd", "matmul:product:0", "read_b:value:0"),
        make_node("spare", "Lgamma", "x"),
    ],
    {"unused": "spare:y:0", "y": "sum:output:0"},
)


def write_test_model(tmp_path, **signatures):
    nodes = [
        make_placeholder("x", (-1, 2)),
        make_node("call", "StatefulPartitionedCall", "x", "w", "b", f=make_function_name("layer")),
        make_node("scores", "ApplyAdam", "w", "call:1"),
    ]
    signatures = signatures or {"serving_default": SIGNATURE}
    return files.write_saved_model(tmp_path / "model", nodes, signatures, VARIABLES, [LAYER])


@pytest.fixture
def compile_graph(tmp_path):
    def compile_nodes(*nodes, functions=(), **options):
        nodes = [make_placeholder("x", (-1, 2)), *nodes]
        return catamount.compile(
            files.write_frozen_graph(tmp_path / "graph.pb", nodes, functions), **options
        )

    return compile_nodes


@pytest.mark.parametrize("name", ["", "saved_model.pb"])
def test_saved_model_uses_the_signature_names(tmp_path, name):
    model = catamount.compile(write_test_model(tmp_path) / name)
    assert [(i.name, i.shape) for i in model.inputs] == [("image", ("batch", 2))]
    assert_allclose(model.run(X)["scores"], X @ VARIABLES["w"] + VARIABLES["b"])


def test_a_cut_may_lie_inside_a_function(tmp_path):
    directory = write_test_model(tmp_path)
    assert_allclose(catamount.compile(directory, outputs="matmul:0").run(X)[0], X @ VARIABLES["w"])
    tail = catamount.compile(directory, inputs="matmul")
    assert_allclose(tail.run(np.zeros((1, 3)))[0][0], VARIABLES["b"])


@pytest.mark.parametrize(
    "names", [("__saved_model_init_op", "predict"), ("other", "serving_default")]
)
def test_the_default_signature_or_the_only_one_is_run(tmp_path, names):
    directory = write_test_model(tmp_path, **dict(zip(names, (b"", SIGNATURE), strict=True)))
    assert catamount.compile(directory).outputs[0].name == "scores"


def test_ambiguous_signatures_require_explicit_outputs(tmp_path):
    directory = write_test_model(tmp_path, one=SIGNATURE, two=SIGNATURE)
    with pytest.raises(catamount.ModelError, match=r"\(one, two\).*serving_default.*outputs="):
        catamount.compile(directory)
    assert catamount.compile(directory, outputs="call:1").inputs[0].name == "x"


@pytest.mark.parametrize("name", ["variables.index", "variables.data-00001-of-00002"])
def test_errors_name_corrupt_and_missing_variable_files(tmp_path, name):
    directory = write_test_model(tmp_path)
    path = directory / "variables" / name
    contents = path.read_bytes()
    path.write_bytes(contents[:3] + b"?" + contents[4:])
    assert name in (error := command.expect_cli_error("inspect", directory))
    assert "checksum" in error
    path.write_bytes(contents[:-1])
    assert name in (error := command.expect_cli_error("inspect", directory))
    assert "truncated" in error
    path.unlink()
    with pytest.raises(catamount.FileError, match=name):
        catamount.compile(directory)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"checkpoint/b": VARIABLES["b"]}, "node 'w'.*no entry 'checkpoint/w'"),
        ({"checkpoint/w": np.float32([[1, 2, 3]]), "checkpoint/b": X[0]}, "node 'matmul'"),
    ],
)
def test_mismatched_checkpoint_error_names_the_node(tmp_path, arrays, message):
    directory = write_test_model(tmp_path)
    (directory / "variables").rename(directory / "old")
    files.write_bundle(directory / "variables", arrays)
    with pytest.raises(catamount.ModelError, match=message):
        catamount.compile(directory)


@pytest.mark.parametrize("name", ["saved_model.pb", "variables/variables.index"])
def test_any_corrupt_byte_compiles_or_raises_an_error(tmp_path, name):
    directory = write_test_model(tmp_path)
    contents = (directory / name).read_bytes()
    rejected_count = 0
    for i, byte in enumerate(np.random.default_rng(0).bytes(len(contents))):
        (directory / name).write_bytes(contents[:i] + bytes([byte]) + contents[i + 1 :])
        rejected_count += 1
        with contextlib.suppress(catamount.Error):
            catamount.compile(directory, cores=1)
            rejected_count -= 1
    assert rejected_count > len(contents) // 3


def test_keras_file_error_shows_the_export_call(tmp_path):
    (tmp_path / "model.h5").write_bytes(b"\x89HDF\r\n\x1a\n")
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.writestr("metadata.json", "{}")
    (tmp_path / "model.KERAS").write_bytes(b"PK")
    for path in tmp_path.iterdir():
        assert "load_model(FILE).export(DIRECTORY)" in command.expect_cli_error("inspect", path)


def test_text_format_error_explains_how_to_write_binary(tmp_path):
    (tmp_path / "saved_model.pbtxt").write_text("meta_graphs {}")
    for path in (tmp_path, tmp_path / "saved_model.pbtxt"):
        assert "as_text=False" in command.expect_cli_error("inspect", path)


def test_frozen_graph_outputs_are_the_unconsumed_nodes(compile_graph):
    model = compile_graph(
        make_node("y", "Neg", "x", "^check"),
        make_node("check", "Lgamma", "x"),
        make_node("assertion", "Assert", "x"),
        make_placeholder("labels", None),
        make_constant("left_over", 1),
        make_node("z", "Abs", "x:0"),
    )
    assert [port.name for port in model.inputs + model.outputs] == ["x", "y", "z"]


@pytest.mark.parametrize("declared_shape", [None, ()])
def test_unknown_shape_error_names_the_option(tmp_path, declared_shape):
    path = files.write_frozen_graph(
        tmp_path / "graph.pb", [make_placeholder("x", declared_shape), make_node("y", "Neg", "x")]
    )
    with pytest.raises(catamount.InputError, match=r"input 'x'.*shapes="):
        catamount.compile(path)
    assert_array_equal(catamount.compile(path, shapes={"x:0": (2, 2)}).run(X)[0], -X)


def test_placeholder_default_applies_unless_it_is_an_input(compile_graph):
    gain = make_node("gain", "PlaceholderWithDefault", "two", dtype=files.encode_message((6, 1)))
    nodes = [make_constant("two", [2]), gain, make_node("y", "Mul", "x", "gain")]
    assert_array_equal(compile_graph(*nodes).run(X)[0], 2 * X)
    fed = compile_graph(*nodes, inputs="gain")
    assert_array_equal(fed.run({"x": X, "gain": np.float32([3])})[0], 3 * X)


def make_switch_and_merge(condition):
    return [
        condition,
        make_node("switch", "Switch", "x", "training"),
        make_node("pivot", "Identity", "switch:1"),
        make_constant("one", 1, "float32", "^pivot"),
        make_node("noise", "RandomUniform", "one"),
        make_node("plain", "Neg", "switch"),
        make_node("y", "Merge", "noise", "plain"),
    ]


def make_if(condition):
    names = {"then_branch": make_function_name("noisy"), "else_branch": make_function_name("plain")}
    return [condition, make_node("y", "If", "training", "x", **names)]


@pytest.mark.parametrize("make_nodes", [make_switch_and_merge, make_if])
def test_only_the_branch_that_is_taken_needs_support(compile_graph, make_nodes):
    functions = [
        make_function(
            "noisy", ["a"], [make_node("noise", "RandomUniform", "a")], {"b": "noise:output:0"}
        ),
        make_function("plain", ["a"], [make_node("plain", "Neg", "a")], {"b": "plain:y:0"}),
    ]
    model = compile_graph(
        *make_nodes(make_constant("training", False, "bool")), functions=functions
    )
    assert_array_equal(model.run(X)["y"], -X)
    with pytest.raises(catamount.ModelError, match=r"unsupported operators: RandomUniform \(1\)"):
        compile_graph(*make_nodes(make_constant("training", True, "bool")), functions=functions)
    with pytest.raises(catamount.ModelError, match=r"'training'.*depends on the data"):
        compile_graph(*make_nodes(make_placeholder("training", (1,), "bool")), functions=functions)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([make_node("w", "VariableV2"), make_node("y", "Mul", "x", "w")], "node 'w'.*not frozen"),
        ([make_node("y", "Relu", "x", alpha=0.5)], "node 'y'.*attribute 'alpha' is not supported"),
        ([make_node("y", "LeakyRelu", "x", alpha="a")], "'alpha' has the wrong type"),
        ([make_node("y", "Add", "x")], "input 1 is missing"),
        ([make_node("y", "Neg", "x:1")], "'x:1' does not exist"),
        ([make_node("y", "Neg", "z")], "no node produces the tensor 'z'"),
        ([make_node("x", "Neg", "x")], "two nodes are named 'x'"),
        ([make_node("a", "Neg", "a"), make_node("y", "Neg", "a")], "cycle"),
        (
            [make_node("set", "AssignAdd", "x", "x"), make_node("y", "Neg", "x", "^set")],
            r"AssignAdd \(1\)",
        ),
        ([make_node("y", "PartitionedCall", "x", f=make_function_name("f"))], "'f' is not in the"),
        (
            [
                make_node("enter", "Enter", "x"),
                make_node("merge", "Merge", "enter", "next"),
                make_node("next", "NextIteration", "merge"),
                make_node("y", "Exit", "merge"),
            ],
            "unsupported operators: Enter",
        ),
    ],
)
def test_errors_name_the_cause(compile_graph, nodes, message):
    with pytest.raises(catamount.ModelError, match=message):
        compile_graph(*nodes)


@pytest.mark.parametrize("last", ["f0", "Neg"], ids=["recursion", "doubling"])
def test_function_expansion_is_bounded(compile_graph, last):
    names = [*(f"f{i}" for i in range(40)), last]
    long_name = "n" * 10_000
    functions = [
        make_function(
            name,
            ["a"],
            [make_node(long_name, callee, "a"), make_node("b", callee, "a")],
            {"y": "b:y:0"},
        )
        for name, callee in itertools.pairwise(names)
    ]
    with pytest.raises(catamount.ModelError, match="past the limit"):
        compile_graph(make_node("y", "f0", "x"), functions=functions)


@pytest.mark.parametrize(
    ("stored", "expected"), [([], [0, 0, 0]), ([2.0], [2, 2, 2]), ([1.0, 2.0], [1, 2, 2])]
)
def test_constant_with_too_few_elements_repeats_the_last(compile_graph, stored, expected):
    model = compile_graph(
        files.make_typed_constant("c", 1, (3, 1, 1), (5, stored)), make_node("y", "Add", "x", "c")
    )
    assert_array_equal(model.run(X)[0], X + np.reshape(expected, (3, 1, 1)))
