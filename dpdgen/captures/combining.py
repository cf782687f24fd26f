"""Brings a further capture of an amplifier onto the phase and scale of the first."""

import numpy as np

from dpdgen.arrays import Complex
from dpdgen.captures.behaviour import fitting_rows, signal_rows, solve, terms
from dpdgen.captures.capture import Split
from dpdgen.captures.checks import Finding
from dpdgen.signals.metrics import decibels, least_squares_gain, power

_SAME_PHASE = 0.005  # radians
_SAME_GAIN = 0.03  # an amplifier's own gain moves this much with its mean power
_CLOSE = 1e-3  # and captures that differ by -30 dB may differ only in that


def harmonised(first: Split, other: Split, name: str) -> tuple[Split, list[str], list[Finding]]:
    """Separate captures have their own oscillator phase, and perhaps their own receiver gain.

    One description is fitted to both. Neither could predict the other if its input were narrower or quieter.
    """
    peak = max(float(np.abs(split.pa_in).max()) for split in (first, other))

    def equations(split: Split) -> tuple[Complex, Complex]:
        """Weighted so that a quiet capture counts as much as a loud one."""
        rows = fitting_rows(split.pa_in, signal_rows(split))
        weight = 1 / np.linalg.norm(split.pa_in[rows])
        return weight * terms(split.pa_in, rows, peak), weight * split.pa_out[rows]

    def left(columns: Complex, target: Complex) -> Complex:
        return np.asarray(target - columns @ solve(columns, target))

    (known, x), (columns, y) = equations(first), equations(other)
    both = np.vstack([known, columns])
    of_first, of_other = left(both, np.r_[x, 0 * y]), left(both, np.r_[0 * x, y])
    factor = least_squares_gain(of_other, -of_first)
    factor *= np.sqrt(power(of_first) / power(factor * of_other))  # noise alone must not shrink it
    total = power(np.r_[x, factor * y])
    together = power(of_first + factor * of_other) / total
    apart = power(np.r_[left(known, x), factor * left(columns, y)]) / total

    notes, findings, change = [], [], 1 + 0j
    if abs(np.angle(factor)) > _SAME_PHASE:
        change *= factor / abs(factor)
        notes.append(f"Turned the output by {np.degrees(np.angle(factor)):.1f} degrees to match.")
    if abs(abs(factor) - 1) > _SAME_GAIN:
        change *= abs(factor)
        notes.append(f"Scaled the output by {decibels(abs(factor) ** 2):.2f} dB to match.")
    if 4 * (together - apart) > max(3 * apart, _CLOSE):  # the joint fit lies halfway between the two
        message = (
            f"The captures disagree: {name} shows another amplifier than the others "
            f"({decibels(4 * (together - apart)):.0f} dB apart). "
            "Inputs at different powers must keep their relative scale; do not normalise each one."
        )
        findings.append(Finding("inconsistent", True, message))
    return other.through(lambda samples: change * samples), notes, findings
