"""The integer datapath that every model lowers to and every back end reads.

Model files store it. So what an operation computes, its tag and the rule for its range never change; new operations
may be added.
"""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from dpdgen.features.slow import SPAN

SAMPLE_MIN, SAMPLE_MAX = -32768, 32767
MAGNITUDE_LIMIT = 1 << 62  # so that any two values add up within 64 bits
FOLLOW_SPAN = SPAN
_MOST_FOLLOW_SHIFT = 30  # which any C compiler can apply to 32 bits
IDENTIFIER = re.compile("[a-z][a-z0-9_]*")


@dataclass(frozen=True)
class Input:
    """The I (channel 0) or Q (channel 1) part of the 16-bit input sample."""

    channel: int


@dataclass(frozen=True)
class Constant:
    value: int


@dataclass(frozen=True)
class Parameter:
    """A register that holds `value` at start, and may be loaded with any value from `low` to `high`."""

    value: int
    low: int
    high: int


@dataclass(frozen=True)
class Delay:
    """a[n - samples], and 0 before the stream's start."""

    samples: int


@dataclass(frozen=True)
class Follow:
    """s[n] = s[n - 16] + floor((a[n] - s[n - 16]) / 2^k), and 0 before the stream's start.

    k is `rise` if a[n] is above s[n - 16], and otherwise `fall`. Each step ends between s[n - 16] and a[n], so s never
    leaves the range of a and 0.
    """

    rise: int
    fall: int


@dataclass(frozen=True)
class Dot:
    """bias + the sum of weight times argument. Also serves as add, subtract and constant left shift."""

    weights: tuple[int, ...]
    bias: int = 0


@dataclass(frozen=True)
class Multiply:
    """a * b."""


@dataclass(frozen=True)
class ShiftRight:
    """floor(a / 2^bits), or with `rounding` floor(a / 2^bits + 1/2)."""

    bits: int
    rounding: bool

    @property
    def offset(self) -> int:
        return 1 << (self.bits - 1) if self.rounding else 0


@dataclass(frozen=True)
class ShiftLeft:
    """a * 2^b, for a signal b that is never negative."""


@dataclass(frozen=True)
class LowBits:
    """a modulo 2^bits, never negative."""

    bits: int


@dataclass(frozen=True)
class Saturate:
    low: int
    high: int


@dataclass(frozen=True)
class Table:
    """values[a]. The range of a lies inside the table."""

    values: tuple[int, ...]


@dataclass(frozen=True)
class Select:
    """b if a < 0, otherwise c."""


@dataclass(frozen=True)
class BitLength:
    """The number of bits in a, which is never negative; 0 for 0."""


type Operation = (
    Input
    | Constant
    | Parameter
    | Delay
    | Follow
    | Dot
    | Multiply
    | ShiftRight
    | ShiftLeft
    | LowBits
    | Saturate
    | Table
    | Select
    | BitLength
)


# Each operation's tag and its fields' tags, in files and in the design id. They stay, whatever the classes are called.
TAGS: dict[type[Operation], tuple[str, ...]] = {
    Input: ("Input", "channel"),
    Constant: ("Constant", "value"),
    Parameter: ("Parameter", "value", "low", "high"),
    Delay: ("Delay", "samples"),
    Dot: ("Dot", "weights", "bias"),
    Multiply: ("Multiply",),
    ShiftRight: ("ShiftRight", "bits", "rounding"),
    ShiftLeft: ("ShiftLeft",),
    LowBits: ("LowBits", "bits"),
    Saturate: ("Saturate", "low", "high"),
    Table: ("Table", "values"),
    Select: ("Select",),
    BitLength: ("BitLength",),
    Follow: ("Follow", "rise", "fall"),
}
WITH_MEMORY = Delay | Follow


def _spelt(op: Operation) -> str:
    tag, *keys = TAGS[type(op)]
    values = (op.low, op.low, op.high) if isinstance(op, Parameter) else vars(op).values()
    return f"{tag}({', '.join(f'{key}={value!r}' for key, value in zip(keys, values, strict=True))})"


