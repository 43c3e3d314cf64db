"""The MXNet half of benchmarks.mxnet_int8. It runs in MXNet's own environment.

pack FILE.rec IMAGE...                       writes a RecordIO file
quantize PREFIX FILE.rec INT8_PREFIX         quantize_model_mkldnn, with ImageNet's mean and std
predict PREFIX INPUTS.npy OUTPUTS.npy
time PREFIX SECONDS                          prints the time of each run on one image
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np
from mxnet.contrib.quantization import quantize_model_mkldnn

INPUT = "input"
IMAGE_SHAPE = (3, 224, 224)


def pack_records(records: str, *images: str) -> None:
    writer = mx.recordio.MXRecordIO(records, "w")
    for index, image in enumerate(images):
        header = mx.recordio.IRHeader(flag=0, label=0, id=index, id2=0)
        writer.write(mx.recordio.pack_records(header, Path(image).read_bytes()))
    writer.close()


def quantize(prefix: str, records: str, int8_prefix: str) -> None:
    mean = {"mean_r": 123.675, "mean_g": 116.28, "mean_b": 103.53}
    std = {"std_r": 58.395, "std_g": 57.12, "std_b": 57.375}
    images = mx.io.ImageRecordIter(
        path_imgrec=records,
        data_name=INPUT,
        data_shape=IMAGE_SHAPE,
        batch_size=10,
        resize=256,
        **mean,
        **std,
    )
    images.provide_label = []  # The model ends in logits, and takes no labels.
    quantized = quantize_model_mkldnn(
        *mx.model.load_checkpoint(prefix, 0),
        data_names=(INPUT,),
        label_names=None,
        calib_mode="naive",
        calib_data=images,
        quantized_dtype="auto",
    )
    mx.model.save_checkpoint(int8_prefix, 0, *quantized)


def _bind_checkpoint(prefix: str) -> Any:
    symbol, weights, aux_states = mx.model.load_checkpoint(prefix, 0)
    weights[INPUT] = mx.nd.random.normal(shape=(1, *IMAGE_SHAPE))
    return symbol.bind(mx.cpu(), weights, aux_states=aux_states, grad_req="null")


def predict(prefix: str, inputs: str, outputs: str) -> None:
    model = _bind_checkpoint(prefix)
    rows = np.load(inputs, mmap_mode="r")
    np.save(outputs, [model.forward(**{INPUT: np.array([x])})[0].asnumpy()[0] for x in rows])


def time_runs(prefix: str, seconds: str) -> None:
    model = _bind_checkpoint(prefix)
    for _ in range(5):
        model.forward()[0].wait_to_read()
    times = []
    end = time.perf_counter() + float(seconds)
    while (start := time.perf_counter()) < end:
        model.forward()[0].wait_to_read()
        times.append(time.perf_counter() - start)
    print(*times)


if __name__ == "__main__":
    subcommands: dict[str, Callable[..., None]] = {
        "pack": pack_records,
        "quantize": quantize,
        "predict": predict,
        "time": time_runs,
    }
    subcommands[sys.argv[1]](*sys.argv[2:])
