"""Follows single bits through a pipeline, since synthesis shares and removes registers bit by bit."""

from collections import defaultdict

from dpdgen.backends.verilog import cells as c
from dpdgen.backends.verilog.pipeline import Kind, Pipeline, Signal
from dpdgen.models import graph as g

type Wire = tuple[c.Cell, int]  # a bit, at the cell whose logic makes it


def driver(cell: c.Cell, bit: int) -> Wire | int:
    """The wire behind a bit of a cell, or the bit's value if that is constant."""
    if bit < 0 or (bit >= cell.width and not cell.signed):
        return 0
    bit = min(bit, cell.width - 1)
    match cell.op:
        case g.Constant(value):
            return value >> bit & 1
        case c.Slice(low):
            return driver(cell.args[0], bit + low)
        case c.Join(bits):
            return driver(cell.args[1], bit) if bit < bits else driver(cell.args[0], bit - bits)
        case c.Add(shifts) if bit < shifts[1]:
            return driver(cell.args[0], bit - shifts[0])
        case c.Add(shifts, subtract=False) if bit < shifts[0]:
            return driver(cell.args[1], bit - shifts[1])
    return cell, bit


def _needed(cell: c.Cell, live: int, position: int) -> list[int]:
    """The bits of a cell's argument that its `live` bits depend on."""
    match cell.op:
        case c.Add(shifts):
            passing = shifts[1] if cell.op.subtract else max(shifts)
            return list(range(passing - shifts[position], live.bit_length() - shifts[position]))
        case c.Mux(bit) if position == 0:
            return [bit]
        case c.Mux() | g.Delay():
            return [bit for bit in range(cell.width) if live >> bit & 1]
    return list(range(cell.args[position].width))


class Reads:
    """The bits that reach an output: as a mask for each cell, and for each the cycles that it is read in."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.signals = [signal for signal in pipeline.signals if signal.kind is not Kind.COPY]
        self.made_at = {signal.cell: signal.time - (signal.kind is Kind.REGISTER) for signal in self.signals}
        self.live: dict[c.Cell, int] = defaultdict(int)
        self.stage_at: dict[Wire, dict[int, str]] = defaultdict(dict)
        for result in pipeline.results:
            self._read(result, list(range(result.width)), result)
        for signal in reversed(self.signals):
            for position, arg in enumerate(signal.args):
                if isinstance(arg, Signal) and self.live[signal.cell]:
                    self._read(arg, _needed(signal.cell, self.live[signal.cell], position), signal)

    def _read(self, arg: Signal, bits: list[int], reader: Signal) -> None:
        # A DSP block takes in one more register before each of its ports.
        time = arg.time - isinstance(reader.cell.op, c.Mac)
        for wire in (driver(arg.cell, bit) for bit in bits):
            if isinstance(wire, int):
                continue
            cell, bit = wire
            self.live[cell] |= 1 << bit
            self.stage_at[wire][time] = reader.stage
            if cell.claims_register and arg.time > self.made_at[cell]:
                self.stage_at[wire][self.made_at[cell] + 1] = cell.label.stage
