"""catamount.onnxruntime, compared with ONNX Runtime itself."""

import numpy as np
import onnxruntime
import pytest

import catamount.onnxruntime as adapter
from catamount import InputError
from support import graphs, oracle

X = graphs.make_noise(1, 3, 16, 16)


def create_session(module, source):
    options = module.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = module.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = module.ExecutionMode.ORT_SEQUENTIAL
    return module.InferenceSession(source, sess_options=options, providers=["CPUExecutionProvider"])


@pytest.mark.parametrize("dtype", ["float", "int64", "int32", "int8", "uint8", "bool"])
def test_input_and_output_metadata_match(tmp_path, dtype):
    path = graphs.write_identity(tmp_path / "identity.onnx", dtype, "[batch, 3]")
    actual, expected = (
        [
            (info.name, info.shape, info.type)
            for info in session.get_inputs() + session.get_outputs()
        ]
        for session in (create_session(adapter, path), create_session(onnxruntime, path))
    )
    assert actual == expected


@pytest.mark.parametrize("names", [None, [], ["heat"], ["heat", "boxes"]])
@pytest.mark.parametrize(
    "make_source", [str, lambda path: path.read_bytes()], ids=["path", "bytes"]
)
def test_run_returns_the_named_outputs_in_order(tmp_path, names, make_source):
    source = make_source(graphs.write_detector(tmp_path / "detector.onnx"))
    outputs = create_session(adapter, source).run(names, {"x": X})
    assert type(outputs) is list
    assert all(type(output) is np.ndarray for output in outputs)
    oracle.assert_close(outputs, create_session(onnxruntime, source).run(names, {"x": X}))


def test_intra_op_num_threads_sets_the_thread_count(classifier):
    assert create_session(adapter, classifier)._model.cores == 1


@pytest.mark.parametrize(
    "arguments",
    [
        {"providers": [("CUDAExecutionProvider", {"device_id": 99})]},
        {"providers": ["CUDAExecutionProvider"], "provider_options": [{"device_id": "99"}]},
        {"providers": ["OpenVINOExecutionProvider"]},
        {},
    ],
)
def test_a_missing_device_falls_back_to_the_cpu(classifier, arguments):
    session = adapter.InferenceSession(classifier, **arguments)
    assert session.get_providers() == ["CPUExecutionProvider"]
    oracle.assert_close(
        session.run(None, {"x": X}), oracle.run(oracle.create_session(classifier), X)
    )


def test_errors_name_the_unknown_output_or_option(classifier):
    with pytest.raises(InputError, match=r"no output 'z'; it has \['y'\]"):
        adapter.InferenceSession(classifier).run(["z"], {"x": X})
    with pytest.raises(AttributeError, match="optimized_model_filepath"):
        adapter.SessionOptions().optimized_model_filepath = "never written.onnx"
