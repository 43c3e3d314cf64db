"""Exports Keras models with seeded weights: tensorflow_keras.py DIRECTORY NAME..."""

import sys
from functools import partial
from pathlib import Path

import keras
import tensorflow as tf
from keras import applications, layers, ops
from tensorflow_cases import RANDOM, sample_normal, save_run


def build_application(name, image_size=64, **options):
    build = getattr(applications, name)
    if name != "NASNetMobile":
        options["classifier_activation"] = None
    return build(weights=None, input_shape=(image_size, image_size, 3), classes=10, **options)


class ClassToken(layers.Layer):
    def build(self, shape):
        self.token = self.add_weight((1, 1, shape[2]))
        self.positions = self.add_weight((1, shape[1] + 1, shape[2]))

    def call(self, x):
        token = ops.tile(self.token, (ops.shape(x)[0], 1, 1))
        return ops.concatenate([token, x], axis=1) + self.positions


def build_vision_transformer():
    image = keras.Input((32, 32, 3), name="image")
    x = ClassToken()(layers.Reshape((16, 24))(layers.Conv2D(24, 8, 8)(image)))
    for activation in ("gelu", partial(keras.activations.gelu, approximate=True)):
        y = layers.LayerNormalization(epsilon=1e-6)(x)
        x = x + layers.MultiHeadAttention(3, 8, dropout=0.1)(y, y)
        y = layers.Dense(48, activation)(layers.LayerNormalization(epsilon=1e-6)(x))
        x = x + layers.Dropout(0.1)(layers.Dense(24)(y))
    return keras.Model(image, layers.Dense(10)(layers.LayerNormalization()(x)[:, 0]))


def build_segmenter():
    image = keras.Input((None, None, 3), name="image")
    skip = layers.Conv2D(8, 3, padding="same", activation="relu")(layers.Rescaling(0.5, 1)(image))
    x = layers.SeparableConv2D(16, 3, 2, padding="same")(layers.MaxPooling2D()(skip))
    x = layers.Activation("silu")(layers.GroupNormalization(4)(x))
    x = layers.Concatenate()(
        [
            layers.Conv2D(8, 3, padding="same", dilation_rate=2)(x),
            layers.DepthwiseConv2D(3, padding="same", dilation_rate=3)(x),
        ]
    )
    x = layers.LeakyReLU()(layers.BatchNormalization()(x))
    x = layers.Conv2DTranspose(8, 3, 2, padding="same")(x)
    x = layers.UpSampling2D(interpolation="bilinear")(x) + layers.UpSampling2D()(x)
    mask = layers.Conv2D(5, 1, activation="softmax")(layers.Concatenate()([x, skip]))
    return keras.Model(image, {"mask": mask, "features": layers.GlobalMaxPooling2D()(x)})


def build_upscaler():
    image = keras.Input((None, None, 3), name="image")
    x = layers.PReLU(shared_axes=(1, 2))(layers.Conv2D(8, 5, padding="same")(image))
    x = layers.Conv2D(12, 3)(ops.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)), "reflect"))
    x = layers.Lambda(lambda x: tf.nn.depth_to_space(x, 2))(x)
    return keras.Model(image, x + layers.UpSampling2D(interpolation="bicubic")(image))


MODELS = {
    "convnext": partial(build_application, "ConvNeXtTiny"),
    "densenet": partial(build_application, "DenseNet121"),
    "efficientnet_v1": partial(build_application, "EfficientNetB0"),
    "efficientnet_v2": partial(build_application, "EfficientNetV2B0"),
    "inception": partial(build_application, "InceptionV3", 107),
    "inception_resnet": partial(build_application, "InceptionResNetV2", 107),
    "mobilenet_v1": partial(build_application, "MobileNet", alpha=0.25),
    "mobilenet_v2": partial(build_application, "MobileNetV2", alpha=0.35),
    "mobilenet_v3": partial(build_application, "MobileNetV3Small", None),
    "nasnet": partial(build_application, "NASNetMobile"),
    "resnet_v1": partial(build_application, "ResNet50"),
    "resnet_v2": partial(build_application, "ResNet50V2"),
    "segmenter": build_segmenter,
    "upscaler": build_upscaler,
    "vgg": partial(build_application, "VGG16"),
    "vision_transformer": build_vision_transformer,
    "xception": partial(build_application, "Xception", 71),
}


def make_images(model, count, image_size):
    return sample_normal(count, *(length or image_size for length in model.input_shape[1:])) * 50


def seed_weights(model):
    """Keras's zero biases and unit variances would hide bugs, and let the input's effect vanish."""
    for weight in model.trainable_weights:
        if len(weight.shape) == 1:
            weight.assign(weight + 0.2 * sample_normal(*weight.shape))
    norms = [layer for layer in model.layers if isinstance(layer, layers.BatchNormalization)]
    for norm in norms:
        norm.momentum = 0.0
    model(make_images(model, 4, 64), training=True)
    for norm in norms:
        norm.moving_variance.assign(norm.moving_variance + 0.3 * ops.mean(norm.moving_variance))


def export(model, stem):
    model.export(stem, verbose=False)
    for run, (count, image_size) in enumerate([(1, 64), (3, 44)]):
        x = make_images(model, count, image_size)
        y = model(x)
        save_run(
            stem, run, {model.inputs[0].name: x}, y if isinstance(y, dict) else {"output_0": y}
        )


if __name__ == "__main__":
    for name in sys.argv[2:]:
        keras.utils.set_random_seed(int(RANDOM.integers(1000)))
        model = MODELS[name]()
        seed_weights(model)
        export(model, Path(sys.argv[1]) / name)
