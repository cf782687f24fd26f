"""From a capture and options to a finished predistorter."""

import copy
import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property
from importlib.metadata import version

import numpy as np

from dpdgen.captures.capture import Capture, Split
from dpdgen.errors import CheckError
from dpdgen.fixed.engine import evaluate_fixed
from dpdgen.models.cost import Measure
from dpdgen.models.evaluation import evaluate
from dpdgen.models.network import Network
from dpdgen.models.predistorter import Predistorter
from dpdgen.models.record import CurvePoint, Linearity, Prediction, Record
from dpdgen.progress import step
from dpdgen.signals.amplifier import Amplifier
from dpdgen.signals.metrics import decibels, power
from dpdgen.training.assessment import Engine, Simulation, model_error, post_inverse_db, scores
from dpdgen.training.candidates import Candidates
from dpdgen.training.dense import DenseFit
from dpdgen.training.derivatives import Evaluation
from dpdgen.training.excerpts import excerpt
from dpdgen.training.forward import fit_forward_model
from dpdgen.training.learning import Indirect, Lesson, ThroughAmplifier
from dpdgen.training.options import TrainingOptions
from dpdgen.training.quantisation import quantisations
from dpdgen.training.setting import Setting
from dpdgen.training.sparse import SparseFit

_MEASURED_WEIGHT = 0.25
_CYCLES, _LARGE_BUDGET = 4, 700  # beyond it, half as many: they cost more there and gain less
_CURVE_SAMPLES = 32768
_LAYERS = 2
_LOSS_SHARE = 0.6  # of the allowed loss, on the validation split; the rest is margin for other signals
_INTERFACE_NOISE = 1e-7  # the most that may be blamed on the 16-bit input and output


class Trainer:
    """Holds what the models of one capture share. Without an `amplifier`, it fits a model of one."""

    def __init__(self, setting: Setting, amplifier: Amplifier | None = None) -> None:
        self.options, self.setting, self._given = setting.options, setting, amplifier

    @cached_property
    def amplifier(self) -> Amplifier:
        return self._given or fit_forward_model(self.setting)

    @cached_property
    def lesson(self) -> Lesson:
        if self.options.method == "indirect":
            return Indirect(self.setting)
        weight = 0.0 if self._given else _MEASURED_WEIGHT
        return ThroughAmplifier(self.setting, self.amplifier, weight if self.options.target_nmse is None else 3.0)

    @cached_property
    def simulation(self) -> Simulation:
        setting = self.setting
        return Simulation(setting.wanted.samples, self.amplifier, setting.capture.channel, setting.drive)

    def model_error(self, split: Split) -> tuple[float, Linearity] | None:
        return None if self._given else model_error(self.amplifier, split, self.setting.capture.channel)

    @cached_property
    def dense(self) -> DenseFit:
        return DenseFit(self.options, self.setting.dictionary, self.lesson.train, self.lesson.validation)

    def sibling(self, options: TrainingOptions) -> "Trainer":
        """For another model family that learns in the same way."""
        other = copy.copy(self)
        vars(other).update(options=options, amplifier=self.amplifier, lesson=self.lesson)
        vars(other).pop("dense", None)
        return other

    def sparse(self, measure: Measure) -> SparseFit:
        activation, modulator = self.options.activation or "relu", self.options.correct_modulator
        candidates = Candidates(self.lesson.train, self.setting.dictionary, activation, _LAYERS, modulator)
        return SparseFit(candidates, self.lesson.validation, measure, self.options.seed)

    def grown(self, fit: SparseFit, budget: int, start: Network | None = None) -> Network:
        start = start or Network({}, tabulated=self.options.model == "lut")
        cycles = _CYCLES if budget <= _LARGE_BUDGET else _CYCLES // 2
        return fit.best(start, budget, cycles, f"Growing and pruning to {budget:,} {fit.measure}")

    def networks(self, measure: Measure, budget: int) -> list[Network]:
        """The best network within the budget, and whatever cheaper ones came with it."""
        if not self.options.is_sparse:
            return self.dense.networks(measure, budget)
        fit = self.sparse(measure)
        best = self.grown(fit, budget)
        return fit.curve(best) if best.weights else []

    def predistorter(self, network: Network) -> Predistorter:
        return self.setting.predistorter(self.options.model, network)

    def loss(self, network: Network) -> float:
        return Evaluation(network, self.lesson.validation).loss

    def point(self, network: Network) -> CurvePoint:
        model, split = self.predistorter(network), excerpt(self.setting.capture.validation, _CURVE_SAMPLES)
        return CurvePoint(
            model.cost.flops, model.cost.ops, model.cost.parameters, post_inverse_db(model, split, evaluate)
        )

    def figures(self, model: Predistorter, engine: Engine, aclr: bool = True) -> dict[str, float]:
        """NMSE on the validation split, and the simulated ACLR where there is one."""
        figures = {"NMSE": post_inverse_db(model, self.setting.capture.validation, engine)}
        if aclr and (leakage := self.simulation.linearity(self.simulation.output(model, engine)).aclr_db) is not None:
            figures["ACLR"] = leakage
        return figures

    def quantised(self, network: Network) -> Predistorter:
        """The shortest words that lose no more than the options allow, and still meet their targets."""
        model, targets = self.predistorter(network), self.options.targets
        allowed = 10 ** (_LOSS_SHARE * self.options.fixed_loss / 10) - 1
        with step("Choosing word lengths"):
            models = quantisations(model, self.lesson.train, allowed * self.loss(network))
            finest, worst = self.figures(models[-1], evaluate_fixed), {}
            for name, exact in self.figures(model, evaluate).items():
                finest.setdefault(name, exact)
                # No word length inside removes the noise of the 16-bit samples themselves.
                interface = min(max(10 ** (finest[name] / 10) - 10 ** (exact / 10), 0), _INTERFACE_NOISE)
                bound = decibels(10 ** (exact / 10) * (1 + allowed) + 1.5 * interface)
                worst[name] = min(bound, targets.get(name, math.inf))
            for fixed in models:
                if all(value <= worst.get(name, 0) for name, value in self.figures(fixed, evaluate_fixed).items()):
                    return fixed
        raise CheckError(
            f"No word lengths keep the fixed-point model within {self.options.fixed_loss:g} dB of the float one"
            f"{' and on its target' * bool(targets)}. Raise `fixed_loss`, or choose another `seed`."
        )

    def recorded(self, model: Predistorter, networks: Sequence[Network]) -> Predistorter:
        setting, capture = self.setting, self.setting.capture
        bare_power, errors = power((capture.first or capture.train).pa_out), self.model_error(capture.test)
        model = recorded(model, capture, self.options, self.simulation, setting.wanted.rms, bare_power, errors)
        curve = tuple(sorted(map(self.point, networks), key=lambda point: point.flops))
        return replace(model, record=replace(model.record, curve=curve))


