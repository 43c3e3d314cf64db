"""Times the model set on Catamount and on baseline runtimes, in each precision.

The baselines are ONNX Runtime and OpenVINO, and in f32 also MNN and ncnn. Each runs in its best
configuration: the most accurate within 10% of its fastest. All runtimes are then timed on the same
cores in interleaved rounds, with a different real image in each consecutive run.

The speed-up is the best baseline's median time divided by Catamount's. In f32 it is valid if both
relative RMS errors are at most 1e-4, and otherwise if Catamount's is at most 1.1 times the
baseline's. The exit status is 1 if any speed-up is invalid.

--other-build adds a second Catamount build. The two builds alternate run by run on the same images.
The paired ratio is the median of the other build's time divided by this build's, with its 95%
confidence interval, so a ratio above 1 means that this build is faster.
"""

import argparse
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from benchmarks.baselines import BASELINES, filter_baselines
from benchmarks.comparison import BuildComparison, Comparison, Measurement
from benchmarks.images import add_image_directory_option, find_images
from benchmarks.job import PRECISIONS, compute_relative_rms_error
from benchmarks.model_set import ModelSet, add_model_directory_option
from benchmarks.networks import EXTRA_NETWORKS, NETWORKS, SEEDED
from benchmarks.report import Table, print_environment
from benchmarks.runtimes import catamount
from benchmarks.timing import MAX_F32_ERROR, QUICK, THOROUGH, Result

_RESULT_WIDTH = 17


@dataclass(frozen=True)
class Mode:
    batch_size: int
    uses_all_cores: bool


MODES = {
    "one-core": Mode(batch_size=1, uses_all_cores=False),
    "all-cores": Mode(batch_size=1, uses_all_cores=True),
    "throughput": Mode(batch_size=16, uses_all_cores=True),
}


def format_result(result: Result, batch_size: int) -> str:
    value = result.seconds * 1e3 if batch_size == 1 else batch_size / result.seconds
    return f"{value:7.{2 if batch_size == 1 else 1}f} ({result.error:.1e})"


def compute_speed_up(
    measurement: Measurement, precision: str
) -> tuple[float | None, dict[str, str]]:
    """Returns the speed-up over the best baseline (None if invalid), and its table cells."""
    own, baseline = measurement.catamount, measurement.best_baseline
    if baseline is None:
        return None, {"best baseline": "invalid: no baseline ran"}
    speed_up = baseline.seconds / own.seconds
    max_error = MAX_F32_ERROR if precision == "f32" else 1.1 * baseline.error
    if own.error <= max_error and baseline.error <= max_error:
        config = baseline.worker.config
        description = f"{config.runtime}, {config.name}"
        return speed_up, {"speed-up": f"{speed_up:.2f}x", "best baseline": description}
    reason = f"invalid: an error exceeds {max_error:.1e}"
    return None, {"speed-up": f"({speed_up:.2f}x)", "best baseline": reason}


def format_build_cells(own: Result, builds: BuildComparison, batch_size: int) -> dict[str, str]:
    outputs, other_outputs = own.worker.outputs, builds.other_build.worker.outputs
    is_identical = outputs.tobytes() == other_outputs.tobytes()
    difference = f"{compute_relative_rms_error(outputs, other_outputs):.1e}"
    ratio = builds.ratio
    return {
        "other build": format_result(builds.other_build, batch_size),
        "paired ratio": f"{ratio.median:.3f} ({ratio.lower_bound:.3f}-{ratio.upper_bound:.3f})",
        "output difference": "bit-identical" if is_identical else difference,
    }


