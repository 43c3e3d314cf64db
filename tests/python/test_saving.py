"""Artifacts survive failed saves and replacement, and load in later versions."""

import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import catamount
from support import graphs, oracle
from support.server import serve

# Catamount 0.1.0 wrote these artifacts and their expected outputs. Never regenerate them.
VERSION_1 = Path(__file__).parents[1] / "artifacts" / "version-1"


def save_with_size_limit(size, source, path, action):
    """Saves in a process with RLIMIT_FSIZE of `size` bytes and the SIGXFSZ handler `action`."""
    script = f"""if True:
        import signal, sys, catamount
        model = catamount.compile(sys.argv[1])
        signal.signal(signal.SIGXFSZ, signal.{action})
        model.export_onnx(sys.argv[2]) if sys.argv[2].endswith("onnx") else model.save(sys.argv[2])
    """

    def set_limits():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    command = [sys.executable, "-B", "-c", script, source, path]
    return subprocess.run(
        command, preexec_fn=set_limits, capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize("name", ["old.catm", "old.onnx"])
@pytest.mark.parametrize("action", ["SIG_IGN", "SIG_DFL"], ids=["write fails", "killed"])
def test_an_aborted_save_leaves_only_the_old_file(tmp_path, name, action):
    source = graphs.write_classifier(tmp_path / "net.onnx", width=256)
    old = catamount.compile(graphs.write_classifier(source.with_name("small.onnx"), width=4))
    (old.export_onnx if name.endswith("onnx") else old.save)(tmp_path / name)
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = save_with_size_limit(10_000, source, tmp_path / name, action)
    if action == "SIG_IGN":
        assert f"FileError: cannot write {tmp_path / name}: File too large" in result.stderr
    else:
        assert result.returncode == -signal.SIGXFSZ
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_a_served_artifact_may_be_overwritten_or_removed(artifact, image_path, tmp_path):
    other = tmp_path / "other.catm"
    catamount.compile(graphs.write_classifier(tmp_path / "other.onnx", width=4)).save(other)
    changes = (
        lambda: shutil.copy(other, artifact),
        lambda: artifact.write_text(""),
        artifact.unlink,
    )
    with serve(artifact, "--cores", 1) as server:
        expected = server.json("/predict", image_path.read_bytes())
        for change in changes:
            change()
            assert server.json("/predict", image_path.read_bytes()) == expected


def test_a_loaded_model_outlives_a_save_onto_its_file(artifact, classifier, tmp_path):
    x = graphs.make_noise(*graphs.SHAPE)
    model = catamount.load(artifact)
    catamount.compile(graphs.write_classifier(tmp_path / "other.onnx", width=4)).save(artifact)
    oracle.assert_close(model.run(x), catamount.compile(classifier).run(x))


def test_every_operator_of_a_version_1_artifact_runs():
    last = {"Last": lambda inputs, layer: [inputs[-1]]}
    model = catamount.load(VERSION_1 / "operators.catm", operators=last)
    arrays = np.load(VERSION_1 / "operators.npz")
    for output, actual in zip(model.outputs, model.run(arrays["x"]), strict=True):
        np.testing.assert_allclose(
            actual, arrays[output.name], 1e-4, 1e-5, err_msg=output.name, strict=True
        )


def test_a_version_1_int8_classifier_classifies():
    """Its packed weights are used if the packing version matches, and otherwise repacked."""
    model = catamount.load(VERSION_1 / "classifier.catm")
    arrays = np.load(VERSION_1 / "classifier.npz")
    description = model.describe()
    precisions = {layer.precision for segment in description.segments for layer in segment.layers}
    assert precisions >= {"f32", "int8"}
    assert list(description.stored_plans) == ["haswell", "cascadelake"]
    assert description.quantization.precision == "int8"

    image = arrays["picture"].tobytes()
    np.testing.assert_allclose(model.preprocess(image).array, arrays["x"], atol=1e-6)
    oracle.assert_close(model.run(arrays["x"]), [arrays["y"]])
    best = [prediction.label for prediction in model.classify(image, top=3)]
    assert best == [graphs.LABELS[i] for i in np.argsort(-arrays["y"][0])[:3]]
