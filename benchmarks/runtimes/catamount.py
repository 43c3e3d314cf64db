"""Catamount with default options: the build on PYTHONPATH, or another one."""

import importlib
import sys
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.job import Job, Runner
from benchmarks.worker import RuntimeConfig

NAME = "catamount"


def make_config(
    precision: str = "f32", artifact: Path | None = None, build: Path | None = None
) -> RuntimeConfig:
    """int8 requires an `artifact` from `quantize_model`. `build` is as for `import_build`."""
    loader = partial(_load_model, precision=precision, build=build)
    return RuntimeConfig(NAME, "default", loader, artifact)


def import_build(build: Path | None) -> Any:
    """Imports the package `catamount` from the directory `build`, or by default from PYTHONPATH."""
    if build:
        sys.path.insert(0, str(build))
    package = importlib.import_module(NAME)
    if build and Path(package.__path__[0]).parent != build:
        raise RuntimeError(f"imported {package.__path__[0]} instead of the build in {build}")
    return package


def quantize_model(
    job: Job, artifact: Path, tolerance: float | None = None, build: Path | None = None
) -> None:
    """Calibrates on the job's images, and saves the int8 model without plans as `artifact`."""
    image_list = artifact.with_suffix(".txt")
    image_list.write_text("".join(f"{image}\n" for image in job.images))
    model = import_build(build).compile(
        job.model,
        preprocess=job.preprocessing.to_catamount_options(),
        precision="int8",
        calibration=image_list,
        tolerance=tolerance,
        target=job.target,
        plans=False,
    )
    model.save(artifact)


def _load_model(job: Job, precision: str, build: Path | None) -> Runner:
    catamount = import_build(build)
    if job.model.suffix == ".catm":
        model = catamount.load(job.model)
    else:
        model = catamount.compile(job.model, precision=precision, target=job.target)
    return lambda x: model.run(x)[0]
