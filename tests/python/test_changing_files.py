"""A file that changes while it is in use gives the right result or an error."""

import io
import os
import re
import subprocess
import threading
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import catamount
from support import graphs
from support.command import run_python
from support.server import serve

X = graphs.make_noise(*graphs.SHAPE)
# Files of 1 MiB or more are mapped under a lease, and smaller ones are copied.
WIDTHS = {"small": 8, "large": 1000}


def write_classifier(path, width):
    return graphs.write_classifier(path, classes=500, width=width)


def overwrite_in_place(path):
    subprocess.run(["cp", "/dev/stdin", path], input=bytes(path.stat().st_size), check=True)


def truncate(path):
    os.truncate(path, 0)


@pytest.fixture
def large_artifact(tmp_path):
    path = tmp_path / "large.catm"
    source = write_classifier(tmp_path / "large.onnx", WIDTHS["large"])
    catamount.compile(source, preprocess=graphs.PREPROCESS).save(path)
    return path


@pytest.mark.parametrize("change", [overwrite_in_place, truncate])
@pytest.mark.parametrize("has_run", [False, True])
@pytest.mark.parametrize("width", WIDTHS.values(), ids=WIDTHS)
def test_a_loaded_artifact_keeps_its_results(tmp_path, width, has_run, change):
    path = tmp_path / "m.catm"
    catamount.compile(write_classifier(tmp_path / "m.onnx", width)).save(path)
    expected = catamount.load(path).run(X)
    model = catamount.load(path)
    if has_run:
        model.run(X)
    change(path)
    np.testing.assert_array_equal(model.run(X), expected)
    model.save(tmp_path / "copy.catm")
    np.testing.assert_array_equal(catamount.load(tmp_path / "copy.catm").run(X), expected)


@pytest.mark.parametrize("change", [overwrite_in_place, truncate])
@pytest.mark.parametrize("width", WIDTHS.values(), ids=WIDTHS)
def test_a_compiled_model_keeps_its_external_data(tmp_path, width, change):
    source = write_classifier(tmp_path / "m.onnx", width)
    expected = catamount.compile(source, target="reference").run(X)
    onnx.save(onnx.load(source), source, save_as_external_data=True, location="m.data")
    model = catamount.compile(source, target="reference")
    change(tmp_path / "m.data")
    np.testing.assert_array_equal(model.run(X), expected)


def test_a_forked_worker_keeps_its_results_after_its_parent_exits(large_artifact):
    script = """
        import os, sys, numpy as np, catamount
        model = catamount.load(sys.argv[1])
        x = np.ones((1, 3, 16, 16), np.float32)
        expected = model.run(x)[0]
        parent_exited, writer = os.pipe()
        if os.fork() == 0:
            os.close(writer)
            os.read(parent_exited, 1)
            os.truncate(sys.argv[1], 0)
            print((model.run(x)[0] == expected).all())
    """
    assert run_python(script, large_artifact) == "True\n"


def test_sixteen_processes_share_an_artifact_until_it_is_overwritten(large_artifact, image_path):
    def predict_on_all(servers):
        return [server.json("/predict", image_path.read_bytes()) for server in servers]

    with ExitStack() as stack:
        options = ("--cores", 1, "--max-batch", 1)
        servers = [stack.enter_context(serve(large_artifact, *options)) for _ in range(16)]
        expected = predict_on_all(servers)
        mappings = Path(f"/proc/{servers[0].process.pid}/smaps").read_text()
        pattern = rf"{re.escape(str(large_artifact))}\n.*?Rss:\s*(\d+).*?Pss:\s*(\d+)"
        resident_kib, proportional_kib = map(int, re.search(pattern, mappings, re.DOTALL).groups())
        assert resident_kib > 1900
        assert proportional_kib < resident_kib / 8
        overwrite_in_place(large_artifact)
        assert predict_on_all(servers) == expected


@pytest.mark.parametrize("side", [64, 1100], ids=WIDTHS)
def test_a_frame_that_is_being_rewritten_gives_its_own_result_or_an_error(artifact, tmp_path, side):
    def encode_frame(seed):
        pixels = np.random.default_rng(seed).integers(0, 256 >> seed, (side, side, 3), np.uint8)
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, "JPEG", quality=100)
        return file.getvalue()

    model = catamount.load(artifact)
    frames = [encode_frame(seed) for seed in range(2)]
    expected = [model.classify(frame) for frame in frames]
    path = tmp_path / "frame.jpg"
    stop = threading.Event()

    def rewrite_frames():
        while not stop.is_set():
            for frame in frames:
                path.write_bytes(frame)
                stop.wait(0.002)

    camera = threading.Thread(target=rewrite_frames)
    camera.start()
    try:
        result_count = 0
        while result_count < 30:
            try:
                predictions = model.classify(path)
            except (catamount.FileError, catamount.InputError):
                continue
            assert predictions in expected
            result_count += 1
    finally:
        stop.set()
        camera.join()
