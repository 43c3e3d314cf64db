"""Measures one network on Catamount, on the baselines and on another Catamount build."""

import hashlib
import math
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks import quantizers
from benchmarks.baselines import BASELINES, filter_baselines, list_float_configs, list_int8_configs
from benchmarks.images import ImageSets
from benchmarks.job import Array, Job
from benchmarks.model_set import ModelSet
from benchmarks.networks import ALL_NETWORKS, EXTRA_NETWORKS
from benchmarks.runtimes import catamount, onnxruntime
from benchmarks.timing import (
    MAX_F32_ERROR,
    QUICK,
    Effort,
    PairedRatio,
    Result,
    select_best,
    time_interleaved,
    time_paired,
)
from benchmarks.worker import RuntimeConfig, Worker, call_in_new_process

# The extra networks have seeded weights, so more images would only slow down quantization.
_EXTRA_NETWORK_CALIBRATION_COUNT = 16


@dataclass(frozen=True)
class BuildComparison:
    other_build: Result
    ratio: PairedRatio
    """The other build's time divided by this build's."""


@dataclass(frozen=True)
class Measurement:
    catamount: Result
    baselines: list[Result]
    """Each baseline in its best configuration."""
    best_baseline: Result | None
    builds: BuildComparison | None


@dataclass(frozen=True)
class Comparison:
    models: ModelSet
    images: ImageSets
    effort: Effort
    artifact_directory: Path
    """The cache of Catamount's int8 artifacts."""
    avx2_only: bool = False
    baselines: Sequence[str] = BASELINES
    other_build: Path | None = None
    """The directory that contains the other build's package `catamount`."""

    def measure_network(
        self, name: str, precision: str, batch_size: int, cores: tuple[int, ...]
    ) -> Measurement:
        network = ALL_NETWORKS[name]
        job = Job(
            self.models.get_onnx_file(name, "script" if batch_size == 1 else "script-batch"),
            network.get_input_shape(batch_size),
            cores,
            self.images.evaluation[: self.effort.image_count],
            network.preprocessing,
            self.avx2_only,
        )
        expected = onnxruntime.make_reference_config().get_cached_outputs(job)
        max_error = MAX_F32_ERROR if precision == "f32" else math.inf

        with ExitStack() as stack:

            def start_worker(config: RuntimeConfig) -> Worker:
                return stack.enter_context(closing(Worker(config, job)))

            configs = self._list_baseline_configs(name, precision, job)
            selected = self._select_configs(configs, start_worker, expected, max_error)

            def start_build(build: Path | None) -> Worker:
                artifact = None
                if precision == "int8":
                    artifact = self._get_int8_artifact(name, job, selected, build)
                return start_worker(catamount.make_config(precision, artifact, build))

            workers = [start_build(None), *(result.worker for result in selected)]
            if self.other_build:
                workers.append(start_build(self.other_build))
            own, *others = time_interleaved(
                workers, expected, self.effort.round_count, self.effort.round_seconds
            )
            builds = None
            if self.other_build:
                other = others.pop()
                ratio = time_paired(other.worker, own.worker, self.effort.paired_seconds)
                builds = BuildComparison(other, ratio)
        return Measurement(own, others, select_best(others, max_error) if others else None, builds)

    def _make_calibration_job(self, name: str, job: Job) -> Job:
        count = _EXTRA_NETWORK_CALIBRATION_COUNT if name in EXTRA_NETWORKS else None
        # Quantization is not timed, so it may use every core.
        all_cores = tuple(os.sched_getaffinity(0))
        return replace(job, images=self.images.calibration[:count], cores=all_cores)

    def _list_baseline_configs(self, name: str, precision: str, job: Job) -> list[RuntimeConfig]:
        runtimes = filter_baselines(self.baselines, precision)
        if not runtimes:
            return []
        if precision != "int8":
            return list_float_configs(job, precision, runtimes)
        tools = (*quantizers.get_nncf_presets(ALL_NETWORKS[name].is_transformer), quantizers.ORT)
        models = quantizers.get_quantized_models(self._make_calibration_job(name, job), tools)
        return list_int8_configs(job, models, runtimes)

    def _select_configs(
        self,
        configs: Sequence[RuntimeConfig],
        start_worker: Callable[[RuntimeConfig], Worker],
        expected: Array,
        max_error: float,
    ) -> list[Result]:
        """Times all `configs` briefly, and returns the best result of each runtime."""
        workers = []
        for config in configs:
            try:
                worker = start_worker(config)
                if worker.outputs.shape != expected.shape:
                    raise RuntimeError(f"output shape {worker.outputs.shape} != {expected.shape}")
                workers.append(worker)
            except RuntimeError as error:  # It includes BrokenProcessPool, after a crash.
                print(f"skipping {config.runtime} ({config.name}): {error}", file=sys.stderr)
        results = time_interleaved(
            workers, expected, QUICK.round_count, self.effort.selection_seconds
        )
        by_runtime = (
            [result for result in results if result.worker.config.runtime == runtime]
            for runtime in self.baselines
        )
        return [select_best(candidates, max_error) for candidates in by_runtime if candidates]

    def _get_int8_artifact(
        self, name: str, job: Job, baselines: Sequence[Result], build: Path | None
    ) -> Path:
        """Returns the int8 artifact of `build`. That build creates it if it is not cached."""
        build_id = f".{hashlib.sha256(bytes(build)).hexdigest()[:8]}" if build else ""
        artifact = self.artifact_directory / f"{job.model.stem}.{job.target}{build_id}.int8.catm"
        if not artifact.exists():
            tolerance = None
            if self.models.is_seeded(name):  # The default tolerance is meant for trained weights.
                tolerance = min(select_best(baselines).error, 1) if baselines else 1
            calibration = self._make_calibration_job(name, job)
            call_in_new_process(
                calibration, catamount.quantize_model, calibration, artifact, tolerance, build
            )
        return artifact
