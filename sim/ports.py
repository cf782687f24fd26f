"""Drives the ports of bench.v: reset, streams from files or beat by beat, and the registers."""

import json
import logging
import os
import re
import shutil
from collections.abc import Awaitable, Sequence
from pathlib import Path
from typing import Any

from cocotb import start_soon
from cocotb.clock import Clock
from cocotb.triggers import RisingEdge, SimTimeoutError, Timer, with_timeout
from cocotbext.axi import AxiLiteBus, AxiLiteMaster, AxiResp, AxiStreamBus, AxiStreamSink, AxiStreamSource

DESIGN = json.loads(Path(os.environ["DESIGN_DESCRIPTION"]).read_text())
LANES, LATENCY, REGISTERS = DESIGN["lanes"], DESIGN["latency_cycles"], DESIGN["registers"]
PERIOD_NS = 10
PATIENCE = 2 * (LATENCY + DESIGN["flush_beats"]) + 200  # cycles that any one thing may take


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise AssertionError(complaint)


async def in_time[Result](job: Awaitable[Result], cycles: int, what: str) -> Result:
    async def run() -> Result:
        return await job

    try:
        return await with_timeout(run(), (cycles + PATIENCE) * PERIOD_NS, "ns")
    except SimTimeoutError:
        raise AssertionError(f"the design hung before {what}") from None


class Ports:
    def __init__(self, bench: Any) -> None:
        self.bench = bench
        logging.getLogger(f"cocotb.{bench._name}").setLevel(logging.WARNING)
        bench.aresetn.value = 0
        bench.playing.value = 0
        Clock(bench.aclk, PERIOD_NS, "ns", impl="gpi").start(start_high=False)

    async def cycles(self, count: int) -> None:
        """Wait for `count` rising edges, waking Python only for the last."""
        await RisingEdge(self.bench.aclk)
        if count > 1:
            await Timer((count - 1) * PERIOD_NS - 1, "ns")
            await RisingEdge(self.bench.aclk)

    async def reset(self) -> None:
        """The shortest reset: one cycle."""
        await self.cycles(1)
        self.bench.aresetn.value = 0
        await self.cycles(1)
        self.bench.aresetn.value = 1
        await self.cycles(1)

    def streams(self) -> tuple[Any, Any]:
        """cocotbext-axi's source and sink, with a whole beat as one word."""
        bench = self.bench
        options = {"reset": bench.aresetn, "reset_active_level": False, "byte_lanes": 1}
        source = AxiStreamSource(AxiStreamBus.from_prefix(bench, "s_axis"), bench.aclk, **options)
        return source, AxiStreamSink(AxiStreamBus.from_prefix(bench, "m_axis"), bench.aclk, **options)

    async def play(self, path: Path, samples: int, bus: Registers | None = None, loads: Sequence[Any] = ()) -> str:
        """Stream a file from reset, with the sink always ready. Returns the output, one sample a line."""
        bench, beats = self.bench, -(-samples // LANES)
        shutil.copyfile(path, "input.hex")
        bench.allowed.value = 0
        await self.reset()
        bench.playing.value = 1
        await self.cycles(DESIGN["flush_beats"] + 2)
        swaps = [min(load["sample"] // LANES, beats) for load in loads]
        for load, beat, following in zip(loads, swaps, [*swaps[1:], beats + 1], strict=False):
            assert bus, "only a reloadable design can load an image"
            await self._swap(bus, load["image"], beat, max(following - 1, beat))
        bench.allowed.value = beats
        await self.cycles(beats - int(bench.sent.value) + LATENCY + 16)
        bench.playing.value = 0
        await self.cycles(2)

        received, text = int(bench.received.value), Path("output.hex").read_text()
        require(received == beats, f"{beats} beats went in, and {received} came out in the time allowed")
        if undefined := re.search("[xzXZ]", text):
            raise AssertionError(f"output sample {text.count(chr(10), 0, undefined.start())} is undefined")
        return text[: samples * len("01234567\n")]

    async def _swap(self, bus: Registers, image: Sequence[int], beat: int, then_allowed: int) -> None:
        """Stage an image while the stream runs, and swap so that `beat` follows an old beat back to back."""
        bench = self.bench
        await self.cycles(1)
        bench.allowed.value = max(beat - 1, int(bench.allowed.value))
        for coefficient, value in zip(REGISTERS["coefficients"], image, strict=True):
            require(await bus.write(coefficient["staged"], value), f"{coefficient['name']} refused {value}")
        await self.cycles(max(beat - int(bench.sent.value), 0) + 4)

        async def release() -> None:
            await RisingEdge(bench.s_axil_wready)
            await self.cycles(1)
            # A beat allowed now is accepted two cycles after the write. The new bank starts at three.
            bench.allowed.value = beat
            await self.cycles(1)
            bench.allowed.value = then_allowed

        start_soon(release())
        require(await bus.write(REGISTERS["control"]["swap"], REGISTERS["design_id"]), "the swap was refused")
        require(await bus.bank("active") == list(image), "the active bank does not read back as loaded")


class Registers:
    """cocotbext-axi's AXI4-Lite master."""

    def __init__(self, bench: Any) -> None:
        bus = AxiLiteBus.from_prefix(bench, "s_axil")
        self._master = AxiLiteMaster(bus, bench.aclk, bench.aresetn, reset_active_level=False)

    async def write(self, address: int, value: int, size: int = 4) -> bool:
        """Whether the design took the word, or its first `size` bytes."""
        data = (value % (1 << 32)).to_bytes(4, "little")[:size]
        answer = await in_time(self._master.write(address, data), 0, f"answering a write to {address:#x}")
        return bool(answer.resp == AxiResp.OKAY)

    async def read(self, address: int, signed: bool = False) -> int | None:
        """The word, or None if the design refused."""
        answer = await in_time(self._master.read(address, 4), 0, f"answering a read of {address:#x}")
        return int.from_bytes(answer.data, "little", signed=signed) if answer.resp == AxiResp.OKAY else None

    async def bank(self, bank: str) -> list[int | None]:
        return [await self.read(coefficient[bank], signed=True) for coefficient in REGISTERS["coefficients"]]
