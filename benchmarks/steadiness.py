"""Times cases that slow some runtimes down, each against a control that should cost the same.

A case and its control are interleaved, and each figure is a median.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import TypeAlias

import numpy as np
import onnx
import onnx.parser

import catamount
from benchmarks.model_set import ModelSet, add_model_directory_option
from benchmarks.networks import INPUT
from benchmarks.report import Table, print_environment

Task: TypeAlias = Callable[[], object]


def measure_median_ms(tasks: list[Task], round_count: int) -> list[float]:
    """Runs all `tasks` in order in each round, and returns the median time of each."""
    times: list[list[float]] = [[] for _ in tasks]
    for _ in range(round_count):
        for task, task_times in zip(tasks, times, strict=True):
            start = time.perf_counter()
            task()
            task_times.append(time.perf_counter() - start)
    return [median(task_times) * 1e3 for task_times in times]


def make_inference_task(source: Path) -> Task:
    model = catamount.compile(source)
    x = model.sample_inputs()
    return lambda: model.run(x)


def make_convolution_task(path: Path, weight_value: float) -> Task:
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
        g (float[1, 128, 58, 58] x) => (float[1, 128, 56, 56] y) { y = Conv(x, w) }""")
    kernel = np.full((128, 128, 3, 3), weight_value, np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(kernel, "w"))
    onnx.save(model, path)
    return make_inference_task(path)


def make_compile_task(source: Path, height: int, width: int) -> Task:
    return lambda: catamount.compile(source, shapes={INPUT: (1, 3, height, width)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_model_directory_option(parser)
    source = ModelSet(parser.parse_args().model_directory).get_onnx_file("resnet50", "script")
    print_environment()
    table = Table("All cores", {"case": 35, "ms": 6, "control": 24, "control ms": 0})

    def add_case(case: str, control: str, case_ms: float, control_ms: float) -> None:
        table.add_row([case, f"{case_ms:.1f}", control, f"{control_ms:.1f}"])

    models = [make_inference_task(source) for _ in range(3)]
    separate_ms = sum(measure_median_ms([model], 20)[0] for model in models)
    sequence_ms = sum(measure_median_ms(models, 20))
    add_case("three ResNet-50s in sequence", "the sum of each alone", sequence_ms, separate_ms)

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "layer.onnx")
        layers = [make_convolution_task(path, weight_value) for weight_value in (1e-40, 1e-2)]
        times = measure_median_ms(layers, 100)
        add_case("a convolution with weights of 1e-40", "weights of 0.01", *times)

    compiles = [make_compile_task(source, 1080, 1920), make_compile_task(source, 224, 224)]
    add_case("compiling ResNet-50 for 1080x1920", "for 224x224", *measure_median_ms(compiles, 3))


if __name__ == "__main__":
    main()
