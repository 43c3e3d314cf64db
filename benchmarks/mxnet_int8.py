"""Quantizes ResNet-50 with MXNet from a RecordIO file, and runs it on Catamount and on MXNet.

Catamount's top-1 class should agree with MXNet's int8 at least as often as MXNet's f32 does.
"""

import argparse
import os
import tempfile
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np

from benchmarks import frameworks, mxnet_resnet
from benchmarks.formats import NETWORK, get_weights_file
from benchmarks.images import add_image_directory_option, find_images
from benchmarks.job import Array, Job, Runner, compute_relative_rms_error
from benchmarks.model_set import ModelSet, add_model_directory_option
from benchmarks.networks import INPUT
from benchmarks.report import Table, print_environment
from benchmarks.worker import RuntimeConfig, Worker

ENGINES = ("ThreadedEnginePerDevice", "NaiveEngine")  # MXNet's default, and its synchronous one.
ROUND_COUNT = 3
ROUND_SECONDS = 1.0

run_mxnet = partial(frameworks.run, "mxnet", Path(__file__).with_name("mxnet_baseline.py"))


def _load_model(job: Job) -> Runner:
    import catamount

    model = catamount.compile(job.model, shapes={INPUT: job.shape}, target="cascadelake")
    return lambda x: model.run(x)[0]


CATAMOUNT_CONFIG = RuntimeConfig("catamount", "cascadelake", _load_model)


def report_agreement(job: Job, f32_prefix: Path) -> None:
    inputs, outputs = f32_prefix.with_name("inputs.npy"), f32_prefix.with_name("outputs.npy")
    np.save(inputs, np.concatenate(list(job.iterate_batches())))

    def predict_with_mxnet(prefix: Path) -> Array:
        run_mxnet("predict", prefix, inputs, outputs)
        return np.asarray(np.load(outputs))

    expected = predict_with_mxnet(job.model)
    table = Table(
        f"Against MXNet's int8, on {len(job.images)} images",
        {"Model": 14, "Same top-1": 0, "Relative RMS error": 0},
    )
    for name, scores in (
        ("MXNet f32", predict_with_mxnet(f32_prefix)),
        ("Catamount int8", CATAMOUNT_CONFIG.compute_outputs(job)),
    ):
        agreement = np.mean(scores.argmax(1) == expected.argmax(1))
        error = compute_relative_rms_error(scores, expected)
        table.add_row((name, f"{agreement:.2%}", f"{error:.1e}"))


def time_runtimes(job: Job) -> tuple[float, float]:
    """Returns the median seconds of Catamount and of MXNet's faster engine, timed interleaved."""
    catamount_times: list[float] = []
    mxnet_times: dict[str, list[float]] = {engine: [] for engine in ENGINES}
    original_affinity = os.sched_getaffinity(0)
    os.sched_setaffinity(0, job.cores)
    with closing(Worker(CATAMOUNT_CONFIG, job)) as worker:
        for engine in ENGINES * ROUND_COUNT:
            catamount_times += worker.time_runs(ROUND_SECONDS / len(ENGINES))
            thread_count = str(len(job.cores))
            with patch.dict(os.environ, MXNET_ENGINE_TYPE=engine, OMP_NUM_THREADS=thread_count):
                stdout = run_mxnet("time", job.model, ROUND_SECONDS)
            mxnet_times[engine] += map(float, stdout.split())
    os.sched_setaffinity(0, original_affinity)
    return median(catamount_times), min(map(median, mxnet_times.values()))


def report_speed(job: Job) -> None:
    table = Table("One image", {"Cores": 0, "Catamount ms": 0, "MXNet ms": 0, "Speed-up": 0})
    for cores in dict.fromkeys((job.cores[:1], job.cores)):
        own, baseline = time_runtimes(replace(job, cores=cores, images=job.images[:1]))
        times = f"{own * 1e3:.2f}", f"{baseline * 1e3:.2f}"
        table.add_row((str(len(cores)), *times, f"{baseline / own:.2f}x"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_model_directory_option(parser)
    add_image_directory_option(parser)
    args = parser.parse_args()
    weights_file = get_weights_file(ModelSet(args.model_directory))
    images = find_images(args.image_directory)
    print_environment()
    with tempfile.TemporaryDirectory() as directory:
        f32_prefix = mxnet_resnet.write_model(weights_file, Path(directory))
        int8_prefix, records = Path(directory, "int8"), Path(directory, "calibration.rec")
        run_mxnet("pack", records, *images.calibration)
        run_mxnet("quantize", f32_prefix, records, int8_prefix)
        cores = tuple(sorted(os.sched_getaffinity(0)))
        job = Job(int8_prefix, NETWORK.get_input_shape(), cores, images.evaluation)
        report_agreement(job, f32_prefix)
        report_speed(job)


if __name__ == "__main__":
    main()
