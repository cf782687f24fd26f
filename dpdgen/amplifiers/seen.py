"""What the captures show of an amplifier, as its models are fitted to it."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg.blas import zherk

from dpdgen.amplifiers.evidence import Equations, equations
from dpdgen.amplifiers.regressors import Regressors
from dpdgen.amplifiers.scaled_capture import ScaledCapture
from dpdgen.amplifiers.slow_memory import slow_memory
from dpdgen.amplifiers.terms import Part, Term
from dpdgen.arrays import Complex, Mask, limited
from dpdgen.captures.capture import Split
from dpdgen.captures.splitting import joined
from dpdgen.features.history import Slow
from dpdgen.fitting.excerpts import SHORT_BLOCK, excerpt
from dpdgen.signals.metrics import least_squares_gain
from dpdgen.signals.timing import shifted

_SAMPLES = 65536  # over a hundred for each term; with more, the misfit limits a model and not the noise
_RECEIVER_SIZE = 0.3  # of the gain and the delay by which a later recording may differ
_NUDGE = 0.01  # of a sample, for a derivative


@dataclass(frozen=True, eq=False)
class Seen:
    """`split` is relative to the highest input and to the mean `gain`. `slow` holds the slow envelopes that matter."""

    split: Split
    usable: Mask
    gain: complex
    slow: Slow

    @property
    def later(self) -> list[Mask]:
        return self.split.in_recordings[1:]

    def equations(self, regressors: Regressors, parts: Collection[Part], usable: Mask) -> Equations:
        """For the terms of these parts, and then two for each later recording: its receiver's gain and its delay."""
        output, listed = self.split.pa_out, regressors.listed
        changes = output, (shifted(output, _NUDGE) - output) / _NUDGE
        receivers = [Term(change * own, 1, _RECEIVER_SIZE, ()) for own in self.later for change in changes]
        others = np.array([*(term.carrier for term in receivers), output])
        used = [index for index, term in enumerate(listed) if term.part in (None, *parts)]
        upper = np.zeros((len(used) + len(others),) * 2, complex, "F")
        for span, block in regressors.blocks(self.split.pa_in, self.slow, used):
            if usable[span].any():
                columns = np.vstack([part.compress(usable[span], axis=1) for part in (block, others[:, span])])
                upper = zherk(1, columns.T, 1, upper, trans=2, overwrite_c=True)
        gram, rows = np.zeros((len(listed) + len(others),) * 2, complex), [*used, *range(-len(others), 0)]
        gram[np.ix_(rows, rows)] = upper + np.triu(upper, 1).conj().T
        return equations([*listed, *receivers], gram[:-1, :-1], gram[:-1, -1], gram[-1, -1].real, int(usable.sum()))

    def on_one_receiver(self, weights: Complex) -> Seen:
        """`weights` are those found for the later recordings' terms."""
        output = self.split.pa_out
        for own, (gain, delay) in zip(self.later, weights.reshape(-1, 2), strict=True):
            output = np.where(own, shifted(output, -(delay / (1 - gain)).real) * (1 - gain), output)
        return replace(self, split=replace(self.split, pa_out=output))


def seen_in(scaled: ScaledCapture) -> Seen:
    """From the training and the validation split, since evidence needs no held-out samples."""
    capture = scaled.capture
    split = excerpt(joined([capture.train, capture.validation]), _SAMPLES, SHORT_BLOCK)
    usable = scaled.usable(split) & scaled.within(split.pa_in / scaled.scale, scaled.drive)
    gain = least_squares_gain(split.pa_in, split.pa_out)
    split = split.in_units(scaled.drive, gain)
    split = replace(split, pa_in=limited(split.pa_in, 1.05))  # a polynomial would soar at a peak that is left out
    return Seen(split, usable, gain, slow_memory(split, usable, scaled.drive) if capture.shows_memory else {})
