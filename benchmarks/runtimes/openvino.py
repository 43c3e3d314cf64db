"""OpenVINO's CPU plugin."""

import platform
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.job import Array, Job, Runner
from benchmarks.worker import RuntimeConfig

NAME = "openvino"

_PRECISION_HINTS = {"f32": "f32", "half": "f16" if platform.machine() == "aarch64" else "bf16"}


def make_config(precision: str = "f32", model: Path | None = None) -> RuntimeConfig:
    """`precision` applies to the layers that are not quantized."""
    hint = _PRECISION_HINTS[precision]
    return RuntimeConfig(NAME, hint, partial(_load_model, hint=hint), model)


def list_configs(job: Job, precision: str) -> list[RuntimeConfig]:
    hint = _PRECISION_HINTS[precision]
    loaders = {"latency": partial(_load_model, hint=hint)}
    if _has_sibling_threads(job.cores):
        loaders["latency, hyper-threads"] = partial(_load_model, hint=hint, hyper_threading=True)
    if job.shape[0] > 1:
        loaders["one sample per stream"] = partial(_load_model_per_sample, hint=hint)
    return [RuntimeConfig(NAME, f"{hint}, {name}", loader) for name, loader in loaders.items()]


def _has_sibling_threads(cpus: Sequence[int]) -> bool:
    siblings = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings"
    return len({Path(siblings.format(cpu)).read_text() for cpu in cpus}) < len(cpus)


def _compile_model(job: Job, batch_size: int, hint: str, properties: Mapping[str, object]) -> Any:
    import openvino

    core = openvino.Core()
    model = core.read_model(job.model)
    if model.is_dynamic():
        model.reshape([batch_size, *job.shape[1:]])
    # Without the hint, it computes in bf16 on CPUs that support it.
    return core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": hint, **properties})


def _load_model(job: Job, hint: str, hyper_threading: bool = False) -> Runner:
    properties = {"PERFORMANCE_HINT": "LATENCY", "ENABLE_HYPER_THREADING": hyper_threading}
    request = _compile_model(job, job.shape[0], hint, properties).create_infer_request()
    return lambda x: request.infer(x, share_inputs=True, share_outputs=True)[0]


def _load_model_per_sample(job: Job, hint: str) -> Runner:
    import openvino

    properties = {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": str(len(job.cores))}
    model = _compile_model(job, 1, hint, properties)
    # With one request per sample, no stream waits for a free request.
    queue = openvino.AsyncInferQueue(model, job.shape[0])
    outputs = np.empty((job.shape[0], *list(model.output().shape)[1:]), np.float32)

    def store_output(request: Any, index: int) -> None:
        outputs[index] = request.get_output_tensor().data[0]

    def run(x: Array) -> Array:
        for index, sample in enumerate(x[:, None]):
            queue.start_async(sample, index, share_inputs=True)
        queue.wait_all()
        return outputs

    queue.set_callback(store_output)
    return run
