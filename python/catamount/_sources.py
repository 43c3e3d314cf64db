"""Resolves the `path` argument of `compile` to a model file that an importer can read."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from catamount._arguments import ArrayInput, ImageLike, PathLike, Preprocessing, Shapes
from catamount._errors import InputError
from catamount._results import PreparedImage

if TYPE_CHECKING:
    import torch

HUB_PREFIX = "hf:"

ModelLike: TypeAlias = "PathLike | torch.nn.Module"
ExampleInputs: TypeAlias = ArrayInput | tuple[Any, ...] | Mapping[str, Any]


@dataclass(frozen=True)
class ModelSource:
    """A model file, and the defaults that its origin provides for the options of `compile`."""

    path: Path
    name: str | None = None
    labels: Sequence[str] | None = None
    activation: str | None = None
    task: str | None = None
    shapes: Shapes | None = None
    """The shapes of the example inputs that were exported with a dynamic batch size."""
    preprocess: Preprocessing | None = None
    verify_preprocessing: Callable[[Callable[[ImageLike], PreparedImage]], None] | None = None
    """Takes `Model.preprocess`, and raises ModelError if it differs from the source library's."""


@contextmanager
def open_source(
    model: ModelLike, example_inputs: ExampleInputs | None, *, needs_preprocessing: bool
) -> Iterator[ModelSource]:
    """Yields the model's file. PyTorch modules and hub models are exported to a temporary one."""
    pytorch = sys.modules.get("torch")
    if not (pytorch and isinstance(model, pytorch.nn.Module)):
        if not isinstance(model, str | os.PathLike):
            raise InputError(f"expected a path or a PyTorch module, not {type(model).__name__}")
        if example_inputs is not None:
            raise InputError("example_inputs is only for a PyTorch module; for a file, pass shapes")
        if not (isinstance(model, str) and model.startswith(HUB_PREFIX)):
            yield ModelSource(Path(model))
            return

    with tempfile.TemporaryDirectory(prefix="catamount-") as directory:
        path = Path(directory, "model.onnx")
        extra = "hub" if example_inputs is None else "torch"
        try:
            source = _export_model(model, example_inputs, path, needs_preprocessing)
        except ImportError as error:
            raise InputError(f"{error}; pip install 'catamount[{extra}]'") from error
        yield source


def _export_model(
    model: Any, example_inputs: ExampleInputs | None, path: Path, needs_preprocessing: bool
) -> ModelSource:
    from catamount import _hub, _torch  # They need PyTorch, which is an optional dependency.

    if example_inputs is not None:
        shapes = _torch.export_module(model, example_inputs, path)
        return ModelSource(path, type(model).__name__, shapes=shapes)

    if isinstance(model, str):
        hub_model = _hub.load_model(model.removeprefix(HUB_PREFIX))
    elif _hub.is_transformers_classifier(model):
        hub_model = _hub.wrap_transformers_classifier(model)
    else:
        raise InputError("a PyTorch module needs example_inputs: the arguments to trace it with")
    preprocessor = hub_model.preprocessor
    options = preprocessor.read_options(preprocessor) if needs_preprocessing else None
    dynamic_axes = {2: "height", 3: "width"} if preprocessor.has_dynamic_size() else None
    shapes = _torch.export_module(
        hub_model.module, preprocessor.make_example(), path, hub_model.output_names, dynamic_axes
    )
    return ModelSource(
        path,
        name=hub_model.name,
        labels=hub_model.labels,
        activation=hub_model.activation,
        task=hub_model.task,
        shapes=shapes,
        preprocess=options,
        verify_preprocessing=preprocessor.verify if needs_preprocessing else None,
    )
