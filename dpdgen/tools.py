"""The outside programs that dpdgen runs, how to get them, and how to leave none of them behind."""

import math
import os
import shlex
import shutil
import signal
import subprocess
import sysconfig
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from dpdgen.errors import InputError
from dpdgen.stopping import ENDING, ending_with

_COMPILER = "Install one with `apt install g++` or `xcode-select --install`, or name it in ${}."
_CONDA = "`conda install -c conda-forge {}`"
_EXTRA = "Install it, or run `pip install yowasp-{}`."
_TOOLS = {
    "cc": ("verifying the C", _COMPILER.format("CC")),
    "c++": ("verifying the HLS", _COMPILER.format("CXX")),
    "iverilog": (
        "verifying the Verilog",
        f"Install it with `apt install iverilog`, `brew install icarus-verilog` or {_CONDA.format('iverilog')}.",
    ),
    "verilator": (
        "long Verilog runs",
        f"Install 5.036 or newer with `brew install verilator` or {_CONDA.format('verilator')}.",
    ),
    "yosys": ("synth", _EXTRA.format("yosys")),
    "nextpnr-ecp5": ("synth for an ECP5", _EXTRA.format("nextpnr-ecp5")),
}
_VARIABLES = {"cc": "CC", "c++": "CXX"}
_POLL_S = 0.1  # too short for a person to notice after Ctrl-C
_pool_has_ended: ContextVar[threading.Event] = ContextVar("pool_has_ended")


@dataclass(frozen=True)
class Tool:
    """`path` is None for a missing tool. `arguments` come from $CC or $CXX."""

    name: str
    path: str | None
    arguments: list[str]
    purpose: str
    remedy: str


def _command(name: str) -> list[str]:
    return shlex.split(os.environ.get(_VARIABLES.get(name, ""), "")) or [name]


def find(name: str) -> Tool:
    """On the PATH, or else its YoWASP build, which pip puts beside this Python."""
    program, *arguments = _command(name)
    portable = f"yowasp-{name}"
    path = shutil.which(program) or shutil.which(portable, path=sysconfig.get_path("scripts")) or shutil.which(portable)
    return Tool(name, path, arguments, *_TOOLS[name])


def find_all() -> list[Tool]:
    return [find(name) for name in _TOOLS]


def require(name: str) -> list[str]:
    """The command that starts a tool."""
    tool = find(name)
    if tool.path is None:
        raise InputError(f"{_command(name)[0]} is needed for {tool.purpose}, and was not found. {tool.remedy}")
    return [tool.path, *tool.arguments]


def require_simulator(simulator: str) -> None:
    programs = {"icarus": "iverilog", "verilator": "verilator"}
    if simulator not in programs:
        raise InputError(f"There is no simulator {simulator!r}. Choose icarus or verilator.")
    require(programs[simulator])


@contextmanager
def work_folder() -> Iterator[Path]:
    """A temporary folder, which is removed even when a signal ends the command."""
    temporary = tempfile.TemporaryDirectory()
    with ending_with(temporary.cleanup, ENDING):
        yield Path(temporary.name)


@contextmanager
def tool_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """Threads whose `run_tool` calls end with the block. Signals reach only the main thread."""
    ended = threading.Event()
    with ThreadPoolExecutor(threads, initializer=_pool_has_ended.set, initargs=(ended,)) as pool:
        try:
            yield pool
        finally:
            ended.set()


def run_tool(
    command: Sequence[str | Path], work: Path, seconds: float = math.inf, cwd: Path | None = None
) -> subprocess.CompletedProcess[str]:
    """Run a program with its temporary files in `work`. If it is cut short, so is every program that it started."""
    deadline, ended = time.monotonic() + seconds, _pool_has_ended.get(threading.Event())
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, errors="replace",
        cwd=cwd, env=os.environ | {"TMPDIR": str(work)}, start_new_session=True,
    ) as process:  # fmt: skip
        try:
            while not ended.is_set():
                with suppress(subprocess.TimeoutExpired):
                    printed = process.communicate(timeout=_POLL_S)
                    return subprocess.CompletedProcess(command, process.returncode, *printed)
                if time.monotonic() > deadline:
                    raise subprocess.TimeoutExpired(command, seconds)
            raise CancelledError
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()  # the pipes close once the last of them is gone
            raise
