"""Builds MXNet models, and runs them in Catamount and in MXNet."""

from functools import partial
from pathlib import Path

import numpy as np

import catamount
from benchmarks.mxnet_files import Checkpoint
from support import frameworks

run_reference = partial(frameworks.run, "mxnet", "mxnet_reference.py")


def make_random_array(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, dtype=np.float32)


def write_single_layer_model(prefix, op, x, *weights, results=1, **attributes):
    """Saves a model with one layer, named "layer", that reads the input "data" and `weights`."""
    net = Checkpoint()
    data = net.add_input(dtype=x.dtype.name)
    operands = [net.add_weight(f"w{i}", array) for i, array in enumerate(weights)]
    node, _ = net.add_node(op, "layer", data, *operands, **attributes)
    return net.save(prefix, *((node, i) for i in range(results)))


def compile_for_inputs(prefix, inputs, **options):
    return catamount.compile(prefix, shapes={k: x.shape for k, x in inputs.items()}, **options)


def run(prefix, x, **options):
    return compile_for_inputs(prefix, {"data": x}, **options).run(x)


def get_layers(model):
    return [layer for segment in model.describe().segments for layer in segment.layers]


def save_inputs(prefix, inputs):
    np.savez(f"{prefix}.inputs.npz", **inputs)


def load_reference_outputs(prefix):
    """Returns the outputs that the reference script wrote for `prefix`."""
    error_path = Path(f"{prefix}.error")
    assert not error_path.exists(), error_path.read_text()
    return list(np.load(f"{prefix}.outputs.npz").values())


def run_in_mxnet(prefix, inputs):
    save_inputs(prefix, inputs)
    run_reference("run", prefix)
    return load_reference_outputs(prefix)
