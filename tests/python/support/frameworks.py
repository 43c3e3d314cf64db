"""Runs a script from tests/python/references in its framework's own environment."""

from pathlib import Path

from benchmarks import frameworks

REFERENCE_DIRECTORY = Path(__file__).parents[1] / "references"


def run(framework, script, *arguments):
    """Returns the script's standard output. Arrays are passed in .npz files."""
    return frameworks.run(framework, REFERENCE_DIRECTORY / script, *arguments)
