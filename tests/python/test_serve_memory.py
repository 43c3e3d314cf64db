"""A server stays within its memory limit."""

import time

from benchmarks import serving_memory
from support.command import expect_cli_error
from support.server import serve

LIMIT_MIB = 1024


def test_large_concurrent_requests_stay_within_the_limit_and_free_their_memory(tmp_path):
    requests = serving_memory.make_requests()
    models = serving_memory.compile_models(tmp_path)
    with serve(*models, "--max-memory", LIMIT_MIB, "--cores", 4, "--timeout", 600) as server:

        def read_memory_mib(field):
            return serving_memory.read_memory_mib(server.process.pid, field)

        idle_mib = read_memory_mib("VmRSS")
        responses = serving_memory.send_concurrently(server.address, requests)
        for request, response in zip(requests, responses, strict=True):
            if response.status != 200:
                assert response.status in (413, 503)
                assert "memory budget" in response.error
            if response.status == 503:
                response = serving_memory.send_request(server.address, request)
            is_too_large = request.description.startswith("48 megapixels")
            assert response.status == (413 if is_too_large else 200), request.description
        assert read_memory_mib("VmHWM") < LIMIT_MIB

        # The server frees a response just after the client has read it.
        deadline = time.monotonic() + 60
        while read_memory_mib("VmRSS") > idle_mib + 48:
            assert time.monotonic() < deadline, f"{idle_mib} -> {read_memory_mib('VmRSS')} MiB"
            time.sleep(0.05)
        assert "catamount_memory_used_bytes" in server.call("/metrics")[1]


def test_a_model_that_cannot_fit_is_rejected_at_startup(tmp_path):
    model = serving_memory.compile_model(
        tmp_path / "wide.catm",
        "wide (float[1, 3, 512, 512] x) => (float[1, 64, 512, 512] y) { y = Conv(x, w) }",
        w=(64, 3, 1, 1),
    )
    assert "the model needs at least" in expect_cli_error(
        "serve", model, "--port", 0, "--max-memory", 64
    )
