"""Each preset against the libraries that its framework uses. Every comparison is exact."""

import os
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from PIL import Image

import catamount
from support.images import (
    compile_decoder,
    compile_preprocess,
    decode_with_pillow,
    encode,
    make_noise_image,
)

FILTERS = {
    "nearest": Image.Resampling.NEAREST,
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
}
# Width and height: shrunk, enlarged, both at once, halved, unchanged, and degenerate.
SIZES = [
    (500, 375),
    (375, 500),
    (333, 517),
    (1001, 259),
    (97, 61),
    (150, 900),
    (448, 448),
    (224, 224),
    (256, 259),
    (1, 1),
    (2, 37),
]
ORIENTATION_TAG = 0x0112


@pytest.fixture
def preprocessor(tmp_path):
    return partial(compile_preprocess, tmp_path)


def to_batch(pixels):
    return np.asarray(pixels, np.float32).transpose(2, 0, 1)[None]


def preprocess_torchvision(image, resize=256, interpolation="bilinear"):
    """Resize, CenterCrop(224), ToTensor and Normalize."""
    size = [int(resize * side / min(image.size)) for side in image.size]
    left, top = (round((side - 224) / 2) for side in size)
    crop = image.resize(size, FILTERS[interpolation]).crop((left, top, left + 224, top + 224))
    mean, std = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    return to_batch((np.asarray(crop, np.float32) / np.float32(255) - mean) / std)


def preprocess_caffe(image):
    bgr = cv2.resize(np.asarray(image), (224, 224))[..., ::-1]
    return to_batch(bgr - np.float32([104, 117, 123]))


def preprocess_keras(image):
    """load_img with a target size, and ResNet-50's preprocess_input."""
    bgr = np.asarray(image.resize((224, 224), FILTERS["nearest"]))[..., ::-1]
    return to_batch(bgr - np.float32([103.939, 116.779, 123.68]))


def preprocess_raw(image):
    return to_batch(image.resize((224, 224), FILTERS["bilinear"]))


def preprocess_timm(image):
    return preprocess_torchvision(image, resize=235, interpolation="bicubic")


PRESETS = {
    "torchvision": ({"preset": "torchvision"}, preprocess_torchvision),
    "caffe": ({"preset": "caffe"}, preprocess_caffe),
    "keras": ({"preset": "keras"}, preprocess_keras),
    "raw": ({"preset": "raw"}, preprocess_raw),
    "timm": (
        {"preset": "torchvision", "interpolation": "bicubic", "resize": "1/0.95"},
        preprocess_timm,
    ),
}


@pytest.fixture(params=PRESETS)
def check_preset(request, preprocessor):
    """Asserts that a file is preprocessed exactly as by the preset's framework."""
    options, reference = PRESETS[request.param]
    preprocess = preprocessor(**options)
    return lambda data: np.testing.assert_array_equal(
        preprocess(data).array, reference(decode_with_pillow(data))
    )


@pytest.fixture
def decode(tmp_path):
    return compile_decoder(tmp_path)


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_sizes(check_preset, size):
    check_preset(encode(make_noise_image(size), compress_level=0))


@pytest.mark.parametrize("side", [1008, 1152])  # 4.5 times 224, and 4.5 times 256.
def test_shrunk_checkerboard(check_preset, side):
    squares = np.indices((side, side)).sum(axis=0) % 2 * 255
    check_preset(encode(Image.fromarray(squares.astype(np.uint8))))


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("subsampling", ["4:4:4", "4:2:2", "4:2:0"])
def test_partly_decoded_jpeg(check_preset, subsampling, progressive):
    for size in (613, 301), (301, 613):
        check_preset(
            encode(make_noise_image(size), "JPEG", subsampling=subsampling, progressive=progressive)
        )


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_exif_orientations(check_preset, kind):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[ORIENTATION_TAG] = orientation
        check_preset(encode(make_noise_image((131, 70)), kind, exif=exif))


