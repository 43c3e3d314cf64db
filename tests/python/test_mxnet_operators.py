"""Each of MXNet's float operators, against NumPy where that is short, and against MXNet."""

import numpy as np
import pytest

from support import mxnet, oracle
from support.mxnet import make_random_array

X = make_random_array(2, 4, 7, 6)
POSITIVE = np.abs(X) + 0.5
INTEGERS = np.round(X * 2)
MATRIX = make_random_array(5, 6)
CHANNELS = make_random_array(1, 4, 1, 1)
STATISTICS = (
    make_random_array(4, seed=1),
    make_random_array(4, seed=2),
    make_random_array(4, seed=3),
    np.abs(make_random_array(4)) + 0.5,
)
GAMMA, BETA, MEAN, VARIANCE = (vector[:, None, None] for vector in STATISTICS)
GRID = np.arange(1, 17, dtype=np.float32).reshape(1, 1, 4, 4)
SQUARE = GRID[..., :2, :2]
LOWEST = np.finfo(np.float32).min


def to_float32(values):
    return np.array(values, np.float32)


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def standardize(x, axes, eps):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def make_boxes(count, seed=0):
    """Returns [2, count, 4] corners, of which many overlap."""
    low = np.random.default_rng(seed).uniform(-0.05, 0.5, (2, count, 2))
    return np.concatenate(
        [low, low + 0.3 + 0.05 * make_random_array(2, count, 2)], 2, dtype=np.float32
    )


ROWS = np.concatenate(
    [
        np.round(np.abs(make_random_array(2, 60, 1))),
        make_random_array(2, 60, 1, seed=1),
        make_boxes(60),
    ],
    2,
)
# The second overlaps the first, the third has another class, and the last scores too low.
FEW_ROWS = to_float32(
    [[0, 0.8, 0, 0, 1, 1.1], [0, 0.9, 0, 0, 1, 1], [1, 0.7, 0, 0, 1, 1], [0, 0.01, 5, 5, 6, 6]]
)
EMPTY_ROW = np.full(6, -1)
SSD = (softmax(3 * make_random_array(2, 4, 60), 1), make_random_array(2, 240), make_boxes(60)[:1])


def make_case(op, *arrays, expected=None, **attributes):
    return op, arrays, attributes, expected


def make_pool_case(kind, x=X, **attributes):
    return make_case("Pooling", x, pool_type=kind, **attributes)


def make_window_attributes(kernel, stride, pad, convention="full"):
    sides = {"kernel": kernel, "stride": stride, "pad": pad}
    return {name: (side, side) for name, side in sides.items()} | {"pooling_convention": convention}


