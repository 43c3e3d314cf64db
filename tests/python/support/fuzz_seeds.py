"""Seeds for the fuzzer, in the formats that tests/fuzz describes.

As a pytest plugin it saves every small model that a test compiles, so each operator test and each
regression test seeds the fuzzer: `pytest -p support.fuzz_seeds --fuzz-seeds DIRECTORY`.
"""

import contextlib
import functools
import hashlib
import io
import json
import struct
from pathlib import Path

import numpy as np

import catamount
from support import tensorflow_files
from support.codec_samples import encode_codec_samples

SEPARATOR = b"\n--part--\n"
MAX_SEED_BYTES = 16_000
PAGE_BYTES = 4096


def write_seed(directory, target, *parts):
    seed = SEPARATOR.join(part.encode() if isinstance(part, str) else part for part in parts)
    if len(seed) <= MAX_SEED_BYTES:
        (directory / target).mkdir(parents=True, exist_ok=True)
        (directory / target / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


def _read_files(*paths):
    return [path.read_bytes() if path.is_file() else b"" for path in paths]


def _format_options(shapes=None, inputs=None, outputs=None, **_):
    lines = [f"shape {name} {' '.join(map(str, shape))}" for name, shape in (shapes or {}).items()]
    for kind, names in (("input", inputs), ("output", outputs)):
        lines += [f"{kind} {name}" for name in ([names] if isinstance(names, str) else names or [])]
    return "\n".join(lines)


def _find_model_files(path):
    """Returns the fuzz target for the model at `path`, and the model's files."""
    if path.suffix == ".onnx":
        return "onnx", [path]
    if path.suffix == ".prototxt":
        return "caffe", [path, path.with_suffix(".caffemodel")]
    if path.suffix == ".pb":
        return "tensorflow", [path]
    if path.is_dir():
        variables = path / "variables"
        shards = sorted(variables.glob("*.data-*"))
        return "tensorflow", [path / "saved_model.pb", variables / "variables.index", *shards]
    return "mxnet", [Path(f"{path}-symbol.json"), Path(f"{path}-0000.params")]


def _write_model_seeds(directory, path, options):
    target, files = _find_model_files(path)
    if not 0 < sum(file.stat().st_size for file in files if file.is_file()) <= MAX_SEED_BYTES:
        return
    parts = _read_files(*files)
    write_seed(directory, target, _format_options(**options), *parts)
    if target == "mxnet" and len(parts[1]) < 1000:
        write_seed(directory, "params", parts[1])


def _write_artifact_seeds(directory, model):
    if model.describe().weight_bytes > MAX_SEED_BYTES:
        return
    model.save(directory / "seed.catm")
    file = (directory / "seed.catm").read_bytes()
    end = 32 + struct.unpack_from("<I", file, 12)[0]
    write_seed(directory, "artifact", file[32:end], file[-(-end // PAGE_BYTES) * PAGE_BYTES :])
    if model.describe().labels:
        write_seed(directory, "artifact", file)


def _write_image_seeds(directory):
    for image in encode_codec_samples().values():
        write_seed(directory, "image", image)


def _write_request_seeds(directory):
    add = functools.partial(write_seed, directory, "server")
    for path in ("", "status", "metrics", "v2", "v2/health/ready", "v2/models/m/versions/1/ready"):
        add(f"GET /{path}\nauthorization Bearer x")
    add("POST /v2/repository/index\norigin http://a\nhost a", '{"ready": true}')
    for action in ("load", "unload"):
        add(f"POST /v2/repository/models/stored/{action}", '{"parameters": {}}')
    samples = encode_codec_samples()
    for name in ("jpeg", "png palette", "webp"):
        add("POST /predict\n?top 2\n?timeout 9.5\ncontent-encoding identity", "", samples[name])
    field = '--b\r\nContent-Disposition: form-data; name="image"; filename="a\\".png"\r\n\r\n'
    rest = samples["png 1-bit"] + f"\r\n{field}".encode() + samples["png 1-bit"] + b"\r\n--b--\r\n"
    add("POST /models/m/predict\ncontent-type multipart/form-data; boundary=b", field, rest)

    types = {"float32": "FP32", "int64": "INT64", "uint8": "UINT8", "bool": "BOOL"}
    arrays = [np.ones((2, 2), name) for name in types]
    tensors = [{"name": name, "datatype": kind, "shape": [2, 2]} for name, kind in types.items()]
    listed = [tensor | {"data": x.tolist()} for tensor, x in zip(tensors, arrays, strict=True)]
    outputs = [{"name": "bool_out", "parameters": {"binary_data": True}}, {"name": "int64_out"}]
    add("POST /v2/models/echo/infer", json.dumps({"id": "a", "inputs": listed, "outputs": outputs}))
    sizes = [{"parameters": {"binary_data_size": x.nbytes}} for x in arrays]
    binary = [tensor | size for tensor, size in zip(tensors, sizes, strict=True)]
    add(
        "POST /v2/models/echo/versions/1/infer\ninference-header-content-length right",
        json.dumps({"inputs": binary, "parameters": {"binary_data_output": True}}),
        b"".join(x.tobytes() for x in arrays),
    )
    x = {"name": "x", "datatype": "FP64", "shape": [1, 3, 4, 4], "data": [0.5] * 48}
    add("POST /v2/models/m/infer", json.dumps({"inputs": [x]}))


def _write_array_seeds(directory):
    for dtype in ("<f4", ">f8", "<i8", ">i4", "i1", "u1", "?"):
        for x in (np.ones((), dtype), np.ones((2, 3, 2), dtype, order="F")):
            np.lib.format.write_array(file := io.BytesIO(), x, version=(1 + x.ndim // 3, 0))
            write_seed(directory, "npy", file.getvalue())


def _write_bundle_seeds(directory):
    message, varint = tensorflow_files.encode_message, tensorflow_files.encode_varint
    for dtype, element in tensorflow_files.ELEMENTS.items():
        data = np.ones((2, 2), dtype).tobytes()
        entry = message(
            (1, element), (2, tensorflow_files.encode_shape([2, 2])), (4, 0), (5, len(data))
        )
        entries = {
            b"": message((1, 1)),
            b"w": entry + b"\x35" + tensorflow_files.compute_masked_crc(data),
        }
        block = tensorflow_files.encode_block(entries.items())
        index_block = tensorflow_files.encode_block([(b"w", varint(0) + varint(len(block)))])
        for index in (
            (block, b""),
            (block, index_block),
            (tensorflow_files.encode_table(entries), b""),
        ):
            write_seed(directory, "bundle", *index, data)


def _write_record_seeds(directory):
    def part(kind, contents):
        head = struct.pack("<II", 0xCED7230A, kind << 29 | len(contents))
        return head + contents + bytes(-len(contents) % 4)

    plain = struct.pack("<IfQQ", 0, 3, 1, 0)
    listed = struct.pack("<IfQQf", 1, 0, 2, 0, 4)
    write_seed(directory, "recordio", part(0, plain + b"image 1") + part(0, listed + b"image 1"))
    write_seed(
        directory, "recordio", part(0, plain) + part(1, plain) + part(2, b"imag") + part(3, b"e 2")
    )


def _write_list_seeds(directory):
    image_list = (
        '\ufeffa.jpg 0\r\n# note\n\n"b c\\d, e.PNG",tabby cat\n./a.jpg;n01440764\nother.txt 1\n'
    )
    for labels in (
        "",
        "\ufeffn01440764 tench, Tinca\r\ntabby_cat, \u00e9\n\n",
        '// note\n["n01440764", "tabby cat"]',
        '{"0": ["n01440764", "tench"], "1": "tabby cat"}',
    ):
        write_seed(directory, "lists", labels, image_list)


def pytest_addoption(parser):
    parser.addoption("--fuzz-seeds", type=Path, help="the directory to write seeds to")


def pytest_configure(config):
    directory = config.getoption("fuzz_seeds").resolve()
    for write in (
        _write_request_seeds,
        _write_image_seeds,
        _write_array_seeds,
        _write_bundle_seeds,
        _write_record_seeds,
        _write_list_seeds,
    ):
        write(directory)
    compile_model = catamount.compile

    @functools.wraps(compile_model)
    def compile_and_write_seeds(path, *arguments, **options):
        # Tests pass invalid arguments on purpose, and the real function must reject those.
        with contextlib.suppress(TypeError, AttributeError, OSError):
            _write_model_seeds(directory, Path(path), options)
        model = compile_model(path, *arguments, **options)
        if "target" not in options:
            with contextlib.suppress(catamount.Error):
                _write_artifact_seeds(directory, model)
        return model

    catamount.compile = compile_and_write_seeds
