"""Times other image and batch sizes, or any ONNX files, against ONNX Runtime and OpenVINO.

It uses one core, and noise as input. A file must have one float input, whose dynamic dimensions
are set to 1.
"""

import argparse
import os
from contextlib import ExitStack, closing
from pathlib import Path

import onnx

from benchmarks.baselines import ONNX_BASELINES, list_float_configs
from benchmarks.job import Job
from benchmarks.model_set import ModelSet, add_model_directory_option
from benchmarks.report import Table, print_environment
from benchmarks.runtimes import catamount
from benchmarks.timing import QUICK, time_interleaved
from benchmarks.worker import Worker

RUNTIMES = (catamount.NAME, *ONNX_BASELINES)
SHAPES = {
    "resnet50": [(1, 3, 32, 32), (1, 3, 1080, 1920), (16, 3, 64, 64)],
    "mobilenet_v2": [(1, 3, 32, 32), (1, 3, 1080, 1920), (64, 3, 224, 224)],
    "efficientnet_b0": [(1, 3, 64, 64), (1, 3, 720, 1280), (64, 3, 96, 96)],
}


def read_input_shape(file: Path) -> tuple[int, ...]:
    dims = onnx.load(file, load_external_data=False).graph.input[0].type.tensor_type.shape.dim
    return tuple(max(dim.dim_value, 1) for dim in dims)


def time_runtimes(job: Job, precision: str) -> dict[str, float]:
    """Returns each runtime's median seconds in its fastest configuration."""
    configs = [catamount.make_config(precision), *list_float_configs(job, precision)]
    with ExitStack() as stack:
        workers = [stack.enter_context(closing(Worker(config, job))) for config in configs]
        expected = workers[0].outputs
        results = time_interleaved(workers, expected, QUICK.round_count, QUICK.round_seconds)
    slowest_first = sorted(results, key=lambda result: -result.seconds)
    return {result.worker.config.runtime: result.seconds for result in slowest_first}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="ONNX files (default: the model set)")
    parser.add_argument("--precision", choices=("f32", "half"), default="f32")
    add_model_directory_option(parser)
    args = parser.parse_args()
    print_environment()

    models = ModelSet(args.model_directory)
    cases = [(file, read_input_shape(file)) for file in args.files] or [
        (models.get_onnx_file(name, "script-dynamic"), shape)
        for name, shapes in SHAPES.items()
        for shape in shapes
    ]
    columns = {"model": 30, "input": 14} | dict.fromkeys(RUNTIMES, 0) | {"speed-up": 0}
    table = Table(f"{args.precision}, one core: ms", columns)
    for file, shape in cases:
        seconds = time_runtimes(Job(file, shape, (max(os.sched_getaffinity(0)),)), args.precision)
        times = [f"{seconds[r] * 1e3:.4g}" if r in seconds else "" for r in RUNTIMES]
        catamount_seconds = seconds.pop(catamount.NAME)
        speed_up = f"{min(seconds.values()) / catamount_seconds:.2f}x"
        table.add_row([file.stem, "x".join(map(str, shape)), *times, speed_up])


if __name__ == "__main__":
    main()
