"""`catamount run` on .npy and .npz files, as NumPy writes and reads them."""

import io

import numpy as np
import pytest

from support import graphs
from support.command import expect_cli_error, run_cli, run_cli_json, run_python

X = graphs.make_noise(2, 3, 4)


@pytest.fixture
def identity(tmp_path):
    return graphs.write_identity(tmp_path / "identity.onnx")


def run_to_npz(model, file):
    saved = file.with_name("out.npz")
    run_cli("run", model, file, "-o", saved)
    with np.load(saved) as arrays:
        return arrays["y"]


def serialize_with(save, *args, **kwargs):
    buffer = io.BytesIO()
    save(buffer, *args, **kwargs)
    return buffer.getvalue()


ENCODINGS = {
    "plain": serialize_with(np.save, X),
    "float64": serialize_with(np.save, X.astype(np.float64)),
    "big-endian": serialize_with(np.save, X.astype(">f4")),
    "column-major": serialize_with(np.save, np.asfortranarray(X)),
    "version 2": serialize_with(np.lib.format.write_array, X, version=(2, 0)),
    "npz": serialize_with(np.savez, x=X),
    "npz, unnamed": serialize_with(np.savez, X),
    "npz, compressed": serialize_with(np.savez_compressed, x=X),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_array_encoding_gives_the_same_result(identity, tmp_path, encoding):
    file = tmp_path / "input"
    file.write_bytes(ENCODINGS[encoding])
    np.testing.assert_array_equal(run_to_npz(identity, file), X, strict=True)


@pytest.mark.parametrize("dtype", ["int64", "int32", "int8", "uint8", "bool"])
def test_other_types_are_read_printed_and_written(tmp_path, dtype):
    model = graphs.write_identity(tmp_path / "identity.onnx", dtype, "[3]")
    x = np.array([0, 1, 65]).astype(dtype)
    file = tmp_path / "x.npy"
    np.save(file, x)
    np.testing.assert_array_equal(run_to_npz(model, file), x, strict=True)
    assert run_cli_json("run", model, file)[0]["outputs"]["y"]["data"] == x.tolist()
    assert run_cli("run", model, file) == f"y: {dtype}[3] = {' '.join(map(str, x)).lower()}\n"


def test_npz_arrays_are_matched_to_inputs_by_name(tmp_path):
    model = graphs.write_subtraction(tmp_path / "difference.onnx")
    a, b = graphs.make_noise(2, 2, 3)
    np.savez(tmp_path / "both.npz", b=b, a=a)
    np.testing.assert_array_equal(run_to_npz(model, tmp_path / "both.npz"), a - b)
    np.save(tmp_path / "one.npy", a)
    assert ".npz" in expect_cli_error("run", model, tmp_path / "one.npy")


def test_saved_outputs_do_not_stay_in_memory(tmp_path):
    text = "wide (float[1] x) => (float[n] y) { y = Expand(x, size) }"
    model = graphs.write_model(tmp_path / "wide.onnx", text, size=np.int64([1 << 19]))
    inputs = [tmp_path / f"{value}.npy" for value in range(64)]
    for value, file in enumerate(inputs):
        np.save(file, np.float32([value]))
    script = """
        import resource, subprocess, sys
        subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
    """
    out = tmp_path / "out.npz"
    kilobytes = int(run_python(script, "catamount", "run", model, *inputs, "--cores", 1, "-o", out))
    assert kilobytes * 1024 < out.stat().st_size * 0.75
    assert [set(np.unique(y)) for y in np.load(out).values()] == [{value} for value in range(64)]
    assert not list(tmp_path.glob(".*"))


def test_nan_is_null_in_json(identity, tmp_path):
    np.save(tmp_path / "x.npy", np.full_like(X, np.nan))
    assert (
        run_cli_json("run", identity, tmp_path / "x.npy")[0]["outputs"]["y"]["data"] == [None] * 24
    )


def flip_bit(data, needle):
    damaged = bytearray(data)
    damaged[data.index(needle)] ^= 1
    return bytes(damaged)


BAD_FILES = {
    "empty": (b"", "not a NumPy file"),
    "text": (b"1 2 3", "not a NumPy file"),
    "truncated header": (ENCODINGS["plain"][:40], "truncated"),
    "truncated data": (ENCODINGS["plain"][:-1], "truncated"),
    "truncated archive": (ENCODINGS["npz"][:-30], "truncated"),
    "damaged archive": (flip_bit(ENCODINGS["npz"], X.tobytes()), "damaged"),
    "damaged header": (flip_bit(ENCODINGS["plain"], b"shape"), "header"),
    "huge shape": (
        ENCODINGS["plain"].replace(b"(2, 3, 4), }" + b" " * 9, b"(2000000000, 3, 4), }"),
        "limit",
    ),
    "complex": (serialize_with(np.save, X.astype(np.complex64)), "<c8"),
    "objects": (serialize_with(np.save, X.astype(object)), "|O"),
    "integers": (serialize_with(np.save, X.astype(np.int64)), "int64"),
    "wrong name": (serialize_with(np.savez, image=X), "image"),
    "wrong shape": (serialize_with(np.save, X[:, :2]), "'x'"),
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_an_invalid_array_error_names_the_file_and_the_cause(identity, tmp_path, case):
    contents, message = BAD_FILES[case]
    file = tmp_path / "bad.npy"
    file.write_bytes(contents)
    named, _, reason = expect_cli_error("run", identity, file).partition("bad.npy")
    assert named.endswith("/")
    assert message in reason
