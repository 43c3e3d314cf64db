"""Converts the arguments of the public API to the types that the extension module accepts."""

import operator
import os
import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from catamount._errors import FileError, InputError
from catamount._pillow import encode_png, is_pillow_image
from catamount._results import Array

if TYPE_CHECKING:
    from PIL.Image import Image


@runtime_checkable
class SupportsDLPack(Protocol):
    def __dlpack__(self, *, stream: None = None) -> Any: ...


PathLike: TypeAlias = str | os.PathLike[str]
ImageLike: TypeAlias = "PathLike | bytes | bytearray | memoryview | Image"
ArrayInput: TypeAlias = ArrayLike | SupportsDLPack
Inputs: TypeAlias = Mapping[str, ArrayInput] | ArrayInput
OutputBuffers: TypeAlias = Mapping[str, Array | None] | Sequence[Array | None] | Array
Calibration: TypeAlias = PathLike | Inputs | Iterable[Inputs]
Shapes: TypeAlias = Mapping[str, Sequence[int | None]]
Names: TypeAlias = str | Iterable[str]
Preprocessing: TypeAlias = str | Mapping[str, str | float | Sequence[float]]

_DYNAMIC_BATCH = -1


def as_array(value: object) -> Array:
    """Returns a C-contiguous, aligned array in native byte order, copying only if necessary."""
    try:
        if isinstance(value, bytes):
            value = memoryview(value)  # NumPy would interpret bytes as one string scalar.
        elif not hasattr(value, "__array__") and isinstance(value, SupportsDLPack):
            value = np.from_dlpack(value)
        array = np.asarray(value, order="C")
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"expected an array: {error}") from error
    if array.flags.aligned and array.dtype.isnative:
        return array
    return array.astype(array.dtype.newbyteorder("="))


def as_output_buffers(out: OutputBuffers, output_names: Collection[str]) -> dict[str, Array]:
    """Returns the arrays of `out` by output name. A copy would lose the result, so none is made."""
    if not isinstance(out, Mapping):
        arrays = out if isinstance(out, Sequence) else [out]
        if len(arrays) != len(output_names):
            raise InputError(
                f"out: expected one entry for each of the outputs {list(output_names)}, "
                f"but got {len(arrays)}; pass None or use a dict to omit an output"
            )
        out = dict(zip(output_names, arrays, strict=True))
    return {name: _check_buffer(name, array) for name, array in out.items() if array is not None}


def _check_buffer(name: str, array: object) -> Array:
    if not isinstance(array, np.ndarray):
        problem = f"is a {type(array).__name__}; expected a NumPy array"
    elif not array.flags.writeable:
        problem = "is read-only"
    elif not array.flags.c_contiguous:
        problem = f"is not C-contiguous: its strides are {array.strides}"
    elif not (array.flags.aligned and array.dtype.isnative):
        problem = "is not aligned, or not in native byte order"
    else:
        return array
    raise InputError(f"out: the buffer for output {name!r} {problem}")


def as_image_source(image: object) -> bytes | Path:
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if isinstance(image, str | os.PathLike):
        return Path(image)
    if is_pillow_image(image):
        return encode_png(image)
    raise InputError(
        "expected a Pillow image, or the path or the bytes of an image file, "
        f"not {type(image).__name__}"
    )


def as_names(names: Names | None) -> list[str]:
    if names is None:
        return []
    return [names] if isinstance(names, str) else list(names)


def as_shapes(shapes: Shapes | None) -> dict[str, list[int]]:
    def as_dimension(axis: int, size: Any) -> int:
        return _DYNAMIC_BATCH if axis == 0 and size is None else operator.index(size)

    try:
        return {
            name: [as_dimension(axis, size) for axis, size in enumerate(shape)]
            for name, shape in (shapes or {}).items()
        }
    except (AttributeError, TypeError):
        raise InputError(
            f"expected shapes like {{'x': (1, 3, 224, 224)}}, by input name; got {shapes!r}"
        ) from None


def as_labels(labels: PathLike | Sequence[str] | None) -> list[str] | Path:
    if isinstance(labels, str | os.PathLike):
        return Path(labels)
    if isinstance(labels, Mapping):
        raise InputError("expected labels as a file, or as a list in class index order; got a dict")
    return [] if labels is None else [str(label) for label in labels]


def as_preprocess_options(preprocess: Preprocessing | None) -> dict[str, str]:
    if isinstance(preprocess, str):
        return {"preset": preprocess}
    return {name: ",".join(map(str, np.ravel(value))) for name, value in (preprocess or {}).items()}


def as_calibration(data: Calibration | None) -> Path | Iterator[dict[str, Array]] | None:
    """Returns the path of an image data set, or an iterator over batches by input name.

    In a batch, the name "" refers to the only input of a single-input model.
    """
    if data is None:
        return None
    if isinstance(data, str | os.PathLike):
        path = Path(data)
        return iter([_read_arrays(path)]) if path.suffix.lower() in (".npy", ".npz") else path
    is_one_batch = not isinstance(data, Iterable) or isinstance(
        data, Mapping | SupportsDLPack | memoryview
    )
    batches: Iterable[object] = [data] if is_one_batch else data  # type: ignore[assignment]
    return map(_as_batch, batches)


def _as_batch(batch: object) -> dict[str, Array]:
    values = batch if isinstance(batch, Mapping) else {"": batch}
    if any(map(is_pillow_image, values.values())):
        raise InputError(
            "calibration does not accept Pillow images; pass a directory or a list file"
        )
    return {name: as_array(value) for name, value in values.items()}


def _read_arrays(path: Path) -> dict[str, Array]:
    try:
        with path.open("rb") as file:
            arrays = _as_batch(np.load(file))
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: it is not a NumPy file of numbers") from error
    # numpy.savez(file, array) stores an unnamed array as "arr_0".
    return {"": arrays["arr_0"]} if list(arrays) == ["arr_0"] else arrays
