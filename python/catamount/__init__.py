"""Compiles trained vision models, and runs them.

model = catamount.compile("resnet50.onnx", preprocess="torchvision", labels="labels.txt")
model.save("resnet50.catm")
catamount.load("resnet50.catm").classify("cat.jpg")
"""

from catamount import _core
from catamount._cores import core_groups, set_core_groups
from catamount._errors import Error, FileError, InputError, ModelError
from catamount._model import Model, compile, load
from catamount._operators import Operator, OutputType
from catamount._results import (
    Accuracy,
    Description,
    Deviation,
    Evaluation,
    GroupStatus,
    Layer,
    LayerDeviation,
    Outputs,
    Prediction,
    PreparedImage,
    QuantizationReport,
    Segment,
    StepTime,
    TensorInfo,
    Verification,
)

__version__ = _core.version

__all__ = [
    "Accuracy",
    "Description",
    "Deviation",
    "Error",
    "Evaluation",
    "FileError",
    "GroupStatus",
    "InputError",
    "Layer",
    "LayerDeviation",
    "Model",
    "ModelError",
    "Operator",
    "OutputType",
    "Outputs",
    "Prediction",
    "PreparedImage",
    "QuantizationReport",
    "Segment",
    "StepTime",
    "TensorInfo",
    "Verification",
    "compile",
    "core_groups",
    "load",
    "set_core_groups",
]