def width_of(low: int, high: int) -> int:
    """Bits that hold the range: two's complement if `low` is negative, otherwise unsigned."""
    if low < 0:
        return max(high, -low - 1).bit_length() + 1
    return max(high.bit_length(), 1)


class Node(NamedTuple):
    """One signal. `name` and `stage` are for readers. `fraction` places the binary point, and changes no value."""

    op: Operation
    args: tuple[int, ...]
    low: int
    high: int
    name: str
    stage: str
    fraction: int

    @property
    def signed(self) -> bool:
        return self.low < 0

    @property
    def width(self) -> int:
        return width_of(self.low, self.high)

    @property
    def q_format(self) -> str:
        """Integer bits (with the sign, if any), then fraction bits: Q1.15 spans -1 to 1."""
        return f"{'' if self.signed else 'U'}Q{self.width - self.fraction}.{self.fraction}"


@dataclass(frozen=True)
class Graph:
    """A causal stream from one 16-bit I/Q sample to another.

    - A node's arguments are indices of earlier nodes, so the only feedback is inside a `Follow`.
    - Nodes 0 and 1 are the inputs. Every other node contributes to an output.
    - Each value lies in its node's range for any input and any loadable parameters, so nothing wraps.
      No range, and no partial sum of a `Dot`, reaches 2^62. The two outputs fit 16 bits.
    - Names are unique lower-case identifiers. Stages are identifiers too, and a stage's nodes are adjacent.
    - `limited`, where present, is 1 for samples that the output limiter changed and otherwise 0.
    """

    nodes: tuple[Node, ...]
    outputs: tuple[int, int]
    limited: int | None = None

    @cached_property
    def parameters(self) -> dict[int, Parameter]:
        """The loadable registers by node index, in register order."""
        return {i: node.op for i, node in enumerate(self.nodes) if isinstance(node.op, Parameter)}

    @cached_property
    def followers(self) -> dict[int, Follow]:
        """By node index. With any, an output depends on the whole past."""
        return {i: node.op for i, node in enumerate(self.nodes) if isinstance(node.op, Follow)}

    @property
    def image(self) -> tuple[int, ...]:
        """The parameters' present values, in register order."""
        return tuple(parameter.value for parameter in self.parameters.values())

    def loaded(self, image: Sequence[int]) -> Graph:
        """The same datapath with other parameter values."""
        nodes = list(self.nodes)
        for (index, parameter), value in zip(self.parameters.items(), image, strict=True):
            if not parameter.low <= value <= parameter.high:
                raise ValueError(f"{value} is outside the range of {nodes[index].name}")
            nodes[index] = nodes[index]._replace(op=Parameter(int(value), parameter.low, parameter.high))
        return replace(self, nodes=tuple(nodes))

    @cached_property
    def text(self) -> bytes:
        """The operations and their wiring as a model file stores them. Every register stands at its lowest value."""
        steps = ", ".join(f"({_spelt(node.op)}, {node.args!r})" for node in self.nodes)
        return f"([{steps}], {self.outputs!r})".encode()

    @cached_property
    def design_id(self) -> int:
        """32 bits that two graphs share when one's image can be loaded into the other."""
        return int.from_bytes(hashlib.sha256(self.text).digest()[:4], "big")

    @cached_property
    def memory(self) -> int:
        """The oldest input that an output depends on through delays alone, in samples."""
        reach: list[int] = []
        for node in self.nodes:
            own = node.op.samples if isinstance(node.op, Delay) else 0
            reach.append(own + max((reach[arg] for arg in node.args), default=0))
        return max(reach)


