"""Compiles one exported network, and compares it with the runs that its framework recorded.

A network STEM is the file STEM.onnx or the SavedModel directory STEM. Each of its runs is a file
STEM.N.npz, with the arrays "in INPUT" and "out OUTPUT".
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime

import catamount
from benchmarks.job import Array, compute_relative_rms_error

MAX_ERROR = 1e-4
# The layer kinds that account for nearly all of a network's arithmetic.
COMPUTE_LAYER_KINDS = {"attention", "conv", "conv_transpose", "dense", "loop", "matmul"}


@dataclass(frozen=True)
class Outcome:
    failure: str = ""
    error: float = 0
    dynamic_dimensions: str = ""
    """The dynamic dimensions that differ between the two runs."""
    interpreted_layers: str = ""
    """The compute layers that run on the reference interpreter."""


@dataclass(frozen=True)
class RecordedRun:
    inputs: dict[str, Array]
    outputs: dict[str, Array]

    @staticmethod
    def load(path: Path) -> "RecordedRun":
        arrays = np.load(path)
        inputs, outputs = (
            {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
            for prefix in ("in ", "out ")
        )
        return RecordedRun(inputs, outputs)

    def compute_error(self, outputs: Mapping[str, Array] | catamount.Outputs) -> float:
        """Returns the largest relative RMS error; infinity if shapes or integer outputs differ."""
        errors = [0.0]
        for name, expected in self.outputs.items():
            actual = outputs[name]
            if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
                return np.inf
            if not np.array_equal(actual, expected):
                is_float = expected.dtype == np.float32
                errors.append(compute_relative_rms_error(actual, expected) if is_float else np.inf)
        return float(np.max(errors))

    def matches_onnxruntime(self, path: Path) -> bool:
        """Returns whether the export itself is valid for this run's shape.

        Tracing can bake one shape's sizes into a file that declares dynamic dimensions.
        """
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        session = onnxruntime.InferenceSession(path, options)
        try:
            outputs = session.run(list(self.outputs), self.inputs)
        except Exception:  # ONNX Runtime's exceptions have no other common base class.
            return False
        return self.compute_error(dict(zip(self.outputs, outputs, strict=True))) <= MAX_ERROR


def _list_interpreted_layers(model: catamount.Model) -> str:
    kinds = [
        layer.kind
        for segment in model.describe().segments
        for layer in segment.layers
        if segment.backend == "reference" and layer.kind in COMPUTE_LAYER_KINDS
    ]
    return ", ".join(f"{kinds.count(kind)} {kind}" for kind in sorted(set(kinds)))


class _CompiledModel:
    """A model with dynamic dimensions or, if it needs static shapes, recompiled for each run."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.is_dynamic = True
        try:
            self.model = catamount.compile(path, cores=1)
        except catamount.ModelError as error:
            if "shapes=" not in str(error):
                raise
            self.is_dynamic = False

    def compute_error(self, run: RecordedRun) -> float:
        if not self.is_dynamic:
            shapes = {name: x.shape for name, x in run.inputs.items()}
            self.model = catamount.compile(self._path, shapes=shapes, cores=1)
        return run.compute_error(self.model.run(run.inputs))


def check_model(path: Path) -> Outcome:
    first, second = (RecordedRun.load(path.with_suffix(f".{run}.npz")) for run in range(2))
    try:
        compiled = _CompiledModel(path)
        error = compiled.compute_error(first)
    except catamount.Error as exception:
        return Outcome(str(exception))
    interpreted_layers = _list_interpreted_layers(compiled.model)
    before, after = (next(iter(run.inputs.values())).shape for run in (first, second))
    varied_dimensions = [
        name for name, axis in (("batch", 0), ("size", 2)) if before[axis] != after[axis]
    ]
    dimensions = (
        (" and ".join(varied_dimensions) or "none") if compiled.is_dynamic else "needs shapes"
    )
    try:
        other_error, failure = compiled.compute_error(second), ""
    except catamount.Error as exception:
        other_error, failure = np.inf, str(exception)
    if other_error <= MAX_ERROR or path.is_dir() or second.matches_onnxruntime(path):
        error = float(np.max([error, other_error]))
    else:
        dimensions, failure = "none", ""
    if not (failure or error <= MAX_ERROR):
        failure = "the outputs differ"
    return Outcome(failure, error, dimensions, interpreted_layers)
