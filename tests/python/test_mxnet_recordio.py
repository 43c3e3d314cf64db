"""RecordIO files as calibration and evaluation data."""

import struct

import pytest

import catamount
from support import command, graphs, sample_images

MAGIC = struct.pack("<I", 0xCED7230A)


def encode_part(contents, continuation_flag=0):
    return (
        MAGIC
        + struct.pack("<I", continuation_flag << 29 | len(contents))
        + contents
        + bytes(-len(contents) % 4)
    )


def encode_header(*labels):
    """A single label is stored in the header, and multiple labels after it."""
    if len(labels) == 1:
        return struct.pack("<IfQQ", 0, *labels, 0, 0)
    return struct.pack(f"<IfQQ{len(labels)}f", len(labels), 0, 0, 0, *labels)


@pytest.fixture
def image_paths(tmp_path):
    (tmp_path / "images").mkdir()
    return [sample_images.write_image(tmp_path / "images" / f"{i}.jpg", seed=i) for i in range(20)]


def write_records(path, image_paths, labels):
    """The first record is an index. The last contains the magic number, so it is split."""
    records = [
        encode_header(label) + image_path.read_bytes()
        for image_path, label in zip(image_paths, labels, strict=True)
    ]
    last = records.pop()
    parts = encode_part(last[:8], 1), encode_part(last[12:16], 2), encode_part(last[20:], 3)
    path.write_bytes(
        b"".join([encode_part(encode_header(1, 21)), *map(encode_part, records), *parts])
    )
    return path


def test_records_are_evaluated_by_their_labels(artifact, image_paths, tmp_path):
    model = catamount.load(artifact)
    ranked = model.classify(image_paths, top=2)
    labels = [predictions[i % 4 == 0].index for i, predictions in enumerate(ranked)]
    result = model.evaluate(write_records(tmp_path / "VAL.REC", image_paths, labels))
    assert (result.pictures, result.passed_over, result.accuracy.top1) == (20, 1, 0.75)


def test_records_calibrate_like_their_image_files(classifier, image_paths, tmp_path):
    outputs = [
        catamount.compile(
            classifier, preprocess=graphs.PREPROCESS, precision="int8", calibration=data
        )
        .describe()
        .quantization.error
        for data in (
            write_records(tmp_path / "records", image_paths, [0] * 20),
            image_paths[0].parent,
        )
    ]
    assert outputs[0] == outputs[1] > 0


def test_error_names_the_invalid_record(artifact, image_path, tmp_path):
    good = encode_part(encode_header(0) + image_path.read_bytes())
    path = tmp_path / "bad.rec"
    for contents, message in (
        (good + good[:-9], "record 1: the data is truncated"),
        (good + b"garbage!", "record 1: it does not start with RecordIO's magic number"),
        (encode_part(encode_header(0), 1) + good, "record 0: its last part is missing"),
        (encode_part(struct.pack("<IfQQ", 2**32 - 1, 0, 0, 0)), "record 0: the data is truncated"),
        (
            encode_part(encode_header(1, 2) + b"x"),
            "record 0: expected one class, but it has 2 labels",
        ),
        (encode_part(encode_header(0.5) + b"x"), "record 0: "),
        (encode_part(encode_header(0) + b"no image"), "record 0: "),
        (b"", "it holds no images"),
    ):
        path.write_bytes(contents)
        assert f"{path}: {message}" in command.expect_cli_error("eval", artifact, path)


def test_a_real_file_calibrates_and_evaluates_a_real_model(test_data):
    directory = test_data / "models" / "mxnet"
    records = directory / "recordio" / "train_first100.rec"
    compile_options = {
        "shapes": {"data": (1, 3, 32, 32)},
        "preprocess": {"preset": "torchvision", "fit": "stretch"},
    }
    prefix = directory / "cifar_resnet20_v1" / "cifar_resnet20_v1"
    int8 = catamount.compile(prefix, precision="int8", calibration=records, **compile_options)
    result = int8.evaluate(records, against=catamount.compile(prefix, **compile_options))
    assert result.pictures == 100
    assert result.agreement >= 0.9