def _range(op: Operation, args: Sequence[Node], same_args: bool) -> tuple[int, int]:
    match op, args:
        case Input(), []:
            return SAMPLE_MIN, SAMPLE_MAX
        case Constant(value), []:
            return value, value
        case Parameter(value, low, high), [] if low <= value <= high:
            return low, high
        case Delay(samples), [a] if samples > 0:
            return min(a.low, 0), max(a.high, 0)
        case Follow(rise, fall), [a] if 0 <= rise <= fall <= _MOST_FOLLOW_SHIFT:
            return min(a.low, 0), max(a.high, 0)
        case Dot(weights, bias), [_, *_] if all(weights):
            ends = [sorted((w * a.low, w * a.high)) for w, a in zip(weights, args, strict=True)]
            if abs(bias) + sum(max(-low, high) for low, high in ends) < MAGNITUDE_LIMIT:
                return bias + sum(low for low, _ in ends), bias + sum(high for _, high in ends)
        case Multiply(), [a, b]:
            corners = [p * q for p in (a.low, a.high) for q in (b.low, b.high)]
            return max(min(corners), 0) if same_args else min(corners), max(corners)
        case ShiftRight(bits) as shift, [a] if bits > 0:
            return (a.low + shift.offset) >> bits, (a.high + shift.offset) >> bits
        case ShiftLeft(), [a, b] if b.low >= 0 and b.high < 62:
            corners = [p << q for p in (a.low, a.high) for q in (b.low, b.high)]
            return min(corners), max(corners)
        case LowBits(bits), [_] if bits > 0:
            return 0, (1 << bits) - 1
        case Saturate(low, high), [a] if low <= high:
            return min(max(a.low, low), high), min(max(a.high, low), high)
        case Table(values), [a] if a.low >= 0 and a.high < len(values):
            return min(values[a.low : a.high + 1]), max(values[a.low : a.high + 1])
        case Select(), [_, b, c]:
            return min(b.low, c.low), max(b.high, c.high)
        case BitLength(), [a] if a.low >= 0:
            return a.low.bit_length(), a.high.bit_length()
    raise ValueError(f"{TAGS[type(op)][0]} cannot take {[(a.name, a.low, a.high) for a in args]}")


class GraphBuilder:
    """Appends nodes, proving each one's range and sharing repeated ones. Set `stage` as the work moves on."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.stage = "input"
        self._known: dict[tuple[Operation, tuple[int, ...], int], int] = {}
        self._copies: dict[str, int] = {}
        self.inputs = (
            self.add(Input(0), name="in_i", fraction=15),
            self.add(Input(1), name="in_q", fraction=15),
        )

    def add(self, op: Operation, *args: int, name: str, fraction: int = 0) -> int:
        key = (op, args, fraction)
        if key in self._known and not isinstance(op, Parameter):
            return self._known[key]
        low, high = _range(op, [self.nodes[arg] for arg in args], len(set(args)) == 1)
        if max(-low, high) >= MAGNITUDE_LIMIT:
            raise ValueError(f"{name} needs more than 62 bits")
        if not IDENTIFIER.fullmatch(name):
            raise ValueError(f"{name!r} is not a lower-case identifier")
        unique = name
        while unique in self._copies:
            self._copies[name] += 1
            unique = f"{name}_{self._copies[name]}"
        self._copies[unique] = 1
        self.nodes.append(Node(op, args, low, high, unique, self.stage, fraction))
        self._known[key] = len(self.nodes) - 1
        return self._known[key]

    def finish(self, out_i: int, out_q: int, limited: int | None = None) -> Graph:
        """The graph of these outputs, without the nodes that they do not need."""
        for output in (self.nodes[out_i], self.nodes[out_q]):
            if output.low < SAMPLE_MIN or output.high > SAMPLE_MAX:
                raise ValueError(f"output {output.name} does not fit 16 bits")
        live = {*self.inputs, out_i, out_q} | (set() if limited is None else {limited})
        for index in reversed(range(len(self.nodes))):
            if index in live:
                live.update(self.nodes[index].args)
        moved = {old: new for new, old in enumerate(sorted(live))}
        nodes = tuple(self.nodes[i]._replace(args=tuple(moved[a] for a in self.nodes[i].args)) for i in moved)
        return Graph(nodes, (moved[out_i], moved[out_q]), None if limited is None else moved[limited])
