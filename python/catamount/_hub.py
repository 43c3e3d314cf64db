"""Loads timm and Transformers models, with the preprocessing and the labels from their configs."""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from catamount._errors import Error, FileError, ModelError
from catamount._hub_preprocessing import (
    Preprocessor,
    make_timm_preprocessor,
    make_transformers_preprocessor,
)


@dataclass(frozen=True)
class HubModel:
    name: str
    module: Any
    preprocessor: Preprocessor
    task: str
    output_names: Sequence[str]
    labels: list[str] | None = None
    activation: str | None = None


def load_model(location: str) -> HubModel:
    """`location` is a hub repository with an optional "@revision", or a local directory."""
    from huggingface_hub import hf_hub_download

    is_directory = Path(location).is_dir()
    repository, _, revision = (location, "", "") if is_directory else location.partition("@")
    try:
        if is_directory:
            path = Path(location, "config.json")
        else:
            path = Path(hf_hub_download(repository, "config.json", revision=revision or None))
        config = json.loads(path.read_bytes())
        if "architecture" in config:
            source = f"{'local-dir' if is_directory else 'hf-hub'}:{location}"
            return _load_timm(source, Path(repository).name, config)
        return _load_transformers(repository, revision or "main", config)
    except Error:
        raise
    except (OSError, RuntimeError, ValueError) as error:
        error_type = FileError if isinstance(error, OSError) else ModelError
        cause = str(error).strip().partition("\n")[0]
        raise error_type(f"cannot load hf:{location}: {cause}") from error


def _is_base_model(config: dict[str, Any]) -> bool:
    """Returns whether the saved Transformers class has no head, like Dinov2Model."""
    architectures = config.get("architectures") or [""]
    return all(name.endswith("Model") for name in architectures)


def _choose_activation(problem_type: str | None, class_count: int) -> str | None:
    """Matches Transformers' image classification pipeline. None selects Catamount's default."""
    if problem_type == "regression":
        return "none"
    return "sigmoid" if problem_type == "multi_label_classification" or class_count == 1 else None


def _list_labels(names: Sequence[str] | Mapping[Any, str], class_count: int) -> list[str]:
    """`names` is a list, or a mapping by class index whose missing classes get their index."""
    if not isinstance(names, Mapping):
        return [str(name) for name in names]
    by_index = {int(index): name for index, name in names.items()}
    if invalid := by_index.keys() - range(class_count):
        raise ModelError(f"the config names class {min(invalid)} of only {class_count} classes")
    return [str(by_index.get(index, index)) for index in range(class_count)]


def _load_timm(source: str, name: str, config: dict[str, Any]) -> HubModel:
    import timm

    overrides = {"num_classes": 0} if _is_base_model(config) else {}
    module = timm.create_model(source, pretrained=True, **overrides)
    preprocessor = make_timm_preprocessor(timm.data.resolve_model_data_config(module))
    if module.num_classes == 0:
        return HubModel(name, module, preprocessor, "raw", ["features"])
    labels = _read_timm_labels(module, config)
    activation = _choose_activation(config.get("problem_type"), module.num_classes)
    return HubModel(name, module, preprocessor, "classify", ["logits"], labels, activation)


def _read_timm_labels(module: Any, config: dict[str, Any]) -> list[str] | None:
    from timm.data import ImageNetInfo, infer_imagenet_subset

    if names := module.pretrained_cfg.get("label_names") or config.get("id2label"):
        return _list_labels(names, module.num_classes)
    # timm includes ImageNet's labels. The class count alone does not show that they apply, so the
    # weights' tag must name an ImageNet subset too.
    subset = infer_imagenet_subset(module)
    if subset and re.search(r"in\d+k", module.pretrained_cfg.get("tag") or ""):
        return list(ImageNetInfo(subset).label_descriptions())
    return None


def _load_transformers(repository: str, revision: str, config: dict[str, Any]) -> HubModel:
    from transformers import AutoModel, AutoModelForImageClassification

    has_head = not _is_base_model(config)
    module, loading_info = (
        AutoModelForImageClassification if has_head else AutoModel
    ).from_pretrained(
        repository,
        revision=revision,
        dtype="float32",
        trust_remote_code=False,
        output_loading_info=True,
    )
    # Transformers initializes missing weights randomly.
    missing = sorted(loading_info["missing_keys"])
    if missing and not has_head and all(key.startswith("pooler.") for key in missing):
        module.pooler = None  # It is optional, and self-supervised ViTs have none.
    elif missing:
        kind = "classifier" if has_head else "model"
        raise ModelError(
            f"{repository} is not a trained {kind}: the weight {missing[0]} is missing"
        )
    return (
        wrap_transformers_classifier(module, revision)
        if has_head
        else _wrap_base_model(module, revision)
    )


def is_transformers_classifier(module: object) -> bool:
    return (
        "transformers" in sys.modules
        and isinstance(module, sys.modules["transformers"].PreTrainedModel)
        and any("ForImageClassification" in kind.__name__ for kind in type(module).__mro__)
    )


def wrap_transformers_classifier(module: Any, revision: str = "main") -> HubModel:
    """Loads the image processor from the repository or directory that `module` came from."""
    config = module.config
    name, preprocessor = Path(module.name_or_path).name, _load_preprocessor(module, revision)
    # TimmWrapper fills id2label with the keys of a label_names that is a mapping.
    names = getattr(config, "label_names", None)
    class_count = getattr(module, "timm_model", None) and module.timm_model.num_classes
    if class_count == 0 or config.num_labels == 0:
        return HubModel(name, module, preprocessor, "raw", ["features"])
    labels = _list_labels(
        names if isinstance(names, Mapping) else config.id2label, class_count or config.num_labels
    )
    activation = _choose_activation(config.problem_type, len(labels))
    return HubModel(name, module, preprocessor, "classify", ["logits"], labels, activation)


def _wrap_base_model(module: Any, revision: str) -> HubModel:
    import torch

    if module.main_input_name != "pixel_values":
        raise ModelError(f"{module.name_or_path} takes {module.main_input_name}, not only images")
    preprocessor = _load_preprocessor(module, revision)
    with torch.no_grad():
        output_names = list(module(torch.from_numpy(preprocessor.make_example())))
    return HubModel(Path(module.name_or_path).name, module, preprocessor, "raw", output_names)


def _load_preprocessor(module: Any, revision: str) -> Preprocessor:
    from transformers import AutoImageProcessor

    try:
        processor = AutoImageProcessor.from_pretrained(
            module.name_or_path, revision=revision, trust_remote_code=False
        )
    except (OSError, ValueError) as error:
        raise FileError(
            f"found no image processor at {module.name_or_path!r}; "
            "compile the module itself, with example_inputs"
        ) from error
    return make_transformers_preprocessor(processor, getattr(module.config, "num_channels", 3))
