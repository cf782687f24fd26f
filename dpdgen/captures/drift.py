"""The phase that the feedback path adds over time: none, a frequency offset, or a wander about that.

It is measured against a fit of the amplifier, so that AM/PM at a power step is not mistaken for drift. That fit
also follows the power of the recent past, as an amplifier's traps and temperature do.

The thresholds are empirical. `benchmarks/captures.py` shows what a change to one does.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft, ndimage

from dpdgen.arrays import TINY, Complex, Integers, Real
from dpdgen.captures.amplifier_fit import regressors, signal_rows, solve, subsample
from dpdgen.captures.capture import Split
from dpdgen.signals.metrics import least_squares_gain

_MOST_ROWS, _MOST_BLOCKS = 40_000, 5000  # bound the time on a long capture
_SMOOTHING_BLOCKS = (2, 4, 8, 16, 32, 64)  # the widths that cross-validation chooses from
_KNOTS = 24  # of the piecewise linear phase that is fitted together with the amplifier
_WANDER_SHARE, _OFFSET_SHARE = 0.08, 0.01  # of the unexplained power, which each correction must remove
_SLIGHT = 0.005  # radians RMS; amplifiers do this much themselves, so it stays unless it dominates
_TIME_CONSTANTS = (100, 300, 1000, 3000, 10_000, 30_000, 100_000)  # samples; two neighbours imitate any between
_USUAL_MEMORY = 0.03  # the gain's change with the mean power; at this scale, the fit's ridge keeps to such changes
_MOST_MEMORY = 0.08  # RMS change of the gain; 0.7 dB or 5 degrees is a lot for an amplifier
_TOLD_APART = 4  # time constants; after these a step has settled, so one between two knots shows as a step
_CELL = 16  # samples, well below the shortest of them
_STEADY_POWER = 0.02  # a recent power that varies by less moves no amplifier, and would only imitate drift


@dataclass(frozen=True, eq=False)
class Drift:
    """`phase` in radians at `times`; `wander` is its RMS distance from the frequency offset's straight line."""

    times: Real
    phase: Real
    cycles_per_sample: float
    wander: float

    def correction(self, samples: int) -> Complex:
        """The factor that removes it."""
        result = np.interp(np.arange(samples), self.times, self.phase) * -1j
        np.exp(result, out=result)
        return result


