"""Times `catamount serve` against a FastAPI service, from a JPEG to its top five classes, in int8.

The FastAPI service uses the baseline that benchmarks.speed selects for one core. Each server may
use every core, shares them with the clients, and gets the same load in interleaved rounds.
"""

import argparse
import http.client
import json
import multiprocessing
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks import baseline_service
from benchmarks.comparison import Comparison
from benchmarks.images import add_image_directory_option, find_images
from benchmarks.job import Job
from benchmarks.model_set import ModelSet, add_model_directory_option
from benchmarks.networks import NETWORKS
from benchmarks.report import Table, print_environment
from benchmarks.timing import QUICK
from benchmarks.worker import RuntimeConfig, call_in_new_process

# With two clients per core, a core's next request is queued by the time it finishes the last.
CLIENTS_PER_CORE = 2


class LoadResult(NamedTuple):
    requests_per_second: float
    p50_ms: float
    p99_ms: float


@contextmanager
def start_catamount_server(artifact: Path, core_count: int) -> Iterator[str]:
    """Yields the address of a server with default options."""
    command = ["catamount", "serve", str(artifact), f"--cores={core_count}", "--port=0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            yield json.loads(process.stdout.readline())["url"].removeprefix("http://")
        finally:
            process.terminate()


@contextmanager
def start_baseline_server(config: RuntimeConfig, job: Job) -> Iterator[str]:
    """Yields the address of one FastAPI process."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        spawn = multiprocessing.get_context("spawn")
        process = spawn.Process(target=baseline_service.run_server, args=(config, job, listener))
        process.start()
        address = f"127.0.0.1:{listener.getsockname()[1]}"
    try:
        yield address
    finally:
        process.terminate()
        process.join()


def request_top_classes(address: str, images: Sequence[bytes]) -> list[int]:
    classes = []
    with closing(http.client.HTTPConnection(address)) as connection:
        for image in images:
            connection.request("POST", "/predict", image, {"Content-Type": "image/jpeg"})
            classes.append(int(json.load(connection.getresponse())["predictions"][0]["index"]))
    return classes


def generate_load(addresses: Sequence[str], core_count: int, options: Sequence[str]) -> LoadResult:
    """Divides the clients evenly among `addresses`, as a perfect load balancer would."""
    concurrency = f"--concurrency={CLIENTS_PER_CORE * core_count // len(addresses)}"
    commands = [
        ["catamount", "bench", f"http://{address}", concurrency, *options, "--json"]
        for address in addresses
    ]
    clients = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
    reports = [json.loads(client.communicate()[0]) for client in clients]
    if any(report["failed"] for report in reports):
        raise SystemExit(f"some requests failed: {reports}")
    p50, p99 = (median(report["latency_ms"][p] for report in reports) for p in ("p50", "p99"))
    return LoadResult(sum(report["requests_per_second"] for report in reports), p50, p99)


def compare_servers(
    servers: Sequence[Sequence[str]], core_count: int, options: Sequence[str], round_count: int
) -> list[LoadResult]:
    """Returns each server's medians over interleaved rounds. A server is a list of addresses."""
    rounds = [
        [generate_load(server, core_count, options) for server in servers]
        for _ in range(round_count)
    ]
    return [
        LoadResult(*map(median, zip(*server_results, strict=True)))
        for server_results in zip(*rounds, strict=True)
    ]


def measure_http_overhead(
    artifact: Path, images: Sequence[bytes], round_count: int
) -> tuple[float, float]:
    """Returns the median ms of `classify` on one core, and of the extra time of an HTTP request.

    Call it in a process that is restricted to one core. The server inherits that core, so both
    runs use the same caches. The client is a plain socket, so no client library's time is included.
    """
    import catamount

    model = catamount.load(artifact, cores=1)
    header = b"POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n"
    requests = [header % len(image) + image for image in images]
    local_times, overheads = [], []
    with start_catamount_server(artifact, core_count=1) as address:
        host, port = address.split(":")
        with socket.create_connection((host, int(port))) as client:
            for image, request in list(zip(images, requests, strict=True)) * round_count:
                start = time.perf_counter()
                model.classify(image)
                request_start = time.perf_counter()
                client.sendall(request)
                response = client.recv(1 << 16)
                request_seconds = time.perf_counter() - request_start
                assert response.startswith(b"HTTP/1.1 200") and response.endswith(b"}\n")
                local_times.append(request_start - start)
                overheads.append(request_seconds - local_times[-1])
    return 1e3 * median(local_times), 1e3 * median(overheads)


def report_network(
    name: str, comparison: Comparison, table: Table, round_count: int, round_seconds: float
) -> str:
    """Adds one network's rows to `table`, and returns a note with its other measurements."""
    cores = sorted(os.sched_getaffinity(0))
    files = comparison.images.originals
    images = [file.read_bytes() for file in files]
    options = [f"--seconds={round_seconds}", *(f"--image={file}" for file in files)]
    measurement = comparison.measure_network(name, "int8", 1, (cores[-1],))
    own, baseline = measurement.catamount, measurement.best_baseline
    artifact = own.worker.config.model
    assert artifact and baseline
    config = baseline.worker.config
    network, source = NETWORKS[name], comparison.models.get_onnx_file(name, "script")
    job = Job(source, network.get_input_shape(), (cores[-1],), preprocessing=network.preprocessing)

    with ExitStack() as stack:
        own_address = stack.enter_context(start_catamount_server(artifact, len(cores)))
        baseline_addresses = [
            stack.enter_context(start_baseline_server(config, replace(job, cores=(core,))))
            for core in cores
        ]
        # These requests also warm up every process.
        own_classes, baseline_classes, *_ = [
            request_top_classes(address, images) for address in (own_address, *baseline_addresses)
        ]
        for upload, flags in ("multipart", []), ("raw", ["--raw"]):
            ours, theirs = compare_servers(
                [[own_address], baseline_addresses], len(cores), [*options, *flags], round_count
            )
            rates, p50, p99 = (f"{a:.1f} / {b:.1f}" for a, b in zip(ours, theirs, strict=True))
            speed_up = ours.requests_per_second / theirs.requests_per_second
            table.add_row([name, upload, rates, f"{speed_up:.2f}x", p50, p99])

    classify_ms, overhead_ms = call_in_new_process(
        job, measure_http_overhead, artifact, images, 2 * round_count
    )
    match_count = sum(a == b for a, b in zip(own_classes, baseline_classes, strict=True))
    return (
        f"{name}: the baseline is {config.runtime}, {config.name}. Inference alone takes "
        f"{own.seconds * 1e3:.2f} / {baseline.seconds * 1e3:.2f} ms, with errors of "
        f"{own.error:.1e} / {baseline.error:.1e}; the top-1 classes of {match_count} of "
        f"{len(images)} images agree. classify takes {classify_ms:.2f} ms, and HTTP adds "
        f"{overhead_ms:.2f} ms."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=NETWORKS, default=["resnet50", "googlenet"])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=4, help="per server and round")
    parser.add_argument("--artifacts", type=Path, help="as for benchmarks.speed")
    add_model_directory_option(parser)
    add_image_directory_option(parser)
    args = parser.parse_args()
    os.environ.update(baseline_service.ENVIRONMENT, no_proxy="127.0.0.1")
    print_environment()
    core_count = len(os.sched_getaffinity(0))
    table = Table(
        f"int8, {core_count} cores, {CLIENTS_PER_CORE * core_count} clients: Catamount / FastAPI",
        {"model": 9, "upload": 9, "requests/s": 13, "speed-up": 0, "p50 ms": 13, "p99 ms": 13},
    )
    with tempfile.TemporaryDirectory() as directory:
        models, images = ModelSet(args.model_directory), find_images(args.image_directory)
        comparison = Comparison(models, images, QUICK, args.artifacts or Path(directory))
        notes = [
            report_network(n, comparison, table, args.rounds, args.seconds) for n in args.models
        ]
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
