"""Two tables on one index as one table, because a look-up costs a processor far more than a shift and a mask."""

from dpdgen.models import graph as g

_ENTRY_BITS = 31  # so that a pair fits a signed 32-bit word


def _pairs(graph: g.Graph) -> dict[int, int]:
    """For the earlier table of each pair, the later one."""
    pairs, single = {}, dict[tuple[tuple[int, ...], str], int]()
    for index, node in enumerate(graph.nodes):
        if isinstance(node.op, g.Table):
            first = single.pop((node.args, node.stage), None)
            if first is not None and graph.nodes[first].width + node.width <= _ENTRY_BITS:
                pairs[first] = index
            else:
                single[node.args, node.stage] = index
    return pairs


def _entries(upper: g.Node, lower: g.Node, place: g.Node) -> tuple[int, ...]:
    """`upper` above the bits of `lower`, which is offset so that it is never negative."""
    assert isinstance(upper.op, g.Table) and isinstance(lower.op, g.Table)
    above, below, offset = upper.op.values, lower.op.values, min(lower.low, 0)
    reached = [(above[n] << lower.width) + below[n] - offset for n in range(place.low, place.high + 1)]
    return (*reached[:1] * place.low, *reached)


def with_paired_tables(graph: g.Graph) -> g.Graph:
    """Every node keeps its name, its range and its values."""
    pairs, names = _pairs(graph), {node.name for node in graph.nodes}
    nodes: list[g.Node] = []
    moved: dict[int, int] = {}

    def add(node: g.Node, op: g.Operation, *args: int) -> int:
        nodes.append(node._replace(op=op, args=args))
        return len(nodes) - 1

    def helper(of: g.Node, suffix: str, low: int, high: int) -> g.Node:
        name = f"{of.name}_{suffix}"
        while name in names:
            name += "x"
        return of._replace(name=name, low=low, high=high, fraction=0)

    for index, node in enumerate(graph.nodes):
        args = [moved[arg] for arg in node.args]
        if index in pairs:
            lower = graph.nodes[pairs[index]]
            entries, field = _entries(node, lower, nodes[args[0]]), g.LowBits(lower.width)
            pair = add(helper(node, "pair", min(entries), max(entries)), g.Table(entries), *args)
            moved[index] = add(node, g.ShiftRight(lower.width, False), pair)
            if lower.signed:
                raised = add(helper(lower, "field", 0, lower.high - lower.low), field, pair)
                moved[pairs[index]] = add(lower, g.Dot((1,), lower.low), raised)
            else:
                moved[pairs[index]] = add(lower, field, pair)
        elif index not in moved:
            moved[index] = add(node, node.op, *args)
    limited = None if graph.limited is None else moved[graph.limited]
    return g.Graph(tuple(nodes), (moved[graph.outputs[0]], moved[graph.outputs[1]]), limited)
