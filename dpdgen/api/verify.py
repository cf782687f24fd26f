"""Proving that a design folder's C, HLS and Verilog equal its integer ONNX file."""

import json
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from dpdgen.api import arguments
from dpdgen.backends.image import WeightsImage, read_image
from dpdgen.backends.manifest import MODEL, read_manifest
from dpdgen.errors import InputError
from dpdgen.files import holding, open_design, update_folder
from dpdgen.fixed.engine import graph_of
from dpdgen.modelfile.file import load_model
from dpdgen.options import takes
from dpdgen.progress import step
from dpdgen.report.page import REPORT, render_report
from dpdgen.report.plots import plots
from dpdgen.verification.comparison import compare_back_ends, read_onnx
from dpdgen.verification.floating import compare_with_float
from dpdgen.verification.result import Verification
from dpdgen.verification.simulators import Simulator
from dpdgen.verification.stimuli import stimuli, wanted_samples

VERDICT = "verification.json"


@takes(arguments.Verify)
def verify(given: arguments.Verify) -> Verification:
    """Run a design's files as they lie on disk against its integer ONNX file, and record the verdict in the folder.

    A mismatch does not raise: see the result's `passed`, or call its `require`.
    """
    folder = Path(given.folder)
    open_design(folder)
    with ExitStack() as held:
        obstacle = None
        try:  # so that the verdict is on the design that it is stored with
            held.enter_context(holding(folder, "design"))
        except InputError as error:  # a read-only, busy or hand-copied folder can still be verified
            obstacle = error
        result, report = _compare(folder, given.simulator, given.samples, given.weights)
        try:
            if not obstacle:
                update_folder(
                    folder, "design", {VERDICT: json.dumps(result.summary(), indent=1) + "\n", REPORT: report}
                )
                return result
        except InputError as error:
            obstacle = error
    return replace(result, notes=(f"The verdict was not recorded in the folder. {obstacle}",))


def _compare(
    folder: Path, simulator: Simulator, samples: int, weights: WeightsImage | Path | str | None
) -> tuple[Verification, str]:
    """The verdict, and the report that states it."""
    with step("Reading the design"):
        manifest, model = read_manifest(folder), load_model(folder / MODEL)
        hardware = manifest.hardware
        graph = graph_of(model, hardware.reloadable)
        image = read_image(Path(weights)) if isinstance(weights, Path | str) else weights
        if image:
            image.check(graph, manifest.design_id, folder)
        memory = max(manifest.memory, graph.memory)
        fixed, floating = (read_onnx(folder, hardware.name, kind, memory) for kind in ("fixed", "float"))
        capture = wanted_samples(model)
        float_db, failures = compare_with_float(model, fixed, floating, capture)
    stated = (manifest.lsb, manifest.limit, manifest.lookahead, manifest.lanes)
    if stated != (model.lsb, model.limit, model.lookahead, hardware.lanes):
        failures.append("manifest.json does not state the stored model's lsb, limit, lookahead or lanes.")

    streams = stimuli(graph, capture, samples, image.values if image else ())
    outcomes = compare_back_ends(folder, hardware, graph, fixed, streams, simulator)
    failures += [outcome.failure for outcome in outcomes.values() if outcome.failure]
    lengths = {name: len(stream.samples) for name, stream in streams.items()}
    result = Verification(
        samples=sum(lengths.values()),
        mismatches={key: outcomes[key].mismatches for key in ("c", "hls", "verilog")},
        failures=tuple(failures),
        stimuli=lengths,
        tools={key: outcome.tool for key, outcome in outcomes.items() if outcome.tool},
        fixed_against_float_db=round(float_db, 2),
    )
    with step("Writing the report"):
        return result, render_report(model, graph, manifest, plots(model), result)
