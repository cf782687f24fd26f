"""The fixed-point arithmetic of format 1."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from dpdgen.arrays import Real
from dpdgen.models import graph as g

Function = Callable[[Real], Real]


def _fraction_of(value: float) -> int:
    numerator, denominator = float(value).as_integer_ratio()
    return denominator.bit_length() - (numerator & -numerator).bit_length() if numerator else 0


def _knots(function: Function, low: float, span: float, fraction: int) -> Real:
    for bits in range(2, 13):
        values = function(np.linspace(low, low + span, (2 << bits) + 1))
        knots = values[::2]
        sag = values[1::2] - (knots[:-1] + knots[1:]) / 2
        if np.abs(sag).max() <= 2.0 ** (1 - fraction):
            break
    return np.asarray(knots + np.convolve(np.pad(sag, 1, "edge"), [0.25, 0.25], "valid"))


class Arithmetic(g.GraphBuilder):
    def point(self, node: int) -> int:
        return self.nodes[node].fraction

    def peak(self, node: int) -> float:
        return math.ldexp(max(-self.nodes[node].low, self.nodes[node].high), -self.point(node))

    def keep(self, op: g.Operation, node: int, name: str) -> int:
        return self.add(op, node, name=name, fraction=self.point(node))

    def cut(self, node: int, fraction: int, name: str, rounding: bool = False) -> int:
        excess = self.point(node) - fraction
        return self.add(g.ShiftRight(excess, rounding), node, name=name, fraction=fraction) if excess > 0 else node

    def trim(self, node: int, gain: float, fraction: int) -> int:
        needed = fraction + 2 + math.ceil(math.log2(max(gain, 2.0**-60)))
        kept = max(needed, self.point(node) - self.nodes[node].width + 2)
        return self.cut(node, kept, f"{self.nodes[node].name}_top")

    def bound(self, node: int, low: int, high: int, name: str) -> int:
        is_inside = low <= self.nodes[node].low and self.nodes[node].high <= high
        return node if is_inside else self.keep(g.Saturate(low, high), node, name)

    def times(self, a: int, b: int, name: str) -> int:
        return self.add(g.Multiply(), a, b, name=name, fraction=self.point(a) + self.point(b))

    def raised(self, node: int, shift: int, name: str, more_bits: int) -> int:
        return self.add(g.ShiftLeft(), node, shift, name=name, fraction=self.point(node) + more_bits)

    def total(self, terms: Sequence[tuple[float, int]], name: str, bias: float = 0.0, fraction: int = -64) -> int:
        terms = [(weight, node) for weight, node in terms if weight]
        fractions = [_fraction_of(weight) + self.point(node) for weight, node in terms]
        fraction = max([fraction, *fractions, *([_fraction_of(bias)] if bias or not terms else [])])
        offset = int(math.ldexp(bias, fraction))
        weights = tuple(int(math.ldexp(weight, fraction - self.point(node))) for weight, node in terms)
        if weights == (1,) and not offset and fraction == self.point(terms[0][1]):
            return terms[0][1]
        op = g.Dot(weights, offset) if terms else g.Constant(offset)
        return self.add(op, *(node for _, node in terms), name=name, fraction=fraction)

    def select(self, sign: int, choices: Sequence[int], name: str) -> int:
        fraction = max(map(self.point, choices))
        both = [self.total([(1, node)], f"{name}_choice", fraction=fraction) for node in choices]
        return self.add(g.Select(), sign, *both, name=name, fraction=fraction)

    def locate(self, x: int, span_bits: int, segment_bits: int, along_bits: int, name: str) -> tuple[int, int]:
        wanted = segment_bits - span_bits
        x = self.cut(x, wanted + max(along_bits, 1), f"{name}_argument")
        x = self.total([(1, x)], f"{name}_argument", fraction=wanted + 1)
        bits = self.point(x) - wanted
        x = self.bound(x, 0, (1 << (segment_bits + bits)) - 1, f"{name}_inside")
        segment = self.add(g.ShiftRight(bits, False), x, name=f"{name}_segment")
        return segment, self.add(g.LowBits(bits), x, name=f"{name}_along", fraction=bits)

    def between(self, base: int, rise: int, along: int, fraction: int, name: str) -> int:
        step = self.cut(self.times(rise, along, f"{name}_step_exact"), self.point(base), f"{name}_step")
        return self.cut(self.total([(1, base), (1, step)], f"{name}_sum"), fraction, name)

    def interpolate(self, x: int, knots: Real, span_bits: int, fraction: int, name: str, flat: int = 0) -> int:
        codes = np.rint(np.ldexp(knots, fraction + 1)).astype(np.int64)
        rises = np.diff(codes)
        rises[:flat] = 0
        along_bits = int(np.abs(rises).max()).bit_length()
        segment, along = self.locate(x, span_bits, len(rises).bit_length() - 1, along_bits, name)
        base = self.add(g.Table(tuple((codes[:-1] + 1).tolist())), segment, name=f"{name}_base", fraction=fraction + 1)
        rise = self.add(g.Table(tuple(rises.tolist())), segment, name=f"{name}_rise", fraction=fraction + 1)
        return self.between(base, rise, along, fraction, name)

    def squash(self, x: int, is_tanh: bool, fraction: int, name: str) -> int:
        reach = (fraction + 1) * math.log(2) / (2 if is_tanh else 1)
        half_bits = max(math.ceil(math.log2(min(reach, max(self.peak(x), 1)))), 0)
        half = 2.0**half_bits
        knots = _knots(np.tanh if is_tanh else lambda v: 0.5 + 0.5 * np.tanh(0.5 * v), -half, 2 * half, fraction)
        return self.interpolate(self.total([(1, x)], f"{name}_shifted", half), knots, half_bits + 1, fraction, name)

    def normalise(self, power: int, name: str) -> tuple[int, int, int, int, tuple[int, ...]]:
        node = self.nodes[power]
        bits = node.width + (node.width - node.fraction) % 2
        length = self.add(g.BitLength(), power, name=f"{name}_bits")
        shifts = tuple((bits - max(count, 1)) // 2 for count in range(node.width + 1))
        shift = self.add(g.Table(shifts), length, name=f"{name}_shift")
        twice = self.total([(2, shift)], f"{name}_shift_twice", fraction=0)
        moved = self.raised(power, twice, f"{name}_moved", bits - node.fraction)
        return self.keep(g.LowBits(bits), moved, f"{name}_mantissa"), shift, (bits - node.fraction) // 2, length, shifts

    def of_mantissa(self, mantissa: int, function: Function, fraction: int, name: str) -> int:
        inner = _knots(function, 0.25, 1.0, fraction)
        quarter = (len(inner) - 1) // 4
        return self.interpolate(mantissa, np.pad(inner[:-quarter], (quarter, 0)), 0, fraction, name, quarter)

    def over_root(self, part: int, power: int, fraction: int, name: str) -> int:
        power_name = self.nodes[power].name
        mantissa, shift, top, length, shifts = self.normalise(power, power_name)
        if part == power:
            root = self.of_mantissa(mantissa, np.sqrt, fraction + top, f"{name}_mantissa")
            back = self.add(g.Table(tuple(max(shifts) - each for each in shifts)), length, name=f"{name}_shift")
            return self.cut(self.raised(root, back, f"{name}_scaled", max(shifts) - top), fraction, name, True)
        inverse = self.of_mantissa(mantissa, lambda m: m**-0.5, fraction, f"{power_name}_inverse_root")
        moved = self.cut(self.raised(part, shift, f"{name}_moved", top), fraction + 1, f"{name}_top")
        moved = self.bound(moved, -(1 << self.point(moved)), (1 << self.point(moved)) - 1, f"{name}_unit")
        ratio = self.cut(self.times(moved, inverse, f"{name}_exact"), fraction, f"{name}_wide", True)
        return self.bound(ratio, -(1 << self.point(ratio)), (1 << self.point(ratio)) - 1, name)

    def limit_gain(self, power: int, radius: float, register: int | None, name: str) -> int:
        floor = (0.99 * (radius if register is None else 0.125)) ** 2
        power = self.cut(power, 14 - math.floor(math.log2(floor)), f"{name}_power")
        low = int(math.ldexp(floor, self.point(power)))
        outside = self.bound(power, low, max(low, self.nodes[power].high), f"{name}_outside")
        mantissa, shift, top, _, _ = self.normalise(outside, name)
        scale = (1 - 1.2e-3) * (radius if register is None else 1.0)
        knots, fraction = scale * np.maximum(np.linspace(0, 1, 65), 0.25) ** -0.5, 12 - math.floor(math.log2(scale))
        gain = self.interpolate(mantissa, knots, 0, fraction, f"{name}_mantissa")
        if register is not None:
            gain = self.cut(self.times(gain, register, f"{name}_exact"), fraction + 3, f"{name}_radius")
        return self.bound(self.cut(self.raised(gain, shift, f"{name}_scaled", top), 12, f"{name}_free"), 0, 4096, name)
