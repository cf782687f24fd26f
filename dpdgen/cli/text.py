"""Results in words, for the terminal."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dpdgen.api.generate import Design
    from dpdgen.api.inspect import Inspection
    from dpdgen.models.predistorter import Predistorter
    from dpdgen.models.record import Record
    from dpdgen.verification.result import Verification


def row(label: str, text: str) -> str:
    return f"{label:<20}{text}"


def capture_lines(inspection: Inspection) -> Iterator[str]:
    facts, capture = inspection.summary(), inspection.capture
    rates = f"{facts['sample_rate_hz'] / 1e6:g} MS/s, {facts['bandwidth_hz'] / 1e6:.4g} MHz wide"
    yield row("Capture", f"{capture.source}: {facts['samples']:,} samples at {rates}")
    yield from (row("Corrected", correction) for correction in capture.corrections)
    yield row("Gain", f"{abs(capture.gain):.4g}, compressed by {facts['compression_db']:.1f} dB at the peaks")
    yield row("NMSE, no model", f"{facts['nmse_db']:.1f} dB")
    yield row("Noise floor", f"{facts['noise_floor_db']:.1f} dB (estimated)")
    if facts["aclr_db"]:
        yield row("ACLR", "{lower_db:.1f} dBc below, {upper_db:.1f} dBc above".format(**facts["aclr_db"]))
    yield row("Verdict", inspection.verdict)


def model_lines(model: Predistorter) -> Iterator[str]:
    from dpdgen.models.cost import PROTECTION_FLOPS

    record, cost, network = model.record, model.cost, model.network
    yield row("Capture", record.source)
    yield from (row("Note", correction) for correction in record.corrections)
    parts = f"{len(network.features)} features, {len(network.neurons)} neurons, {cost.parameters} parameters"
    yield row("Model", f"{model.kind}: {parts}, look-ahead {model.lookahead}")
    yield row("Cost", f"{cost.flops} FLOPs ({cost.ops} ops) a sample, and {PROTECTION_FLOPS} for clamp and limiter")
    yield row("FLOPs by stage", ", ".join(f"{stage} {flops}" for stage, flops in cost.flops_by_stage.items()))
    for label, scores in (("NMSE, float", record.nmse_db), ("NMSE, fixed point", record.fixed_nmse_db)):
        if scores:
            yield row(label, f"{scores.validation:.2f} dB validation, {scores.test:.2f} dB test (fitted)")
    level = f"{model.rated_rms:.4g} RMS in PA-input units"
    if model.clamp:
        level += f", {20 * math.log10(model.clamp * model.lsb / model.rated_rms):.1f} dB below the clamp"
    yield row("Rated level", level + "; the figures hold for the wanted signal at this level" * bool(record.prediction))
    if prediction := record.prediction:
        for label, figure, unit in (("ACLR", "aclr_db", "dBc"), ("EVM", "evm_db", "dB")):
            yield row(label, _predicted(model, figure, unit))
        if prediction.advice:
            yield row("Next", prediction.advice)
        side = "above" if prediction.backoff_db < -0.05 else "below"
        yield row("Back-off", f"{abs(prediction.backoff_db):.1f} dB {side} the capture's output power, for both")
        if prediction.forward_nmse_db is not None:
            yield row("PA model", f"{prediction.forward_nmse_db:.1f} dB NMSE on the test split (fitted)")
    if record.sweep_harm:
        yield row("Warning", f"This model makes the amplifier worse {record.sweep_harm} (simulated).")


def _predicted(model: Predistorter, figure: str, unit: str) -> str:
    prediction = model.record.prediction
    assert prediction
    ends = {case.replace("_", " "): prediction.range(case).of(figure) for case in prediction.cases}
    parts = [f"{label}: {own[1]:.1f} {unit}" for label, own in ends.items() if own]
    if ends["with"] is None:
        return "; ".join([*parts, f"with: no figure, since {model.no_aclr_reason}"])
    best, worst = (f"{end:.1f}" for end in ends["with"])
    return "; ".join(parts) + f", in a range from {best} to {worst}" * (best != worst) + " (simulated)"


def sweep_lines(record: Record) -> Iterator[str]:
    def cell(value: float | None) -> str:
        return f"{'-' if value is None else f'{value:.1f}':>9}"

    if record.sweep:
        yield "\nSimulated at equal output power. Each figure is the worse end of its range, and best is the other."
        yield row("", f"{'ACLR dBc':>27}{'EVM dB':>27}")
        yield row("", f"{'without':>9}{'with':>9}{'best':>9}" * 2)
    for point in record.sweep:
        ends = point.before.worst, point.after.worst, point.after.best
        cells = "".join(cell(getattr(end, figure)) for figure in ("aclr_db", "evm_db") for end in ends)
        yield row(point.name, cells)


def resources(counts: dict[str, int]) -> str:
    return ", ".join(f"{counts[kind]:,} {kind.upper()}" for kind in ("lut", "ff", "dsp", "bram"))


def design_lines(design: Design) -> Iterator[str]:
    yield row("Latency", f"{design.latency_cycles} cycles, and {design.manifest.lookahead} samples of look-ahead")
    yield row("Resources", f"{resources(design.estimate)} (estimated)")
    yield row("Design", f"{design.folder}, with report.html")


def verification_lines(result: Verification) -> Iterator[str]:
    counts = ", ".join(f"{back_end} {count:,}" for back_end, count in result.mismatches.items())
    yield row("Verification", f"{'passed' if result.passed else 'FAILED'} on {result.samples:,} samples")
    yield row("Mismatches", counts)
    yield from (row("Note", note) for note in result.notes)
