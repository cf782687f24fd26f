"""Smooth functions from small interpolated tables: activations, roots and the limiter's gain."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dpdgen.arrays import Real
from dpdgen.fixed.datapath import Datapath
from dpdgen.models import graph as g
from dpdgen.models.flow import LIMIT_MARGIN

_GAIN_FRACTION = 12  # a limited sample then misses its aim by under -72 dB of the unlimited one
_GAIN_SEGMENTS = 64  # interpolation then overestimates the gain by a third of `LIMIT_MARGIN` at most
_GAIN_POWER_BITS = 14  # of the power at the radius; the dropped ones raise the gain by a fortieth of that margin
_GAIN_ONSET = 0.99  # of the radius; safely inside where the gain is 1, so that smaller powers need no table
_MAX_SEGMENT_BITS = 12  # a table of 4096 words fills two block RAMs


class Position(NamedTuple):
    """Where a signal lies in a table: the segment, and the way along it from 0 to 1."""

    segment: int
    along: int


def locate(path: Datapath, x: int, span_bits: int, segment_bits: int, along_bits: int, name: str) -> Position:
    """The place of x among the 2^segment_bits equal segments from 0 to 2^span_bits."""
    wanted = segment_bits - span_bits
    x = path.shortened(x, wanted + max(along_bits, 1), f"{name}_argument")
    x = path.total([(1, x)], f"{name}_argument", fraction=wanted + 1)
    bits = path.fraction(x) - wanted
    x = path.saturated(x, 0, (1 << (segment_bits + bits)) - 1, f"{name}_inside")
    segment = path.add(g.ShiftRight(bits, False), x, name=f"{name}_segment")
    return Position(segment, path.add(g.LowBits(bits), x, name=f"{name}_along", fraction=bits))


def between(path: Datapath, base: int, rise: int, along: int, fraction: int, name: str) -> int:
    """base + rise * along."""
    step = path.shortened(path.product(rise, along, f"{name}_step_exact"), path.fraction(base), f"{name}_step")
    return path.shortened(path.total([(1, base), (1, step)], f"{name}_sum"), fraction, name)


def interpolate(
    path: Datapath,
    x: int,
    knots: Real,
    span_bits: int,
    fraction: int,
    name: str,
    flat: int = 0,
) -> int:
    """Linear interpolation in 2^k + 1 knots that are evenly spaced from 0 to 2^span_bits.

    The first `flat` segments keep their left knot, so that a jump after them widens no signal.
    """
    # One more bit, set half a step up, turns the two floors in `between` into rounding.
    codes = np.rint(np.ldexp(knots, fraction + 1)).astype(np.int64)
    rises = np.diff(codes)
    rises[:flat] = 0
    along_bits = int(np.abs(rises).max()).bit_length()
    place = locate(path, x, span_bits, len(rises).bit_length() - 1, along_bits, name)
    base, rise = (
        path.add(g.Table(tuple(values.tolist())), place.segment, name=f"{name}_{part}", fraction=fraction + 1)
        for values, part in ((codes[:-1] + 1, "base"), (rises, "rise"))
    )
    return between(path, base, rise, place.along, fraction, name)


def _knots(function: Callable[[Real], Real], low: float, span: float, fraction: int) -> Real:
    """The fewest knots whose interpolation stays within one step of `fraction` bits."""
    for bits in range(2, _MAX_SEGMENT_BITS + 1):
        values = function(np.linspace(low, low + span, (2 << bits) + 1))
        knots = values[::2]
        sag = values[1::2] - (knots[:-1] + knots[1:]) / 2
        if np.abs(sag).max() <= 2.0 ** (1 - fraction):
            break
    return np.asarray(knots + np.convolve(np.pad(sag, 1, "edge"), [0.25, 0.25], "valid"))  # halves the error


def squash(path: Datapath, x: int, function: Callable[[Real], Real], reach: float, fraction: int, name: str) -> int:
    """A function that is flat, to `fraction` bits, beyond `reach` on both sides."""
    half_bits = max(math.ceil(math.log2(min(reach, max(path.magnitude(x), 1)))), 0)
    half = 2.0**half_bits
    shifted = path.total([(1, x)], f"{name}_shifted", bias=half)
    return interpolate(path, shifted, _knots(function, -half, 2 * half, fraction), half_bits + 1, fraction, name)


class Normalised(NamedTuple):
    """power = mantissa * 4^(top - shift), with the mantissa from 1/4 to 1 unless the power is 0."""

    mantissa: int
    shift: int
    top: int
    length: int
    shifts: tuple[int, ...]


def normalise(path: Datapath, power: int, name: str) -> Normalised:
    node = path.nodes[power]
    bits = node.width + (node.width - node.fraction) % 2
    length = path.add(g.BitLength(), power, name=f"{name}_bits")
    shifts = tuple((bits - max(count, 1)) // 2 for count in range(node.width + 1))
    shift = path.add(g.Table(shifts), length, name=f"{name}_shift")
    twice = path.total([(2, shift)], f"{name}_shift_twice", fraction=0)
    moved = path.add(g.ShiftLeft(), power, twice, name=f"{name}_moved", fraction=bits)
    mantissa = path.keep(g.LowBits(bits), moved, f"{name}_mantissa")  # the bits above are known to be zero
    return Normalised(mantissa, shift, (bits - node.fraction) // 2, length, shifts)


def _of_mantissa(path: Datapath, of: Normalised, function: Callable[[Real], Real], fraction: int, name: str) -> int:
    inner = _knots(function, 0.25, 1.0, fraction)
    quarter = (len(inner) - 1) // 4
    # Only a power of zero reaches the first quarter of the table, and gives zero.
    knots = np.concatenate([np.zeros(quarter), inner[:-quarter]])
    return interpolate(path, of.mantissa, knots, 0, fraction, name, flat=quarter)


def square_root(path: Datapath, power: int, fraction: int, name: str) -> int:
    of = normalise(path, power, path.nodes[power].name)
    root = _of_mantissa(path, of, np.sqrt, fraction + of.top, f"{name}_mantissa")
    most = max(of.shifts)
    back = path.add(g.Table(tuple(most - shift for shift in of.shifts)), of.length, name=f"{name}_shift")
    scaled = path.add(g.ShiftLeft(), root, back, name=f"{name}_scaled", fraction=path.fraction(root) + most - of.top)
    return path.shortened(scaled, fraction, name, rounding=True)


def over_root(path: Datapath, part: int, power: int, fraction: int, name: str) -> int:
    """part / sqrt(power), for a part of the signal whose power that is."""
    power_name = path.nodes[power].name
    of = normalise(path, power, power_name)
    inverse = _of_mantissa(path, of, lambda m: m**-0.5, fraction, f"{power_name}_inverse_root")
    moved = path.add(g.ShiftLeft(), part, of.shift, name=f"{name}_moved", fraction=path.fraction(part) + of.top)
    moved = path.shortened(moved, fraction + 1, f"{name}_top")
    one = 1 << path.fraction(moved)
    moved = path.saturated(moved, -one, one - 1, f"{name}_unit")
    ratio = path.shortened(path.product(moved, inverse, f"{name}_exact"), fraction, f"{name}_wide", rounding=True)
    # Intervals cannot see that the ratio is at most 1. Saying so saves two bits in all that it rotates.
    one = 1 << path.fraction(ratio)
    return path.saturated(ratio, -one, one - 1, name)


def limit_gain(path: Datapath, power: int, radius: float, register: int | None, name: str) -> int:
    """At most radius / sqrt(power), and exactly 1 inside the circle less `LIMIT_MARGIN` or so.

    Where the node `register` holds the radius, `radius` is the least that it may hold.
    """
    floor = (_GAIN_ONSET * radius) ** 2
    power = path.shortened(power, _GAIN_POWER_BITS - math.floor(math.log2(floor)), f"{name}_power")
    low = int(math.ldexp(floor, path.fraction(power)))
    of = normalise(path, path.saturated(power, low, max(low, path.nodes[power].high), f"{name}_outside"), name)
    scale = (1 - LIMIT_MARGIN) * (radius if register is None else 1.0)
    knots = scale * np.maximum(np.linspace(0, 1, _GAIN_SEGMENTS + 1), 0.25) ** -0.5
    fraction = _GAIN_FRACTION - math.floor(math.log2(scale))
    gain = interpolate(path, of.mantissa, knots, 0, fraction, f"{name}_mantissa")
    if register is not None:  # the radius may be as small as 1/8, so the product keeps three more bits
        gain = path.shortened(path.product(gain, register, f"{name}_exact"), fraction + 3, f"{name}_radius")
    gain = path.add(g.ShiftLeft(), gain, of.shift, name=f"{name}_scaled", fraction=path.fraction(gain) + of.top)
    gain = path.shortened(gain, _GAIN_FRACTION, f"{name}_free")
    return path.saturated(gain, 0, 1 << _GAIN_FRACTION, name)
