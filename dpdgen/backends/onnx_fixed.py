"""The graph as an ONNX file in 64-bit integers: the reference that every other back end must equal."""

from functools import partial

import numpy as np

from dpdgen.backends.onnx_builder import OnnxBuilder
from dpdgen.models import graph as g

_POWERS = 1 << np.arange(62)


def _shifted_right(onnx: OnnxBuilder, value: str, bits: int) -> str:
    """Div truncates towards zero, so the remainder is masked off first."""
    return onnx.add("Div", onnx.add("BitwiseAnd", value, onnx.constant(-(1 << bits))), onnx.constant(1 << bits))


def _step(onnx: OnnxBuilder, op: g.Follow, distance: str) -> str:
    up = _shifted_right(onnx, distance, op.rise)
    if op.rise == op.fall:
        return up
    return onnx.add("Where", onnx.add("Less", distance, onnx.constant(0)), _shifted_right(onnx, distance, op.fall), up)


def _emit(onnx: OnnxBuilder, graph: g.Graph, index: int, args: list[str]) -> None:
    """Append the operators of one node. The last of them gives its value."""
    add, constant, node = onnx.add, onnx.constant, graph.nodes[index]
    match node.op:
        case g.Input(channel):
            onnx.cast(add("Gather", "iq", constant(channel), axis=1), np.int64)
        case g.Constant(value):
            add("Identity", constant([value]))
        case g.Parameter():
            add("Gather", "parameters", constant(list(graph.parameters).index(index)), axis=1)
        case g.Delay(samples):
            onnx.delay(onnx.stream(args[0]), samples)
        case g.Follow() as follow:
            onnx.follow(onnx.stream(args[0]), partial(_step, onnx, follow))
        case g.Dot(weights, bias):
            total = constant(bias)
            for weight, arg in zip(weights, args, strict=True):
                term = arg if abs(weight) == 1 else add("Mul", arg, constant(abs(weight)))
                total = add("Add" if weight > 0 else "Sub", total, term)
        case g.Multiply():
            add("Mul", *args)
        case g.ShiftRight(bits) as shift:
            _shifted_right(onnx, add("Add", args[0], constant(shift.offset)) if shift.offset else args[0], bits)
        case g.ShiftLeft():
            add("Mul", args[0], add("Gather", constant(_POWERS), args[1]))
        case g.LowBits(bits):
            add("BitwiseAnd", args[0], constant((1 << bits) - 1))
        case g.Saturate(low, high):
            add("Clip", args[0], constant(low), constant(high))
        case g.Table(values):
            add("Gather", constant(values), args[0])
        case g.Select():
            add("Where", add("Less", args[0], constant(0)), args[1], args[2])
        case g.BitLength():
            reached = add("GreaterOrEqual", args[0], constant(_POWERS[: max(node.high, 1), None]))
            add("ReduceSum", onnx.cast(reached, np.int64), constant([0]), keepdims=0)


def emit_onnx_fixed(graph: g.Graph, name: str = "dpd") -> bytes:
    """A reloadable graph gets the optional input "parameters": one image, or one for each sample."""
    onnx = OnnxBuilder(np.int64, np.int64 if graph.followers else None)
    if graph.parameters:
        onnx.optional_input("parameters", np.array([graph.image], np.int64), ["images", len(graph.image)])
    values: list[str] = []
    for index, node in enumerate(graph.nodes):
        _emit(onnx, graph, index, [values[arg] for arg in node.args])
        values.append(onnx.rename_last(f"{node.stage}/{node.name}"))
        onnx.nodes[-1].doc_string = node.q_format
    onnx.cast(onnx.stack([onnx.stream(values[i]) for i in graph.outputs], axis=1), np.int16)
    description = "Bit-exact predistorter: a causal stream of 16-bit I and Q that starts from zero history."
    return onnx.finish(name, np.int16, description, {"design_id": f"{graph.design_id:08x}"})
