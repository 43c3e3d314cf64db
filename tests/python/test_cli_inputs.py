"""Which files `catamount run` reads: directories, standard input, and images that fail."""

import json
import resource
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from support import graphs, sample_images
from support.command import expect_cli_error, run_cli_json, run_process


@pytest.fixture
def directory(tmp_path):
    root = tmp_path / "photos"
    (root / "more").mkdir(parents=True)
    for name in ("_DSC0002.JPG", "a.jfif", "b.bmp", "c.tiff", "d.gif", "more/b.bmp"):
        sample_images.write_image(root / name)
    shutil.copy(root / "a.jfif", root / "download")
    for name in ("notes.txt", "._a.jfif"):
        (root / name).write_text("not an image")
    return root


def test_each_image_has_a_row_and_the_rest_is_counted(artifact, directory):
    result = run_process("catamount", "run", artifact, directory, "--json")
    names = ["_DSC0002.JPG", "a.jfif", "b.bmp", "c.tiff", "d.gif", "download"]
    assert [row["input"] for row in json.loads(result.stdout)] == [
        f"{directory}/{n}" for n in names
    ]
    assert result.returncode == 0
    assert result.stderr.splitlines() == [
        "catamount: skipped 2 files that are hidden or are not images",
        "catamount: skipped 1 subdirectory; run --recursive includes subdirectories",
    ]


def test_recursive_includes_subdirectories(artifact, directory, tmp_path):
    result = run_process(
        "catamount", "run", artifact, directory, "--recursive", "-o", tmp_path / "y.npz"
    )
    assert (result.returncode, result.stderr.count("skipped")) == (0, 1)
    with np.load(tmp_path / "y.npz") as arrays:
        assert len(arrays) == 7
        np.testing.assert_array_equal(arrays["more/b.bmp/y"], arrays["b.bmp/y"])
    assert "--recursive" in expect_cli_error("run", artifact, tmp_path)


@pytest.mark.parametrize("argument", ["-", "/dev/stdin"])
def test_standard_input(artifact, image_path, tmp_path, argument):
    np.save(tmp_path / "x.npy", graphs.make_noise(*graphs.SHAPE))
    for file in image_path, tmp_path / "x.npy":
        arguments = ["catamount", "run", artifact, argument, "--json"]
        output = subprocess.run(arguments, input=file.read_bytes(), capture_output=True, check=True)
        (expected,) = run_cli_json("run", artifact, file)
        assert json.loads(output.stdout) == [expected | {"input": argument}]
    assert "only once" in expect_cli_error("run", artifact, "-", "-", status=2)


def test_an_image_that_is_too_large_for_memory_fails_alone(tmp_path):
    model = graphs.write_classifier(tmp_path / "model.onnx", shape="1, 3, height, width", width=512)
    first, last = (sample_images.write_image(tmp_path / name) for name in ("a.png", "c.png"))
    Image.new("1", (11000, 11000)).save(tmp_path / "b.png")
    arguments = ["catamount", "run", model, first, tmp_path / "b.png", last, "--preprocess", "raw"]
    result = subprocess.run(
        [*arguments, "--jsonl", "--cores=1", "--task=classify"],
        capture_output=True,
        text=True,
        check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30)),
    )
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert ["error" in row for row in rows] == [False, True, False]
    error, summary = result.stderr.splitlines()
    assert "b.png: out of memory" in error
    assert (result.returncode, summary) == (1, "catamount: 1 of 3 inputs failed")
