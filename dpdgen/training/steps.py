"""From a capture to a finished predistorter, in the order of the work."""

from dpdgen.amplifiers.forward import fit_forward_model
from dpdgen.amplifiers.scaled_capture import scale_capture
from dpdgen.amplifiers.seen import seen_in
from dpdgen.captures.capture import Capture
from dpdgen.captures.gain import target_gain
from dpdgen.features.dictionary import Dictionary
from dpdgen.models.predistorter import Predistorter
from dpdgen.signals.amplifier import Amplifier
from dpdgen.training.assessment import Testbed, assess, refuse_harm, with_sweep
from dpdgen.training.fit import fit
from dpdgen.training.options import DEFAULT_MEMORY, DEFAULT_ORDER, TrainingOptions
from dpdgen.training.problem import Problem, pose
from dpdgen.training.shortest_words import quantise
from dpdgen.training.wanted import Wanted, captured_input, check_level


def testbed_of(
    capture: Capture, options: TrainingOptions, wanted: Wanted | None = None, amplifier: Amplifier | None = None
) -> Testbed:
    """The amplifier is modelled unless it is given."""
    capture = capture.for_training(options.correct_modulator)
    usual = Dictionary(DEFAULT_MEMORY, options.order or DEFAULT_ORDER, 0, options.iq_products, options.carrier_phase)
    gain, modulator = target_gain(capture, options.target_gain), options.correct_modulator or capture.shows_modulator
    scaled = scale_capture(capture, gain, usual, options.memory, options.lookahead, modulator)
    if wanted:
        check_level(wanted, scaled.reach)
    rated = wanted or captured_input(capture, scaled.reach / scaled.drive)
    seen = seen_in(scaled)
    return Testbed(scaled, rated, amplifier or fit_forward_model(scaled, seen), amplifier is not None, [*seen.slow])


def prepare(
    capture: Capture, options: TrainingOptions, wanted: Wanted | None = None, amplifier: Amplifier | None = None
) -> tuple[Testbed, Problem]:
    """What all models of one capture share."""
    testbed = testbed_of(capture, options, wanted, amplifier)
    is_captured = wanted is None and len(capture.train.recordings) == 1  # later inputs may be predistorted
    return testbed, pose(testbed.scaled, testbed.amplifier, testbed.slow, testbed.wanted, is_captured, options)


def train_model(
    capture: Capture, options: TrainingOptions, wanted: Wanted | None = None, amplifier: Amplifier | None = None
) -> Predistorter:
    testbed, problem = prepare(capture, options, wanted, amplifier)
    network, others = fit(problem, testbed, options)
    model = quantise(network, problem, testbed, options)
    return with_sweep(refuse_harm(assess(model, testbed, options, [network, *others])), testbed)
