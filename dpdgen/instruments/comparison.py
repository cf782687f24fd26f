"""Predistorters against each other and against none, at equal output power."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dpdgen.arrays import Complex
from dpdgen.captures.capture import Capture
from dpdgen.errors import CheckError
from dpdgen.fixed.engine import evaluate_fixed
from dpdgen.instruments.bench import Bench, Observation
from dpdgen.models.predistorter import FULL_SCALE, Predistorter
from dpdgen.signals.demodulation import qam_evm_db
from dpdgen.signals.metrics import Aclr, evm_percent, inband_evm_db, loop_aclr, nmse_db, power_db
from dpdgen.signals.waveforms import Waveform

NO_DPD = "no DPD"
_TOLERANCE_DB = 0.05  # third-order leakage moves twice as far, so the ACLR is then right to 0.1 dB
_MOST_TRIES = 6  # each costs a capture; a power that has not settled by then is drifting


def predistorted(model: Predistorter | None, wanted: Complex) -> Complex:
    """The fixed-point output for a loop, in the bench's units.

    A wanted peak of 1 is the most that the model can deliver. An output of 1 is the peak of the capture that
    it was made from.
    """
    if model is None:
        return wanted
    clamp, peak = ((steps or FULL_SCALE) * model.lsb for steps in (model.clamp, model.capture_peak or model.limit))
    return evaluate_fixed(model, wanted * clamp, loop=True) / peak


@dataclass(frozen=True, eq=False)
class Playback:
    pa_in: Complex
    seen: Observation
    aclr: Aclr

    @property
    def output_dbm(self) -> float:
        return power_db(self.seen.output)


def at_equal_power(
    bench: Bench, models: Sequence[Predistorter | None], waveform: Waveform, label: str, with_readings: bool = False
) -> list[Playback]:
    """At the highest output power that all of them reach. Only the samples are scaled, and only ever down."""

    def play(model: Predistorter | None, level_db: float) -> Playback:
        pa_in = predistorted(model, waveform.samples * 10 ** (level_db / 20))
        seen = bench.observe(label, pa_in, with_readings)
        return Playback(pa_in, seen, loop_aclr(seen.output, waveform.channel))

    def levelled(model: Predistorter | None, playback: Playback) -> Playback:
        level_db, slope = 0.0, 1.0
        for _ in range(_MOST_TRIES):
            excess_db = playback.output_dbm - target_dbm
            if abs(excess_db) <= _TOLERANCE_DB:
                return playback
            move_db = min(-excess_db / slope, -level_db)
            level_db += move_db
            last, playback = playback, play(model, level_db)
            slope = min(max((playback.output_dbm - last.output_dbm) / move_db, 0.3), 1.2) if move_db else 1.0
        raise CheckError(
            f"The output power would not settle within {_TOLERANCE_DB} dB of {target_dbm:.2f} dBm. "
            "Let the PA warm up, or raise settle_s."
        )

    loudest = [play(model, 0.0) for model in models]
    target_dbm = min(playback.output_dbm for playback in loudest)
    return [levelled(model, playback) for model, playback in zip(models, loudest, strict=True)]


@dataclass(frozen=True)
class Row:
    """`nmse_db` is fitted, on the validation split of the model's own capture. What follows is from the bench."""

    name: str
    kind: str
    flops: int
    coefficients: int
    nmse_db: float | None
    evm_percent: float
    evm_db: float
    aclr_db: float
    aclr_lower_db: float
    aclr_upper_db: float
    input_dbm: float
    output_dbm: float
    readings: dict[str, float]


def compare(
    bench: Bench, models: Mapping[str, Predistorter], waveform: Waveform, capture: Capture
) -> tuple[list[Row], list[Complex]]:
    """The table, which starts with no predistortion, and the output behind each row."""
    entries: dict[str, Predistorter | None] = {NO_DPD: None, **models}
    playbacks = at_equal_power(bench, list(entries.values()), waveform, "test", with_readings=True)

    def row(name: str, model: Predistorter | None, playback: Playback) -> Row:
        output, (lower, upper, worst) = playback.seen.output, playback.aclr
        if waveform.symbols is None:
            evm_db = inband_evm_db(output, waveform.samples, waveform.channel)
        else:
            evm_db = qam_evm_db(output, waveform)
        fit: tuple[str, int, int, float | None]
        if model is None:
            fit = "none", 0, 0, nmse_db(capture.validation.pa_out / capture.gain, capture.validation.pa_in)
        else:
            scores = model.record.fixed_nmse_db
            fit = model.kind, model.cost.flops, model.cost.parameters, scores.validation if scores else None
        levels = bench.levels.mean_dbm(playback.pa_in), playback.output_dbm
        return Row(name, *fit, evm_percent(evm_db), evm_db, worst, lower, upper, *levels, playback.seen.readings)

    rows = [row(*entry, playback) for entry, playback in zip(entries.items(), playbacks, strict=True)]
    return rows, [playback.seen.output for playback in playbacks]
