"""MNN's CPU back end, in f32."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import numpy as np

from benchmarks.job import Array, Job, Runner
from benchmarks.runtimes.conversion import SOURCE_FILE, convert_model
from benchmarks.worker import RuntimeConfig

NAME = "MNN"


def list_configs(job: Job, _precision: str) -> list[RuntimeConfig]:
    if job.avx2_only:
        return []  # It cannot be restricted to an instruction set.
    loaders = {"one session": _load_model}
    if job.shape[0] > 1:
        loaders["one sample per thread"] = _load_model_per_sample
    return [RuntimeConfig(NAME, name, loader) for name, loader in loaders.items()]


def _create_session(job: Job, batch_size: int, thread_count: int) -> Runner:
    # MNN logs to standard output, where the tables are printed.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    import MNN

    def wrap_array(array: Array) -> MNN.Tensor:
        return MNN.Tensor(array.shape, MNN.Halide_Type_Float, array, MNN.Tensor_DimensionType_Caffe)

    command = [sys.executable, "-m", "MNN.tools.mnnconvert", "--framework", "ONNX"]
    command += ["--modelFile", SOURCE_FILE, "--MNNModel", "model.mnn"]
    (model,) = convert_model(job, command, ["model.mnn"])

    interpreter = MNN.Interpreter(str(model))
    session = interpreter.createSession({"numThread": thread_count, "precision": "high"})
    session_input = interpreter.getSessionInput(session)
    interpreter.resizeTensor(session_input, (batch_size, *job.shape[1:]))
    interpreter.resizeSession(session)
    session_output = interpreter.getSessionOutput(session)
    host_output = wrap_array(np.zeros(session_output.getShape(), np.float32))

    def run(x: Array) -> Array:
        session_input.copyFrom(wrap_array(x))
        interpreter.runSession(session)
        session_output.copyToHostTensor(host_output)
        return np.array(host_output.getNumpyData())

    return run


def _load_model(job: Job) -> Runner:
    return _create_session(job, job.shape[0], len(job.cores))


def _load_model_per_sample(job: Job) -> Runner:
    idle_sessions: SimpleQueue[Runner] = SimpleQueue()  # A session is not thread-safe.
    for _ in job.cores:
        idle_sessions.put(_create_session(job, batch_size=1, thread_count=1))

    def run_sample(sample: Array) -> Array:
        run = idle_sessions.get()
        try:
            return run(sample)
        finally:
            idle_sessions.put(run)

    pool = ThreadPoolExecutor(len(job.cores))
    return lambda x: np.concatenate(list(pool.map(run_sample, x[:, None])))
