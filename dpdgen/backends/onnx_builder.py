"""What the float and the integer ONNX files share: a causal stream from "iq" to "iq_out"."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import helper, numpy_helper

from dpdgen.models.graph import FOLLOW_SPAN

STATE, NEXT_STATE = "state", "state_out"
_END = np.iinfo(np.int64).max  # of a slice
_OPSET, _IR_VERSION = 18, 8  # pinned, because onnxruntime refuses the newest that onnx can write


def element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _port(name: str, dtype: DTypeLike, shape: Sequence[int | str]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(dtype), shape)


class OnnxBuilder:
    """Appends operators. Values are referred to by name; `dtype` is that of the arithmetic.

    With a `state_dtype`, all that the stream remembers comes in as the optional input "state", and goes out as
    "state_out" for the next call. Slow envelopes need that, since no overlap of two calls is long enough for them.
    """

    def __init__(self, dtype: DTypeLike, state_dtype: DTypeLike | None = None) -> None:
        self.dtype, self.state_dtype = dtype, state_dtype
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self._constants: dict[object, str] = {}
        self._loop_nodes: list[onnx.NodeProto] = []
        self._kept: list[str] = []
        self._state_size = 0

    def add(self, operator: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        name = name or f"{operator}:{len(self.nodes) + len(self._loop_nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def rename_last(self, name: str) -> str:
        self.nodes[-1].name = self.nodes[-1].output[0] = name
        return name

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> str:
        array = np.asarray(value, dtype or self.dtype)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._constants:
            self._constants[key] = f"constant:{len(self._constants)}"
            self.initializers.append(numpy_helper.from_array(array, self._constants[key]))
        return self._constants[key]

    def indices(self, value: ArrayLike) -> str:
        return self.constant(value, np.int64)

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self.add("Cast", value, to=element_type(dtype))

    def optional_input(self, name: str, default: NDArray[Any], shape: Sequence[int | str]) -> str:
        self.initializers.append(numpy_helper.from_array(default, name))
        self.inputs.append(_port(name, default.dtype, shape))
        return name

    def stream(self, value: str) -> str:
        """One value for each sample, also where it depends on constants alone."""
        return self.add("Expand", value, self.add("Shape", "iq", end=1))

    def _slice(self, value: str, start: int, stop: int) -> str:
        return self.add("Slice", value, self.indices([start]), self.indices([stop]))

    def _recall(self, samples: int) -> str:
        """The next values of the state. The caller then adds their successors to `_kept`."""
        self._state_size += samples
        return self._slice(STATE, self._state_size - samples, self._state_size)

    def delay(self, signal: str, samples: int) -> str:
        if self.state_dtype is None:
            joined = self.add("Concat", self.constant(np.zeros(samples)), signal, axis=0)
        else:
            joined = self.add("Concat", self.cast(self._recall(samples), self.dtype), signal, axis=0)
            self._kept.append(self.cast(self._slice(joined, -samples, _END), self.state_dtype))
        return self._slice(joined, 0, -samples)

    def follow(self, target: str, step: Callable[[str], str]) -> str:
        """level[n] = level[n - 16] + step(target[n] - level[n - 16]), as a Scan over rows of 16 samples."""
        assert self.state_dtype is not None
        add, before, count = self.add, self._recall(FOLLOW_SPAN), self.add("Shape", "iq", end=1)
        missing = add("Mod", add("Neg", count), self.indices(FOLLOW_SPAN))
        padded = add("Pad", self.cast(target, self.state_dtype), add("Mul", missing, self.indices([0, 1])))
        rows = add("Reshape", padded, self.indices([-1, FOLLOW_SPAN]))

        first, (earlier, row, last) = len(self.nodes), (f"{rows}:{part}" for part in ("earlier", "row", "last"))
        level = add("Add", earlier, step(add("Sub", row, earlier)))
        ports = [_port(name, self.state_dtype, [FOLLOW_SPAN]) for name in (earlier, row, level, add("Identity", level))]
        body = helper.make_graph(self.nodes[first:], "follow", ports[:2], ports[2:])
        self._loop_nodes += self.nodes[first:]
        del self.nodes[first:]
        scanned = add("Scan", before, rows, body=body, num_scan_inputs=1)
        self.nodes[-1].output.insert(0, last)

        levels = add("Slice", add("Reshape", scanned, self.indices([-1])), self.indices([0]), count)
        self._kept.append(self._slice(add("Concat", before, levels, axis=0), -FOLLOW_SPAN, _END))
        return self.cast(levels, self.dtype)

    def stack(self, signals: Sequence[str], axis: int) -> str:
        return self.add("Concat", *(self.add("Unsqueeze", s, self.indices([axis])) for s in signals), axis=axis)

    def finish(self, name: str, port: DTypeLike, description: str, properties: Mapping[str, str]) -> bytes:
        """The file, with the last operator's result as its output."""
        self.rename_last("iq_out")
        iq, outputs = _port("iq", port, ["N", 2]), [_port("iq_out", port, ["N", 2])]
        if self.state_dtype is not None:
            self.optional_input(STATE, np.zeros(self._state_size, self.state_dtype), [self._state_size])
            self.add("Concat", *self._kept, name=NEXT_STATE, axis=0)
            outputs.append(_port(NEXT_STATE, self.state_dtype, [self._state_size]))
        used = {value for node in (*self.nodes, *self._loop_nodes) for value in node.input}
        initializers = [tensor for tensor in self.initializers if tensor.name in used]
        model = helper.make_model(
            helper.make_graph(self.nodes, name, [iq, *self.inputs], outputs, initializers),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
            producer_name="dpdgen",
            doc_string=description,
        )
        helper.set_model_props(model, dict(properties))
        return bytes(model.SerializeToString())
