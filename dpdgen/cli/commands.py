"""The commands. Each is one call of the Python API."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import dpdgen
from dpdgen.cli import text
from dpdgen.cli.command import Result, command_line
from dpdgen.cli.groups import Values

if TYPE_CHECKING:
    from dpdgen.captures.capture import Capture

_DESIGN = Path("hdl_out/dpd")
_HARM = "  (predicted to make ACLR or EVM worse)"
_Model = Annotated[Path, Argument(metavar="FILE.dpd")]
_ModelOut = Annotated[Path, Option("--out", metavar="FILE.dpd", help="The model file to write.")]
_Design = Annotated[Path, Argument(metavar="DIR", help="A design folder.")]
_DesignOut = Annotated[Path, Option("--out", metavar="DIR", help="The design folder to write.")]
_Simulator = Annotated[str, Option(metavar="icarus|verilator")]


def _holding_design(out: Path) -> AbstractContextManager[None]:
    """From the start, since a rival could begin and end while the libraries and the capture load."""
    from dpdgen.files import holding

    return holding(out, "design")


def _capture(data: Values, goal: Values) -> "Capture":
    """A refit's files need not state their rate."""
    rate = dpdgen.load(goal["like"]).channel.sample_rate_hz if "like" in goal else None
    return dpdgen.load_capture(default_sample_rate=rate, **data)


def run(
    data: Values, goal: Values, learning: Values, dictionary: Values, hardware: Values,
    out: _DesignOut = _DESIGN, simulator: _Simulator = "icarus",
) -> Result:  # fmt: skip
    """Train, generate and verify in one go."""
    options = goal | learning | dictionary | hardware
    with _holding_design(out):
        done = dpdgen.run(_capture(data, goal), out, simulator=simulator, command=command_line(), **options)
    lines = [*text.model_lines(done.model), *text.design_lines(done.design)]
    lines += text.verification_lines(done.verification)
    return Result(done.summary(), lines, done.verification.require)


def inspect(
    data: Values, plot: Annotated[Path | None, Option(help="Draw AM/AM, AM/PM and spectra: .png, .svg, .pdf.")] = None
) -> Result:
    """Say what a capture shows, and whether it is fit to train on."""
    inspection = dpdgen.inspect(plot=plot, **data)

    def check() -> None:
        if not inspection.usable:
            raise dpdgen.CheckError(inspection.verdict)

    return Result(inspection.summary(), [*text.capture_lines(inspection)], check)


def select(
    data: Values,
    dictionary: Values,
    method: Annotated[str, Option(metavar="greedy|lasso-mrmr")] = "greedy",
    samples: Annotated[int, Option(metavar="N", help="Training samples to select on.")] = 15_000,
    keep: Annotated[int, Option(metavar="K", help="The most features to keep.")] = 64,
    target_gain: Annotated[str, Option(metavar="peak|mean|linear|NUMBER")] = "peak",
    seed: int = 0,
    out: Annotated[Path | None, Option(metavar="FILE.json")] = None,
) -> Result:
    """Rank the features of the dictionary."""
    selection = dpdgen.select(
        dpdgen.load_capture(**data), out, method=method, samples=samples, keep=keep, target_gain=target_gain,
        seed=seed, **dictionary,
    )  # fmt: skip
    counts = f"{selection.candidates:,} candidates, {selection.survivors:,} survivors. Best first:"
    return Result(selection.summary(), [counts, *selection.names])


def train(data: Values, goal: Values, learning: Values, dictionary: Values, out: _ModelOut) -> Result:
    """Fit a predistorter to a capture, and choose its word lengths."""
    model = dpdgen.train(_capture(data, goal), out, command=command_line(), **goal, **learning, **dictionary)
    return Result(model.summary(), [*text.model_lines(model), text.row("Saved", str(out))])


def search(
    data: Values,
    learning: Values,
    dictionary: Values,
    out: Annotated[Path, Option(metavar="DIR", help="For the fronts, their models and the default storage.")],
    trials: Annotated[int, Option(help="In all, over every family and worker.")] = 100,
    storage: Annotated[str | None, Option(metavar="URL", help="Such as postgresql://user@host/database.")] = None,
    study: Annotated[str, Option(help="Tells searches in one storage apart.")] = "dpdgen",
    families: Annotated[str, Option(metavar="A,B,...")] = "best,paper,pnn,mp,gmp",
    max_flops: Annotated[int, Option(help="The costliest model to try.")] = 1500,
) -> Result:
    """Find the Pareto fronts of NMSE against FLOPs and against parameters."""
    found = dpdgen.search(
        dpdgen.load_capture(**data), out, trials=trials, storage=storage, study=study, families=families.split(","),
        max_flops=max_flops, command=command_line(), **learning, **dictionary,
    )  # fmt: skip
    rows = [
        f"{p.family:8}{p.flops:7}{p.parameters:12}{p.nmse_db:10.2f}  {p.file}" + _HARM * p.does_harm
        for p in found.front
    ]
    return Result(found.summary(), [f"{found.trials} trials, in {out}", "family    FLOPs  parameters   NMSE dB", *rows])


