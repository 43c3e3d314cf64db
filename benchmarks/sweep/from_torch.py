"""Exports a network of the sweep from PyTorch, and records its outputs for two inputs."""

import contextlib
from pathlib import Path

import numpy as np
import timm
import torch
import torchvision

from benchmarks import export
from benchmarks.networks import INPUT
from benchmarks.seeded_weights import randomize_well_conditioned
from benchmarks.sweep.networks import Network


class _TupleOutput(torch.nn.Module):  # type: ignore[misc]
    """Returns a network's outputs as a tuple; for a detector, those of its only image."""

    def __init__(self, inner: torch.nn.Module, keys: tuple[str, ...] = ()) -> None:
        super().__init__()
        self.inner = inner
        self.keys = keys

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        y = self.inner(x)
        y = y[0] if isinstance(y, list) else y
        return (y,) if isinstance(y, torch.Tensor) else tuple(y[key] for key in self.keys or y)


def _load_hub_module(name: str) -> torch.nn.Module:
    import transformers  # Importing it takes seconds.

    if "detr" in name:
        detector = transformers.AutoModelForObjectDetection.from_pretrained(name)
        return _TupleOutput(detector, ("logits", "pred_boxes"))
    encoder = transformers.AutoModel.from_pretrained(name)
    return _TupleOutput(encoder, ("last_hidden_state", "pooler_output"))


def _build_module(network: Network) -> torch.nn.Module:
    if network.origin == "hub":
        return _load_hub_module(network.name).eval()
    if network.origin == "timm":
        module = timm.create_model(network.name, num_classes=10, **network.options)
        linear = [layer for layer in module.modules() if isinstance(layer, torch.nn.Linear)]
        if linear and linear[-1].weight.std() < 1e-3:
            linear[-1].reset_parameters()  # A zero head would hide every earlier layer's errors.
    else:
        class_count = 2 if "keypoint" in network.name else 4
        module = torchvision.models.get_model(
            network.name, weights_backbone=None, num_classes=class_count, **network.options
        )
    randomize_well_conditioned(module, (4, 3, network.input_size, network.input_size))
    return _TupleOutput(module).eval()


def _export_and_record(
    module: torch.nn.Module, network: Network, axes: dict[int, str], path: Path
) -> None:
    input_size = network.input_size
    second_shape = [
        2 if 0 in axes else 1,
        3,
        input_size + input_size // 2 if 2 in axes else input_size,
        input_size,
    ]
    examples = [torch.randn(1, 3, input_size, input_size), torch.randn(second_shape)]
    for run, x in enumerate(examples):
        with torch.no_grad():
            outputs = {f"out output{i}": y.numpy() for i, y in enumerate(module(x))}
        np.savez(path.with_suffix(f".{run}.npz"), **{f"in {INPUT}": x.numpy()}, **outputs)

    names = [key.removeprefix("out ") for key in outputs]
    if network.dynamo:
        # torch.export treats a dimension of size 1 as static.
        export.export_onnx(module, examples[1], path, names, dynamo=True, dynamic_shapes=(axes,))
    else:
        export.export_onnx(
            module, examples[0], path, names, dynamo=False, dynamic_axes={INPUT: axes}
        )


def export_network(network: Network, path: Path) -> None:
    """Writes the model, with as many dynamic dimensions as possible, and its recorded runs."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    module = _build_module(network)
    batch = {} if network.origin == "detection" else {0: "batch"}
    candidate_axes = (
        [batch | {2: "height", 3: "width"}, batch] if network.has_dynamic_size else [batch]
    )
    for axes in candidate_axes:
        with contextlib.suppress(torch.onnx.OnnxExporterError):
            return _export_and_record(module, network, axes, path)
    return _export_and_record(module, network, {}, path)
