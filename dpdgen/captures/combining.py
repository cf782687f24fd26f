"""Several captures of one amplifier: which were predistorted, and how each is brought onto one phase and scale."""

from dataclasses import replace

import numpy as np

from dpdgen.arrays import Complex
from dpdgen.captures.alignment import shows_memory
from dpdgen.captures.amplifier_fit import fitting_rows, regressors, signal_rows, solve
from dpdgen.captures.capture import Split
from dpdgen.captures.checks import Finding
from dpdgen.captures.drift import recent_power
from dpdgen.captures.occupancy import occupied_band, regrowth_db, survey
from dpdgen.signals.metrics import decibels, power

_SAME_PHASE = 0.005  # radians; an error of -46 dB
_SAME_GAIN = 0.03  # an amplifier's own gain moves this much with its mean power
_CLOSE = 1e-3  # and captures that differ by -30 dB may differ only in that
_VISIBLE = 3e-5  # -45 dB; a normalised input that matters less than this does no harm
_WIDENED_DB = 20.0  # noise can make a predistorted output seem this much wider than its input, at low drive
_WIDER_DB = 2.0  # the skirts of two plain waveforms of one kind differ by less
_MOST_OWN_GAIN = 0.2  # trapping and heat move a gain by up to about 1.5 dB between full and low drive
_SEEN_MEMORY = 100, 1000  # samples; a slower memory hardly varies within one capture
_SEEN_SHARE = 0.3  # of a change of gain; where such memory explains this much, slower memory explains the rest


def are_predistorted(pairs: list[tuple[Complex, Complex]]) -> list[bool]:
    """An amplifier widens the spectrum of a plain input far more than that of a predistorted one, if at all.

    Inputs and outputs need not be aligned. Captures are compared with each other, so at least one counts as plain.
    """

    def regrowth(samples: Complex) -> float:
        measured = survey(samples)
        return regrowth_db(measured, occupied_band(measured))

    if len(pairs) == 1:
        return [False]
    before = {k: regrowth(x) for k, (x, _) in enumerate(pairs) if shows_memory(x)}
    widening = {k: regrowth(pairs[k][1]) - own for k, own in before.items()}
    plainest = max(widening, key=widening.__getitem__, default=0)
    least = min(widening.get(plainest, 0) / 2, _WIDENED_DB)
    return [
        k in before and least > max(widening[k], 0) and before[k] > before[plainest] + _WIDER_DB
        for k in range(len(pairs))
    ]


def gain_matched(first: Split, other: Split, name: str) -> tuple[Split, list[str], list[Finding]]:
    """Separate captures have their own oscillator phase, and perhaps their own receiver gain."""
    factor, distance, noise = _compared(first, other)
    notes, findings, change, is_normalised = [], [], 1 + 0j, False
    if abs(np.angle(factor)) > _SAME_PHASE:
        change *= factor / abs(factor)
        notes.append(f"Shifted the output's phase by {np.degrees(np.angle(factor)):.1f} degrees to match.")
    if abs(abs(factor) - 1) > _SAME_GAIN and not _is_own_gain(first, other, abs(factor)):
        change *= abs(factor)
        notes.append(f"Scaled the output by {decibels(abs(factor) ** 2):.2f} dB to match.")
        if distance > _VISIBLE:  # perhaps it is the input that has the other scale
            is_normalised = _compared(first, replace(other, pa_in=other.pa_in / abs(factor)))[1] < distance / 4
    if is_normalised or distance > max(3 * noise, _CLOSE):
        message = (
            f"The captures disagree: {name} shows another amplifier than the others ({decibels(distance):.0f} dB "
            "apart). Inputs at different powers must keep their relative scale; do not normalise each one."
        )
        findings.append(Finding("inconsistent", True, message))
    return other.through(lambda samples: change * samples), notes, findings


def _is_own_gain(first: Split, other: Split, factor: float) -> bool:
    """Whether the gain differs because the mean power does, as each capture's own changes of power suggest."""
    if abs(factor - 1) > _MOST_OWN_GAIN:
        return False
    return abs(abs(_compared(first, other, _SEEN_MEMORY)[0]) - 1) < (1 - _SEEN_SHARE) * abs(factor - 1)


def _compared(first: Split, other: Split, time_constants: tuple[int, ...] = ()) -> tuple[complex, float, float]:
    """The factor for `other`'s output; then, as shares of the power, what still sets the two apart, and their noise.

    One model is fitted to both. Neither could predict the other if its input were narrower or quieter.
    Its gain follows the recent power with these `time_constants`, in samples.
    """
    peak = max(float(np.abs(split.pa_in).max()) for split in (first, other))

    def equations(split: Split) -> tuple[Complex, Complex]:
        """Weighted so that a quiet capture counts as much as a loud one."""
        rows = fitting_rows(split.pa_in, signal_rows(split))
        weight = 1 / np.linalg.norm(split.pa_in[rows])
        slow = [split.pa_in[rows] * recent_power(split.pa_in, rows, samples) / peak**3 for samples in time_constants]
        return weight * np.column_stack([regressors(split.pa_in, rows, peak), *slow]), weight * split.pa_out[rows]

    def left(columns: Complex, target: Complex) -> Complex:
        return np.asarray(target - columns @ solve(columns, target))

    (known, wanted), (columns, found) = equations(first), equations(other)
    both = np.vstack([known, columns])
    of_first, of_other = left(both, np.r_[wanted, 0 * found]), left(both, np.r_[0 * wanted, found])
    rotation = np.exp(1j * np.angle(np.vdot(of_other, -of_first)))
    factor = complex(rotation * np.sqrt(power(of_first) / power(of_other)))  # least squares would let noise shrink it
    total = power(np.r_[wanted, factor * found])
    together = power(of_first + factor * of_other) / total
    apart = power(np.r_[left(known, wanted), factor * left(columns, found)]) / total
    return factor, 4 * (together - apart), apart  # the joint fit lies halfway between the two
