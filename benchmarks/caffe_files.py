"""Writes Caffe model files without Caffe."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

Blobs = Mapping[str, Sequence[ArrayLike]]

# The protobuf field numbers of a network's layers, a layer's name and a layer's blobs.
_FIELD_NUMBERS = {"current": (100, 1, 7), "v1": (2, 4, 6)}


def _encode_varint(number: int) -> bytes:
    return (
        bytes([number])
        if number < 128
        else bytes([number & 127 | 128]) + _encode_varint(number >> 7)
    )


def _encode_field(number: int, payload: bytes) -> bytes:
    return _encode_varint(number << 3 | 2) + _encode_varint(len(payload)) + payload


def encode_blob(values: ArrayLike, *, legacy_shape: bool = False, double: bool = False) -> bytes:
    """Returns a BlobProto. `legacy_shape` uses the fields num, channels, height and width."""
    array = np.asarray(values, "<f8" if double else "<f4")
    if legacy_shape:
        dims = (1,) * (4 - array.ndim) + array.shape
        shape = b"".join(
            _encode_varint(i << 3) + _encode_varint(dim) for i, dim in enumerate(dims, 1)
        )
    else:
        shape = _encode_field(7, _encode_field(1, b"".join(map(_encode_varint, array.shape))))
    return shape + _encode_field(8 if double else 5, array.tobytes())


def encode_caffemodel(blobs: Blobs, syntax: str = "current", *, double: bool = False) -> bytes:
    """Returns a NetParameter with the weights in `blobs`, which are by layer name."""
    layer_field, name_field, blob_field = _FIELD_NUMBERS[syntax]
    layers = []
    for name, arrays in blobs.items():
        encoded = (
            encode_blob(array, legacy_shape=syntax == "v1", double=double) for array in arrays
        )
        fields = [
            _encode_field(name_field, name.encode()),
            *(_encode_field(blob_field, blob) for blob in encoded),
        ]
        layers.append(_encode_field(layer_field, b"".join(fields)))
    return b"".join(layers)


def format_layer(
    kind: str, name: str, bottoms: str = "", tops: str | None = None, params: str = ""
) -> str:
    """Returns a prototxt layer. Blob names are separated by spaces; `tops` defaults to `name`."""
    connections = [f'bottom: "{blob}"' for blob in bottoms.split()]
    connections += [f'top: "{blob}"' for blob in (name if tops is None else tops).split()]
    return f'layer {{ name: "{name}" type: "{kind}" {" ".join(connections)} {params} }}\n'


def format_input_layer(name: str, shape: Sequence[int]) -> str:
    dims = " ".join(f"dim: {dim}" for dim in shape)
    return format_layer("Input", name, params=f"input_param {{ shape {{ {dims} }} }}")


def write_network(prototxt: Path, text: str, blobs: Blobs | None = None) -> Path:
    """Writes `text` to `prototxt`, and any `blobs` to a .caffemodel file next to it."""
    prototxt.write_text(text)
    if blobs:
        prototxt.with_suffix(".caffemodel").write_bytes(encode_caffemodel(blobs))
    return prototxt
