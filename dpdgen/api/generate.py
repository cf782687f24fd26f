"""From a model to a design folder."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from dpdgen.api import arguments
from dpdgen.api.load import loaded
from dpdgen.backends.c import emit_c
from dpdgen.backends.hardware import Hardware
from dpdgen.backends.hls import emit_hls
from dpdgen.backends.manifest import FORMAT_VERSION, MANIFEST, MODEL, Manifest, SlowEnvelope
from dpdgen.backends.onnx_fixed import emit_onnx_fixed
from dpdgen.backends.onnx_float import emit_onnx_float
from dpdgen.backends.verilog.emit import emit_verilog
from dpdgen.errors import CheckError
from dpdgen.features.slow import time_constant
from dpdgen.files import holding, replace_folder
from dpdgen.fixed.engine import graph_of, lowered
from dpdgen.modelfile.file import model_bytes
from dpdgen.models.predistorter import Predistorter
from dpdgen.options import takes
from dpdgen.progress import step
from dpdgen.report.page import REPORT, render_report
from dpdgen.report.plots import plots
from dpdgen.resources.estimate import estimate
from dpdgen.verification.comparison import as_cases
from dpdgen.verification.reference import OnnxStream
from dpdgen.verification.simulators import vector_files
from dpdgen.verification.stimuli import stimuli, wanted_samples

_VECTOR_SAMPLES = 2000  # for the test benches that ship in the folder
_HLS_VECTORS = "bursts at other levels"


@dataclass(frozen=True)
class Design:
    """`harm` says what its model is predicted to make worse. Only one from a search or an earlier release has any."""

    folder: Path
    manifest: Manifest
    harm: str = ""

    def require(self) -> None:
        if self.harm:
            raise CheckError(f"Do not use this design. It is predicted to make the amplifier worse, {self.harm}.")

    @property
    def latency_cycles(self) -> int:
        """Of the pipeline alone, without the look-ahead."""
        return self.manifest.latency_cycles

    @property
    def estimate(self) -> dict[str, int]:
        """The estimated lut, ff, dsp and bram."""
        return self.manifest.estimate

    def summary(self) -> dict[str, object]:
        """The result as plain values, for JSON."""
        keys = {"latency_cycles", "estimate", "estimate_by_stage"}
        return {"folder": str(self.folder), **self.manifest.model_dump(include=keys)}


def beside_for_failure(folder: Path) -> Path:
    """A design that must not be used never replaces a good one."""
    return Path(f"{folder.resolve()}-failed")


def _notes(model: Predistorter, hardware: Hardware) -> tuple[str, ...]:
    """The comment at the top of each source file. It holds no free text."""
    options = ", ".join(f"{key} = {value}" for key, value in hardware.given().items())
    limit = "There is no limiter." if model.limit is None else f"No output passes {model.limit} steps."
    return (
        f"dpdgen {version('dpdgen')}: dpdgen generate {MODEL}" + f", with {options}" * bool(options),
        f"Output n belongs to input n - {model.lookahead}.",
        f"One step is {model.lsb:.6g} capture units. {limit}",
    )


def _slow_envelopes(model: Predistorter) -> list[SlowEnvelope]:
    rate = model.channel.sample_rate_hz
    return [
        SlowEnvelope(power=slow.power, rise_s=time_constant(slow.rise, rate), fall_s=time_constant(slow.fall, rate))
        for slow in model.network.slow_envelopes
    ]


@takes(arguments.Generate)
def generate(given: arguments.Generate) -> Design:
    """Write a model's ONNX, C, HLS, Verilog and report into a design folder, in one step.

    The design of a model that is predicted to do harm goes beside `out`, in a folder ending in `-failed`.
    """
    hardware, folder = given.select(Hardware), Path(given.out)
    model = lowered(loaded(given.model))
    if harm := model.record.prediction.harm if model.record.prediction else "":
        folder = beside_for_failure(folder)
    with holding(folder, "design"), step("Generating the design"):
        graph, name, notes = graph_of(model, hardware.reloadable), hardware.name, _notes(model, hardware)
        rtl = emit_verilog(graph, hardware, notes)
        resources = estimate(rtl)
        manifest = Manifest(
            format_version=FORMAT_VERSION,
            name=name,
            lanes=hardware.lanes,
            hardware=hardware,
            lsb=model.lsb,
            limit=model.limit,
            rated_rms=model.rated_rms,
            lookahead=model.lookahead,
            memory=graph.memory,
            slow_envelopes=_slow_envelopes(model),
            latency_cycles=rtl.latency_cycles,
            design_id=graph.design_id,
            estimate={key: count for key, count in vars(resources).items() if key != "by_stage"},
            estimate_by_stage={stage: vars(part) for stage, part in resources.by_stage.items()},
            dpdgen_version=version("dpdgen"),
        )
        fixed_onnx = emit_onnx_fixed(graph, name)
        reference = OnnxStream(fixed_onnx, graph.memory, "the integer ONNX file")
        streams = stimuli(graph, wanted_samples(model), _VECTOR_SAMPLES)
        cases = as_cases(graph, streams, [reference.run(stream) for stream in streams.values()])
        bursts = next(case for case in cases if case.name == _HLS_VECTORS)
        hls = emit_hls(graph, hardware, bursts.samples, bursts.expected, notes)
        files: dict[str, str | bytes] = {
            MODEL: model_bytes(model),
            MANIFEST: manifest.model_dump_json(indent=1) + "\n",
            REPORT: render_report(model, graph, manifest, plots(model)),
            f"onnx/{name}_fixed.onnx": fixed_onnx,
            f"onnx/{name}_float.onnx": emit_onnx_float(model.flow, model.scale, name),
            **{f"c/{file}": text for file, text in emit_c(graph, name, notes).items()},
            **{f"hls/{file}": text for file, text in hls.items()},
            **rtl.files,
            **vector_files(cases),
        }
        replace_folder(folder, files)
    return Design(folder, manifest, harm)
