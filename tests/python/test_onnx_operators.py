"""Each ONNX operator matches ONNX Runtime in every opset that changed it, also after export."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper, parser
from onnx.reference import ReferenceEvaluator

import catamount
from support import converted

END = 2**63 - 1
# A letter is a dynamic dimension. Each model runs with both bindings.
LENGTHS = ({"n": 1, "h": 8, "w": 12}, {"n": 3, "h": 7, "w": 9})
IMAGE = ("n", 4, "h", "w")


def make_noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, dtype=np.float32)


def make_floats(*values):
    return np.array(values, np.float32)


def case(text, opsets=(13,), shape=IMAGE, **constants):
    """Returns one test case per opset for `text`, ONNX nodes from the input x to the output y."""
    name = " ".join(text.split())[:70]
    return [pytest.param(text, n, shape, constants, id=f"{name}@{n}") for n in opsets]


def make_model(text, opset, shape, constants):
    graph = helper.make_graph(
        parser.parse_graph(f"g () => () {{ {text} }}").node,
        "case",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)],
        [helper.make_empty_tensor_value_info("y")],
        [
            numpy_helper.from_array(np.asarray(v, np.float32 if type(v) is float else None), name)
            for name, v in constants.items()
        ],
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])


def elementwise():
    plain = "Abs Neg Floor Ceil Exp Sin Cos Tanh Sigmoid Softplus Softsign Relu Reciprocal Identity"
    for op in [*plain.split(), "Elu", "Selu", "LeakyRelu", "HardSigmoid", "Dropout"]:
        yield case(f"y = {op}(x)", (7, 22))
    for op in ["Erf", "Sign", "Round", "HardSwish", "Mish", "Gelu", "ThresholdedRelu"]:
        yield case(f"y = {op}(x)", (22,))
    for op in ["Elu", "Celu", "Selu", "LeakyRelu", "HardSigmoid", "ThresholdedRelu"]:
        yield case(f"y = {op}<alpha = 0.3>(x)")
    yield case('y = Gelu<approximate = "tanh">(x)', (20,))
    for op in ["Sqrt", "Log"]:
        yield case(f"a = Abs(x) y = {op}(a)")
    for op in ["Add", "Sub", "Mul", "Div", "PRelu"]:
        yield case(f"y = {op}(x, c)", (7, 16), c=make_noise(4, 1, 1))
    for op in ["Sum", "Mean", "Min", "Max"]:
        yield case(f"y = {op}(c, x, d)", (8, 13), c=make_noise(4, 1, 1), d=0.25)
    for op in ["Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"]:
        yield case(f"r = Round(x) y = {op}(r, c)", c=1.0)
    for op in ["And", "Or", "Xor"]:
        yield case(f"a = Less(x, c) b = Less(d, x) e = {op}(a, b) y = Not(e)", c=0.5, d=-0.5)
    for op in ["IsNaN", "IsInf", "IsInf<detect_negative = 0>"]:
        yield case(f"r = Round(x) f = Floor(x) q = Div(f, r) y = {op}(q)")
    for op in ["Div", "Mod", "Mod<fmod = 1>", "Max"]:
        text = f"s = Mul(x, c) i = Cast<to = 7>(s) y = {op}(i, d)"
        yield case(text, c=9.0, d=np.reshape([3, -3, 2, -5], (4, 1, 1)))
    yield case("y = Pow(x, c)", c=3)
    yield case("a = Abs(x) y = Pow(a, c)", (7, 15), c=1.5)
    yield case("m = Less(x, c) y = Where(m, d, x)", (9, 16), c=0.0, d=make_noise(4, 1, 1))
    yield case("y = CastLike(x, c)", (15,), c=np.int32(0))
    yield case("y = Clip<min = -0.5>(x)", (7,))
    yield case("y = Clip(x, c, d)", (11, 13), c=0.0, d=0.5)
    yield case("y = Clip(x, , d)", d=0.5)
    yield case("m = ReduceMean<keepdims = 0>(x) y = Clip(x, m)")


def windows():
    layouts = [
        "strides = [1, 1]",
        "pads = [0, 1, 2, 1], strides = [2, 3]",
        'auto_pad = "VALID", strides = [2, 2]',
        'auto_pad = "SAME_UPPER", strides = [2, 2]',
        'auto_pad = "SAME_LOWER", strides = [2, 1]',
    ]
    for layout in layouts:
        yield case(
            f"y = Conv<{layout}>(x, k, b)", (7, 22), k=make_noise(5, 4, 3, 2), b=make_noise(5)
        )
        yield case(
            f"y = ConvTranspose<{layout}>(x, k, b)", k=make_noise(4, 5, 3, 4), b=make_noise(5)
        )
        for op in ["MaxPool<", "AveragePool<", "AveragePool<count_include_pad = 1, "]:
            yield case(f"y = {op}kernel_shape = [3, 3], {layout}>(x)", (7, 22))
    for op in ["MaxPool", "AveragePool"]:
        yield case(f"y = {op}<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1>(x)", (10, 22))
        yield case(f"y = {op}<kernel_shape = [2, 3], dilations = [2, 2]>(x)", (19,))
        yield case(f"y = {op}<kernel_shape = [3], pads = [1, 0]>(x)", shape=("n", 4, "w"))
        yield case(f"y = Global{op}(x)")
    yield case("y = Conv<group = 2, dilations = [2, 1]>(x, k)", k=make_noise(6, 2, 3, 3))
    yield case("y = Conv<group = 4, pads = [1, 1, 1, 1]>(x, k)", k=make_noise(4, 1, 3, 3))
    yield case("y = ConvTranspose<group = 2, dilations = [2, 1]>(x, k)", k=make_noise(4, 3, 3, 3))
    grown = "y = ConvTranspose<strides = [2, 2], {}>(x, k)"
    yield case(grown.format("output_padding = [1, 0]"), k=make_noise(4, 3, 3, 3))
    yield case(grown.format("output_shape = [8, 7]"), shape=(1, 4, 4, 4), k=make_noise(4, 3, 3, 3))
    for op in ["Conv", "ConvTranspose"]:
        yield case(f"y = {op}<strides = [2]>(x, k)", shape=("n", 4, "w"), k=make_noise(4, 4, 3))
        yield case(f"y = {op}(x, k)", shape=(1, 2, 3, 4, 5), k=make_noise(2, 2, 2, 2, 3))


def matmul():
    yield case("y = MatMul(x, m)", shape=("n", "h", 5), m=make_noise(5, 3))
    yield case("y = MatMul(x, m)", shape=("n", "h", 5), m=make_noise(5))
    yield case("y = MatMul(m, x)", shape=("n", 5, "w"), m=make_noise(5))
    yield case("t = Transpose<perm = [0, 1, 3, 2]>(x) y = MatMul(x, t)")
    yield case("y = Gemm(x, m, c)", (7, 13), ("n", 5), m=make_noise(5, 3), c=make_noise(3))
    yield case("y = Gemm<transB = 1>(x, m)", shape=("n", 5), m=make_noise(3, 5))
    text = "y = Gemm<transA = 1, alpha = 0.5, beta = 2.0>(x, m, c)"
    yield case(text, shape=(5, 2), m=make_noise(5, 3), c=make_noise(2, 1))
    yield case("y = Gemm<transB = 1>(x, x)", shape=("n", 5))
    for equation in ["nchw,nchv->ncwv", "nchw,nkhw->kcn", "...hw,...vw->...hv", "abcd,abcd"]:
        yield case(f'y = Einsum<equation = "{equation}">(x, x)')
    yield case('y = Einsum<equation = "nchw->wc">(x)')
    heads = ("n", 4, "h", 6)
    yield case("y = Attention(x, x, x)", (23,), heads)
    yield case("y = Attention<is_causal = 1, scale = 0.1>(x, x, x)", (23,), heads)
    yield case(
        "y = Attention(x, k, k, m)",
        (23,),
        (1, 4, 3, 6),
        k=make_noise(1, 2, 5, 6),
        m=make_noise(3, 5),
    )
    yield case("y = Attention<q_num_heads = 2, kv_num_heads = 2>(x, x, x)", (23,), ("n", "h", 6))


def reductions():
    for name in ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp"]:
        yield case(f"y = Reduce{name}<axes = [3, 1]>(x)", (7, 11))
        yield case(f"y = Reduce{name}<keepdims = 0>(x, a)", (18,), a=[-1, 2])
    yield case("e = Exp(x) y = ReduceLogSum(e)")
    yield case("y = ReduceSum<noop_with_empty_axes = 1>(x)")
    yield case("y = ArgMax<axis = 1, keepdims = 0>(x)", (7, 13))
    yield case("r = Round(x) y = ArgMin<axis = -1, select_last_index = 1>(r)")
    for op, axis in itertools.product(["Softmax", "LogSoftmax"], ["", "<axis = 2>"]):
        yield case(f"y = {op}{axis}(x)", (7, 11, 13))
    affine = {"s": make_noise(4), "b": make_noise(4, seed=1)}
    moments = {**affine, "m": make_noise(4, seed=2), "v": np.exp(make_noise(4, seed=3))}
    yield case("y = BatchNormalization<epsilon = 0.1>(x, s, b, m, v)", (7, 9, 15), **moments)
    yield case("y = BatchNormalization(x, s, b, m, v)", shape=("n", 4), **moments)
    yield case("y, p, q = BatchNormalization<training_mode = 1>(x, s, b, m, v)", (15,), **moments)
    yield case("y = InstanceNormalization(x, s, b)", **affine)
    yield case("y = GroupNormalization<num_groups = 2>(x, s, b)", (21,), **affine)
    yield case("y = LayerNormalization(x, s, b)", (17,), ("n", "h", 4), **affine)
    yield case("y = LayerNormalization<axis = 1>(x, s)", (17,), ("n", 3, 4), s=make_noise(3, 4))
    yield case("y = RMSNormalization(x, s)", (23,), ("n", "h", 4), s=make_noise(4))
    for p in (1, 2):
        yield case(f"r = Relu(x) y = LpNormalization<p = {p}, axis = 1>(r)")
    yield case("y = LRN<size = 3, alpha = 0.5, bias = 2.0>(x)")


def movement():
    yield case("y = Reshape(x, s)", (7, 14), s=[0, 2, -1])
    for axis in (0, 2, 4, -1):
        yield case(f"y = Flatten<axis = {axis}>(x)")
    yield case("u = Unsqueeze<axes = [5, 0]>(x) y = Squeeze<axes = [0]>(u)", (7, 11))
    yield case("u = Unsqueeze(x, a) y = Squeeze(u, b)", a=[-1, 1], b=[1])
    yield case("y = Squeeze(x)", shape=(1, 3, 1, 2))
    yield case("y = Transpose(x)")
    yield case("y = Expand(x, s)", shape=("n", 1, 3), s=[2, 1, 4, 1])
    yield case("y = Tile(x, r)", r=[1, 2, 1, 3])
    yield case("y = DepthToSpace<blocksize = 2>(x)", (7, 13), ("n", 8, "h", "w"))
    yield case('y = DepthToSpace<blocksize = 2, mode = "CRD">(x)', shape=("n", 8, "h", "w"))
    yield case("y = SpaceToDepth<blocksize = 2>(x)", shape=("n", 3, 4, 6))
    yield case("y = Slice<starts = [1, -3], ends = [3, 1000], axes = [1, 3]>(x)", (7,))
    bounds = [(0, END, 2), (-1, -END - 1, -1), (-3, -1, 1), (20, 2, -3), (1, 2**31 - 1, END)]
    for start, end, step in bounds:
        yield case("y = Slice(x, s, e, a, t)", s=[start], e=[end], a=[-1], t=[step])
    yield case("a, y = Split<axis = 1, split = [1, 3]>(x)", (7, 11))
    yield case("a, y = Split<axis = 1>(x, s)", s=[3, 1])
    yield case("a, y = Split<axis = -1, num_outputs = 2>(x)", (18,))
    yield case("r = Relu(x) y = Concat<axis = -2>(x, r, x)")
    for indices in (-1, [2], [[0, -2], [1, 1]], np.int32([3, 0])):
        yield case("y = Gather<axis = 2>(x, i)", i=indices)
    yield case("y = Pad<pads = [0, 0, 1, 2, 0, 1, 0, 3], value = 1.5>(x)", (7,))
    for mode in ["constant", "edge", "reflect", "wrap"]:
        yield case(f'y = Pad<mode = "{mode}">(x, p, v, a)', (19,), p=[2, 1, 0, 3], v=1.5, a=[-1, 2])
    yield case("y = Pad(x, p)", (11,), p=[0, 0, -1, 2, 0, 0, 1, -3])
    yield case("y = Trilu<upper = 0>(x, k)", (14,), k=1)
    yield case("r = Relu(x) y = NonZero(r)")


def selection():
    for order in ("", "<largest = 0, axis = 1>"):
        yield case(f"r = Round(x) v, y = TopK{order}(r, k)", (11, 19), k=[3])
    yield case("y, i = TopK<k = 2, axis = 2>(x)", (7,))
    yield case("v, i = TopK(x, k) r = Relu(x) y = GatherElements<axis = -1>(r, i)", k=[4])
    yield case("y = GatherElements(x, i)", shape=(3, 4), i=np.int32([[2, -1], [0, 1]]))
    yield case("y = ScatterND(x, i, u)", shape=(3, 4, 2), i=[[2, -1], [0, 1]], u=make_noise(2, 2))
    yield case("y = ScatterND(x, i, u)", shape=("h", 4), i=[[[0], [-1]]], u=make_noise(1, 2, 4))
    boxes = "t = Transpose<perm = [0, 2, 1]>(x) s = Sin(t) b = Abs(x) y = NonMaxSuppression"
    limits = {
        "shape": ("n", "w", 4),
        "overlap": make_floats(0.1),
        "score_threshold": make_floats(-0.5),
    }
    yield case(
        boxes + "(x, s, max_boxes, overlap, score_threshold)", (11,), max_boxes=[END], **limits
    )
    yield case(boxes + "<center_point_box = 1>(b, s, max_boxes, overlap)", max_boxes=[3], **limits)
    yield case(boxes + "(x, s)", shape=("n", "w", 4))


def resizing():
    scales = make_floats(1, 1, 2, 1.5)
    for mode in ["nearest", "linear"]:
        yield case(f'y = Upsample<mode = "{mode}", scales = [1.0, 1.0, 2.0, 3.0]>(x)', (7,))
        yield case(f'y = Upsample<mode = "{mode}">(x, s)', (9,), s=scales)
        yield case(f'y = Resize<mode = "{mode}">(x, s)', (10,), s=make_floats(1, 1, 0.75, 2))
    for coordinates in ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]:
        resize = f'y = Resize<coordinate_transformation_mode = "{coordinates}", '
        for mode in ["linear", "cubic"]:
            yield case(resize + f'mode = "{mode}">(x, r, s)', (11, 19), r=make_floats(), s=scales)
        for rounding in ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]:
            text = resize + f'nearest_mode = "{rounding}">(x, , , s)'
            yield case(text, shape=(1, 1, 2, 13), s=[1, 1, 2, 29])
    yield case(
        'y = Resize<mode = "linear">(x, , s)', shape=(1, 2, 10, 7), s=make_floats(1, 1, 0.7, 1.3)
    )
    yield case('y = Resize<mode = "cubic", exclude_outside = 1>(x, , s)', s=scales)
    shrink = 'y = Resize<mode = "linear", axes = [2, 3], {}>(x, , , s)'
    yield case(shrink.format("antialias = 1, exclude_outside = 1"), (18,), s=[3, 4])
    for policy in ["not_larger", "not_smaller"]:
        text = shrink.format(f'keep_aspect_ratio_policy = "{policy}"')
        yield case(text, (18,), (1, 2, 8, 12), s=[4, 3])


def shapes():
    width = "s = Shape(x) w = Gather(s, last) "
    yield case("y = Shape<start = 1, end = -1>(x)", (15,))
    yield case("y = Size(x)")
    yield case("s = Shape(x) y = ConstantOfShape<value = int64[1] {7}>(s)")
    yield case("s = Shape(x) p = ReduceProd(s) y = Reshape(x, p)")
    yield case(width + "y = Range(w, a, d)", last=-1, a=2, d=-3)
    yield case("r = Range(a, b, d) y = Mul(x, r)", shape=(4,), a=0.1, b=1.2, d=0.3)
    yield case(width + "f = Cast<to = 1>(w) r = Sqrt(f) y = Div(x, r)", last=3)
    yield case(width + "d = Sub(w, c) q = Div(d, four) y = Mod(q, four)", last=3, c=11, four=4)
    yield case(width + "r = Range(z, w, one) y = Gather<axis = 3>(x, r)", last=3, z=0, one=1)
    for stride in (4, 1):
        yield case(
            "s = Shape(x) n = Gather(s, z) r = Range(z, n, one) m = Mul(r, k) u = Unsqueeze(m, a) "
            "i = Add(u, columns) f = Reshape(x, flat) y = Gather(f, i)",
            shape=("n", 4),
            z=0,
            one=1,
            k=stride,
            a=[1],
            columns=[[0, 1, 2, 3]],
            flat=[-1],
        )
    yield case(width + "e = Sub(w, c) y = Slice(x, z, e, last)", last=[3], c=[10], z=[0])
    yield case(
        "s = Shape(x) f = Cast<to = 1>(s) m = Mul(f, k) l = Floor(m) t = Cast<to = 7>(l) "
        'y = Resize<mode = "linear">(x, , , t)',
        k=make_floats(1, 1, 0.5, 1.25),
    )
    yield case(
        "m = ReduceSum<keepdims = 0>(x) c = Less(m, z) y = If(c) <"
        "then_branch = t () => (float[n, 4, h, w] a) { a = Relu(x) },"
        "else_branch = e () => (float[n, 4, h, w] b) { s = Shape(x) b = Expand(m, s) }>",
        z=0.0,
    )


def sampling():
    grid = "t = Transpose<perm = [0, 2, 3, 1]>(x) g = Slice(t, z, two, last) "
    bounds = {"z": [0], "two": [2], "last": [3]}
    modes = itertools.product(["linear", "nearest", "cubic"], ["zeros", "border", "reflection"])
    for (mode, padding), corners in itertools.product(modes, (0, 1)):
        options = f'mode = "{mode}", padding_mode = "{padding}", align_corners = {corners}'
        yield case(f"{grid} y = GridSample<{options}>(x, g)", (20,), **bounds)
    yield case(
        "o = Conv<strides = [2, 1], pads = [1, 0, 2, 1]>(x, a) m = Slice(o, z, twelve, one) "
        "y = DeformConv<strides = [2, 1], pads = [1, 0, 2, 1], group = 2, offset_group = 2>"
        "(x, k, o, c, m)",
        (22,),
        a=make_noise(24, 4, 3, 2) / 4,
        k=make_noise(6, 2, 3, 2) / 4,
        c=make_noise(6),
        z=[0],
        twelve=[12],
        one=[1],
    )
    boxes = make_floats([0, 0, 9, 7], [3.5, 2, 4, 2.5], [-6, -5, 30, 11])
    for options in ["sampling_ratio = 2", "sampling_ratio = 0", 'mode = "max"']:
        text = f"y = RoiAlign<{options}, output_height = 2, output_width = 3, spatial_scale = 0.5>"
        yield case(text + "(x, b, i)", (10, 16), b=boxes, i=[0, 0, 0])
    for mode in ["linear", "nearest"]:
        yield case(
            f'y = Resize<mode = "{mode}", coordinate_transformation_mode = "tf_crop_and_resize", '
            "axes = [2, 3], extrapolation_value = 7.0>(x, r, , s)",
            (19,),
            r=make_floats(0.11, -0.23, 0.93, 1.17),
            s=[5, 6],
        )


def scattering():
    pool = "kernel_shape = [3, 2], strides = [2, 2], pads = [1, 0, 1, 1]"
    for options in [
        pool,
        f"{pool}, storage_order = 1",
        f"{pool}, dilations = [1, 2], ceil_mode = 1",
    ]:
        yield case(f"m, y = MaxPool<{options}>(x)")
    yield case(f"m, i = MaxPool<{pool}>(x) s = Shape(x) y = MaxUnpool<{pool}>(m, i, s)")
    yield case(f"y = LpPool<{pool}, p = 3>(x)")
    yield case("y = Col2Im<pads = [1, 0, 0, 0]>(x, s, k)", (18,), ("n", 8, 6), s=[3, 3], k=[2, 2])
    for options in ["", "<exclusive = 1>", "<exclusive = 1, reverse = 1>"]:
        yield case(f"y = CumSum{options}(x, a)", a=-2)
    top = "v, i = TopK<axis = 2>(x, k) "
    for reduction in ["none", "add", "mul", "min", "max"]:
        text = f'y = ScatterElements<axis = 2, reduction = "{reduction}">(x, i, v)'
        yield case(top + text, (18,), k=[3])
    where = "m = Less(x, c) f = NonZero(m) i = Transpose(f) v = GatherND(x, i) "
    yield case(where + "a = Abs(v) y = ScatterND(x, i, a)", c=-1.0)
    yield case("y = Hardmax<axis = 2>(x)", (11, 13))
    yield case('y = Einsum<equation = "nihi->hin">(x)', shape=("n", 4, "h", 4))


def recurrent():
    # A dynamic step count becomes a loop, and a static one is unrolled.
    kinds = [("RNN", 1, ""), ("GRU", 3, ""), ("GRU", 3, "linear_before_reset = 1,")]
    kinds += [("LSTM", 4, ""), ("LSTM", 4, "clip = 0.5,")]
    for (op, gates, options), steps in itertools.product(kinds, ("h", 7)):
        rows = 5 * gates
        weights = {
            "k": make_noise(2, rows, 4),
            "r": make_noise(2, rows, 5) / 2,
            "b": make_noise(2, 2 * rows),
        }
        layer = f'{op}<{options} hidden_size = 5, direction = "bidirectional">'
        yield case(f"y = {layer}(x, k, r, b)", (14,), (steps, "n", 4), **weights)
        yield case(
            f"a, last = {layer}(x, k, r, b, l, s) y = Add(a, last)",
            (14,),
            (steps, 3, 4),
            l=np.int32([7, 2, 5]),
            s=make_noise(2, 3, 5),
            **weights,
        )


def data_sizes():
    count = "m = Less(x, c) i = Cast<to = 7>(m) f = Reshape(i, flat) k = ReduceSum(f) "
    count += "v = Reshape(x, flat) "
    for text in [
        "y, j = TopK(v, k)",
        "e = Neg(k) y = Slice(v, k, e)",
        "s = Concat<axis = 0>(k, k) y = ConstantOfShape(s)",
        "s = Concat<axis = 0>(k, k) y = Pad(v, s)",
        "t, j = TopK(v, k) s = Concat<axis = 0>(flat, k) y = Reshape(t, s)",
        "e = Squeeze(k) s = Neg(e) d = Constant<value_int = -3>() y = Range(e, s, d)",
        "s = Concat<axis = 0>(k, k) y = Resize<axes = [2, 3]>(x, , , s)",
    ]:
        yield case(f"{count} {text}", (18,), c=-1.5, flat=[-1])


def loops():
    def loop(trip_count, body, outputs="y", condition="Identity(go)"):
        return f"""s = Shape(x) h = Gather(s, two) {outputs} = Loop({trip_count}, yes, x) <body =
            b (int64 i, bool go, float[] a) => (bool again, float[] next, float[] each)
            {{ {body} again = {condition} }}>"""

    names = {"two": 2, "yes": True, "three": 3}
    step = "f = Cast<to = 1>(i) t = Mul(a, f) u = Tanh(t) next = Add(u, x) each = ReduceMax(a)"
    grow = "next = Concat<axis = 1>(a, x) each = Cast<to = 1>(i)"
    for trip_count, body, outputs in itertools.product(
        ("three", "h"), (grow, step), ("y, e", "e, y")
    ):
        yield case(loop(trip_count, body, outputs), **names)
    yield case(loop("", grow, "y, e", "Less(i, h)"), **names)


FAMILIES = (elementwise, windows, matmul, reductions, movement, selection, resizing, shapes)
FAMILIES += (sampling, scattering, recurrent, data_sizes, loops)
CASES = [one for family in FAMILIES for cases in family() for one in cases]


@pytest.mark.parametrize(("text", "opset", "shape", "constants"), CASES)
def test_matches_onnx_runtime(tmp_path, text, opset, shape, constants):
    path = tmp_path / "case.onnx"
    onnx.save(make_model(text, opset, shape, constants), path)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options)
    model = catamount.compile(path)
    for lengths in LENGTHS:
        inputs = {"x": make_noise(*(lengths.get(axis, axis) for axis in shape), seed=9)}
        expected = session.run(None, inputs)[0]
        np.testing.assert_allclose(model.run(inputs)[0], expected, 1e-4, 1e-5, strict=True)


@pytest.mark.parametrize(("text", "opset", "shape", "constants"), CASES)
def test_export_round_trip(tmp_path, text, opset, shape, constants):
    path = tmp_path / "case.onnx"
    onnx.save(make_model(text, opset, shape, constants), path)
    batches = [{"x": make_noise(*(n.get(axis, axis) for axis in shape), seed=9)} for n in LENGTHS]
    converted.assert_round_trip(catamount.compile(path, cores=1), tmp_path / "out.onnx", batches)


@pytest.mark.parametrize(
    ("text", "opset", "shape", "constants"),
    [cases[0] for family in (sampling, scattering, data_sizes, loops) for cases in family()],
)
def test_artifact_round_trip(tmp_path, text, opset, shape, constants):
    onnx.save(make_model(text, opset, shape, constants), tmp_path / "case.onnx")
    model = catamount.compile(tmp_path / "case.onnx", cores=1)
    model.save(tmp_path / "case.catm")
    x = make_noise(*(LENGTHS[1].get(axis, axis) for axis in shape), seed=9)
    actual = catamount.load(tmp_path / "case.catm", cores=1).run(x)[0]
    np.testing.assert_array_equal(actual, model.run(x)[0], strict=True)


@pytest.mark.parametrize(
    ("text", "opset", "shape", "constants"),
    [
        # SAME padding counts the dilation.
        *case(
            'y = Conv<auto_pad = "SAME_UPPER", dilations = [2, 3]>(x, k)',
            shape=(1, 2, 7, 8),
            k=make_noise(3, 2, 6, 2),
        ),
        *case("y = Swish<alpha = 0.5>(x)", (24,), (3, 5)),
    ],
)
def test_matches_onnx_reference_evaluator(tmp_path, text, opset, shape, constants):
    model = make_model(text, opset, shape, constants)
    onnx.save(model, tmp_path / "case.onnx")
    inputs = {"x": make_noise(*shape, seed=9)}
    expected = ReferenceEvaluator(model).run(None, inputs)[0]
    actual = catamount.compile(tmp_path / "case.onnx").run(inputs)[0]
    np.testing.assert_allclose(actual, expected, 1e-4, 1e-5, strict=True)
