"""Quantizes models for the baselines with NNCF and ONNX Runtime, and caches the results."""

import json
import logging
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks.job import Job
from benchmarks.networks import INPUT
from benchmarks.worker import call_in_new_process

NNCF = "NNCF"
NNCF_MIXED = "NNCF-mixed"  # Asymmetric activations; the default preset's are symmetric.
NNCF_TRANSFORMER = "NNCF-transformer"
ORT = "ORT-QDQ"


@dataclass(frozen=True)
class QuantizedModel:
    quantizer: str
    path: Path
    int8_fractions: dict[str, float]
    """By runtime, the fraction of convolutions and matmuls that execute on integers. A runtime
    that cannot fuse a quantized pattern only simulates int8 in floating point."""


def get_nncf_presets(is_transformer: bool) -> tuple[str, ...]:
    return (NNCF_TRANSFORMER,) if is_transformer else (NNCF, NNCF_MIXED)


def get_quantized_models(job: Job, quantizers: Sequence[str]) -> list[QuantizedModel]:
    """Returns the job's model as quantized by each of `quantizers`, with the job's images."""
    job = replace(job, shape=(1, *job.shape[1:]))
    files = {
        name: job.get_cache_file(f"{name}.{'onnx' if name == ORT else 'xml'}")
        for name in quantizers
    }
    missing = {name: file for name, file in files.items() if not _get_metadata_file(file).exists()}
    if missing:
        call_in_new_process(job, _quantize_models, job, missing)
    return [
        QuantizedModel(name, file, json.loads(_get_metadata_file(file).read_text()))
        for name, file in files.items()
    ]


def _get_metadata_file(model: Path) -> Path:
    """This file is written last, so its existence also shows that `model` is complete."""
    return model.with_suffix(".json")


def _quantize_models(job: Job, models: dict[str, Path]) -> None:
    with tempfile.TemporaryDirectory(dir=job.model.parent) as directory:
        # Fold constants first: neither quantizer recognizes computed weights, such as NFNet's.
        folded = Path(directory, "folded.onnx")
        _optimize_with_onnxruntime(job.model, folded, "ORT_ENABLE_BASIC")
        for quantizer, model in models.items():
            fractions = {}
            if quantizer == ORT:
                _quantize_with_onnxruntime(replace(job, model=folded), model)
                fractions["onnxruntime"] = _measure_onnxruntime_int8_fraction(
                    model, Path(directory, "fused.onnx")
                )
            else:
                _quantize_with_nncf(replace(job, model=folded), quantizer, model)
            try:
                fractions["openvino"] = call_in_new_process(
                    job, _measure_openvino_int8_fraction, model, job.shape
                )
            except BrokenProcessPool:  # It crashes on ONNX Runtime's quantized DenseNet.
                print(f"skipping OpenVINO, which crashes on {model.name}", file=sys.stderr)
            _get_metadata_file(model).write_text(json.dumps(fractions))


def _optimize_with_onnxruntime(source: Path, output: Path, optimization_level: str) -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(
        onnxruntime.GraphOptimizationLevel, optimization_level
    )
    options.optimized_model_filepath = str(output)
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def _quantize_with_onnxruntime(job: Job, output: Path) -> None:
    from onnxruntime import quantization

    class CalibrationReader:
        feeds = ({INPUT: x} for x in job.iterate_batches())

        def get_next(self) -> Any:
            return next(self.feeds, None)

    logging.disable(logging.WARNING)
    unsigned = quantization.QuantType.QUInt8  # Its fastest x86 kernels take uint8 activations.
    quantization.quantize_static(
        job.model, output, CalibrationReader(), per_channel=True, activation_type=unsigned
    )


def _quantize_with_nncf(job: Job, preset: str, output: Path) -> None:
    import nncf
    import openvino

    nncf.disable_logging()
    options = {
        NNCF: {},
        NNCF_MIXED: {"preset": nncf.QuantizationPreset.MIXED},
        NNCF_TRANSFORMER: {"model_type": nncf.ModelType.TRANSFORMER},
    }[preset]
    inputs = list(job.iterate_batches())
    # Unlike convert_model, read_model leaves biases and grouped weights as computed values. NNCF
    # would then skip bias correction, and quantize those weights as activations.
    model = openvino.convert_model(job.model)
    with redirect_stdout(sys.stderr):  # Its progress bars would break up the tables.
        model = nncf.quantize(model, nncf.Dataset(inputs), subset_size=len(inputs), **options)
    openvino.save_model(model, output, compress_to_fp16=False)


def _measure_onnxruntime_int8_fraction(model: Path, optimized_file: Path) -> float:
    import onnx

    _optimize_with_onnxruntime(model, optimized_file, "ORT_ENABLE_EXTENDED")
    operators = [node.op_type for node in onnx.load(optimized_file).graph.node]
    layers = [op for op in operators if any(kind in op for kind in ("Conv", "MatMul", "Gemm"))]
    return sum(op.startswith("Q") or "Integer" in op for op in layers) / len(layers)


def _measure_openvino_int8_fraction(file: Path, shape: tuple[int, ...]) -> float:
    import openvino

    core = openvino.Core()
    model = core.read_model(file)
    model.reshape(list(shape))
    compiled = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    steps = [op.get_rt_info() for op in compiled.get_runtime_model().get_ops()]
    precisions = [
        step["runtimePrecision"].astype(str)
        for step in steps
        if step["layerType"].astype(str) in ("Convolution", "FullyConnected", "MatMul")
    ]
    return sum(precision in ("u8", "i8") for precision in precisions) / len(precisions)
