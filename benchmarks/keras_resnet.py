"""Exports timm's ResNet-50 from Keras. It runs in TensorFlow's environment.

python -m benchmarks.keras_resnet WEIGHTS.npz DIRECTORY
"""

import sys

import keras
import numpy as np
from keras import KerasTensor, layers

from examples.resnet50 import build_resnet50


class _KerasBuilder:
    def __init__(self, weights_file: str) -> None:
        self.weights = np.load(weights_file)

    def conv_norm(self, x: KerasTensor, conv: str, norm: str, stride: int) -> KerasTensor:
        kernel = self.weights[f"{conv}.weight"].transpose(2, 3, 1, 0)
        if len(kernel) > 1:
            x = layers.ZeroPadding2D(len(kernel) // 2)(x)
        convolve = layers.Conv2D(kernel.shape[3], len(kernel), stride, use_bias=False)
        normalize = layers.BatchNormalization(epsilon=1e-5)
        y = normalize(convolve(x))
        convolve.set_weights([kernel])
        parts = ("weight", "bias", "running_mean", "running_var")
        normalize.set_weights([self.weights[f"{norm}.{part}"] for part in parts])
        return y

    def relu(self, x: KerasTensor) -> KerasTensor:
        return layers.ReLU()(x)

    def max_pool(self, x: KerasTensor) -> KerasTensor:
        return layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))

    def add(self, x: KerasTensor, y: KerasTensor, name: str) -> KerasTensor:
        return x + y

    def head(self, x: KerasTensor) -> KerasTensor:
        dense = layers.Dense(1000)
        logits = dense(layers.GlobalAveragePooling2D()(x))
        dense.set_weights([self.weights["fc.weight"].T, self.weights["fc.bias"]])
        return logits


if __name__ == "__main__":
    image = keras.Input((224, 224, 3), name="input")
    model = keras.Model(image, build_resnet50(_KerasBuilder(sys.argv[1]), image))
    model.export(sys.argv[2], verbose=False)
