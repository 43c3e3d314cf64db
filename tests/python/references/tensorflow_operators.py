"""Writes a frozen graph for each use of an operator: tensorflow_operators.py DIRECTORY

Each is written with a static shape, and with a dynamic batch size, height and width.
"""

import itertools
import sys
from functools import partial
from pathlib import Path

import tensorflow as tf
from tensorflow import raw_ops as raw
from tensorflow_cases import run_graph, sample_normal, save_run

v1 = tf.compat.v1
CHANNELS = 4
SHAPES = [(2, 12, 18, CHANNELS), (3, 13, 10, CHANNELS)]
# These cases need a height and width that are multiples of the block size.
EVEN_SHAPES = [SHAPES[0], (1, 6, 12, CHANNELS)]
EVEN = {"space_to_depth"}


def to_integers(x):
    return tf.cast(x * 5, tf.int32)


def get_dim(x, axis):
    return tf.shape(x)[axis]


def channels_first(function):
    return lambda x: function(tf.transpose(x, (0, 3, 1, 2)), data_format="NCHW")


def batch_norm(x, **options):
    scale, shift, mean, variance = sample_normal(4, CHANNELS)
    return v1.nn.fused_batch_norm(x, scale, shift, mean, variance**2, **options)[0]


def keras_2_layer_norm(x):
    rows = tf.size(x) // CHANNELS
    y = tf.reshape(x, (1, rows, CHANNELS, 1))
    y = v1.nn.fused_batch_norm(y, tf.ones([rows]), tf.zeros([rows]), data_format="NCHW")[0]
    return tf.reshape(y, tf.shape(x))


def transposed_conv(x, kernel, stride, padding, output_padding):
    compute_length = (
        (lambda n: (n - 1) * stride + kernel) if padding == "VALID" else lambda n: n * stride
    )
    shape = (
        get_dim(x, 0),
        compute_length(get_dim(x, 1)) + output_padding,
        compute_length(get_dim(x, 2)),
        3,
    )
    return tf.nn.conv2d_transpose(
        x, sample_normal(kernel, kernel, 3, CHANNELS), shape, stride, padding
    )


def resize(x, kind, **options):
    return kind(images=x, size=(get_dim(x, 1) * 3 + 1, 7), **options)


def make_volume(x):
    return tf.stack([x, x * x, -x], axis=1)


def add_constants(x):
    stored = tf.make_tensor_proto(1.0, shape=(CHANNELS,))
    stored.float_val.append(2)
    truncated = raw.Const(value=stored, dtype=tf.float32)
    vectors = [tf.constant([1.5, 2, 3, 4], t) for t in (tf.half, tf.bfloat16, tf.double)]
    scalars = [tf.constant(3, t) for t in (tf.half, tf.double, tf.int8, tf.uint8, tf.int64)]
    terms = [truncated, *vectors, *scalars, tf.constant(True), tf.zeros(CHANNELS)]
    return [x + tf.cast(term, tf.float32) for term in terms]


def apply_each(*functions):
    return lambda x: [function(x) for function in functions]


def apply_each_binary(*functions, cast=tf.identity):
    return lambda x: [f(cast(x), cast(tf.constant([-1.5, 0.5, 1, 2]))) for f in functions]


def conv(x, kernel=3, inputs=CHANNELS, **options):
    return tf.nn.conv2d(x, sample_normal(kernel, kernel - 1, inputs, 6), **options)


