"""Measures the time and memory that each runtime needs to load a model in a new process.

Each runtime loads the ONNX file, and Catamount also its artifact. Both are in the page cache.
Times exclude starting Python and importing the runtime. Each figure is the median over the rounds.
"""

import argparse
import importlib
import os
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.baselines import list_float_configs
from benchmarks.job import Job
from benchmarks.model_set import ModelSet, add_model_directory_option
from benchmarks.networks import NETWORKS
from benchmarks.report import Table, print_environment, read_memory_bytes
from benchmarks.runtimes import catamount
from benchmarks.worker import RuntimeConfig, call_in_new_process

FROM_ARTIFACT = f"{catamount.NAME}, artifact"


class StartupCost(NamedTuple):
    load_ms: float
    first_result_ms: float
    peak_mb: float
    peak_since_import_mb: float


def measure_compile_ms(source: Path, artifact: Path) -> float:
    package = catamount.import_build(None)
    start = time.perf_counter()
    package.compile(source).save(artifact)
    return (time.perf_counter() - start) * 1e3


def measure_startup(config: RuntimeConfig, job: Job) -> StartupCost:
    importlib.import_module(config.runtime)
    x = job.make_input()
    import_mb = read_memory_bytes("VmRSS") / 1e6
    start = time.perf_counter()
    run = config.load_model(job)
    load_ms = (time.perf_counter() - start) * 1e3
    run(x)
    first_result_ms = (time.perf_counter() - start) * 1e3
    peak_mb = read_memory_bytes("VmHWM") / 1e6
    return StartupCost(load_ms, first_result_ms, peak_mb, peak_mb - import_mb)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=NETWORKS, default="resnet50")
    parser.add_argument("--rounds", type=int, default=5)
    add_model_directory_option(parser)
    args = parser.parse_args()
    print_environment()

    source = ModelSet(args.model_directory).get_onnx_file(args.model, "script")
    job = Job(source, NETWORKS[args.model].get_input_shape(), tuple(os.sched_getaffinity(0)))
    compile_times: list[float] = []
    with tempfile.TemporaryDirectory(dir=args.model_directory) as directory:
        artifact = Path(directory) / "model.catm"
        configs = {FROM_ARTIFACT: catamount.make_config(artifact=artifact)}
        for config in catamount.make_config(), *list_float_configs(job):
            configs.setdefault(config.runtime, config)  # Each runtime's simplest configuration.
        costs: dict[str, list[StartupCost]] = {name: [] for name in configs}
        for _ in range(args.rounds):
            compile_times.append(call_in_new_process(job, measure_compile_ms, source, artifact))
            for name, config in configs.items():
                costs[name].append(call_in_new_process(job, measure_startup, config, job))

    headings = ["compile and save (ms)", "load (ms)", "load and first run (ms)"]
    headings += ["peak memory (MB)", "increase after import (MB)"]
    table = Table(f"{args.model}, all cores", {"runtime": 19} | dict.fromkeys(headings, 0))
    for name, rounds in costs.items():
        compile_ms = f"{median(compile_times):.0f}" if name == FROM_ARTIFACT else ""
        medians = (f"{median(figures):.1f}" for figures in zip(*rounds, strict=True))
        table.add_row([name, compile_ms, *medians])


if __name__ == "__main__":
    main()