ARITHMETIC = {
    "add": ("plus", np.add),
    "sub": ("minus", np.subtract),
    "mul": ("mul", np.multiply),
    "div": ("div", np.divide),
    "mod": ("mod", np.mod),
    **{name: (name, getattr(np, name)) for name in ("power", "maximum", "minimum", "equal")},
    **{name: (name, getattr(np, name)) for name in ("not_equal", "greater", "greater_equal")},
    "lesser": ("lesser", np.less),
    "lesser_equal": ("lesser_equal", np.less_equal),
}
FUNCTIONS = {
    **{name: getattr(np, name) for name in ("abs", "floor", "ceil", "sign", "square")},
    **{name: getattr(np, name) for name in ("exp", "sin", "cos", "tanh")},
    "negative": np.negative,
    "reciprocal": np.reciprocal,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softsign": lambda x: x / (1 + np.abs(x)),
    "hard_sigmoid": lambda x: np.clip(0.2 * x + 0.5, 0, 1),
    "ones_like": np.ones_like,
    **dict.fromkeys(("_copy", "BlockGrad", "Dropout", "MakeLoss"), np.copy),
}
TWOS = np.full((1, 4, 1, 1), 2, np.float32)
CASES = [
    *(make_case(name, X, expected=function(X)) for name, function in FUNCTIONS.items()),
    *(make_case(name, POSITIVE, expected=getattr(np, name)(POSITIVE)) for name in ("sqrt", "log")),
    *(
        make_case(f"broadcast_{op}", INTEGERS, TWOS, expected=f(INTEGERS, 2))
        for op, (_, f) in ARITHMETIC.items()
    ),
    *(
        make_case(f"_{op}_scalar", INTEGERS, scalar=2, expected=f(INTEGERS, 2))
        for op, f in ARITHMETIC.values()
    ),
    make_case("_rminus_scalar", X, scalar=2, expected=2 - X),
    make_case("_rdiv_scalar", X, scalar=2, expected=2 / X),
    make_case("_rpower_scalar", X, scalar=2, expected=2**X),
    make_case("_Plus", X, INTEGERS, expected=X + INTEGERS),
    make_case("add_n", X, INTEGERS, POSITIVE, num_args=3, expected=X + INTEGERS + POSITIVE),
    make_case("rsqrt", POSITIVE, expected=POSITIVE**-0.5),
    make_case("erf", X),
    make_case("round", to_float32([-2.5, -0.5, 0.49999997, 0.5, 2.5]), expected=[-3, -1, 0, 1, 3]),
    make_case("clip", X, a_min=-1, a_max=0.5, expected=X.clip(-1, 0.5)),
    make_case("where", INTEGERS, X, POSITIVE, expected=np.where(INTEGERS, X, POSITIVE)),
    make_case("where", to_float32([0, 1]), X, POSITIVE, expected=[POSITIVE[0], X[1]]),
    make_case(
        "Cast", (POSITIVE * 9).astype(np.uint8), dtype="float32", expected=np.floor(POSITIVE * 9)
    ),
    *(
        make_case("Activation", X, act_type=kind)
        for kind in ("sigmoid", "tanh", "softrelu", "softsign")
    ),
    *(
        make_case("LeakyReLU", X, act_type=kind, slope=0.3)
        for kind in ("elu", "selu", "gelu", "rrelu")
    ),
    make_case("LeakyReLU", X, expected=np.where(X < 0, X / 4, X)),
    make_case(
        "LeakyReLU", X, STATISTICS[0], act_type="prelu", expected=np.where(X < 0, X * GAMMA, X)
    ),
    make_case(
        "LeakyReLU", X, to_float32([0.5]), act_type="prelu", expected=np.where(X < 0, X / 2, X)
    ),
    # Layers.
    make_case(
        "Convolution",
        X,
        make_random_array(3, 4, 3, 2),
        make_random_array(3),
        kernel=(3, 2),
        num_filter=3,
        pad=(1, 0),
    ),
    make_case(
        "Convolution",
        *(X, make_random_array(6, 2, 3, 3)),
        kernel=(3, 3),
        stride=(2, 1),
        dilate=(1, 2),
        pad=(1, 2),
        num_filter=6,
        num_group=2,
        no_bias=True,
    ),
    make_case(
        "Convolution",
        X[0],
        make_random_array(3, 7, 3),
        make_random_array(3),
        kernel=(3,),
        num_filter=3,
        stride=(2,),
    ),
    make_case(
        "Convolution",
        X[None],
        make_random_array(3, 2, 2, 2, 2),
        make_random_array(3),
        kernel=(2, 2, 2),
        num_filter=3,
    ),
    *(
        make_case(
            "Deconvolution",
            X,
            make_random_array(4, 3, 3, 3),
            kernel=(3, 3),
            stride=(2, 2),
            **attributes,
        )
        for attributes in (
            {"num_filter": 3},
            {"num_filter": 6, "num_group": 2, "pad": (1, 1), "adj": (1, 1)},
        )
    ),
    # In float64, because MXNet's float32 kernel ignores target_shape.
    make_case(
        "Deconvolution",
        X.astype(float),
        make_random_array(4, 3, 3, 3).astype(float),
        kernel=(3, 3),
        stride=(2, 2),
        num_filter=3,
        target_shape=(14, 11),
    ),
    make_case(
        "FullyConnected",
        *(X, make_random_array(3, 168), make_random_array(3)),
        num_hidden=3,
        expected=X.reshape(2, -1) @ make_random_array(3, 168).T + make_random_array(3),
    ),
    make_case(
        "FullyConnected", X, MATRIX, num_hidden=5, no_bias=1, flatten=False, expected=X @ MATRIX.T
    ),
    *(
        make_pool_case(kind, **make_window_attributes(*sides, convention))
        for kind in ("max", "avg", "sum")
        for sides in ((3, 2, 1), (2, 2, 0), (3, 2, 0))
        for convention in ("valid", "full")
    ),
    make_pool_case("avg", **make_window_attributes(3, 2, 1), count_include_pad=False),
    make_pool_case("lp", **make_window_attributes(3, 2, 0), p_value=2),
    make_pool_case("max", **make_window_attributes(2, 2, 0), layout="NHWC"),
    make_pool_case("avg", global_pool=True, kernel=(1, 1), expected=X.mean((2, 3), keepdims=True)),
    # The mean does not count the overhang beyond the padding: the last value is 16 / 4.
    make_pool_case(
        "avg",
        GRID,
        **make_window_attributes(3, 2, 1),
        expected=[[[[14 / 9, 30 / 9, 2], [57 / 9, 11, 6], [4.5, 7.5, 4]]]],
    ),
    # `full` keeps a last window that starts in the padding, where ONNX and Caffe output 1x1.
    make_pool_case(
        "max",
        SQUARE,
        **make_window_attributes(3, 3, 1),
        expected=[[[[6, LOWEST], [LOWEST, LOWEST]]]],
    ),
    make_pool_case(
        "avg", SQUARE, **make_window_attributes(3, 3, 1), expected=[[[[14 / 9, 0], [0, 0]]]]
    ),
    # Gamma is read as 1 unless fix_gamma is false.
    *(
        make_case(
            "BatchNorm", X, *STATISTICS, **flag, expected=(X - MEAN) / deviation * gamma + BETA
        )
        for deviation in [np.sqrt(VARIANCE + 1e-3)]
        for flag, gamma in (({}, 1), ({"fix_gamma": True}, 1), ({"fix_gamma": False}, GAMMA))
    ),
    make_case("BatchNorm", X.transpose(0, 2, 3, 1).copy(), *STATISTICS, axis=3, fix_gamma=False),
    make_case(
        "InstanceNorm", X, *STATISTICS[:2], expected=standardize(X, (2, 3), 1e-3) * GAMMA + BETA
    ),
    make_case(
        "LayerNorm", X, *STATISTICS[:2], axis=1, expected=standardize(X, 1, 1e-5) * GAMMA + BETA
    ),
    make_case("GroupNorm", X, make_random_array(2), make_random_array(2, seed=1), num_groups=2),
    make_case("LRN", X, nsize=3, alpha=0.5),
    *(
        make_case(
            "L2Normalization", X, mode=mode, expected=X / np.sqrt((X * X).sum(axes, keepdims=True))
        )
        for mode, axes in (("instance", (1, 2, 3)), ("channel", 1), ("spatial", (2, 3)))
    ),
    make_case("softmax", X, axis=1, temperature=2, expected=softmax(X / 2, 1)),
    make_case("log_softmax", X, expected=np.log(softmax(X, 3))),
    make_case("SoftmaxActivation", X, expected=softmax(X, 3)),
    make_case("SoftmaxActivation", X, mode="channel", expected=softmax(X, 1)),
    make_case("SoftmaxOutput", MATRIX, make_random_array(5), expected=softmax(MATRIX, 1)),
    make_case(
        "SoftmaxOutput", X, make_random_array(2, 7, 6), multi_output=True, expected=softmax(X, 1)
    ),
    make_case(
        "SoftmaxOutput", X, make_random_array(2, 4, 7), preserve_shape=True, expected=softmax(X, 3)
    ),
    make_case("LinearRegressionOutput", MATRIX, MATRIX, expected=MATRIX),
    make_case("LogisticRegressionOutput", MATRIX, MATRIX, expected=1 / (1 + np.exp(-MATRIX))),
    # Sizes.
    make_case(
        "UpSampling",
        X,
        scale=2,
        sample_type="nearest",
        num_args=1,
        expected=X.repeat(2, 2).repeat(2, 3),
    ),
    *(
        make_case(
            "UpSampling",
            make_random_array(2, 4, 4, 6),
            make_random_array(2, 4, 2, 3),
            scale=3,
            sample_type="nearest",
            num_args=2,
            multi_input_mode=mode,
        )
        for mode in ("concat", "sum")
    ),
    make_case(
        "UpSampling",
        X,
        make_random_array(4, 1, 4, 4),
        scale=2,
        sample_type="bilinear",
        num_filter=4,
        num_args=2,
    ),
    make_case(
        "UpSampling",
        X,
        make_random_array(4, 1, 5, 5),
        scale=3,
        sample_type="bilinear",
        num_filter=4,
        num_args=2,
    ),
    make_case(
        "_contrib_BilinearResize2D", to_float32([[[[0, 3]]]]), width=4, expected=[[[[0, 1, 2, 3]]]]
    ),
    make_case("_contrib_BilinearResize2D", X, height=11, width=4, align_corners=False),
    make_case("_contrib_BilinearResize2D", X, make_random_array(1, 1, 9, 13), mode="like"),
    *(
        make_case("_contrib_BilinearResize2D", X, scale_height=1.7, scale_width=2, mode=mode)
        for mode in ["size", "odd_scale", "to_even_down", "to_even_up", "to_odd_down", "to_odd_up"]
    ),
    make_case("_contrib_AdaptiveAvgPooling2D", X, output_size=(3, 4)),
    make_case(
        "_contrib_AdaptiveAvgPooling2D",
        GRID,
        output_size=2,
        expected=[[[[3.5, 5.5], [11.5, 13.5]]]],
    ),
    make_case("Crop", X, num_args=1, h_w=(3, 2), offset=(1, 2), expected=X[..., 1:4, 2:4]),
    make_case(
        "Crop",
        X,
        make_random_array(2, 1, 4, 4),
        num_args=2,
        center_crop=True,
        expected=X[..., 1:5, 1:5],
    ),
    *(
        make_case("Pad", X, mode=mode, pad_width=sum(widths, ()), expected=np.pad(X, widths, mode))
        for widths in [((0, 0), (0, 0), (1, 2), (3, 0))]
        for mode in ("constant", "edge", "reflect")
    ),
    # Shapes and indices.
    *(
        make_case("Reshape", X, shape=codes, reverse=reverse, expected=X.reshape(shape))
        for codes, reverse, shape in (
            ((0, -1), False, (2, 168)),
            ((-3, -2), False, (8, 7, 6)),
            ((0, -4, -1, 2, -2), False, (2, 2, 2, 7, 6)),
            ((0, 1, 2, -1), False, (2, 1, 2, 84)),
            ((-1, 0), True, (56, 6)),
        )
    ),
    make_case("reshape_like", X, make_random_array(8, 42), expected=X.reshape(8, 42)),
    make_case(
        "reshape_like",
        X,
        make_random_array(3, 42),
        lhs_begin=2,
        rhs_begin=1,
        expected=X.reshape(2, 4, 42),
    ),
    make_case("Flatten", X, expected=X.reshape(2, -1)),
    make_case("expand_dims", X, axis=-1, expected=X[..., None]),
    make_case("squeeze", CHANNELS, expected=CHANNELS.squeeze()),
    make_case("transpose", X, expected=X.T),
    make_case("transpose", X, axes=(0, 2, 3, 1), expected=X.transpose(0, 2, 3, 1)),
    make_case("SwapAxis", X, dim1=1, dim2=3, expected=X.swapaxes(1, 3)),
    make_case("tile", MATRIX, reps=(2, 1, 3), expected=np.tile(MATRIX, (2, 1, 3))),
    make_case("repeat", X, repeats=2, axis=-2, expected=X.repeat(2, -2)),
    make_case("repeat", X, repeats=2, expected=X.repeat(2)),
    make_case("reverse", X, axis=(1, 3), expected=X[:, ::-1, :, ::-1]),
    make_case(
        "broadcast_to", CHANNELS, shape=(2, 0, 1, 3), expected=np.tile(CHANNELS, (2, 1, 1, 3))
    ),
    make_case("broadcast_axis", CHANNELS, axis=2, size=3, expected=CHANNELS.repeat(3, 2)),
    make_case("broadcast_like", CHANNELS, X, expected=np.broadcast_to(CHANNELS, X.shape)),
    make_case("depth_to_space", make_random_array(1, 8, 2, 3), block_size=2),
    make_case("space_to_depth", make_random_array(1, 2, 4, 6), block_size=2),
    make_case("_contrib_arange_like", X, axis=2, start=1, step=2, expected=np.arange(1, 15, 2)),
    make_case(
        "Concat", X, INTEGERS, dim=-1, num_args=2, expected=np.concatenate([X, INTEGERS], -1)
    ),
    make_case("stack", X, INTEGERS, axis=1, num_args=2, expected=np.stack([X, INTEGERS], 1)),
    make_case("SliceChannel", X, num_outputs=4, squeeze_axis=True, results=4),
    make_case(
        "slice",
        X,
        begin=(None, 1, -1),
        end=(1, None, 0),
        step=(None, 2, -2),
        expected=X[:1, 1::2, -1:0:-2],
    ),
    make_case("slice_axis", X, axis=-1, begin=-4, end=None, expected=X[..., -4:]),
    make_case("slice_like", X, make_random_array(1, 1, 3, 2), axes=(2, 3), expected=X[..., :3, :2]),
    make_case("take", X, to_float32([[3, 9], [-1, 0]]), axis=1, expected=X[:, [[3, 3], [0, 0]]]),
    make_case(
        "pick", MATRIX, to_float32([0, 5, 9, 2, 1]), expected=MATRIX[range(5), [0, 5, 5, 2, 1]]
    ),
    make_case(
        "Embedding", to_float32([4, 0]), MATRIX, input_dim=5, output_dim=6, expected=MATRIX[[4, 0]]
    ),
    *(
        make_case(op, X, axis=(1, 3), expected=getattr(X, op)((1, 3)))
        for op in ("sum", "mean", "max", "min", "prod")
    ),
    make_case(
        "sum", X, axis=1, exclude=True, keepdims=True, expected=X.sum((0, 2, 3), keepdims=True)
    ),
    make_case("max", X, expected=[X.max()]),
    make_case("norm", X, axis=1, expected=np.linalg.norm(X, axis=1)),
    make_case("argmax", X, axis=1, expected=X.argmax(1)),
    make_case("argmin", X, axis=-1, keepdims=True, expected=X.argmin(-1, keepdims=True)),
    make_case("topk", X, k=2, axis=1, ret_typ="both", results=2),
    make_case("sort", X, expected=np.sort(X)),
    make_case("argsort", X, axis=1, is_ascend=False, expected=np.argsort(-X, 1)),
    make_case("dot", X, MATRIX, transpose_b=True, expected=X @ MATRIX.T),
    make_case("batch_dot", X[0], X[1], transpose_a=True, expected=X[0].swapaxes(1, 2) @ X[1]),
    # Detection.
    make_case(
        "_contrib_box_nms",
        FEW_ROWS,
        id_index=0,
        valid_thresh=0.1,
        expected=[*FEW_ROWS[1:3], EMPTY_ROW, EMPTY_ROW],
    ),
    make_case(
        "_contrib_box_nms",
        FEW_ROWS,
        topk=3,
        expected=[FEW_ROWS[1], EMPTY_ROW, EMPTY_ROW, EMPTY_ROW],
    ),
    make_case("_contrib_box_nms", ROWS, id_index=0, topk=20, overlap_thresh=0.3),
    make_case("_contrib_box_nms", ROWS, id_index=0, background_id=0, force_suppress=True),
    make_case("_contrib_box_nms", ROWS, in_format="center", valid_thresh=-1),
    make_case("_contrib_box_nms", ROWS, out_format="center"),
    make_case(
        "_contrib_box_decode",
        make_random_array(2, 60, 4),
        SSD[2],
        format="corner",
        std2=0.5,
        clip=0.4,
    ),
    make_case(
        "_contrib_box_decode",
        *(to_float32([[[1, 0, 0, np.log(2)]]]), to_float32([[[5, 5, 2, 2]]])),
        expected=[[[6, 3, 8, 7]]],
    ),
    make_case("_contrib_MultiBoxPrior", X, sizes=(0.2, 0.4), ratios=(1, 2, 0.5), clip=True),
    make_case("_contrib_MultiBoxPrior", X, steps=(0.1, 0.2), offsets=(0, 1)),
    make_case(
        "_contrib_MultiBoxPrior",
        X[..., :1, :1],
        sizes=(0.5,),
        expected=[[[0.25, 0.25, 0.75, 0.75]]],
    ),
    make_case("_contrib_MultiBoxDetection", *SSD, threshold=0.4),
    make_case("_contrib_MultiBoxDetection", *SSD, force_suppress=True, clip=False),
    make_case("_contrib_MultiBoxDetection", *SSD, threshold=0.4, nms_threshold=0),
]
CASE_INDICES = {f"{op}-{i}": i for i, (op, *_) in enumerate(CASES)}


