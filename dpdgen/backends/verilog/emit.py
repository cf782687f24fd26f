"""A graph as a folder of pipelined Verilog, with its test bench, constraints and register map."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dpdgen.assets import TEST_BENCHES, render
from dpdgen.backends.hardware import Hardware
from dpdgen.backends.verilog.cells import Mac
from dpdgen.backends.verilog.datapath import lay_out
from dpdgen.backends.verilog.mapping import map_graph
from dpdgen.backends.verilog.pipeline import Kind, Pipeline, build_pipeline
from dpdgen.backends.verilog.registers import CONTROL, RegisterMap, map_registers
from dpdgen.backends.verilog.schedule import schedule
from dpdgen.backends.verilog.stages import Stage, build_stages
from dpdgen.models import graph as g

_STREAM_CYCLES = 3  # the input register, the queue and the output register
_BENCH_FILES = ("bench.v", "run.py", "ports.py", "test_design.py")


@dataclass(frozen=True)
class Stream:
    """The sizes of the AXI4-Stream control around a datapath."""

    latency: int
    flush_beats: int
    data_bits: int
    side_bits: int

    @property
    def queue_bits(self) -> int:
        """The queue holds all that is in flight when the sink stops, so the datapath never has to."""
        return (self.latency + 1).bit_length()


@dataclass(frozen=True)
class Rtl:
    """`files` has paths relative to the design folder. The rest describes what is in them."""

    files: dict[str, str]
    hardware: Hardware
    pipeline: Pipeline
    stream: Stream
    registers: RegisterMap | None

    @property
    def latency_cycles(self) -> int:
        """From the handshake of an input beat to that of its output beat, with the sink ready."""
        return self.stream.latency


def _as_comment(line: str) -> str:
    """Without anything that could end or continue a comment line in Verilog, Tcl or C."""
    return re.sub(r"[^ -~]|[\\`?]", "_", line)


def _datapath_values(pipeline: Pipeline, stages: Sequence[Stage], lanes: int) -> dict[str, Any]:
    read = pipeline.remembered | {signal for stage in stages for signal in stage.inputs}
    inputs = [s for s in pipeline.signals if s.kind is Kind.SOURCE and isinstance(s.cell.op, g.Input)]
    taps = [tap for line in pipeline.lines for tap, _ in line.taps]
    buses = [*inputs, *taps, *pipeline.followers, *(signal for stage in stages for signal in stage.outputs)]
    return {
        "stages": stages,
        "inputs": inputs,
        "unread_inputs": [signal for signal in inputs if signal not in read],
        "buses": sorted(buses, key=lambda signal: signal.time),
        "histories": [lay_out(line, lanes) for line in pipeline.lines],
        "followers": [(signal, pipeline.names.new(f"{signal.name}_loop")) for signal in pipeline.followers],
        "last_shift": max((signal.time for signal in pipeline.remembered), default=0),
    }


def _bench_description(hardware: Hardware, stream: Stream, registers: RegisterMap | None) -> str:
    description: dict[str, Any] = {
        "name": hardware.name,
        "lanes": hardware.lanes,
        "tlast": hardware.tlast,
        "tuser_bits": hardware.tuser_bits,
        "clear_history": hardware.clear_history,
        "latency_cycles": stream.latency,
        "flush_beats": stream.flush_beats,
        "queue_beats": 1 << stream.queue_bits,
        "registers": None,
    }
    if registers:
        description["registers"] = {
            "address_bits": registers.address_bits,
            "design_id": registers.design_id,
            "control": CONTROL,
            "coefficients": [
                {"name": r.node.name, "staged": r.staged, "active": r.active}
                | {"low": r.node.low, "high": r.node.high, "value": r.value}
                for r in registers.registers
            ],
        }
    return json.dumps(description, indent=1) + "\n"


def emit_verilog(graph: g.Graph, hardware: Hardware, header: Sequence[str] = ()) -> Rtl:
    """`header` is comment lines for the top of each file, and may hold any text."""
    name = hardware.name
    cells = map_graph(graph, hardware)
    pipeline = build_pipeline(cells, schedule(cells, hardware.clock_mhz))
    registers = map_registers(graph, pipeline) if hardware.reloadable else None
    stages, roms = build_stages(pipeline, name)
    stream = Stream(
        latency=pipeline.depth + _STREAM_CYCLES,
        flush_beats=pipeline.flush_beats(hardware.lanes),
        data_bits=32 * hardware.lanes,
        side_bits=hardware.tlast + hardware.tuser_bits,
    )
    shared = {
        "name": name,
        "hardware": hardware,
        "header": [_as_comment(line) for line in header],
        "pipeline": pipeline,
        "stream": stream,
        "registers": registers,
        "control": CONTROL,
        "counts_limited": pipeline.counts_limited,
        "span": g.FOLLOW_SPAN,
        "period_ns": 1000 / hardware.clock_mhz,
    }
    jobs: dict[str, tuple[str, dict[str, Any]]] = {
        f"rtl/{name}.v": ("verilog/top.v", {}),
        f"rtl/{name}_stream.v": ("verilog/stream.v", {}),
        f"rtl/{name}_datapath.v": ("verilog/datapath.v", _datapath_values(pipeline, stages, hardware.lanes)),
        f"vivado/{name}.xdc": ("vivado/clock.xdc", {}),
        "vivado/build.tcl": ("vivado/build.tcl", {}),
    }
    jobs |= {f"rtl/{stage.module}.v": ("verilog/stage.v", {"stage": stage}) for stage in stages}
    jobs |= {f"rtl/{rom.module}.v": ("verilog/table.v", {"rom": rom}) for rom in roms}
    if any(isinstance(cell.op, Mac) for cell in cells):
        jobs[f"rtl/{name}_mac.v"] = ("verilog/mac.v", {})
    if pipeline.followers:
        jobs[f"rtl/{name}_follow.v"] = ("verilog/follow.v", {})
    if registers:
        jobs[f"rtl/{name}_registers.v"] = ("verilog/registers.v", {})
        jobs[f"registers/{name}_registers.h"] = ("verilog/registers.h", {})
        jobs[f"registers/{name}_registers.md"] = ("verilog/registers.md", {})

    files = {path: render(f"{template}.j2", **shared, **values) for path, (template, values) in jobs.items()}
    files |= {f"sim/{file}": (TEST_BENCHES / file).read_text() for file in _BENCH_FILES}
    files["sim/design.json"] = _bench_description(hardware, stream, registers)
    return Rtl(files, hardware, pipeline, stream, registers)
