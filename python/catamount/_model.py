"""`compile`, `load` and the `Model` that they return."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar, overload

from catamount import _core
from catamount._arguments import (
    Calibration,
    ImageLike,
    Inputs,
    Names,
    OutputBuffers,
    PathLike,
    Preprocessing,
    Shapes,
    as_array,
    as_calibration,
    as_image_source,
    as_labels,
    as_names,
    as_output_buffers,
    as_preprocess_options,
    as_shapes,
)
from catamount._core import Model as CoreModel
from catamount._errors import InputError
from catamount._operators import Operators, as_operators
from catamount._pillow import is_pillow_image
from catamount._results import (
    Array,
    Description,
    Evaluation,
    GroupStatus,
    Outputs,
    Prediction,
    PreparedImage,
    StepTime,
    TensorInfo,
    Verification,
)
from catamount._sources import ExampleInputs, ModelLike, open_source

_AnyImage = TypeVar("_AnyImage", bound=ImageLike)


class Model:
    """A compiled model, as returned by `compile` or `load`.

    Every method is thread-safe, and releases the GIL during inference, decoding and file I/O.
    """

    def __init__(self, core: CoreModel) -> None:
        self._loaded_core: CoreModel | None = core
        self._name = core.name()
        self._executors_by_pid: dict[int, ThreadPoolExecutor] = {}
        self._inputs, self._outputs = core.inputs(), core.outputs()
        self._output_indices = {output.name: i for i, output in enumerate(self._outputs)}

    @property
    def _core(self) -> CoreModel:
        if (core := self._loaded_core) is None:
            raise InputError(f"the model {self._name!r} is unloaded")
        return core

    @property
    def name(self) -> str:
        """The model's name in `GroupStatus.models`."""
        return self._name

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        return self._inputs

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return self._outputs

    @property
    def cores(self) -> int:
        """The number of threads that a run uses."""
        return self._core.cores()

    @property
    def group_status(self) -> GroupStatus:
        """The status of the model's core group, which by default is private and unpinned."""
        return self._core.group_status()

    @property
    def task(self) -> str:
        """The meaning of the outputs: "classify" for class scores, or "raw"."""
        return self._core.task()

    @property
    def is_classifier(self) -> bool:
        """Whether `task` is "classify". `classify` also accepts a raw [batch, classes] output."""
        return self._core.is_classifier()

    def run(self, inputs: Inputs, *, out: OutputBuffers | None = None) -> Outputs:
        """Runs inference.

        Args:
            inputs: A dict of arrays by input name, or one array if the model has one input. A
                C-contiguous array of the input's dtype is not copied. A Pillow image is
                preprocessed.
            out: Preallocated output arrays: a dict by output name, a sequence in the order of
                `outputs`, or one array if the model has one output. Each must be a writable,
                C-contiguous NumPy array of the output's shape and dtype that overlaps no input
                and no other output. Outputs that are omitted or None are allocated.

        Returns:
            All outputs. Those given in `out` are the same array objects.
        """
        if out is None:
            return Outputs(self._core.run(self._as_named_inputs(inputs)), self._output_indices)
        buffers = as_output_buffers(out, self._output_indices)
        arrays = self._core.run_into(self._as_named_inputs(inputs), buffers)
        return Outputs(arrays, self._output_indices)

    def submit(self, inputs: Inputs) -> Future[Outputs]:
        """Copies `inputs`, queues a run and returns without waiting for it."""
        pending_run = self._core.submit(self._as_named_inputs(inputs))
        output_indices = self._output_indices
        # Runs complete in submission order, so one thread can wait for all of them. That thread
        # acquires the GIL and invokes callbacks, so the core group's threads never block on the
        # GIL. Threads do not survive a fork, so each process needs its own executor.
        executor = self._executors_by_pid.get(os.getpid()) or self._executors_by_pid.setdefault(
            os.getpid(), ThreadPoolExecutor(1, "catamount")
        )
        return executor.submit(lambda: Outputs(pending_run.wait(), output_indices))

    def stop(self) -> None:
        """Rejects new runs with `InputError`, and waits for the accepted ones to complete."""
        self._core.stop()

    def start(self) -> None:
        """Accepts runs again after `stop`."""
        self._core.start()

    def unload(self) -> None:
        """Stops the model permanently, removes it from its core group and frees its memory."""
        if (core := self._loaded_core) is not None:
            core.unload()
        self._loaded_core = None
        self._executors_by_pid = {}

    def replicate(self, group: int, name: str | None = None) -> "Model":
        """Returns a replica on the core group with index `group`. It shares the weights."""
        return Model(self._core.replicate(group, name))

    def preprocess(self, picture: ImageLike) -> PreparedImage:
        """Decodes and preprocesses an image: a path, encoded bytes or a Pillow image."""
        return self._core.preprocess(as_image_source(picture))

    @overload
    def classify(self, pictures: ImageLike, top: int = 5) -> list[Prediction]: ...
    @overload
    def classify(
        self, pictures: list[_AnyImage] | tuple[ImageLike, ...], top: int = 5
    ) -> list[list[Prediction]]: ...
    def classify(self, pictures: object, top: int = 5) -> list[Prediction] | list[list[Prediction]]:
        """Returns the `top` classes of an image, most probable first.

        A list or tuple of images is a batch, and gives one list of predictions per image.
        """
        images = pictures if isinstance(pictures, list | tuple) else [pictures]
        rows = self._core.classify([as_image_source(image) for image in images], top)
        return list(map(list, rows)) if images is pictures else list(rows[0])

    def save(self, path: PathLike) -> None:
        """Writes the model as an artifact. An existing file at `path` is replaced atomically."""
        self._core.save(Path(path))

    def export_onnx(self, path: PathLike) -> None:
        """Writes the graph as ONNX, with int8 as QDQ. An existing file is replaced atomically."""
        self._core.export_onnx(Path(path))

    def describe(self) -> Description:
        """Returns the target, the preprocessing options and the layers."""
        return self._core.describe()

    def sample_inputs(self, shapes: Shapes | None = None) -> dict[str, Array]:
        """Returns seeded random inputs.

        A dynamic batch size defaults to 1. Any other dynamic dimension requires `shapes`.
        """
        return self._core.sample_inputs(as_shapes(shapes))

    def verify(self, inputs: Inputs | None = None, tolerance: float = 1e-4) -> Verification:
        """Compares a run with the reference interpreter. `inputs` defaults to `sample_inputs()`."""
        return self._core.verify(self._resolve_inputs(inputs), tolerance)

    def evaluate(
        self,
        data: PathLike,
        *,
        against: "Model | None" = None,
        progress: Callable[[str, int, int], object] | None = None,
    ) -> Evaluation:
        """Measures top-1 and top-5 accuracy on labelled images.

        Args:
            data: A text file of "image class" lines, a directory that contains one as val_map.txt,
                or a directory with one subdirectory per class.
            against: A second model with the same classes, to measure agreement with.
            progress: Called with the stage name, the number of images done and the total.
        """
        return self._core.evaluate(Path(data), against._core if against else None, progress)

    def profile(self, inputs: Inputs | None = None, runs: int = 20) -> list[StepTime]:
        """Times each step over `runs` runs. `inputs` defaults to `sample_inputs()`."""
        return list(self._core.profile(self._resolve_inputs(inputs), runs))

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(map(_format_tensor_info, infos)) for infos in (self._inputs, self._outputs)
        )
        return f"<catamount.Model {inputs} -> {outputs}>"

    def _as_named_inputs(self, inputs: Inputs) -> dict[str, Array]:
        if isinstance(inputs, Mapping):
            return {name: self._as_input_array(value) for name, value in inputs.items()}
        if len(self._inputs) != 1:
            names = ", ".join(repr(info.name) for info in self._inputs)
            raise InputError(f"the model has the inputs {names}; pass them in a dict, by name")
        return {self._inputs[0].name: self._as_input_array(inputs)}

    def _as_input_array(self, value: object) -> Array:
        return self.preprocess(value).array if is_pillow_image(value) else as_array(value)

    def _resolve_inputs(self, inputs: Inputs | None) -> dict[str, Array]:
        return self.sample_inputs() if inputs is None else self._as_named_inputs(inputs)


