"""`catamount compile`, `inspect`, `verify` and `bench`."""

import platform

import pytest

from support import graphs
from support.command import expect_cli_error, run_cli, run_cli_json, run_process


@pytest.fixture
def any_size(tmp_path):
    return graphs.write_classifier(tmp_path / "any_size.onnx", shape="batch, 3, height, width")


def test_compile_stores_its_options(any_size, tmp_path):
    labels, artifact = tmp_path / "labels.txt", tmp_path / "m.catm"
    labels.write_text("\n".join(graphs.LABELS))
    written = run_cli_json(
        *("compile", "--shape", "x=2x3x20x20", any_size, "-o", artifact, "--labels", labels),
        *("--preprocess", "raw", "--mean", "-1,0,1", "--fit", "stretch", "--channels", "bgr"),
        *("--activation", "sigmoid"),
    )
    assert (written["artifact"], written["bytes"]) == (str(artifact), artifact.stat().st_size)
    found = run_cli_json("inspect", artifact)
    assert found["inputs"] == [{"name": "x", "dtype": "float32", "shape": [2, 3, 20, 20]}]
    assert (found["labels"], found["activation"]) == (7, "sigmoid")
    parts = found["preprocessing"]
    assert (parts["fit"], parts["channels"], parts["mean"]) == ("stretch", "bgr", "-1,0,1")


def test_input_and_output_extract_a_subgraph(classifier):
    found = run_cli_json(
        "inspect", "--input", "conv", "--output", "relu", "--output", "features", classifier
    )
    assert [tensor["name"] for tensor in found["inputs"]] == ["conv"]
    assert [tensor["name"] for tensor in found["outputs"]] == ["relu", "features"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the targets are x86-64 CPUs")
def test_plans_for_other_cpus_or_none_give_the_same_output(classifier, image_path, tmp_path):
    def compile_with(*options):
        artifact = tmp_path / "m.catm"
        flags = ("--task", "classify", *graphs.PREPROCESS_FLAGS, *options)
        run_cli("compile", classifier, "-o", artifact, *flags)
        predictions = run_cli_json("run", artifact, image_path)[0]["predictions"]
        return run_cli_json("inspect", artifact)["stored_plans"], [
            p["probability"] for p in predictions
        ]

    plans, expected = compile_with()
    assert len(plans) == 1
    expected = pytest.approx(expected, rel=1e-4)
    assert compile_with("--no-plans") == ([], expected)
    both = compile_with("--target", "haswell", "--target", "cascadelake")
    assert both == (["haswell", "cascadelake"], expected)


def test_inspect_shows_inputs_outputs_preprocessing_and_layers(artifact):
    text = run_cli("inspect", artifact)
    assert "x: float32[batch, 3, 16, 16]" in text
    assert "y: float32[batch, 7]" in text
    assert "resize=18" in text
    (segment,) = run_cli_json("inspect", artifact)["segments"]
    assert "conv" in [layer["kind"] for layer in segment["layers"]]
    assert all(layer["name"] in text and layer["type"] in text for layer in segment["layers"])


def test_verify_passes_a_correct_model(artifact):
    assert "matches the reference" in run_cli("verify", artifact)
    result = run_cli_json("verify", artifact)
    assert (result["passed"], result["first_difference"]) == (True, None)
    assert result["outputs"][0]["error"] < 1e-4


def test_verify_names_the_first_layer_past_the_tolerance(artifact):
    # Rounding alone is past a tolerance of zero.
    assert "first layer" in expect_cli_error("verify", artifact, "--tolerance", 0)
    assert (
        '"passed":false'
        in run_process("catamount", "verify", artifact, "--tolerance", 0, "--json").stdout
    )


def test_shape_sets_the_sample_inputs_of_an_artifact(any_size, tmp_path):
    artifact = tmp_path / "m.catm"
    run_cli("compile", any_size, "-o", artifact)
    assert "shape" in expect_cli_error("verify", artifact)
    assert run_cli_json("verify", artifact, "--shape", "x=2x3x9x11")["passed"]
    timed = run_cli_json("bench", artifact, "--shape", "x=2x3x9x11", "--runs", 1)
    assert timed["shapes"] == {"x": [2, 3, 9, 11]}
    assert timed["samples_per_second"] == pytest.approx(2e3 / timed["latency_ms"]["p50"])


def test_bench_reports_percentiles_and_a_profile(artifact):
    timed = run_cli_json("bench", artifact, "--runs", 30, "--cores", 1, "--profile")
    assert (timed["runs"], timed["cores"]) == (30, 1)
    assert list(timed["latency_ms"]) == ["min", "p50", "p90", "p99", "max"]
    assert list(timed["latency_ms"].values()) == sorted(timed["latency_ms"].values())
    assert sum(step["multiply_adds"] for step in timed["profile"]) >= 16 * 16 * 8 * 27
    assert all(step["floor_ms"] > 0 for step in timed["profile"])
    text = run_cli("bench", artifact, "--runs", 3, "--profile")
    assert all(word in text for word in ("roofline", "GMAC/s", "total", "p99=", "samples/s"))
