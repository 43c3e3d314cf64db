"""The CLI prints the graph after each pass, and can bisect the rewrites."""

import re

import numpy as np
import pytest

from support import graphs
from support.command import expect_cli_error, run_cli

X = np.arange(256, dtype=np.float32)


@pytest.fixture
def source(tmp_path):
    text = """g (float[256] x) => (float[256] y) {
        same = Mul(x, one) quotient = Div(same, divisor) y = Relu(quotient)
    }"""
    constants = {"one": np.float32(1), "divisor": np.float32(41)}
    return graphs.write_model(tmp_path / "model.onnx", text, **constants)


def list_dumped_passes(output):
    return re.findall(r"^# after (\w+)$", output, re.MULTILINE)


def test_dump_ir_prints_every_pass_in_order(classifier):
    output = run_cli("inspect", classifier, "--precision", "half", "--dump-ir")
    assert list_dumped_passes(output) == [
        "import",
        "canonicalize",
        "fuse_patterns",
        "sink_transposes",
        "fold_scales",
        "lower",
        "mark_exact_layers",
        "quantize",
        "fuse",
    ]
    assert "  conv 'conv' + activation(clamp)\n" in output.partition("# after fuse\n")[2]


def test_dump_ir_prints_one_pass(source):
    imported = run_cli("inspect", source, "--dump-ir", "import")
    canonical = run_cli("inspect", source, "--dump-ir", "canonicalize")
    assert list_dumped_passes(canonical) == ["canonicalize"]
    assert "kind=div" in imported
    assert "kind=div" not in canonical


def test_dump_ir_rejects_an_unknown_pass_and_an_artifact(source, artifact):
    assert "fold_scales" in expect_cli_error("inspect", source, "--dump-ir", "fold", status=2)
    assert "source model" in expect_cli_error("inspect", artifact, "--dump-ir", status=2)
    assert "only one of" in expect_cli_error("inspect", source, "--json", "--dump-ir", status=2)


def test_max_rewrites_finds_the_rewrite_that_changes_a_result(source, tmp_path):
    def run(max_rewrites):
        output = tmp_path / "y.npz"
        run_cli("run", source, tmp_path / "x.npy", "-o", output, "--max-rewrites", max_rewrites)
        return np.load(output)["y"]

    np.save(tmp_path / "x.npy", X)
    trace = run_cli("inspect", source, "--trace-rewrites")
    number = int(re.search(r"rewrite (\d+): canonicalize ReplaceDivWithMul", trace)[1])
    np.testing.assert_array_equal(run(number - 1), X / np.float32(41))
    np.testing.assert_array_equal(run(number), X * (1 / np.float32(41)))
    assert not np.array_equal(X / np.float32(41), X * (1 / np.float32(41)))
    limited = run_cli("inspect", source, "--trace-rewrites", "--max-rewrites", number)
    assert limited.splitlines() == trace.splitlines()[:number]
