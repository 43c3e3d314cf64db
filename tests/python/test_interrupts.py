"""SIGINT cancels work that would take minutes."""

import signal
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from support import graphs
from support.command import run_python

# It runs `n` squared iterations.
NESTED_LOOPS = """g (float[8] x, int64 n) => (float[8] y) {
    y = Loop(n, "", x) <body = outer (int64 i, bool a, float[8] v) => (bool a, float[8] w) {
        w = Loop(n, "", v) <body = inner (int64 j, bool b, float[8] s) => (bool b, float[8] t) {
            t = Neg(s)
        }>
    }>
}"""


def run_and_interrupt(*argv):
    """Sends SIGINT 0.3 s after the first line of output, and returns (status, later output)."""
    with subprocess.Popen(list(map(str, argv)), stdout=subprocess.PIPE, text=True) as process:
        try:
            process.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.3)
            process.send_signal(signal.SIGINT)
            return process.wait(20), process.stdout.read()
        finally:
            process.kill()


def interrupt_python(setup, work, after_interrupt, *arguments):
    script = f"""
        import signal, sys, threading, numpy as np, catamount
        signal.signal(signal.SIGINT, signal.default_int_handler)
        {setup}
        try:
            print(flush=True)
            {work}
        except KeyboardInterrupt:
            print({after_interrupt})
    """
    return run_and_interrupt(sys.executable, "-c", textwrap.dedent(script), *arguments)


@pytest.fixture
def matmul_model(tmp_path):
    """A model that raises its input matrix to the power 2001."""
    nodes = "\n".join(f"p{i + 1} = MatMul(p{i}, p0)" for i in range(2000))
    text = f"g (float[n, n] p0) => (float[n, n] p2000) {{ {nodes} }}"
    return graphs.write_model(tmp_path / "matmuls.onnx", text)


@pytest.mark.parametrize("option", ["cores=1", "cores=2", "group=0", "target='reference'"])
def test_a_long_run_is_cancelled_and_the_model_stays_usable(matmul_model, option):
    setup = f"model = catamount.compile(sys.argv[1], {option})"
    if "group" in option:
        setup = f"catamount.set_core_groups([1]); {setup}"
    work = "model.run(np.zeros((3000, 3000), np.float32))"
    after_interrupt = "model.run(-np.ones((1, 1), np.float32))[0]"
    assert interrupt_python(setup, work, after_interrupt, matmul_model) == (0, "[[-1.]]\n")


def test_a_queued_run_is_cancelled(matmul_model):
    setup = (
        "model = catamount.compile(sys.argv[1], cores=1); x = np.zeros((3000, 3000), np.float32); "
        "threading.Thread(target=model.run, args=(x,), daemon=True).start(); "
        "all(iter(lambda: model.group_status.turns == 0, False))"
    )
    after_interrupt = "model.group_status.waiting"
    assert interrupt_python(setup, "model.run(x)", after_interrupt, matmul_model) == (0, "0\n")


def test_a_long_loop_is_cancelled(tmp_path):
    path = graphs.write_model(tmp_path / "loop.onnx", NESTED_LOOPS)
    setup = "model = catamount.compile(sys.argv[1]); x = np.ones(8, np.float32)"
    work = "model.run({'x': x, 'n': np.int64(99_999)})"
    after_interrupt = "model.run({'x': x, 'n': np.int64(3)})[0][0]"
    assert interrupt_python(setup, work, after_interrupt, path) == (0, "-1.0\n")


def test_a_long_compile_is_cancelled(tmp_path):
    nodes = "\n".join(f"p{i + 1} = MatMul(p{i}, w)" for i in range(300))
    text = f"g (float[n, 512] p0) => (float[n, 512] p300) {{ {nodes} }}"
    path = graphs.write_model(tmp_path / "dense.onnx", text, w=np.eye(512, dtype=np.float32))
    samples = "[{'p0': np.eye(512, dtype=np.float32).repeat(8, 0)}]"
    work = f"catamount.compile(sys.argv[1], precision='int8', calibration={samples}, cores=1)"
    assert interrupt_python("", work, "'ended'", path) == (0, "ended\n")


def test_a_run_continues_if_the_signal_handler_returns(tmp_path):
    path = graphs.write_model(tmp_path / "loop.onnx", NESTED_LOOPS)
    script = """
        import signal, sys, numpy as np, catamount
        model = catamount.compile(sys.argv[1])
        inputs = {"x": np.ones(8, np.float32), "n": np.int64(99_999)}
        errors = []

        def handle(*_):
            if len(errors) == 2:
                sys.exit(print(errors[1]))
            try:
                model.run(inputs)
            except catamount.InputError as error:
                errors.append(error)
            # One-shot timers: a periodic one would kill the interpreter during its shutdown.
            signal.setitimer(signal.ITIMER_REAL, 0.2)

        signal.signal(signal.SIGALRM, handle)
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        model.run(inputs)
    """
    assert "a signal handler cannot" in run_python(script, path)


def test_the_cli_exits_and_leaves_no_file(matmul_model, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((3000, 3000), np.float32))
    before = set(tmp_path.iterdir())
    # A background job would inherit an ignored SIGINT.
    start = 'echo; exec env --default-signal=INT catamount run "$@"'
    argv = (matmul_model, tmp_path / "x.npy", "-o", tmp_path / "y.npz")
    assert run_and_interrupt("sh", "-c", start, "sh", *argv)[0] == -signal.SIGINT
    assert set(tmp_path.iterdir()) == before
