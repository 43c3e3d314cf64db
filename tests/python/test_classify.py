"""Converting scores to labelled probabilities."""

import numpy as np
import pytest

import catamount
from support import graphs, oracle, sample_images
from support.command import expect_cli_error


def softmax(scores):
    return np.exp(scores) / np.exp(scores).sum()


def sigmoid(scores):
    return 1 / (1 + np.exp(-scores))


@pytest.mark.parametrize(
    ("last", "classes", "activation", "expected"),
    [
        ("Identity", 7, None, softmax),
        ("Softmax", 7, None, softmax),
        ("Softmax", 7, "softmax", softmax),
        ("LogSoftmax", 7, None, softmax),
        ("Sigmoid", 7, None, sigmoid),
        ("Identity", 7, "sigmoid", sigmoid),
        ("Identity", 7, "none", np.positive),
        ("Identity", 1, None, sigmoid),
    ],
)
def test_the_activation_is_applied_exactly_once(
    tmp_path, image_path, last, classes, activation, expected
):
    source = graphs.write_classifier(tmp_path / "m.onnx", last, classes)
    compiled = catamount.compile(source, preprocess=graphs.PREPROCESS, activation=activation)
    compiled.save(tmp_path / "m.catm")
    plain = oracle.create_session(graphs.write_classifier(tmp_path / "plain.onnx", classes=classes))
    probabilities = expected(oracle.run(plain, compiled.preprocess(image_path).array)[0][0])
    order = np.argsort(-probabilities)

    for model in (compiled, catamount.load(tmp_path / "m.catm")):
        found = model.classify(image_path, top=classes)
        assert [(p.index, p.label) for p in found] == [(i, str(i)) for i in order]
        assert [p.probability for p in found] == pytest.approx(probabilities[order], rel=1e-4)


def test_an_image_is_a_path_or_bytes(artifact, image_path):
    model = catamount.load(artifact)
    expected = model.classify(image_path)
    assert [p.label for p in expected] == [graphs.LABELS[p.index] for p in expected]
    data = image_path.read_bytes()
    for image in (str(image_path), data, bytearray(data), memoryview(data)):
        assert model.classify(image) == expected


def test_a_list_is_a_batch(artifact, tmp_path):
    model = catamount.load(artifact)
    files = [sample_images.write_image(tmp_path / f"{seed}.png", seed) for seed in range(3)]
    batch = model.classify([files[0], files[1].read_bytes(), str(files[2])], top=2)
    for row, file in zip(batch, files, strict=True):
        alone = model.classify(file, top=2)
        assert [p.index for p in row] == [p.index for p in alone]
        assert row[0].probability == pytest.approx(alone[0].probability, rel=1e-5)
    assert model.classify([]) == []


def test_top_is_at_least_one(artifact, image_path):
    with pytest.raises(catamount.InputError, match="top"):
        catamount.load(artifact).classify(image_path, top=0)


def test_only_a_classifier_classifies(tmp_path, image_path):
    model = catamount.compile(graphs.write_detector(tmp_path / "m.onnx"), preprocess="raw")
    assert not model.is_classifier
    with pytest.raises(catamount.Error, match="classifier"):
        model.classify(image_path)


def test_a_wrong_number_of_labels_names_both_counts(tmp_path):
    source = graphs.write_classifier(tmp_path / "m.onnx", classes=1001)
    labels = tmp_path / "labels.txt"
    labels.write_text("".join(f"class {i}\n" for i in range(1000)))
    with pytest.raises(catamount.InputError) as caught:
        catamount.compile(source, labels=labels)
    for message in (str(caught.value), expect_cli_error("inspect", source, "--labels", labels)):
        assert all(word in message for word in ("1001", "1000", "background")), message
