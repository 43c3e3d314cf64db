"""Small quantized models, and their comparison with ONNX Runtime one layer at a time."""

import copy
import functools

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper, parser

import catamount
from support import graphs, oracle

QUANTIZED_TYPES = (np.uint8, np.int8)
# For each integer operator: the input index of each 8-bit operand, and that of its zero point.
ZERO_POINT_INDICES = {
    "ConvInteger": {0: 2, 1: 3},
    "MatMulInteger": {0: 2, 1: 3},
    "QLinearConv": {0: 2, 3: 5},
    "QLinearMatMul": {0: 2, 3: 5},
    "QGemm": {0: 2, 3: 5},
    "MatMulIntegerToFloat": {0: 4, 1: 5},
    "DynamicQuantizeMatMul": {1: 3},
}

# A residual block, a depthwise layer, a squeeze-excite gate, two branches and two linear layers.
NETWORK = """
    stem = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)
    lit = Relu(stem)
    small = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(lit)
    wide = Pad(small, pads)
    inner = Conv(wide, w2, b2)
    sum = Add(inner, small)
    leaky = LeakyRelu<alpha = 0.2>(sum)
    depthwise = Conv<group = 8, pads = [1, 1, 1, 1]>(leaky, w3, b3)
    mean = GlobalAveragePool(depthwise)
    excited = Conv(mean, w4)
    gate = Sigmoid(excited)
    gated = Mul(depthwise, gate)
    joined = Concat<axis = 1>(gated, leaky)
    pooled = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(joined)
    flat = Flatten(pooled)
    hidden = Gemm<transB = 1>(flat, w5, b5)
    projected = MatMul(hidden, w6)
    logits = Add(projected, b6)
    y = Softmax(logits)
"""
NETWORK_LAYERS = 6
NETWORK_WEIGHTS = {
    "w1": (8, 3, 3, 3),
    "w2": (8, 8, 3, 3),
    "w3": (8, 1, 3, 3),
    "w4": (8, 8, 1, 1),
    "w5": (20, 144),
    "w6": (20, 10),
    **dict.fromkeys(("b1", "b2", "b3"), (8,)),
    "b5": (20,),
    "b6": (10,),
}
NETWORK_INPUT = (2, 3, 12, 12)


def write(path, text, inputs, constants, opset=21):
    """Writes the ONNX nodes in `text`, with inputs typed like `inputs` and the output y."""
    graph = helper.make_graph(
        parser.parse_graph(f"g () => () {{ {text} }}").node,
        "case",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in inputs.items()
        ],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    for node in graph.node:
        node.name = f"{node.output[0]}_node"
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, ir_version=10, opset_imports=opsets)
    onnx.save(onnx.shape_inference.infer_shapes(model), path)
    return path


def make_network(path):
    constants = {
        name: graphs.make_noise(*shape, seed=seed) / np.float32(np.prod(shape[1:]) ** 0.5)
        for seed, (name, shape) in enumerate(NETWORK_WEIGHTS.items())
    }
    constants["pads"] = [0, 0, 1, 1, 0, 0, 1, 1]
    return write(path, NETWORK, make_calibration()[0], constants)


def make_calibration():
    return [{"x": graphs.make_noise(*NETWORK_INPUT, seed=seed)} for seed in range(8)]


def compute_all_tensors(model, inputs):
    """Returns every tensor of `model`, from ONNX Runtime without graph optimizations.

    Without VNNI, its kernels for int8 operands saturate at 16 bits. Those for two uint8 operands
    do not, so a first run finds the types, and a second one multiplies only in uint8.
    """
    tensors = run_unoptimized(model, inputs)
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    signed = {name for name, x in (tensors | constants).items() if x.dtype == np.int8}
    unsaturated = run_unoptimized(convert_operands_to_uint8(model, signed), inputs)
    return {name: unsaturated[name] for name in tensors}


