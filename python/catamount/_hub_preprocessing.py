"""Translates timm's and Transformers' preprocessing to Catamount's options, and verifies it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from catamount._errors import ModelError
from catamount._results import Array, PreparedImage

if TYPE_CHECKING:
    from PIL.Image import Image

Options = dict[str, str | float | Sequence[float]]

# Width and height: landscape, portrait, square, upscaled, and with even and odd crop margins.
_PROBE_SIZES = ((640, 480), (333, 517), (501, 375), (375, 503), (400, 400), (97, 61))
_PROBE_BLOCK_PIXELS = 8
# In 8-bit pixel values. torchvision's resize, which Transformers uses, differs from Pillow's by
# rounding. A crop that is off by one pixel moves the probe's block edges, a far larger error.
_MAX_PIXEL_ERROR = 2.5
# From this size on, ConvNeXT's processor, which ResNets use too, stretches instead of cropping.
_CONVNEXT_STRETCH_SIZE = 384


def _make_probe(width: int, height: int) -> "Image":
    """Returns random color blocks, far enough from 0 and 255 that filter overshoot fits."""
    from PIL import Image

    blocks = np.random.default_rng(0).integers(48, 208, (height, width, 3), np.uint8)
    rows, columns = np.indices((height, width)) // _PROBE_BLOCK_PIXELS
    return Image.fromarray(blocks[rows, columns])


@dataclass(frozen=True)
class Preprocessor:
    """The preprocessing of a model, as timm or Transformers implements it."""

    transform: Callable[["Image"], Any]
    """Returns one image as [channels, height, width]."""
    channel_count: int
    read_options: Callable[["Preprocessor"], Options]

    def apply(self, image: "Image") -> Array:
        converted = image.convert("L" if self.channel_count == 1 else "RGB")
        return np.asarray(self.transform(converted), np.float32)[np.newaxis]

    def make_example(self) -> Array:
        return self.apply(_make_probe(*_PROBE_SIZES[0]))

    def has_dynamic_size(self) -> bool:
        return self.make_example().shape != self.apply(_make_probe(*_PROBE_SIZES[1])).shape

    def verify(self, preprocess: Callable[["Image"], PreparedImage]) -> None:
        """Compares with Catamount's `preprocess`, since a config may not list every step."""
        for size in _PROBE_SIZES:
            probe = _make_probe(*size)
            actual, expected = preprocess(probe).array, self.apply(probe)
            brighter = self.apply(probe.point(lambda value: value + 1))
            pixel_unit = np.abs(brighter - expected).mean(axis=(2, 3), keepdims=True)
            if actual.shape != expected.shape or np.any(
                np.abs(actual - expected) > _MAX_PIXEL_ERROR * pixel_unit
            ):
                raise _make_unsupported_error(f"the result differs for a {size[0]}x{size[1]} image")


def _make_unsupported_error(cause: str) -> ModelError:
    return ModelError(
        f"the model's preprocessing has a step that Catamount lacks ({cause}); "
        "specify the preprocessing with preprocess="
    )


def make_timm_preprocessor(config: dict[str, Any]) -> Preprocessor:
    """`config` is the result of `timm.data.resolve_data_config`."""
    import timm

    def read_options(preprocessor: Preprocessor) -> Options:
        if config["crop_mode"] == "border":
            raise _make_unsupported_error("crop_mode is 'border'")
        height, width = (math.floor(side / config["crop_pct"]) for side in config["input_size"][1:])
        is_squashed = config["crop_mode"] == "squash"
        return {
            "fit": "stretch" if is_squashed else "crop",
            "resize": _format_resize(height, width, preprocessor),
            "rounding": "torchvision" if is_squashed or height == width else "timm",
            "interpolation": _check_interpolation(config["interpolation"]),
            "channels": "grey" if preprocessor.channel_count == 1 else "rgb",
            "scale": "1/255",
            "mean": config["mean"],
            "std": config["std"],
        }

    return Preprocessor(timm.data.create_transform(**config), config["input_size"][0], read_options)


def make_transformers_preprocessor(processor: Any, channel_count: int) -> Preprocessor:
    """`processor` is a Transformers image processor."""
    from PIL.Image import Resampling

    if hasattr(processor, "data_config"):  # TimmWrapper's.
        return make_timm_preprocessor(processor.data_config)

    def read_options(preprocessor: Preprocessor) -> Options:
        config = processor.to_dict()
        resample = Resampling(config.get("resample", Resampling.BILINEAR))
        color_order = "bgr" if config.get("do_flip_channel_order") else "rgb"
        return {
            **_read_geometry(config, type(processor).__name__, preprocessor),
            **_read_normalization(config),
            "rounding": "transformers",
            "interpolation": _check_interpolation(resample.name.lower()),
            "channels": "grey" if channel_count == 1 else color_order,
        }

    return Preprocessor(
        lambda image: processor(image, return_tensors="pt")["pixel_values"][0],
        channel_count,
        read_options,
    )


def _check_interpolation(name: str) -> str:
    if name not in ("nearest", "bilinear", "bicubic", "lanczos"):
        raise _make_unsupported_error(f"{name} resampling")
    return name


def _format_resize(height: int, width: int, preprocessor: Preprocessor) -> str:
    """Returns the `resize` option for a `height` x `width` image that the input is cropped from."""
    input_height, input_width = preprocessor.make_example().shape[2:]
    if height < input_height or width < input_width:
        raise _make_unsupported_error("it pads the resized image")
    return str(height) if (height, input_height) == (width, input_width) else f"{height}x{width}"


def _read_geometry(
    config: dict[str, Any], processor_class: str, preprocessor: Preprocessor
) -> Options:
    size = (config.get("do_resize") and config.get("size")) or {}
    shortest_edge = size.get("shortest_edge")
    if preprocessor.has_dynamic_size() or not size:
        return {"fit": "crop", "resize": shortest_edge or "none"}

    height, width = (shortest_edge or size.get(side) or 0 for side in ("height", "width"))
    keeps_aspect = shortest_edge is not None
    if processor_class.startswith("ConvNext") and height >= _CONVNEXT_STRETCH_SIZE:
        keeps_aspect = False
    elif processor_class.startswith("Levit") and keeps_aspect:
        height = width = int(256 / 224 * height)
    elif crop_fraction := config.get("crop_pct"):
        keeps_aspect = height == width
        height, width = int(height / crop_fraction), int(width / crop_fraction)
    return {
        "fit": "crop" if keeps_aspect else "stretch",
        "resize": _format_resize(height, width, preprocessor),
    }


def _read_normalization(config: dict[str, Any]) -> Options:
    is_rescaled, is_normalized = config.get("do_rescale"), config.get("do_normalize")
    mean = np.atleast_1d(config["image_mean"] if is_normalized else 0)
    std = np.atleast_1d(config["image_std"] if is_normalized else 1)
    # EfficientNet's processor has these two further steps.
    if is_rescaled and config.get("rescale_offset"):
        mean = mean + 1
    if config.get("include_top"):
        std = std * config["image_std"]
    return {
        "scale": config["rescale_factor"] if is_rescaled else 1,
        "mean": mean.tolist(),
        "std": std.tolist(),
    }
