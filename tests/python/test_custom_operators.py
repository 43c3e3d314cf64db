"""Custom operators, and ONNX Runtime as a fallback."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import parser

import catamount
from support import command, converted, graphs

KERNEL = graphs.make_noise(4, 4, 1, 1)
BETWEEN_LAYERS = "a = Conv(x, k) b = {}(a) y = Conv(b, k)"


def write_model(path, text, shape="n, 4, h, w", outputs="float[] y", **weights):
    domains = '"" : 17, "my" : 1, "com.microsoft" : 1'
    model = parser.parse_model(
        f"<ir_version: 8, opset_import: [{domains}]> g (float[{shape}] x) => ({outputs}) {{{text}}}"
    )
    weights = {"k": KERNEL, **weights}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, n) for n, w in weights.items())
    onnx.save(model, path)
    return path


def conv(x):
    return np.einsum("oi,nihw->nohw", KERNEL[:, :, 0, 0], x)


def double(inputs, _attributes):
    return 2 * inputs[0]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, 1e-4, 1e-4)


@pytest.fixture
def path(tmp_path):
    return write_model(tmp_path / "model.onnx", BETWEEN_LAYERS.format("my.Op"))


def test_an_unknown_operator_through_a_function_and_through_the_fallback(tmp_path):
    path = write_model(tmp_path / "model.onnx", BETWEEN_LAYERS.format("Shrink<lambd = 0.75>"))

    def shrink(inputs, attributes):
        return np.where(abs(inputs[0]) > attributes["lambd"], inputs[0], 0)

    with pytest.raises(catamount.ModelError, match=r"Shrink \(1\); implement.*operators.*fallback"):
        catamount.compile(path)
    for options in ({"operators": {"Shrink": shrink}}, {"fallback": "onnxruntime"}):
        model = catamount.compile(path, **options)
        assert model.outputs[0].shape == ("n", 4, "h", "w")
        assert [s.backend for s in model.describe().segments] == ["cpu", "reference", "cpu"]
        model.save(tmp_path / "model.catm")
        loaded = [
            catamount.load(tmp_path / "model.catm", operators={"Shrink": shrink}),
            catamount.load(tmp_path / "model.catm", fallback="onnxruntime"),
        ]
        for x in (graphs.make_noise(1, 4, 5, 6), graphs.make_noise(3, 4, 2, 2)):
            (expected,) = converted.create_session(path).run(None, {"x": x})
            for each in (model, *loaded):
                assert_close(each.run(x)[0], expected)


SCAN = """y = Scan(x) <num_scan_inputs = 1, body = b (float[4, h, w] s) => (float[1, 4, h, w] t)
    { a = Constant<value_ints = [0]>() u = Unsqueeze(s, a) c = Conv(u, k) t = Add(c, u) }>"""


@pytest.mark.parametrize(
    "text",
    [
        "w = HannWindow(three) u = ReduceSum(w) y = Mul(x, u)",
        "r = Round(x) u, i = Unique(r) f = Cast<to = 1>(i) y = Add(u, f)",
        "a = com.microsoft.QuickGelu<alpha = 1.5>(x) y = Conv(a, k)",
        SCAN,
        "m = ReduceSum<keepdims = 0>(x) c = Less(m, m) y = If(c) <"
        "then_branch = t () => (float[] a) { a = Relu(x) },"
        "else_branch = e () => (float[] b) { b = Atan(x) }>",
    ],
)
def test_the_fallback_takes_any_node(tmp_path, text):
    path = write_model(tmp_path / "model.onnx", text, outputs="y", three=np.array(3))
    catamount.compile(path, fallback="onnxruntime").save(tmp_path / "model.catm")
    model = catamount.load(tmp_path / "model.catm", fallback="onnxruntime")
    for x in (graphs.make_noise(1, 4, 5, 6), graphs.make_noise(3, 4, 2, 2)):
        assert_close(model.run(x)[0], converted.create_session(path).run(None, {"x": x})[0])


def test_fallback_reports_unsupported_node(path):
    with pytest.raises(catamount.ModelError, match=r"ONNX Runtime cannot load.*Op"):
        catamount.compile(path, fallback="onnxruntime")
    with pytest.raises(catamount.InputError, match="unknown fallback 'tvm'"):
        catamount.compile(path, fallback="tvm")


def test_attributes_and_omitted_inputs_survive_saving(tmp_path):
    text = """y, z = my.Op<i = 3, f = 0.5, s = "a", is = [1, 2], fs = [0.25], ss = ["b", "c"],
        t = int32[2] {4, 5}>(x, , k)"""
    calls = []

    def record(inputs, attributes):
        calls.append((inputs, attributes))
        return inputs[0].astype(np.float64), inputs[0].argmax(1)

    path = write_model(tmp_path / "model.onnx", text, outputs="y, z")
    catamount.compile(path, operators={"my.Op": record}).save(tmp_path / "model.catm")
    model = catamount.load(tmp_path / "model.catm", operators={"my.Op": record})
    assert [(end.dtype, end.shape) for end in model.outputs] == [
        (np.float32, ("n", 4, "h", "w")),
        (np.int64, ("n", "h", "w")),
    ]
    x = graphs.make_noise(2, 4, 3, 3)
    np.testing.assert_array_equal(model.run(x)["z"], x.argmax(1))
    inputs, attributes = calls[-1]
    assert [array.shape for array in inputs] == [x.shape, (0,), KERNEL.shape]
    assert not any(array.flags.writeable for array in (*inputs, attributes["t"]))
    np.testing.assert_array_equal(attributes.pop("t"), np.int32([4, 5]), strict=True)
    assert attributes == {"i": 3, "f": 0.5, "s": "a", "is": [1, 2], "fs": [0.25], "ss": ["b", "c"]}


def test_the_artifact_names_its_operators_and_holds_no_code(tmp_path, path):
    artifact = tmp_path / "model.catm"
    model = catamount.compile(path, operators={"my.Op": double, "unused": double})
    model.save(artifact)
    assert model.describe().operators == ("my.Op",)
    assert b"double" not in artifact.read_bytes()
    with pytest.raises(catamount.ModelError, match=r"model\.catm.*not in the artifact: my\.Op;"):
        catamount.load(artifact, operators={"other": double})
    assert "not in the artifact: my.Op" in command.expect_cli_error("bench", artifact)
    assert command.run_cli_json("inspect", artifact)["operators"] == ["my.Op"]
    assert "needs operators" in command.run_cli("inspect", artifact)
    with pytest.raises(catamount.ModelError, match=r"custom operator 'my\.Op' cannot be exported"):
        model.export_onnx(tmp_path / "out.onnx")


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: x.repeat(2, 2)[..., 1:], ("n", 4, "2*h", "w-1")),
        (lambda x: x.reshape(len(x), -1), ("n", "4*h*w")),
        (lambda x: x.sum(), ()),
        (lambda x: x[:, :, ::3], ("n", 4, "my_Op", "w")),
        (lambda x: x[x > 0.5], ("my_Op",)),
    ],
)
def test_probing_finds_the_shapes(tmp_path, function, shape):
    path = write_model(tmp_path / "model.onnx", "a = my.Op(x) y = Neg(a)", outputs="y")
    model = catamount.compile(path, operators={"my.Op": lambda inputs, _: function(inputs[0])})
    assert (
        tuple(n.replace(" ", "") if type(n) is str else n for n in model.outputs[0].shape) == shape
    )
    for x in (graphs.make_noise(1, 4, 5, 6), graphs.make_noise(3, 4, 7, 2)):
        assert_close(model.run(x)[0], -function(x))


def fail_if_called(_inputs, _attributes):
    raise AssertionError


def test_declared_shapes_and_shape_function_avoid_probing(tmp_path):
    path = write_model(tmp_path / "model.onnx", "y = my.Op(x)", "n, 4", "int32[n, 9] y")
    (output,) = catamount.compile(path, operators={"my.Op": fail_if_called}).outputs
    assert (output.dtype, output.shape) == (np.int32, ("n", 9))
    for shapes, dtype, shape in [
        (lambda given, _: given[0], np.float32, ("n", 4)),
        (lambda given, _: [catamount.OutputType((given[0][0], None), bool)], bool, ("n", "my_Op")),
    ]:
        operators = {"my.Op": catamount.Operator(fail_if_called, shapes)}
        (output,) = catamount.compile(path, operators=operators).outputs
        assert (output.dtype, output.shape) == (dtype, shape)


def test_declared_shape_is_ignored_when_input_shape_is_overridden(tmp_path):
    path = write_model(tmp_path / "model.onnx", "y = my.Op(x)", "1, 4", "float[1, 4] y")
    model = catamount.compile(path, shapes={"x": (2, 6)}, operators={"my.Op": double})
    assert model.outputs[0].shape == (2, 6)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (np.zeros((2, 5), np.float32), r"layer 'y'.*expected float32\[2, 4\], but got.*\[2, 5\]"),
        (np.zeros((2, 4), np.int64), "but got int64"),
        (np.zeros((2, 4), np.complex64), "returned an array of complex64"),
        ([], "returned 0 outputs"),
        (None, "returned NoneType, not an array"),
    ],
)
def test_results_are_checked_at_each_run(tmp_path, result, message):
    path = write_model(tmp_path / "model.onnx", "y = my.Op(x)", "n, 4", "float[n, 4] y")
    model = catamount.compile(path, operators={"my.Op": lambda *_: result})
    with pytest.raises(catamount.ModelError, match=message):
        model.run(graphs.make_noise(2, 4))


def test_exception_propagates_and_model_stays_usable(path):
    def reject_single_row(inputs, _attributes):
        if len(inputs[0]) == 1:
            raise KeyError("one")
        return inputs[0]

    model = catamount.compile(path, operators={"my.Op": reject_single_row})
    with pytest.raises(KeyError, match="one"):
        model.run(graphs.make_noise(1, 4, 2, 2))
    with pytest.raises(KeyError, match="one"):
        model.submit(graphs.make_noise(1, 4, 2, 2)).result()
    with pytest.raises(KeyError, match="one"):
        catamount.compile(path, shapes={"x": (1, 4, 2, 2)}, operators={"my.Op": reject_single_row})
    x = graphs.make_noise(2, 4, 2, 2)
    assert_close(model.run(x)[0], conv(conv(x)))


def test_custom_operator_is_not_folded_deduplicated_or_split(tmp_path):
    text = "a = my.Count(k) b = my.Count(k) c = Sub(b, a) d = Mul(a, c) y = Add(x, d)"
    calls = []

    def count(_inputs, _attributes):
        calls.append(None)
        return np.float32([len(calls)])

    path = write_model(tmp_path / "count.onnx", text, "1")
    model = catamount.compile(path, operators={"my.Count": count})
    calls.clear()
    assert [model.run(np.float32([0]))[0][0] for _ in range(2)] == [1, 3]

    path = write_model(tmp_path / "rows.onnx", "y = my.Op(x)", "1, 4")
    assert not catamount.compile(path, operators={"my.Op": double}).describe().any_batch


@pytest.mark.parametrize("groups", ["", "1"])
def test_a_function_may_run_another_model_from_many_threads(tmp_path, path, monkeypatch, groups):
    monkeypatch.setenv("CATAMOUNT_LEASE_DIR", str(tmp_path / "leases"))
    monkeypatch.setenv("CATAMOUNT_CORE_GROUPS", groups)
    inner = write_model(tmp_path / "inner.onnx", "y = Conv(x, k)")
    script = """
        import sys
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np
        import catamount

        inner = catamount.compile(sys.argv[2])
        nested = lambda inputs, _: inner.run(inputs[0])[0]
        outer = catamount.compile(sys.argv[1], operators={"my.Op": nested})
        def check(rows):
            x = y = np.ones((1 + rows % 3, 4, 3, 3), np.float32)
            for _ in range(3):
                y = inner.run(y)[0]
            return np.allclose(outer.run(x)[0], y, atol=1e-4)
        print(all(ThreadPoolExecutor(4).map(check, range(40))))
    """
    assert command.run_python(script, path, inner) == "True\n"


def test_python_exits_while_a_daemon_thread_is_in_a_function(path):
    script = """
        import sys, threading, time
        import numpy as np
        import catamount

        def slow(inputs, _):
            time.sleep(0.001)
            return inputs[0]
        model = catamount.compile(sys.argv[1], operators={"my.Op": slow})
        def work():
            while True:
                model.run(np.ones((1, 4, 2, 2), np.float32))
        threading.Thread(target=work, daemon=True).start()
        time.sleep(0.05)
    """
    command.run_python(script, path)


def test_the_model_keeps_its_function_alive_and_no_longer(path):
    def function(inputs, _attributes):
        return inputs[0]

    model = catamount.compile(path, operators={"my.Op": function})
    reference = weakref.ref(function)
    del function
    with ThreadPoolExecutor(1) as pool:
        pool.submit(model.run, graphs.make_noise(1, 4, 2, 2)).result()
    del model
    gc.collect()
    assert reference() is None


def test_int8_calibrates_through_the_function(path):
    samples = [graphs.make_noise(4, 4, 8, 8, seed=seed) for seed in range(8)]
    model = catamount.compile(
        path, precision="int8", calibration=samples, operators={"my.Op": double}
    )
    expected = conv(2 * conv(samples[0]))
    assert np.abs(model.run(samples[0])[0] - expected).mean() < 0.05 * expected.std()
    assert model.verify(samples[0]).first_difference is None
