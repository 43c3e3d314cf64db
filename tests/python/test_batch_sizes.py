"""A fixed batch size takes other sizes only where the source model is known to allow them."""

import numpy as np
import onnx
import pytest

import catamount
from support import graphs, oracle
from support import tensorflow_files as tf


def mark_as_exported(path):
    model = onnx.load(path)
    model.producer_name = "pytorch"
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("size", [1, 2])
def test_a_size_that_the_exporter_traced_stays_fixed(tmp_path, size):
    source = graphs.write_classifier(tmp_path / "model.onnx", shape=f"{size}, 3, 16, 16")
    model = catamount.compile(mark_as_exported(source))
    assert not model.describe().any_batch
    with pytest.raises(catamount.InputError, match=f"fixed at {size}, .* dynamic batch size"):
        model.run(graphs.make_noise(3, 3, 16, 16))


def test_a_dynamic_export_takes_any_batch_after_its_shape_is_fixed(classifier):
    model = catamount.compile(mark_as_exported(classifier), shapes={"x": graphs.SHAPE})
    assert model.describe().any_batch
    x = graphs.make_noise(3, 3, 16, 16)
    oracle.assert_close(model.run(x), oracle.run(oracle.create_session(classifier), x))


@pytest.mark.parametrize("declared", ["n", "1"])
@pytest.mark.parametrize(
    "body",
    [
        "r = Range(zero, count, one) f = Cast<to = 1>(r) y = Add(x, f)",
        "f = Cast<to = 1>(count) y = Div(x, f)",
        "y = CumSum(x, zero)",
    ],
    ids=["arange", "divide by the size", "prefix sum"],
)
def test_a_model_that_reads_its_batch_size_takes_no_other(tmp_path, declared, body):
    source = graphs.write_model(
        tmp_path / "model.onnx",
        f"g (float[{declared}] x) => (float[{declared}] y) {{ count = Size(x) {body} }}",
        zero=np.int64(0),
        one=np.int64(1),
    )
    with pytest.raises(catamount.InputError, match="the batch size is fixed at 1"):
        catamount.compile(source, shapes={"x": (1,)}).run(np.ones(3, np.float32))


def test_a_time_first_lstm_of_one_step_takes_no_more_steps(tmp_path):
    source = graphs.write_model(
        tmp_path / "model.onnx",
        "g (float[1, 1, 2] x) => (float[1, 1, 1, 2] y) { y = LSTM<hidden_size = 2>(x, w, r) }",
        w=graphs.make_noise(1, 8, 2),
        r=graphs.make_noise(1, 8, 2, seed=1),
    )
    with pytest.raises(catamount.InputError, match="the batch size is fixed at 1"):
        catamount.compile(source).run(graphs.make_noise(3, 1, 2))


@pytest.mark.parametrize("has_distinct_states", [False, True])
def test_a_batch_first_lstm_takes_any_batch_if_its_rows_start_equal(tmp_path, has_distinct_states):
    operands = 'x, w, r, "", "", h' if has_distinct_states else "x, w, r"
    source = graphs.write_model(
        tmp_path / "model.onnx",
        f"""g (float[n, 3, 4] x) => (float[n, 3, 1, 4] y) {{
            y = LSTM<hidden_size = 4, layout = 1>({operands}) }}""",
        w=graphs.make_noise(1, 16, 4),
        r=graphs.make_noise(1, 16, 4, seed=1),
        h=graphs.make_noise(2, 1, 4, seed=2),
    )
    model = catamount.compile(source, shapes={"x": (2, 3, 4)})
    assert model.describe().any_batch != has_distinct_states
    if not has_distinct_states:
        x = graphs.make_noise(5, 3, 4)
        oracle.assert_close(model.run(x), catamount.compile(source).run(x))


@pytest.mark.parametrize(("declared", "expected"), [(1, False), (-1, True)])
def test_a_tensorflow_placeholder_declares_whether_the_size_is_dynamic(
    tmp_path, declared, expected
):
    nodes = [tf.make_placeholder("x", [declared, 4]), tf.make_node("y", "Relu", "x")]
    model = catamount.compile(
        tf.write_frozen_graph(tmp_path / "graph.pb", nodes), shapes={"x": (1, 4)}
    )
    assert model.describe().any_batch == expected


def test_images_are_padded_to_a_traced_batch_size(tmp_path, classifier, image_path):
    source = mark_as_exported(graphs.write_classifier(tmp_path / "four.onnx", shape="4, 3, 16, 16"))
    fixed, dynamic = (
        catamount.compile(path, preprocess=graphs.PREPROCESS) for path in (source, classifier)
    )
    best = dynamic.classify(image_path)[0]
    rows = fixed.classify([image_path] * 5)
    assert [row[0].index for row in rows] == [best.index] * 5
    assert [row[0].probability for row in rows] == pytest.approx([best.probability] * 5, 1e-5)


def create_modules():
    """PyTorch modules by name, each with whether its rows are independent at every batch size."""
    import torch

    class Function(torch.nn.Module):
        def __init__(self, function, layer=None):
            super().__init__()
            self.function, self.layer = function, layer

        def forward(self, x):
            return self.function(x if self.layer is None else self.layer(x)[0])

    torch.manual_seed(0)
    return {
        "arange": (Function(lambda x: x + torch.arange(x.shape[0])[:, None, None]), False),
        "divide by the size": (Function(lambda x: x / x.shape[0]), False),
        "branch on one row": (Function(lambda x: x + 1 if x.shape[0] == 1 else x * 2), False),
        "branch on many rows": (Function(lambda x: x + 1 if x.shape[0] < 3 else x * 2), False),
        "branch on three rows": (Function(lambda x: x + 1 if x.shape[0] != 3 else x * 2), False),
        "time-first LSTM": (Function(torch.tanh, torch.nn.LSTM(4, 4)), False),
        "batch-first LSTM": (Function(torch.tanh, torch.nn.LSTM(4, 4, batch_first=True)), True),
        "view": (Function(lambda x: x.view(x.shape[0], -1).softmax(1)), True),
        "chunk": (Function(lambda x: torch.mul(*x.chunk(2, -1))), True),
    }


@pytest.mark.full
@pytest.mark.parametrize("example_rows", [1, 2])
def test_a_pytorch_module_gives_its_own_result_or_an_error(example_rows):
    import torch

    for name, (module, is_independent) in create_modules().items():
        example = torch.randn(example_rows, 2, 4)
        model = catamount.compile(module, example_inputs=example, cores=1)
        assert model.inputs[0].shape == example.shape, name
        assert model.describe().any_batch == is_independent, name
        for x in (example, torch.randn(3, 2, 4)):
            if x is example or is_independent:
                oracle.assert_close(model.run(x), [module(x).detach().numpy()])
            else:
                with pytest.raises(catamount.InputError, match="expected float32"):
                    model.run(x)
