"""An ONNX Runtime-compatible API: `import catamount.onnxruntime as onnxruntime`."""

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any, TypeAlias

import catamount
from catamount._arguments import ArrayInput, PathLike
from catamount._errors import InputError
from catamount._results import Array, TensorInfo

_CPU = "CPUExecutionProvider"
_GPU_DRIVERS = {
    "CUDAExecutionProvider": "cuda",
    "TensorrtExecutionProvider": "cuda",
    "MIGraphXExecutionProvider": "gpu",
    "ROCMExecutionProvider": "gpu",
}
_TYPE_NAMES = {"float32": "float", "float64": "double"}

_ProviderOptions: TypeAlias = Mapping[str, Any]
_Provider: TypeAlias = str | tuple[str, _ProviderOptions]


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass(slots=True)
class SessionOptions:
    """Only `intra_op_num_threads` has an effect; the others configure ONNX Runtime internals."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    log_severity_level: int = -1


@dataclass(frozen=True, slots=True)
class NodeArg:
    """A model input or output. `type` is a string such as "tensor(float)"."""

    name: str
    shape: list[int | str]
    type: str


def _as_node_arg(info: TensorInfo) -> NodeArg:
    element_type = _TYPE_NAMES.get(info.dtype.name, info.dtype.name)
    return NodeArg(info.name, list(info.shape), f"tensor({element_type})")


def get_available_providers() -> list[str]:
    """Returns the supported providers. As in ONNX Runtime, their devices need not be present."""
    return [*_GPU_DRIVERS, _CPU]


def _map_targets_to_providers(
    providers: Sequence[_Provider], provider_options: Sequence[_ProviderOptions] | None
) -> dict[str, str]:
    """Returns the provider name for each Catamount target, in order of preference."""
    if provider_options is not None and len(provider_options) != len(providers):
        raise InputError(
            f"expected {len(providers)} provider_options, one per provider, "
            f"but got {len(provider_options)}"
        )
    targets: dict[str, str] = {}
    for i, provider in enumerate(providers):
        default_options = provider_options[i] if provider_options else {}
        name, options = (provider, default_options) if isinstance(provider, str) else provider
        if name == _CPU:
            break
        if driver := _GPU_DRIVERS.get(name):
            if device := int(options.get("device_id", 0)):
                driver = f"{'cuda' if driver == 'cuda' else 'opencl'}:{device}"
            targets.setdefault(driver, name)
    return {**targets, "cpu": _CPU}


class InferenceSession:
    """A compiled model. It runs on the first available of `providers`, or else on the CPU."""

    def __init__(
        self,
        path_or_bytes: PathLike | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[_Provider] | None = None,
        provider_options: Sequence[_ProviderOptions] | None = None,
    ) -> None:
        self._options = sess_options or SessionOptions()
        self._targets = _map_targets_to_providers(providers or (), provider_options)
        if isinstance(path_or_bytes, bytes):
            with tempfile.TemporaryDirectory() as directory:
                path = Path(directory, "model.onnx")
                path.write_bytes(path_or_bytes)
                self._model = self._compile(path)
        else:
            self._model = self._compile(path_or_bytes)

    def _compile(self, path: PathLike) -> catamount.Model:
        cores = self._options.intra_op_num_threads or None
        return catamount.compile(path, target=self._targets, cores=cores)

    def get_inputs(self) -> list[NodeArg]:
        return [_as_node_arg(info) for info in self._model.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_as_node_arg(info) for info in self._model.outputs]

    def get_providers(self) -> list[str]:
        """Returns the provider in use, followed by the CPU provider if that is a different one."""
        provider = self._targets.get(self._model.describe().target, _CPU)
        return list(dict.fromkeys([provider, _CPU]))

    def get_session_options(self) -> SessionOptions:
        return self._options

    def run(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, ArrayInput],
        run_options: None = None,
    ) -> list[Array]:
        """Returns the outputs in `output_names`, or all outputs if that is None or empty."""
        all_names = [info.name for info in self._model.outputs]
        names = list(output_names or all_names)
        if unknown := [name for name in names if name not in all_names]:
            raise InputError(f"the model has no output {unknown[0]!r}; it has {all_names}")
        outputs = self._model.run(input_feed)
        return [outputs[name] for name in names]
