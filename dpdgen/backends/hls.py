"""Vitis HLS C++ from the graph, with its test bench and project script."""

from itertools import groupby

import numpy as np

from dpdgen.arrays import Integers
from dpdgen.assets import render
from dpdgen.backends.hardware import Hardware
from dpdgen.backends.signals import Listing
from dpdgen.models import graph as g

STAND_IN = "stand_in"


def emit_hls(
    graph: g.Graph, hardware: Hardware, stimulus: Integers, expected: Integers, notes: tuple[str, ...] = ()
) -> dict[str, str]:
    """The files by name. The test bench plays `stimulus` from zero history and demands `expected`."""
    listing, name = Listing(graph), hardware.name
    live = {*listing.signals[:2], *listing.outputs}  # the count of limited samples is not built
    for signal in reversed(listing.signals):
        if signal in live:
            live.update(signal.args)
    signals = [signal for signal in listing.signals if signal in live]
    values = {
        "name": name,
        "notes": notes,
        "hardware": hardware,
        "beat_bits": 32 * hardware.lanes,
        "listing": listing,
        "span": g.FOLLOW_SPAN,
        "history": {signal: length for signal, length in listing.history.items() if signal in live},
        "stages": [(stage, list(group)) for stage, group in groupby(signals, lambda s: s.node.stage)],
    }
    whole_beats = len(stimulus) - len(stimulus) % hardware.lanes
    rows = np.hstack([stimulus, expected])[:whole_beats].tolist()
    return {
        f"{name}_hls.cpp": render("hls/top.cpp.j2", **values),
        f"{name}_hls.h": render("hls/top.h.j2", **values),
        f"{name}_hls_test.cpp": render("hls/test.cpp.j2", **values),
        "run_hls.tcl": render("hls/run_hls.tcl.j2", **values),
        "vectors.txt": "".join(" ".join(map(str, row)) + "\n" for row in rows),
        **{f"{STAND_IN}/{file}": render(f"hls/{STAND_IN}/{file}") for file in ("ap_int.h", "hls_stream.h")},
    }
