"""A custom operator that runs unsupported ONNX nodes on ONNX Runtime.

Each node arrives as a serialized single-node model. Its input "#i" is the node's input i, whose
dynamic dimensions are named "#i:axis".
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnxruntime

from catamount._errors import ModelError
from catamount._results import Array

_ELEMENT_TYPES = {
    "tensor(float)": "float32",
    "tensor(double)": "float64",
    **{
        f"tensor({name})": name
        for name in ("int64", "int32", "int16", "uint16", "int8", "uint8", "bool")
    },
}


def _create_session(onnx: bytes, dimension_sizes: Mapping[str, int]) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Errors are raised as exceptions and need no log.
    options.intra_op_num_threads = 1  # The model's core group owns the cores.
    for name, size in dimension_sizes.items():
        options.add_free_dimension_override_by_name(name, size)
    try:
        return onnxruntime.InferenceSession(onnx, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its exceptions have no other common base class.
        raise ModelError(f"ONNX Runtime cannot load a node either: {error}") from error


def _get_dtype_name(node_arg: Any) -> str:
    if node_arg.type not in _ELEMENT_TYPES:
        raise ModelError(f"ONNX Runtime infers the unsupported type {node_arg.type} for a node")
    return _ELEMENT_TYPES[node_arg.type]


def _run_session(session: Any, inputs: Mapping[int, Array]) -> list[Array]:
    feed = {node_arg.name: inputs[int(node_arg.name[1:])] for node_arg in session.get_inputs()}
    try:
        return [np.asarray(output, order="C") for output in session.run(None, feed)]
    except Exception as error:
        raise ModelError(f"ONNX Runtime failed on a node: {error}") from error


class OnnxRuntimeFallback:
    """Caches one ONNX Runtime session per node."""

    def __init__(self) -> None:
        self._sessions: dict[bytes, Any] = {}

    def run(self, inputs: Sequence[Array], _attributes: object, onnx: bytes) -> list[Array]:
        if onnx not in self._sessions:
            self._sessions[onnx] = _create_session(onnx, {})
        return _run_session(self._sessions[onnx], dict(enumerate(inputs)))

    def infer_types(
        self, inputs: list[list[int]], _attributes: object, onnx: bytes
    ) -> list[tuple[list[int], str]]:
        dimension_sizes = {
            f"#{i}:{axis}": size
            for i, shape in enumerate(inputs)
            for axis, size in enumerate(shape)
        }
        session = _create_session(onnx, dimension_sizes)
        types = [
            ([n if isinstance(n, int) else -1 for n in node_arg.shape], _get_dtype_name(node_arg))
            for node_arg in session.get_outputs()
        ]
        if all(shape for shape, _ in types):
            return types
        # An empty shape means either a scalar or an unknown rank, so run the node to find out.
        input_dtypes = {
            int(node_arg.name[1:]): _get_dtype_name(node_arg) for node_arg in session.get_inputs()
        }
        outputs = _run_session(
            session, {i: np.zeros(inputs[i], dtype) for i, dtype in input_dtypes.items()}
        )
        return [
            (shape or [-1] * output.ndim, dtype)
            for (shape, dtype), output in zip(types, outputs, strict=True)
        ]
