"""Caffe's prototxt syntaxes, weights files, and errors for invalid files."""

import numpy as np
import pytest

import catamount
from benchmarks.caffe_files import (
    encode_caffemodel,
    format_input_layer,
    format_layer,
    write_network,
)
from support import command

X = np.array([[1, -1]], np.float32)
BLOBS = {"fc": [[[1, 2], [4, 3]], [-1, 1]]}
FC = format_layer("InnerProduct", "fc", "x", params="inner_product_param { num_output: 2 }")
NET = format_input_layer("x", (10, 2)) + FC + format_layer("ReLU", "relu", "fc", "fc")
V1_NET = """name: "old" input: "x" input_shape { dim: 10 dim: 2 }
layers { name: "fc" type: INNER_PRODUCT bottom: "x" top: "fc" blobs_lr: 1 param: "w" param: "b"
         inner_product_param { num_output: 2 weight_filler { type: "xavier" } } }
layers { name: "relu" type: RELU bottom: "fc" top: "fc" }
"""
Y = [[0, 2]]


@pytest.fixture
def prototxt(tmp_path):
    return write_network(tmp_path / "net.prototxt", NET, BLOBS)


def compile_and_run(*arguments, **options):
    return catamount.compile(*arguments, **options).run(X)[0].tolist()


def test_the_batch_size_is_a_symbol(prototxt):
    model = catamount.compile(prototxt)
    assert [(port.name, port.shape) for port in (*model.inputs, *model.outputs)] == [
        ("x", ("batch", 2)),
        ("fc", ("batch", 2)),
    ]


def test_reshape_with_a_hard_coded_batch_size_keeps_samples_separate(tmp_path):
    params = "reshape_param { shape { dim: [1, -1, 2] } }"
    text = format_input_layer("x", (1, 6)) + format_layer("Reshape", "y", "x", params=params)
    model = catamount.compile(write_network(tmp_path / "net.prototxt", text))
    assert model.outputs[0].shape == ("batch", 3, 2)


@pytest.mark.parametrize("text", [NET, V1_NET], ids=["current", "v1"])
@pytest.mark.parametrize(
    ("syntax", "double"), [("current", False), ("current", True), ("v1", False)]
)
def test_either_prototxt_syntax_accepts_either_weights_format(tmp_path, text, syntax, double):
    (tmp_path / "net.caffemodel").write_bytes(encode_caffemodel(BLOBS, syntax, double=double))
    assert compile_and_run(write_network(tmp_path / "net.prototxt", text)) == Y


def test_bom_crlf_and_uppercase_file_names_are_accepted(tmp_path):
    (tmp_path / "NET.TXT").write_text("# Größe\n" + NET, "utf-8-sig", newline="\r\n")
    (tmp_path / "NET.CAFFEMODEL").write_bytes(encode_caffemodel(BLOBS))
    assert compile_and_run(tmp_path / "NET.TXT") == Y


def test_each_version_of_an_in_place_blob_has_a_name(prototxt):
    assert compile_and_run(prototxt, outputs="fc@fc") == [[-2, 2]]
    assert compile_and_run(prototxt, inputs="fc@fc") == [[1, 0]]


def test_consumer_reads_the_blob_version_that_precedes_it(tmp_path):
    text = (
        format_input_layer("x", (1, 2))
        + format_layer("AbsVal", "before", "x")
        + format_layer("ReLU", "r", "x", "x")
    )
    text += format_layer("Eltwise", "sum", "before x")
    assert compile_and_run(write_network(tmp_path / "net.prototxt", text)) == [[2, 1]]


def test_weights_may_be_inline_or_shared_by_name(tmp_path):
    inline = format_layer("Bias", "y", "x", params="blobs { shape { dim: 2 } data: [5, 6] }")
    assert compile_and_run(
        write_network(tmp_path / "a.prototxt", format_input_layer("x", (1, 2)) + inline)
    ) == [[6, 5]]
    shared = 'param { name: "b" }'
    text = (
        format_input_layer("x", (1, 2))
        + format_layer("Bias", "y", "x", params=shared)
        + format_layer("Bias", "z", "y", params=shared)
    )
    assert compile_and_run(write_network(tmp_path / "b.prototxt", text, {"y": [[5, 6]]})) == [
        [11, 11]
    ]


def test_sidecar_file_has_the_same_stem_or_is_the_only_candidate(prototxt):
    weights = prototxt.with_suffix(".caffemodel")
    prototxt.with_name("solver.prototxt").write_text('net: "net.prototxt"')
    other = prototxt.with_name("iter_9.caffemodel")
    other.write_bytes(encode_caffemodel({"fc": [np.eye(2), [0, 0]]}))
    assert compile_and_run(prototxt) == compile_and_run(weights) == Y
    assert compile_and_run(prototxt, other) == compile_and_run(other) == [[1, 0]]

    weights.rename(prototxt.with_name("iter_1.caffemodel"))
    with pytest.raises(
        catamount.InputError, match=r"iter_1.caffemodel, iter_9.caffemodel.*weights="
    ):
        catamount.compile(prototxt)
    other.unlink()
    assert compile_and_run(prototxt) == Y


