"""The result types of `Model`'s methods.

The extension module creates these dataclasses and sets their fields by name, in convert.cc. It does
not call `__init__`, so a field cannot rely on a default or on `__post_init__`.
"""

from collections.abc import Iterator, KeysView, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


class Outputs(Sequence[Array]):
    """The output arrays of one run, by index or by name. `dict(outputs)` converts it to a dict."""

    __slots__ = ("_arrays", "_positions")

    def __init__(self, arrays: tuple[Array, ...], positions: Mapping[str, int]) -> None:
        self._arrays = arrays
        self._positions = positions

    @overload
    def __getitem__(self, key: int | str) -> Array: ...
    @overload
    def __getitem__(self, key: slice) -> Sequence[Array]: ...
    def __getitem__(self, key: int | str | slice) -> Array | Sequence[Array]:
        return self._arrays[self._positions[key] if isinstance(key, str) else key]

    def __len__(self) -> int:
        return len(self._arrays)

    def __iter__(self) -> Iterator[Array]:
        return iter(self._arrays)

    def __contains__(self, name: object) -> bool:
        return name in self._positions

    def keys(self) -> KeysView[str]:
        """Returns the output names."""
        return self._positions.keys()

    def __repr__(self) -> str:
        return f"Outputs({dict(self)})"


@dataclass(frozen=True, slots=True)
class TensorInfo:
    """A model input or output. A dynamic dimension is a symbolic expression, such as "batch"."""

    name: str
    shape: tuple[int | str, ...]
    dtype: np.dtype[Any]


@dataclass(frozen=True, slots=True, eq=False)
class PreparedImage:
    """A preprocessed image: a model input with batch size 1.

    A point (x, y) of the EXIF-oriented image maps to `point * scale + offset` in `array`.
    """

    array: Array
    scale: tuple[float, float]
    offset: tuple[float, float]

    def __array__(self, dtype: np.dtype[Any] | None = None, copy: bool | None = None) -> Array:
        """Lets `Model.run` accept this object directly."""
        return np.array(self.array, dtype=dtype, copy=copy or None)


@dataclass(frozen=True, slots=True)
class Prediction:
    """A class and its probability. If the model has no labels, `label` is `str(index)`."""

    index: int
    label: str
    probability: float


@dataclass(frozen=True, slots=True)
class Layer:
    """One node of the simplified graph. `type` is the tensor type of its first output."""

    name: str
    kind: str
    attributes: str
    type: str
    precision: str
    """The compute precision of a convolution or dense layer: "f32", "half" or "int8"; else ""."""
    error: float | None
    """The relative error of its output against the f32 model, measured during calibration."""
    reason: str
    """Why the model's target does not support it; empty if it runs on that target."""


@dataclass(frozen=True, slots=True)
class Segment:
    """A graph partition: consecutive layers that one back end executes."""

    backend: str
    layers: tuple[Layer, ...]
    share: float
    """Its fraction of the model's estimated arithmetic cost."""


@dataclass(frozen=True, slots=True)
class QuantizationReport:
    """The measurements and decisions made while compiling at a reduced precision."""

    precision: str
    """The requested precision."""
    tolerance: float
    error: float
    """The RMS difference from f32 divided by f32's standard deviation; the maximum over outputs."""
    agreement: float | None
    """For a classifier, the fraction of samples with the same top-1 class as the f32 model."""
    calibrated: int
    """The number of samples that determined the activation ranges."""
    held_out: int
    """The number of validation samples. If 0, `error` is measured on the calibration samples."""
    passed_over: int
    """The number of files that were skipped because they are not images."""
    lifted: tuple[str, ...]
    """The layers promoted to a higher precision to meet the tolerance, most sensitive first."""
    speedup: float | None
    """The measured speed-up over the f32 model. It is not saved in the artifact."""


@dataclass(frozen=True, slots=True)
class Description:
    """The result of `Model.describe`."""

    target: str
    """The target that the model runs on in this process."""
    stored_plans: tuple[str, ...]
    """The targets whose plans are stored in the artifact."""
    preprocessing: dict[str, str]
    """Every preprocessing option; empty if the model has no preprocessing."""
    labels: int
    """The number of class labels."""
    activation: str
    """The activation that `classify` applies: "softmax", "sigmoid" or "none"."""
    any_batch: bool
    """Whether a model with a fixed batch size also accepts other batch sizes."""
    weight_bytes: int
    operators: tuple[str, ...]
    """The custom operators that `load` requires."""
    segments: tuple[Segment, ...]
    quantization: QuantizationReport | None
    """Set if the model was compiled with calibration data."""


@dataclass(frozen=True, slots=True)
class StepTime:
    """The median time of one step of an execution plan. A step may cover several fused layers."""

    layer: str
    kernel: str
    multiply_adds: int
    seconds: float
    floor_seconds: float
    """The roofline time: the larger of compute and memory time at peak rates; 0 if unknown."""
    memory_bound: bool


@dataclass(frozen=True, slots=True)
class Deviation:
    """A tensor's relative RMS error against the reference interpreter."""

    name: str
    error: float


@dataclass(frozen=True, slots=True)
class LayerDeviation:
    """A layer's relative RMS error against the reference interpreter, given the same inputs."""

    name: str
    kinds: str
    """Its operator and the adjacent elementwise operators, such as "conv+clamp"."""
    precision: str
    error: float
    limit: float
    """The maximum error that is allowed for its precision."""


@dataclass(frozen=True, slots=True)
class Accuracy:
    """Top-1 and top-5 accuracy, as fractions from 0 to 1."""

    top1: float
    top5: float


@dataclass(frozen=True, slots=True)
class Evaluation:
    """The result of `Model.evaluate`."""

    pictures: int
    """The number of images evaluated."""
    passed_over: int
    """The number of files or list rows that were skipped because they are not images."""
    accuracy: Accuracy
    against: Accuracy | None
    """The accuracy of the model passed as `against`."""
    agreement: float | None
    """The fraction of images for which both models predict the same top-1 class."""


@dataclass(frozen=True, slots=True)
class Verification:
    """The result of `Model.verify`. Its truth value is whether the model passed."""

    tolerance: float
    outputs: tuple[Deviation, ...]
    layers: tuple[LayerDeviation, ...]
    first_difference: Deviation | None
    """The first layer whose error exceeds its limit."""

    def __bool__(self) -> bool:
        return self.first_difference is None


@dataclass(frozen=True, slots=True)
class GroupStatus:
    """The configuration and counters of a core group."""

    cores: int
    cpus: tuple[int, ...]
    """The CPUs that its threads are pinned to; empty if they are unpinned."""
    models: tuple[str, ...]
    waiting: int
    """The number of queued tasks that have not started."""
    turns: int
    """The number of tasks that have started. A run is one task."""
    busy_seconds: float
    """The total execution time of its tasks. Its rate of increase is the utilization."""
