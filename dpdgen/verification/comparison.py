"""Running a design folder's C, HLS and Verilog side by side against its integer ONNX file."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dpdgen.arrays import Integers
from dpdgen.backends.hardware import Hardware
from dpdgen.errors import CheckError, InputError
from dpdgen.fixed.interpreter import interpret
from dpdgen.models.graph import Graph
from dpdgen.progress import step
from dpdgen.tools import require, tool_pool, work_folder
from dpdgen.verification.compiled import Program, build_c, build_hls, vendor_headers
from dpdgen.verification.reference import OnnxStream
from dpdgen.verification.simulators import Case, Load, Simulator, simulate
from dpdgen.verification.stream import Stream

_WORTH_OPTIMISING = 200_000  # samples; below it the HLS source takes longer to optimise than to run
_LONGEST_COUNTED = 20_000  # samples; counting the limited ones runs the graph again, which would slow a long case


class Outcome(NamedTuple):
    """One back end's result. `failure` is empty when every sample was compared and equal."""

    mismatches: int
    failure: str
    tool: str = ""


def read_onnx(folder: Path, name: str, precision: str, memory: int) -> OnnxStream:
    path = folder / "onnx" / f"{name}_{precision}.onnx"
    try:
        return OnnxStream(path.read_bytes(), memory, str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Generate the design again.") from error


def as_cases(graph: Graph, streams: Mapping[str, Stream], expected: Sequence[Integers]) -> list[Case]:
    cases = []
    for (name, stream), wanted in zip(streams.items(), expected, strict=True):
        limited = None
        if graph.parameters and graph.limited and not stream.image and len(wanted) <= _LONGEST_COUNTED:
            flags = interpret(replace(graph, outputs=(graph.limited, graph.limited)), stream.samples)
            limited = int(flags[:, 0].sum())
        loads = (Load(stream.load_at, stream.image),) if stream.image else ()
        cases.append(Case(name, stream.samples, wanted, loads, limited))
    return cases


def compare(title: str, cases: Sequence[Case], outputs: Sequence[Integers]) -> Outcome:
    total = sum(len(case.samples) for case in cases)
    if not total or [output.shape for output in outputs] != [case.samples.shape for case in cases]:
        return Outcome(total, f"{title} gave {sum(map(len, outputs)):,} samples for {total:,}.")
    wrong = [np.flatnonzero((got != case.expected).any(axis=1)) for case, got in zip(cases, outputs, strict=True)]
    count = sum(map(len, wrong))
    for case, got, places in zip(cases, outputs, wrong, strict=True):
        if len(places):
            sample, value, wanted = (tuple(a[places[0]].tolist()) for a in (case.samples, got, case.expected))
            return Outcome(
                count,
                f"{title} differs from the integer ONNX file on {count:,} of {total:,} samples. The first is "
                f'sample {places[0]} of "{case.name}", with input {sample}: {value} instead of {wanted}.',
            )
    return Outcome(0, "")


def compare_back_ends(
    folder: Path,
    hardware: Hardware,
    graph: Graph,
    reference: OnnxStream,
    streams: Mapping[str, Stream],
    simulator: Simulator,
) -> dict[str, Outcome]:
    """Outcomes for "c", "hls", "verilog", and for "model": `graph`, the stored model's own datapath."""
    total = sum(len(stream.samples) for stream in streams.values())
    design_id = graph.design_id if graph.parameters else None
    headers = vendor_headers() or "dpdgen's stand-in ap_int.h"
    tools = {"c": require("cc")[0], "hls": f"{require('c++')[0]} with {headers}", "verilog": simulator}

    def play(build: Future[Program]) -> list[Integers]:
        return [build.result().run(stream) for stream in streams.values()]

    with work_folder() as work, tool_pool(5) as pool:
        flags = ["-O1"] if total > _WORTH_OPTIMISING else []
        builds = {
            "c": pool.submit(build_c, folder / "c", hardware.name, work, design_id),
            "hls": pool.submit(build_hls, folder / "hls", hardware.name, work, design_id, flags),
        }
        runs = {key: pool.submit(play, build) for key, build in builds.items()}
        with step(f"Running {total:,} samples through the integer ONNX file"):
            cases = as_cases(graph, streams, [reference.run(stream) for stream in streams.values()])
        runs["verilog"] = pool.submit(simulate, folder, cases, simulator)
        # The interpreter has one image for a whole stream. It stays in this thread, where a signal can stop it.
        whole = [case for case in cases if not (case.loads and case.loads[0].sample)]
        model = [interpret(graph.loaded(c.loads[0].image) if c.loads else graph, c.samples) for c in whole]
        outcomes = {}
        wait([runs["verilog"]])  # so that its own step is the one on show
        with step("Compiling and running the C and the HLS source"):
            for key, title in (("c", "The C"), ("hls", "The HLS source"), ("verilog", "The Verilog")):
                try:
                    outcomes[key] = compare(title, cases, runs[key].result())
                except CheckError as error:
                    outcomes[key] = Outcome(total, str(error))
        outcomes["model"] = compare("The stored model", whole, model)
    return {key: outcome._replace(tool=tools.get(key, "")) for key, outcome in outcomes.items()}
