"""The gain that the predistorted amplifier is to have."""

import cmath

import numpy as np

from dpdgen.captures.amplifier_fit import AmplifierFit, fitting_rows, signal_rows, subsample
from dpdgen.captures.capture import Capture, Split
from dpdgen.captures.splitting import joined
from dpdgen.errors import InputError

_SAME_PEAK = 0.995  # the limiter holds a predistorted input just below the first capture's peak
_PEAKS = 15  # their median error corrects the fit, and one noisy sample does not move it


def target_gain(capture: Capture, choice: str | complex = "peak") -> complex:
    """Output units per input unit. A named gain has the least-squares gain's phase; a number has its own."""
    phase = capture.gain / abs(capture.gain)
    if choice == "mean":
        return capture.gain
    if choice == "peak":
        return peak_gain(capture.train) * phase
    if choice == "linear":
        return small_signal_gain(capture.train) * phase
    try:
        number = complex(choice)
    except TypeError, ValueError:
        number = 0j
    if not cmath.isfinite(number) or (number.real <= 0 and not number.imag):
        raise InputError(f"`target_gain` is peak, mean, linear or a number above zero, not {choice!r}.")
    return number


def _driven_hardest(split: Split) -> Split:
    """The first recording that reaches the highest input, so that further rounds do not move the gain."""
    wholes = [joined([split.part(here.start, here.stop) for here, _ in own]) for own in split.recordings.values()]
    highest = np.abs(split.pa_in).max()
    return next(whole for whole in wholes if np.abs(whole.pa_in).max() >= _SAME_PEAK * highest)


def peak_gain(split: Split) -> float:
    """The largest output over the largest input. A fit picks the peaks, so that noise cannot."""
    split = _driven_hardest(split)
    rows = fitting_rows(split.pa_in, signal_rows(split))
    amplifier = AmplifierFit.fit(split.pa_in, split.pa_out, rows)
    modelled = np.abs(amplifier.output(split.pa_in, rows))
    top = np.argsort(modelled)[-_PEAKS:]
    fit_error = np.median(np.abs(split.pa_out[rows[top]]) - modelled[top])
    return min(float(modelled.max() + fit_error), float(np.abs(split.pa_out).max())) / amplifier.peak


def small_signal_gain(split: Split) -> float:
    """The gain of the quietest third of the samples, extrapolated to no drive."""
    rows = subsample(signal_rows(split), 200_000)
    rows = rows[split.pa_in[rows] != 0]
    drive = np.abs(split.pa_in[rows])
    rows = rows[drive <= np.quantile(drive, 1 / 3)]
    x = split.pa_in[rows].astype(complex)
    scale = float(np.abs(x).max())
    x /= scale
    terms = np.column_stack([x, x * np.abs(x) ** 2, np.ones_like(x)])
    return float(abs(np.linalg.lstsq(terms, split.pa_out[rows])[0][0])) / scale
