"""The MIGraphX-compatible API, catamount.migraphx."""

import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import catamount
from catamount import migraphx
from support import graphs, oracle
from support import tensorflow_files as files

X = graphs.make_noise(1, 3, 16, 16)
CPU = migraphx.get_target("cpu")


@pytest.mark.parametrize("target", ["cpu", "ref"])
def test_a_program_is_parsed_compiled_and_run(classifier, target):
    program = migraphx.parse_onnx(str(classifier))
    assert not program.is_compiled()
    program.compile(migraphx.get_target(target), offload_copy=True, fast_math=False)
    assert program.is_compiled()
    assert program.get_parameter_names() == ["x"]
    assert str(program.get_parameter_shapes()) == (
        "{'x': float_type, {1, 3, 16, 16}, {768, 256, 16, 1}}"
    )
    assert program.get_output_shapes() == [migraphx.shape(type="float_type", lens=[1, 7])]

    (result,) = program.run({"x": migraphx.argument(X)})
    oracle.assert_close([np.array(result)], oracle.run(oracle.create_session(classifier), X))
    assert result.get_shape().lens() == [1, 7]
    assert result.tolist() == np.frombuffer(result, np.float32).tolist()


@pytest.mark.parametrize(
    "arguments", [{"default_dim_value": 4}, {"map_input_dims": {"x": [4, 3, 16, 16]}}]
)
def test_parsing_fixes_dynamic_dimensions(classifier, arguments):
    program = migraphx.parse_onnx(classifier, **arguments)
    assert program.get_output_shapes()[0].lens() == [4, 7]
    x = migraphx.generate_argument(program.get_parameter_shapes()["x"])
    assert x.get_shape().bytes() == 4 * X.nbytes
    program.compile(CPU)
    oracle.assert_close(
        program.run({"x": x}), oracle.run(oracle.create_session(classifier), np.array(x))
    )


@pytest.mark.parametrize("is_nhwc", [True, False])
def test_is_nhwc_selects_the_layout_before_and_after_saving(tmp_path, is_nhwc):
    bias = np.float32([1, 2, 3])
    nodes = [
        files.make_placeholder("x", (-1, 4, 5, 3)),
        files.make_constant("bias", bias),
        files.make_node("y", "BiasAdd", "x", "bias"),
        files.make_node("z", "Relu", "y"),
    ]
    path = files.write_frozen_graph(tmp_path / "graph.pb", nodes)
    lens = [2, 3, 4, 5] if is_nhwc else [2, 4, 5, 3]
    x = graphs.make_noise(*lens)
    for arguments in {"batch_size": 2}, {"map_input_dims": {"x": lens}}:
        parsed = migraphx.parse_tf(path, is_nhwc, output_names=["y"], **arguments)
        parsed.compile(CPU)
        migraphx.save(parsed, tmp_path / "saved.mxr")
        with pytest.raises(catamount.FileError, match="overwrite"):
            migraphx.save(parsed, path)
        for program in parsed, migraphx.load(tmp_path / "saved.mxr"):
            assert program.get_parameter_shapes()["x"].lens() == lens
            assert program.get_output_shapes()[0].lens() == lens
            assert_allclose(program.run({"x": x})[0], x + bias.reshape((3, 1, 1) if is_nhwc else 3))


@pytest.mark.parametrize("precision", ["half", "int8"])
def test_quantization_matches_catamount_compile(tmp_path, precision):
    path = graphs.write_classifier(tmp_path / "wide.onnx", width=32, shape="1, 3, 16, 16")
    batches = [{"x": graphs.make_noise(1, 3, 16, 16, seed=seed)} for seed in range(8)]
    calibration = batches if precision == "int8" else None
    expected = catamount.compile(path, precision=precision, calibration=calibration)

    program = migraphx.parse_onnx(path)
    if precision == "int8":
        migraphx.quantize_int8(program, CPU, batches)
        batches[0]["x"] *= 100
    migraphx.quantize_fp16(program)
    program.compile(CPU)
    migraphx.save(program, tmp_path / "saved.mxr")
    assert_array_equal(migraphx.load(tmp_path / "saved.mxr").run({"x": X})[0], expected.run(X)[0])
    (segment,) = catamount.load(tmp_path / "saved.mxr").describe().segments
    assert precision in {layer.precision for layer in segment.layers}


def test_unsupported_calls_are_rejected(classifier, artifact, tmp_path):
    program = migraphx.parse_onnx(classifier)
    zipfile.ZipFile(tmp_path / "other.zip", "w").close()
    for call, message in [
        (lambda: program.compile(CPU, offload_copy=False), "host memory"),
        (lambda: migraphx.quantize_int8(program, CPU), "needs calibration"),
        (lambda: migraphx.quantize_fp16(program, ["dot"]), "ins_names"),
        (lambda: migraphx.save(program, tmp_path / "saved.mxr"), "before saving"),
        (lambda: migraphx.load(artifact).compile(CPU), "compiled already"),
        (lambda: migraphx.load(tmp_path / "other.zip"), "not a saved program"),
        (lambda: migraphx.parse_onnx(tmp_path / "missing.onnx"), "missing.onnx"),
    ]:
        with pytest.raises(catamount.Error, match=message):
            call()


def test_a_failed_compile_leaves_the_program_unchanged(classifier):
    program = migraphx.parse_onnx(classifier)
    with pytest.raises(catamount.InputError, match="fpga"):
        program.compile(migraphx.get_target("fpga"))
    assert not program.is_compiled()
    assert program.get_parameter_names() == ["x"]
