"""ONNX Runtime as the reference for results."""

import numpy as np
import onnxruntime

import catamount
from benchmarks.job import compute_relative_rms_error

MAX_ERROR = 1e-4


def create_session(path):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options)


def run(reference, x):
    """Runs a single-input session; row by row if its batch size is fixed at 1."""
    (declared,) = reference.get_inputs()
    return run_in_batches(
        lambda batch: reference.run(None, {declared.name: batch}), x, declared.shape
    )


def run_in_batches(run_batch, x, input_shape):
    results = [run_batch(batch) for batch in (np.split(x, len(x)) if input_shape[0] == 1 else [x])]
    return [np.concatenate(rows) for rows in zip(*results, strict=True)]


def assert_close(outputs, expected_outputs):
    for actual, expected in zip(outputs, expected_outputs, strict=True):
        assert actual.shape == expected.shape
        assert compute_relative_rms_error(actual, expected) <= MAX_ERROR


def assert_agrees_before_and_after_saving(path, inputs, directory):
    reference = create_session(path)
    expected = [run(reference, x) for x in inputs]
    compiled = catamount.compile(path)
    artifact = directory / "saved.catm"
    compiled.save(artifact)
    for model in (compiled, catamount.load(artifact)):
        input_shape = (None,) if model.describe().any_batch else model.inputs[0].shape
        for x, outputs in zip(inputs, expected, strict=True):
            assert_close(run_in_batches(model.run, x, input_shape), outputs)
    artifact.unlink()  # pytest keeps the directory, and the model set's artifacts are gigabytes.