def recorded(
    model: Predistorter,
    capture: Capture,
    options: TrainingOptions,
    simulation: Simulation,
    rated_rms: float,
    bare_power: float,
    errors: tuple[float, Linearity] | None,
) -> Predistorter:
    """With its figures. `bare_power` is the capture's output power, and `errors` are the amplifier model's."""
    with step("Scoring the model"):
        wanted, after = simulation.wanted, simulation.output(model)
        before = simulation.bare_output(after, capture.gain)
        backoff_db = decibels(bare_power / power(after) * power(wanted) / rated_rms**2)
        prediction = Prediction(simulation.linearity(before), simulation.linearity(after), backoff_db, *errors or ())
        notes = capture.notes
        if model.clamp and (peak := float(np.abs(wanted).max())) > (model.clamp + 1) * model.lsb:
            excess_db = decibels((peak / model.clamp / model.lsb) ** 2)
            notes += (f"The wanted signal peaks {excess_db:.1f} dB above the clamp, and the figures show that.",)
        stated = asdict(options) | {"learning": options.method}
        stated["target_gain"] = str(gain) if isinstance(gain := options.target_gain, complex) else gain
        stated["hidden"] = ",".join(map(str, options.hidden or ())) or None
        record = Record(
            nmse_db=scores(model, capture, evaluate),
            fixed_nmse_db=scores(model, capture, evaluate_fixed),
            prediction=prediction,
            source=capture.source,
            data_sha256=capture.digest,
            corrections=notes,
            options={name: value for name, value in stated.items() if value is not None},
            versions={name: version(name) for name in ("dpdgen", "numpy", "scipy")},
            rated_rms=rated_rms,
        )
    kept = replace(model.excerpt, wanted=wanted, before=simulation.shown(before), after=simulation.shown(after))
    return replace(model, excerpt=kept, record=record)
