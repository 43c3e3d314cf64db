"""Runs each runtime in its own process, so that their threads and allocators cannot interfere."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import TypeVar

import numpy as np

from benchmarks.job import Array, Job, Runner

_T = TypeVar("_T")


@dataclass(frozen=True)
class RuntimeConfig:
    """A runtime, with one choice of its settings."""

    runtime: str
    name: str
    loader: Callable[[Job], Runner]
    """Loads the job's model. It must be picklable, as a worker process calls it."""
    model: Path | None = None
    """A converted or quantized file to load instead of the job's model."""

    def load_model(self, job: Job) -> Runner:
        return self.loader(replace(job, model=self.model or job.model))

    def compute_outputs(self, job: Job) -> Array:
        """Returns the outputs for the job's images, computed in a new process."""
        return call_in_new_process(job, _compute_outputs, self, job)

    def get_cached_outputs(self, job: Job) -> Array:
        """Caches `compute_outputs` on disk. The key identifies only a baseline's version."""
        stem = self.model.stem if self.model else self.runtime
        file = job.get_cache_file(f"{stem}.{self.name}.npy")
        if not file.exists():
            np.save(file, self.compute_outputs(job))
        return np.asarray(np.load(file))


def start_process(job: Job) -> ProcessPoolExecutor:
    """Returns an executor with one new interpreter, restricted to the job's cores."""
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(1, context, initializer=job.initialize_process)


def call_in_new_process(job: Job, function: Callable[..., _T], *args: object) -> _T:
    with start_process(job) as process:
        return process.submit(function, *args).result()


class Worker:
    """A process that keeps one model loaded, and is idle between measurements."""

    def __init__(self, config: RuntimeConfig, job: Job) -> None:
        self.config = config
        self._process = start_process(job)
        try:
            self.outputs = self._process.submit(_load_model, config, job).result()
        except BaseException:
            self.close()
            raise

    def time_runs(self, seconds: float) -> list[float]:
        """Runs for about `seconds`, waits for idle threads, and returns the time of each run."""
        return self._process.submit(_time_runs, seconds).result()

    def time_run(self, input_index: int) -> float:
        """Returns the time of one run on the input with that index, after one warm-up run.

        It does not wait for idle threads, so it is not for runtimes that spin after a run.
        """
        return self._process.submit(_time_warm_run, input_index).result()

    def close(self) -> None:
        self._process.shutdown()


# The state of a worker process.
_run: Runner
_inputs: list[Array]
_input_indices = count()


def _compute_outputs(config: RuntimeConfig, job: Job) -> Array:
    return job.compute_outputs(config.load_model(job))


def _load_model(config: RuntimeConfig, job: Job) -> Array:
    global _run, _inputs
    _run, _inputs = config.load_model(job), job.make_timing_inputs()
    outputs = job.compute_outputs(_run)
    _wait_until_idle()
    return outputs


def _time_run(input_index: int) -> float:
    x = _inputs[input_index % len(_inputs)]
    start = time.perf_counter()
    _run(x)
    return time.perf_counter() - start


def _time_warm_run(input_index: int) -> float:
    _time_run(input_index - 1)  # Wakes the threads, and refills the caches after other workers.
    return _time_run(input_index)


def _time_runs(seconds: float) -> list[float]:
    _time_run(next(_input_indices))  # Warm-up.
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline or not times:
        times.append(_time_run(next(_input_indices)))
    _wait_until_idle()
    return times


def _wait_until_idle(poll_seconds: float = 0.03, timeout_seconds: float = 5) -> None:
    """Waits for threads that spin after a run, as they would slow down the next worker."""
    for _ in range(int(timeout_seconds / poll_seconds)):
        cpu_seconds = time.process_time()
        time.sleep(poll_seconds)
        if time.process_time() - cpu_seconds < poll_seconds / 20:
            return
    raise RuntimeError(f"a runtime's threads are still busy {timeout_seconds} s after its last run")
