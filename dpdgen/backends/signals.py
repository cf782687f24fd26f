"""The graph as the C and HLS templates read it: named signals, delay lines and tables."""

from dataclasses import dataclass, field
from functools import cached_property

from dpdgen.backends.reserved import C_WORDS
from dpdgen.models import graph as g

# Names that the templates and the standard headers use. Node names are lower case, so a capital frees them.
_TEMPLATE_WORDS = """
ap_int ap_uint assert beat_in beat_out commit count errno hls image int16_t int32_t int64_t lane limited linux
n parameters s size_t stderr stdin stdout unix
"""
_RESERVED = C_WORDS | set(_TEMPLATE_WORDS.split())


@dataclass(frozen=True, eq=False)
class Signal:
    """A node with its arguments at hand. A chain of delays is one tap, `age` samples back, on `source`."""

    node: g.Node
    args: tuple[Signal, ...] = field(repr=False)
    register: int | None = None
    table: int | None = None

    @cached_property
    def name(self) -> str:
        return self.node.name.capitalize() if self.node.name in _RESERVED else self.node.name

    @property
    def kind(self) -> str:
        """The name of the template macro that writes this node."""
        return g.TAGS[type(self.node.op)][0]

    @cached_property
    def source(self) -> Signal:
        return self.args[0].source if isinstance(self.node.op, g.Delay) else self

    @cached_property
    def age(self) -> int:
        return self.node.op.samples + self.args[0].age if isinstance(self.node.op, g.Delay) else 0

    @property
    def terms(self) -> list[tuple[int, Signal]]:
        """The weights of a dot product, each with its argument."""
        return list(zip(self.node.op.weights, self.args, strict=True)) if isinstance(self.node.op, g.Dot) else []


@dataclass(frozen=True)
class Lookup:
    """Table contents, which several nodes may share, named after the first of them."""

    name: str
    values: tuple[int, ...]

    @property
    def width(self) -> int:
        """In two's complement."""
        return g.width_of(min(-1, *self.values), max(0, *self.values))


class Listing:
    def __init__(self, graph: g.Graph) -> None:
        self.graph = graph
        self.signals: list[Signal] = []
        self.tables: list[Lookup] = []
        registers = {index: register for register, index in enumerate(graph.parameters)}
        numbers: dict[tuple[int, ...], int] = {}
        for index, node in enumerate(graph.nodes):
            table = numbers.setdefault(node.op.values, len(numbers)) if isinstance(node.op, g.Table) else None
            if isinstance(node.op, g.Table) and table == len(self.tables):
                self.tables.append(Lookup(f"{node.name.upper()}_TABLE", node.op.values))
            self.signals.append(Signal(node, tuple(self.signals[a] for a in node.args), registers.get(index), table))
        self.outputs = [self.signals[index] for index in graph.outputs]
        self.limited = None if graph.limited is None else self.signals[graph.limited]
        self.parameters = [self.signals[index] for index in graph.parameters]
        self.followers = [self.signals[index] for index in graph.followers]
        # The length of the delay line behind each signal that has one.
        self.history = dict.fromkeys(self.followers, g.FOLLOW_SPAN)
        for signal in self.signals:
            if signal.age:
                self.history[signal.source] = max(signal.age, self.history.get(signal.source, 0))