def find_drift(pa_in: Complex, pa_out: Complex, is_offset: bool) -> Drift | None:
    """`is_offset` says that a frequency offset is certain, so what is left of it always counts."""
    blocks = _Blocks(pa_in, pa_out)
    times, still = blocks.times, np.zeros(len(blocks.times))
    sums, still_error = blocks.against_fit(still, with_memory=False)  # slow memory could hide a small offset
    threshold = max(_OFFSET_SHARE, 100 / len(blocks.rows))
    line = _linear_phase(sums, times)
    offset_gain = _gain(sums, line + np.angle(sums @ np.exp(-1j * line)))
    if not is_offset and offset_gain < threshold * still_error and _wander(sums)[1] < _WANDER_SHARE * still_error:
        return None

    line = _linear_phase(blocks.against_input(), times)
    ramp = np.linspace(-0.5, 0.5, len(times))[:, None]
    phase, memory = blocks.refined(line, ramp)
    own = _amplifiers_own(memory)
    # In a lone burst slow memory can imitate a frequency offset, and then only the size tells which it is.
    if memory > _MOST_MEMORY or (blocks.rms(phase) < own and blocks.rms(line) > _MOST_MEMORY):
        phase, own = blocks.refined(line, ramp, with_memory=False)[0], _MOST_MEMORY
    sums, error = blocks.against_fit(phase)
    wander = 0.0
    if _wander(sums)[1] >= _WANDER_SHARE * error:
        knots = np.quantile(blocks.rows, np.linspace(0, 1, np.clip(len(blocks.rows) // 256, 2, _KNOTS)))
        hats = np.column_stack([np.interp(times, knots, heights) for heights in np.eye(len(knots))[1:]])
        # Start from the slow bends alone, so that the fit can still tell the quick ones of the amplifier's memory.
        rough = _wander(blocks.against_input() * np.exp(-1j * line))[0]
        bent = line + np.interp(times, knots, np.interp(knots, times, rough))
        for _ in range(2):
            bent, memory = blocks.refined(bent, hats)
            bent = line + _wander(blocks.against_fit(bent, relative_to=line)[0])[0]
        if (size := blocks.rms(bent - np.polyval(blocks.line_through(bent), times))) > _amplifiers_own(memory):
            # The wander is real. Memory as slow as its bends cannot be told from it, and would leave some of it in.
            blocks.recent = _recent_powers(pa_in, blocks.rows, np.ptp(knots) / len(knots) / _TOLD_APART)
            for _ in range(2):
                bent = line + _wander(blocks.against_fit(blocks.refined(bent, hats)[0], relative_to=line)[0])[0]
            phase, wander, own, error = bent, size, 0.0, blocks.against_fit(bent)[1]

    size = blocks.rms(phase)
    if not is_offset and (size < own or error > (0.7 if size < _SLIGHT else 1 - threshold) * still_error):
        return None
    slope, start = blocks.line_through(phase)
    ends = np.concatenate([[0], times, [len(pa_in) + blocks.size]])
    total = slope * ends + np.pad(phase - start - slope * times, 1, mode="edge")
    return Drift(ends, total, slope / (2 * np.pi), wander)


def _amplifiers_own(memory: float) -> float:
    """The RMS phase that an amplifier with this much slow memory may cause beyond what the fit explains.

    The fit cannot know its state before the record. In simulation, a cold start stays below this bound.
    """
    return min(10 * memory, 0.03 + 1.5 * memory)


class _Blocks:
    """Samples of the capture's signal, in evenly spaced blocks that each give one phase. A silent one sums to zero."""

    def __init__(self, pa_in: Complex, pa_out: Complex) -> None:
        rows = signal_rows(Split(pa_in, pa_out))
        self.rows = rows = rows[:: len(rows) // _MOST_ROWS + 1]
        self.size = max(64, (rows[-1] - rows[0]) // _MOST_BLOCKS)
        self.block = (rows - rows[0]) // self.size
        self.times = rows[0] + self.size * (np.arange(self.block[-1] + 1) + 0.5)
        self.pa_in, self.pa_out = pa_in[rows], pa_out[rows] / (np.abs(pa_out[rows]).max() or 1)
        self.energy = np.bincount(self.block, np.abs(self.pa_in) ** 2)
        peak, self._whole_input = float(np.abs(pa_in).max()), pa_in
        self.regressors: Complex = np.concatenate(
            [regressors(pa_in, piece, peak) for piece in np.array_split(rows, len(rows) // 4096 + 1)]
        )
        self.fitted = subsample(np.arange(len(rows)))
        self.fitted_regressors, self.unit = self.regressors[self.fitted], self.pa_in / peak

    @cached_property
    def recent(self) -> Real:
        return _recent_powers(self._whole_input, self.rows, len(self._whole_input))

    def against_input(self) -> Complex:
        return self._sums(self.pa_out * self.pa_in.conj())

    def against_fit(
        self, phase: Real, relative_to: Real | None = None, with_memory: bool = True
    ) -> tuple[Complex, float]:
        """With `phase` removed: each block's correlation with the amplifier's fit, and the energy left over."""
        output = self._without(phase)
        quick, slow = np.split(solve(self._amplifier(with_memory), output[self.fitted]), [self.regressors.shape[1]])
        fit = self.regressors @ quick + (self.unit * (self.recent @ slow) if with_memory else 0)
        compared = output if relative_to is None else self._without(relative_to)
        return self._sums(compared * fit.conj()), float(np.sum(np.abs(output - fit) ** 2)) + 1e-9 * len(fit)

    def refined(self, phase: Real, shapes: Real, with_memory: bool = True) -> tuple[Real, float]:
        """Add what is needed of each of `shapes`, fitted together with the amplifier (Gauss-Newton).

        Also the RMS size of its slow memory: the phase that follows the recent power, or the gain that follows
        `shapes`, since no oscillator moves that.
        """
        amplifier = self._amplifier(with_memory)
        for _ in range(2):
            output = self._without(phase)[self.fitted]
            fit = amplifier @ solve(amplifier, output)
            columns = np.hstack([fit[:, None] * shapes[self.block[self.fitted]], amplifier])
            moves, _, slow = np.split(solve(columns, output), np.cumsum([shapes.shape[1], self.regressors.shape[1]]))
            phase = phase + shapes @ moves.imag
        gain = least_squares_gain(self.unit[self.fitted], fit) or 1
        slow_phase = self.recent[:, : len(slow)] @ (slow / gain).imag
        slow_phase = self._sums(slow_phase * np.abs(self.pa_in) ** 2).real / np.maximum(self.energy, TINY)
        return phase, max(self.rms(slow_phase), self.rms(shapes @ moves.real))

    def rms(self, phase: Real) -> float:
        """About its mean, as the signal meets it."""
        return float(np.sqrt(np.cov(phase, aweights=self.energy, ddof=0)))

    def line_through(self, phase: Real) -> Real:
        return np.asarray(np.polyfit(self.times, phase, 1, w=np.sqrt(self.energy)))

    def _amplifier(self, with_memory: bool) -> Complex:
        if not with_memory:
            return self.fitted_regressors
        return np.hstack([self.fitted_regressors, self.unit[self.fitted, None] * self.recent[self.fitted]])

    def _without(self, phase: Real) -> Complex:
        return np.asarray(self.pa_out * np.exp(-1j * np.interp(self.rows, self.times, phase)))

    def _sums(self, products: Complex | Real) -> Complex:
        return np.asarray(np.bincount(self.block, products.real) + 1j * np.bincount(self.block, products.imag))


def recent_power(pa_in: Complex, rows: Integers, samples: int) -> Real:
    """At `rows`, the power averaged with a time constant of that many samples, as if the input were a loop."""
    cells = np.add.reduceat(np.abs(pa_in) ** 2, np.arange(0, len(pa_in), _CELL)) / _CELL
    response = 1 + 2j * np.pi * fft.rfftfreq(len(cells), _CELL) * samples
    return np.asarray(fft.irfft(fft.rfft(cells) / response, len(cells))[rows // _CELL])


def _recent_powers(pa_in: Complex, rows: Integers, longest: float) -> Real:
    """At `rows`, for each time constant below `longest`: how far the recent power lies from its mean."""
    columns: list[Real] = [np.empty((len(rows), 0))]
    for samples in _TIME_CONSTANTS:
        recent = recent_power(pa_in, rows, samples)
        if samples < longest and recent.std() > _STEADY_POWER * recent.mean():
            columns.append(_USUAL_MEMORY * (recent / recent.mean() - 1)[:, None])
    return np.hstack(columns)


def _gain(sums: Complex, phase: Real) -> float:
    """The error energy that goes away when each block is rotated back by its `phase`."""
    return float(2 * np.sum((sums * np.exp(-1j * phase)).real - sums.real))


def _linear_phase(sums: Complex, times: Real) -> Real:
    size = fft.next_fast_len(32 * len(sums))  # regular bursts give many peaks, which differ little
    coarse = 2 * np.pi * fft.fftfreq(size)[np.argmax(np.abs(fft.fft(sums, size)))] * np.arange(len(sums))
    rest = sums * np.exp(-1j * coarse)
    slope = np.polyfit(times, np.angle(rest * rest.sum().conj()), 1, w=np.sqrt(np.abs(rest)) + TINY)[0]
    return np.asarray(coarse + slope * times)


def _wander(sums: Complex) -> tuple[Real, float]:
    """The smoothed phase and its gain. The smoothing is the one that best predicts a block left out."""

    def smoothed(values: Complex, width: float) -> Complex:
        return np.asarray(ndimage.gaussian_filter1d(values, width, mode="constant"))

    def predicted_gain(width: int) -> float:
        own_weight = smoothed(np.ones(1, complex), width)[0]
        return _gain(sums, np.angle(smoothed(sums, width) - own_weight * sums))

    width = max(_SMOOTHING_BLOCKS, key=predicted_gain)
    active = np.flatnonzero(sums)  # a silence has no phase
    phase = np.interp(np.arange(len(sums)), active, np.unwrap(np.angle(smoothed(sums, 1.4 * width)[active])))
    phase += np.angle(smoothed(sums * np.exp(-1j * phase), 1.4 * width))  # restores the bends that were cut
    return phase, predicted_gain(width)
