"""Runs and caches the converters of the runtimes that do not read ONNX."""

import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.job import Job

# The name under which a converter finds the ONNX file in its working directory.
SOURCE_FILE = "model.onnx"


def convert_model(job: Job, command: Sequence[str], output_files: Sequence[str]) -> list[Path]:
    """Returns the cached `output_files` of `command`, and runs it first if any is missing.

    The command runs in a temporary directory, since converters also write intermediate files.
    """
    cache_files = [replace(job, images=()).get_cache_file(name) for name in output_files]
    if all(file.exists() for file in cache_files):
        return cache_files
    with tempfile.TemporaryDirectory(dir=cache_files[0].parent) as directory:
        Path(directory, SOURCE_FILE).symlink_to(job.model.resolve())
        process = subprocess.run(command, cwd=directory, capture_output=True, check=False)
        outputs = [Path(directory, name) for name in output_files]
        # MNN's converter exits with status 0 even if it fails.
        if process.returncode != 0 or not all(output.exists() for output in outputs):
            log = (process.stdout + process.stderr).decode(errors="replace")
            raise RuntimeError(f"cannot convert {job.model.name}: {log[-400:]}")
        for output, cache_file in zip(outputs, cache_files, strict=True):
            output.replace(cache_file)
    return cache_files
