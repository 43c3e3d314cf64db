"""The logic of `make bench` that does not depend on timing."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks.job import Job
from benchmarks.networks import ALL_NETWORKS
from benchmarks.timing import MAX_F32_ERROR, PairedRatio, Result, select_best, summarize_ratios


@pytest.mark.parametrize("batch_size", [1, 3, 16])
def test_consecutive_timed_runs_have_different_images(in_sample_directory, batch_size):
    images = tuple(sorted(Path("photos").iterdir()))
    job = Job(Path("unused.onnx"), (batch_size, 3, 16, 16), (0,), images)
    inputs = job.make_timing_inputs()
    assert len({x.tobytes() for x in inputs}) == len(images)
    assert all(x.shape == job.shape and x.flags.c_contiguous for x in inputs)
    np.testing.assert_array_equal(inputs[0], job.make_input())


def test_the_confidence_interval_of_the_median_uses_order_statistics():
    # For 100 samples, the binomial distribution gives the 40th and the 61st smallest.
    assert summarize_ratios(range(100, 0, -1)) == PairedRatio(50.5, 40, 61)


def test_the_best_baseline_is_the_most_accurate_within_ten_percent_of_the_fastest():
    results = [Result("fastest", 1, 0.2), Result("best", 1.09, 0.1), Result("slow", 1.2, 0.01)]
    assert select_best(results).worker == "best"


@pytest.mark.parametrize("error", [1e-3, np.nan])
def test_an_inaccurate_f32_baseline_is_not_selected(error):
    results = [Result("wrong", 1, error), Result("correct", 2, 1e-6)]
    assert select_best(results, MAX_F32_ERROR).worker == "correct"


@pytest.mark.full
@pytest.mark.parametrize("name", ["googlenet", "regnety_800mf"])
def test_seeded_weights_leave_about_half_of_the_relu_outputs_zero(name):
    import torch

    from benchmarks.export import build_module
    from examples.demo import get_cat_image

    zero_fractions = []

    class RecordZeroFractions(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            if function is torch.nn.functional.relu and result.numel() > 1000:
                zero_fractions.append(float((result == 0).float().mean()))
            return result

    network = ALL_NETWORKS[name]
    module, _ = build_module(network, download=False)
    x = network.preprocessing.load_image(get_cat_image(), network.input_size)
    with torch.no_grad(), RecordZeroFractions():
        module(torch.from_numpy(x[None]))
    assert len(zero_fractions) > 40
    assert zero_fractions == pytest.approx([0.5] * len(zero_fractions), abs=0.15)
