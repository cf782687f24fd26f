"""One module a stage, for one lane, as the stage template reads it."""

from dataclasses import dataclass, field
from typing import Any

from dpdgen.backends.verilog import cells as c
from dpdgen.backends.verilog.bits import Bits, Reader, literal, part
from dpdgen.backends.verilog.pipeline import Kind, Names, Pipeline, Signal
from dpdgen.models import graph as g


@dataclass(frozen=True)
class Statement:
    """What drives a signal. `form` names the template macro that writes it from `parts`."""

    signal: Signal
    form: str
    parts: dict[str, Any]


@dataclass(frozen=True)
class Rom:
    """A table's module. Its entries fill the whole width of the index, which stays within `reach`."""

    module: str
    entries: list[Bits]
    reach: c.Range
    index_width: int
    width: int
    block_ram: bool


@dataclass
class Stage:
    name: str
    module: str
    instance: str
    inputs: list[Signal] = field(default_factory=list)
    outputs: list[Signal] = field(default_factory=list)
    statements: list[Statement] = field(default_factory=list)
    unused: Bits = field(default_factory=list)


def _bound(reader: Reader, source: Signal | int, cell: c.Cell, threshold: int) -> dict[str, Any]:
    """The test `source < threshold`, on only the bits that decide it."""
    low = c.trailing_zeros(threshold) if threshold else cell.width - 1
    width = cell.width - low
    return {
        "bits": reader.bits(source, width, low),
        "threshold": literal(width, threshold >> low) if threshold else None,
        "signed": cell.signed,
    }


def _leading_one(reader: Reader, source: Signal | int, low: int, high: int, width: int) -> dict[str, Any]:
    """A binary search for a bit length that is known to lie from `low` to `high`."""
    if low == high:
        return {"length": literal(width, low)}
    middle = (low + high) // 2
    return {
        "bits": reader.bits(source, high - middle, middle),
        "longer": _leading_one(reader, source, middle + 1, high, width),
        "shorter": _leading_one(reader, source, low, middle, width),
    }


class _Writer:
    def __init__(self, design: str, names: Names) -> None:
        self.design, self.names = design, names
        self.modules = Names(f"{design}_{part}" for part in ("datapath", "stream", "registers", "mac", "follow"))
        self.roms: dict[object, Rom] = {}

    def statement(self, signal: Signal, reader: Reader) -> Statement:
        form, parts = self._copy(signal, reader) if signal.kind is Kind.COPY else self._logic(signal, reader)
        return Statement(signal, form, parts)

    def _copy(self, signal: Signal, reader: Reader) -> tuple[str, dict[str, Any]]:
        (source,) = signal.inputs
        parts: dict[str, Any] = {"bits": reader.bits(source, signal.width)}
        between = (signal.time - source.time - 1) * signal.width
        if not between:
            return "bits", parts
        name = self.names.new(f"{signal.name}_pipe")
        return "pipe", parts | {"name": name, "pipe": part(name, 0, 0, between)}

    def _logic(self, signal: Signal, reader: Reader) -> tuple[str, dict[str, Any]]:
        cell, args, width, bits = signal.cell, signal.args, signal.width, reader.bits
        match cell.op:
            case c.Slice(low):
                return "bits", {"bits": bits(args[0], width, low)}
            case c.Join(below):
                return "bits", {"bits": bits(args[0], width - below) + bits(args[1], min(below, width))}
            case c.Add(shifts, subtract):
                a, b = (bits(arg, width, -shift) for arg, shift in zip(args, shifts, strict=True))
                return "add", {"a": a, "b": b, "subtract": subtract}
            case c.Mux(bit):
                return "mux", {
                    "flag": bits(args[0], 1, bit),
                    "a": bits(args[1], width),
                    "b": bits(args[2], width),
                }
            case g.ShiftLeft():
                return "shift_left", {"a": bits(args[0], width), "by": bits(args[1], cell.args[1].width)}
            case g.BitLength():
                return "bit_length", _leading_one(reader, args[0], cell.low, cell.high, width)
            case g.Saturate(low, high):
                source = cell.args[0]
                return "saturate", {
                    "under": _bound(reader, args[0], source, low) if source.low < low else None,
                    "within": _bound(reader, args[0], source, high + 1) if source.high > high else None,
                    "low": literal(width, low),
                    "high": literal(width, high),
                    "bits": bits(args[0], width),
                }
            case c.Mac():
                a_width, b_width = cell.args[0].signed_width, cell.args[1].signed_width
                return "mac", {
                    "instance": self.names.new(f"{signal.name}_dsp"),
                    "a_width": a_width,
                    "b_width": b_width,
                    "a": bits(args[0], a_width),
                    "b": bits(args[1], b_width),
                    "c": bits(args[2], width),
                }
            case g.Table(values):
                rom = self._rom(signal, values)
                instance = self.names.new(f"{signal.name}_rom")
                return "table", {"rom": rom, "instance": instance, "index": bits(args[0], rom.index_width)}
        raise AssertionError(cell.op)

    def _rom(self, signal: Signal, values: tuple[int, ...]) -> Rom:
        index = signal.cell.args[0]
        index_width, width, reach = index.width, signal.width, (index.low, index.high)
        key = (values, reach, width)
        if key not in self.roms:
            padded = [*values, *values[-1:] * ((1 << index_width) - len(values))]
            module = self.modules.new(f"{self.design}_{signal.name}_table")
            entries = [literal(width, value) for value in padded]
            self.roms[key] = Rom(module, entries, reach, index_width, width, any(signal.cell.leads))
        return self.roms[key]


def build_stages(pipeline: Pipeline, design: str) -> tuple[list[Stage], list[Rom]]:
    """The stages that hold any logic, in order, and the tables that they use."""
    writer, stages = _Writer(design, pipeline.names), []
    inner = [signal for signal in pipeline.signals if signal.kind is not Kind.SOURCE]
    exported = {*pipeline.results, *pipeline.remembered}
    exported |= {arg for signal in inner for arg in signal.inputs if arg.stage != signal.stage}
    for name in pipeline.stages:
        own = sorted((signal for signal in inner if signal.stage == name), key=lambda signal: signal.time)
        if not own:
            continue
        reader, members = Reader(), set(own)
        stage = Stage(name, writer.modules.new(f"{design}_{name}"), pipeline.names.new(f"{name}_stage"))
        stage.inputs = list({arg: None for signal in own for arg in signal.inputs if arg not in members})
        stage.outputs = [signal for signal in own if signal in exported]
        stage.statements = [writer.statement(signal, reader) for signal in own]
        stage.unused = reader.unread([*stage.inputs, *(signal for signal in own if signal not in exported)])
        stages.append(stage)
    return stages, list(writer.roms.values())
