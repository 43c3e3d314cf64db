"""Models on which naive quantization loses accuracy."""

import numpy as np
import pytest
from PIL import Image

import catamount
from support import graphs
from support.command import run_python
from support.graphs import make_noise

SHAPE = (16, 8, 8)
HEAD = "net (float[n, 16, 8, 8] x) =>"


def make_kernel(outputs, inputs, size=1, seed=0):
    return make_noise(outputs, inputs, size, size, seed=seed) / np.float32(np.sqrt(inputs) * size)


def compute_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected - expected.mean())


def get_precisions(model):
    layers = [layer for segment in model.describe().segments for layer in segment.layers]
    return [layer.precision for layer in layers if layer.precision]


def run_int8_and_f32(path, data, unseen, **options):
    """Returns the int8 model, and its output and the f32 model's on `unseen` inputs."""
    model = catamount.compile(path, precision="int8", calibration=data, **options)
    return model, model.run(unseen)[0], catamount.compile(path).run(unseen)[0]


@pytest.fixture
def data():
    return make_noise(40, *SHAPE, seed=10)


@pytest.fixture
def unseen():
    return make_noise(8, *SHAPE, seed=11)


@pytest.fixture
def residual(tmp_path):
    return graphs.write_model(
        tmp_path / "residual.onnx",
        HEAD
        + """(float[n, 16, 4, 4] y) {
            a = Conv<pads = [1, 1, 1, 1]>(x, wa)
            ra = Relu(a)
            b = Conv(ra, wb)
            sum = Add(b, ra)
            rb = Relu(sum)
            c = Conv(rb, wc)
            joined = Concat<axis = 1>(rb, c)
            pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(joined)
            y = Conv(pooled, wd)
        }""",
        wa=make_kernel(32, 16, 3),
        wb=make_kernel(32, 32, seed=1),
        wc=make_kernel(8, 32, seed=2) * 20,
        wd=make_kernel(16, 40, seed=3),
    )


def test_tensors_stay_integers_between_layers(residual, data, unseen):
    model, actual, expected = run_int8_and_f32(residual, data, unseen)
    assert get_precisions(model) == ["int8"] * 4
    assert compute_error(actual, expected) < 0.05
    (segment,) = model.describe().segments
    moves = [layer for layer in segment.layers if layer.kind in ("pool", "concat")]
    assert [layer.type[:5] for layer in moves] == ["uint8"] * 2
    assert [layer.kind for layer in segment.layers].count("quantize") == 4


def test_depthwise_channels_a_thousand_times_apart(tmp_path, data, unseen):
    gains = np.geomspace(1, 1000, 32, dtype=np.float32)
    path = graphs.write_model(
        tmp_path / "block.onnx",
        HEAD
        + """(float[n, 16, 8, 8] y) {
            wide = Conv(x, expand)
            swish = HardSwish(wide)
            deep = Conv<group = 32, pads = [1, 1, 1, 1]>(swish, depthwise)
            active = HardSwish(deep)
            squeezed = GlobalAveragePool(active)
            excited = Conv(squeezed, excite)
            gate = HardSigmoid(excited)
            gated = Mul(active, gate)
            y = Conv(gated, project)
        }""",
        expand=make_kernel(32, 16),
        depthwise=make_kernel(32, 1, 3, seed=1) * gains[:, None, None, None],
        excite=make_kernel(32, 32, seed=2) / gains[:, None, None],
        project=make_kernel(16, 32, seed=3) / gains[:, None, None],
    )
    model, actual, expected = run_int8_and_f32(path, data, unseen)
    # Depthwise and squeeze-and-excitation layers stay in f32, which is faster for them.
    assert get_precisions(model) == ["int8", "f32", "f32", "int8"]
    assert compute_error(actual, expected) < 0.05


def test_an_outlier_that_does_not_matter_is_clipped(tmp_path, data, unseen):
    data[:, :, 3, 5] = unseen[:, :, 3, 5] = 200
    path = graphs.write_model(
        tmp_path / "silu.onnx",
        HEAD
        + """(float[n, 16, 8, 8] y) {
            gate = Sigmoid(x)
            silu = Mul(x, gate)
            conv = Conv(silu, w)
            y = Tanh(conv)
        }""",
        w=make_kernel(16, 16),
    )
    model, actual, expected = run_int8_and_f32(path, data, unseen)
    assert get_precisions(model) == ["int8"]
    assert compute_error(actual, expected) < model.describe().quantization.tolerance