def write_case(directory, name):
    op, arrays, attributes, _ = CASES[CASE_INDICES[name]]
    return mxnet.write_single_layer_model(directory / name, op, *arrays, **attributes), arrays[0]


@pytest.mark.parametrize(
    "name", [name for name, i in CASE_INDICES.items() if CASES[i][3] is not None]
)
def test_operator_matches_numpy(name, tmp_path):
    (y,) = mxnet.run(*write_case(tmp_path, name))
    np.testing.assert_allclose(
        y, to_float32(CASES[CASE_INDICES[name]][3]), rtol=1e-5, atol=1e-5, strict=True
    )


@pytest.fixture(scope="module")
def reference_models(tmp_path_factory):
    """Each case's model and input, after one MXNet process has run them all."""
    directory = tmp_path_factory.mktemp("operators")
    models = {name: write_case(directory, name) for name in CASE_INDICES}
    for prefix, x in models.values():
        mxnet.save_inputs(prefix, {"data": x})
    mxnet.run_reference("run", *(prefix for prefix, _ in models.values()))
    return models


@pytest.mark.frameworks
@pytest.mark.parametrize("name", CASE_INDICES)
def test_operator_matches_mxnet(name, reference_models):
    prefix, x = reference_models[name]
    oracle.assert_close(mxnet.run(prefix, x), mxnet.load_reference_outputs(prefix))
