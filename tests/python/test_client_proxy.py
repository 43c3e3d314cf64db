"""The CLI's client never sends a request for loopback through a proxy."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from support.command import expect_cli_error, run_cli_json
from support.server import serve


@pytest.fixture
def proxied_urls(monkeypatch):
    """Starts a mock proxy that forwards nothing, and returns the URLs that it is asked for."""
    urls = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            urls.append(self.path)
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_error(502)

    with HTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,)).start()
        for name in ("http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.server_port}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("CATAMOUNT_TOKEN", "test-token")
        yield urls
        proxy.shutdown()


def test_loopback_bypasses_the_proxy(proxied_urls, artifact, image_path):
    with serve(artifact, "--cores", 1) as server:
        for host in ("127.0.0.1", "localhost", "127.1", "0.0.0.0"):
            url = server.url.replace("127.0.0.1", host)
            assert run_cli_json("run", url, image_path) == run_cli_json("run", artifact, image_path)
        run_cli_json("bench", server.url, "--image", image_path, "--seconds", 0.05)
    assert proxied_urls == []


def test_other_hosts_still_use_the_proxy(proxied_urls, image_path):
    assert "502" in expect_cli_error("run", "http://server.invalid", image_path)
    assert proxied_urls == ["http://server.invalid/predict?top=5"]
