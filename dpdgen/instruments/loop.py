"""Capturing the data to train on, and learning with the bench in the loop."""

from dataclasses import dataclass, replace

from dpdgen.captures.capture import Capture, Split
from dpdgen.captures.conditioning import condition
from dpdgen.captures.reading import Recording
from dpdgen.captures.splitting import joined
from dpdgen.errors import CheckError, InputError
from dpdgen.instruments.bench import Bench
from dpdgen.instruments.comparison import at_equal_power, predistorted
from dpdgen.instruments.settings import LearningSettings
from dpdgen.instruments.stimuli import Stimuli
from dpdgen.models.predistorter import Predistorter
from dpdgen.training.options import TrainingOptions
from dpdgen.training.steps import train_model


def capture_splits(bench: Bench, stimuli: Stimuli, source: str) -> Capture:
    """Each waveform without predistortion. The checks of any other capture apply."""
    bench.calibrate()
    channel = stimuli.train.channel
    rate, pairs, shows_modulator = channel.sample_rate_hz, [], True
    for name, waveform in stimuli._asdict().items():
        seen = bench.observe("drive", waveform.samples)
        shows_modulator &= seen.shows_modulator
        pa_in = Recording(waveform.samples, f"the {name} input", rate, channel.bandwidth_hz)
        output = seen.output + seen.ambiguous  # conditioning finds that part again, and reports it
        pairs.append((pa_in, Recording(output, f"the {name} output", rate, span_hz=channel.span_hz)))
    try:
        examined = condition(
            pairs, source, aligning=False, are_splits=True, carriers=channel.carriers, shows_modulator=shows_modulator
        )
        return examined.accepted().for_training(correct_modulator=False)
    except InputError as error:
        raise CheckError(f"{error} Start the next run in another folder.") from error


@dataclass(frozen=True)
class Iteration:
    """Worst ACLR on the validation waveform at equal power: of the best so far, and of this attempt."""

    max_flops: int
    number: int
    before_db: float
    after_db: float
    kept: bool


def learn(
    bench: Bench, stimuli: Stimuli, capture: Capture, settings: LearningSettings, max_flops: int
) -> tuple[Predistorter | None, list[Iteration]]:
    """The bench judges each attempt, and one that is no better is rolled back. None if the first was."""
    amplifier = bench if settings.method == "ilc" else None
    assert settings.method != "none"
    options = TrainingOptions(learning=settings.method, model=settings.model, max_flops=max_flops)
    best, history, data = None, [], capture
    for number in range(1, (settings.iterations if settings.method == "indirect" else 1) + 1):
        if best is not None:
            data = _with_predistortion(bench, stimuli, capture, best)
        try:
            trial = train_model(data, options, amplifier=amplifier)
        except CheckError:
            if best is None:
                raise
            break  # a further pass that is predicted to do harm is not worth playing
        before, after = (
            p.aclr.worst_db for p in at_equal_power(bench, [best, trial], stimuli.validation, "validation")
        )
        history.append(Iteration(max_flops, number, before, after, after < before))
        if not history[-1].kept:
            break
        best = trial
    return best, history


def _with_predistortion(bench: Bench, stimuli: Stimuli, first: Capture, model: Predistorter) -> Capture:
    """The first capture stays in the training split, so that the range of amplitudes cannot shrink."""
    inputs = [predistorted(model, waveform.samples) for waveform in (stimuli.train, stimuli.validation)]
    train, validation = (Split(pa_in, bench(pa_in)) for pa_in in inputs)
    return replace(first, train=joined([first.train, train]), validation=validation)
