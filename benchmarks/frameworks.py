"""Runs Python in the virtual environment that `make` creates for a framework."""

import subprocess
from pathlib import Path

ENVIRONMENTS = Path(__file__).parents[1] / "build" / "frameworks"


def run(framework: str, *arguments: object) -> str:
    """Runs the interpreter of `framework` with `arguments`, and returns its standard output."""
    command = [ENVIRONMENTS / framework / "bin" / "python", "-E", *arguments]
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise RuntimeError(f"{framework} failed:\n{result.stderr[-4000:]}")
    return result.stdout
