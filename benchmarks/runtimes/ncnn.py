"""ncnn's CPU back end, in f32, with models converted by pnnx."""

import sysconfig
from pathlib import Path

import numpy as np

from benchmarks.job import Array, Job, Runner
from benchmarks.runtimes.conversion import SOURCE_FILE, convert_model
from benchmarks.worker import RuntimeConfig

NAME = "ncnn"


def list_configs(job: Job, _precision: str) -> list[RuntimeConfig]:
    if job.avx2_only:
        return []  # It cannot be restricted to an instruction set.
    loaders = {"one sample at a time": _load_model_per_sample}
    if job.shape[0] > 1:
        loaders["whole batch"] = _load_model
    return [RuntimeConfig(NAME, name, loader) for name, loader in loaders.items()]


def _load_model(job: Job) -> Runner:
    import ncnn

    pnnx = Path(sysconfig.get_path("scripts"), "pnnx")
    shape = ",".join(map(str, (1, *job.shape[1:])))
    command = [str(pnnx), SOURCE_FILE, f"inputshape=[{shape}]", "fp16=0"]
    graph, weights = convert_model(job, command, ["model.ncnn.param", "model.ncnn.bin"])

    net = ncnn.Net()
    net.opt.num_threads = len(job.cores)
    # These are on by default, and round weights or activations to 16 bits.
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    if net.load_param(str(graph)) != 0 or net.load_model(str(weights)) != 0:
        raise RuntimeError(f"cannot load {graph.name}")
    input_name, output_name = net.input_names()[0], net.output_names()[0]

    def run(x: Array) -> Array:
        with net.create_extractor() as extractor:
            # The clone has the channel alignment that ncnn's kernels expect.
            extractor.input(input_name, ncnn.Mat(x, batch_index=0).clone())
            status, output = extractor.extract(output_name)
            if status != 0:
                raise RuntimeError(f"inference failed with status {status}")
            return np.array(output.numpy(batch_index=0))

    return run


def _load_model_per_sample(job: Job) -> Runner:
    run = _load_model(job)
    return lambda x: np.concatenate([run(sample) for sample in x[:, None]])
