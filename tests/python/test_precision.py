"""The options for reduced precision, and what the quantizer reports."""

from pathlib import Path

import numpy as np
import pytest

import catamount
from support import graphs, sample_images
from support.command import expect_cli_error, run_cli, run_cli_json
from support.graphs import make_noise

INT8 = ("--precision", "int8", *graphs.PREPROCESS_FLAGS)


@pytest.fixture
def image_directory(tmp_path):
    (tmp_path / "photos").mkdir()
    for seed in range(12):
        sample_images.write_image(tmp_path / "photos" / f"{seed}.png", seed)
    return tmp_path / "photos"


@pytest.fixture
def arrays():
    return make_noise(12, 3, 16, 16)


def get_layers(model):
    return [layer for s in model.describe().segments for layer in s.layers if layer.precision]


def test_compile_prints_the_quantization_report(classifier, image_directory, tmp_path):
    (image_directory / "notes.txt").write_text("not an image")
    out = tmp_path / "int8.catm"
    text = run_cli("compile", classifier, "-o", out, *INT8, "--calibrate", image_directory)
    for words in (
        "1 in int8",
        "9 to calibrate, 3 held out",
        "skipped (not images): 1",
        "top-1",
        "speed",
    ):
        assert words in text

    shown = run_cli_json("inspect", out)
    assert 0 < shown["quantization"]["error"] <= shown["quantization"]["tolerance"]
    assert shown["quantization"]["lifted"] == []
    layers = [layer for layer in shown["segments"][0]["layers"] if layer["precision"]]
    assert [layer["precision"] for layer in layers] == ["int8", "f32"]
    assert all(0 < layer["error"] < 0.05 for layer in layers)
    assert "int8" in run_cli("inspect", out).split("segment 0")[1]


def test_every_kind_of_data_gives_the_same_model(classifier, image_directory, tmp_path):
    plain = catamount.compile(classifier, preprocess=graphs.PREPROCESS)
    batch = np.concatenate([plain.preprocess(path).array for path in image_directory.iterdir()])
    (image_directory / "list.txt").write_text("".join(f"{seed}.png\n" for seed in range(12)))
    np.savez(tmp_path / "named.npz", x=batch)
    np.savez(tmp_path / "unnamed.npz", batch.astype(np.float64))
    np.save(tmp_path / "single.npy", batch)
    files = [image_directory / "list.txt", *tmp_path.glob("*.np?")]

    outputs = []
    for data in (image_directory, *files):
        run_cli("compile", classifier, "-o", tmp_path / "a.catm", *INT8, "--calibrate", data)
        outputs.append(catamount.load(tmp_path / "a.catm").run(batch)[0])
    for data in (str(image_directory), *files, batch, {"x": batch}, iter(batch[:, None])):
        model = catamount.compile(
            classifier, preprocess=graphs.PREPROCESS, precision="int8", calibration=data
        )
        outputs.append(model.run(batch)[0])
    assert not np.array_equal(outputs[0], plain.run(batch)[0])
    for output in outputs:
        np.testing.assert_array_equal(output, outputs[0])


@pytest.mark.parametrize("batch", [1, 4])
def test_a_fixed_batch_size_takes_any_number_of_samples(tmp_path, batch):
    path = graphs.write_classifier(tmp_path / "fixed.onnx", shape=f"{batch}, 3, 16, 16")
    model = catamount.compile(path, precision="int8", calibration=make_noise(7, 3, 16, 16))
    report = model.describe().quantization
    assert (report.calibrated, report.held_out) == (5, 2)


def test_only_the_sensitive_layer_is_promoted(tmp_path):
    """The middle layer reads four channels of different magnitudes, which must share one scale."""
    gains = np.array([1, 1, 1, 300], np.float32)
    path = graphs.write_model(
        tmp_path / "layers.onnx",
        """layers (float[n, 9, 32] x) => (float[n, 9, 32] y) {
            a = MatMul(x, wa)
            ra = Abs(a)
            b = MatMul(ra, wb)
            rb = Relu(b)
            y = MatMul(rb, wc)
        }""",
        wa=make_noise(32, 4) * gains,
        wb=make_noise(4, 32, seed=1) / gains[:, None],
        wc=make_noise(32, 32, seed=2),
    )
    model = catamount.compile(path, precision="int8", calibration=make_noise(40, 9, 32, seed=3))
    layers = get_layers(model)
    assert [layer.precision for layer in layers] == ["int8", "half", "int8"]
    assert model.describe().quantization.lifted == (layers[1].name,)


