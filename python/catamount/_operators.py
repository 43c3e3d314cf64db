"""Custom operators: Python functions that implement operators which Catamount lacks."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from catamount._arguments import as_array
from catamount._errors import InputError, ModelError
from catamount._results import Array

_ANY_ONNX_OPERATOR = "*"
_ELEMENT_TYPES = (
    "float32",
    "float64",
    "int64",
    "int32",
    "int8",
    "uint8",
    "bool",
    "float16",
    "int16",
    "uint16",
)

Attributes = dict[str, Any]
Function = Callable[[list[Array], Attributes], object]


@dataclass(frozen=True)
class OutputType:
    """The type of one output of a custom operator. None in `shape` is a data-dependent size."""

    shape: Sequence[int | None]
    dtype: DTypeLike = np.float32


@dataclass(frozen=True)
class Operator:
    """A custom operator with a shape function. Without one, pass the `run` function itself.

    Attributes:
        run: Takes a list of read-only arrays and a dict of the layer's attributes. Returns an
            array, or a list or tuple of them.
        shapes: Takes a list of the inputs' shapes and the attributes. Returns a shape or an
            `OutputType`, or a list of them. A bare shape means float32.
    """

    run: Function
    shapes: Callable[[list[tuple[int, ...]], Attributes], object] | None = None


Operators = Mapping[str, Operator | Function]
# The extension module calls these with the inputs or their shapes, the attributes, and the node
# serialized as an ONNX model.
_RunFunction = Callable[[Sequence[Array], Attributes, bytes], list[Array]]
_ShapeFunction = Callable[[list[list[int]], Attributes, bytes], list[tuple[list[int], str]]]
CoreOperators = dict[str, tuple[_RunFunction, _ShapeFunction | None]]


def _make_read_only(value: object) -> None:
    """Protects arrays, which may alias a mapped file, a model input or another layer's input."""
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    elif isinstance(value, list | tuple):
        for item in value:
            _make_read_only(item)


def _as_output_arrays(name: str, result: object) -> list[Array]:
    arrays = []
    for output in result if isinstance(result, list | tuple) else [result]:
        if not isinstance(output, np.ndarray | np.generic):
            raise ModelError(
                f"the operator '{name}' returned {type(output).__name__}, not an array"
            )
        if output.dtype.name not in _ELEMENT_TYPES:
            raise ModelError(
                f"the operator '{name}' returned an array of {output.dtype}; "
                f"expected one of {', '.join(_ELEMENT_TYPES)}"
            )
        arrays.append(as_array(output))
    return arrays


def _as_output_types(name: str, result: Any) -> list[tuple[list[int], str]]:
    is_list_of_types = isinstance(result, list | tuple) and any(
        isinstance(item, list | tuple | OutputType) for item in result
    )
    types = [
        item if isinstance(item, OutputType) else OutputType(item)
        for item in (result if is_list_of_types else [result])
    ]
    try:
        return [
            ([-1 if n is None else operator.index(n) for n in t.shape], np.dtype(t.dtype).name)
            for t in types
        ]
    except TypeError as error:
        raise ModelError(
            f"the shape function of '{name}' returned {result!r}, not shapes"
        ) from error


def _adapt_operator(
    name: str, definition: Operator | Function
) -> tuple[_RunFunction, _ShapeFunction | None]:
    custom = definition if isinstance(definition, Operator) else Operator(definition)
    if not isinstance(name, str) or not callable(custom.run):
        raise InputError(f"operators: expected a function for each name, but {name!r} has none")

    def run(inputs: Sequence[Array], attributes: Attributes, _onnx: bytes) -> list[Array]:
        _make_read_only([inputs, *attributes.values()])
        return _as_output_arrays(name, custom.run(list(inputs), attributes))

    if (shape_function := custom.shapes) is None:
        return run, None

    def infer_types(
        inputs: list[list[int]], attributes: Attributes, _onnx: bytes
    ) -> list[tuple[list[int], str]]:
        _make_read_only(list(attributes.values()))
        return _as_output_types(
            name, shape_function([tuple(shape) for shape in inputs], attributes)
        )

    return run, infer_types


def as_operators(operators: Operators | None, fallback: str | None) -> CoreOperators:
    adapted = {
        name: _adapt_operator(name, definition) for name, definition in (operators or {}).items()
    }
    if fallback is None:
        return adapted
    if fallback != "onnxruntime":
        raise InputError(f"unknown fallback {fallback!r}; expected 'onnxruntime'")
    try:
        from catamount._fallback import OnnxRuntimeFallback
    except ImportError as error:
        raise InputError("the fallback needs ONNX Runtime: pip install onnxruntime") from error
    runtime = OnnxRuntimeFallback()
    return {**adapted, _ANY_ONNX_OPERATOR: (runtime.run, runtime.infer_types)}
