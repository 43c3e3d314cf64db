"""A model is a classifier only on evidence, and its scores pass through one activation."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import catamount
from support import command, graphs

VERSION_1 = Path(__file__).parents[1] / "artifacts" / "version-1"
HINT = "choose with --task classify or --task raw"


def write_head(path, body, count=5):
    """A model in which `body` computes y from `logits` and `other`, of `count` elements each."""
    return graphs.write_model(
        path,
        f"""g (float[n, 3, 16, 16] x) => (float[n, m] y) {{
            pooled = GlobalAveragePool(x) features = Flatten(pooled)
            logits = Gemm(features, first) other = Gemm(features, second) {body}
        }}""",
        first=graphs.make_noise(3, count),
        second=graphs.make_noise(3, count, seed=1),
        kernel=graphs.make_noise(count, 3, 1, 1),
        epsilon=np.float32(1e-7),
        one=np.float32(1),
        two=np.float32(2),
        hundred=np.float32(100),
        at_1=np.int64([1]),
        end=np.int64([count]),
    )


PROBABILITIES = {
    "softmax": "y = Softmax(logits)",
    "sigmoid": "y = Sigmoid(logits)",
    "clip": "p = Softmax(logits) y = Clip(p, epsilon, one)",
    "maximum": "p = Softmax(logits) y = Max(epsilon, p)",
    "epsilon": "p = Softmax(logits) y = Add(p, epsilon)",
    "cast": "p = Softmax(logits) h = Cast<to = 10>(p) y = Cast<to = 1>(h)",
    "slice": "p = Softmax(logits) y = Slice(p, at_1, end, at_1)",
    "ensemble": "p = Softmax(logits) q = Softmax(other) s = Add(p, q) y = Div(s, two)",
    "exponential": "l = LogSoftmax(logits) y = Exp(l)",
    "normalized": "p = Sigmoid(logits) s = ReduceSum(p, at_1) y = Div(p, s)",
    "two classes": "p = Sigmoid(logits) q = Sub(one, p) y = Concat<axis = 1>(q, p)",
}


@pytest.mark.parametrize("case", PROBABILITIES)
def test_final_probabilities_are_evidence_and_get_no_second_activation(tmp_path, image_path, case):
    source = write_head(tmp_path / "model.onnx", PROBABILITIES[case])
    model = catamount.compile(source, preprocess=graphs.PREPROCESS)
    assert (model.task, model.is_classifier) == ("classify", True)
    (scores,) = model.run(model.preprocess(image_path).array)
    assert model.classify(image_path)[0].probability == scores.max()


def test_log_probabilities_become_probabilities(tmp_path, image_path):
    body = "p = Softmax(logits) c = Clip(p, epsilon, one) y = Log(c)"
    model = catamount.compile(write_head(tmp_path / "m.onnx", body), preprocess=graphs.PREPROCESS)
    assert model.task == "classify"
    (scores,) = model.run(model.preprocess(image_path).array)
    assert_allclose(model.classify(image_path)[0].probability, np.exp(scores.max()), 1e-5)


@pytest.mark.parametrize(
    ("count", "body", "expected"),
    [
        (1000, "y = Identity(logits)", "classify"),
        (1001, "y = Slice(logits, at_1, end, at_1)", "classify"),
        (21843, "y = Div(logits, two)", "classify"),
        (1000, "s = Add(logits, other) y = Div(s, two)", "classify"),
        (
            1000,
            "c = Conv(x, kernel) r = Relu(c) g = GlobalAveragePool(r) y = Flatten(g)",
            "classify",
        ),
        (384, "y = Identity(logits)", "raw"),
        (1, "y = Identity(logits)", "raw"),
        (1000, "y = Relu(logits)", "raw"),
        (1000, "y = Tanh(logits)", "raw"),
        (1000, "y = LpNormalization(logits)", "raw"),
        (5, "y = Clip(logits, epsilon, one)", "raw"),
        (5, "p = Sigmoid(logits) y = Mul(p, hundred)", "raw"),
        (5, "p = Softmax(logits) y = Mul(p, other)", "raw"),
    ],
)
def test_the_task_follows_from_the_final_layer(tmp_path, count, body, expected):
    assert catamount.compile(write_head(tmp_path / "model.onnx", body, count)).task == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "raw"),
        ({"labels": graphs.LABELS}, "classify"),
        ({"activation": "none"}, "classify"),
        ({"task": "classify"}, "classify"),
        ({"task": "raw", "labels": graphs.LABELS}, "raw"),
    ],
)
def test_options_decide_the_task_and_the_artifact_keeps_it(classifier, tmp_path, options, expected):
    catamount.compile(classifier, **options).save(tmp_path / "model.catm")
    assert catamount.load(tmp_path / "model.catm").task == expected
    assert command.run_cli_json("inspect", tmp_path / "model.catm")["task"] == expected


def test_an_explicit_call_classifies_a_raw_model(classifier, image_path):
    model = catamount.compile(classifier, preprocess=graphs.PREPROCESS)
    assert (model.task, model.is_classifier) == ("raw", False)
    assert_allclose(sum(p.probability for p in model.classify(image_path, top=7)), 1, 1e-6)


def test_a_regression_gives_its_value_and_the_command_says_how_to_choose(tmp_path):
    source = graphs.write_identity(tmp_path / "model.onnx", shape="[1, 1]")
    np.save(tmp_path / "x.npy", np.float32([[35.7]]))

    def run(model, *options):
        result = command.run_process("catamount", "run", model, tmp_path / "x.npy", *options)
        return result.stdout, HINT in result.stderr

    assert run(source) == ("y: float32[1, 1] = 35.7\n", True)
    assert run(source, "--task", "raw") == ("y: float32[1, 1] = 35.7\n", False)
    assert run(source, "--task", "classify") == ("probability=1.000000, class=0\n", False)
    command.run_cli("compile", source, "--task", "raw", "-o", tmp_path / "model.catm")
    assert run(tmp_path / "model.catm") == ("y: float32[1, 1] = 35.7\n", False)


def test_a_task_that_does_not_fit_is_an_error(classifier, tmp_path):
    with pytest.raises(catamount.InputError, match=r"unknown task 'detect'; .* raw, classify"):
        catamount.compile(classifier, task="detect")
    assert "raw, classify" in command.expect_cli_error(
        "inspect", classifier, "--task", "detect", status=2
    )
    with pytest.raises(catamount.InputError, match="not a classifier"):
        catamount.compile(graphs.write_detector(tmp_path / "detector.onnx"), task="classify")


@pytest.mark.parametrize("last", ["Identity", "Softmax", "LogSoftmax", "Sigmoid"])
def test_one_nan_logit_is_the_first_prediction(tmp_path, last):
    source = graphs.write_model(
        tmp_path / "model.onnx", f"g (float[1, 20] x) => (float[1, 20] y) {{ y = {last}(x) }}"
    )
    np.save(tmp_path / "x.npy", np.float32([[1] * 19 + [np.nan]]))
    printed = command.run_cli("run", source, tmp_path / "x.npy", "--task", "classify")
    assert printed.replace("-nan", "nan").startswith("probability=nan")


def test_an_artifact_of_version_1_stays_a_classifier_without_evidence(tmp_path):
    """Release 0.1.0 wrote it from an Identity of [batch, 3], with no labels."""
    model = catamount.load(VERSION_1 / "unlabelled.catm")
    assert (model.task, model.describe().activation) == ("classify", "softmax")
    model.save(tmp_path / "saved.catm")
    assert catamount.load(tmp_path / "saved.catm").task == "classify"


def test_loading_can_replace_the_task(artifact, image_path):
    assert catamount.load(artifact, task="raw").task == "raw"
    assert "outputs" in command.run_cli_json("run", artifact, image_path, "--task", "raw")[0]
