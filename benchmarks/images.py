"""The calibration and evaluation images, and the reference preprocessing of each network."""

import argparse
import os
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

# The smaller files of scikit-image are synthetic images and not photographs.
_MIN_PHOTOGRAPH_BYTES = 100_000


@dataclass(frozen=True)
class PreprocessConfig:
    """A network's preprocessing. The defaults are timm's."""

    crop_fraction: float | None = 0.875
    """The fraction of the shorter side that the center crop keeps. None resizes without a crop."""
    interpolation: str = "bicubic"
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)

    def to_catamount_options(self) -> dict[str, str]:
        """Returns the `preprocess` argument of `catamount.compile`."""
        fit = {"resize": f"1/{self.crop_fraction}"} if self.crop_fraction else {"fit": "stretch"}
        return {
            "preset": "torchvision",
            **fit,
            "interpolation": self.interpolation,
            "mean": ",".join(map(str, self.mean)),
            "std": ",".join(map(str, self.std)),
        }

    def compute_geometry(
        self, image_size: tuple[int, int], input_size: int
    ) -> tuple[int, int, int, int]:
        """Returns the resized width and height, and the left and top offsets of the crop."""
        width = height = input_size
        if self.crop_fraction:
            shorter_side = int(input_size / self.crop_fraction)
            width, height = (shorter_side * length // min(image_size) for length in image_size)
        return width, height, round((width - input_size) / 2), round((height - input_size) / 2)

    def load_image(self, file: Path, input_size: int) -> NDArray[np.float32]:
        """Decodes and preprocesses `file` with Pillow. Returns [3, input_size, input_size]."""
        with Image.open(file) as decoded:
            image = decoded.convert("RGB")
        width, height, left, top = self.compute_geometry(image.size, input_size)
        image = image.resize((width, height), Image.Resampling[self.interpolation.upper()])
        crop = image.crop((left, top, left + input_size, top + input_size))
        pixels = np.asarray(crop, np.float32) / 255
        mean, std = np.array([self.mean, self.std], np.float32)
        return np.ascontiguousarray(((pixels - mean) / std).transpose(2, 0, 1))


@dataclass(frozen=True)
class ImageSets:
    """Image files by purpose. `calibration` and `evaluation` are disjoint."""

    calibration: tuple[Path, ...]
    evaluation: tuple[Path, ...]
    originals: tuple[Path, ...]
    """Full-resolution images, as a client would upload them."""


def find_images(directory: Path | None) -> ImageSets:
    """Lists calibration/, eval/ and originals/ in `directory`; without one, scikit-image's data."""
    if directory:
        originals = "originals" if (directory / "originals").exists() else "eval"
        return ImageSets(*(_list_images(directory / n) for n in ("calibration", "eval", originals)))
    package = find_spec("skimage")
    assert package and package.origin
    files = _list_images(Path(package.origin).parent / "data")
    photographs = tuple(file for file in files if file.stat().st_size > _MIN_PHOTOGRAPH_BYTES)
    return ImageSets(photographs[::2], photographs[1::2], photographs)


def add_image_directory_option(parser: argparse.ArgumentParser) -> None:
    test_data = os.environ.get("CATAMOUNT_TEST_DATA")
    parser.add_argument(
        "--pictures",
        dest="image_directory",
        type=Path,
        default=Path(test_data, "images") if test_data else None,
        help="a directory with calibration/ and eval/ (default: $CATAMOUNT_TEST_DATA/images)",
    )


def _list_images(directory: Path) -> tuple[Path, ...]:
    files = sorted(directory.resolve().glob("[!.]*"))
    images = tuple(file for file in files if file.suffix.lower() in (".jpg", ".jpeg", ".png"))
    if not images:
        raise SystemExit(f"there are no JPEG or PNG files in {directory}")
    return images
