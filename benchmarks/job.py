"""The workload that every runtime is given, and the error metric for its outputs."""

import hashlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from benchmarks.images import PreprocessConfig

Array: TypeAlias = NDArray[np.float32]
Runner: TypeAlias = Callable[[Array], Array]

PRECISIONS = ("f32", "half", "int8")

# The number of different inputs that timed runs cycle through. It bounds a worker's memory.
_MAX_TIMING_INPUTS = 16


def format_baseline_versions() -> str:
    packages = ("onnxruntime", "openvino", "nncf", "MNN", "ncnn", "pnnx")
    return ", ".join(f"{package} {version(package)}" for package in packages)


@dataclass(frozen=True)
class Job:
    """A model file, its input shape, the CPUs to run it on and the images to run it with."""

    model: Path
    shape: tuple[int, ...]
    cores: tuple[int, ...]
    images: tuple[Path, ...] = ()
    preprocessing: PreprocessConfig = field(default_factory=PreprocessConfig)
    avx2_only: bool = False

    @property
    def target(self) -> str:
        return "avx2" if self.avx2_only else "cpu"

    def make_input(self) -> Array:
        """Returns the first batch of images, or seeded noise if there are no images."""
        if self.images:
            return next(self.iterate_batches())
        return np.random.default_rng(0).standard_normal(self.shape, dtype=np.float32)

    def make_timing_inputs(self) -> list[Array]:
        """Returns inputs to cycle through, so that consecutive runs have different images.

        They are overlapping windows of one array of images, and each is contiguous.
        """
        if not self.images:
            return [self.make_input()]
        batch_size, *image_shape = self.shape
        images = self._load_images(self.images[:_MAX_TIMING_INPUTS])
        rows = np.resize(images, (len(images) + batch_size - 1, *image_shape))
        return [rows[start : start + batch_size] for start in range(len(images))]

    def iterate_batches(self) -> Iterator[Array]:
        """Yields the preprocessed images. The last batch is padded with repeated images."""
        batch_size = self.shape[0]
        for start in range(0, len(self.images), batch_size):
            yield np.resize(self._load_images(self.images[start : start + batch_size]), self.shape)

    def compute_outputs(self, run: Runner) -> Array:
        """Returns one output row per image, or the output for seeded noise if there are none."""
        if not self.images:
            return run(self.make_input()).copy()
        return np.concatenate([run(x).copy() for x in self.iterate_batches()])[: len(self.images)]

    def get_cache_file(self, suffix: str) -> Path:
        """Returns a path for caching a baseline's result for this model and these images."""
        files = [(file.name, file.stat().st_size) for file in self.images]
        key = self.model.stat().st_mtime_ns, files, self.preprocessing, format_baseline_versions()
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:8]
        directory = self.model.parent / "baselines"
        directory.mkdir(exist_ok=True)
        return directory / f"{self.model.stem}.{digest}.{suffix}"

    def initialize_process(self) -> None:
        """Sets a new process's affinity and environment. Call it before importing a runtime."""
        os.sched_setaffinity(0, self.cores)
        # These disable the telemetry of ONNX Runtime, OpenVINO and NNCF.
        os.environ.update(ORT_DISABLE_TELEMETRY="1", CI="true")
        if self.avx2_only:
            os.environ.update(ONEDNN_MAX_CPU_ISA="AVX2")

    def _load_images(self, files: tuple[Path, ...]) -> list[Array]:
        return [self.preprocessing.load_image(file, self.shape[-1]) for file in files]


def compute_relative_rms_error(actual: Array, expected: Array) -> float:
    reference = expected.astype(np.float64)
    return float(np.linalg.norm(actual - reference) / np.linalg.norm(reference))