def test_a_heat_map_keeps_its_peaks(tmp_path):
    def maps(count, seed):
        values = make_noise(count, 16, 32, 32, seed=seed)
        values[:, :, 3, 5] = 100
        return values

    path = graphs.write_model(
        tmp_path / "heat.onnx",
        "net (float[n, 16, 32, 32] x) => (float[n, 4, 32, 32] y) { y = Conv(x, w) }",
        w=np.abs(make_kernel(4, 16)),
    )
    # A tolerance that int8 misses makes the quantizer try clipping.
    for tolerance in (None, 0.02):
        _, actual, expected = run_int8_and_f32(path, maps(12, 1), maps(2, 2), tolerance=tolerance)
        np.testing.assert_allclose(actual[:, :, 3, 5], expected[:, :, 3, 5], rtol=0.01)


@pytest.fixture
def transformer(tmp_path):
    return graphs.write_model(
        tmp_path / "transformer.onnx",
        """net (float[n, 12, 32] x) => (float[n, 12, 32] y) {
            normal = LayerNormalization(x, gamma)
            up = MatMul(normal, wa)
            active = Relu(up)
            y = MatMul(active, wb)
        }""",
        gamma=np.ones(32, np.float32),
        wa=make_noise(32, 64) * np.where(np.arange(32) == 7, 0.01, 1).astype(np.float32)[:, None],
        wb=make_noise(64, 32, seed=1),
    )


def test_one_channel_a_hundred_times_the_rest(transformer):
    tokens = make_noise(48, 12, 32, seed=5)
    tokens[:, :, 7] = 100 + 10 * tokens[:, :, 7]
    model, actual, expected = run_int8_and_f32(transformer, tokens[:40], tokens[40:])
    assert get_precisions(model) == ["int8"] * 2
    assert compute_error(actual, expected) < 0.05


def test_half_normalizes_large_values(transformer):
    tokens = 300 * np.sign(make_noise(2, 12, 32, seed=5))
    model = catamount.compile(transformer, precision="half")
    assert get_precisions(model) == ["half"] * 2
    assert (
        compute_error(model.run(tokens)[0], catamount.compile(transformer).run(tokens)[0]) < 0.005
    )


@pytest.mark.parametrize("gain", [1e3, 1e6])
def test_half_keeps_small_channels_beside_large_ones(tmp_path, unseen, gain):
    gains = np.where(np.arange(64) < 2, gain, 1).astype(np.float32)[:, None, None]
    path = graphs.write_model(
        tmp_path / "unequal.onnx",
        HEAD + "(float[n, 64, 8, 8] y) { a = Conv(x, wa)  r = Relu(a)  y = Conv(r, wb) }",
        wa=make_kernel(64, 16) * gains[:, None],
        wb=make_kernel(64, 64, seed=1) / gains,
    )
    actual = catamount.compile(path, precision="half").run(unseen)[0]
    assert compute_error(actual, catamount.compile(path).run(unseen)[0]) < 0.001


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("rows", [1, 300])
def test_int8_rejects_an_input_that_is_not_finite(residual, data, tmp_path, value, word, rows):
    compiled = catamount.compile(residual, precision="int8", calibration=data)
    compiled.save(tmp_path / "int8.catm")
    x = make_noise(rows, *SHAPE)
    x.flat[-1] = value
    for model in (compiled, catamount.load(tmp_path / "int8.catm")):
        with pytest.raises(catamount.InputError, match=f"'x' has {word} at element {x.size - 1}"):
            model.run(x)


def test_int8_accepts_nan_that_the_model_replaces(tmp_path, data, unseen):
    path = graphs.write_model(
        tmp_path / "masked.onnx",
        HEAD
        + """(float[n, 16, 8, 8] y) {
            missing = IsNaN(x)
            filled = Where(missing, zero, x)
            y = Conv(filled, w)
        }""",
        zero=np.float32(0),
        w=make_kernel(16, 16),
    )
    unseen[:, :, 3, 5] = np.nan
    model, actual, expected = run_int8_and_f32(path, data, unseen)
    assert get_precisions(model) == ["int8"]
    assert compute_error(actual, expected) < 0.05


