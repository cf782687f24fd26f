"""`dpdgen train`."""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dpdgen.api import arguments
from dpdgen.api.load import loaded
from dpdgen.arrays import Complex
from dpdgen.captures.capture import Capture
from dpdgen.errors import CheckError, InputError
from dpdgen.files import keep_earlier
from dpdgen.modelfile.file import check_model_path, save_model
from dpdgen.models.predistorter import Predistorter
from dpdgen.options import takes
from dpdgen.signals.amplifier import Amplifier
from dpdgen.training.goals import choose
from dpdgen.training.options import TrainingOptions
from dpdgen.training.refit import refit
from dpdgen.training.setting import Setting
from dpdgen.training.trainer import Trainer
from dpdgen.training.wanted import read_wanted

_INHERITED = ("model", "recipe", "learning", "target_gain", "adjacent_weight", "correct_modulator")


def _checked(amplifier: Amplifier) -> Amplifier:
    def call(pa_in: Complex) -> Complex:
        pa_out = np.asarray(amplifier(pa_in.copy()), complex)
        if pa_out.shape != pa_in.shape or not np.isfinite(pa_out).all():
            raise InputError(
                f"The amplifier must give one finite complex sample for each input; for {len(pa_in):,} it gave "
                f"an array of shape {pa_out.shape}, with {np.count_nonzero(~np.isfinite(pa_out)):,} not finite."
            )
        return pa_out

    return call


def _is_gain_of(model: Predistorter, choice: str | complex) -> bool:
    with suppress(ValueError):
        return math.isclose(abs(complex(choice)), abs(model.target_gain), rel_tol=0.01)
    return choice == model.record.options.get("target_gain")


def _refit_options(like: Predistorter, options: TrainingOptions) -> TrainingOptions:
    given = options.given()
    if "target_gain" in given and not _is_gain_of(like, given.pop("target_gain")):
        raise InputError(f"`like` keeps the model's gain of {abs(like.target_gain):.4g}, so leave out `target_gain`.")
    if extra := sorted(given.keys() - {"learning", "adjacent_weight", "seed", "correct_modulator"}):
        raise InputError(f"`like` keeps the model's structure, so leave out `{extra[0]}`.")
    inherited: dict[str, Any] = {name: value for name, value in like.record.options.items() if name in _INHERITED}
    return TrainingOptions(**(inherited | given))


def prepared(capture: Capture, options: TrainingOptions) -> tuple[Capture, TrainingOptions]:
    """The modulator's faults are corrected if the user says so, or if the capture shows them to be its own."""
    capture = capture.for_training(options.correct_modulator)
    return capture, replace(options, correct_modulator=options.correct_modulator or capture.shows_modulator)


@takes(arguments.Train)
def train(given: arguments.Train) -> Predistorter:
    """Fit a predistorter to a capture, choose its word lengths, and save it to `out` if that is given."""
    capture, out, like, wanted, options = (
        given.capture,
        given.out,
        given.like,
        given.wanted,
        given.select(TrainingOptions),
    )
    amplifier = None if given.amplifier is None else _checked(given.amplifier)
    if out is not None:
        check_model_path(Path(out))
    if like is not None and capture.is_demo:
        raise InputError(
            "A refit needs a new capture of the amplifier. Name it as `data`, or with `pa_in` and `pa_out`."
        )
    earlier = None if like is None else loaded(like)
    capture, chosen = prepared(capture, _refit_options(earlier, options) if earlier else options)
    signal = None if wanted is None else read_wanted(wanted, (earlier or capture).channel)
    capture = replace(capture, corrections=capture.corrections + (signal.notes if signal else ()))
    if earlier:
        model = refit(earlier, capture, chosen, signal, amplifier)
    else:
        trainer = Trainer(Setting(capture, chosen, signal), amplifier)
        network, others = choose(trainer)
        model = trainer.recorded(trainer.quantised(network), [network, *others])
    if model.record.prediction and (harm := model.record.prediction.harm):
        raise CheckError(
            f"This model is predicted to make the amplifier worse, {harm} (simulated), so it was not written. "
            "Try the default model and learning or a larger budget, and keep the wanted signal within the captured "
            "range."
        )
    model = replace(model, record=replace(model.record, command=given.command))
    if out is not None:
        keep_earlier(like, out)
        save_model(model, Path(out))
    return model
