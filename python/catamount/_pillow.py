"""Support for Pillow images. Pillow is imported only if the caller has already imported it."""

import io
import sys
from typing import TYPE_CHECKING, TypeGuard

from catamount._errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image


def is_pillow_image(value: object) -> "TypeGuard[Image]":
    pillow = sys.modules.get("PIL.Image")
    return pillow is not None and isinstance(value, pillow.Image)


def encode_png(image: "Image") -> bytes:
    """Applies the EXIF orientation, and returns an uncompressed PNG for the C++ image decoder."""
    from PIL import ImageOps

    if image.mode in ("I", "F"):
        raise InputError(
            f"an image of mode {image.mode} has no known range; convert it to mode L or RGB"
        )
    file = io.BytesIO()
    try:
        oriented = ImageOps.exif_transpose(image)
        # Conversion to RGB would clip 16-bit grayscale values.
        pixels = oriented if image.mode.startswith("I;16") else oriented.convert("RGB")
        pixels.save(file, "PNG", compress_level=0)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the image: {error}") from error
    return file.getvalue()
