"""The few protobuf messages of onnx.proto that a graph needs, as bytes.

The `onnx` package writes the same bytes, but importing it takes a fifth of the time of a small training.
"""

from collections.abc import Mapping, Sequence

import numpy as np

INT32, INT64 = 6, 7  # of TensorProto.DataType
_DATA_TYPES = {"int32": INT32, "int64": INT64}
_INT, _INTS = 2, 7  # of AttributeProto.AttributeType
_IR_VERSION, _OPSET = 8, 17  # older runtimes refuse anything newer


def node(kind: str, inputs: Sequence[str], output: str, attributes: Mapping[str, int | list[int]]) -> bytes:
    encoded = [_attribute(name, value) for name, value in sorted(attributes.items())]
    return _field(1, *inputs) + _field(2, output) + _field(4, kind) + _field(5, *encoded)


def tensor(name: str, array: np.ndarray) -> bytes:
    content = array.astype(array.dtype.newbyteorder("<")).tobytes()
    return (
        _field(1, *array.shape)
        + _field(2, _DATA_TYPES[array.dtype.name])
        + _field(8, name)
        + _field(9, content)
    )


def value_info(name: str, size: int) -> bytes:
    """Describes an int32 tensor, `[clusters, size]`."""
    shape = _field(1, _field(2, "clusters"), _field(1, size))
    return _field(1, name) + _field(2, _field(1, _field(1, INT32) + _field(2, shape)))


def model(
    nodes: Sequence[bytes], constants: Sequence[bytes], inputs: Sequence[bytes], outputs: Sequence[bytes]
) -> bytes:
    graph = (
        _field(1, *nodes)
        + _field(2, "motefuse")
        + _field(5, *constants)
        + _field(11, *inputs)
        + _field(12, *outputs)
    )
    opset = _field(1, "") + _field(2, _OPSET)
    return _field(1, _IR_VERSION) + _field(2, "motefuse") + _field(7, graph) + _field(8, opset)


def _attribute(name: str, value: int | list[int]) -> bytes:
    if isinstance(value, list):
        return _field(1, name) + _field(8, *value) + _field(20, _INTS)
    return _field(1, name) + _field(3, value) + _field(20, _INT)


def _field(number: int, *values: int | str | bytes) -> bytes:
    """The field with this number, repeated for each value."""
    parts = []
    for value in values:
        if isinstance(value, int):
            parts += [_varint(number << 3), _varint(value % (1 << 64))]
        else:
            content = value.encode() if isinstance(value, str) else value
            parts += [_varint(number << 3 | 2), _varint(len(content)), content]
    return b"".join(parts)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
