"""A `catamount serve` on loopback, at an ephemeral port."""

import http.client
import json
import signal
import subprocess
import tempfile
from contextlib import closing, contextmanager


class Server:
    def __init__(self, process, errors):
        self.process = process
        self._errors = errors
        line = process.stdout.readline()
        assert line, self.log()
        self.url = json.loads(line)["url"]
        self.address = self.url.removeprefix("http://")

    def log(self):
        """Returns the server's standard error so far."""
        self._errors.seek(0)
        return self._errors.read()

    def connect(self):
        return closing(http.client.HTTPConnection(self.address, timeout=60))

    def call(self, path, body=None, **headers):
        """Returns the status and body of a GET, or of a POST if there is a `body`."""
        with self.connect() as connection:
            connection.request("GET" if body is None else "POST", path, body, headers)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def json(self, path, body=None, **headers):
        status, text = self.call(path, body, **headers)
        assert status == 200, text
        return json.loads(text)


@contextmanager
def serve(*arguments):
    """Yields a Server, and asserts that it exits with status 0 on SIGTERM."""
    command = ["catamount", "serve", *map(str, arguments), "--port", "0", "--json"]
    with (
        tempfile.TemporaryFile("a+") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as process,
    ):
        try:
            server = Server(process, errors)
            yield server
            if process.poll() is None:
                process.send_signal(signal.SIGTERM)
            assert process.wait(60) == 0, server.log()
        finally:
            process.kill()
