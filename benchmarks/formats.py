"""Writes the trained ResNet-50 in each model format, and times it against the ONNX file.

Each format should give the same top five classes, in a time within 5% of the ONNX file's.
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import caffe_resnet, frameworks, mxnet_resnet
from benchmarks.images import add_image_directory_option, find_images
from benchmarks.job import Array, Job, Runner
from benchmarks.model_set import ModelSet, add_model_directory_option
from benchmarks.networks import INPUT, NETWORKS
from benchmarks.report import Table, print_environment
from benchmarks.timing import QUICK, THOROUGH, time_interleaved
from benchmarks.worker import RuntimeConfig, Worker

NETWORK = NETWORKS["resnet50"]


@dataclass(frozen=True)
class Format:
    write: Callable[[Path, Path], Path]
    """Takes an .npz file of timm's state dict and an empty directory. Returns the model's path."""
    channels_last: bool = False


def write_saved_model(weights_file: Path, directory: Path) -> Path:
    frameworks.run("tensorflow", "-m", "benchmarks.keras_resnet", weights_file, directory)
    return directory


FORMATS = {
    "Caffe": Format(caffe_resnet.write_model),
    "MXNet": Format(mxnet_resnet.write_model),
    "TensorFlow": Format(write_saved_model, channels_last=True),
}


def get_weights_file(models: ModelSet) -> Path:
    """Returns an .npz file with the weights that the ONNX file was exported with."""
    path = models.get_cache_path(NETWORK.name, "state.npz")
    if not path.exists():
        from benchmarks import export  # Importing PyTorch takes seconds.

        module, _ = export.build_module(NETWORK, download=not models.is_seeded(NETWORK.name))
        np.savez(path, **{name: array.numpy() for name, array in module.state_dict().items()})
    return path


def _load_model(job: Job, channels_last: bool = False) -> Runner:
    import catamount

    order = (0, 2, 3, 1) if channels_last else (0, 1, 2, 3)
    model = catamount.compile(job.model, shapes={INPUT: [job.shape[axis] for axis in order]})
    # The last input and its transpose. The job has one image, so no timed run transposes.
    cached: list[Array] = []

    def run(x: Array) -> Array:
        if not cached or cached[0] is not x:
            cached[:] = x, np.ascontiguousarray(x.transpose(order))
        return model.run(cached[1])[0]

    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=list(FORMATS))
    parser.add_argument("--quick", action="store_true", help="fewer and shorter rounds")
    add_model_directory_option(parser)
    add_image_directory_option(parser)
    args = parser.parse_args()
    models = ModelSet(args.model_directory)
    effort = QUICK if args.quick else THOROUGH
    images = find_images(args.image_directory)
    kittens = (file for file in images.originals if file.name == "kitten_small.jpg")
    image = next(kittens, images.evaluation[0])
    source = models.get_onnx_file(NETWORK.name, "script")
    cores = tuple(os.sched_getaffinity(0))
    job = Job(source, NETWORK.get_input_shape(), cores, (image,), NETWORK.preprocessing)

    print_environment()
    with ExitStack() as stack:
        configs = [RuntimeConfig("catamount", "ONNX", _load_model)]
        for name in args.formats:
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            model = FORMATS[name].write(get_weights_file(models), directory)
            loader = partial(_load_model, channels_last=FORMATS[name].channels_last)
            configs.append(RuntimeConfig("catamount", name, loader, model))
        workers = [stack.enter_context(closing(Worker(config, job))) for config in configs]
        expected = workers[0].outputs
        results = time_interleaved(workers, expected, effort.round_count, effort.round_seconds)

    weight_source = models.get_weight_source(NETWORK.name)
    table = Table(
        f"ResNet-50 ({weight_source}) on {len(cores)} cores, for {image.name}",
        {"Format": 10, "ms": 6, "Relative to ONNX": 0, "Error": 7, "Top five": 25},
    )
    for result in results:
        table.add_row(
            (
                result.worker.config.name,
                f"{result.seconds * 1e3:.2f}",
                f"{result.seconds / results[0].seconds:.1%}",
                f"{result.error:.1e}",
                str(np.argsort(-result.worker.outputs[0])[:5].tolist()),
            )
        )


if __name__ == "__main__":
    main()
