"""`catamount eval` and `Model.evaluate`."""

import os
import pty
import subprocess

import numpy as np
import pytest
from PIL import Image

import catamount
from support import graphs, oracle, sample_images
from support.command import expect_cli_error, run_cli, run_cli_json, run_process

COUNT = 21  # More than one batch.


def rank_classes(source, files):
    """Returns each image's classes by descending score, according to ONNX Runtime."""
    model, session = (
        catamount.compile(source, preprocess=graphs.PREPROCESS),
        oracle.create_session(source),
    )
    scores = [oracle.run(session, model.preprocess(file).array)[0][0] for file in files]
    return np.argsort(-np.array(scores))


@pytest.fixture
def data(tmp_path, classifier):
    """A directory in which image `i` has the class that the classifier gives rank `i % 7`."""
    directory = tmp_path / "data"
    directory.mkdir()
    files = [
        sample_images.write_image(directory / f"photo {i:02}.png", seed=i) for i in range(COUNT)
    ]
    lines = [
        f"{files[i].name} {row[i % 7]}\n" for i, row in enumerate(rank_classes(classifier, files))
    ]
    (directory / "val_map.txt").write_text("".join(lines))
    return directory


def test_top1_and_top5(artifact, data):
    expected = {"pictures": COUNT, "passed_over": 0, "top1": 1 / 7, "top5": 5 / 7}
    assert run_cli_json("eval", artifact, data) == pytest.approx(expected)
    assert run_cli("eval", artifact, data).splitlines()[1].split()[-2:] == ["14.29%", "71.43%"]
    assert catamount.load(artifact).evaluate(data) == catamount.Evaluation(
        COUNT, 0, catamount.Accuracy(1 / 7, 5 / 7), None, None
    )


def test_a_subdirectory_for_each_class(artifact, data):
    for line in (data / "val_map.txt").read_text().splitlines():
        name, index = line.rsplit(maxsplit=1)
        directory = data / graphs.LABELS[int(index)].upper()
        directory.mkdir(exist_ok=True)
        (data / name).rename(directory / name)
    (data / "val_map.txt").rename(data / "notes.txt")
    result = catamount.load(artifact).evaluate(data)
    assert (result.accuracy, result.passed_over) == (catamount.Accuracy(1 / 7, 5 / 7), 1)


def test_agreement_with_another_model(tmp_path, artifact, classifier, data):
    other = graphs.write_classifier(tmp_path / "other.onnx", width=11)
    files = sorted(data.glob("*.png"))
    own, others = rank_classes(classifier, files), rank_classes(other, files)
    classes = own[range(COUNT), np.arange(COUNT) % 7]
    result = run_cli_json("eval", artifact, data, "--against", other)
    assert result["agreement"] == pytest.approx(np.mean(own[:, 0] == others[:, 0]))
    assert 0 < result["agreement"] < 1
    assert result["against"]["top1"] == pytest.approx(np.mean(others[:, 0] == classes))

    model = catamount.load(artifact)
    same = model.evaluate(data, against=model)
    assert (same.agreement, same.against) == (1, same.accuracy)


def compile_color_model(path, order, labels, bias=(0, 0, 0)):
    """A perfect classifier of solid colors. Class `i` is the channel `order[i]`."""
    source = graphs.write_model(
        path.with_suffix(".onnx"),
        """colors (float[batch, 3, 4, 4] x) => (float[batch, 3] y) {
            pooled = GlobalAveragePool(x)
            means = Flatten(pooled)
            y = Gemm(means, matrix, bias)
        }""",
        matrix=np.eye(3, dtype=np.float32)[:, order],
        bias=np.float32(bias),
    )
    catamount.compile(source, preprocess="raw", labels=labels).save(path)
    return path


def write_color_directories(root, names):
    for name, color in zip(names, ("red", "lime", "blue"), strict=True):
        (root / name).mkdir(parents=True)
        Image.new("RGB", (4, 4), color).save(root / name / "image.bmp")
    return root


