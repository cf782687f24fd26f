"""Brings one recording of the amplifier's output onto the time, frequency and phase of its input."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, reduce

import numpy as np
from scipy import ndimage, signal, stats

from dpdgen.arrays import Complex
from dpdgen.captures import tones
from dpdgen.captures.amplifier_fit import AmplifierFit, memoryless_basis, solve
from dpdgen.captures.capture import Split, is_active
from dpdgen.captures.drift import Drift, find_drift
from dpdgen.captures.interpolation import HALF_WIDTH, frequency_shifted, resampled
from dpdgen.captures.limits import MAX_SAMPLES, MIN_SAMPLES
from dpdgen.captures.matching import Match, find_match, looped_stretch, period, swap, unrolled
from dpdgen.captures.occupancy import mean_frequency
from dpdgen.captures.receiver import Impairments, offset_impairments
from dpdgen.errors import InputError
from dpdgen.signals.metrics import power
from dpdgen.signals.timing import delay_between, shifted

_NO_DELAY = 0.002  # samples; less is not worth an interpolation
_SAME_DELAY = 0.02  # samples; captures that agree this closely share one delay
_GROSS_DC = 0.1  # of the peak, or about -10 dBc: it hides the envelope, and no modulator leaks as much
_SAME_RATE = 2e-6  # printed rates have as few as seven digits
_PHASE_BLOCK = 64  # samples that give one phase, so that a drift does not bias the delay
_CLOCK_PROBES = 12  # delays measured along the record, through which a line is fitted


@dataclass(eq=False)
class Aligned:
    """`samples` counts the input's samples that were found in the output, before repeats were averaged.

    `impairments` were surely the receiver's, and are gone. The other fields are those of a `Capture`.
    """

    whole: Split
    samples: int
    shows_memory: bool
    delay_samples: float = 0.0
    frequency_offset_hz: float = 0.0
    corrections: list[str] = field(default_factory=list)
    impairments: Impairments = field(default_factory=Impairments)
    shows_modulator: bool = False


@dataclass(frozen=True)
class ReferenceCapture:
    """An earlier recording of the same amplifier. Later ones take their timing from it."""

    amplifier: AmplifierFit
    delay_samples: float


def is_same_rate(first_hz: float, second_hz: float) -> bool:
    return abs(first_hz / second_hz - 1) <= _SAME_RATE


def shows_memory(pa_in: Complex) -> bool:
    """A few tones, or a period of a few samples, cannot tell one delay from another."""
    size = period(pa_in)
    return size >= MIN_SAMPLES and tones.has_bandwidth(pa_in[:size])


def align(
    pa_in: Complex,
    pa_out: Complex,
    rate_hz: float,
    output_rate_hz: float,
    reference_capture: ReferenceCapture | None = None,
) -> Aligned | None:
    """None if the output does not contain the input. A loop comes back in the input's order."""
    notes, given, has_memory, impairments = [], len(pa_in), shows_memory(pa_in), Impairments()
    if has_memory and (size := period(pa_in)) < given:
        pa_in = pa_in[:size]
        notes.append(f"The input repeats every {size:,} samples; kept one period.")
    if has_memory and _has_gross_dc(pa_out) and not _has_gross_dc(pa_in):
        dc = pa_out.mean()
        pa_out = pa_out - dc
        impairments = Impairments(dc=float(abs(dc)) ** 2 / (power(pa_out) or 1))
    recorded, offset = pa_out, 0.0
    steps: list[Callable[[Complex], Complex]] = []  # all that brings the recording onto the input

    def apply(step: Callable[[Complex], Complex]) -> Complex:
        steps.append(step)
        return step(pa_out)

    if not is_same_rate(rate_hz, output_rate_hz):
        to_input_rate, offset = _rate_change(pa_in, pa_out, output_rate_hz / rate_hz)
        pa_out = apply(to_input_rate)
        notes.append(f"Resampled the output from {output_rate_hz / 1e6:.9g} to {rate_hz / 1e6:.9g} MS/s.")
    if has_memory:
        match, delay = find_match(pa_in, pa_out), 0.0
    else:
        match, delay = tones.match_envelopes(pa_in, pa_out)
    if match is None:
        return None
    if match.swapped:
        pa_out, offset = apply(swap), -offset
        notes.append("The output's I and Q were swapped (its spectrum was mirrored); swapped them back.")
    if match.cycles_per_sample:
        pa_out = apply(partial(frequency_shifted, cycles_per_sample=-match.cycles_per_sample))
        offset += match.cycles_per_sample

    start, stop, clock = match.anchor.start, match.anchor.stop, 0.0
    if has_memory:
        start, stop = looped_stretch(pa_in, pa_out, match.lag)
        delay, clock = _timing(pa_in, pa_out, match, (start, stop), reference_capture)
    samples = min(given, stop - start)
    if stop - start < 0.99 * max(len(pa_in), len(pa_out)):
        notes.append(f"The signals overlap in part; kept the {stop - start:,} samples that they share.")
    margin = 0 if delay == int(delay) and not clock else HALF_WIDTH
    start = max(start, int(np.ceil((margin - delay) / (1 + clock))))
    stop = min(stop, int((len(pa_out) - 1 - margin - delay) / (1 + clock)) + 1)
    if stop - start < MIN_SAMPLES // 2:
        return None
    x = unrolled(pa_in, start, stop)
    y = apply(partial(resampled, start=start * (1 + clock) + delay, step=1 + clock, count=stop - start))
    if start < 0 or stop > len(pa_in):  # in a loop, delays a period apart are the same
        delay -= len(pa_in) * (1 + clock) * round(delay / len(pa_in))
    if delay:
        notes.append(f"Removed a delay of {delay:.3f} samples.")
    if clock:
        notes.append(f"Removed a sample-clock offset of {clock * 1e6:.3g} ppm.")

    drift, shows_modulator = _drift(x, y, bool(offset), has_memory), False
    if drift:
        correction = drift.correction(len(y))
        shapes = (
            correction * reduce(lambda z, step: step(z), steps, z) for z in (np.ones_like(recorded), recorded.conj())
        )
        receivers_own, found, shows_modulator = offset_impairments(Split(x, y * correction), *shapes)
        if receivers_own is not None:  # it blurred the drift, so look again
            y, impairments = y - receivers_own / correction, impairments + found
            drift = find_drift(x, y, bool(offset)) or drift
            correction = drift.correction(len(y))
        y, offset = y * correction, offset + drift.cycles_per_sample
        notes.append(f"Removed a frequency offset of {offset * rate_hz:,.1f} Hz.")
        if drift.wander:
            notes.append(f"Removed a phase drift of {np.degrees(drift.wander):.2g} degrees RMS.")
    if len(x) > len(pa_in):
        notes.append(f"The waveform was caught {len(x) / len(pa_in):.2f} times; averaged the repeats.")
    elif start < 0 or stop > len(pa_in):
        notes.append("The waveform was played as a loop; put the output in the input's order.")
    whole = Split(x, y)
    if len(x) >= len(pa_in):
        whole = Split(pa_in, _averaged(y, start, len(pa_in)))
    elif 0 < (early := stop % len(pa_in)) < len(x):  # the loop's own joint may jump, so it goes to the ends
        whole = Split(np.roll(x, early), np.roll(y, early), (early,))
    return Aligned(whole, samples, has_memory, delay, offset * rate_hz, notes, impairments, shows_modulator)


