"""C99 from the graph. Each stage is a few loops over a block of samples, which compilers vectorise."""

from dataclasses import dataclass, field
from itertools import groupby

from dpdgen.assets import render
from dpdgen.backends.signals import Listing, Signal
from dpdgen.backends.table_pairs import with_paired_tables
from dpdgen.models import graph as g

BLOCK = 128  # samples; the buffers of a typical model then stay in the first-level cache
_FREE = (g.Constant, g.Parameter)  # named wherever they are needed


def _type_bits(width: int) -> int:
    # No 8-bit type: it would double the samples in a vector, and the wider signals would spill.
    return next(bits for bits in (16, 32, 64) if width <= bits)


def storage_bits(signal: Signal) -> int:
    return _type_bits(signal.node.width + (not signal.node.signed))


def work_bits(signal: Signal) -> int:
    """The width of the arithmetic, which holds every intermediate value. C computes in no less than int."""
    magnitudes = [max(-s.node.low, s.node.high) for s in (signal, *signal.args)]
    match signal.node.op:
        case g.Dot(weights, bias):
            reach = abs(bias) + sum(abs(w) * max(m, 1) for w, m in zip(weights, magnitudes[1:], strict=True))
        case g.ShiftRight(bits) as shift:
            reach = max(magnitudes[1] + shift.offset, 1 << bits)
        case g.ShiftLeft():
            reach = 1 << signal.args[1].node.high
        case g.Saturate(low, high):
            reach = max(-low, high)
        case g.Follow():
            reach = signal.node.high - signal.node.low
        case _:
            reach = 0
    wide = reach >= 1 << 31 or any(storage_bits(s) == 64 for s in (signal, *signal.args))
    return 64 if wide else 32


@dataclass
class Loop:
    """One pass over the block: `loads` come from earlier loops, `stores` are needed by later ones."""

    computed: list[Signal]
    loads: list[Signal] = field(default_factory=list)
    stores: list[Signal] = field(default_factory=list)


def _loops(signals: list[Signal]) -> list[Loop]:
    """A stage's signals in as few loops as vectorise.

    A delayed signal is complete before it is read. Look-ups have the odd levels to themselves, because a
    compiler that cannot vectorise one gives up on its whole loop.
    """
    level: dict[Signal, int] = {}
    for signal in signals:
        after = [level[arg.source] + (arg.age > 0) for arg in signal.args if arg.source in level]
        earliest = max(after, default=0)
        level[signal] = earliest + (earliest % 2 != isinstance(signal.node.op, g.Table))
    return [Loop([s for s in signals if level[s] == rank]) for rank in sorted(set(level.values()))]


def emit_c(graph: g.Graph, name: str = "dpd", notes: tuple[str, ...] = ()) -> dict[str, str]:
    """The source and its header by file name. `notes` are lines for the comment at their top."""
    listing = Listing(with_paired_tables(graph))
    computed = [
        signal
        for signal in listing.signals[2:]
        if not signal.age and (signal in listing.history or not isinstance(signal.node.op, _FREE))
    ]
    by_stage = groupby(computed, lambda signal: signal.node.stage)
    stages = [(stage, _loops(list(signals))) for stage, signals in by_stage]
    loops = [loop for _, stage_loops in stages for loop in stage_loops]
    for loop in loops:
        needed = dict.fromkeys(arg for signal in loop.computed for arg in signal.args)
        inside = set(loop.computed)
        loop.loads = [signal for signal in needed if signal not in inside]
    results = list(dict.fromkeys([*listing.outputs, *([listing.limited] if listing.limited else [])]))
    read = [*results, *(signal for loop in loops for signal in loop.loads)]
    buffered = {*listing.signals[:2], *listing.followers, *(s.source for s in read if not isinstance(s.node.op, _FREE))}
    for loop in loops:
        loop.stores = [signal for signal in loop.computed if signal in buffered]
    values = {
        "name": name,
        "notes": notes,
        "listing": listing,
        "design_id": graph.design_id,
        "block": BLOCK,
        "stages": stages,
        "results": results,
        "buffers": [signal for signal in listing.signals if signal in buffered],
        "offset": lambda signal: listing.history.get(signal.source, 0) - signal.age,
        "bit_length_widths": sorted({work_bits(s) for s in computed if isinstance(s.node.op, g.BitLength)}),
        "follow_widths": sorted(set(map(work_bits, listing.followers))),
        "span": g.FOLLOW_SPAN,
        "storage_bits": storage_bits,
        "work_bits": work_bits,
        "is_narrow": lambda signal: storage_bits(signal) < 64,
        # Compilers vectorise look-ups in tables of 32 bits or more only.
        "table_bits": lambda table: max(_type_bits(table.width), 32),
    }
    return {f"{name}.{suffix}": render(f"c/model.{suffix}.j2", **values) for suffix in ("c", "h")}
