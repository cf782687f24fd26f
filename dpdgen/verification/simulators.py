"""Running a design folder's Verilog under cocotb. The bench itself is in sim/."""

import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from dpdgen.arrays import Integers
from dpdgen.assets import TEST_BENCHES
from dpdgen.errors import CheckError, InputError
from dpdgen.progress import step
from dpdgen.tools import require_simulator, run_tool, work_folder
from dpdgen.verification.stream import WIDEST_BEAT

type Simulator = Literal["icarus", "verilator"]

# The bench counts clock cycles. Only a loop inside one cycle needs the wall clock to end it.
_SECONDS_TO_BUILD, _SECONDS_PER_SAMPLE = 900.0, 0.02


@dataclass(frozen=True)
class Load:
    """Load `image` over AXI4-Lite while the stream runs, so that `sample` is the first to use it."""

    sample: int
    image: tuple[int, ...]

    def __post_init__(self) -> None:
        if self.sample % WIDEST_BEAT:
            raise ValueError(f"banks swap between beats, so a load's sample is a multiple of {WIDEST_BEAT}")


@dataclass(frozen=True)
class Case:
    """An int16 [N, 2] stream that starts from reset, which also restores the design's first image.

    `loads` are in rising order. `limited`, if given, is what the counter of limited samples must then read.
    """

    name: str
    samples: Integers
    expected: Integers
    loads: tuple[Load, ...] = ()
    limited: int | None = None

    def __post_init__(self) -> None:
        if self.limited is not None and len(self.samples) % WIDEST_BEAT:
            raise ValueError(f"a case that counts limited samples has a multiple of {WIDEST_BEAT} samples")


def _as_hex(samples: Integers) -> str:
    """One 32-bit word a line, Q in the upper half."""
    return samples[:, ::-1].astype(">i2").tobytes().hex("\n", 4) + "\n"


def _from_hex(text: str) -> Integers:
    return np.frombuffer(bytes.fromhex(text), ">i2").reshape(-1, 2)[:, ::-1].astype(np.int16)


def vector_files(cases: Sequence[Case]) -> dict[str, str]:
    """The files that the stand-alone bench plays, by their paths in the design folder."""
    files, index = {}, []
    for number, case in enumerate(cases):
        files[f"sim/vectors/{number}_in.hex"] = _as_hex(case.samples)
        files[f"sim/vectors/{number}_expected.hex"] = _as_hex(case.expected)
        loads = [{"sample": load.sample, "image": list(map(int, load.image))} for load in case.loads]
        limited = None if case.limited is None else int(case.limited)
        index.append({"name": case.name, "samples": len(case.samples), "loads": loads, "limited": limited})
    return files | {"sim/vectors/cases.json": json.dumps(index, indent=1) + "\n"}


def _run_bench(folder: Path, work: Path, simulator: Simulator, seconds: float) -> str:
    """The bench's complaint, which is empty if it passed."""
    command: list[str | Path] = [sys.executable, "-B", TEST_BENCHES / "run.py", "--simulator", simulator, "--quiet"]
    command += ["--design", folder, "--vectors", work / "sim/vectors", "--build", work]
    try:
        bench = run_tool(command, work, seconds)
    except subprocess.TimeoutExpired:
        return f"the simulator was still running after {seconds:.0f} s"
    return (bench.stderr.strip() or f"the bench ended with status {bench.returncode}") if bench.returncode else ""


def simulate(folder: Path, cases: Sequence[Case], simulator: Simulator = "icarus") -> list[Integers]:
    """What the folder's rtl/*.v, as they lie on disk, put out for each case. The caller compares.

    The bench also checks by itself: latency, idle cycles crossed with back-pressure, reset in mid-stream,
    sidebands, history clearing and registers. A failure there, a missing, extra or undefined sample, or a
    hang raises CheckError, unless the outputs are complete and already show the caller a mismatch.
    """
    require_simulator(simulator)
    folder = Path(folder).resolve()
    if not (folder / "sim/design.json").is_file() or not any((folder / "rtl").glob("*.v")):
        raise InputError(f"{folder} lacks rtl/*.v or sim/design.json. Run `dpdgen generate` again.")
    total = sum(len(case.samples) for case in cases)
    if not total:
        raise CheckError("The simulation would compare no samples. Give it at least one.")

    with step(f"Simulating {total:,} samples in {simulator}"), work_folder() as work:
        (work / "sim/vectors").mkdir(parents=True)
        for name, text in vector_files(cases).items():
            (work / name).write_text(text)
        complaint = _run_bench(folder, work, simulator, _SECONDS_TO_BUILD + _SECONDS_PER_SAMPLE * total)
        results = (work / f"{number}_out.hex" for number in range(len(cases)))
        outputs = [_from_hex(path.read_text()) for path in results if path.exists()]

    if [len(output) for output in outputs] != [len(case.samples) for case in cases]:
        complaint = complaint or "the simulator compared no samples, or not all of them"
    elif any((output != case.expected).any() for output, case in zip(outputs, cases, strict=True)):
        return outputs
    if complaint:
        raise CheckError(f"The Verilog failed under {simulator}: {complaint}")
    return outputs
