"""What a capture shows of the amplifier and the receiver."""

from dataclasses import dataclass

import numpy as np

from dpdgen.arrays import TINY, Complex, Integers
from dpdgen.captures.amplifier_fit import LINEAR_TERMS, AmplifierFit, fitting_rows, regressors, signal_rows, solve
from dpdgen.captures.capture import Split
from dpdgen.captures.occupancy import noise_floor, steady_floor, survey
from dpdgen.signals.metrics import Spectrum, decibels, least_squares_gain, power

_MOST_ROWS = 50_000  # bounds the time that the checks take on a long capture


@dataclass(frozen=True, eq=False)
class Figures:
    """Levels in dB are relative to the output's mean power outside silences. `fit` is the modelled output at `rows`."""

    rows: Integers
    pa_in: Complex
    pa_out: Complex
    fit: Complex
    input_spectrum: Spectrum
    output_spectrum: Spectrum
    nmse_db: float  # with nothing but a gain: the output over it, against the input
    nonlinear_db: float
    linear_db: float  # from frequency response alone
    unexplained_db: float
    noise_floor_db: float
    compression_db: float  # how much less gain the peaks have than the quiet samples
    is_output_noisier: bool  # by 3 dB, so it is the signal that a receiver recorded


def measure(whole: Split, sample_rate_hz: float) -> Figures:
    usable = signal_rows(whole)
    rows = usable[:: len(usable) // _MOST_ROWS + 1]
    x, y = whole.pa_in[rows], whole.pa_out[rows]

    few, peak = fitting_rows(whole.pa_in, rows), float(np.abs(whole.pa_in).max())
    columns, target = regressors(whole.pa_in, few, peak), whole.pa_out[few]
    total = power(target) or 1.0

    def left_by(part: Complex) -> float:
        """Corrected for the noise that the fit itself takes up."""
        return power(target - part @ solve(part, target)) / total * len(few) / (len(few) - len(part.T))

    by_gain, by_filter, by_all = map(left_by, (whole.pa_in[few, None], columns[:, :LINEAR_TERMS], columns))
    fit = AmplifierFit(solve(columns, target), peak).output(whole.pa_in, rows)
    output_spectrum = survey(whole.pa_out, sample_rate_hz)
    gain = least_squares_gain(whole.pa_in, whole.pa_out) or TINY
    return Figures(
        rows,
        x,
        y,
        fit,
        survey(whole.pa_in, sample_rate_hz),
        output_spectrum,
        nmse_db=decibels(power(whole.pa_out - gain * whole.pa_in) / max(abs(gain) ** 2 * power(whole.pa_in), TINY)),
        nonlinear_db=decibels(by_filter - by_all),
        linear_db=decibels(by_gain - by_filter),
        unexplained_db=decibels(by_all),
        noise_floor_db=decibels(min(noise_floor(output_spectrum), by_all)),
        compression_db=_compression_db(x, y),
        is_output_noisier=steady_floor(whole.pa_out) > 2 * steady_floor(whole.pa_in),
    )


def _compression_db(x: Complex, y: Complex) -> float:
    order = np.argsort(np.abs(x))
    order = order[x[order] != 0]
    if len(order) < 100:
        return 0.0
    quiet, loud = order[: len(order) // 4], order[-max(10, len(order) // 1000) :]
    gains = [abs(least_squares_gain(x[part], y[part])) ** 2 for part in (quiet, loud)]
    return decibels(gains[0] / max(gains[1], TINY))