def _has_gross_dc(samples: Complex) -> bool:
    return bool(abs(samples.mean()) > _GROSS_DC * np.abs(samples).max())


def _drift(x: Complex, y: Complex, is_offset: bool, has_memory: bool) -> Drift | None:
    if has_memory or not tones.is_sweep(x):
        return find_drift(x, y, is_offset)
    if is_offset:
        raise InputError(
            "The input is one sweep of power, and the output has a frequency offset, which then cannot be told from "
            "AM/PM. Lock the receiver to the generator, or drive the amplifier with a modulated signal."
        )
    return None


def _rate_change(pa_in: Complex, pa_out: Complex, step: float) -> tuple[Callable[[Complex], Complex], float]:
    """Also the IF, in cycles per input sample, that has to go first for the signal to pass the filter."""
    count = int(len(pa_out) / step)
    if not (1 / 64 <= step <= 64 and MIN_SAMPLES <= count <= MAX_SAMPLES):
        raise InputError(
            f"The output's sample rate is {step:.4g} times the input's, which would make it {count:,} samples "
            "long. Check both rates; they are in Hz."
        )
    centre, output_centre = mean_frequency(pa_in), mean_frequency(pa_out) * step
    if abs(abs(output_centre) - abs(centre)) <= 0.03 * min(1, step):
        return partial(resampled, start=0, step=step, count=count), 0.0
    return lambda z: frequency_shifted(
        resampled(frequency_shifted(z, -output_centre / step), 0, step, count), centre
    ), output_centre - centre


