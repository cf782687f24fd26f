"""Gives each cell a clock cycle, so that the logic meets the clock with the fewest register bits."""

from collections.abc import Iterator, Sequence
from math import ceil, log

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import coo_array

from dpdgen.backends.verilog.cells import Add, Cell, Join, Mac, Mux, Output, Slice
from dpdgen.models import graph as g

# Nanoseconds in a slow Artix-7, each with a typical route.
_REGISTER, _LUT, _CARRY_CHAIN, _CARRY_BIT = 0.6, 0.9, 1.35, 0.03
_INTO_BLOCK, _INTO_DSP_ADDER, _OUT_OF_BLOCK = 1.0, 2.2, 0.7
_BITS_PER_CYCLE = 8  # what a cycle of latency is worth: the control that follows each sample


def _adder_ns(width: int) -> float:
    return _CARRY_CHAIN + _CARRY_BIT * width


def delay_ns(cell: Cell) -> float:
    """From a cell's arguments, or from its own last register, to its result."""
    if any(cell.leads):
        return _OUT_OF_BLOCK
    match cell.op:
        case Add():
            return _adder_ns(cell.width)
        case g.Saturate(low, high) if low == 0 and cell.args[0].high <= high:
            return _LUT
        case g.Saturate():
            return _LUT + _CARRY_CHAIN
        case g.ShiftLeft():
            return _LUT * ceil(cell.args[1].width / 2)
        case g.BitLength():
            return _LUT * max(1, ceil(log(cell.args[0].width, 3.5)))
        case g.Table():
            return _LUT * (1.5 if cell.args[0].width <= 6 else 2)
        case Mux() | g.Delay() | Output():
            return _LUT
        case g.Input() | g.Parameter() | Slice() | Join():
            return 0.0
    raise AssertionError(cell.op)


def operands(cell: Cell) -> Iterator[tuple[Cell, int]]:
    """The arguments that are signals, each with the cycles by which it must come before the result."""
    return ((arg, lead) for arg, lead in zip(cell.args, cell.leads, strict=True) if not arg.constant)


def _gaps(cells: Sequence[Cell], budget_ns: float) -> Iterator[tuple[Cell, Cell, int]]:
    """(earlier, later, the least cycles between them): data comes first, and no path outlasts a cycle."""
    paths: dict[Cell, dict[Cell, float]] = {}
    for cell in cells:
        own = delay_ns(cell)
        into_cell = _adder_ns(cell.width) if isinstance(cell.op, g.Follow) else _INTO_BLOCK
        paths[cell] = {cell: own}
        for arg, lead in operands(cell):
            yield arg, cell, lead
            into_adder = isinstance(cell.op, Mac) and lead == 1
            extra = _INTO_DSP_ADDER if into_adder else into_cell if lead else own
            for origin, so_far in paths[arg].items():
                if into_adder and any(origin.leads):
                    continue  # block to block has a path of its own, at any clock that the blocks reach
                too_slow = so_far and extra and so_far + extra > budget_ns
                if too_slow or (lead and origin.claims_register):
                    yield origin, cell, lead + 1
                elif not lead:
                    paths[cell][origin] = max(paths[cell].get(origin, 0.0), so_far + extra)


def schedule(cells: Sequence[Cell], clock_mhz: float) -> dict[Cell, int]:
    """The cycle in which each cell's result appears, counted from the input register.

    Every constraint bounds a difference of two times, so the linear programme's optimum is whole.
    Its unknowns are each cell's time, then the time of each cell's last use.
    """
    size, number = len(cells), {cell: index for index, cell in enumerate(cells)}
    gaps = [(number[a], number[b], gap) for a, b, gap in _gaps(cells, 1000 / clock_mhz - _REGISTER)]
    gaps += [(index, size + index, 0) for index in range(size)]
    gaps += [(number[cell], size + number[arg], -lead) for cell in cells for arg, lead in operands(cell)]
    earlier, later, least = np.array(gaps).T
    rows = np.arange(len(gaps))
    differences = coo_array(
        (np.repeat([1, -1], len(gaps)), (np.tile(rows, 2), np.concatenate([earlier, later]))),
        shape=(len(gaps), 2 * size),
    )
    widths = np.array([cell.width for cell in cells])
    cost = np.concatenate([-widths, widths])
    cost[size - 1] += _BITS_PER_CYCLE
    bounds = [(0, 0 if isinstance(cell.op, g.Input) else None) for cell in cells] + [(0, None)] * size
    solution = linprog(cost, A_ub=differences, b_ub=-least, bounds=bounds, method="highs-ds")
    return {cell: round(time) for cell, time in zip(cells, solution.x, strict=False)}