@pytest.mark.parametrize("fit", ["stretch", "letterbox"])
@pytest.mark.parametrize(("darkest", "brightest"), [(0, 30), (110, 130), (220, 255)])
def test_poorly_exposed_images_calibrate_for_ordinary_ones(tmp_path, darkest, brightest, fit):
    rng = np.random.default_rng(0)
    (tmp_path / "images").mkdir()
    for index in range(16):
        pixels = rng.integers(darkest, brightest, (12, 16, 3), np.uint8, endpoint=True)
        Image.fromarray(pixels).save(tmp_path / "images" / f"{index}.png")
    path = graphs.write_model(
        tmp_path / "net.onnx",
        """net (float[n, 3, 16, 16] x) => (float[n, 16, 14, 14] y) {
            a = Conv(x, wa)
            r = Relu(a)
            y = Conv(r, wb)
        }""",
        wa=make_kernel(32, 3, 3),
        wb=make_kernel(16, 32, seed=1),
    )
    preprocess = {"preset": "torchvision", "resize": "none", "fit": fit}
    ordinary = rng.uniform(-2, 2, (8, 3, 16, 16)).astype(np.float32)
    model, actual, expected = run_int8_and_f32(
        path, tmp_path / "images", ordinary, preprocess=preprocess
    )
    report = model.describe().quantization
    assert (report.calibrated, report.held_out) == (12, 4)
    assert compute_error(actual, expected) < report.tolerance


def test_scores_stay_accurate_when_concatenated_with_boxes(tmp_path, data, unseen):
    path = graphs.write_model(
        tmp_path / "detector.onnx",
        HEAD
        + """(float[n, 8, 8, 8] y) {
            raw = Conv(x, wa)
            unit = Sigmoid(raw)
            boxes = Mul(unit, side)
            logits = Conv(x, wb)
            scores = Sigmoid(logits)
            y = Concat<axis = 1>(boxes, scores)
        }""",
        wa=make_kernel(4, 16),
        wb=make_kernel(4, 16, seed=1),
        side=np.array(640, np.float32),
    )
    model, actual, expected = run_int8_and_f32(path, data, unseen)
    assert get_precisions(model) == ["int8"] * 2
    assert compute_error(actual[:, 4:], expected[:, 4:]) < 0.03


@pytest.mark.parametrize("count", [40, 160])
def test_sample_order_and_batching_do_not_change_the_artifact(residual, tmp_path, count):
    def artifact(batches):
        catamount.compile(residual, precision="int8", calibration=batches).save(tmp_path / "a")
        return (tmp_path / "a").read_bytes()

    data = make_noise(count, *SHAPE, seed=10)
    shuffled = np.random.default_rng(0).permutation(data)
    one_by_one = artifact({"x": row[None]} for row in data)
    assert artifact({"x": shuffled[i : i + 16]} for i in range(0, count, 16)) == one_by_one


def test_memory_does_not_grow_with_the_samples(tmp_path):
    path = graphs.write_classifier(tmp_path / "large.onnx", shape="1, 3, 96, 96")
    script = """
        import re, sys, numpy as np, catamount
        rng = np.random.default_rng(0)
        data = (rng.random((1, 3, 96, 96), np.float32) for _ in range(int(sys.argv[2])))
        catamount.compile(sys.argv[1], precision="int8", calibration=data)
        print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
    """
    few, many = (int(run_python(script, path, count)) for count in (100, 1000))
    assert many - few < 4_000  # Kilobytes. The further inputs alone are 100 MB.


def test_f32_keeps_every_bit(tmp_path):
    path = graphs.write_model(
        tmp_path / "identity.onnx",
        HEAD + "(float[n, 16, 8, 8] y) { y = Conv(x, w) }",
        w=np.eye(16, dtype=np.float32)[:, :, None, None],
    )
    x = np.full((1, *SHAPE), 1 + 2**-12, np.float32)
    np.testing.assert_array_equal(catamount.compile(path).run(x)[0], x)


def test_the_largest_accumulations_do_not_saturate(tmp_path):
    path = graphs.write_model(
        tmp_path / "sum.onnx",
        "net (float[1, 2, 4, 4] x) => (float[1, 1, 4, 4] y) { y = Conv(x, w) }",
        w=np.full((1, 2, 1, 1), 127, np.float32),
    )
    x = np.full((1, 2, 4, 4), 255, np.float32)
    model, actual, _ = run_int8_and_f32(path, x, x)
    assert get_precisions(model) == ["int8"]
    assert (actual == 64770).all()
