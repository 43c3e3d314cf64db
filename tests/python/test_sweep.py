"""A seeded sample of the sweep; `make sweep` runs all of it."""

import random

import numpy as np
import pytest

from benchmarks.sweep.cache import get_exported_model
from benchmarks.sweep.check import RecordedRun, check_model
from benchmarks.sweep.networks import NETWORKS
from support import graphs

FROM_TIMM = [name for name in NETWORKS if name.startswith("timm/")]
SAMPLE = [*random.Random(0).sample(FROM_TIMM, 6), "detection/fasterrcnn_mobilenet_v3_large_fpn"]


@pytest.mark.sweep
@pytest.mark.parametrize("name", SAMPLE)
def test_a_network_matches_its_framework(tmp_path, name):
    assert check_model(get_exported_model(NETWORKS[name], tmp_path)).failure == ""


@pytest.mark.parametrize(("factor", "failure"), [(1, ""), (1.001, "the outputs differ")])
def test_the_check_detects_wrong_outputs(tmp_path, factor, failure):
    text = "g (float[n, 3, 4, 4] x) => (float[n, 3, 4, 4] y) { y = Neg(x) }"
    path = graphs.write_model(tmp_path / "model.onnx", text)
    for run in range(2):
        x = graphs.make_noise(run + 1, 3, 4, 4)
        np.savez(path.with_suffix(f".{run}.npz"), **{"in x": x, "out y": -x * factor})
    assert check_model(path).failure == failure


def test_nan_and_unequal_integers_never_match():
    floats, integers = np.float32([1, np.nan]), np.int64([1, 2])
    assert not RecordedRun({}, {"y": floats}).compute_error({"y": floats}) <= 1
    assert not RecordedRun({}, {"y": integers}).compute_error({"y": integers + 1}) <= 1