def test_missing_weights_name_the_file_and_the_option(tmp_path):
    with pytest.raises(catamount.FileError, match=r"net.prototxt.*no .caffemodel.*weights="):
        catamount.compile(write_network(tmp_path / "net.prototxt", NET))


def test_the_command_takes_the_weights_after_the_model_or_as_an_option(prototxt, tmp_path):
    weights = prototxt.with_suffix(".caffemodel").rename(tmp_path / "weights.bin")
    artifact = tmp_path / "net.catm"
    command.run_cli("compile", prototxt, weights, "-o", artifact)
    assert catamount.load(artifact).run(X)[0].tolist() == Y
    assert "fc" in command.run_cli("inspect", prototxt, "--weights", weights)
    assert "twice" in command.expect_cli_error(
        "compile", prototxt, weights, "--weights", weights, "-o", artifact, status=2
    )
    assert "overwrite" in command.expect_cli_error(
        "compile", prototxt, weights, "-o", weights, status=2
    )
    assert "--weights" in command.expect_cli_error(
        "inspect", artifact, "--weights", weights, status=2
    )


def test_format_rejects_inapplicable_options(prototxt, classifier):
    with pytest.raises(catamount.InputError, match="Caffe models have no epoch"):
        catamount.compile(prototxt, epoch=1)
    with pytest.raises(catamount.InputError, match="ONNX models take no separate weights"):
        catamount.compile(classifier, prototxt.with_suffix(".caffemodel"))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (
            encode_caffemodel({"fc": [np.ones((2, 3)), [0, 0]]}),
            "'fc'.*must be 2x2.*net.caffemodel it is 2x3",
        ),
        (encode_caffemodel({"fc": [np.ones((2, 2))]}), "'fc'.*net.caffemodel has only 1"),
        (encode_caffemodel({"fc": [*BLOBS["fc"], [0]]}), "'fc'.*net.caffemodel has 3 blobs"),
        (encode_caffemodel({"other": [[0]]}), "'fc'.*net.caffemodel has no weights for the layer"),
        (encode_caffemodel(BLOBS)[:-1], "net.caffemodel.*truncated"),
        (b"", "net.caffemodel.*not a .caffemodel"),
        (b"\x89HDF\r\n", "net.caffemodel.*HDF5"),
    ],
    ids=["shape", "fewer", "more", "absent", "truncated", "empty", "hdf5"],
)
def test_mismatched_weights_error_names_the_layer_and_the_file(prototxt, contents, message):
    prototxt.with_suffix(".caffemodel").write_bytes(contents)
    with pytest.raises(catamount.ModelError, match=message):
        catamount.compile(prototxt)


REORG = 'layer { reorg_param { stride: 2 } name: "odd" type: "ReLU" bottom: "fc" top: "odd" }'


@pytest.mark.parametrize(
    ("extra_text", "message"),
    [
        (REORG, "layer 'odd'.*unknown field 'reorg_param' in line 4"),
        (
            format_layer("Pooling", "odd", "fc", params="pooling_param { torch: true }"),
            "'odd'.*'torch'",
        ),
        ("mem_param { optimize: true }", "unknown field 'mem_param' in line 4"),
        (format_layer("Python", "odd", "fc"), r"unsupported operators: Python \(1\)"),
        (format_layer("ReLU", "odd", "nothing"), "'odd'.*blob 'nothing'"),
        (
            format_layer("ReLU", "odd", "x", "fc"),
            "'odd'.*earlier layer also produces the blob 'fc'",
        ),
        (format_layer("Eltwise", "odd", "fc"), "'odd'.*cannot have 1 bottoms"),
        ('layers { name: "old" type: RELU }', "mixes 'layer' with the older 'layers'"),
        ("layer { name: 7 }", "line 4: "),
        ("layer { a " + "{ a " * 100_000, "line 4: "),
        ("layer { a: " + "[" * 100_000, "line 4: "),
    ],
    ids=lambda text: text[:20],
)
def test_invalid_prototxt_error_names_the_cause(prototxt, extra_text, message):
    prototxt.write_text(NET + extra_text)
    with pytest.raises(catamount.ModelError, match=f"net.prototxt: .*{message}"):
        catamount.compile(prototxt)


def test_a_layer_outside_the_cut_may_have_unknown_fields(prototxt):
    prototxt.write_text(NET + REORG)
    assert compile_and_run(prototxt, outputs="fc") == Y


def test_corrupt_file_compiles_or_raises_an_error(prototxt):
    random = np.random.default_rng(0)
    rejected_count = 0
    for path in (prototxt, prototxt.with_suffix(".caffemodel")):
        original = path.read_bytes()
        for _ in range(300):
            corrupted = bytearray(original)
            corrupted[random.integers(len(original))] = random.integers(128)
            path.write_bytes(corrupted)
            try:
                assert catamount.compile(prototxt, cores=1).outputs
            except catamount.Error:
                rejected_count += 1
        path.write_bytes(original)
    assert rejected_count > 300
