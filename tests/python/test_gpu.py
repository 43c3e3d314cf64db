"""GPU targets through the CLI and the Python module. The kernels run on any OpenCL device."""

import os
import subprocess

import pytest

import catamount
from benchmarks import caffe_files
from benchmarks.job import compute_relative_rms_error
from benchmarks.model_set import ModelSet
from benchmarks.networks import NETWORKS
from support import caffe, graphs, oracle
from support.command import expect_cli_error, run_cli, run_cli_json


@pytest.fixture
def lrn_model(tmp_path):
    """Large enough that the layers on both sides of the LRN outweigh their transfers."""
    return graphs.write_model(
        tmp_path / "lrn.onnx",
        """lrn (float[1, 64, 40, 40] x) => (float[1, 64, 40, 40] y) {
            first = Conv<pads = [1, 1, 1, 1]>(x, kernel)
            norm = LRN<size = 5>(first)
            y = Conv<pads = [1, 1, 1, 1]>(norm, kernel)
        }""",
        kernel=graphs.make_noise(64, 64, 3, 3) / 24,
    )


@pytest.fixture
def no_devices(tmp_path, monkeypatch):
    """Hides every CUDA and OpenCL device from the processes that a test starts."""
    (tmp_path / "vendors").mkdir()
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path / "vendors"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def test_a_saved_model_runs_on_its_device_at_any_batch(classifier, tmp_path):
    catamount.compile(classifier, target="opencl").save(tmp_path / "model.catm")
    model = catamount.load(tmp_path / "model.catm")
    assert [(segment.backend, segment.share) for segment in model.describe().segments] == [
        ("gpu", 1)
    ]
    for batch in (1, 3):
        x = graphs.make_noise(batch, 3, 16, 16)
        oracle.assert_close(model.run(x), oracle.run(oracle.create_session(classifier), x))


@pytest.mark.parametrize("precision", ["half", "int8"])
def test_reduced_precision_agrees_with_the_cpu(tmp_path, precision):
    path = graphs.write_classifier(tmp_path / "wide.onnx", width=32)
    options = {"precision": precision, "calibration": [graphs.make_noise(24, 3, 16, 16)]}
    x = graphs.make_noise(2, 3, 16, 16, seed=5)
    model = catamount.compile(path, target="opencl", **options)
    # Weights are rounded to suit the target. This one uses all eight bits, as a GPU does.
    on_cpu = catamount.compile(path, target="x86-64", **options)
    assert compute_relative_rms_error(model.run(x)[0], on_cpu.run(x)[0]) < 2e-3
    storage = {"half": "f16", "int8": "i8"}[precision]
    assert any(step.kernel.startswith(f"{storage} conv") for step in model.profile(x, runs=1))


def test_on_cpu_partitions_the_model_and_reports_give_the_reason(lrn_model, tmp_path):
    artifact = tmp_path / "partitioned.catm"
    printed = run_cli("compile", lrn_model, "-o", artifact, "--target", "opencl", "--on-cpu", "LRN")
    for report in (printed, run_cli("inspect", artifact)):
        assert ["norm", "lrn", "cpu", "--on-cpu", "names", "it"] in map(
            str.split, report.splitlines()
        )
    segments = run_cli_json("inspect", artifact)["segments"]
    assert [segment["backend"] for segment in segments] == ["gpu", "cpu", "gpu"]
    assert segments[1]["share"] < 0.05
    assert sum(segment["share"] for segment in segments) == pytest.approx(1)
    x = graphs.make_noise(1, 64, 40, 40)
    oracle.assert_close(
        catamount.load(artifact).run(x), oracle.run(oracle.create_session(lrn_model), x)
    )


def test_verify_and_bench_accept_a_gpu_model(classifier):
    run_cli("verify", classifier, "--target", "opencl")
    report = run_cli_json("bench", classifier, "--target", "opencl", "--runs", 3, "--profile")
    assert report["target"] == "opencl"
    assert report["profile"][0]["kernel"] == report["profile"][-1]["kernel"] == "transfer"


def test_invalid_gpu_options_are_rejected(lrn_model):
    assert "kinds are: conv, lrn" in expect_cli_error(
        "inspect", lrn_model, "--target", "gpu", "--on-cpu", "lnr"
    )
    assert "needs a GPU" in expect_cli_error("inspect", lrn_model, "--on-cpu", "lrn")
    assert "cuda[:N]" in expect_cli_error("inspect", lrn_model, "--target", "cuda:first")


@pytest.mark.parametrize(
    ("target", "cause"),
    [("cuda", "CUDA driver"), ("opencl", "no OpenCL device"), ("gpu", "no GPU was found")],
)
def test_compiling_needs_no_gpu_and_a_run_names_the_missing_driver(
    classifier, tmp_path, no_devices, target, cause
):
    run_cli("compile", classifier, "-o", tmp_path / "model.catm", "--target", target)
    assert cause in expect_cli_error("bench", tmp_path / "model.catm")


def test_gpu_target_uses_a_cpu_only_as_an_explicit_fallback(classifier, tmp_path):
    # PoCL's device is a CPU.
    only_pocl = {"OCL_ICD_VENDORS": "pocl.icd", "CUDA_VISIBLE_DEVICES": ""}
    command = ["catamount", "bench", classifier, "--runs", "1", "--target", "gpu"]
    gpu_only, with_fallback = (
        subprocess.run(
            arguments, env=os.environ | only_pocl, capture_output=True, text=True, check=False
        )
        for arguments in (command, [*command, "--target", "cpu"])
    )
    assert "there is no OpenCL GPU" in gpu_only.stderr
    assert with_fallback.returncode == 0, with_fallback.stderr


@pytest.mark.full
@pytest.mark.parametrize("name", NETWORKS)
def test_the_model_set_matches_through_opencl(name):
    path = ModelSet().get_onnx_file(name, "script")
    model = catamount.compile(path, target="opencl")
    assert [segment.backend for segment in model.describe().segments] == ["gpu"]
    x = graphs.make_noise(*NETWORKS[name].get_input_shape())
    oracle.assert_close(model.run(x), oracle.run(oracle.create_session(path), x))


@pytest.mark.full
def test_googlenet_matches_with_its_lrn_layers_on_the_cpu(test_data, tmp_path):
    prototxt = test_data / "models/caffe/bvlc_googlenet/deploy.prototxt"
    weights = tmp_path / "seeded.caffemodel"
    weights.write_bytes(
        caffe_files.encode_caffemodel(caffe.make_seeded_blobs(prototxt, (3, 224, 224)), "current")
    )
    options = {
        "weights": weights,
        "outputs": ["loss3/classifier"],
        "shapes": {"data": (1, 3, 224, 224)},
    }
    partitioned = catamount.compile(prototxt, target="opencl", on_cpu="lrn", **options)
    segments = partitioned.describe().segments
    assert [segment.backend for segment in segments] == ["gpu", "cpu", "gpu", "cpu", "gpu"]
    assert [layer.kind for segment in segments[1::2] for layer in segment.layers] == ["lrn", "lrn"]
    x = graphs.make_noise(1, 3, 224, 224)
    oracle.assert_close(partitioned.run(x), catamount.compile(prototxt, **options).run(x))
