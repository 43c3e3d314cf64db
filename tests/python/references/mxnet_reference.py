"""Computes reference results with MXNet. Each model is the prefix of a checkpoint of epoch 0.

run PREFIX...                    PREFIX.inputs.npz to PREFIX.outputs.npz, or to PREFIX.error
seed SYMBOL PREFIX SHAPE         writes a checkpoint with seeded weights for a symbol file
quantize PREFIX TARGET OPTIONS   calibrated on PREFIX.inputs.npz; the options are JSON
"""

import json
import re
import shutil
import sys
import zlib
from pathlib import Path

import mxnet as mx
import numpy as np
from mxnet.contrib import quantization


def load_inputs(prefix):
    return {k: mx.nd.array(x, dtype=x.dtype) for k, x in np.load(f"{prefix}.inputs.npz").items()}


def compute_outputs(prefix):
    symbol, weights, statistics = mx.model.load_checkpoint(prefix, 0)
    arrays = {**weights, **statistics, **load_inputs(prefix)}
    names = symbol.list_arguments()
    if labels := [name for name in names if name not in arrays]:
        shapes = symbol.infer_shape(**{k: arrays[k].shape for k in names if k in arrays})[0]
        arrays |= {name: mx.nd.zeros(shapes[names.index(name)]) for name in labels}
    model = symbol.bind(mx.cpu(), arrays, aux_states=arrays, grad_req="null")
    return [output.asnumpy() for output in model.forward()]


def run(*prefixes):
    for prefix in prefixes:
        try:
            np.savez(f"{prefix}.outputs.npz", *compute_outputs(prefix))
        except mx.MXNetError as error:
            Path(f"{prefix}.error").write_text(str(error))


def make_exact_weights(shape, random):
    """Returns weights for which MXNet's int8 GEMM is exact on every CPU.

    Without VNNI, oneDNN adds pairs of products in 16 bits, and halves the weights of a layer that
    reads int8. So the quantized values are small and even, except one per row that sets the range.
    """
    values = 2 * np.round(random.normal(0, 12, shape).clip(-31, 31))
    values[:, 1:2] = values.reshape(len(values), -1)[:, 1:2] = 0
    values.reshape(len(values), -1)[:, 0] = -127.5
    return values * np.sqrt(2 * len(values) / np.sum(values**2))


def make_seeded_array(name, shape):
    layer = re.sub("_(gamma|moving_var|running_var)$", "", name)
    random = np.random.default_rng(zlib.crc32(layer[4:].encode()))
    if name.endswith("gamma"):
        return random.uniform(1, 2, shape)
    if name.endswith("_var"):  # It cancels gamma, so that folded weights stay even.
        return (random.uniform(1, 2, shape) / 0.8) ** 2
    if len(shape) > 1 and name.endswith("weight"):
        return make_exact_weights(shape, random)
    if "anchor" in name or "scale" in name or "std" in name:
        return random.uniform(1, 20, shape)
    return random.normal(0, 0.1, shape)


def seed(symbol_file, prefix, shape):
    symbol = mx.sym.load(symbol_file)
    arguments, _, statistics = symbol.infer_shape(data=tuple(json.loads(shape)))
    keys = [f"arg:{name}" for name in symbol.list_arguments()]
    keys += [f"aux:{name}" for name in symbol.list_auxiliary_states()]
    arrays = {
        key: mx.nd.array(make_seeded_array(key, shape))
        for key, shape in zip(keys, arguments + statistics, strict=True)
        if key != "arg:data" and not key.endswith("label")
    }
    mx.nd.save(f"{prefix}-0000.params", arrays)
    shutil.copyfile(symbol_file, f"{prefix}-symbol.json")


def quantize(prefix, target, options):
    options = json.loads(options)
    symbol, weights, statistics = mx.model.load_checkpoint(prefix, 0)
    method = options.pop("method")
    if method == "fuse":
        return mx.model.save_checkpoint(
            target, 0, symbol.get_backend_symbol("MKLDNN"), weights, statistics
        )
    data = load_inputs(prefix)["data"]
    batches = mx.io.NDArrayIter(data, batch_size=len(data))
    quantized = getattr(quantization, method)(
        symbol, weights, statistics, label_names=None, calib_data=batches, **options
    )
    return mx.model.save_checkpoint(target, 0, *quantized)


if __name__ == "__main__":
    {"run": run, "seed": seed, "quantize": quantize}[sys.argv[1]](*sys.argv[2:])