@pytest.mark.parametrize(
    ("directories", "labels"),
    [
        (["red-apple", "green-pear", "blue-plum"], ["red apple", "green pear", "blue plum"]),
        (["red", "green", "blue"], ["0 red", "1 green", "2 blue"]),
        (["rose\u0301", "e\u0301meraude", "bleute\u0301"], ["rosé", "émeraude", "bleuté"]),
    ],
)
def test_directories_match_labels_in_another_spelling(tmp_path, directories, labels):
    model = compile_color_model(tmp_path / "model.catm", [0, 1, 2], labels)
    result = run_cli_json("eval", model, write_color_directories(tmp_path / "data", directories))
    assert (result["pictures"], result["top1"]) == (3, 1)


def test_directories_are_not_paired_with_the_wrong_classes(tmp_path):
    data = write_color_directories(tmp_path / "data", ["red", "green", "blue"])
    french = compile_color_model(tmp_path / "french.catm", [0, 1, 2], ["rouge", "vert", "bleu"])
    assert "none of the model's labels is 'blue'" in expect_cli_error("eval", french, data)
    unsorted = compile_color_model(tmp_path / "unsorted.catm", [0, 1, 2], None)
    assert "not in the directories' sorted order" in expect_cli_error("eval", unsorted, data)
    in_order = compile_color_model(tmp_path / "sorted.catm", [2, 1, 0], None)
    assert run_cli_json("eval", in_order, data)["top1"] == 1


def test_the_other_model_may_have_another_label_order(tmp_path):
    data = write_color_directories(tmp_path / "data", ["red", "green", "blue"])
    model = compile_color_model(tmp_path / "model.catm", [0, 1, 2], ["red", "green", "blue"])
    other = compile_color_model(tmp_path / "other.catm", [1, 2, 0], ["Green", "Blue", "Red"])
    result = run_cli_json("eval", model, data, "--against", other)
    assert (result["top1"], result["against"]["top1"], result["agreement"]) == (1, 1, 1)
    other = compile_color_model(tmp_path / "other.catm", [1, 2, 0], ["green", "blue", "rouge"])
    assert "the other model: its label 'rouge'" in expect_cli_error(
        "eval", model, data, "--against", other
    )


@pytest.mark.parametrize("bias", [[np.nan] * 3, [0, 0, np.nan]])
def test_nan_scores_are_an_error(tmp_path, bias):
    labels = ["red", "green", "blue"]
    data = write_color_directories(tmp_path / "data", labels)
    good = compile_color_model(tmp_path / "good.catm", [0, 1, 2], labels)
    broken = compile_color_model(tmp_path / "broken.catm", [0, 1, 2], labels, bias)
    assert f"the model outputs NaN for {data}/blue/image.bmp" in expect_cli_error(
        "eval", broken, data
    )
    assert "the other model outputs NaN" in expect_cli_error(
        "eval", good, data, "--against", broken
    )


def test_progress_callback_is_called_and_can_cancel(artifact, data):
    model, calls = catamount.load(artifact), []
    model.evaluate(data, progress=lambda _, done, total: calls.append((done, total)))
    assert calls == [(0, COUNT), (16, COUNT), (COUNT, COUNT)]
    with pytest.raises(ZeroDivisionError):
        model.evaluate(data, progress=lambda *_: 1 / 0)


def test_only_a_terminal_gets_a_progress_bar(artifact, data):
    assert run_process("catamount", "eval", artifact, data).stderr == ""
    screen, terminal = pty.openpty()
    subprocess.run(["catamount", "eval", artifact, data], stderr=terminal, check=True)
    os.close(terminal)
    assert f"16/{COUNT}".encode() in os.read(screen, 4096)
    os.close(screen)


def test_errors_name_the_cause(tmp_path, artifact, classifier, data):
    assert "--preprocess" in expect_cli_error("eval", classifier, data)
    detector = graphs.write_detector(tmp_path / "detector.onnx")
    assert "not a classifier" in expect_cli_error("eval", detector, data, "--preprocess", "raw")
    fewer = graphs.write_classifier(tmp_path / "fewer.onnx", classes=3)
    assert "7 classes, but the other has 3" in expect_cli_error(
        "eval", artifact, data, "--against", fewer
    )
    (tmp_path / "empty").mkdir()
    assert "holds no JPEG" in expect_cli_error("eval", artifact, tmp_path / "empty")
    (data / "photo 18.png").write_text("not an image")
    assert "photo 18.png" in expect_cli_error("eval", artifact, data)
