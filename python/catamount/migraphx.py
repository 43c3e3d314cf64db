"""A MIGraphX-compatible API: `import catamount.migraphx as migraphx`.

Public class, function and parameter names are MIGraphX's.
"""

import math
import tempfile
import zipfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

import catamount
from catamount import _core
from catamount._arguments import ArrayInput, PathLike, Shapes, as_array
from catamount._errors import InputError, ModelError
from catamount._results import Array, TensorInfo

_TYPES: dict[str, np.dtype[Any]] = {
    "float_type": np.dtype("float32"),
    "half_type": np.dtype("float16"),
    "double_type": np.dtype("float64"),
    **{
        f"{name}_type": np.dtype(name)
        for name in ("int64", "int32", "int16", "uint16", "int8", "uint8", "bool")
    },
}
_TYPE_NAMES = {dtype: name for name, dtype in _TYPES.items()}

# MIGraphX exposes the rank-4 inputs and outputs of a TensorFlow graph as NCHW.
_TO_NCHW, _TO_NHWC = (0, 3, 1, 2), (0, 2, 3, 1)
# An artifact cannot record that, so such a program is saved as a ZIP archive with this member.
_NHWC_MEMBER = "nhwc.catm"

_T = TypeVar("_T")


class shape:
    """An element type and dimensions, with row-major strides."""

    def __init__(self, *, type: str = "float", lens: Sequence[int] = (1,)) -> None:
        self._type = f"{type.removesuffix('_type')}_type"
        if self._type not in _TYPES:
            raise InputError(f"unknown type {type!r}; expected one of {', '.join(_TYPES)}")
        self._lens = list(lens)

    def lens(self) -> list[int]:
        return list(self._lens)

    def strides(self) -> list[int]:
        return [math.prod(self._lens[axis + 1 :]) for axis in range(self.ndim())]

    def ndim(self) -> int:
        return len(self._lens)

    def elements(self) -> int:
        return math.prod(self._lens)

    def bytes(self) -> int:
        return self.elements() * self.type_size()

    def type_string(self) -> str:
        return self._type

    def type_size(self) -> int:
        return _TYPES[self._type].itemsize

    def __eq__(self, other: object) -> bool:
        return isinstance(other, shape) and vars(self) == vars(other)

    def __repr__(self) -> str:
        lens, strides = (", ".join(map(str, axes)) for axes in (self._lens, self.strides()))
        return f"{self._type}, {{{lens}}}, {{{strides}}}"


class argument(np.ndarray[Any, Any]):
    """An array with MIGraphX's accessors. `numpy.array(argument)` returns a plain array."""

    def __new__(cls, buffer: ArrayInput) -> "argument":
        return as_array(buffer).view(cls)

    def get_shape(self) -> shape:
        return shape(type=_TYPE_NAMES.get(self.dtype, self.dtype.name), lens=self.shape)

    def tolist(self) -> Any:
        """Returns the elements as a flat list."""
        return np.asarray(self).ravel().tolist()


@dataclass(frozen=True)
class target:
    """A compilation target. `name` is a Catamount target name."""

    name: str


class program:
    """A model file and the options to compile it with, from `parse_onnx`, `parse_tf` or `load`."""

    def __init__(self, path: PathLike, *, is_nhwc: bool = False, **options: Any) -> None:
        self._path = Path(path).absolute()
        self._is_nhwc = is_nhwc
        self._options = options
        self._is_loaded = False

    def compile(
        self,
        t: target,
        offload_copy: bool = True,
        fast_math: bool = True,
        exhaustive_tune: bool = False,
    ) -> None:
        """Compiles for a target. `fast_math` and `exhaustive_tune` have no effect."""
        if not offload_copy:
            raise InputError("offload_copy=False is not supported: arrays are in host memory")
        self._require_source()
        options: dict[str, Any] = {**self._options, "target": t.name}
        self._model = catamount.compile(self._path, **options)
        self._options = options

    def is_compiled(self) -> bool:
        return self._is_loaded or "target" in self._options

    def get_parameter_names(self) -> list[str]:
        return [info.name for info in self._model.inputs]

    def get_parameter_shapes(self) -> dict[str, shape]:
        return {info.name: self._get_shape(info) for info in self._model.inputs}

    def get_output_shapes(self) -> list[shape]:
        return [self._get_shape(info) for info in self._model.outputs]

    def run(self, params: Mapping[str, ArrayInput]) -> list[argument]:
        outputs = self._model.run(self._as_inputs(params))
        return [argument(self._transpose(output, _TO_NCHW)) for output in outputs]

    @cached_property
    def _model(self) -> catamount.Model:
        # An uncompiled program is only queried for shapes. `cores=1` keeps it out of the
        # round-robin assignment of models to core groups.
        cores = None if self.is_compiled() else 1
        return catamount.compile(self._path, cores=cores, **self._options)

    def _require_source(self) -> None:
        if self._is_loaded:
            raise InputError("a loaded program is compiled already; parse its model to change it")

    def _update_options(self, **options: Any) -> None:
        self._require_source()
        self._options |= options
        vars(self).pop("_model", None)

    def _fix_dynamic_dimensions(self, size: int) -> "program":
        shapes = {
            info.name: tuple(size if isinstance(n, str) else n for n in info.shape)
            for info in self._model.inputs
        }
        if any(shapes[info.name] != info.shape for info in self._model.inputs):
            self._update_options(shapes=shapes)
        return self

    def _get_shape(self, info: TensorInfo) -> shape:
        lens = [n for n in info.shape if isinstance(n, int)]
        if len(lens) < len(info.shape):
            raise ModelError(f"'{info.name}' has no fixed shape: {info.shape}")
        lens = _permute(lens, _TO_NCHW) if self._is_nhwc else lens
        return shape(type=_TYPE_NAMES[info.dtype], lens=lens)

    def _as_inputs(self, params: Mapping[str, ArrayInput]) -> dict[str, Array]:
        return {name: self._transpose(as_array(x), _TO_NHWC) for name, x in params.items()}

    def _transpose(self, array: Array, order: Sequence[int]) -> Array:
        return array.transpose(_permute(range(array.ndim), order)) if self._is_nhwc else array


