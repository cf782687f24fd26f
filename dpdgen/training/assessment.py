"""How good a model is: its fit to the capture, and the linearity that it is predicted to give."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from importlib.metadata import version
from typing import NamedTuple

import numpy as np

from dpdgen.amplifiers.forward import ForwardModel
from dpdgen.amplifiers.scaled_capture import ScaledCapture
from dpdgen.arrays import around_peak
from dpdgen.captures.capture import Capture, Split
from dpdgen.errors import CheckError
from dpdgen.features.feature import Factor
from dpdgen.features.history import replayed
from dpdgen.fitting.excerpts import excerpt, settled
from dpdgen.fixed.engine import evaluate_fixed
from dpdgen.models.evaluation import evaluate
from dpdgen.models.network import Network
from dpdgen.models.predistorter import Predistorter
from dpdgen.models.record import SHOWN_SAMPLES, CurvePoint, Excerpt, Linearity, Prediction, Record, Scores
from dpdgen.progress import step
from dpdgen.signals import metrics
from dpdgen.signals.amplifier import Amplifier
from dpdgen.signals.channel import Channel
from dpdgen.signals.metrics import decibels, nmse_db, power
from dpdgen.training.options import TrainingOptions
from dpdgen.training.ranges import predicted_range
from dpdgen.training.simulation import Engine, Simulation
from dpdgen.training.sweeps import sweep
from dpdgen.training.wanted import Wanted, kept_signals

_FILTERED = (
    "The capture has far less regrowth in the adjacent channels than its compression implies. If the receiver cuts it "
    "off, the predistorter works blind there, and the range allows for that. Record at least three channel widths."
)
_CURVE_SAMPLES = 32768  # of the validation split, for each of the dozens of points on a cost curve


class Figures(NamedTuple):
    """What word lengths and targets are judged by: NMSE on the validation split, and simulated ACLR.

    For an ACLR target it is the worse end of the range.
    """

    nmse_db: float
    aclr_db: float | None


class ModelError(NamedTuple):
    """The NMSE of a model of the amplifier, and the linearity that its error alone would leave."""

    nmse_db: float
    resolution: Linearity


def post_inverse_db(model: Predistorter, split: Split, engine: Engine) -> float:
    """NMSE of the model on the PA output over the target gain, against the PA input."""
    slow = model.network.slow_envelopes
    output, split = replayed(split, lambda own: engine(model, own.pa_out / model.target_gain, loop=bool(slow)), slow)
    usable = split.usable(model.network.memory, model.lookahead)
    return nmse_db(output[usable], split.pa_in[usable])


def model_error(amplifier: Amplifier, split: Split, channel: Channel) -> ModelError:
    slow = amplifier.slow_envelopes if isinstance(amplifier, ForwardModel) else []
    output, split = replayed(excerpt(split, SHOWN_SAMPLES), lambda own: amplifier(own.pa_in), slow)
    modelled, measured = output * settled(split), split.pa_out * settled(split)
    lower, upper, _ = metrics.added_leakage(modelled - measured, measured, channel) or (None, None, None)
    evm_db = metrics.inband_evm_db(modelled, measured, channel)
    return ModelError(nmse_db(modelled, measured), Linearity(lower, upper, evm_db))


@dataclass(frozen=True, eq=False)
class Testbed:
    """What the models of one capture are judged on. `is_exact` says that the user gave the amplifier.

    `slow` are the slow envelopes that the capture shows to move it.
    """

    scaled: ScaledCapture
    wanted: Wanted
    amplifier: Amplifier
    is_exact: bool
    slow: Sequence[Factor]

    @property
    def simulation(self) -> Simulation:
        return Simulation(self.wanted.samples, self.amplifier, self.scaled.capture.channel, self.scaled.drive)

    @cached_property
    def _kept(self) -> Excerpt:
        return kept_signals(self.scaled.capture, self.wanted.samples)

    def predistorter(self, kind: str, network: Network) -> Predistorter:
        scaled = self.scaled
        clamp, limit = scaled.steps(scaled.reach), scaled.steps(scaled.drive)
        return Predistorter(kind, network, scaled.lsb, clamp, limit, scaled.gain, scaled.capture.channel, self._kept)

    def model_error(self, split: Split) -> ModelError | None:
        return None if self.is_exact else model_error(self.amplifier, split, self.scaled.capture.channel)

    def figures(self, model: Predistorter, engine: Engine, options: TrainingOptions) -> Figures:
        simulation, pa_in = self.simulation, engine(model, self.wanted.samples, loop=True)
        if options.target_aclr is None:
            linearity = simulation.linearity(simulation.amplified(pa_in))
        else:
            linearity = predicted_range(simulation, pa_in).worst
        return Figures(post_inverse_db(model, self.scaled.capture.validation, engine), linearity.aclr_db)

    def point(self, network: Network) -> CurvePoint:
        model, split = self.predistorter("", network), excerpt(self.scaled.capture.validation, _CURVE_SAMPLES)
        cost = model.cost
        return CurvePoint(cost.flops, cost.ops, cost.parameters, post_inverse_db(model, split, evaluate))


def with_record(
    model: Predistorter,
    capture: Capture,
    options: TrainingOptions,
    simulation: Simulation,
    wanted: Wanted,
    bare_power: float,
    error: ModelError | None,
) -> Predistorter:
    """With its figures. `bare_power` is the output power that the back-off is counted from."""
    with step("Scoring the model"):
        predistorted, bare = evaluate_fixed(model, simulation.wanted, loop=True), replace(simulation, offset=0.0)
        after = simulation.amplified(predistorted)
        plain = bare.bare_input(power(after), capture.gain)
        before = bare.amplified(plain)
        ranges = {
            "without": predicted_range(bare, plain, is_bare=True),
            "with": predicted_range(simulation, predistorted),
        }
        backoff_db = decibels(bare_power / power(after) * power(simulation.wanted) / wanted.rms**2)
        notes = capture.notes + wanted.notes
        if model.clamp and (peak := float(np.abs(wanted.samples).max()) / model.lsb) > model.clamp + 1:
            excess_db = decibels((peak / model.clamp) ** 2)
            notes += (f"The wanted signal peaks {excess_db:.1f} dB above the clamp, and the figures show that.",)
        own_db, after_db = (simulation.linearity(signal).aclr_db for signal in (simulation.wanted, after))
        if own_db is not None and after_db is not None and own_db > after_db - 3:
            notes += (f"The wanted signal's own ACLR is {own_db:.1f} dBc, and no predistorter gives much less.",)
        stated = asdict(options) | {"learning": options.method, "target_gain": str(options.target_gain)}
        stated["adjacent_weight"] = options.leakage_weight
        stated["hidden"] = ",".join(map(str, options.hidden or ())) or None
        float_scores, fixed_scores = (
            Scores(*(post_inverse_db(model, split, engine) for split in (capture.validation, capture.test)))
            for engine in (evaluate, evaluate_fixed)
        )
        prediction = Prediction(simulation.linearity(before), simulation.linearity(after), backoff_db, *error or ())
        record = Record(
            nmse_db=float_scores,
            fixed_nmse_db=fixed_scores,
            prediction=replace(prediction, ranges=ranges),
            source=capture.source,
            data_sha256=capture.digest,
            corrections=notes,
            options={name: value for name, value in stated.items() if value is not None},
            versions={name: version(name) for name in ("dpdgen", "numpy", "scipy")},
            rated_rms=wanted.rms,
            adjacent_weight=options.leakage_weight,
            is_equalised=capture.is_equalised,
        )
    shown = around_peak(simulation.wanted, SHOWN_SAMPLES)
    kept = replace(model.excerpt, wanted=wanted.samples, before=before[shown], after=after[shown])
    if model.network.slow_envelopes and len(after) > SHOWN_SAMPLES:  # a refit replays that part without its history
        kept = replace(kept, after=replace(simulation, wanted=simulation.wanted[shown]).output(model))
    return replace(model, excerpt=kept, record=record)


def assess(model: Predistorter, testbed: Testbed, options: TrainingOptions, curve: Sequence[Network]) -> Predistorter:
    """This is the only step of training that looks at the test split."""
    capture = testbed.scaled.capture
    if options.target_nmse is not None and options.method != "indirect":
        note = "For the NMSE target, the post-inverse weighs more in the loss than usual, which costs some ACLR."
        capture = replace(capture, corrections=(*capture.corrections, note))
    if isinstance(testbed.amplifier, ForwardModel) and testbed.amplifier.misfit.is_filtered:
        capture = replace(capture, corrections=(*capture.corrections, _FILTERED))
    bare_power, error = power((capture.first or capture.train).pa_out), testbed.model_error(capture.test)
    model = with_record(model, capture, options, testbed.simulation, testbed.wanted, bare_power, error)
    points = sorted(map(testbed.point, curve), key=lambda point: point.flops)
    return replace(model, record=replace(model.record, curve=tuple(points)))


def with_sweep(model: Predistorter, testbed: Testbed) -> Predistorter:
    if testbed.is_exact:  # it may be a bench, where each call is a measurement
        return model
    with step("Sweeping drive and traffic"):
        points = sweep(model, testbed.simulation, testbed.scaled.train.pa_in)
    return replace(model, record=replace(model.record, sweep=points))


def refuse_harm(model: Predistorter) -> Predistorter:
    if model.record.prediction and (harm := model.record.prediction.harm):
        raise CheckError(
            f"This model is predicted to make the amplifier worse, {harm} (simulated), so it was not written. "
            "Try the default model and learning or a larger budget, and keep the wanted signal within the captured "
            "range."
        )
    return model
