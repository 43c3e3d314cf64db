"""A Pillow image gives the same results as the file that it was opened from."""

import pytest
from numpy.testing import assert_array_equal
from PIL import ExifTags, Image

import catamount
from support import graphs


@pytest.fixture
def model(artifact):
    return catamount.load(artifact, cores=1)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P", "1", "I;16", "CMYK"])
def test_every_mode_is_preprocessed_like_its_file(model, image_path, tmp_path, mode):
    path = tmp_path / ("image.jpg" if mode == "CMYK" else "image.png")
    image = Image.open(image_path)
    if mode == "I;16":
        image = image.convert("L").convert("I").point(lambda value: value * 257)
    image.convert(mode).save(path)
    assert_array_equal(model.preprocess(Image.open(path)).array, model.preprocess(path).array)


def test_exif_orientation_is_applied_once_without_modifying_the_image(model, image_path, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.open(image_path).save(tmp_path / "sideways.jpg", exif=exif)
    image = Image.open(tmp_path / "sideways.jpg")
    assert_array_equal(model.preprocess(image).array, model.preprocess(image.filename).array)
    assert image.size == (64, 32)


def test_classify_run_and_submit_accept_pillow_images(model, image_path):
    image = Image.open(image_path)
    assert model.classify([image, image_path]) == [model.classify(image)] * 2
    for outputs in model.run(image), model.run({"x": image}), model.submit(image).result():
        assert_array_equal(outputs[0], model.run(model.preprocess(image_path))[0])


def test_unsupported_images_are_rejected(model, classifier, image_path):
    with pytest.raises(catamount.InputError, match="mode F has no known range"):
        model.classify(Image.new("F", (8, 8)))
    with pytest.raises(catamount.InputError, match="does not accept Pillow images"):
        catamount.compile(
            classifier,
            preprocess=graphs.PREPROCESS,
            precision="int8",
            calibration=[Image.new("RGB", (16, 16))],
        )
    image_path.write_bytes(image_path.read_bytes()[:-40])
    with pytest.raises(catamount.InputError, match="truncated"):
        model.classify(Image.open(image_path))
