"""Times Catamount's half precision on a CUDA GPU against PyTorch's fastest configuration.

PyTorch runs frozen, in fp16 and channels-last, compiled by torch.compile, as one CUDA graph. Both
read float32 from pageable host memory and return their output there. The device time, which
excludes those transfers, is reported too.
"""

import argparse
import json
import multiprocessing
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Barrier

import numpy as np
import torch

from benchmarks import export
from benchmarks.networks import INPUT, NETWORKS
from benchmarks.report import Table

MEASUREMENT_SECONDS = 2.0


@dataclass(frozen=True)
class Result:
    milliseconds: float
    device_milliseconds: float
    error: float


@dataclass(frozen=True)
class Synchronization:
    """The cases compile in parallel, wait at `barrier`, and are then timed under `lock`."""

    barrier: Barrier
    lock: AbstractContextManager[object]


def measure_median_ms(run: Callable[[], object]) -> float:
    times = []
    end = time.perf_counter() + MEASUREMENT_SECONDS
    while (start := time.perf_counter()) < end:
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def compute_relative_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    return float((actual - expected).norm() / expected.norm())


def time_pytorch(
    module: torch.nn.Module, x: torch.Tensor, expected: torch.Tensor, sync: Synchronization
) -> Result:
    torch.backends.cudnn.benchmark = True
    module = module.to("cuda", torch.float16, memory_format=torch.channels_last)
    compiled = torch.compile(
        lambda x: module(x.to(torch.float16, memory_format=torch.channels_last)).float(),
        options={"freezing": True},
    )
    device_input = x.cuda()
    compiled(device_input)
    sync.barrier.wait()
    with sync.lock:
        # cuDNN has autotuned on a busy GPU. Its cache is per thread, so a new thread tunes again.
        with ThreadPoolExecutor(1) as new_thread:
            graph, result = new_thread.submit(capture_cuda_graph, compiled, device_input).result()
        pinned = torch.empty_like(x).pin_memory()

        def run(uses_pinned_memory: bool) -> torch.Tensor:
            device_input.copy_(pinned.copy_(x) if uses_pinned_memory else x, non_blocking=True)
            graph.replay()
            return result.cpu()

        def replay() -> None:
            graph.replay()
            torch.cuda.synchronize()

        best = min(
            measure_median_ms(partial(run, uses_pinned_memory))
            for uses_pinned_memory in (False, True)
        )
        return Result(best, measure_median_ms(replay), compute_relative_error(run(False), expected))


def capture_cuda_graph(
    function: Callable[[torch.Tensor], torch.Tensor], x: torch.Tensor
) -> tuple[torch.cuda.CUDAGraph, torch.Tensor]:
    torch.set_grad_enabled(False)  # This setting is per thread.
    function(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        return graph, function(x)


def time_catamount(model: Path, x: torch.Tensor, expected: torch.Tensor) -> Result:
    def run_cli(*arguments: object) -> str:
        return subprocess.check_output(["catamount", *map(str, arguments)], text=True)

    inputs, outputs = model.with_suffix(".npy"), model.with_suffix(".npz")
    np.save(inputs, x.numpy())
    run_cli("run", model, inputs, "-o", outputs)
    shape = f"{INPUT}={'x'.join(map(str, x.shape))}"
    report = json.loads(run_cli("bench", model, "--shape", shape, "--profile", "--json"))
    return Result(
        report["latency_ms"]["p50"],
        sum(step["ms"] for step in report["profile"] if step["kernel"] != "transfer"),
        compute_relative_error(torch.from_numpy(np.load(outputs)["output"]), expected),
    )


def compare_runtimes(name: str, batch_size: int, sync: Synchronization) -> tuple[Result, Result]:
    torch.set_grad_enabled(False)
    network = NETWORKS[name]
    module, _ = export.build_module(network, download=False)
    x = torch.randn(network.get_input_shape(batch_size))
    expected = module(x)
    with tempfile.TemporaryDirectory() as directory:
        source, model = Path(directory, "model.onnx"), Path(directory, "model.catm")
        export.export_variant(module, network, "script-batch", source)
        options = ["--target", "cuda", "--precision", "half"]
        subprocess.check_output(["catamount", "compile", str(source), "-o", str(model), *options])
        theirs = time_pytorch(module, x, expected, sync)
        with sync.lock:
            return time_catamount(model, x, expected), theirs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=NETWORKS, default=["resnet50", "nfnet_f0"])
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 64])
    args = parser.parse_args()
    cases = [(name, batch_size) for name in args.models for batch_size in args.batches]

    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(cases), context) as pool:
        sync = Synchronization(manager.Barrier(len(cases), timeout=600), manager.Lock())
        results = [
            pool.submit(compare_runtimes, name, batch_size, sync) for name, batch_size in cases
        ]
        print(f"{torch.cuda.get_device_name()}; PyTorch {torch.__version__}; seeded weights")
        headings = ["batch", "ms", "PyTorch", "ratio"]
        headings += ["device ms", "PyTorch device ms", "device ratio", "error", "PyTorch error"]
        table = Table("half", {"model": 15} | dict.fromkeys(headings, 7))
        for (name, batch_size), result in zip(cases, results, strict=True):
            ours, theirs = result.result()
            cells = [name, str(batch_size)]
            for a, b in (
                (ours.milliseconds, theirs.milliseconds),
                (ours.device_milliseconds, theirs.device_milliseconds),
            ):
                cells += [f"{a:.3f}", f"{b:.3f}", f"{b / a:.2f}x"]
            table.add_row([*cells, f"{ours.error:.1e}", f"{theirs.error:.1e}"])


if __name__ == "__main__":
    main()
