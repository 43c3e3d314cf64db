"""Writes MXNet checkpoints without MXNet."""

import json
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Entry: TypeAlias = tuple[int, int]  # A node index and an output index.

_DTYPES = ("float32", "float64", "float16", "uint8", "int32", "int8", "int64")
_RECORD_MAGIC = {1: 0xF993FAC8, 2: 0xF993FAC9, 3: 0xF993FACA}
_AUXILIARY_STATES = ("moving_mean", "moving_var", "running_mean", "running_var")


def encode_params(arrays: Mapping[str, NDArray[Any]], version: int = 2) -> bytes:
    """Returns a .params file. In version 0, records have no magic number."""
    parts = [struct.pack("<QQQ", 0x112, 0, len(arrays))]
    for array in arrays.values():
        if version >= 1:
            parts.append(struct.pack("<I", _RECORD_MAGIC[version]))
        if version >= 2:
            parts.append(struct.pack("<i", 0))  # Dense storage.
        shape_format = f"<I{array.ndim}{'q' if version else 'I'}"
        parts.append(struct.pack(shape_format, array.ndim, *array.shape))
        parts += [struct.pack("<iii", 1, 0, _DTYPES.index(array.dtype.name)), array.tobytes()]
    parts.append(struct.pack("<Q", len(arrays)))
    for name in arrays:
        key = f"{'aux' if name.endswith(_AUXILIARY_STATES) else 'arg'}:{name}".encode()
        parts += [struct.pack("<Q", len(key)), key]
    return b"".join(parts)


class Checkpoint:
    """A symbol and its weights, built node by node."""

    def __init__(self) -> None:
        self.nodes: list[dict[str, Any]] = []
        self.arrays: dict[str, NDArray[Any]] = {}

    def add_node(self, op: str, name: str, *inputs: Entry, **attributes: object) -> Entry:
        attribute_strings = {key: str(value) for key, value in attributes.items()}
        entries = [[*entry, 0] for entry in inputs]
        self.nodes.append({"op": op, "name": name, "attrs": attribute_strings, "inputs": entries})
        return len(self.nodes) - 1, 0

    def add_input(self, name: str = "data", dtype: str = "float32") -> Entry:
        return self.add_node("null", name, __dtype__=_DTYPES.index(dtype))

    def add_weight(self, name: str, array: NDArray[Any]) -> Entry:
        self.arrays[name] = np.ascontiguousarray(array)
        return self.add_input(name, array.dtype.name)

    def make_symbol(self, heads: Sequence[Entry]) -> dict[str, Any]:
        return {
            "nodes": self.nodes,
            "arg_nodes": [i for i, node in enumerate(self.nodes) if node["op"] == "null"],
            "heads": [[*head, 0] for head in heads],
            "attrs": {"mxnet_version": ["int", 10901]},
        }

    def save(self, prefix: Path, *heads: Entry) -> Path:
        """Writes epoch 0, and returns `prefix`."""
        Path(f"{prefix}-symbol.json").write_text(json.dumps(self.make_symbol(heads)))
        Path(f"{prefix}-0000.params").write_bytes(encode_params(self.arrays))
        return prefix
