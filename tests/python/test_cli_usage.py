"""The command line itself: help, and status 2 for usage errors."""

import re
import subprocess

import pytest

import catamount
from support.command import expect_cli_error, run_cli


def test_every_subcommand_has_help_with_an_example():
    subcommands = re.findall(r"^  (\w+)  ", run_cli("--help"), re.MULTILINE)
    assert {"compile", "convert", "run", "inspect", "serve", "cores"} < set(subcommands)
    for subcommand in subcommands:
        options, example = run_cli(subcommand, "--help").split(
            f"Example:\n  catamount {subcommand} "
        )
        assert all(flag in options for flag in re.findall(r" (-[-\w]+)", example.split("\n")[0])), (
            subcommand
        )


def test_the_cli_and_the_module_have_the_same_version():
    assert run_cli("--version") == f"catamount {catamount.__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "subcommand"),
        ("frobnicate", "frobnicate"),
        ("inspect", "MODEL"),
        ("inspect m.onnx --colour", "--colour"),
        ("inspect m.onnx run", "run"),
        ("compile m.onnx", "-o"),
        ("run m.onnx", "INPUT"),
        ("run m.onnx x.npy --top 0", "--top"),
        ("bench m.onnx --cores 0", "--cores"),
        ("bench m.onnx --cores many", "--cores"),
        ("verify m.onnx --tolerance -1", "--tolerance"),
        ("verify m.onnx --tolerance nan", "--tolerance"),
        ("inspect m.onnx --max-rewrites -1", "--max-rewrites"),
        ("inspect m.onnx --task guess", "--task"),
        ("inspect m.onnx --shape x=1 --shape x=2", "twice"),
    ],
)
def test_usage_errors_exit_with_status_2(arguments, message):
    assert message in expect_cli_error(*arguments.split(), status=2)


@pytest.mark.parametrize(
    "shape", ["1x3", "=1x3", "x=", "x=1x", "x=1xx3", "x=1,3", "x=0x3", "x=-1x3", "x=" + "9" * 30]
)
def test_a_malformed_shape_error_shows_the_syntax(shape):
    assert "NAME=1x3x224x224" in expect_cli_error("inspect", "m.onnx", "--shape", shape, status=2)


@pytest.mark.parametrize(
    "option", ["--shape x=1x3x16x16", "--target cpu", "--no-plans", "--mean 0", "--labels l.txt"]
)
def test_an_artifact_rejects_compile_options(artifact, option):
    assert option.split()[0] in expect_cli_error("inspect", artifact, *option.split(), status=2)


def test_an_output_never_replaces_an_input(classifier, image_path, tmp_path):
    before = classifier.read_bytes(), image_path.read_bytes()
    link = tmp_path / "link"
    link.symlink_to(classifier)
    assert "overwrite" in expect_cli_error("compile", classifier, "-o", link, status=2)
    assert "overwrite" in expect_cli_error(
        "run", classifier, image_path, "-o", classifier, status=2
    )
    assert "overwrite" in expect_cli_error(
        "run", classifier, image_path, "-o", image_path, status=2
    )
    assert (classifier.read_bytes(), image_path.read_bytes()) == before


def test_output_that_cannot_be_written_is_a_failure(artifact):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        result = subprocess.run(
            ["catamount", "inspect", artifact], stdout=full, stderr=subprocess.PIPE, check=False
        )
    assert result.returncode == 1
    assert b"cannot write" in result.stderr
