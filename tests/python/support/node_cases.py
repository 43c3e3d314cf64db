"""The node tests of the ONNX standard, as the `onnx` package generates them."""

import contextlib
import warnings
from dataclasses import dataclass, replace

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case import node

import catamount
from support import converted

FLOATS = {"float16", "bfloat16", "float32", "float64"}
TYPES = FLOATS | {"int64", "int32", "int16", "uint16", "int8", "uint8", "bool"}

# Its expected output divides by the full window size where ceil_mode extends the window beyond the
# unpadded input. The same case in onnx 1.19, whose helper has no fast path for means, does not.
INCORRECT_CASE = "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


@dataclass(frozen=True)
class Case:
    name: str
    model: onnx.ModelProto
    inputs: list
    outputs: list
    rtol: float
    atol: float

    def get_operators(self):
        return {
            name
            for graph in _iterate_graphs(self.model.graph)
            for name in map(_get_qualified_name, graph.node)
        }

    def has_supported_types(self):
        """Whether every input and output is a tensor of a supported type."""
        return all(
            isinstance(x, np.ndarray) and x.dtype.name in TYPES for x in self.inputs + self.outputs
        )

    def make_model_with_constant_operands(self):
        """Returns the model with every input but the first as an initializer, as exporters do."""
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        for declared, x in zip(model.graph.input[1:], self.inputs[1:], strict=True):
            model.graph.initializer.append(numpy_helper.from_array(x, declared.name))
        del model.graph.input[1:]
        return model

    def correct_expected_output(self):
        """Returns INCORRECT_CASE with each mean taken over only the taps inside the input."""
        inside = (3 * np.arange(9)[:, None] + 2 * np.arange(5) < 32).mean(1, dtype=np.float32)
        means = self.outputs[0] / (inside[:, None, None] * inside[:, None] * inside)
        session = converted.create_session(self.model.SerializeToString())
        self._assert_within_tolerance(session.run(None, {"x": self.inputs[0]})[0], means)
        return replace(self, outputs=[means])

    def compile_variants(self, path):
        """Compiles the case with constant operands and, if supported, with all as inputs."""
        onnx.save(self.make_model_with_constant_operands(), path)
        models = [catamount.compile(path, cores=1)]
        if len(self.inputs) > 1:
            onnx.save(self.model, path)
            with contextlib.suppress(catamount.ModelError):
                models.append(catamount.compile(path, cores=1))
        return models

    def check(self, model):
        """Asserts that `model` is within the standard's tolerance."""
        names = [declared.name for declared in self.model.graph.input]
        inputs = dict(zip(names, map(_widen_bfloat16, self.inputs), strict=True))
        outputs = model.run(
            {model_input.name: inputs[model_input.name] for model_input in model.inputs}
        )
        for actual, expected in zip(outputs, self.outputs, strict=True):
            self._assert_within_tolerance(actual, expected)

    def _assert_within_tolerance(self, actual, expected):
        if expected.dtype.name not in FLOATS:
            np.testing.assert_array_equal(actual, expected, strict=True)
            return
        assert actual.dtype == _widen_bfloat16(expected).dtype
        with np.errstate(over="ignore"):
            actual = _widen_bfloat16(actual.astype(expected.dtype))
        # The standard's own runner allows two ULPs for bfloat16.
        rtol = max(self.rtol, 2**-6) if expected.dtype.name == "bfloat16" else self.rtol
        np.testing.assert_allclose(actual, _widen_bfloat16(expected), rtol, self.atol, strict=True)


def _get_qualified_name(operation):
    return f"{operation.domain}.{operation.op_type}".removeprefix("ai.onnx.").removeprefix(".")


def _iterate_graphs(graph):
    yield graph
    for operation in graph.node:
        for attribute in operation.attribute:
            if attribute.HasField("g"):
                yield from _iterate_graphs(attribute.g)


def _widen_bfloat16(x):
    """NumPy has no bfloat16, so Catamount accepts and returns it as float32."""
    return x.astype(np.float32) if x.dtype.name == "bfloat16" else x


def _to_array(x):
    if isinstance(x, onnx.TensorProto):
        return numpy_helper.to_array(x)
    return np.asarray(x) if isinstance(x, np.generic) else x


def collect_cases():
    with warnings.catch_warnings(action="ignore"):
        cases = node.collect_testcases(None)
    return [
        Case(
            case.name.removeprefix("test_"),
            case.model,
            *([*map(_to_array, side)] for side in case.data_sets[0]),
            case.rtol,
            case.atol,
        )
        for case in cases
    ]
