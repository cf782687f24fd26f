"""The proof that no input and no weights take a graph's output past its limit.

A range for I and one for Q cannot show this, since the limit is a circle. But a limiter has this shape:

    power = a^2 + b^2,    I = a * gain(power),    Q = b * gain(power),    each then rounded and saturated.

Whatever a and b are, the output's magnitude is then at most sqrt(power) * gain(power), plus the rounding. The proof
finds that shape, and bounds this function of one variable over every possible power. It reads no name, and it does
not matter how the gain is computed.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from dpdgen.arrays import Integers
from dpdgen.fixed.interpreter import evaluate_node
from dpdgen.models import graph as g

Bounds = tuple[Integers, Integers]

_PIECES = 16  # of an interval that is too wide to decide; more make fewer rounds, and each round slower
_MOST_WORK = 10_000_000  # intervals times nodes; the lowering's limiter takes under a tenth of it


class _Output(NamedTuple):
    """An output's magnitude is at most |signal * gain| * scale + error."""

    signal: int
    gain: int
    scale: float
    error: float


def _output(graph: g.Graph, index: int) -> _Output:
    scale, error = 1.0, 0.0
    while True:
        node = graph.nodes[index]
        match node.op:
            case g.Multiply():
                return _Output(node.args[0], node.args[1], scale, error)
            case g.ShiftRight(bits, rounding):
                scale, error = scale / 2**bits, error + scale * (0.5 if rounding else 1)
            case g.Dot((weight,), 0):
                scale *= abs(weight)
            case g.Saturate(low, high) if low <= 0 <= high:
                pass
            case _:
                raise ValueError("its output does not come from a limiter")
        (index,) = node.args


def _power(graph: g.Graph, i: _Output, q: _Output) -> tuple[int, tuple[int, ...]]:
    """The node that adds the squares of the two signals, and their weights in it."""
    squares = [(g.Multiply(), (output.signal, output.signal)) for output in (i, q)]
    for index, node in reversed(list(enumerate(graph.nodes))):
        terms = [(graph.nodes[arg].op, graph.nodes[arg].args) for arg in node.args]
        if terms == squares and isinstance(node.op, g.Dot) and min(node.op.weights) > 0 and not node.op.bias:
            return index, node.op.weights
    raise ValueError("its limiter does not measure the power of its output")


def _bounds(node: g.Node, args: list[Bounds], count: int) -> Bounds:
    """Bounds on a node for each of `count` intervals of its arguments. They are exact for single values."""
    if isinstance(node.op, g.Dot):
        ends = [ends if weight > 0 else ends[::-1] for weight, ends in zip(node.op.weights, args, strict=True)]
        corners = list(zip(*ends, strict=True))
    else:
        corners = list(product(*args))
    values = [evaluate_node(node.op, corner, np.empty((count, 0), np.int64)) for corner in corners]
    low, high = np.maximum(np.min(values, axis=0), node.low), np.max(values, axis=0)
    if isinstance(node.op, g.Table | g.LowBits):  # the only operations whose extremes need not lie at corners
        bits = node.op.bits if isinstance(node.op, g.LowBits) else 0
        jumps = args[0][0] >> bits != args[0][1] >> bits
        low[jumps], high[jumps] = node.low, node.high
    return low, high


def prove_limit(graph: g.Graph, limit: int, register: int | None = None) -> None:
    """Raise ValueError unless it holds. Only the limit's own `register` is taken to keep its present value."""
    outputs = [_output(graph, index) for index in graph.outputs]
    power, weights = _power(graph, *outputs)
    held = None if register is None else list(graph.parameters)[register]
    needed = {output.gain for output in outputs}
    for index, node in reversed(list(enumerate(graph.nodes))):
        if index in needed and index != power:
            if isinstance(node.op, g.Input | g.WITH_MEMORY) or (isinstance(node.op, g.Parameter) and index != held):
                raise ValueError("its limiter's gain depends on more than the power of its output")
            needed.update(node.args)
    order = sorted(needed - {power})
    scales = np.array([output.scale for output in outputs]) / np.sqrt(weights)
    room = (limit - math.hypot(*(output.error for output in outputs))) * (1 - 1e-12)  # for the floats below

    # Cut the range of the power into ever finer intervals, until each is shown to be safe.
    low, high, work = np.array([graph.nodes[power].low]), np.array([graph.nodes[power].high]), 0
    while len(low):
        bounds: dict[int, tuple[Integers, Integers]] = {power: (low, high)}
        for index in order:
            node = graph.nodes[index]
            bounds[index] = _bounds(node, [bounds[arg] for arg in node.args], len(low))
        gains = np.array([bounds[output.gain] for output in outputs]) * scales[:, None, None]
        is_open = np.sqrt(high) * np.abs(gains).max(axis=(0, 1)) > room
        least = np.abs(np.clip(0, gains[:, 0], gains[:, 1])).max(axis=0)
        if (np.sqrt(low) * least > room).any():  # at the latest, when an open interval is down to one value
            raise ValueError(f"its output could pass its limit of {limit} steps")
        low, high = low[is_open], high[is_open]
        if (work := work + _PIECES * len(low) * (len(order) + 1)) > _MOST_WORK:
            raise ValueError(f"its output cannot be proven to stay within its limit of {limit} steps")
        size = ((high - low) // _PIECES + 1)[:, None]
        starts = low[:, None] + size * np.arange(_PIECES)
        inside = starts <= high[:, None]
        low, high = starts[inside], np.minimum(starts + size - 1, high[:, None])[inside]