CASES = {
    "unary": apply_each(
        *(tf.abs, tf.math.ceil, tf.cos, tf.math.erf, tf.math.erfc, tf.exp, tf.floor, tf.negative),
        *(tf.math.reciprocal, tf.round, tf.sign, tf.sin, tf.square, tf.ones_like, tf.zeros_like),
    ),
    "roots": lambda x: [f(x * x) for f in (tf.math.log, tf.sqrt, tf.math.rsqrt, lambda y: y**0.3)],
    # The logarithm turns the relative error of these tiny values into an absolute one.
    "erfc_tail": lambda x: tf.math.log(tf.math.erfc(tf.abs(x) + 4)),
    "activations": apply_each(
        *(tf.nn.relu, tf.nn.elu, tf.nn.selu, tf.nn.leaky_relu, tf.nn.softplus, tf.nn.softsign),
        *(tf.nn.silu, tf.nn.gelu, tf.sigmoid, tf.tanh, tf.nn.softmax, tf.nn.log_softmax),
        lambda x: tf.nn.relu6(x * 5),
        lambda x: raw.ClipByValue(t=x, clip_value_min=-0.5, clip_value_max=1.0),
    ),
    "binary": apply_each_binary(
        *(tf.add, tf.subtract, tf.multiply, tf.divide, tf.minimum, tf.maximum),
        *(tf.math.floordiv, tf.math.floormod, tf.math.squared_difference),
    ),
    "integers": apply_each_binary(
        *(tf.math.floordiv, tf.math.floormod, lambda a, b: raw.Div(x=a, y=b), tf.equal),
        *(tf.not_equal, tf.less, tf.less_equal, tf.greater, tf.greater_equal),
        cast=to_integers,
    ),
    "logic": lambda x: [
        (x > 0) & ~(x > 1) | (x < -1),
        tf.reduce_any(x > 1, 3),
        tf.reduce_all(x > -1, 3),
        tf.where(x > 0, x, 2.0),
        v1.where(x[:, 0, 0, 0] > 0, x, -x),
        tf.math.divide_no_nan(x, tf.round(x)),
    ],
    "sums": lambda x: [tf.add_n([x, x * x, x]), tf.nn.bias_add(x, sample_normal(CHANNELS))],
    "identities": lambda x: [
        *tf.identity_n([x, -x]),
        tf.stop_gradient(tf.debugging.check_numerics(x, "bad")),
        tf.ensure_shape(raw.Snapshot(input=raw.PreventGradient(input=x)), [None] * 4),
    ],
    "constants": add_constants,
    "sizes": lambda x: [
        *tf.shape_n([x, x[0]], tf.int64),
        raw.Size(input=x),
        raw.Rank(input=x),
        tf.range(1, get_dim(x, 1), 2),
        tf.fill(tf.shape(x)[:2], x[0, 0, 0, 0]),
    ],
    "reductions": lambda x: [
        tf.reduce_sum(x, (2, 1)),
        tf.reduce_mean(x, (1, 2), keepdims=True),
        tf.reduce_max(x),
        tf.reduce_min(x, []),
        tf.reduce_prod(x, -1),
        tf.argmax(x, 1),
        tf.argmin(x, -1, tf.int32),
        *tf.math.top_k(x, 2),
    ],
    "matmuls": lambda x: [
        tf.matmul(x[:, 0, 0], sample_normal(5, CHANNELS), transpose_b=True),
        tf.matmul(x[0, 0], x[0, 1], transpose_a=True),
        tf.matmul(x, x, adjoint_b=True),
        tf.matmul(x, sample_normal(CHANNELS, 3)),
        tf.tensordot(x, sample_normal(CHANNELS, 3), 1),
        tf.einsum("aecd,abcd->acbe", x, x[:, :5] + 1),
        tf.einsum("...c,cde->...de", x, sample_normal(CHANNELS, 2, 3)),
    ],
    "subscripts": lambda x: [
        *(x[:, 1:-1, ::2], x[..., 1], x[-1, None, ..., None, 1:], x[:, ::-1, -2:0:-3]),
        *(x[:, :100, -100:], x[:, get_dim(x, 1) // 2 :], x[None, :, 2]),
        tf.slice(x, (0, 1, 2, 0), (-1, 3, -1, 2)),
        tf.reverse(x, (1, -1)),
        tf.gather(x, [[3, 0], [1, 1]], axis=2),
        raw.Gather(params=x, indices=0),
    ],
    "split_concat": lambda x: [
        *tf.split(x, 2, -1),
        *tf.split(x, (2, -1, 3), 1),
        *tf.unstack(x, axis=3),
        tf.stack([x, -x], -2),
        tf.concat([x, -x], -1),
        raw.Concat(concat_dim=1, values=[x, -x]),
    ],
    "pads": lambda x: [
        tf.pad(x, ((0, 0), (1, 2), (3, 0), (0, 1)), mode, constant_values=value)
        for mode, value in (("CONSTANT", 0), ("CONSTANT", 2), ("REFLECT", 0), ("SYMMETRIC", 0))
    ],
    "shapes": lambda x: [
        tf.reshape(x, (get_dim(x, 0), -1, 2)),
        tf.squeeze(tf.expand_dims(x, -2), -2),
        tf.transpose(x, (2, 0, 3, 1)),
        tf.tile(x, (1, 2, 1, 3)),
        tf.broadcast_to(x[0, :, :1], tf.shape(x)),
    ],
    "depth_to_space": lambda x: tf.nn.depth_to_space(tf.concat([x, x * x], 3), 2),
    "space_to_depth": lambda x: [
        tf.nn.space_to_depth(x, 2),
        tf.space_to_batch(x, (2, 3), ((1, 1), (0, 3))),
        tf.batch_to_space(tf.concat([x, -x, x * x], 0), [3], [(1, 0)]),
    ],
    "batch_norm": apply_each(
        partial(batch_norm, is_training=False),
        partial(batch_norm, is_training=True, epsilon=0.5),
        channels_first(partial(batch_norm, is_training=False)),
        channels_first(partial(tf.nn.bias_add, bias=sample_normal(CHANNELS))),
        keras_2_layer_norm,
    ),
    "lrn": apply_each(tf.nn.lrn, partial(tf.nn.lrn, depth_radius=1, bias=2, alpha=0.3, beta=0.75)),
    "conv_variants": apply_each(
        partial(conv, strides=(2, 1), padding=((0, 0), (2, 1), (0, 3), (0, 0))),
        partial(conv, kernel=6, strides=1, dilations=2, padding="SAME"),
        partial(conv, inputs=2, strides=1, padding="SAME"),
        lambda x: tf.nn.conv1d(x[:, 0], sample_normal(3, CHANNELS, 2), 2, "SAME"),
    ),
    "volumes": lambda x: [
        tf.nn.conv3d(make_volume(x), sample_normal(2, 3, 3, CHANNELS, 2), (1, 1, 2, 2, 1), "SAME"),
        tf.nn.conv3d_transpose(
            make_volume(x),
            sample_normal(2, 3, 3, CHANNELS, CHANNELS),
            tf.shape(make_volume(x)),
            1,
            "SAME",
        ),
        tf.nn.max_pool3d(make_volume(x), 2, 2, "SAME"),
        tf.nn.avg_pool3d(make_volume(x), 2, 2, "SAME"),
    ],
    "pool_variants": lambda x: [
        tf.nn.max_pool2d(x, 3, 2, ((0, 0), (1, 2), (0, 1), (0, 0))),
        raw.MaxPoolV2(input=x, ksize=(1, 2, 3, 1), strides=(1, 2, 1, 1), padding="SAME"),
    ],
}

for padding in ("SAME", "VALID"):
    CASES[f"windows_{padding}"] = lambda x, padding=padding: [
        y
        for kernel_size, stride in itertools.product((2, 3), (1, 2, 4))
        for y in (
            conv(x, kernel_size, strides=stride, padding=padding),
            tf.nn.depthwise_conv2d(
                x, sample_normal(kernel_size, 3, 4, 2), (1, stride, stride, 1), padding
            ),
            tf.nn.max_pool2d(x, kernel_size, stride, padding),
            tf.nn.avg_pool2d(x, kernel_size, stride, padding),
            transposed_conv(x, kernel_size, stride, padding, 0),
            transposed_conv(
                x, kernel_size, stride, padding, (stride - 1) * (padding == "VALID" or -1)
            ),
        )
    ]
    CASES[f"dilated_{padding}"] = lambda x, padding=padding: [
        tf.nn.atrous_conv2d(x, sample_normal(3, 3, CHANNELS, 2), 3, padding),
        tf.nn.depthwise_conv2d(
            x, sample_normal(3, 2, CHANNELS, 1), (1,) * 4, padding, dilations=(2, 4)
        ),
    ]

for kind in (raw.ResizeBilinear, raw.ResizeNearestNeighbor, raw.ResizeBicubic):
    CASES[kind.__name__] = apply_each(
        partial(resize, kind=kind),
        partial(resize, kind=kind, align_corners=True),
        partial(resize, kind=kind, half_pixel_centers=True),
    )


def write_case(stem, function, declared_shape, shapes):
    with tf.Graph().as_default() as graph:
        results = tf.nest.flatten(function(v1.placeholder(tf.float32, declared_shape, "x")))
        names = [tf.identity(y, f"y{i}").op.name for i, y in enumerate(results)]
    frozen = v1.graph_util.extract_sub_graph(graph.as_graph_def(), names)
    Path(f"{stem}.pb").write_bytes(frozen.SerializeToString())
    for run, shape in enumerate(shapes):
        inputs = {"x": sample_normal(*shape)}
        save_run(stem, run, inputs, run_graph(frozen, inputs, names))


if __name__ == "__main__":
    for name, function in CASES.items():
        stem = Path(sys.argv[1]) / name
        shapes = EVEN_SHAPES if name in EVEN else SHAPES
        write_case(f"{stem}_static", function, shapes[0], shapes[:1])
        write_case(f"{stem}_dynamic", function, (None, None, None, CHANNELS), shapes)
