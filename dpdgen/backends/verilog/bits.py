"""Bit selections, worked out here so that the templates only write them down."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from dpdgen.backends.verilog.pipeline import Signal


@dataclass(frozen=True)
class Part:
    """Bits `high` to `low` of a vector, `copies` times over."""

    name: str
    high: int
    low: int
    whole: bool = False
    copies: int = 1


@dataclass(frozen=True)
class Literal:
    """`value` in two's complement."""

    width: int
    value: int


type Bits = list[Part | Literal]  # a concatenation, highest bits first


def part(name: str, size: int, low: int, width: int) -> Bits:
    """`width` bits from `low` upwards, of a vector of `size` bits."""
    return [Part(name, low + width - 1, low, width == size)] if width > 0 else []


def literal(width: int, value: int) -> Bits:
    if width <= 0:
        return []
    return [Literal(width, value if -(1 << width - 1) <= value < 0 else value % (1 << width))]


class Reader:
    """Selects bits for one module, and remembers which it has read."""

    def __init__(self) -> None:
        self._read: dict[Signal, int] = defaultdict(int)

    def bits(self, source: Signal | int, width: int, low: int = 0) -> Bits:
        """`width` bits from `low` upwards, of a number with zeros below its bits and its sign above them."""
        if isinstance(source, int):
            return literal(width, source >> low if low > 0 else source << -low)
        zeros = min(max(-low, 0), width)
        start = max(low, 0)
        own = max(min(source.width - start, width - zeros), 0)
        above, sign = width - zeros - own, source.width - 1
        self._read[source] |= ((1 << own) - 1) << start
        extension = literal(above, 0)
        if above and source.cell.signed:
            self._read[source] |= 1 << sign
            extension = [Part(source.name, sign, sign, copies=above)]
        return extension + part(source.name, source.width, start, own) + literal(zeros, 0)

    def unread(self, signals: Iterable[Signal]) -> Bits:
        result: Bits = []
        for signal in signals:
            for read, run in groupby(range(signal.width), lambda bit: self._read[signal] >> bit & 1):  # noqa: B023
                places = list(run)
                result += [] if read else part(signal.name, signal.width, places[0], len(places))
        return result