def _timing(
    pa_in: Complex, pa_out: Complex, match: Match, stretch: tuple[int, int], reference_capture: ReferenceCapture | None
) -> tuple[float, float]:
    """Input n appears in the output at time delay + n * (1 + clock)."""
    clock = _clock_offset(pa_in, pa_out, match.lag, *stretch)
    first, size = match.anchor.start, match.anchor.stop - match.anchor.start
    delay = match.lag - clock * (first + size / 2)
    x = pa_in[match.anchor]
    y = resampled(pa_out, first * (1 + clock) + delay, 1 + clock, size)
    delay += _fine_delay(x, y, reference_capture.amplifier.output(x, np.arange(size)) if reference_capture else None)
    if reference_capture and abs(delay - reference_capture.delay_samples) < _SAME_DELAY:
        return reference_capture.delay_samples, clock
    return (float(round(delay)) if abs(delay - round(delay)) < _NO_DELAY else delay), clock


def _fine_delay(x: Complex, y: Complex, expected: Complex | None) -> float:
    """Against the distorted input: measured against the input itself, distortion would act as noise."""
    taper = signal.windows.tukey(len(x), 0.1)
    inner = slice(HALF_WIDTH, -HALF_WIDTH)
    static = memoryless_basis(x / np.abs(x).max())
    reference = x if expected is None else expected
    delay = 0.0
    for _ in range(3):
        on_time = shifted(y, -delay)
        sums = np.add.reduceat(on_time * reference.conj(), np.arange(0, len(x), _PHASE_BLOCK))
        steady = np.exp(-1j * np.angle(ndimage.gaussian_filter1d(sums, 4)))
        on_time = on_time * np.interp(np.arange(len(x)) / _PHASE_BLOCK - 0.5, np.arange(len(steady)), steady)
        if expected is None:
            reference = static @ solve(static[inner], on_time[inner])
        delay += delay_between(on_time * taper, reference * taper)
    return delay


def _clock_offset(pa_in: Complex, pa_out: Complex, lag: int, start: int, stop: int) -> float:
    """The slope of the delay over the record, where it clearly has one."""
    times = start + np.flatnonzero(unrolled(is_active(pa_in), start, stop))
    size = min(8192, len(times) // _CLOCK_PROBES)
    if size < 256:
        return 0.0
    taper = signal.windows.tukey(size, 0.2)
    probes = []
    for first in times[np.linspace(0, len(times) - size, _CLOCK_PROBES).astype(int)]:
        x = np.take(pa_in, np.arange(first, first + size), mode="wrap") * taper
        y = pa_out[first + lag : first + lag + size] * taper
        delay = delay_between(y, x)
        if abs(np.vdot(x, shifted(y, -delay))) > 0.7 * np.linalg.norm(x) * np.linalg.norm(y):
            probes.append((first, delay))
    if len(probes) < 5:
        return 0.0
    line = stats.linregress(*zip(*probes, strict=True))
    return float(line.slope) if abs(line.slope) > max(8 * line.stderr, 0.05 / (stop - start)) else 0.0


def _averaged(repeats: Complex, start: int, size: int) -> Complex:
    whole, rest = divmod(len(repeats), size)
    total = repeats[: whole * size].reshape(whole, size).sum(axis=0)
    total[:rest] += repeats[whole * size :]
    total[:rest] /= whole + 1
    total[rest:] /= whole
    return np.asarray(np.roll(total, start))