def convert_operands_to_uint8(model, signed):
    """Returns a copy of `model` whose integer operators read and write uint8 tensors: the int8 ones
    named in `signed`, and their zero points, plus 128."""
    nodes = []

    def add_constant(value):
        name = f"constant_{len(nodes)}"
        nodes.append(helper.make_node("Constant", [], [name], value=numpy_helper.from_array(value)))
        return name

    def add_offset(source, offset, element_type, result=None):
        offset_name = add_constant(np.int32(offset))
        wide, shifted = f"wide_{len(nodes)}", f"shifted_{len(nodes)}"
        result = result or f"unsigned_{len(nodes)}"
        nodes.append(helper.make_node("Cast", [source], [wide], to=onnx.TensorProto.INT32))
        nodes.append(helper.make_node("Add", [wide, offset_name], [shifted]))
        nodes.append(helper.make_node("Cast", [shifted], [result], to=element_type))
        return result

    result = copy.deepcopy(model)
    for node in copy.deepcopy(model).graph.node:
        if node.op_type not in ZERO_POINT_INDICES:
            nodes.append(node)
            continue
        operands = [
            add_offset(name, 128, onnx.TensorProto.UINT8) if name in signed else name
            for name in node.input
        ]
        for factor, zero_point in ZERO_POINT_INDICES[node.op_type].items():
            if node.input[factor] in signed:
                operands += [""] * (zero_point + 1 - len(operands))
                operands[zero_point] = operands[zero_point] or add_constant(np.uint8(128))
        node.input[:] = operands
        nodes.append(node)
        if (output := node.output[0]) in signed:
            node.output[0] = f"{output}_unsigned"
            add_offset(node.output[0], -128, onnx.TensorProto.INT8, output)
    del result.graph.node[:]
    result.graph.node.extend(nodes)
    return result


def run_unoptimized(model, inputs):
    """Returns the inputs and every node's outputs, by name."""
    names = [name for node in model.graph.node for name in node.output]
    exposed = onnx.ModelProto()
    exposed.CopyFrom(model)
    del exposed.graph.output[:]
    exposed.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(exposed.SerializeToString(), options)
    return inputs | dict(zip(names, session.run(None, inputs), strict=True))


def assert_within_a_step(actual, expected, name="y"):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
    if expected.dtype in QUANTIZED_TYPES:
        assert np.abs(actual.astype(int) - expected).max() <= 1, name
    else:
        oracle.assert_close([actual], [expected])


def assert_each_layer_agrees(path, inputs):
    """Checks each 8-bit tensor and each output, computed from ONNX Runtime's values of the
    8-bit tensors before it."""
    model = onnx.load(path)
    tensors = compute_all_tensors(model, inputs)
    producers = {name: node for node in model.graph.node for name in node.output}

    @functools.cache
    def find_sources(name):
        if name not in producers:
            return {name} & inputs.keys()
        return {
            source
            for operand in producers[name].input
            for source in ({operand} if is_boundary(operand) else find_sources(operand))
        }

    def is_boundary(name):
        # A dynamic quantizer's scale and zero point are cut with its quantized output.
        return bool(find_sources(name)) and any(
            tensors[sibling].dtype in QUANTIZED_TYPES
            for sibling in (producers[name].output if name in producers else ())
        )

    ends = [name for name in producers if is_boundary(name)] + [
        end.name for end in model.graph.output
    ]
    assert len(ends) > len(model.graph.output)
    for name in ends:
        given = {source: tensors[source] for source in find_sources(name)}
        cut = catamount.compile(path, inputs=list(given), outputs=name, cores=1)
        assert_within_a_step(cut.run(given)[0], tensors[name], name)
    return tensors


def count_integer_layers(model):
    layers = [layer for segment in model.describe().segments for layer in segment.layers]
    return sum(layer.kind.startswith("integer_") for layer in layers)


def assert_runs_in_integers(model, layers):
    """Expects one CPU segment, in which `layers` integer layers do all the weighted sums."""
    (segment,) = model.describe().segments
    assert segment.backend == "cpu"
    assert not {"conv", "dense", "matmul"} & {layer.kind for layer in segment.layers}
    names = {layer.name for layer in segment.layers if layer.kind.startswith("integer_")}
    assert len(names) == layers