def _format_tensor_info(info: TensorInfo) -> str:
    return f"{info.name}: {info.dtype}[{', '.join(map(str, info.shape))}]"


def compile(
    path: ModelLike,
    weights: PathLike | None = None,
    *,
    example_inputs: ExampleInputs | None = None,
    epoch: int | None = None,
    shapes: Shapes | None = None,
    inputs: Names | None = None,
    outputs: Names | None = None,
    operators: Operators | None = None,
    fallback: str | None = None,
    target: Names = "cpu",
    on_cpu: Names | None = None,
    plans: bool = True,
    preprocess: Preprocessing | None = None,
    task: str | None = None,
    labels: PathLike | Sequence[str] | None = None,
    activation: str | None = None,
    precision: str = "f32",
    calibration: Calibration | None = None,
    tolerance: float | None = None,
    progress: Callable[[str, int, int], object] | None = None,
    cores: int | None = None,
    group: int | None = None,
    name: str | None = None,
) -> Model:
    """Imports and compiles a model. The file format is detected from the contents.

    Args:
        path: An ONNX file, a Caffe prototxt, an MXNet symbol file or checkpoint prefix, a
            TensorFlow SavedModel directory or a frozen graph. Also a PyTorch module, or "hf:" and
            a Hugging Face repository, whose config provides the preprocessing and the labels.
        weights: A .caffemodel or .params file. By default it is looked up next to the model.
        example_inputs: The arguments to trace a PyTorch module with: a tensor, a tuple or a dict.
        epoch: Selects one of the checkpoints of an MXNet model.
        shapes: Shapes by input name. They fix dynamic dimensions and override static ones. None
            as the first dimension makes the batch size dynamic.
        inputs: Names of tensors to use as the graph's inputs instead of its own.
        outputs: Names of tensors to use as the graph's outputs instead of its own.
        operators: Custom operators, by operator name. See `Operator`.
        fallback: "onnxruntime" runs every other unsupported ONNX node on ONNX Runtime.
        target: "cpu" (this machine), a CPU name, "gpu", "cuda", "opencl", "cuda:1" or
            "reference". Given a list, the model runs on the first target that is available.
        on_cpu: Layers to exclude from the GPU, by name or by kind, such as "lrn".
        plans: Whether `save` stores plans. Without them the file is smaller and loads slower.
        preprocess: A preset name, or a dict of options: {"preset": "torchvision", "resize": 235}.
        task: "classify" or "raw". The default is "classify" if labels or an activation are given,
            or if the graph ends in probabilities or in a dense layer with an ImageNet class count.
        labels: Class names: a text or JSON file, or a sequence of strings.
        activation: "softmax", "sigmoid" or "none". The default is the graph's final activation if
            it has one; otherwise softmax, or sigmoid for a single class.
        precision: "f32", "half" or "int8". int8 requires `calibration`.
        calibration: Representative inputs: an image directory, a file that lists images, a .npz
            file, or an iterable of `Model.run` inputs with any batch size.
        tolerance: The maximum relative error of the outputs. Layers are promoted to a higher
            precision until it is met; `describe().quantization` lists them.
        progress: Called with the stage name, the number of steps done and the total (0 if unknown).
        cores: As for `load`.
        group: As for `load`.
        name: As for `load`.
    """
    options = _core.CompileOptions()
    options.weights = None if weights is None else Path(weights)
    options.epoch = epoch
    options.shapes = as_shapes(shapes)
    options.inputs = as_names(inputs)
    options.outputs = as_names(outputs)
    options.set_operators(as_operators(operators, fallback))
    options.targets = as_names(target)
    options.on_cpu = as_names(on_cpu)
    options.plans = plans
    options.precision = precision
    options.tolerance = tolerance
    with open_source(path, example_inputs, needs_preprocessing=preprocess is None) as source:
        options.preprocess = as_preprocess_options(preprocess or source.preprocess)
        options.labels = as_labels(source.labels if labels is None else labels)
        options.activation = source.activation if activation is None else activation
        options.shapes = as_shapes(source.shapes) | options.shapes
        if (task := source.task if task is None else task) is not None:
            options.set_task(task)
        options.cores, options.group = cores, group
        options.name = source.name if name is None else name
        model = Model(_core.compile(source.path, options, as_calibration(calibration), progress))
    if source.verify_preprocessing:
        source.verify_preprocessing(model.preprocess)
    return model


def load(
    path: PathLike,
    *,
    operators: Operators | None = None,
    fallback: str | None = None,
    cores: int | None = None,
    group: int | None = None,
    name: str | None = None,
    task: str | None = None,
) -> Model:
    """Loads an artifact by memory-mapping it.

    Args:
        path: A file written by `Model.save`.
        operators: As for `compile`. The artifact does not contain their code.
        fallback: As for `compile`.
        cores: Gives the model a private pool of this many unpinned threads.
        group: Runs the model on the core group with this index instead. If neither is given,
            models are assigned to core groups round-robin or, if there are no groups, get one
            thread per available core.
        name: The model's name in its core group. The default is the file name without extension.
        task: Overrides the task that the model was compiled with.
    """
    options = _core.LoadOptions()
    options.set_operators(as_operators(operators, fallback))
    options.cores, options.group, options.name = cores, group, name
    if task is not None:
        options.set_task(task)
    return Model(_core.load(Path(path), options))
