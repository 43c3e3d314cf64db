"""Measures how time and memory scale with the node count, the weight size and the image size.

Each model is a sequence of residual convolutions. Each figure comes from a new process on one
core, and times are CPU times.
"""

import argparse
import os
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from benchmarks.job import Job, compute_relative_rms_error
from benchmarks.report import Table, print_environment, read_memory_bytes
from benchmarks.worker import call_in_new_process


@dataclass(frozen=True)
class ResidualNetwork:
    block_count: int
    channel_count: int
    image_size: int

    def write(self, path: Path) -> None:
        """Block i adds relu(x) / (i + 100), with its channels rolled by one, to x."""
        nodes, weights = [], []
        with path.with_suffix(".data").open("wb") as data:
            for i in range(self.block_count):
                kernel = np.roll(np.eye(self.channel_count, dtype=np.float32), 1, 0) / (i + 100)
                tensor = TensorProto(name=f"w{i}", data_type=TensorProto.FLOAT)
                tensor.dims.extend((*kernel.shape, 1, 1))
                tensor.data_location = TensorProto.EXTERNAL
                tensor.external_data.add(key="location", value=Path(data.name).name)
                tensor.external_data.add(key="offset", value=str(data.tell()))
                data.write(kernel.tobytes())
                weights.append(tensor)
                nodes += [
                    helper.make_node("Conv", [f"x{i}", f"w{i}"], [f"c{i}"]),
                    helper.make_node("Relu", [f"c{i}"], [f"r{i}"]),
                    helper.make_node("Add", [f"x{i}", f"r{i}"], [f"x{i + 1}"]),
                ]
        x, y = (
            helper.make_tensor_value_info(name, TensorProto.FLOAT, self.shape)
            for name in ("x0", f"x{self.block_count}")
        )
        graph = helper.make_graph(nodes, "residual", [x], [y], weights)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)

    @property
    def shape(self) -> tuple[int, ...]:
        return (1, self.channel_count, self.image_size, self.image_size)


def measure_compile(job: Job, artifact: Path) -> list[float]:
    """Returns the milliseconds and the peak memory increase in MB."""
    import catamount

    initial_bytes, start = read_memory_bytes("VmRSS"), time.process_time()
    catamount.compile(job.model, cores=1).save(artifact)
    return [(time.process_time() - start) * 1e3, (read_memory_bytes("VmHWM") - initial_bytes) / 1e6]


def measure_load_and_run(job: Job, artifact: Path, block_count: int) -> list[float]:
    """Returns the milliseconds and the peak memory increase in MB, and checks the output."""
    import catamount

    x = job.make_input()
    initial_bytes, start = read_memory_bytes("VmRSS"), time.process_time()
    y = catamount.load(artifact, cores=1).run(x)[0]
    figures = [
        (time.process_time() - start) * 1e3,
        (read_memory_bytes("VmHWM") - initial_bytes) / 1e6,
    ]
    for i in range(block_count):
        x += np.roll(np.maximum(x, 0), 1, 1) / np.float32(i + 100)
    if not compute_relative_rms_error(y, x) <= 1e-4:
        raise RuntimeError(f"the output of {block_count} blocks has a relative error above 1e-4")
    return figures


def measure_network(network: ResidualNetwork, parent: Path) -> list[float]:
    with tempfile.TemporaryDirectory(dir=parent) as directory:
        job = Job(Path(directory) / "model.onnx", network.shape, (min(os.sched_getaffinity(0)),))
        artifact = job.model.with_suffix(".catm")
        network.write(job.model)
        compile_figures = call_in_new_process(job, measure_compile, job, artifact)
        run_figures = call_in_new_process(
            job, measure_load_and_run, job, artifact, network.block_count
        )
        return compile_figures + run_figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--directory",
        type=Path,
        default=Path("build"),
        help="a scratch directory with 8 GB free",
    )
    directory = parser.parse_args().directory
    deep = ResidualNetwork(block_count=500, channel_count=32, image_size=14)
    heavy = ResidualNetwork(block_count=24, channel_count=1536, image_size=2)
    wide = ResidualNetwork(block_count=16, channel_count=32, image_size=224)
    cases = {
        "nodes": (deep, replace(deep, block_count=5000)),
        "weights": (heavy, replace(heavy, channel_count=4864)),
        "pixels": (wide, replace(wide, image_size=708)),
        # The smaller networks above fit in the CPU caches. These do not.
        "nodes, large": (replace(deep, block_count=3000), replace(deep, block_count=30_000)),
        "pixels, large": (replace(wide, image_size=708), replace(wide, image_size=2240)),
    }
    print_environment()
    headings = ["compile and save (ms)", "compile peak (MB)", "load and run (ms)", "run peak (MB)"]
    table = Table("One core", {"scaled 10x": 13, "network": 42} | dict.fromkeys(headings, 0))
    for name, networks in cases.items():
        rows = []
        for network in networks:
            rows.append(measure_network(network, directory))
            megabytes = network.block_count * network.channel_count**2 * 4 / 1e6
            size = f"{network.image_size}x{network.image_size}"
            description = f"{3 * network.block_count} nodes, {megabytes:.1f} MB, {size}"
            table.add_row([name, description, *(f"{figure:.0f}" for figure in rows[-1])])
        table.add_row([name, "growth", *(f"{b / a:.1f}x" for a, b in zip(*rows, strict=True))])


if __name__ == "__main__":
    main()