@pytest.fixture
def quantize_large_layers(tmp_path):
    """Quantizes two large dense layers for a target."""
    path = graphs.write_model(
        tmp_path / "wide.onnx",
        """wide (float[n, 512, 256] x) => (float[n, 512, 256] y) {
            a = MatMul(x, wa)
            r = Relu(a)
            y = MatMul(r, wb)
        }""",
        wa=make_noise(256, 256),
        wb=make_noise(256, 256, seed=1),
    )

    data = make_noise(8, 512, 256, seed=2)
    return lambda target, tolerance=None: catamount.compile(
        path, precision="int8", calibration=data, target=target, tolerance=tolerance
    )


def test_ranges_are_reduced_only_if_faster_and_within_the_tolerance(quantize_large_layers):
    def error(*options, **named):
        return quantize_large_layers(*options, **named).describe().quantization.error

    full_range_error = error("cascadelake")
    reduced_range_error = error("znver5")
    assert 1.5 * full_range_error < reduced_range_error < 2.5 * full_range_error
    assert (
        full_range_error
        < error("znver5", tolerance=2.8 * reduced_range_error)
        < 0.95 * reduced_range_error
    )
    assert error("znver5", tolerance=1.3 * full_range_error) == full_range_error


@pytest.mark.skipif("avx2" not in Path("/proc/cpuinfo").read_text(), reason="it needs AVX2")
def test_weights_for_avx2_have_bounded_pairs_at_little_error(quantize_large_layers):
    full_range_error = quantize_large_layers("cascadelake").describe().quantization.error
    model = quantize_large_layers("haswell", tolerance=1.3 * full_range_error)
    assert full_range_error < model.describe().quantization.error < 1.2 * full_range_error
    steps = model.profile(make_noise(1, 512, 256), runs=1)
    assert sum("acc16x2 int8" in step.kernel for step in steps) == 2


@pytest.mark.parametrize("precision", ["int8", "half"])
def test_an_unreachable_tolerance_gives_the_f32_model(classifier, arrays, precision):
    model = catamount.compile(classifier, precision=precision, calibration=arrays, tolerance=0)
    assert model.describe().quantization.error == 0
    np.testing.assert_array_equal(
        model.run(arrays)[0], catamount.compile(classifier).run(arrays)[0]
    )


def test_the_command_reports_that_int8_misses_the_tolerance(classifier, image_directory, tmp_path):
    words = (
        "compile",
        classifier,
        "-o",
        tmp_path / "a.catm",
        *INT8,
        "--calibrate",
        image_directory,
    )
    assert "cannot be met in int8" in run_cli(*words, "--tolerance", "1e-6")


def test_half_needs_no_data(classifier):
    model = catamount.compile(classifier, precision="half")
    assert [(layer.precision, layer.error) for layer in get_layers(model)] == [("half", None)] * 2
    assert model.describe().quantization is None


