"""Measures the accuracy of half and int8 on trained classifiers, for Catamount and OpenVINO.

Every quantizer calibrates on the same images with its default options. Accuracy is measured on
other images, whose directory must contain val_map.txt. Agreement and error are relative to
OpenVINO's f32 outputs. The exit status is 1 if Catamount violates one of its accuracy requirements.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks import quantizers
from benchmarks.images import ImageSets, add_image_directory_option, find_images
from benchmarks.job import PRECISIONS, Array, Job, compute_relative_rms_error
from benchmarks.model_set import ModelSet, add_model_directory_option
from benchmarks.networks import CLASSIFIERS, Network
from benchmarks.report import Table, print_environment, read_memory_bytes
from benchmarks.runtimes import catamount, openvino
from benchmarks.worker import call_in_new_process


@dataclass(frozen=True)
class Score:
    top1_percent: float
    agreement_percent: float
    error: float


@dataclass(frozen=True)
class QuantizationCost:
    seconds: float
    peak_mb: float
    size_ratio: float
    """The size of the artifact without plans, divided by the size of the ONNX file."""


def compute_score(outputs: Array, f32_outputs: Array, true_classes: Sequence[int]) -> Score:
    predicted_classes = outputs.argmax(1)
    return Score(
        100 * float(np.mean(predicted_classes == true_classes)),
        100 * float(np.mean(predicted_classes == f32_outputs.argmax(1))),
        compute_relative_rms_error(outputs, f32_outputs),
    )


def read_classes(images: Sequence[Path]) -> list[int]:
    lines = (images[0].parent / "val_map.txt").read_text().strip().splitlines()
    classes = dict(line.rsplit(maxsplit=1) for line in lines)
    return [int(classes[image.name]) for image in images]


def measure_quantization(job: Job, artifact: Path) -> QuantizationCost:
    start = time.perf_counter()
    catamount.quantize_model(job, artifact)
    seconds = time.perf_counter() - start
    size_ratio = artifact.stat().st_size / job.model.stat().st_size
    return QuantizationCost(seconds, read_memory_bytes("VmHWM") / 1e6, size_ratio)


def find_violations(precision: str, own: Score, f32: Score, baseline: Score) -> Iterator[str]:
    if precision == "f32" and not own.error <= 1e-4:
        yield "the error is above 1e-4"
    if precision == "half" and own.agreement_percent < 99:
        yield "it agrees with f32 on less than 99% of the images"
    if precision == "half" and not own.error <= baseline.error:
        yield "the error is larger than OpenVINO's"
    if precision == "int8" and round(f32.top1_percent - own.top1_percent, 6) > 1:
        yield "top-1 accuracy is more than one point below f32's"
    if precision == "int8" and own.agreement_percent < baseline.agreement_percent:
        yield "it agrees with f32 less often than NNCF's model does"


def report_accuracy(
    network: Network, source: Path, images: ImageSets, precisions: Sequence[str]
) -> list[str]:
    """Prints the table for one network, and returns the requirements that Catamount violates."""
    cores = tuple(sorted(os.sched_getaffinity(0)))
    job = Job(source, network.get_input_shape(), cores, images.evaluation, network.preprocessing)
    calibration = replace(job, images=images.calibration)
    true_classes = read_classes(job.images)
    f32_outputs = openvino.make_config().get_cached_outputs(job)
    f32_score = compute_score(f32_outputs, f32_outputs, true_classes)

    presets = quantizers.get_nncf_presets(network.is_transformer)
    baselines = {
        "f32": {"OpenVINO f32": openvino.make_config()},
        "half": {"OpenVINO half": openvino.make_config("half")},
        "int8": {
            f"{model.quantizer} int8": openvino.make_config(model=model.path)
            for model in quantizers.get_quantized_models(calibration, presets)
        },
    }
    table = Table(
        f"{network.name}, on {len(job.images)} images",
        {"runtime": 21, "top-1 (%)": 0, "agreement (%)": 0, "relative RMS error": 0},
    )

    def add_score(name: str, outputs: Array) -> Score:
        score = compute_score(outputs, f32_outputs, true_classes)
        percentages = f"{score.top1_percent:.2f}", f"{score.agreement_percent:.2f}"
        table.add_row([name, *percentages, f"{score.error:.2e}"])
        return score

    violations = []
    cost = None
    with tempfile.TemporaryDirectory(dir=source.parent) as directory:
        for precision, configs in baselines.items():
            scores = [add_score(name, c.get_cached_outputs(job)) for name, c in configs.items()]
            if precision not in precisions:
                continue
            artifact = Path(directory, "int8.catm") if precision == "int8" else None
            if artifact:
                cost = call_in_new_process(job, measure_quantization, calibration, artifact)
            config = catamount.make_config(precision, artifact)
            own = add_score(f"Catamount {precision}", config.compute_outputs(job))
            baseline = max(scores, key=lambda score: score.agreement_percent)
            violations += [
                f"{network.name}, {precision}: {violation}"
                for violation in find_violations(precision, own, f32_score, baseline)
            ]

    if cost:
        print(
            f"\nQuantizing from {len(calibration.images)} images took {cost.seconds:.1f} s and "
            f"{cost.peak_mb:.0f} MB. Without plans, the artifact is {cost.size_ratio:.1%} of the "
            "ONNX file's size."
        )
        is_within_limits = cost.seconds < 60 and cost.peak_mb < 2000 and cost.size_ratio <= 0.35
        if network.name == "resnet50" and not is_within_limits:
            violations.append("resnet50: quantization exceeds 60 s, 2 GB or 35% of the ONNX file")
    return violations


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=CLASSIFIERS, default=list(CLASSIFIERS))
    parser.add_argument(
        "--precisions",
        nargs="*",
        choices=PRECISIONS,
        default=PRECISIONS,
        help="the precisions in which to measure Catamount",
    )
    add_model_directory_option(parser)
    add_image_directory_option(parser)
    args = parser.parse_args()
    if args.image_directory is None:
        parser.error("labelled images are required; pass --pictures or set CATAMOUNT_TEST_DATA")
    images = find_images(args.image_directory)
    print_environment()
    models = ModelSet(args.model_directory)
    violations = []
    for name in args.models:
        source = models.get_onnx_file(name, "script")
        if models.is_seeded(name):
            violations.append(f"{name}: not measured, as its trained weights failed to download")
        else:
            violations += report_accuracy(CLASSIFIERS[name], source, images, args.precisions)
    if violations:
        raise SystemExit("\n" + "\n".join(violations))


if __name__ == "__main__":
    main()
