"""One small image file for each decoding path of each codec. They seed the fuzzer."""

import functools

import pillow_heif
from PIL import ExifTags, Image

from support.images import encode, make_noise_image

# The format, the mode and Pillow's options, by name.
CODEC_SAMPLES = {
    "jpeg": ("JPEG", "RGB", {}),
    "jpeg grey": ("JPEG", "L", {}),
    "jpeg cmyk": ("JPEG", "CMYK", {}),
    "jpeg progressive": ("JPEG", "RGB", {"progressive": True}),
    "png": ("PNG", "RGBA", {}),
    "png palette": ("PNG", "P", {}),
    "png 1-bit": ("PNG", "1", {}),
    "png 16-bit": ("PNG", "I;16", {}),
    "webp": ("WEBP", "RGB", {}),
    "webp lossless": ("WEBP", "RGB", {"lossless": True}),
    "bmp": ("BMP", "RGB", {}),
    "bmp palette": ("BMP", "P", {}),
    "bmp 1-bit": ("BMP", "1", {}),
    "tiff": ("TIFF", "RGBA", {}),
    "tiff cmyk": ("TIFF", "CMYK", {"compression": "packbits"}),
    "tiff palette": ("TIFF", "P", {"compression": "tiff_lzw"}),
    "tiff 16-bit": ("TIFF", "I;16", {"compression": "tiff_adobe_deflate"}),
    "gif": ("GIF", "P", {"transparency": 3, "comment": "x"}),
    "avif": ("AVIF", "RGB", {"speed": 10}),
    "avif alpha": ("AVIF", "RGBA", {"speed": 10}),
    "heic": ("HEIF", "RGB", {}),
}


@functools.cache
def encode_codec_samples():
    """Returns CODEC_SAMPLES as 16x12 files, rotated by an EXIF tag where the format has one."""
    pillow_heif.register_heif_opener()
    image, exif = make_noise_image((16, 12)), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    images = {
        "P": image.quantize(16),
        "I;16": image.convert("L").convert("I;16"),
        "RGBA": Image.merge("RGBA", [*image.split(), image.getchannel(0)]),
    }
    return {
        name: encode(images.get(mode) or image.convert(mode), kind, exif=exif.tobytes(), **options)
        for name, (kind, mode, options) in CODEC_SAMPLES.items()
    }
