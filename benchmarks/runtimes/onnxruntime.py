"""ONNX Runtime's CPU execution provider."""

import platform
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.job import Job, Runner
from benchmarks.worker import RuntimeConfig

NAME = "onnxruntime"


def make_reference_config() -> RuntimeConfig:
    """Returns the f32 reference for error measurements: all graph optimizations are disabled."""
    return RuntimeConfig(NAME, "unoptimized", partial(_load_model, optimize=False))


def list_configs(job: Job, precision: str) -> list[RuntimeConfig]:
    if job.avx2_only:
        return []  # It cannot be restricted to an instruction set.
    bf16 = precision == "half"
    if bf16 and platform.machine() != "aarch64":
        return []  # On x86, it computes a 16-bit model in f32.
    loaders = {"one session": partial(_load_model, bf16=bf16)}
    if job.shape[0] > 1:
        loaders["one sample per thread"] = partial(_load_model_per_sample, bf16=bf16)
    return [RuntimeConfig(NAME, name, loader) for name, loader in loaders.items()]


def _create_session(
    model: Path, batch_size: int, thread_count: int, bf16: bool, optimize: bool = True
) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.add_free_dimension_override_by_name("batch", batch_size)
    options.log_severity_level = 3
    if bf16:
        options.add_session_config_entry("mlas.enable_gemm_fastmath_arm64_bfloat16", "1")
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _make_runner(session: Any) -> Runner:
    input_name = session.get_inputs()[0].name
    return lambda x: session.run(None, {input_name: x})[0]


def _load_model(job: Job, bf16: bool = False, optimize: bool = True) -> Runner:
    return _make_runner(_create_session(job.model, job.shape[0], len(job.cores), bf16, optimize))


def _load_model_per_sample(job: Job, bf16: bool) -> Runner:
    run = _make_runner(_create_session(job.model, batch_size=1, thread_count=1, bf16=bf16))
    pool = ThreadPoolExecutor(len(job.cores))
    return lambda x: np.concatenate(list(pool.map(run, x[:, None])))
