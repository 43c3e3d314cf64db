"""Embedding in a host process: threads, fork, affinity masks and other libraries."""

import json
import os
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import catamount
from support import graphs
from support.command import check_output, run_process, run_python

# Leaves `model`, `x` and `expected`, after a run that is large enough to use every thread.
PRELUDE = """
        import os, sys, time, numpy, catamount
        model = catamount.compile(sys.argv[1], cores=2)
        x = model.sample_inputs()
        expected = model.run(x)[0]
"""


@pytest.fixture
def wide_model(tmp_path):
    return graphs.write_classifier(tmp_path / "wide.onnx", shape="1, 3, 128, 128", width=64)


def test_threads_share_a_model_across_shapes(tmp_path):
    source = graphs.write_classifier(tmp_path / "m.onnx", shape="batch, 3, height, width")
    inputs = [graphs.make_noise(1 + i % 3, 3, 8 + i % 7, 24, seed=i) for i in range(200)]
    alone, shared = catamount.compile(source), catamount.compile(source)
    with ThreadPoolExecutor(8) as pool:
        for x, outputs in zip(inputs, pool.map(shared.run, inputs), strict=True):
            np.testing.assert_array_equal(outputs[0], alone.run(x)[0])


@pytest.mark.parametrize("work", ["compile", "load", "run", "preprocess", "classify", "save"])
def test_work_releases_the_gil(classifier, artifact, image_path, work):
    # Calls the extension module directly, so that no Python wrapper can release the GIL instead.
    core = catamount.load(artifact)._core
    function, *arguments = {
        "compile": (
            catamount._core.compile,
            classifier,
            catamount._core.CompileOptions(),
            None,
            None,
        ),
        "load": (catamount._core.load, artifact, catamount._core.LoadOptions()),
        "run": (core.run, {"x": graphs.make_noise(64, 3, 16, 16)}),
        "preprocess": (core.preprocess, image_path),
        "classify": (core.classify, [image_path], 5),
        "save": (core.save, artifact),
    }[work]
    go, ran = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: go.wait() and ran.set())
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # The other thread now runs only if a call gives up the GIL.
    try:
        go.set()
        for _ in range(5000):
            function(*arguments)
            if ran.is_set():
                break
        assert ran.is_set()
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_a_forked_child_runs_and_exits(wide_model):
    script = """
        if os.fork() == 0:
            sys.exit(0 if (model.run(x)[0] == expected).all() else 3)
        print(os.waitstatus_to_exitcode(os.wait()[1]), (model.run(x)[0] == expected).all())
    """
    assert run_python(PRELUDE + script, wide_model) == "0 True\n"


def test_a_child_forked_during_another_threads_run_runs_too(wide_model):
    script = """
        import signal, threading
        stop = threading.Event()
        def keep_running():
            while not stop.is_set():
                model.run(x)
        threading.Thread(target=keep_running).start()
        for _ in range(10):
            if os.fork() == 0:
                signal.alarm(5)
                os._exit(0 if (model.run(x)[0] == expected).all() else 3)
            print(os.wait()[1], end="")
        stop.set()
    """
    assert run_python(PRELUDE + script, wide_model) == "0" * 10


def test_python_exits_quietly_while_a_daemon_thread_runs(wide_model):
    script = """
        import threading
        def keep_running():
            while True:
                model.run(x)
        threading.Thread(target=keep_running, daemon=True).start()
        time.sleep(0.05)
    """
    result = run_process(sys.executable, "-c", textwrap.dedent(PRELUDE + script), wide_model)
    assert (result.returncode, result.stderr) == (0, "")


def test_idle_workers_use_no_cpu(wide_model):
    script = """
        time.sleep(0.2)
        before = time.process_time()
        time.sleep(0.5)
        print(time.process_time() - before)
    """
    assert float(run_python(PRELUDE + script, wide_model)) < 0.005


@pytest.mark.parametrize(("options", "cores"), [((), 1), (("--cores", 2), 2)])
def test_runs_within_affinity_mask(wide_model, options, cores):
    taskset = ("taskset", "--cpu-list", max(os.sched_getaffinity(0)))
    report = check_output(
        *taskset, "catamount", "bench", wide_model, "--runs", 2, "--json", *options
    )
    assert json.loads(report)["cores"] == cores


@pytest.mark.parametrize("first", [True, False], ids=["before", "after"])
@pytest.mark.parametrize(
    "others", ["onnx, onnxruntime", pytest.param("torch, torch.onnx", marks=pytest.mark.full)]
)
def test_imports_alongside_other_protobuf_users(classifier, others, first):
    script = f"""
        import sys, {f"catamount, {others}" if first else f"{others}, catamount"}, onnx
        onnx.checker.check_model(sys.argv[1])
        model = catamount.compile(sys.argv[1])
        print(model.run(model.sample_inputs())[0].shape)
    """
    assert run_python(script, classifier) == "(1, 7)\n"
