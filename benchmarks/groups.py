"""Measures how throughput scales with core groups and processes, and the overhead of a call.

The configurations are interleaved, and each figure is the median over the rounds. It needs two
idle cores.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

import catamount
from benchmarks.model_set import ModelSet, add_model_directory_option
from benchmarks.networks import NETWORKS
from benchmarks.report import Table, print_environment

WARM_UP_SECONDS = 0.7


def measure_throughput(model: catamount.Model, start_time: float, seconds: float) -> float:
    """Returns runs per second from `start_time`, a time.monotonic() that all processes share."""
    x = model.sample_inputs()
    model.run(x)
    assert time.monotonic() < start_time, f"the warm-up took more than {WARM_UP_SECONDS} s"
    while (first_run_time := time.monotonic()) < start_time:
        model.run(x)
    run_count = 0
    while (now := time.monotonic()) < start_time + seconds:
        model.run(x)
        run_count += 1
    return run_count / (now - first_run_time)


def measure_threads(
    artifact: Path, seconds: float, group_sizes: Sequence[int], replica_count: int
) -> float:
    """Returns the total throughput of replicas that are assigned to the groups round-robin."""
    catamount.set_core_groups(group_sizes)
    models = [catamount.load(artifact) for _ in range(replica_count)]
    start_time = time.monotonic() + WARM_UP_SECONDS
    with ThreadPoolExecutor(replica_count) as pool:
        total = sum(pool.map(lambda model: measure_throughput(model, start_time, seconds), models))
    for model in models:
        model.unload()
    catamount.set_core_groups([])
    return total


def _measure_on_one_core(artifact: Path, start_time: float, seconds: float) -> float:
    catamount.set_core_groups([1])
    return measure_throughput(catamount.load(artifact), start_time, seconds)


def measure_processes(artifact: Path, seconds: float, process_count: int) -> float:
    """Returns the total throughput of processes that each lease one core."""
    spawn = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        pools = [stack.enter_context(ProcessPoolExecutor(1, spawn)) for _ in range(process_count)]
        for pool in pools:
            pool.submit(_do_nothing).result()
        start_time = time.monotonic() + WARM_UP_SECONDS
        rates = [pool.submit(_measure_on_one_core, artifact, start_time, seconds) for pool in pools]
        return sum(rate.result() for rate in rates)


def _do_nothing() -> None:
    """A task that completes once a new process has imported this module."""


def measure_median_microseconds(call: Callable[[], object], call_count: int = 5000) -> float:
    times = []
    for _ in range(call_count):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return median(times) * 1e6


def report_call_overhead(directory: Path) -> None:
    import onnx.parser  # The processes of measure_processes do not need it.

    text = '<ir_version: 8, opset_import: ["" : 17]> g (float[1] x) => (float[1] y) { y = Relu(x) }'
    onnx.save(onnx.parser.parse_model(text), directory / "tiny.onnx")
    catamount.set_core_groups([1])
    unpinned = catamount.compile(directory / "tiny.onnx", cores=1)
    pinned = unpinned.replicate(0)
    x = pinned.sample_inputs()
    table = Table("A one-element model, called from Python", {"call": 34, "median (us)": 0})
    for name, call in {
        "run, on no group": lambda: unpinned.run(x),
        "run, on a pinned group": lambda: pinned.run(x),
        "submit and wait, on a pinned group": lambda: pinned.submit(x).result(),
    }.items():
        table.add_row([name, f"{measure_median_microseconds(call):.1f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=NETWORKS, default="resnet50")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=2, help="the length of one measurement")
    add_model_directory_option(parser)
    args = parser.parse_args()
    os.environ["CATAMOUNT_CORE_GROUPS"] = ""
    print_environment()

    with tempfile.TemporaryDirectory() as directory:
        artifact = Path(directory) / "model.catm"
        source = ModelSet(args.model_directory).get_onnx_file(args.model, "script")
        catamount.compile(source).save(artifact)
        with_threads = partial(measure_threads, artifact, args.seconds)
        configurations = {
            "one group of one core": partial(with_threads, [1], 1),
            "two groups, from a thread pool": partial(with_threads, [1, 1], 2),
            "two processes of one core": partial(measure_processes, artifact, args.seconds, 2),
            "three replicas on one group": partial(with_threads, [1], 3),
        }
        rounds = [[measure() for measure in configurations.values()] for _ in range(args.rounds)]
        table = Table(args.model, {"configuration": 30, "runs/s": 0, "relative to the first": 0})
        for i, name in enumerate(configurations):
            ratios = sorted(rates[i] / rates[0] for rates in rounds)
            ratio_range = f"{median(ratios):.2f} ({ratios[0]:.2f}-{ratios[-1]:.2f})"
            table.add_row([name, f"{median(rates[i] for rates in rounds):.1f}", ratio_range])
        report_call_overhead(Path(directory))


if __name__ == "__main__":
    main()
