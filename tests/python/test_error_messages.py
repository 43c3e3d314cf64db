"""An exception suggests a Python keyword as the remedy, never a CLI flag or a C++ field."""

import re

import pytest

import catamount
from support import graphs

FOREIGN_OPTION = re.compile(r"(?<![\w-])--[a-z]|Options::")


def assert_suggests(keyword, call):
    with pytest.raises(catamount.Error) as raised:
        call()
    message = str(raised.value)
    assert f"{keyword}=" in message
    assert not FOREIGN_OPTION.search(message)


@pytest.mark.parametrize(
    ("keyword", "options"),
    [
        ("on_cpu", {"on_cpu": "conv"}),
        ("calibration", {"precision": "int8"}),
        ("calibration", {"precision": "half", "tolerance": 0.1}),
    ],
)
def test_an_invalid_compile_option_names_the_keyword(classifier, keyword, options):
    assert_suggests(keyword, lambda: catamount.compile(classifier, **options))


def test_missing_preprocessing_names_the_keyword(classifier, image_path):
    assert_suggests("preprocess", lambda: catamount.compile(classifier).classify(image_path))


def test_an_unknown_input_size_names_the_keyword(tmp_path):
    source = graphs.write_classifier(tmp_path / "model.onnx", shape="1, 3, height, width")
    assert_suggests("shapes", lambda: catamount.compile(source).sample_inputs())


@pytest.mark.parametrize(
    ("keyword", "path"),
    [("shapes", "resnet-50"), ("weights", "deploy.prototxt"), ("operators", "custom.onnx")],
)
def test_an_import_error_names_the_keyword(in_sample_directory, tmp_path, keyword, path):
    (tmp_path / "model.caffemodel").unlink()
    assert_suggests(keyword, lambda: catamount.compile(path))
