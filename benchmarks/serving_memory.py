"""Sends the most memory-intensive requests concurrently, and reports the server's memory use.

The server is told its limit with --max-memory. To have the kernel enforce the limit instead, start
the server in a cgroup: --launcher "systemd-run --user --scope --quiet -p MemoryMax=1G".
"""

import argparse
import http.client
import io
import json
import shlex
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser
from PIL import Image

import catamount
from benchmarks.report import read_memory_bytes

BOUNDARY = "catamount-boundary"


@dataclass(frozen=True)
class Request:
    description: str
    model_name: str
    body: bytes
    content_type: str = "application/octet-stream"


@dataclass(frozen=True)
class Response:
    status: int
    body_size: int
    error: str
    seconds: float


def compile_model(path: Path, graph_text: str, **weight_shapes: tuple[int, ...]) -> Path:
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph_text}')
    generator = np.random.default_rng(0)
    for name, shape in weight_shapes.items():
        weights = generator.standard_normal(shape, dtype=np.float32) / 100
        model.graph.initializer.append(numpy_helper.from_array(weights, name))
    onnx.save(model, path.with_suffix(".onnx"))
    catamount.compile(path.with_suffix(".onnx"), preprocess="raw").save(path)
    return path


def compile_models(directory: Path) -> list[Path]:
    """Returns a model with a 2x320x320 output, one of fixed size and one of dynamic size."""
    pooled_graph = """pooled (float[1, 3, {size}] x) => (float[1, 8, 1, 1] y) {{
        features = Conv<pads = [1, 1, 1, 1]>(x, first)
        mean = GlobalAveragePool(features)
        centered = Sub(features, mean)
        activated = Relu(centered)
        scores = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(activated, second)
        y = GlobalAveragePool(scores)
    }}"""
    return [
        compile_model(
            directory / "segmenter.catm",
            "segmenter (float[1, 3, 320, 320] x) => (float[1, 2, 320, 320] y) { y = Conv(x, w) }",
            w=(2, 3, 1, 1),
        ),
        *(
            compile_model(
                directory / f"{name}.catm",
                pooled_graph.format(size=size),
                first=(8, 3, 3, 3),
                second=(8, 8, 3, 3),
            )
            for name, size in (("fixed", "224, 224"), ("dynamic", "height, width"))
        ),
    ]


def encode_jpeg(width: int, height: int, *, progressive: bool = False) -> bytes:
    image = Image.radial_gradient("L").resize((width, height), Image.Resampling.NEAREST)
    file = io.BytesIO()
    image.convert("RGB").save(file, "JPEG", progressive=progressive, subsampling="4:4:4")
    return file.getvalue()


def make_requests() -> list[Request]:
    field = f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="image"\r\n\r\n'.encode()
    form = (field + encode_jpeg(8, 8) + b"\r\n") * 128 + f"--{BOUNDARY}--\r\n".encode()
    form_type = f"multipart/form-data; boundary={BOUNDARY}"
    progressive = encode_jpeg(8000, 8000, progressive=True)
    return [
        Request("128 images, 2x320x320 outputs", "segmenter", form, form_type),
        *[Request("64-megapixel progressive JPEG", "fixed", progressive)] * 2,
        Request("12 megapixels, dynamic size", "dynamic", encode_jpeg(4000, 3000)),
        Request("48 megapixels, dynamic size", "dynamic", encode_jpeg(8000, 6000)),
        Request("640x480 JPEG", "fixed", encode_jpeg(640, 480)),
    ]


def send_request(address: str, request: Request) -> Response:
    start = time.monotonic()
    with closing(http.client.HTTPConnection(address, timeout=600)) as connection:
        path = f"/models/{request.model_name}/predict"
        connection.request("POST", path, request.body, {"Content-Type": request.content_type})
        response = connection.getresponse()
        body = response.read()
    error = "" if response.status == 200 else json.loads(body)["error"]
    return Response(response.status, len(body), error, time.monotonic() - start)


def send_concurrently(address: str, requests: list[Request]) -> list[Response]:
    with ThreadPoolExecutor(len(requests)) as pool:
        return list(pool.map(lambda request: send_request(address, request), requests))


def read_memory_mib(process_id: int, field: str) -> float:
    """Returns a field of the process's status: VmRSS, or VmHWM for its peak."""
    return read_memory_bytes(field, process_id) / 2**20


def main() -> None:
    argument_parser = argparse.ArgumentParser(description=__doc__)
    argument_parser.add_argument("--launcher", help="a command that executes its arguments")
    argument_parser.add_argument("--max-memory", default="1024", metavar="MIB")
    argument_parser.add_argument("--cores", default="4", help="requests that run at once")
    argument_parser.add_argument("--rounds", type=int, default=3)
    options = argument_parser.parse_args()
    requests = make_requests()
    with tempfile.TemporaryDirectory() as directory:
        command = ["catamount", "serve", *map(str, compile_models(Path(directory)))]
        command += ["--port", "0", "--json", "--timeout", "600", "--cores", options.cores]
        if options.launcher:
            command = shlex.split(options.launcher) + command
        else:
            command += ["--max-memory", options.max_memory]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
            try:
                assert server.stdout
                address = json.loads(server.stdout.readline())["url"].removeprefix("http://")
                print(f"idle: {read_memory_mib(server.pid, 'VmRSS'):.0f} MiB resident")
                for round_index in range(options.rounds):
                    responses = send_concurrently(address, requests)
                    time.sleep(1)
                    print(
                        f"\nround {round_index + 1}: "
                        f"peak so far {read_memory_mib(server.pid, 'VmHWM'):.0f} MiB, "
                        f"{read_memory_mib(server.pid, 'VmRSS'):.0f} MiB resident afterwards"
                    )
                    for request, response in zip(requests, responses, strict=True):
                        print(
                            f"  {request.description:32}{response.status} {response.seconds:5.1f} s"
                            f"  {response.error or f'{response.body_size} bytes'}"
                        )
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
