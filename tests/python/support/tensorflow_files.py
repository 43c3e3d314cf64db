"""Writes TensorFlow's files field by field, without TensorFlow."""

import struct

import numpy as np

ELEMENTS = {"float32": 1, "float64": 2, "int32": 3, "int64": 9, "bool": 10, "float16": 19}
STRING = 7


def encode_varint(number):
    number &= 2**64 - 1
    return (
        bytes([number])
        if number < 128
        else bytes([number & 127 | 128]) + encode_varint(number >> 7)
    )


def encode_message(*fields):
    """Encodes a protobuf message. Each field is its number and a value, or a list of values."""
    encoded = b""
    for number, values in fields:
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                encoded += encode_varint(number << 3) + encode_varint(value)
            elif isinstance(value, float):
                encoded += encode_varint(number << 3 | 5) + struct.pack("<f", value)
            else:
                data = value.encode() if isinstance(value, str) else value
                encoded += encode_varint(number << 3 | 2) + encode_varint(len(data)) + data
    return encoded


def encode_map(mapping):
    return [encode_message((1, key), (2, value)) for key, value in mapping.items()]


def encode_shape(dims):
    return encode_message((2, [encode_message((1, dim)) for dim in dims]))


def encode_attribute(value):
    """Encodes an AttrValue. A tuple is a list of integers, and bytes are already encoded."""
    if isinstance(value, bytes):
        return value
    if isinstance(value, tuple):
        return encode_message((1, encode_message((3, list(value)))))
    return encode_message(({str: 2, int: 3, float: 4, bool: 5}[type(value)], value))


def make_function_name(name):
    return encode_message((10, encode_message((1, name))))


def make_node(name, op, *inputs, **attributes):
    encoded = {key: encode_attribute(value) for key, value in attributes.items()}
    return encode_message((1, name), (2, op), (3, list(inputs)), (5, encode_map(encoded)))


def make_placeholder(name, dims, dtype="float32"):
    shape_attribute = {} if dims is None else {"shape": encode_message((7, encode_shape(dims)))}
    return make_node(
        name, "Placeholder", dtype=encode_message((6, ELEMENTS[dtype])), **shape_attribute
    )


def make_typed_constant(name, element, dims, field, *inputs):
    return make_node(
        name,
        "Const",
        *inputs,
        value=encode_message((8, encode_message((1, element), (2, encode_shape(dims)), field))),
    )


def make_constant(name, values, dtype="float32", *inputs):
    array = np.asarray(values, dtype)
    return make_typed_constant(name, ELEMENTS[dtype], array.shape, (4, array.tobytes()), *inputs)


def make_function(name, inputs, nodes, results):
    names = lambda items: [encode_message((1, name)) for name in items]  # noqa: E731
    header = encode_message((1, name), (2, names(inputs)), (3, names(results)))
    return encode_message((1, header), (3, nodes), (4, encode_map(results)))


def make_operator(name, **outputs):
    """Encodes an OpDef. Each output maps to its number_attr, or to "" if it is one tensor."""
    return encode_message(
        (1, name), (3, [encode_message((1, key), (5, n)) for key, n in outputs.items()])
    )


def encode_graph(nodes, functions=()):
    return encode_message((1, nodes), (2, encode_message((1, list(functions)))))


def write_frozen_graph(path, nodes, functions=()):
    path.write_bytes(encode_graph(nodes, functions))
    return path


def compute_masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (crc & 1) * 0x82F63B78
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def encode_block(pairs):
    records = b"".join(
        b"\0" + encode_varint(len(k)) + encode_varint(len(v)) + k + v for k, v in pairs
    )
    return records + struct.pack("<II", 0, 1)


def encode_table(mapping):
    """Encodes a LevelDB table, with one block per entry."""

    def append(pairs):
        contents = encode_block(pairs)
        handle = encode_varint(len(file)) + encode_varint(len(contents))
        file.extend(contents + b"\0" + compute_masked_crc(contents + b"\0"))
        return handle

    file = bytearray()
    index = [(key, append([(key, value)])) for key, value in sorted(mapping.items())]
    footer = (append([]) + append(index)).ljust(40, b"\0") + struct.pack("<Q", 0xDB4775248B80FB57)
    return bytes(file) + footer


def write_bundle(directory, arrays):
    """Writes a checkpoint with one shard per array. Each array is at an unaligned offset."""
    directory.mkdir()
    index = {b"": encode_message((1, len(arrays)))}
    for shard, (key, array) in enumerate(arrays.items()):
        data = array.tobytes()
        (directory / f"variables.data-{shard:05}-of-{len(arrays):05}").write_bytes(b"\0" + data)
        fields = (ELEMENTS[array.dtype.name], encode_shape(array.shape), shard, 1, len(data))
        index[key.encode()] = (
            encode_message(*enumerate(fields, 1)) + b"\x35" + compute_masked_crc(data)
        )
    (directory / "variables.index").write_bytes(encode_table(index))


def make_signature(inputs, outputs):
    """Encodes a SignatureDef. Both arguments map a key to a float tensor's name and shape."""

    def encode_ports(items):
        return encode_map(
            {
                key: encode_message((1, name), (2, 1), (3, encode_shape(dims)))
                for key, (name, dims) in items.items()
            }
        )

    return encode_message((1, encode_ports(inputs)), (2, encode_ports(outputs)))


def write_saved_model(directory, nodes, signatures, variables, functions=(), operators=()):
    """Adds a resource variable for each of `variables`, and the nodes that restore it."""
    keys = [f"checkpoint/{name}" for name in variables]
    nodes = [
        *nodes,
        make_node("path", "Placeholder", dtype=encode_message((6, STRING))),
        make_typed_constant("keys", STRING, [len(keys)], (8, keys)),
        make_typed_constant("slices", STRING, [len(keys)], (8, [""] * len(keys))),
        make_node("restore", "RestoreV2", "path", "keys", "slices"),
    ]
    for i, name in enumerate(variables):
        nodes.append(make_node(name, "VarHandleOp", shared_name=name))
        nodes.append(make_node(f"assign_{name}", "AssignVariableOp", name, f"restore:{i}"))
    meta = encode_message(
        (1, encode_message((2, encode_message((1, list(operators)))))),
        (2, encode_graph(nodes, functions)),
        (3, encode_message((1, "path:0"))),
        (5, encode_map(signatures)),
    )
    directory.mkdir()
    (directory / "saved_model.pb").write_bytes(encode_message((1, 1), (2, meta)))
    write_bundle(directory / "variables", dict(zip(keys, variables.values(), strict=True)))
    return directory
