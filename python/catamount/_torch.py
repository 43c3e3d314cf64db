"""Exports a PyTorch module to ONNX."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from catamount import _core
from catamount._errors import Error, ModelError

_Shapes = dict[str, list[int]]


def _as_argument(value: object) -> object:
    return torch.tensor(value) if isinstance(value, np.ndarray) else value


def _find_tensors(tree: object) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _is_close(actual: torch.Tensor, expected: torch.Tensor) -> bool:
    """Compares within the rounding differences between PyTorch's kernels for two batch sizes."""
    tolerance = 1e-3 * float(expected.nan_to_num(0, 0, 0).abs().max())
    return actual.shape == expected.shape and bool(
        torch.allclose(actual, expected, rtol=0, atol=tolerance, equal_nan=True)
    )


def _can_compile(path: Path, shapes: _Shapes) -> bool:
    options = _core.CompileOptions()
    options.shapes, options.targets, options.cores = shapes, ["reference"], 1
    try:
        _core.compile(path, options, None, None).unload()
    except Error:
        return False
    return True


@dataclass(frozen=True)
class _Exporter:
    module: Any
    arguments: tuple[object, ...]
    keywords: dict[str, object]
    path: Path
    output_names: Sequence[str] | None
    dynamic_axes: Mapping[int, str]

    def export_dynamic_batch(self) -> _Shapes | None:
        """Returns the shapes to compile with, or None if the batch size cannot be dynamic."""
        tensors = _find_tensors([self.arguments, self.keywords])
        batch_sizes = {len(tensor) if tensor.ndim else 0 for tensor in tensors}
        if len(batch_sizes) != 1 or 0 in batch_sizes:
            return None
        axes = dict.fromkeys(self.dynamic_axes, torch.export.Dim.AUTO)
        axes[0] = torch.export.Dim("batch", min=2)  # The tracer treats a size of 1 as a constant.
        try:
            batch_of_two = self._map_inputs(lambda tensor: torch.cat([tensor[:1], tensor[-1:]]))
            if not batch_of_two._matches_at_batch_size_one():
                return None
            # torch.onnx.export would narrow the range of a size that the module branches on, and
            # then drop that range. torch.export.export raises instead.
            traced = torch.export.export(
                self.module,
                batch_of_two.arguments,
                batch_of_two.keywords,
                dynamic_shapes=batch_of_two._make_dynamic_shapes(axes),
                strict=False,
            )
            inputs = batch_of_two._write_onnx(
                traced, {0: "batch", **self.dynamic_axes}
            ).model.graph.inputs
        except Exception:  # Tracing errors have no common base. The static export reports them.
            return None
        shapes = {value.name: [*batch_sizes, *value.shape[1:]] for value in inputs}
        shapes = {} if self.dynamic_axes else shapes
        # A dynamic size may need operators that a static one does not, such as sequences.
        return shapes if _can_compile(self.path, shapes) else None

    def export_static_batch(self) -> None:
        try:
            self._write_onnx(self.module, self.dynamic_axes)
        except torch.onnx.OnnxExporterError as error:
            # The exception's message is a page of advice; the first line of its cause is the error.
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            name = type(self.module).__name__
            raise ModelError(f"PyTorch cannot export {name}: {cause}") from error

    def _map_inputs(self, function: Callable[[torch.Tensor], torch.Tensor]) -> "_Exporter":
        arguments, keywords = tree_map_only(torch.Tensor, function, (self.arguments, self.keywords))
        return replace(self, arguments=arguments, keywords=keywords)

    def _matches_at_batch_size_one(self) -> bool:
        """Returns whether a sample gives the same outputs alone as in a batch."""
        generator = torch.Generator().manual_seed(0)

        def randomize(tensor: torch.Tensor) -> torch.Tensor:
            noise = torch.rand(tensor.shape, generator=generator)
            return noise.to(tensor) if tensor.is_floating_point() else tensor

        batch = self._map_inputs(randomize)
        sample = batch._map_inputs(lambda tensor: tensor[:1].clone())
        with torch.no_grad():
            sample_outputs, batch_outputs = (
                [y.double() for y in _find_tensors(self.module(*x.arguments, **x.keywords))]
                for x in (sample, batch)
            )
        return all(_is_close(a, b[:1]) for a, b in zip(sample_outputs, batch_outputs, strict=True))

    def _make_dynamic_shapes(self, axes: Mapping[int, object]) -> Any:
        """Returns the `dynamic_shapes` argument that makes `axes` dynamic in every input tensor."""
        shapes = torch.export.ShapesCollection()
        for tensor in _find_tensors([self.arguments, self.keywords]):
            shapes[tensor] = dict(axes)
        return shapes.dynamic_shapes(self.module, self.arguments, self.keywords)

    def _write_onnx(self, model: Any, axis_names: Mapping[int, str]) -> Any:
        return torch.onnx.export(
            model,
            self.arguments,
            self.path,
            kwargs=self.keywords,
            output_names=self.output_names,
            dynamic_shapes=self._make_dynamic_shapes(axis_names) if axis_names else None,
            dynamo=True,
            verbose=False,
        )


def export_module(
    module: Any,
    example_inputs: object,
    path: Path,
    output_names: Sequence[str] | None = None,
    dynamic_axes: Mapping[int, str] | None = None,
) -> _Shapes:
    """Exports `module` in evaluation mode to `path`, and then restores its training flags.

    The file has a dynamic batch size if PyTorch proves that the trace holds for every size from 2,
    and a single sample gives the same result as in a batch. Otherwise it has the example's size.
    `dynamic_axes` names further dynamic dimensions of the inputs.

    Returns the input shapes to compile the file with, which restore the example's batch size.
    """
    arguments: tuple[object, ...] = ()
    keywords = {}
    if isinstance(example_inputs, Mapping):
        keywords = {name: _as_argument(value) for name, value in example_inputs.items()}
    else:
        values = example_inputs if isinstance(example_inputs, tuple | list) else [example_inputs]
        arguments = tuple(map(_as_argument, values))

    was_training = {layer: layer.training for layer in module.modules()}
    try:
        exporter = _Exporter(
            module.eval(), arguments, keywords, path, output_names, dynamic_axes or {}
        )
        shapes = exporter.export_dynamic_batch()
        if shapes is None:
            exporter.export_static_batch()
        return shapes or {}
    finally:
        for layer, training in was_training.items():
            layer.training = training
