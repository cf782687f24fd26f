"""What one cell's logic costs in a Xilinx 7-series device, as Yosys maps it."""

from math import ceil

from dpdgen.backends.verilog import cells as c
from dpdgen.models import graph as g
from dpdgen.resources.usage import Usage
from dpdgen.resources.wires import driver

_LUT_INPUTS, _BLOCK_RAM_BITS = 6, 18432
# Fitted to Yosys, since logic optimisation decides them.
_LUTS_PER_SHIFTER_MUX, _LUTS_PER_LENGTH_BIT, _LUTS_PER_COMPARED_BIT = 0.42, 0.9, 0.25


def _adder(cell: c.Cell, op: c.Add, live: int) -> int:
    """A LUT for each distinct pair of wires, and for each inverted one. The carry chain does the rest."""
    luts = set()
    for place in range(op.shifts[1], live.bit_length()):
        bits = [driver(arg, place - shift) for arg, shift in zip(cell.args, op.shifts, strict=True)]
        wires = tuple(bit for bit in bits if not isinstance(bit, int))
        if len(wires) == 2 or (wires and (1 in bits) != op.subtract):
            luts.add(wires)
    return len(luts)


def _saturation(cell: c.Cell, op: g.Saturate, live: int, registered: bool) -> int:
    """One bound can use the flip-flops' set and reset pins. Only the bits that decide a test are compared."""
    source = cell.args[0]
    bounds = [op.low] * (source.low < op.low) + [op.high + 1] * (source.high > op.high)
    compared = sum(source.width - c.trailing_zeros(bound) for bound in bounds if bound)
    choices = 0 if registered and len(bounds) == 1 else live.bit_count()
    return round(compared * _LUTS_PER_COMPARED_BIT) + choices


def _shifter(cell: c.Cell, live: int) -> int:
    """Two-way multiplexers, level by level, at the places that can hold data and reach a live bit."""
    (data, amount), muxes = cell.args, 0
    lowest, top = c.trailing_zeros(live), live.bit_length() if data.signed else data.width
    doubled = isinstance(amount.op, c.Slice) and amount.op.low < 0
    for level in range(doubled, amount.width):
        top = min(top + (1 << level), live.bit_length())
        muxes += top - max(lowest - (1 << amount.width) + (2 << level), 0)
    return max(round(muxes * _LUTS_PER_SHIFTER_MUX), live.bit_count())


def _table(cell: c.Cell, op: g.Table, live: int) -> Usage:
    address = cell.args[0].width
    columns = [tuple(value >> bit & 1 for value in op.values) for bit in range(cell.width) if live >> bit & 1]
    varying = [column for column in columns if len(set(column)) > 1]
    if not any(cell.leads):
        return Usage(lut=len(set(varying)) << max(address - _LUT_INPUTS, 0))
    small = ceil((len(varying) << address) / _BLOCK_RAM_BITS)
    return Usage(ff=len(varying), bram=small if small % 2 else small // 2)  # two small blocks make a large one


def logic(cell: c.Cell, live: int, registered: bool) -> Usage:
    """`live` has a bit set for each bit of the result that is used. `registered`: only a register reads it."""
    match cell.op:
        case c.Add():
            return Usage(lut=_adder(cell, cell.op, live))
        case c.Mac():
            return Usage(dsp=1)
        case c.Mux() if any(arg.constant for arg in cell.args):
            # A register's reset pin does the gating. An adder's LUTs can gate one of its two operands.
            return Usage(lut=0 if registered else live.bit_count() // 2)
        case c.Mux():
            return Usage(lut=live.bit_count())
        case g.Saturate():
            return Usage(lut=_saturation(cell, cell.op, live, registered))
        case g.ShiftLeft():
            return Usage(lut=_shifter(cell, live))
        case g.BitLength():
            return Usage(lut=round((cell.high - cell.low) * _LUTS_PER_LENGTH_BIT))
        case g.Table():
            return _table(cell, cell.op, live)
    return Usage()
