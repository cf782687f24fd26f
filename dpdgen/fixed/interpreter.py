"""The graph evaluated in NumPy."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from dpdgen.arrays import Integers
from dpdgen.features.slow import in_rows
from dpdgen.models import graph as g
from dpdgen.models.streaming import Past, State, Streamer


def _follow(op: g.Follow, targets: Integers, past: Past) -> Integers:
    level, rows = past.last(g.FOLLOW_SPAN, targets), in_rows(targets)
    for row in rows:
        row -= level
        level = np.add(level, np.maximum(row >> op.rise, row >> op.fall), row)  # the larger is the one for its sign
    levels = rows.ravel()[: len(targets)]
    past.delay(levels, g.FOLLOW_SPAN)
    return levels


def evaluate_node(op: g.Operation, args: Sequence[Integers], samples: Integers, past: Past | None = None) -> Integers:
    """`past` is what this node kept of the blocks before, and is brought up to date."""
    past = past or Past()
    match op:
        case g.Input(channel):
            return samples[:, channel].astype(np.int64)
        case g.Constant(value) | g.Parameter(value):
            return np.full(len(samples), value, np.int64)
        case g.Delay(count):
            return past.delay(args[0], count)
        case g.Follow():
            return _follow(op, args[0], past)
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


def trace(graph: g.Graph, samples: Integers, state: State | None = None) -> list[Integers]:
    """Every node's values for `samples`, an [N, 2] array of I and Q. `state` carries a stream from block to block."""
    state = defaultdict(Past) if state is None else state
    values: list[Integers] = []
    for index, node in enumerate(graph.nodes):
        values.append(evaluate_node(node.op, [values[arg] for arg in node.args], samples, state[index]))
    return values


def interpret(graph: g.Graph, samples: Integers, loop: bool = False) -> Integers:
    """The int16 [N, 2] output stream for `samples`, from zero history, or in the steady state of a `loop`."""
    followers = {index: (graph.nodes[index].args[0], (op.rise, op.fall)) for index, op in graph.followers.items()}
    return Streamer(partial(trace, graph), graph.outputs, followers, np.int16).run(samples, loop)
