"""Seeded random graphs that expose changes of rounding. Each builder returns nodes in ONNX's
text form from x to y, the input x, and the constants."""

import numpy as np

CONSTANTS = (3, 7, 10, 41, 255, 127.5, 0.1, 0.2, 1 / 3, 0.5, 1, 2, 30000)
CHANNELS = 64


class GraphBuilder:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.lines = []
        self.constants = {}

    def choose(self, *options):
        return options[self.rng.integers(len(options))]

    def add_node(self, operator, *operands):
        """Returns the result's name. An operand is a name, or the value of a constant."""
        names = [x if isinstance(x, str) else self.add_constant(x) for x in operands]
        result = f"v{len(self.lines)}"
        self.lines.append(f"{result} = {operator}({', '.join(names)})")
        return result

    def add_constant(self, value):
        name = f"c{len(self.constants)}"
        self.constants[name] = np.array(value, np.int64 if isinstance(value, list) else np.float32)
        return name

    def finish(self, result, x):
        return "\n".join([*self.lines, f"y = Identity({result})"]), np.float32(x), self.constants


def build_discontinuous_graph(seed):
    """Arithmetic on 8-bit pixel values that mostly cancels, so its results are near integers."""
    b = GraphBuilder(seed)
    inverses = {"Add": "Sub", "Sub": "Add", "Mul": "Div", "Div": "Mul"}
    steps = [(b.choose(*inverses), b.choose(*CONSTANTS)) for _ in range(b.choose(1, 2, 3))]
    steps += [(inverses[operator], c) for operator, c in reversed(steps)][: b.choose(0, 3, 3)]
    value = "x"
    for operator, constant in steps:
        value = b.add_node(operator, value, constant)
        between = b.choose(
            None,
            None,
            None,
            ("Transpose<perm = [0, 1, 3, 2]>", value),
            ("Reshape", value, [1, 4, -1, 2]),
            ("Concat<axis = 2>", value, value),
            ("Max", value, -100),
            ("MaxPool<kernel_shape = [1, 1]>", value),
            ("Conv", value, np.eye(4)[::-1].reshape(4, 4, 1, 1)),
        )
        if between:
            value = b.add_node(*between)
    consumer = b.choose(
        ("Floor", value),
        ("Ceil", value),
        ("Round", b.add_node("Add", value, 0.5)),
        ("Cast<to = 7>", value),
        ("Mod<fmod = 1>", value, 1),
        ("Equal", value, b.add_node("Round", value)),
        ("Greater", value, b.choose(*CONSTANTS)),
        ("ArgMax<axis = 1>", b.add_node("Concat<axis = 1>", value, b.add_node("Round", value))),
    )
    return b.finish(b.add_node(*consumer), b.rng.permutation(256).reshape(1, 4, 8, 8))


def build_unequal_network(seed):
    """Convolutions whose inputs have a large offset, and channels of unequal magnitude that the
    weights compensate."""
    b = GraphBuilder(seed)

    def make_gains():
        gain = b.choose(1e-3, 30, 1e3, 1e5)
        sparse = np.where(b.rng.permutation(CHANNELS) < b.choose(1, 2, 32), gain, 1)
        return b.choose(sparse, gain ** b.rng.random(CHANNELS))

    def add_conv(value, input_gains, output_gains, groups=1):
        size, width = b.choose(1, 1, 3), CHANNELS // groups
        weights = b.rng.standard_normal((CHANNELS, width, size, size)) / size / width**0.5
        read_gains = input_gains.reshape(groups, width).repeat(width, axis=0)
        weights *= (output_gains[:, None] / read_gains)[:, :, None, None]
        return b.add_node(f"Conv<group = {groups}, pads = {[size // 2] * 4}>", value, weights)

    ones = np.ones(CHANNELS)
    gains = b.choose(ones, make_gains())
    offset = b.choose(0, 5, 300, 30000) * gains.reshape(-1, 1, 1)
    x = offset + gains.reshape(-1, 1, 1) * b.rng.standard_normal((1, CHANNELS, 10, 10))
    value = b.add_node("Sub", "x", offset)
    for _ in range(b.choose(1, 2)):
        hidden_gains = make_gains()
        value = add_conv(value, gains, hidden_gains, b.choose(1, 1, 2, 16))
        gains = hidden_gains
        value = b.add_node(b.choose("Relu", "Gelu", "HardSwish", "LeakyRelu"), value)
        between = b.choose("nothing", "depthwise", "residual", "silu")
        if between == "depthwise":
            value = add_conv(value, gains, gains, CHANNELS)
        elif between == "residual":
            value = b.add_node("Add", value, add_conv(value, gains, gains))
        elif between == "silu":
            value = b.add_node("Mul", value, b.add_node("Sigmoid", value))
    return b.finish(add_conv(value, gains, ones), x)
