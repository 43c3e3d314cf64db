"""Encoding test images, and decoding them with Pillow and with Catamount."""

import io

import numpy as np
import onnx
from PIL import Image, ImageOps

import catamount


def compile_preprocess(directory, shape=(1, 3, 224, 224), dtype=onnx.TensorProto.FLOAT, **options):
    """Compiles an identity model, and returns its `preprocess` method."""
    x, y = (onnx.helper.make_tensor_value_info(name, dtype, shape) for name in "xy")
    node = onnx.helper.make_node("Identity", ["x"], ["y"])
    model = onnx.helper.make_model(
        onnx.helper.make_graph([node], "identity", [x], [y]),
        opset_imports=[onnx.helper.make_opsetid("", 17)],
    )
    path = directory / "identity.onnx"
    onnx.save(model, path)
    return catamount.compile(path, preprocess=options, cores=1).preprocess


def compile_decoder(directory):
    """Returns a function from an image to its pixel values, as float32 [height, width, 3]."""
    preprocess = compile_preprocess(directory, (1, "height", "width", 3), preset="raw")
    return lambda image: preprocess(image).array[0]


def make_noise_image(size):
    pixels = np.random.default_rng(size).integers(0, 256, (size[1], size[0], 3), dtype=np.uint8)
    return Image.fromarray(pixels)


def encode(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def decode_with_pillow(data):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB")
