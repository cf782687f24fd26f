"""The commands. Each is one call of the Python API."""

import dpdgen
from dpdgen.cli import text
from dpdgen.cli.command import Result, Values


def run(values: Values) -> Result:
    """Train, generate and verify in one go."""
    done = dpdgen.run(**values)
    lines = [*text.model_lines(done.model), *text.design_lines(done.design)]
    lines += text.verification_lines(done.verification)
    return Result(done.summary(), lines, done.verification.require)


def inspect(values: Values) -> Result:
    """Say what a capture shows, and whether it is fit to train on."""
    inspection = dpdgen.inspect(**values)

    def check() -> None:
        if not inspection.usable:
            raise dpdgen.CheckError(inspection.verdict)

    return Result(inspection.summary(), [*text.capture_lines(inspection)], check)


def select(values: Values) -> Result:
    """Rank the features of the dictionary."""
    selection = dpdgen.select(**values)
    counts = f"{selection.candidates:,} candidates, {selection.survivors:,} survivors. Best first:"
    return Result(selection.summary(), [counts, *selection.names])


def train(values: Values) -> Result:
    """Fit a predistorter to a capture, and choose its word lengths."""
    model = dpdgen.train(**values)
    return Result(model.summary(), [*text.model_lines(model), text.row("Saved", values["out"])])


def evaluate(values: Values) -> Result:
    """Predict what a model does on a new capture's amplifier, or on other traffic."""
    done = dpdgen.evaluate(**values)
    return Result(done.summary(), [*text.model_lines(done.model), *text.sweep_lines(done.model.record)], done.require)


def search(values: Values) -> Result:
    """Find the Pareto fronts of NMSE against FLOPs and against parameters."""
    found, harm = dpdgen.search(**values), "  (predicted to make ACLR or EVM worse)"
    rows = [
        f"{p.family:8}{p.flops:7}{p.parameters:12}{p.nmse_db:10.2f}  {p.file}{harm * p.does_harm}" for p in found.front
    ]
    heading = [f"{found.trials} trials, in {values['out']}", "family    FLOPs  parameters   NMSE dB"]
    return Result(found.summary(), heading + rows)


def apply(values: Values) -> Result:
    """Predistort a waveform."""
    applied = dpdgen.apply(**values)
    return Result(vars(applied), [f"{applied.samples:,} samples written to {values['out']}", *applied.warnings])


def generate(values: Values) -> Result:
    """Write a model's ONNX, C, HLS, Verilog and report."""
    design = dpdgen.generate(**values)
    return Result(design.summary(), [*text.design_lines(design)], design.require)


def verify(values: Values) -> Result:
    """Prove the C, HLS and Verilog equal to the integer ONNX file."""
    result = dpdgen.verify(**values)
    return Result(result.summary(), [*text.verification_lines(result)], result.require)


def synth(values: Values) -> Result:
    """Count resources with Yosys; for ECP5, place and route."""
    found, family = vars(dpdgen.synth(**values)), values.get("family", "")
    counted = {"ecp5": "placed and routed", "xcup": "logic cells only: no DSP blocks, block RAM or routing"}
    period = f"{found['period_ns']:.2f} ns ({counted.get(family, 'cells only, no routing')})"
    return Result(found, [text.row("Resources", f"{text.resources(found)} (synthesised)"), text.row("Period", period)])


def weights(values: Values) -> Result:
    """Make the image that loads a refitted model into a reloadable design."""
    made = dpdgen.weights(**values)
    words, change_db = len(made.image.values), made.output_change_db
    change = "none" if change_db is None else f"{change_db:.1f} dB of the old output"
    lines = [
        f"{words} words for design {made.image.design_id:08x} written to {values['out']}",
        text.row("Changed", f"{made.changed_words} of {words} words, against the design's own model"),
        text.row("Clamp", "{} steps before, {} now".format(*made.clamp)),
        text.row("Limit", "{} steps before, {} now".format(*made.limit)),
        text.row("Output change", f"{change}, on that model's excerpt (simulated)"),
    ]
    return Result(made.summary(), lines)


def import_network(values: Values) -> Result:
    """Turn your own feed-forward network into a model. DATA calibrates its ranges."""
    if values["capture"].is_demo:
        raise dpdgen.InputError("Name the capture that calibrates the network: DATA, or --pa-in and --pa-out.")
    model = dpdgen.import_network(**values)
    error = model.record.options["error_against_onnxruntime_db"]
    lines = [*text.model_lines(model), text.row("Fixed point", f"{error} dB from onnxruntime, on the capture")]
    facts = {"error_against_onnxruntime_db": error, "notes": model.record.corrections}
    return Result(model.summary() | facts, [*lines, text.row("Saved", values["out"])])


def doctor(values: Values) -> Result:
    """Say which outside tools were found, and how to get the others."""
    tools = dpdgen.doctor()
    lines = [text.row(t.name, t.path or f"missing; needed for {t.purpose}. {t.remedy}") for t in tools]
    return Result({"tools": {tool.name: vars(tool) for tool in tools}}, lines)