def _permute(axes: Sequence[_T], order: Sequence[int]) -> list[_T]:
    return [axes[axis] for axis in order] if len(axes) == len(order) else list(axes)


def parse_onnx(
    filename: PathLike,
    default_dim_value: int = 0,
    *,
    map_input_dims: Shapes | None = None,
    skip_unknown_operators: bool = False,
    print_program_on_error: bool = False,
) -> program:
    """Reads an ONNX file. Dynamic dimensions are set to `default_dim_value`, or to 1.

    The last two arguments have no effect: an unknown operator is always an error that names it.
    """
    return program(filename, shapes=map_input_dims)._fix_dynamic_dimensions(default_dim_value or 1)


def parse_tf(
    filename: PathLike,
    is_nhwc: bool = True,
    batch_size: int = 1,
    map_input_dims: Shapes | None = None,
    output_names: Sequence[str] = (),
) -> program:
    """Reads a frozen graph or a SavedModel. Dynamic dimensions are set to `batch_size`.

    With `is_nhwc`, rank-4 inputs, outputs and `map_input_dims` are NCHW, as in MIGraphX.
    """
    shapes = {
        name: _permute(lens, _TO_NHWC) if is_nhwc else lens
        for name, lens in (map_input_dims or {}).items()
    }
    parsed = program(filename, is_nhwc=is_nhwc, shapes=shapes, outputs=output_names)
    return parsed._fix_dynamic_dimensions(batch_size)


def get_target(name: str) -> target:
    """`name` is "gpu", "cpu", "ref" or any Catamount target."""
    return target("reference" if name == "ref" else name)


def generate_argument(s: shape, seed: int = 0) -> argument:
    """Returns seeded random values: from -1 to 1 for float types, and otherwise 0 or 1."""
    dtype, random = _TYPES[s.type_string()], np.random.default_rng(seed)
    values = random.uniform(-1, 1, s.lens()) if dtype.kind == "f" else random.choice(2, s.lens())
    return argument(values.astype(dtype))


def _require_default(ins_names: Collection[str], default: Collection[str]) -> None:
    if set(ins_names) != set(default):
        raise InputError(f"ins_names can only be {list(default)}: Catamount chooses the layers")


def quantize_fp16(prog: program, ins_names: Collection[str] = ("all",)) -> None:
    """Sets the program's precision to `half`, unless it is already `int8`."""
    _require_default(ins_names, ("all",))
    if prog._options.get("precision") != "int8":
        prog._update_options(precision="half")


def quantize_int8(
    prog: program,
    t: target,
    calibration: Iterable[Mapping[str, ArrayInput]] = (),
    ins_names: Collection[str] = ("dot", "convolution"),
) -> None:
    """Sets the program's precision to `int8`. Calibration runs on the CPU regardless of `t`."""
    _require_default(ins_names, ("dot", "convolution"))
    # Copied, because the caller may reuse the arrays before `compile` reads them.
    batches = [
        {name: array.copy() for name, array in prog._as_inputs(params).items()}
        for params in calibration
    ]
    if not batches:
        raise InputError("quantize_int8 needs calibration: a list of representative inputs")
    prog._update_options(precision="int8", calibration=batches)


def save(p: program, filename: PathLike, format: str = "msgpack") -> None:
    """Writes a Catamount artifact and ignores `format`. An existing file is replaced atomically."""
    if not p.is_compiled():
        raise InputError("compile the program before saving it")
    if not p._is_nhwc:
        p._model.save(filename)
        return
    path = Path(filename).resolve()
    _core.check_artifact_output(path)
    with tempfile.TemporaryDirectory(dir=path.parent) as directory:
        artifact, temporary_archive = Path(directory, _NHWC_MEMBER), Path(directory, "program.zip")
        p._model.save(artifact)
        with zipfile.ZipFile(temporary_archive, "w") as archive:
            archive.write(artifact, _NHWC_MEMBER)
        temporary_archive.replace(path)


def load(filename: PathLike, format: str = "msgpack") -> program:
    """Loads a file from `save`, or any other artifact, as a compiled program."""
    loaded = program(filename, is_nhwc=zipfile.is_zipfile(filename))
    loaded._is_loaded = True
    if not loaded._is_nhwc:
        loaded._model = catamount.load(filename)
        return loaded
    try:
        with tempfile.TemporaryDirectory() as directory, zipfile.ZipFile(filename) as archive:
            loaded._model = catamount.load(archive.extract(_NHWC_MEMBER, directory))
    except (KeyError, zipfile.BadZipFile) as error:
        raise ModelError(f"{filename}: it is not a saved program: {error}") from error
    return loaded