def test_progress_callback_is_called_and_can_cancel(classifier, arrays):
    calls = []
    options = {"precision": "int8", "calibration": arrays}
    catamount.compile(classifier, **options, progress=lambda *call: calls.append(call))
    assert ("calibrating", 9, 9) in calls
    with pytest.raises(ZeroDivisionError):
        catamount.compile(classifier, **options, progress=lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        catamount.compile(classifier, precision="int8", calibration=(1 / i for i in [0]))


def test_errors_name_invalid_calibration_images(classifier, image_directory, tmp_path):
    def get_error(data, *flags):
        return expect_cli_error(
            "compile", classifier, "-o", tmp_path / "a.catm", *flags, "--calibrate", data
        )

    assert "--preprocess" in get_error(image_directory, "--precision", "int8")
    assert "missing" in get_error(tmp_path / "missing", *INT8)
    (tmp_path / "empty").mkdir()
    assert "empty holds no" in get_error(tmp_path / "empty", *INT8)
    (image_directory / "truncated.jpg").write_bytes(b"\xff\xd8\xff")
    assert "truncated.jpg" in get_error(image_directory, *INT8)
    assert not (tmp_path / "a.catm").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"precision": "int8"}, "int8 needs calibration data"),
        ({"precision": "int4"}, "unknown precision"),
        ({"calibration": []}, "precision="),
        ({"precision": "half", "tolerance": 0.1}, "needs calibration data"),
        ({"precision": "int8", "calibration": [], "tolerance": float("nan")}, "from 0 to 1"),
        ({"precision": "int8", "calibration": []}, "no samples"),
        ({"precision": "int8", "calibration": [{"z": make_noise(1, 3, 16, 16)}]}, "no input 'z'"),
        ({"precision": "int8", "calibration": [make_noise(1, 3, 9, 9)]}, "calibration: .*'x'"),
        ({"precision": "int8", "calibration": [make_noise(1, 3, 16, 16) * np.nan]}, "not finite"),
    ],
)
def test_bad_options_name_the_cause(classifier, options, cause):
    with pytest.raises(catamount.InputError, match=cause):
        catamount.compile(classifier, **options)


def test_an_artifact_cannot_be_quantized(artifact):
    assert "--precision" in expect_cli_error("inspect", artifact, "--precision", "half", status=2)


@pytest.mark.parametrize(("groups", "precision"), [(2, "int8"), (4, "half"), (32, "f32")])
def test_grouped_convolutions_of_dynamic_length(tmp_path, groups, precision):
    path = graphs.write_model(
        tmp_path / "grouped.onnx",
        f"""grouped (float[n, 32, length] x) => (float[n, 32, fewer] y) {{
            y = Conv<group = {groups}, strides = [2], auto_pad = "SAME_UPPER">(x, w)
        }}""",
        w=make_noise(32, 32 // groups, 5),
    )
    gains = np.geomspace(1, 4, 32, dtype=np.float32)[:, None]
    data = (gains * (1 + make_noise(2, 32, length, seed=length)) for length in range(1, 30))
    model = catamount.compile(path, precision="int8", calibration=data)
    assert [layer.precision for layer in get_layers(model)] == [precision]
    x = gains * (1 + make_noise(1, 32, 77))
    expected = catamount.compile(path).run(x)[0]
    assert np.linalg.norm(model.run(x)[0] - expected) < 0.03 * np.linalg.norm(expected)


def test_a_quantized_model_is_not_quantized_again(tmp_path):
    path = graphs.write_model(
        tmp_path / "quantized.onnx",
        """quantized (float[1, 4, 8, 8] x) => (float[1, 4, 8, 8] y) {
            quantized = QuantizeLinear(x, scale, zero)
            rounded = DequantizeLinear(quantized, scale, zero)
            weights = DequantizeLinear(w, scale)
            middle = Conv(rounded, weights)
            y = Conv(middle, floats)
        }""",
        scale=np.array(0.05, np.float32),
        zero=np.array(128, np.uint8),
        w=(30 * make_noise(4, 4, 1, 1)).astype(np.int8),
        floats=make_noise(4, 4, 1, 1),
    )
    for data in (None, make_noise(4, 4, 8, 8)):
        model = catamount.compile(path, precision="int8", calibration=data)
        assert [layer.precision for layer in get_layers(model)] == ["int8", "f32"]


def test_a_model_without_layers_to_reduce_is_unchanged(tmp_path):
    data = {"a": make_noise(5, 3), "b": make_noise(5, 3, seed=1)}
    path = graphs.write_subtraction(tmp_path / "difference.onnx")
    model = catamount.compile(path, precision="int8", calibration=data)
    np.testing.assert_array_equal(model.run(data)[0], data["a"] - data["b"])
    with pytest.raises(catamount.InputError, match="by name"):
        catamount.compile(path, precision="int8", calibration=data["a"])
