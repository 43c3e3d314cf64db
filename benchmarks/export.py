"""Builds a benchmarked network in PyTorch, and exports it to ONNX."""

import logging
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import timm
import torch
import torchvision
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from benchmarks import custom_networks
from benchmarks.networks import INPUT, SEEDED, Network
from benchmarks.seeded_weights import randomize_sparse


def build_module(network: Network, download: bool) -> tuple[torch.nn.Module, str]:
    """Returns the module and the source of its weights: a hub repository, or SEEDED."""
    torch.manual_seed(0)
    if network.name in custom_networks.BUILDERS:
        module = custom_networks.BUILDERS[network.name]()
    elif network.timm_name is None:
        options = (
            {"aux_logits": False, "init_weights": False} if network.name == "googlenet" else {}
        )
        module = torchvision.models.get_model(network.name, **options)
    elif network.transformers_repository:
        norm = partial(torch.nn.LayerNorm, eps=1e-12)
        module = timm.create_model(network.timm_name, norm_layer=norm)
        if download and (file := _download_weights(network.transformers_repository)):
            module.load_state_dict(_convert_vit_weights(load_file(file)))
            return module.eval(), network.transformers_repository
    else:
        module = timm.create_model(network.timm_name)
        repository = f"timm/{network.timm_name}"
        if download and "." in network.timm_name and (file := _download_weights(repository)):
            module.load_state_dict(load_file(file))
            return module.eval(), repository
    randomize_sparse(module, network.get_input_shape(batch_size=4))
    return module.eval(), SEEDED


def _download_weights(repository: str) -> str | None:
    try:
        return str(hf_hub_download(repository, "model.safetensors"))
    except OSError as error:
        print(f"{repository}: {type(error).__name__}; using seeded weights", file=sys.stderr)
        return None


def _convert_vit_weights(weights: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Converts ViT weights from Transformers' layout to timm's, which concatenates Q, K and V."""
    names = {
        "vit.embeddings.cls_token": "cls_token",
        "vit.embeddings.position_embeddings": "pos_embed",
        "vit.embeddings.patch_embeddings.projection": "patch_embed.proj",
        "vit.encoder.layer": "blocks",
        "layernorm_before": "norm1",
        "attention.attention.query": "attn.qkv",
        "attention.output.dense": "attn.proj",
        "layernorm_after": "norm2",
        "intermediate.dense": "mlp.fc1",
        "output.dense": "mlp.fc2",
        "vit.layernorm": "norm",
        "classifier": "head",
    }
    renamed = {}
    for name, value in weights.items():
        if ".query." in name:
            parts = ("query", "key", "value")
            value = torch.cat([weights[name.replace("query", part)] for part in parts])
        for old, new in names.items():
            name = name.replace(old, new)
        if ".attention." not in name:
            renamed[name] = value
    return renamed


def export_variant(module: torch.nn.Module, network: Network, variant: str, path: Path) -> None:
    """Exports one of model_set.VARIANTS, with the exporter's default options."""
    exporter, _, dynamism = variant.partition("-")
    axes = {0: "batch"} if dynamism else {}
    if dynamism == "dynamic" and network.has_dynamic_size:
        axes |= {2: "height", 3: "width"}
    options: dict[str, object]
    if exporter == "dynamo":
        # torch.export treats a dimension of size 1 as static.
        example = torch.randn(network.get_input_shape(batch_size=2 if axes else 1))
        options = {"dynamo": True, "dynamic_shapes": (axes,) if axes else None}
    else:
        example = torch.randn(network.get_input_shape())
        dynamic_axes = {INPUT: axes, "output": {0: "batch"}} if axes else None
        options = {"dynamo": False, "dynamic_axes": dynamic_axes}
    export_onnx(module, example, path, ["output"], **options)


def export_onnx(
    module: torch.nn.Module,
    example: torch.Tensor,
    path: Path,
    output_names: list[str],
    **options: object,
) -> None:
    """Exports to a temporary directory and then renames, so that `path` is never incomplete."""
    # The shape solver logs long, harmless tracebacks for the sizes after a pooling layer.
    logging.getLogger("torch.fx.experimental.symbolic_shapes").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory(dir=path.parent) as directory, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        temporary_file = Path(directory) / path.name
        torch.onnx.export(
            module,
            (example,),
            temporary_file,
            input_names=[INPUT],
            output_names=output_names,
            verbose=False,
            **options,
        )
        for data_file in set(temporary_file.parent.iterdir()) - {temporary_file}:
            data_file.replace(path.with_name(data_file.name))
        temporary_file.replace(path)