def test_photographs(check_preset):
    data = os.environ.get("CATAMOUNT_TEST_DATA")
    if not data:
        pytest.skip("CATAMOUNT_TEST_DATA is not set")
    photographs = sorted(Path(data, "images", "originals").glob("*.[jJ][pP]*"))
    assert photographs
    for photograph in photographs:
        check_preset(photograph.read_bytes())


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        ("JPEG", "L", {}),
        ("JPEG", "CMYK", {}),
        ("JPEG", "RGB", {"keep_rgb": True}),
        ("PNG", "1", {}),
        ("PNG", "L", {"transparency": 7}),
        ("PNG", "LA", {}),
        ("PNG", "P", {}),
        ("PNG", "P", {"transparency": 3, "bits": 4}),
        ("PNG", "RGBA", {}),
        ("WEBP", "RGB", {}),
        ("WEBP", "RGBA", {}),
        ("WEBP", "RGBA", {"lossless": True, "exact": True}),
        ("WEBP", "RGB", {"save_all": True, "append_images": [Image.new("RGB", (45, 31))]}),
    ],
)
def test_colour_modes(decode, kind, mode, options):
    image = make_noise_image((45, 31))
    image = image.quantize(16) if mode == "P" else image.convert(mode)
    if mode in ("LA", "RGBA", "CMYK"):
        image = Image.merge(mode, [*image.split()[:-1], image.getchannel(0).rotate(180)])
    data = encode(image, kind, **options)
    np.testing.assert_array_equal(decode(data), decode_with_pillow(data))


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_lanczos(preprocessor, size):
    preprocess = preprocessor(preset="raw", interpolation="lanczos")
    expected = make_noise_image(size).resize((224, 224), Image.Resampling.LANCZOS)
    np.testing.assert_array_equal(preprocess(make_noise_image(size)).array, to_batch(expected))


@pytest.mark.parametrize(
    ("fit", "rounding", "resized", "corner"),
    [
        ("crop", "torchvision", (55, 30), (12, 3)),
        ("crop", "transformers", (55, 30), (11, 3)),
        ("crop", "timm", (56, 30), (12, 3)),
        ("stretch", "torchvision", (39, 30), (4, 3)),
        ("stretch", "transformers", (39, 30), (3, 3)),
    ],
)
def test_resize_to_both_sides_with_each_rounding(preprocessor, fit, rounding, resized, corner):
    image = make_noise_image((93, 50))
    options = {"preset": "raw", "fit": fit, "resize": "30x39", "rounding": rounding}
    left, top = corner
    expected = image.resize(resized, FILTERS["bilinear"]).crop((left, top, left + 32, top + 24))
    np.testing.assert_array_equal(
        preprocessor((1, 3, 24, 32), **options)(image).array, to_batch(expected)
    )
    with pytest.raises(catamount.InputError, match="does not cover the input's 24x40"):
        preprocessor((1, 3, 24, 40), **options)


def test_grey_conversion_precedes_the_resize(preprocessor):
    image = make_noise_image((90, 70))
    prepared = preprocessor((1, 1, 28, 28), preset="raw", channels="grey")(encode(image))
    expected = image.convert("L").resize((28, 28), FILTERS["bilinear"])
    np.testing.assert_array_equal(prepared.array[0, 0], expected)


def test_caffe_training_preprocessing_stretches_and_then_crops(preprocessor):
    image = make_noise_image((500, 375))
    square = cv2.resize(np.asarray(image), (256, 256))
    prepared = preprocessor(preset="caffe", resize="256")(encode(image))
    np.testing.assert_array_equal(prepared.array, preprocess_caffe(square[16:240, 16:240]))


def test_letterbox_into_uint8(preprocessor):
    image = make_noise_image((200, 90))
    preprocess = preprocessor(
        (1, 64, 64, 3),
        onnx.TensorProto.UINT8,
        preset="raw",
        fit="letterbox",
        interpolation="opencv-linear",
    )
    prepared = preprocess(encode(image))
    expected = np.full((1, 64, 64, 3), 114, np.uint8)
    expected[0, 17:46] = cv2.resize(np.asarray(image), (64, 29))
    np.testing.assert_array_equal(prepared.array, expected, strict=True)
    assert tuple(prepared.scale) == (64 / 200, 29 / 90)
    assert tuple(prepared.offset) == (0, 17)


def test_scale_and_offset_of_a_crop(preprocessor, tmp_path):
    make_noise_image((500, 375)).save(tmp_path / "photo.jpg")
    prepared = preprocessor(preset="torchvision")(tmp_path / "photo.jpg")
    assert tuple(prepared.scale) == (341 / 500, 256 / 375)
    assert tuple(prepared.offset) == (-58, -16)


def test_dynamic_sides_follow_the_resized_image(preprocessor):
    image = make_noise_image((100, 70))
    prepared = preprocessor((1, 3, "height", "width"), preset="raw", resize="32")(encode(image))
    expected = to_batch(image.resize((45, 32), FILTERS["bilinear"]))
    np.testing.assert_array_equal(prepared.array, expected)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_truncated_file_is_an_error(preprocessor, kind):
    data = encode(make_noise_image((100, 400)), kind)
    with pytest.raises(catamount.Error, match="truncated"):
        preprocessor(preset="torchvision")(data[:-100])


def test_options_are_required_without_a_preset(preprocessor):
    with pytest.raises(catamount.Error, match="lacks fit, interpolation, channels, mean, std"):
        preprocessor(scale="1/255")
