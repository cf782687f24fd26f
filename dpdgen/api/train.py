"""`dpdgen train`."""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from dpdgen.api import arguments
from dpdgen.api.load import loaded
from dpdgen.arrays import Complex
from dpdgen.errors import InputError
from dpdgen.files import keep_earlier
from dpdgen.fixed.engine import lowered
from dpdgen.modelfile.file import check_model_path, save_model
from dpdgen.models.predistorter import Predistorter
from dpdgen.options import takes
from dpdgen.signals.amplifier import Amplifier
from dpdgen.training.options import TrainingOptions
from dpdgen.training.refit import refit
from dpdgen.training.steps import train_model
from dpdgen.training.wanted import read_wanted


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


def _refit_options(like: Predistorter, options: TrainingOptions) -> TrainingOptions:
    given = options.given()
    with suppress(KeyError, ValueError):  # the model's own gain as a number asks for nothing new
        if math.isclose(abs(complex(given["target_gain"])), abs(like.target_gain), rel_tol=0.01):
            del given["target_gain"]
    if extra := sorted(given.keys() - {"learning", "adjacent_weight", "seed", "correct_modulator"}):
        kept = f"gain of {abs(like.target_gain):.4g}" if extra[0] == "target_gain" else "structure"
        raise InputError(f"`like` keeps the model's {kept}, so leave out `{extra[0]}`.")
    weight = given.get("adjacent_weight", like.record.adjacent_weight)
    return replace(options, learning="direct", adjacent_weight=weight)


@takes(arguments.Train)
def train(given: arguments.Train) -> Predistorter:
    """Fit a predistorter to a capture, choose its word lengths, and save it to `out` if that is given."""
    capture, options = given.capture, given.select(TrainingOptions)
    amplifier = given.amplifier and _checked(given.amplifier)
    if given.out is not None:
        check_model_path(Path(given.out))
    like = None if given.like is None else loaded(given.like)
    wanted = None if given.wanted is None else read_wanted(given.wanted, (like or capture).channel)
    if like is None:
        model = train_model(capture, options, wanted, amplifier)
    elif capture.is_demo:
        raise InputError(
            "A refit needs a new capture of the amplifier. Name it as `data`, or with `pa_in` and `pa_out`."
        )
    else:
        model = refit(like, capture, _refit_options(like, options), wanted, amplifier)
    model = lowered(replace(model, record=replace(model.record, command=given.command)))
    if given.out is not None:
        keep_earlier(given.like, given.out)
        save_model(model, Path(given.out))
    return model
