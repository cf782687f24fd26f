"""Reading a stored graph. Nothing about it is taken on trust: it is built again, node by node."""

import json
import re
from collections.abc import Sequence
from dataclasses import fields
from itertools import groupby
from typing import Annotated, Any

from pydantic import Field

from dpdgen.models import graph as g

MAX_NODES = 500_000  # five for each link of the largest model
MAX_MEMORY = 8192  # samples; the longest delay behind the longest look-ahead

_Identifier = Annotated[str, Field(pattern=f"^{g.IDENTIFIER.pattern}$", max_length=200)]
Label = tuple[_Identifier, _Identifier, Annotated[int, Field(gt=-256, lt=256)]]
"""A node's name, stage and fraction bits."""

_OPERATIONS: dict[str, Any] = {tag: operation for operation, (tag, *_) in g.TAGS.items()}


def _as_lists(text: str) -> Any:
    """`Delay(samples=3)` as ["Delay", 3], and tuples as lists."""
    text = re.sub(r"\b([A-Za-z]+)\(", r'["\1",', re.sub(r"\b[a-z]+=", "", text))
    for old, new in (("(", "["), (")", "]"), (",]", "]"), ("True", "true"), ("False", "false")):
        text = text.replace(old, new)
    return json.loads(text)


def _operation(tag: str, *values: Any) -> g.Operation:
    if tag not in _OPERATIONS:
        raise ValueError(f"its graph has the unknown operation {tag}")
    for field, value in zip(fields(_OPERATIONS[tag]), values, strict=True):
        kind, numbers = (field.type, [value]) if field.type in (int, bool) else (int, value)
        most = 62 if field.name == "bits" else g.MAGNITUDE_LIMIT
        if not all(type(number) is kind and abs(number) < most for number in numbers):
            raise ValueError(f"a {tag} in its graph has an impossible {field.name}")
    op: g.Operation = _OPERATIONS[tag](*(tuple(value) if isinstance(value, list) else value for value in values))
    return op


def read_graph(text: bytes, labels: Sequence[Label], limited: int | None = None) -> g.Graph:
    """The graph whose `text` this is. Raises ValueError unless it keeps every promise of `Graph`."""
    nodes, outputs = _as_lists(text.decode("ascii"))
    if len(nodes) != len(labels):
        raise ValueError("its graph's nodes and their names differ in number")
    builder = g.GraphBuilder()
    for (spelt, args), (name, builder.stage, fraction) in zip(nodes[2:], labels[2:], strict=True):
        op = _operation(*spelt)
        if isinstance(op, g.Input) or not all(type(arg) is int and 0 <= arg < len(builder.nodes) for arg in args):
            raise ValueError(f"{name} in its graph does not follow from the nodes before it")
        builder.add(op, *args, name=name, fraction=fraction)
    graph = builder.finish(int(outputs[0]), int(outputs[1]), limited)
    stages = [stage for stage, _ in groupby(node.stage for node in graph.nodes)]
    if graph.text != text or len(stages) != len(set(stages)):
        raise ValueError("its graph has a node that is repeated, unused or out of place")
    if graph.memory > MAX_MEMORY:
        raise ValueError(f"its graph looks back more than {MAX_MEMORY:,} samples")
    if limited is not None and not 0 <= graph.nodes[limited].low <= graph.nodes[limited].high <= 1:
        raise ValueError("its graph's mark of limited samples is not one bit")
    if any(g.width_of(min(p.low, -1), p.high) > 32 for p in graph.parameters.values()):
        raise ValueError("a register in its graph is wider than 32 bits")
    return graph
