"""No output replaces a file that is read, or a file of another format."""

import shutil
from contextlib import contextmanager

import numpy as np
import onnx
import pytest

import catamount
from benchmarks.caffe_files import format_input_layer, format_layer, write_network
from support import graphs, sample_images
from support.command import expect_cli_error, run_cli


@contextmanager
def assert_files_unchanged(directory):
    def read_files():
        return {path: path.read_bytes() for path in directory.iterdir() if path.is_file()}

    before = read_files()
    yield
    assert read_files() == before


@pytest.fixture
def user_files(tmp_path, classifier, artifact, monkeypatch):
    """Works in a directory with one file of each kind."""
    monkeypatch.chdir(tmp_path)
    onnx.save(
        onnx.load(classifier),
        "split.onnx",
        save_as_external_data=True,
        location="split.data",
        size_threshold=0,
    )
    shutil.copy(artifact, "other.catm")
    (tmp_path / "labels.txt").write_text("\n".join(graphs.LABELS))
    (tmp_path / "link.catm").symlink_to("split.data")
    (tmp_path / "hard.onnx").hardlink_to(classifier)
    np.savez("arrays.npz", x=graphs.make_noise(*graphs.SHAPE))
    for name in ("a.jpg", "b.jpg"):
        sample_images.write_image(tmp_path / name)


@pytest.mark.usefixtures("user_files")
@pytest.mark.parametrize(
    "command_line",
    [
        "compile classifier.onnx --labels labels.txt -o labels.txt",
        "compile split.onnx -o split.data",
        "compile split.onnx -o link.catm",
        "compile classifier.onnx -o split.onnx",
        "convert classifier.onnx -o hard.onnx",
        "convert split.onnx -o split.data",
        "convert classifier.catm -o other.catm",
        "run classifier.catm -o a.jpg b.jpg",
        "run classifier.catm arrays.npz -o arrays.npz",
        "run classifier.onnx a.jpg --precision int8 --calibrate arrays.npz -o arrays.npz",
        "inspect --html other.catm classifier.catm",
        # The output is rejected before the model is opened.
        "compile missing.onnx -o a.jpg",
        "convert missing.onnx -o a.jpg",
        "run missing.onnx b.jpg -o a.jpg",
        "inspect missing.onnx --html a.jpg",
    ],
)
def test_the_cli_rejects_an_output(tmp_path, command_line):
    with assert_files_unchanged(tmp_path):
        assert "overwrite" in expect_cli_error(*command_line.split(), status=2)


def test_weights_that_are_found_by_name_are_not_replaced(tmp_path):
    net = format_input_layer("x", (1, 2)) + format_layer("Bias", "y", "x")
    prototxt = write_network(tmp_path / "net.prototxt", net, {"y": [[1, 2]]})
    weights = tmp_path / "net.caffemodel"
    with assert_files_unchanged(tmp_path):
        assert "overwrite" in expect_cli_error("compile", prototxt, "-o", weights, status=2)


@pytest.mark.usefixtures("user_files")
@pytest.mark.parametrize(
    ("method", "name"),
    [
        ("save", "classifier.onnx"),
        ("save", "labels.txt"),
        ("save", "link.catm"),
        ("export_onnx", "classifier.onnx"),
        ("export_onnx", "hard.onnx"),
        ("export_onnx", "other.catm"),
    ],
)
def test_python_rejects_an_output(tmp_path, monkeypatch, method, name):
    model = catamount.compile("classifier.onnx", precision="half")
    monkeypatch.chdir("/")
    with assert_files_unchanged(tmp_path), pytest.raises(catamount.FileError, match="overwrite"):
        getattr(model, method)(tmp_path / name)


def test_external_data_that_starts_as_an_onnx_model_is_not_replaced(tmp_path, classifier):
    data = tmp_path / "weights"
    data.write_bytes(classifier.read_bytes())
    source = graphs.write_model(
        tmp_path / "m.onnx",
        "m (float[4] x) => (float[4] y) { y = Add(x, w) }",
        w=graphs.make_noise(4),
    )
    proto = onnx.load(source)
    onnx.external_data_helper.set_external_data(proto.graph.initializer[0], data.name, 0, 16)
    proto.graph.initializer[0].ClearField("raw_data")
    source.write_bytes(proto.SerializeToString())
    with assert_files_unchanged(tmp_path):
        assert "would overwrite the input" in expect_cli_error(
            "convert", source, "-o", data, status=2
        )


@pytest.mark.parametrize("subcommand", ["compile", "convert", "run", "inspect"])
def test_an_empty_file_and_an_earlier_output_are_replaced(
    tmp_path, artifact, image_path, subcommand
):
    output = tmp_path / "output"
    output.touch()
    options = {"run": (image_path, "-o"), "inspect": ("--html",)}.get(subcommand, ("-o",))
    for _ in range(2):
        old_inode = output.stat().st_ino
        run_cli(subcommand, artifact, *options, output)
        assert output.stat().st_ino != old_inode


def test_python_may_replace_files_that_only_another_model_has_read(tmp_path, artifact, classifier):
    x = graphs.make_noise(*graphs.SHAPE)
    expected = catamount.compile(classifier).run(x)
    model = catamount.load(artifact)
    model.save(artifact)
    model.export_onnx(classifier)
    np.testing.assert_array_equal(catamount.load(artifact).run(x), expected)
    np.testing.assert_allclose(catamount.compile(classifier).run(x), expected, atol=1e-5)
