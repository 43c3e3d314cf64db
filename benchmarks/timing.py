"""Times workers interleaved, so that changes in machine load affect them all equally."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from benchmarks.job import Array, compute_relative_rms_error
from benchmarks.worker import Worker

MAX_F32_ERROR = 1e-4
_MIN_PAIR_COUNT = 16


@dataclass(frozen=True)
class Effort:
    round_count: int
    round_seconds: float
    """The time for which each worker runs in one round."""
    selection_seconds: float
    """The same, in the rounds that select each baseline's best configuration."""
    paired_seconds: float
    """The total time of a paired comparison."""
    image_count: int
    """The number of images over which errors are computed."""


THOROUGH = Effort(9, round_seconds=0.4, selection_seconds=0.15, paired_seconds=20, image_count=64)
QUICK = Effort(3, round_seconds=0.15, selection_seconds=0.04, paired_seconds=4, image_count=16)


@dataclass(frozen=True)
class Result:
    worker: Worker
    seconds: float
    """The median time of a run."""
    error: float
    """The relative RMS error of the outputs."""


@dataclass(frozen=True)
class PairedRatio:
    """The median of per-pair time ratios, and the bounds of its 95% confidence interval."""

    median: float
    lower_bound: float
    upper_bound: float


def time_interleaved(
    workers: Sequence[Worker], expected: Array, round_count: int, round_seconds: float
) -> list[Result]:
    """Times each worker in each round. The order rotates from round to round."""
    times: dict[Worker, list[float]] = {worker: [] for worker in workers}
    for round_index in range(round_count):
        for offset in range(len(workers)):
            worker = workers[(round_index + offset) % len(workers)]
            times[worker] += worker.time_runs(round_seconds)
    return [
        Result(worker, median(samples), compute_relative_rms_error(worker.outputs, expected))
        for worker, samples in times.items()
    ]


def time_paired(numerator: Worker, denominator: Worker, seconds: float) -> PairedRatio:
    """Alternates single runs of two workers on the same inputs, and compares their times."""
    ratios: list[float] = []
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline or len(ratios) < _MIN_PAIR_COUNT:
        input_index = len(ratios) // 2  # Each input is timed in both orders.
        order = (numerator, denominator) if len(ratios) % 2 else (denominator, numerator)
        times = {worker: worker.time_run(input_index) for worker in order}
        ratios.append(times[numerator] / times[denominator])
    return summarize_ratios(ratios)


def summarize_ratios(ratios: Sequence[float]) -> PairedRatio:
    """Takes the interval from order statistics, which assumes no distribution of the ratios."""
    ordered = sorted(ratios)
    # The number of samples below the true median is binomial, with a deviation of sqrt(n) / 2.
    index = max(0, math.floor((len(ordered) - 1.96 * math.sqrt(len(ordered))) / 2) - 1)
    return PairedRatio(median(ordered), ordered[index], ordered[-1 - index])


def select_best(results: Sequence[Result], max_error: float = math.inf) -> Result:
    """Returns the most accurate result within 10% of the fastest; of equally accurate, the fastest.

    Results with an error above `max_error` are ignored, unless all have one.
    """
    eligible = [result for result in results if result.error <= max_error] or results
    min_seconds = min(result.seconds for result in eligible)
    candidates = [result for result in eligible if result.seconds <= 1.1 * min_seconds]
    error_limit = max(1.02 * min(result.error for result in candidates), MAX_F32_ERROR)
    return min(candidates, key=lambda result: (not result.error <= error_limit, result.seconds))
