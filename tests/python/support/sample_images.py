"""Seeded test images."""

import numpy as np
from PIL import Image


def write_image(path, seed=0, size=(64, 32)):
    """Writes smooth colours in the format that the path's suffix names."""
    corners = np.random.default_rng(seed).integers(0, 256, (2, 2, 3), dtype=np.uint8)
    Image.fromarray(corners).resize(size, Image.Resampling.BILINEAR).save(path)
    return path
