"""An existing model, judged on a new capture of its amplifier or on other traffic."""

from dataclasses import dataclass, replace
from functools import partial

from dpdgen.amplifiers.observation import receiver_of
from dpdgen.captures.capture import Capture
from dpdgen.errors import CheckError
from dpdgen.fixed.engine import evaluate_fixed
from dpdgen.models.predistorter import FULL_SCALE, Predistorter
from dpdgen.models.record import FIGURES
from dpdgen.progress import step
from dpdgen.training.assessment import Testbed, assess, with_sweep
from dpdgen.training.earlier import check_rate, earlier_amplifier, first_model
from dpdgen.training.options import TrainingOptions
from dpdgen.training.steps import testbed_of
from dpdgen.training.sweeps import missing_evidence
from dpdgen.training.wanted import Wanted, check_level

_NO_THROUGH = "The model's own capture had `through` and this one has not, so the EVM includes the receiver's ripple."


@dataclass(frozen=True)
class Evaluation:
    """`model` has the new capture's record, with no prediction if that capture cannot vouch for the wanted signal."""

    model: Predistorter

    def require(self) -> None:
        """Raise `CheckError` if the model is predicted to do harm, to the wanted signal or in a sweep."""
        record = self.model.record
        if harm := (record.prediction and record.prediction.harm) or record.sweep_harm:
            raise CheckError(
                f"This model is predicted to make the amplifier worse, {harm} (simulated). "
                "Refit it or train a new one, and keep the wanted signal within the trained range."
            )

    def summary(self) -> dict[str, object]:
        """The result as plain values, for JSON."""
        unknown = {
            **{case: dict.fromkeys(FIGURES) for case in ("without", "with")},
            **dict.fromkeys(("aclr_range_db", "evm_range_db", "advice", "backoff_db", "forward_nmse_db")),
            **self.model.record.sweep_summary(),
        }
        return {"simulated": unknown} | self.model.summary()


def _on_first_receiver(capture: Capture, model: Predistorter) -> Capture:
    """The whole capture stays, since a model of slow memory needs its history."""
    earlier = earlier_amplifier(first_model(model), capture).latest
    receiver = receiver_of(capture, earlier, partial(evaluate_fixed, model))
    notes = [*receiver.notes, receiver.doubt, _NO_THROUGH * (model.record.is_equalised and not capture.is_equalised)]
    return replace(
        capture,
        train=capture.train.through(receiver.removed),
        validation=capture.validation.through(receiver.removed),
        test=capture.test.through(receiver.removed),
        first=capture.first and capture.first.through(receiver.removed),
        channel=model.channel,
        gain=capture.gain / receiver.gain,
        corrections=(*capture.corrections, *filter(None, notes)),
    )


def corrects_modulator(model: Predistorter) -> bool:
    return model.kind != "imported" and any(head.basis in ("one", "image") for head in model.network.heads)


def testbed_for(model: Predistorter, capture: Capture, wanted: Wanted | None) -> Testbed:
    """The amplifier of a new capture, on the model's own receiver. `wanted` replaces the model's wanted signal."""
    check_rate(capture, model)
    if wanted:
        check_level(wanted, (model.clamp or FULL_SCALE) * model.lsb)
    # A model that corrects leakage or an image takes them for the transmitter's, so they must stay in the capture.
    modulator = corrects_modulator(model)
    with step("Comparing the amplifier with its earlier self"):
        capture = _on_first_receiver(capture.for_training(modulator), model)
    testbed = testbed_of(capture, TrainingOptions(correct_modulator=modulator))
    return replace(testbed, wanted=wanted or Wanted(model.excerpt.wanted, model.rated_rms))


def evaluate_model(model: Predistorter, capture: Capture, wanted: Wanted | None) -> Evaluation:
    testbed = testbed_for(model, capture, wanted)
    judged = with_sweep(assess(model, testbed, TrainingOptions(), []), testbed)
    record = replace(judged.record, options=model.record.options)
    pa_in = evaluate_fixed(model, testbed.wanted.samples, loop=True)
    assert record.prediction
    if gap := missing_evidence(testbed.scaled.train.pa_in, testbed.simulation, pa_in, record.prediction.range().worst):
        note = (
            f"This capture is {gap} to vouch for the wanted signal, so that has no figures. Capture a signal that is "
            "as wide, and that peaks as high as the predistorter's output."
        )
        record = replace(record, prediction=None, corrections=(*record.corrections, note))
    return Evaluation(replace(judged, record=record))
