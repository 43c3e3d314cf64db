"""Checks for exported ONNX files."""

import numpy as np
import onnx
import onnxruntime

import catamount


def create_session(path, optimized=True):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options)


def write(model, path):
    """Converts `model`, checks the file and its interface, and returns its operators' types."""
    model.export_onnx(path)
    onnx.checker.check_model(path, full_check=True)
    graph = onnx.load(path).graph
    for values, infos in ((graph.input, model.inputs), (graph.output, model.outputs)):
        for value, info in zip(values, infos, strict=True):
            axes = tuple(
                axis.dim_param or axis.dim_value for axis in value.type.tensor_type.shape.dim
            )
            assert (value.name, axes) == (info.name, info.shape)
    assert all(node.domain == "" for node in graph.node)
    return [node.op_type for node in graph.node]


def assert_round_trip(model, path, batches):
    """Asserts that ONNX Runtime and Catamount, on the exported file, both match `model`."""
    operators = write(model, path)
    reference, reimported = create_session(path), catamount.compile(path, cores=1)
    for inputs in batches:
        expected_outputs = model.run(inputs)
        for outputs in (reference.run(None, inputs), reimported.run(inputs)):
            for actual, expected in zip(outputs, expected_outputs, strict=True):
                np.testing.assert_allclose(actual, expected, 1e-4, 1e-5, strict=True)
    return operators
