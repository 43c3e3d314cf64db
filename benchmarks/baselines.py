"""The runtimes that Catamount is compared with, and their candidate configurations."""

from collections.abc import Sequence
from dataclasses import replace

from benchmarks.job import Job
from benchmarks.quantizers import NNCF_MIXED, NNCF_TRANSFORMER, QuantizedModel
from benchmarks.runtimes import mnn, ncnn, onnxruntime, openvino
from benchmarks.worker import RuntimeConfig

_CONFIG_LISTERS = {
    onnxruntime.NAME: onnxruntime.list_configs,
    openvino.NAME: openvino.list_configs,
    mnn.NAME: mnn.list_configs,
    ncnn.NAME: ncnn.list_configs,
}
BASELINES = tuple(_CONFIG_LISTERS)
# The baselines that read ONNX files directly, and that are also compared in half and int8.
ONNX_BASELINES = (onnxruntime.NAME, openvino.NAME)


def filter_baselines(runtimes: Sequence[str], precision: str) -> list[str]:
    """Returns those of `runtimes` that are compared in `precision`."""
    return [runtime for runtime in runtimes if precision == "f32" or runtime in ONNX_BASELINES]


def list_float_configs(
    job: Job, precision: str = "f32", runtimes: Sequence[str] = ONNX_BASELINES
) -> list[RuntimeConfig]:
    """Returns the configurations for "f32" or "half". A runtime's first is its simplest."""
    return [
        config
        for runtime in filter_baselines(runtimes, precision)
        for config in _CONFIG_LISTERS[runtime](job, precision)
    ]


def list_int8_configs(
    job: Job, models: Sequence[QuantizedModel], runtimes: Sequence[str]
) -> list[RuntimeConfig]:
    """Returns the configurations that run more than half of a quantized model's layers in int8."""
    configs = []
    for model in models:
        candidates = list_float_configs(job)
        if model.quantizer in (NNCF_MIXED, NNCF_TRANSFORMER):
            candidates += openvino.list_configs(job, "half")
        for config in candidates:
            fraction = model.int8_fractions.get(config.runtime, 0)
            if config.runtime in runtimes and fraction > 0.5:
                name = f"{model.quantizer} ({fraction:.0%} int8), {config.name}"
                configs.append(replace(config, name=name, model=model.path))
    return configs
