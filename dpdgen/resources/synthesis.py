"""Synthesising a design folder with Yosys, and placing and routing it for ECP5 with nextpnr."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from dpdgen.assets import render
from dpdgen.backends.hardware import Hardware
from dpdgen.backends.manifest import read_manifest
from dpdgen.errors import CheckError, InputError
from dpdgen.progress import step
from dpdgen.resources.usage import Usage
from dpdgen.tools import require, run_tool, work_folder

type Family = Literal["xc7", "xcup", "ecp5"]
FAMILIES: tuple[Family, ...] = ("xc7", "xcup", "ecp5")
_ECP5_PINS, _FEWEST_LITE_PINS = 365, 104

# What each kind of cell takes. A memory cell takes several LUTs.
_XILINX_CELLS = {
    r"LUT\d|INV|SRL.*|RAM(32|64)X1S": Usage(lut=1),
    r"RAM(32|64)X1D|RAM128X1S": Usage(lut=2),
    r"RAM(32|64)M|RAM128X1D|RAM256X1S": Usage(lut=4),
    r"RAM32M16|RAM64M8|RAM256X1D|RAM512X1S|RAM32X16DR8|RAM64X8SW": Usage(lut=8),
    r"FD[RSCP]E": Usage(ff=1),
    r"DSP48E\d": Usage(dsp=1),
    r"RAMB\d+E\d": Usage(bram=1),
}


@dataclass(frozen=True)
class Synthesis(Usage):
    """For Xilinx, `period_ns` is Yosys's `sta`: cells only, no routing. For ECP5 it is after routing."""

    period_ns: float = 0.0


def _run(program: str, arguments: list[str], folder: Path) -> None:
    run = run_tool([*require(program), *arguments], folder, cwd=folder)
    if run.returncode:
        errors = [line.strip() for line in (run.stdout + run.stderr).splitlines() if "ERROR" in line]
        raise CheckError(f"{program} failed: {errors[0] if errors else f'exit status {run.returncode}'}")


def _count(cells: Mapping[str, int]) -> Usage:
    kinds = _XILINX_CELLS.items()
    return sum((usage * n for cell, n in cells.items() for kind, usage in kinds if re.fullmatch(kind, cell)), Usage())


def _xilinx(work: Path, top: str, family: Family) -> Synthesis:
    with step(f"Synthesising for {family}"):
        script = f"read_verilog design.v; synth_xilinx -family {family} -flatten -noiopad -top {top}; "
        _run(
            "yosys",
            ["-q", "-p", script + "tee -o cells.json stat -json; write_verilog -noattr netlist.v"],
            work,
        )
    # `sta` misses arcs straight after synthesis, so a fresh Yosys reads the netlist with the timed library.
    with step("Timing the netlist"):
        script = "read_verilog -lib -specify +/xilinx/cells_sim.v; "
        script += "read_verilog -lib +/xilinx/cells_xtra.v; read_verilog netlist.v; "
        script += f"hierarchy -top {top}; tee -o timing.txt sta"
        _run("yosys", ["-q", "-p", script], work)
    latest = re.search(r"Latest arrival time in '\S+' is (\d+)", (work / "timing.txt").read_text())
    if not latest:
        raise CheckError("Yosys found no timed path in the netlist.")
    used = _count(json.loads((work / "cells.json").read_bytes())["design"]["num_cells_by_type"])
    return Synthesis(used.lut, used.ff, used.dsp, used.bram, int(latest[1]) / 1000)


def _ecp5(work: Path, hardware: Hardware) -> Synthesis:
    require("nextpnr-ecp5")  # before the minutes that Yosys may take
    stream_pins = 32 * hardware.lanes + hardware.tlast + hardware.tuser_bits + 2
    if 2 + 2 * stream_pins + hardware.reloadable * _FEWEST_LITE_PINS > _ECP5_PINS:
        raise InputError(f"This design has more port bits than the ECP5-85's {_ECP5_PINS} pins. Route fewer lanes.")
    top, clock_mhz = hardware.name, hardware.clock_mhz
    with step("Synthesising for ECP5"):
        (work / "mac.v").write_text(render("ecp5/mac.v.j2", name=top))
        script = f"read_verilog design.v; read_verilog -overwrite mac.v; synth_ecp5 -top {top} -json netlist.json"
        _run("yosys", ["-q", "-p", script], work)
    with step("Placing and routing on an ECP5-85"):
        device = ["--85k", "--speed", "8", "--package", "CABGA756", "--freq", f"{clock_mhz:g}"]
        files = ["--json", "netlist.json", "--report", "report.json"]
        _run("nextpnr-ecp5", [*device, *files, "--timing-allow-fail", "--seed", "1", "-l", "pnr.log"], work)
    report = json.loads((work / "report.json").read_bytes())
    lut, ff, dsp, bram = (
        report["utilization"][cell]["used"] for cell in ("TRELLIS_COMB", "TRELLIS_FF", "MULT18X18D", "DP16KD")
    )
    mhz = min(clock["achieved"] for clock in report["fmax"].values())
    return Synthesis(lut, ff, dsp, bram, round(1000 / mhz, 3))


def synthesise(folder: Path, family: Family = "xc7") -> Synthesis:
    """The resources and clock period of the folder's rtl/*.v. Nothing is written to the folder."""
    if family not in FAMILIES:
        raise InputError(f"There is no family {family!r}. Choose xc7, xcup or ecp5.")
    folder = Path(folder)
    hardware, sources = read_manifest(folder).hardware, sorted((folder / "rtl").glob("*.v"))
    if not sources:
        raise InputError(f"{folder} has no rtl/*.v. Make them with `dpdgen generate`.")
    with work_folder() as work:
        # One file under a fixed name keeps users' paths out of the Yosys script.
        (work / "design.v").write_bytes(b"\n".join(source.read_bytes() for source in sources))
        if family == "ecp5":
            return _ecp5(work, hardware)
        return _xilinx(work, hardware.name, family)
