"""Runs the `catamount` CLI and Python scripts in subprocesses."""

import json
import subprocess
import sys
import textwrap


def run_process(*arguments):
    return subprocess.run(
        list(map(str, arguments)), capture_output=True, errors="replace", timeout=120, check=False
    )


def check_output(*arguments):
    result = run_process(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def run_cli(*arguments):
    """Runs the CLI, asserts that it succeeds, and returns its standard output."""
    return check_output("catamount", *arguments)


def run_cli_json(*arguments):
    return json.loads(run_cli(*arguments, "--json"))


def expect_cli_error(*arguments, status=1):
    """Runs the CLI, asserts that it exits with `status`, and returns its one-line error message."""
    result = run_process("catamount", *arguments)
    assert result.returncode == status, result.stderr
    assert result.stderr.startswith("catamount: ")
    assert result.stderr.count("\n") == 1, result.stderr
    return result.stderr


def run_python(script, *arguments):
    """Runs `script` in a new interpreter, and returns its standard output."""
    return check_output(sys.executable, "-c", textwrap.dedent(script), *arguments)
