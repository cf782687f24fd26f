"""Finds the sums of products in a graph, so that each can be built as a whole."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from dpdgen.fixed.interpreter import trace
from dpdgen.models import graph as g


@dataclass(frozen=True)
class Factors:
    """floor(a * b / 2^dropped) for two nodes, times a weight that is plus or minus a power of two."""

    a: int
    b: int
    name: str
    weight: int = 1
    dropped: int = 0


@dataclass
class Sum:
    """bias + weighted nodes + products."""

    weights: dict[int, int] = field(default_factory=dict)
    products: list[Factors] = field(default_factory=list)
    bias: int = 0

    def include(self, other: Sum, scale: int) -> None:
        for node, weight in other.weights.items():
            self.weights[node] = self.weights.get(node, 0) + weight * scale
            if not self.weights[node]:
                del self.weights[node]
        self.products += [replace(product, weight=product.weight * scale) for product in other.products]
        self.bias += other.bias * scale


def is_shift(weight: int) -> bool:
    return abs(weight).bit_count() == 1


def simplify(graph: g.Graph, reloadable: bool) -> g.Graph:
    """The graph with constants folded, saturations in a row made one, and only what the hardware puts out."""
    values = trace(graph, np.zeros((1, 2), np.int16))
    builder = g.GraphBuilder()
    moved = list(builder.inputs)
    for node, value in zip(graph.nodes[2:], values[2:], strict=True):
        op, args = node.op, [moved[arg] for arg in node.args]
        if isinstance(op, g.Parameter):
            still = not reloadable or op.low == op.high
        else:
            fixed = all(builder.nodes[arg].low == builder.nodes[arg].high for arg in args)
            still = node.low == node.high or (fixed and not isinstance(op, g.WITH_MEMORY))
        if still:
            op, args = g.Constant(int(value[0])), []
        elif isinstance(op, g.Saturate) and isinstance((inner := builder.nodes[args[0]]).op, g.Saturate):
            op, args = g.Saturate(*(min(max(end, op.low), op.high) for end in (inner.low, inner.high))), [*inner.args]
        builder.stage = node.stage
        moved.append(builder.add(op, *args, name=node.name, fraction=node.fraction))
    limited = moved[graph.limited] if reloadable and graph.limited is not None else None
    return builder.finish(moved[graph.outputs[0]], moved[graph.outputs[1]], limited)


def find_sums(graph: g.Graph) -> tuple[dict[int, Sum], set[int]]:
    """The sums by node, and the nodes that exist only inside another's sum.

    The sum of a rounding `ShiftRight` is its value before the shift, with the offset included.
    """
    nodes = graph.nodes
    uses = Counter([*(arg for node in nodes for arg in node.args), *graph.outputs, graph.limited])
    sums: dict[int, Sum] = {}
    merged: set[int] = set()

    def private(index: int, stage: str) -> bool:
        return uses[index] == 1 and nodes[index].stage == stage

    def include(total: Sum, arg: int, weight: int, stage: str) -> None:
        node, part = nodes[arg], Sum({arg: 1})
        if node.low == node.high:
            part = Sum(bias=node.low)
        elif isinstance(node.op, g.Dot | g.Multiply) and private(arg, stage):
            if is_shift(weight) or (len(sums[arg].weights) == 1 and not sums[arg].products):
                part = sums.pop(arg)
                merged.add(arg)
        elif isinstance(node.op, g.ShiftRight) and not node.op.rounding and private(arg, stage):
            (exact,) = node.args
            is_product = isinstance(nodes[exact].op, g.Multiply) and private(exact, stage) and sums[exact].products
            if is_product and is_shift(weight):
                part = Sum(products=[replace(sums.pop(exact).products[0], name=node.name, dropped=node.op.bits)])
                merged.update((arg, exact))
        total.include(part, weight)

    for index, node in enumerate(nodes):
        total = Sum()
        match node.op:
            case g.Dot(weights, bias):
                total.bias = bias
                for arg, weight in zip(node.args, weights, strict=True):
                    include(total, arg, weight, node.stage)
            case g.Multiply():
                a, b = sorted(node.args, key=lambda arg: nodes[arg].low == nodes[arg].high)
                if nodes[b].low == nodes[b].high:
                    include(total, a, nodes[b].low, node.stage)
                else:
                    total.products.append(Factors(a, b, node.name))
            case g.ShiftRight(rounding=True):
                total.bias = node.op.offset
                include(total, node.args[0], 1, node.stage)
            case _:
                continue
        sums[index] = total
    return sums, merged
