"""An instant estimate of what a design takes in a Xilinx 7-series device, calibrated against Yosys."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from math import ceil

from dpdgen.backends.verilog import cells as c
from dpdgen.backends.verilog.emit import Rtl
from dpdgen.backends.verilog.pipeline import Kind, Line, Pipeline
from dpdgen.backends.verilog.registers import RegisterMap
from dpdgen.models import graph as g
from dpdgen.resources.logic import logic
from dpdgen.resources.usage import Usage
from dpdgen.resources.wires import Reads

_SHORTEST_SHIFT_LUT, _LONGEST_SHIFT_LUT = 3, 32  # stages that synthesis turns into one shift-register LUT
# Fitted to Yosys on whole designs around random networks.
_LUTS_PER_READ_BIT, _LUTS_FOR_THE_BUS, _LUTS_FOR_THE_COUNT = 1.03, 90, 130


@dataclass(frozen=True)
class Estimate(Usage):
    """The whole design. `by_stage` adds up to it, with the ports' logic as "stream" and "registers"."""

    by_stage: dict[str, Usage] = field(default_factory=dict)


def _chain(length: int) -> Usage:
    """One bit through `length` registers that nothing else reads."""
    if length < _SHORTEST_SHIFT_LUT:
        return Usage(ff=length)
    full, rest = divmod(length, _LONGEST_SHIFT_LUT)
    return Usage(lut=full + (rest > 1), ff=int(rest == 1))


def _tapped_chain(taps: Iterable[int]) -> Usage:
    """One bit through registers that are read at these depths."""
    return sum((_chain(later - earlier) for earlier, later in pairwise(sorted({0, *taps}))), Usage())


def _history(line: Line, lanes: int, live: Mapping[c.Cell, int]) -> Usage:
    """Each lane's first register is a flip-flop, since the flush resets it."""
    total = Usage(lut=1)
    for bit in range(line.source.width):
        depths: dict[int, set[int]] = defaultdict(lambda: {1})
        for age in (age for tap, age in line.taps if live[tap.cell] >> bit & 1):
            for back in range(max(age - lanes, 0), age):
                depths[back % lanes].add(back // lanes + 1)
        total = sum(map(_tapped_chain, depths.values()), total)
    return total


def _follower(width: int, op: g.Follow, lanes: int) -> Usage:
    """One lane's two adders and a choice, its distance and two flags, and its history with flip-flops at both ends."""
    beats, step = g.FOLLOW_SPAN // lanes, max(width - op.rise, 1)
    return Usage(lut=3 * width, ff=step + 3) + _tapped_chain((1, beats - 2, beats - 1, beats)) * width


def _registers_after(cell: c.Cell, reads: Reads) -> Iterator[tuple[str, Usage]]:
    """What carries a cell's bits to their readers, charged to the stages that wait for them."""
    for bit in range(cell.width):
        time = reads.made_at[cell]
        for later, stage in sorted(reads.stage_at[cell, bit].items()):
            if later > time:
                yield stage, _chain(later - time)
                time = later


def _datapath(pipeline: Pipeline, lanes: int) -> Iterator[tuple[str, Usage]]:
    reads, in_every_lane = Reads(pipeline), set[c.Cell]()
    for signal in reads.signals:
        cell = signal.cell
        # What depends on coefficients alone is the same in every lane, and synthesis keeps it once.
        if isinstance(cell.op, g.Input | g.WITH_MEMORY) or in_every_lane.intersection(cell.args):
            in_every_lane.add(cell)
        if reads.live[cell]:
            own = logic(cell, reads.live[cell], signal.kind is Kind.REGISTER)
            if isinstance(cell.op, g.Follow):
                own += _follower(cell.width, cell.op, lanes)
            for stage, usage in ((signal.stage, own), *_registers_after(cell, reads)):
                yield stage, usage * (lanes if cell in in_every_lane else 1)
    for line in pipeline.lines:
        yield line.taps[0][0].stage, _history(line, lanes, reads.live)


def _stream(rtl: Rtl) -> Usage:
    stream, depth = rtl.stream, rtl.pipeline.depth
    word, counter = stream.data_bits + stream.side_bits, stream.queue_bits
    # Four LUTs store 32 x 6 or 64 x 3 bits. Deeper queues add a multiplexer.
    banks = 1 << max(counter - 6, 0)
    queue = 4 * ceil(word / 6) if counter <= 5 else 4 * ceil(word / 3) * banks + word * ceil((banks - 1) / 3)
    flush = stream.flush_beats.bit_length()
    own = Usage(lut=queue + 3 * counter + 2 * flush + 8, ff=stream.data_bits + word + depth + 3 * counter + flush + 4)
    flags = _tapped_chain(signal.time + 1 for signal in rtl.pipeline.remembered) * 2
    return own + flags + _chain(depth + 1) * stream.side_bits


def _registers(registers: RegisterMap, counts_limited: bool) -> Usage:
    """A group's read multiplexer is as wide as its widest register, since signs are extended."""
    widths = [(max(register.node.width for register in group), len(group)) for group in registers.read_groups]
    bits, found = registers.bus_width, sum(width + 1 for width, _ in widths)
    lut = _LUTS_PER_READ_BIT * sum(width * count for width, count in widths)
    lut += _LUTS_FOR_THE_BUS + _LUTS_FOR_THE_COUNT * counts_limited
    swap = _tapped_chain(register.time + 1 for register in registers.registers)
    return Usage(lut=round(lut), ff=2 * bits + found + 2 * registers.address_bits + 160) + swap


def estimate(rtl: Rtl) -> Estimate:
    by_stage = {stage: Usage() for stage in rtl.pipeline.stages}
    parts = [*_datapath(rtl.pipeline, rtl.hardware.lanes), ("stream", _stream(rtl))]
    if rtl.registers:
        parts.append(("registers", _registers(rtl.registers, rtl.pipeline.counts_limited)))
    for stage, usage in parts:
        by_stage[stage] = by_stage.get(stage, Usage()) + usage
    total = sum(by_stage.values(), Usage())
    used = {stage: usage for stage, usage in by_stage.items() if usage != Usage()}
    return Estimate(total.lut, total.ff, total.dsp, total.bram, used)
