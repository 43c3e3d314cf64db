"""Invalid input gives a one-line error: exit status 1 in the CLI, and an exception in Python."""

import numpy as np
import onnx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import catamount
from support import graphs
from support.command import expect_cli_error

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 26454\n"


def get_error_message(error_type, function, *args, **kwargs):
    with pytest.raises(error_type) as caught:
        function(*args, **kwargs)
    assert isinstance(caught.value, catamount.Error)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("corrupt", "error_type", "cause"),
    [
        (lambda path: path.unlink(), catamount.FileError, "No such file"),
        (lambda path: (path.unlink(), path.mkdir()), catamount.FileError, "directory"),
        (lambda path: path.write_bytes(LFS_POINTER), catamount.FileError, "Git LFS"),
        (lambda path: path.write_bytes(b""), catamount.ModelError, ""),
        (lambda path: path.write_bytes(b"<html>Not found</html>"), catamount.ModelError, ""),
        (lambda path: path.write_bytes(path.read_bytes()[:700]), catamount.ModelError, "truncated"),
    ],
    ids=["missing", "directory", "lfs", "empty", "html", "truncated"],
)
def test_the_error_names_an_invalid_file(classifier, artifact, corrupt, error_type, cause):
    for path, open_model in ((classifier, catamount.compile), (artifact, catamount.load)):
        corrupt(path)
        for message in (
            get_error_message(error_type, open_model, path),
            expect_cli_error("inspect", path),
        ):
            assert str(path) in message
            assert cause in message.replace(str(path), "")


def test_load_rejects_a_source_model(classifier):
    assert "artifact" in get_error_message(catamount.ModelError, catamount.load, classifier)


@settings(
    max_examples=150,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(data=st.data())
def test_a_corrupt_artifact_is_rejected_or_gives_correct_results(artifact, data):
    x = graphs.make_noise(*graphs.SHAPE)
    expected = catamount.load(artifact).run(x)[0]
    contents = bytearray(artifact.read_bytes())
    contents[data.draw(st.sampled_from(np.flatnonzero(contents).tolist()))] ^= 0x10
    damaged = artifact.with_name("damaged.catm")
    damaged.unlink(missing_ok=True)
    damaged.write_bytes(contents)
    try:
        actual = catamount.load(damaged).run(x)[0]
    except catamount.ModelError as error:
        assert damaged.name in str(error)
    else:  # The damage is in a part that this run does not read.
        np.testing.assert_array_equal(actual, expected)


def test_the_cli_reports_corrupt_weights(artifact, image_path):
    contents = artifact.read_bytes()
    bias = graphs.make_noise(7, seed=2).tobytes()
    assert bias in contents
    artifact.write_bytes(contents.replace(bias, bytes(len(bias))))
    assert "damaged" in expect_cli_error("run", artifact, image_path).replace(
        str(artifact.parent), ""
    )


@pytest.mark.parametrize(
    ("inputs", "causes"),
    [
        ({"image": graphs.make_noise(*graphs.SHAPE)}, ["image", "x"]),
        ({}, ["'x'"]),
        (graphs.make_noise(1, 3, 16, 17), ["'x'", "16", "17"]),
        (graphs.make_noise(3, 16, 16), ["'x'", "[3, 16, 16]"]),
        (np.zeros(graphs.SHAPE, np.int64), ["'x'", "int64", "float32"]),
        (np.zeros(graphs.SHAPE, np.uint16), ["'x'", "uint16", "float32"]),
        (np.zeros(graphs.SHAPE, np.complex64), ["'x'", "complex64"]),
        (np.zeros(graphs.SHAPE, "datetime64[s]"), ["'x'", "datetime64"]),
        (None, ["'x'", "object"]),
        ("photo.jpg", ["'x'", "<U9"]),
        ([[1], [2, 3]], ["expected an array"]),
    ],
)
def test_an_invalid_array_is_rejected(artifact, inputs, causes):
    message = get_error_message(catamount.InputError, catamount.load(artifact).run, inputs)
    assert all(cause in message for cause in causes), message


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"shapes": {"image": (1, 3, 16, 16)}}, "image"),
        ({"shapes": {"x": (1, 3, 16)}}, "x"),
        ({"shapes": {"x": (1, -1, 16, 16)}}, "-1"),
        ({"shapes": (1, 3, 16, 16)}, "by input name"),
        ({"outputs": "nowhere"}, "nowhere"),
        ({"target": "abacus"}, "abacus"),
        ({"preprocess": "sepia"}, "torchvision"),
        ({"preprocess": {"preset": "raw", "colour": "red"}}, "colour"),
        ({"activation": "tanh"}, "softmax"),
        ({"labels": {0: "ant"}}, "list"),
        ({"cores": 0}, "0"),
    ],
)
def test_the_error_names_an_invalid_option(classifier, options, cause):
    message = get_error_message(catamount.Error, catamount.compile, classifier, **options)
    assert cause in message.replace(str(classifier), "")


def test_a_remedy_is_worded_for_the_calling_interface(classifier):
    message = get_error_message(catamount.InputError, catamount.compile, classifier, on_cpu="conv")
    assert message.startswith("on_cpu= needs a GPU")
    assert "--on-cpu needs a GPU" in expect_cli_error("inspect", classifier, "--on-cpu", "conv")


def test_preprocessing_is_never_guessed(classifier, image_path):
    model = catamount.compile(classifier)
    assert "preprocess" in get_error_message(catamount.InputError, model.preprocess, image_path)
    assert "preprocess" in get_error_message(catamount.InputError, model.classify, image_path)
    assert "--preprocess" in expect_cli_error("run", classifier, image_path)


def test_the_error_names_an_invalid_image(artifact, image_path):
    model = catamount.load(artifact)
    assert "ndarray" in get_error_message(catamount.InputError, model.classify, np.zeros((8, 8, 3)))
    for contents in (image_path.read_bytes()[:-40], b"GIF89a", b""):
        image_path.write_bytes(contents)
        get_error_message(catamount.InputError, model.classify, contents)
        assert image_path.name in get_error_message(
            catamount.InputError, model.classify, image_path
        )
        assert image_path.name in expect_cli_error("run", artifact, image_path)


@pytest.fixture
def unsupported(classifier):
    model = onnx.load(classifier)
    model.graph.node[1].op_type = "Swizzle"
    model.graph.node[3].op_type = "Frobnicate"
    onnx.save(model, classifier)
    return classifier


def test_all_unsupported_operators_are_listed_at_once(unsupported):
    from_python = get_error_message(catamount.ModelError, catamount.compile, unsupported)
    for message in (from_python, expect_cli_error("inspect", unsupported)):
        assert "Swizzle" in message
        assert "Frobnicate" in message


def test_a_failed_compile_preserves_the_old_output(artifact, unsupported, tmp_path):
    before = artifact.read_bytes(), set(tmp_path.iterdir())
    expect_cli_error("compile", unsupported, "-o", artifact)
    assert (artifact.read_bytes(), set(tmp_path.iterdir())) == before


def test_the_error_names_an_unwritable_output(classifier, tmp_path):
    output_path = tmp_path / "missing" / "m.catm"
    assert str(output_path) in expect_cli_error("compile", classifier, "-o", output_path)
    assert str(output_path) in get_error_message(
        OSError, catamount.compile(classifier).save, output_path
    )
