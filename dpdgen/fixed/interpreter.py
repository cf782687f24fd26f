"""The graph evaluated in NumPy."""

from collections.abc import Sequence

import numpy as np

from dpdgen.arrays import Integers, delayed
from dpdgen.models import graph as g

_BLOCK = 16384  # keeps the signals in cache, and memory independent of the stream's length


def evaluate_node(op: g.Operation, args: Sequence[Integers], samples: Integers) -> Integers:
    match op:
        case g.Input(channel):
            return samples[:, channel].astype(np.int64)
        case g.Constant(value) | g.Parameter(value):
            return np.full(len(samples), value, np.int64)
        case g.Delay(count):
            return delayed(args[0], count)
        case g.Dot(weights, bias):
            total = args[0] * weights[0] + bias
            for weight, arg in zip(weights[1:], args[1:], strict=True):
                total += arg * weight
            return total
        case g.Multiply():
            return args[0] * args[1]
        case g.ShiftRight(bits):
            return (args[0] + op.offset) >> bits
        case g.ShiftLeft():
            return args[0] << args[1]
        case g.LowBits(bits):
            return args[0] & ((1 << bits) - 1)
        case g.Saturate(low, high):
            return np.clip(args[0], low, high)
        case g.Table(values):
            return np.array(values, np.int64)[args[0]]
        case g.Select():
            return np.where(args[0] < 0, args[1], args[2])
        case g.BitLength():
            return np.searchsorted(1 << np.arange(62), args[0], side="right").astype(np.int64)


def trace(graph: g.Graph, samples: Integers) -> list[Integers]:
    """Every node's values for `samples`, an [N, 2] array of I and Q."""
    values: list[Integers] = []
    for node in graph.nodes:
        values.append(evaluate_node(node.op, [values[arg] for arg in node.args], samples))
    return values


def interpret(graph: g.Graph, samples: Integers) -> Integers:
    """The int16 [N, 2] output stream for `samples`, from zero history."""
    output = np.empty((len(samples), 2), np.int16)
    for start in range(0, len(samples), _BLOCK):
        history = min(start, graph.memory)
        values = trace(graph, samples[start - history : start + _BLOCK])
        for channel, node in enumerate(graph.outputs):
            output[start : start + _BLOCK, channel] = values[node][history:]
    return output
