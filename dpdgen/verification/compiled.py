"""Compiling and running the C and the HLS source as they lie on disk."""

import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dpdgen.arrays import Integers
from dpdgen.assets import render
from dpdgen.backends.hls import STAND_IN
from dpdgen.errors import CheckError
from dpdgen.tools import require, run_tool
from dpdgen.verification.stream import Stream

_COMPILE_SECONDS = 1800  # only to end a compiler that hangs; the largest models take minutes


def vendor_headers() -> Path | None:
    """AMD's own ap_int.h, where the Vitis settings script has been sourced."""
    root = os.environ.get("XILINX_HLS")
    return Path(root, "include") if root and Path(root, "include", "ap_int.h").is_file() else None


def _call(command: Sequence[str | Path], work: Path, seconds: float, failure: str) -> None:
    try:
        done = run_tool(command, work, seconds)
    except subprocess.TimeoutExpired as error:
        raise CheckError(f"{failure}: it did not end within {seconds:.0f} s.") from error
    if done.returncode:
        detail = "\n".join(done.stderr.splitlines()[:12]) or f"exit status {done.returncode}"
        raise CheckError(f"{failure}. Undo any edit, or generate the design again.\n{detail}")


@dataclass(frozen=True)
class Program:
    """A model linked with its driver. `design_id` is None where the weights are fixed."""

    path: Path
    title: str
    design_id: int | None

    def run(self, stream: Stream) -> Integers:
        request, reply = self.path.with_suffix(".in"), self.path.with_suffix(".out")
        header = [len(stream.samples), stream.load_at, self.design_id or 0, len(stream.image), *stream.image]
        request.write_bytes(np.array(header).astype(np.uint32).tobytes() + stream.samples.tobytes())
        reply.write_bytes(b"")
        _call(
            [self.path, request, reply],
            self.path.parent,
            60 + len(stream.samples) / 1000,
            f"{self.title} failed to run",
        )
        return np.fromfile(reply, np.int16).reshape(-1, 2)


def _build(
    compiler: str, source: Path, name: str, work: Path, design_id: int | None, flags: Sequence[str | Path]
) -> Program:
    driver = work / f"driver{source.suffix}"
    text = render("c/driver.c.j2", name=name, hls=compiler == "c++", reloadable=design_id is not None)
    driver.write_text(text)
    program = Program(work / f"model_{source.suffix[1:]}", source.name, design_id)
    command = [*require(compiler), *flags, "-iquote", source.parent, source, driver, "-o", program.path]
    _call(command, work, _COMPILE_SECONDS, f"{source.name} does not compile")
    return program


def build_c(folder: Path, name: str, work: Path, design_id: int | None, flags: Sequence[str] = ("-O2",)) -> Program:
    """The model in `folder`, fed in blocks of many sizes."""
    return _build("cc", folder.resolve() / f"{name}.c", name, work, design_id, ["-std=c99", *flags])


def build_hls(folder: Path, name: str, work: Path, design_id: int | None, flags: Sequence[str] = ()) -> Program:
    headers = vendor_headers() or folder.resolve() / STAND_IN
    options: list[str | Path] = ["-std=c++14", "-isystem", headers, *flags]
    return _build("c++", folder.resolve() / f"{name}_hls.cpp", name, work, design_id, options)
