"""A reloadable graph with its present values built in. It gives the same samples, and has no registers."""

import numpy as np

from dpdgen.arrays import Integers
from dpdgen.fixed.interpreter import evaluate_node
from dpdgen.models import graph as g

_MOST_ENTRIES = 256  # well above the segments of a loadable table


def without_registers(graph: g.Graph) -> g.Graph:
    """Registers become constants, and a tree of choices between them becomes a table."""
    builder, moved = g.GraphBuilder(), [0, 1]
    # Each node that depends on one small index at most: that index, and the node's value at each of its values.
    known: dict[int, tuple[set[int], Integers]] = {}
    places = np.arange(_MOST_ENTRIES)
    for index, node in enumerate(graph.nodes[2:], 2):
        op, args = node.op, [moved[arg] for arg in node.args]
        indices = {source for arg in node.args if arg in known for source in known[arg][0]}
        if len(indices) <= 1 and all(arg in known for arg in node.args) and not isinstance(op, g.WITH_MEMORY):
            known[index] = indices, evaluate_node(op, [known[arg][1] for arg in node.args], places)
        elif 0 <= node.low < node.high < _MOST_ENTRIES:
            known[index] = {index}, places.clip(node.low, node.high)
        made = [builder.nodes[arg] for arg in args]
        if isinstance(op, g.Parameter):
            op = g.Constant(op.value)
        elif isinstance(op, g.Select) and made[0].low == made[0].high:
            moved.append(args[1] if made[0].low < 0 else args[2])
            continue
        elif indices and known.get(index, [None])[0] is indices:
            is_slope = isinstance(op, g.Dot) and len(args) > 1 and all(isinstance(a.op, g.Table) for a in made)
            if isinstance(op, g.Select) or is_slope:
                (source,) = indices
                op, args = g.Table(tuple(known[index][1][: graph.nodes[source].high + 1].tolist())), [moved[source]]
        builder.stage = node.stage
        moved.append(builder.add(op, *args, name=node.name, fraction=node.fraction))
    return builder.finish(moved[graph.outputs[0]], moved[graph.outputs[1]])
