"""Fixed-point signals on top of the graph builder. A node's `fraction` places its binary point."""

import math
from collections.abc import Sequence

from dpdgen.models import graph as g

GUARD_BITS = 2
"""Kept below a result's last bit while it is being formed. Sixteen dropped parts then add the noise of one rounding."""


class Datapath(g.GraphBuilder):
    def fraction(self, node: int) -> int:
        return self.nodes[node].fraction

    def magnitude(self, node: int) -> float:
        """The proven bound on a signal's magnitude."""
        return math.ldexp(max(-self.nodes[node].low, self.nodes[node].high), -self.fraction(node))

    def constant(self, value: int, name: str, fraction: int = 0) -> int:
        return self.add(g.Constant(value), name=name, fraction=fraction)

    def keep(self, op: g.Operation, node: int, name: str) -> int:
        """An operation that leaves the binary point where it is."""
        return self.add(op, node, name=name, fraction=self.fraction(node))

    def shortened(self, node: int, fraction: int, name: str, rounding: bool = False) -> int:
        """A signal with at most `fraction` bits. Dropping bits is free in hardware; rounding takes an add."""
        excess = self.fraction(node) - fraction
        if excess <= 0:
            return node
        return self.add(g.ShiftRight(excess, rounding), node, name=name, fraction=fraction)

    def trimmed(self, node: int, gain: float, fraction: int) -> int:
        """A signal without the bits that, times `gain`, lie below the guard bits of `fraction`."""
        needed = fraction + GUARD_BITS + math.ceil(math.log2(max(gain, 2.0**-60)))
        kept = max(needed, self.fraction(node) - self.nodes[node].width + 2)
        return self.shortened(node, kept, f"{self.nodes[node].name}_top")

    def saturated(self, node: int, low: int, high: int, name: str) -> int:
        if low <= self.nodes[node].low and self.nodes[node].high <= high:
            return node
        return self.keep(g.Saturate(low, high), node, name)

    def product(self, a: int, b: int, name: str) -> int:
        return self.add(g.Multiply(), a, b, name=name, fraction=self.fraction(a) + self.fraction(b))

    def total(self, terms: Sequence[tuple[float, int]], name: str, bias: float = 0.0, fraction: int = -64) -> int:
        """The exact sum of dyadic weights times signals, with at least `fraction` bits."""
        terms = [(weight, node) for weight, node in terms if weight]
        fractions = [_fraction_of(weight) + self.fraction(node) for weight, node in terms]
        fraction = max([fraction, *fractions, *([_fraction_of(bias)] if bias or not terms else [])])
        offset = int(math.ldexp(bias, fraction))
        if not terms:
            return self.constant(offset, name, fraction)
        weights = tuple(int(math.ldexp(weight, fraction - self.fraction(node))) for weight, node in terms)
        if weights == (1,) and not offset and fraction == self.fraction(terms[0][1]):
            return terms[0][1]
        return self.add(g.Dot(weights, offset), *(node for _, node in terms), name=name, fraction=fraction)

    def select(self, sign: int, negative: int, otherwise: int, name: str) -> int:
        fraction = max(self.fraction(negative), self.fraction(otherwise))
        both = [self.total([(1, node)], f"{name}_choice", fraction=fraction) for node in (negative, otherwise)]
        return self.add(g.Select(), sign, *both, name=name, fraction=fraction)


def _fraction_of(value: float) -> int:
    """The fewest fraction bits that hold a float exactly; negative for even integers."""
    numerator, denominator = float(value).as_integer_ratio()
    return denominator.bit_length() - (numerator & -numerator).bit_length() if numerator else 0