def apply(
    model: _Model,
    wanted: Annotated[str, Argument(metavar="IN", help="The wanted waveform, in the units of the PA input.")],
    out: Annotated[Path, Argument(metavar="OUT", help="The PA input: .npy, .mat, .csv, .sigmf-meta or .wv.")],
    engine: Annotated[str, Option(metavar="fixed|float")] = "fixed",
    loop: Annotated[
        bool, Option("--loop", help="It is played over and over, so its end leads into its start.")
    ] = False,
) -> Result:
    """Predistort a waveform."""
    applied = dpdgen.apply(model, wanted, out, engine, loop=loop)
    return Result(vars(applied), [f"{applied.samples:,} samples written to {out}", *applied.warnings])


def generate(model: _Model, hardware: Values, out: _DesignOut = _DESIGN) -> Result:
    """Write a model's ONNX, C, HLS, Verilog and report."""
    with _holding_design(out):
        design = dpdgen.generate(model, out, **hardware)
    return Result(design.summary(), [*text.design_lines(design)], design.require)


def verify(
    folder: _Design,
    simulator: _Simulator = "icarus",
    samples: Annotated[int, Option(help="The fewest samples to compare.")] = 20_000,
    weights: Annotated[Path | None, Option(metavar="IMAGE.json", help="Also load and check this image.")] = None,
) -> Result:
    """Prove the C, HLS and Verilog equal to the integer ONNX file."""
    result = dpdgen.verify(folder, simulator, samples, weights)  # type: ignore[arg-type]
    return Result(result.summary(), [*text.verification_lines(result)], result.require)


def synth(folder: _Design, family: Annotated[str, Option(metavar="xc7|xcup|ecp5")] = "xc7") -> Result:
    """Count resources with Yosys; for ECP5, place and route."""
    found = vars(dpdgen.synth(folder, family))  # type: ignore[arg-type]
    counted = {"ecp5": "placed and routed", "xcup": "logic cells only: no DSP blocks, block RAM or routing"}
    period = f"{found['period_ns']:.2f} ns ({counted.get(family, 'cells only, no routing')})"
    return Result(found, [text.row("Resources", f"{text.resources(found)} (synthesised)"), text.row("Period", period)])


def weights(
    model: _Model,
    design: _Design,
    out: Annotated[Path, Option(metavar="IMAGE.json|IMAGE.h", help="The image to write.")],
) -> Result:
    """Make the image that loads a refitted model into a reloadable design."""
    made = dpdgen.weights(model, design, out)
    words, change_db = len(made.image.values), made.output_change_db
    change = "none" if change_db is None else f"{change_db:.1f} dB of the old output"
    lines = [
        f"{words} words for design {made.image.design_id:08x} written to {out}",
        text.row("Changed", f"{made.changed_words} of {words} words, against the design's own model"),
        text.row("Clamp", "{} steps before, {} now".format(*made.clamp)),
        text.row("Limit", "{} steps before, {} now".format(*made.limit)),
        text.row("Output change", f"{change}, on that model's excerpt (simulated)"),
    ]
    return Result(made.summary(), lines)


def import_network(
    network: Annotated[Path, Argument(metavar="NET.onnx")],
    data: Values,
    inputs: Annotated[str, Option(help='Its input columns, such as "(i,q)@0..3 env@0..3 env^3".')],
    out: _ModelOut,
    phase_normalised: Annotated[bool, Option("--phase-normalised", help="Taps and output are rotated.")] = False,
    residual: Annotated[bool, Option("--residual", help="Its output is added to the input.")] = False,
    input_scale: Annotated[float, Option(help="Turns capture units into the network's.")] = 1.0,
    limit: Annotated[float | None, Option(help="The largest output, in capture units.")] = None,
    target_gain: Annotated[str, Option(metavar="peak|mean|linear|NUMBER")] = "peak",
    error_db: Annotated[float, Option(help="Allowed to fixed point.")] = -60.0,
) -> Result:
    """Turn your own feed-forward network into a model. DATA calibrates its ranges."""
    if not data.keys() & {"data", "pa_in"}:
        raise dpdgen.InputError("Name the capture that calibrates the network: DATA, or --pa-in and --pa-out.")
    model = dpdgen.import_network(
        network, inputs, dpdgen.load_capture(**data), out, phase_normalised=phase_normalised, residual=residual,
        input_scale=input_scale, limit=limit, target_gain=target_gain, error_db=error_db, command=command_line(),
    )  # fmt: skip
    error = model.record.options["error_against_onnxruntime_db"]
    lines = [*text.model_lines(model), text.row("Fixed point", f"{error} dB from onnxruntime, on the capture")]
    facts = {"error_against_onnxruntime_db": error, "notes": model.record.corrections}
    return Result(model.summary() | facts, [*lines, text.row("Saved", str(out))])


def doctor() -> Result:
    """Say which outside tools were found, and how to get the others."""
    tools = dpdgen.doctor()
    lines = [text.row(t.name, t.path or f"missing; needed for {t.purpose}. {t.remedy}") for t in tools]
    return Result({"tools": {tool.name: vars(tool) for tool in tools}}, lines)