def report_speed(
    comparison: Comparison, precision: str, mode: Mode, names: Sequence[str]
) -> dict[str, float]:
    """Prints the table for one precision and mode. Returns the valid speed-ups by network."""
    available_cores = sorted(os.sched_getaffinity(0))
    cores = tuple(available_cores if mode.uses_all_cores else available_cores[-1:])
    baselines = filter_baselines(comparison.baselines, precision)
    columns = {"model": 18, "weights": 7, catamount.NAME: _RESULT_WIDTH}
    if comparison.other_build:
        columns |= {"other build": _RESULT_WIDTH, "paired ratio": 19, "output difference": 0}
    if baselines:
        columns |= dict.fromkeys(baselines, _RESULT_WIDTH) | {"speed-up": 0, "best baseline": 56}
    table = Table(
        f"{precision}, batch {mode.batch_size}, {len(cores)} core{'s' * (len(cores) > 1)}: "
        f"{'ms' if mode.batch_size == 1 else 'images/s'} (relative RMS error)",
        columns,
    )

    speed_ups, paired_ratios = {}, []
    for name in names:
        measurement = comparison.measure_network(name, precision, mode.batch_size, cores)
        speed_up, cells = compute_speed_up(measurement, precision)
        if speed_up is not None:
            speed_ups[name] = speed_up
        for result in measurement.catamount, *measurement.baselines:
            cells[result.worker.config.runtime] = format_result(result, mode.batch_size)
        if measurement.builds:
            cells |= format_build_cells(measurement.catamount, measurement.builds, mode.batch_size)
            paired_ratios.append(measurement.builds.ratio.median)
        weights = SEEDED if comparison.models.is_seeded(name) else "trained"
        cells |= {"model": name, "weights": weights}
        table.add_row(cells.get(column, "") for column in columns)

    is_complete = len(speed_ups) == len(names)
    means = {
        "model": "geometric mean",
        "speed-up": f"{geometric_mean(speed_ups.values()):.2f}x" if is_complete else "none",
        "paired ratio": f"{geometric_mean(paired_ratios):.3f}" if paired_ratios else "",
    }
    table.add_row(means.get(column, "") for column in columns)
    return speed_ups


def parse_build_directory(text: str) -> Path:
    directory = Path(text).resolve()
    if not any(directory.glob("catamount/_core*.so")):
        raise argparse.ArgumentTypeError(f"{text} does not contain a built package `catamount`")
    return directory


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--models", nargs="+", choices=NETWORKS | EXTRA_NETWORKS, default=list(NETWORKS)
    )
    parser.add_argument(
        "--wide",
        dest="models",
        action="store_const",
        const=list(EXTRA_NETWORKS),
        help="time the networks outside the model set instead",
    )
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))
    parser.add_argument(
        "--baselines",
        nargs="*",
        choices=BASELINES,
        default=BASELINES,
        help="the runtimes to compare with (default: all); none if the list is empty",
    )
    parser.add_argument(
        "--other-build",
        type=parse_build_directory,
        metavar="DIRECTORY",
        help="also time the package `catamount` in this directory, such as OTHER/build/dev/python",
    )
    parser.add_argument("--quick", action="store_true", help="fewer rounds and images")
    parser.add_argument(
        "--avx2",
        action="store_true",
        help="restrict Catamount and OpenVINO to AVX2 and skip the other baselines; not for half",
    )
    parser.add_argument("--plot", type=Path, help="also plot the speed-ups in this SVG file")
    add_model_directory_option(parser)
    add_image_directory_option(parser)
    parser.add_argument(
        "--artifacts", type=Path, help="a directory that caches Catamount's int8 models across runs"
    )
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    print_environment()
    with tempfile.TemporaryDirectory() as temporary_directory:
        artifact_directory = args.artifacts or Path(temporary_directory)
        artifact_directory.mkdir(parents=True, exist_ok=True)
        comparison = Comparison(
            ModelSet(args.model_directory),
            find_images(args.image_directory),
            QUICK if args.quick else THOROUGH,
            artifact_directory,
            args.avx2,
            args.baselines,
            args.other_build,
        )
        speed_ups = {
            mode: {
                precision: report_speed(comparison, precision, MODES[mode], args.models)
                for precision in args.precisions
            }
            for mode in args.modes
        }
    if args.plot:
        from benchmarks import plot  # Only this needs Matplotlib.

        plot.plot_speed_ups(speed_ups, args.models, args.plot)
    for by_precision in speed_ups.values():
        for precision, valid in by_precision.items():
            if filter_baselines(args.baselines, precision) and len(valid) < len(args.models):
                raise SystemExit(1)


if __name__ == "__main__":
    main()
