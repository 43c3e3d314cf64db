"""`catamount run` on images, and what it prints."""

import os

import numpy as np
import pytest

import catamount
from support import graphs, sample_images
from support.command import expect_cli_error, run_cli, run_cli_json


def format_predictions(predictions):
    return [f"probability={p.probability:.6f}, class={p.label}" for p in predictions]


def test_a_classifier_prints_its_top_five(artifact, image_path):
    expected = format_predictions(catamount.load(artifact).classify(image_path))
    assert len(expected) == 5
    assert run_cli("run", artifact, image_path).splitlines() == expected
    assert run_cli("run", artifact, image_path, "--top", 2).splitlines() == expected[:2]
    assert len(run_cli("run", artifact, image_path, "--top", 99).splitlines()) == len(graphs.LABELS)


def test_a_source_model_takes_the_compile_options(classifier, artifact, image_path, tmp_path):
    labels = tmp_path / "labels.txt"
    labels.write_text("\n".join(graphs.LABELS))
    options = (*graphs.PREPROCESS_FLAGS, "--labels", labels)
    assert run_cli("run", *options, classifier, image_path) == run_cli("run", artifact, image_path)


def test_json_has_each_prediction(artifact, image_path):
    (result,) = run_cli_json("run", artifact, image_path, "--top", 3, "--cores", 1)
    assert result["input"] == str(image_path)
    assert result["predictions"] == [
        {"index": p.index, "label": p.label, "probability": pytest.approx(p.probability, rel=1e-5)}
        for p in catamount.load(artifact).classify(image_path, top=3)
    ]


def test_a_directory_runs_its_images_in_sorted_order(artifact, tmp_path):
    directory = tmp_path / "photos"
    (directory / "inner.jpg").mkdir(parents=True)
    (directory / "notes.txt").write_text("not an image")
    (directory / "._a.png").write_text("not an image")
    names = ["a.png", "b.JPEG", "c.webp"]
    files = [sample_images.write_image(directory / name, seed) for seed, name in enumerate(names)]

    model = catamount.load(artifact)
    expected = [
        line for f in files for line in (f"{f}:", *format_predictions(model.classify(f, top=1)))
    ]
    saved = tmp_path / "out.npz"
    assert run_cli("run", artifact, directory, "--top", 1, "-o", saved).splitlines() == expected
    with np.load(saved) as arrays:
        assert list(arrays) == [f"{name}/y" for name in names]
        np.testing.assert_array_equal(arrays["b.JPEG/y"], model.run(model.preprocess(files[1]))[0])
    assert "two are named a.png" in expect_cli_error(
        "run", artifact, directory, files[0], "-o", saved, status=2
    )


def test_a_directory_without_images_is_an_error(artifact, tmp_path):
    assert "holds no" in expect_cli_error("run", artifact, tmp_path)


def test_each_row_of_a_batch_is_ranked(artifact, tmp_path):
    batch = tmp_path / "batch.npy"
    np.save(batch, graphs.make_noise(2, 3, 16, 16))
    lines = run_cli("run", artifact, batch, "--top", 1).splitlines()
    assert lines[::2] == [f"{batch}[0]:", f"{batch}[1]:"]
    assert [result["row"] for result in run_cli_json("run", artifact, batch)] == [0, 1]


def test_other_models_print_named_outputs_with_scale_and_offset(image_path, tmp_path):
    detector = graphs.write_detector(tmp_path / "detector.onnx")
    arguments = ("run", detector, image_path, "--preprocess", "raw", "--fit", "letterbox")
    placement, boxes, heat = run_cli(*arguments).splitlines()
    assert placement == "scale=(0.25, 0.25), offset=(0, 4)"
    assert boxes.startswith("boxes: float32[1, 4, 16, 16] = ")
    assert heat.endswith(" ...")

    (result,) = run_cli_json(*arguments)
    assert (result["scale"], result["offset"]) == ([0.25, 0.25], [0, 4])
    model = catamount.compile(detector, preprocess={"preset": "raw", "fit": "letterbox"})
    for name, expected in dict(model.run(model.preprocess(image_path))).items():
        output = result["outputs"][name]
        actual = np.array(output["data"], output["dtype"]).reshape(output["shape"])
        np.testing.assert_array_equal(actual, expected)


def test_control_characters_in_labels_and_file_names_are_escaped(classifier, image_path, tmp_path):
    label = 'a "{}" %s \\ \x1b[2J\x07 猫'
    artifact = tmp_path / "odd.catm"
    catamount.compile(classifier, preprocess=graphs.PREPROCESS, labels=[label] * 7).save(artifact)
    unusual_path = image_path.rename(tmp_path / os.fsdecode(b"a\n\x1b[1m{}\xff.jpg"))

    heading, line = run_cli("run", artifact, unusual_path, unusual_path, "--top", 1).splitlines()[
        :2
    ]
    assert heading.endswith("a\\x0a\\x1b[1m{}\ufffd.jpg:")
    assert line.endswith('class=a "{}" %s \\ \\x1b[2J\\x07 猫')
    (result,) = run_cli_json("run", artifact, unusual_path)
    assert result["input"].endswith("a\n\x1b[1m{}\ufffd.jpg")
    assert result["predictions"][0]["label"] == label
    assert "\x1b" not in expect_cli_error("run", artifact, f"{unusual_path}.missing")


def test_a_failed_run_preserves_the_existing_output(artifact, image_path, tmp_path):
    saved = tmp_path / "out.npz"
    np.savez(saved, old=np.zeros(1))
    old_contents = saved.read_bytes()
    before = set(tmp_path.iterdir())
    expect_cli_error("run", artifact, tmp_path / "missing.jpg", "-o", saved)
    assert saved.read_bytes() == old_contents
    assert set(tmp_path.iterdir()) == before
