"""Is this capture fit to train on? Each finding says what was seen and what to do about it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dpdgen.arrays import TINY, Complex
from dpdgen.captures.capture import is_active
from dpdgen.captures.figures import Figures
from dpdgen.captures.occupancy import Band, noise_floor, occupied_band, regrowth_db
from dpdgen.captures.receiver import Impairments
from dpdgen.signals.channel import Channel
from dpdgen.signals.metrics import Spectrum, decibels, least_squares_gain, power

_AMPLITUDE_STEPS, _FEWEST_STEPS = 20, 8  # a gain curve has about eight terms, so it needs as many amplitudes
_LEAST_SIGNAL = 600  # samples; the shortest capture keeps more after alignment
_ERROR_BLOCK = 64  # samples over which the error is averaged, so that one noisy sample is no dropout
_MISSING_CHANNEL = 0.1  # the image, as a power ratio, of I and Q gains that differ by a factor of two
_THIRD_ORDER_WIDTH = 3  # in signal bandwidths; the spectral regrowth that matters most is this wide
_RISING = 1.012  # 0.1 dB, more than noise makes of a flat gain
_NOISELESS = 0.01  # a floor 20 dB below the other signal's is that of a generated waveform


@dataclass(frozen=True)
class Finding:
    """A fatal one would give a wrong predistorter. `kind` is a stable name for scripts."""

    kind: str
    is_fatal: bool
    message: str


def unrelated(name: str, is_real: bool) -> Finding:
    hint = " It is also real, which suits only a capture at an IF; otherwise its Q part is missing."
    return Finding(
        "unrelated",
        True,
        f"The signals are unrelated: the input appears nowhere in {name}, at any delay or frequency. Check "
        "that both belong to one measurement, their sample rates and types, and that RF was on." + hint * is_real,
    )


NO_MEMORY = Finding(
    "no-memory",
    False,
    "The input is a tone, a few tones or a short period, which cannot show the amplifier's memory. The model will "
    "have no memory, and suits narrow signals only. For a wide signal, capture a modulated one of its width.",
)


def drive(pa_in: Complex, name: str) -> Iterator[Finding]:
    """What makes an input useless, whatever the output."""
    level = np.abs(pa_in[is_active(pa_in)])
    counts = np.bincount((level * (_AMPLITUDE_STEPS / level.max())).round().astype(int))
    reached = np.flatnonzero(counts[1:] > 0.001 * len(level))  # the edges of pulses pass through the rest
    is_steady = np.mean(level > 0.8 * level.max()) > 0.9
    is_rare_peak = np.quantile(level[:: len(level) // 10_000 + 1], 0.99) < 0.5 * level.max()
    if len(reached) < _FEWEST_STEPS and not is_rare_peak:
        yield Finding(
            "constant-envelope",
            True,
            f"The amplitude of {name} {'never varies' if is_steady else 'takes too few values'}, so it cannot "
            "show how the gain depends on the drive. Use a modulated signal such as QAM or OFDM, or sweep the power.",
        )
    elif len(level) < _LEAST_SIGNAL:
        message = f"{name} is silent but for {len(level)} samples, too few to learn from. Capture a longer burst."
        yield Finding("silent", True, message)


def mirrored(impairments: Impairments, name: str) -> Iterator[Finding]:
    if impairments.image > _MISSING_CHANNEL:
        message = f"I or Q is missing or far too weak in {name}: its image is above -10 dB. Check both channels."
        yield Finding("image", True, message)


def clipping(pa_out: Complex) -> Iterator[Finding]:
    """Look at the output as recorded: any correction would smear the converter's rails."""
    for part, what in ((pa_out.real, "I"), (pa_out.imag, "Q"), (pa_out, "magnitude")):
        level = np.abs(part)
        rail = level.max()
        if rail == 0:
            continue
        top = level[level >= 0.99 * rail]
        # Both rails of a 16-bit converter count as one, although they differ by a step.
        tolerance = 1e-6 if what == "magnitude" else 4e-5
        at_rail = pa_out[level >= rail * (1 - tolerance)]
        below = len(top) - len(at_rail)
        if not below and len(top) < len(level):  # a coarse converter has no code within 1% of the rail
            next_code = level[level < 0.99 * rail].max()
            below = int(np.count_nonzero(level == next_code))
        if len(np.unique(at_rail[:100_000])) >= 6 and len(at_rail) > 2 * below:
            share = len(at_rail) / len(pa_out)
            yield Finding(
                "clipped",
                share > 2e-4,
                f"The receiver is clipped: the output's {what} sits at its limit of {rail:.6g} in "
                f"{len(at_rail):,} samples ({share:.2%}). Add attenuation before it, and capture again.",
            )
            return


def findings(figures: Figures, channel: Channel, was_aligned: bool) -> list[Finding]:
    mismatch = list(_mismatch(figures, was_aligned))
    if any(finding.is_fatal for finding in mismatch):
        return mismatch  # nothing else can be judged
    band = occupied_band(figures.input_spectrum)
    return [
        *_direction(figures, band),
        *_square_limit(figures),
        *_oversampling(band, channel),
        *_stated_width(figures.input_spectrum, band, channel),
        *_nothing_to_correct(figures),
        *mismatch,
    ]


def behind_predistorter(figures: Figures, was_aligned: bool) -> list[Finding]:
    """A plain capture has vouched for the direction and the channel, so only the recording is judged."""
    return [*_mismatch(figures, was_aligned)] or [*_square_limit(figures)]


def _mismatch(figures: Figures, was_aligned: bool) -> Iterator[Finding]:
    if not was_aligned and figures.nmse_db > -3:
        message = "As they stand the signals are unrelated or not aligned. Leave out `align=False`."
        yield Finding("unrelated", True, message)
        return
    errors = np.abs(figures.pa_out - figures.fit) ** 2
    blocks = errors[: len(errors) // _ERROR_BLOCK * _ERROR_BLOCK].reshape(-1, _ERROR_BLOCK).mean(axis=1)
    lost = blocks > max(0.1 * power(figures.pa_out), 20 * np.median(blocks))
    if figures.unexplained_db > -12:
        yield Finding(
            "poor-match",
            True,
            f"The output follows the input too poorly: {figures.unexplained_db:.1f} dB of it is unrelated. Look "
            "for noise, interference, dropped samples or a wrong sample rate, and capture again.",
        )
    elif lost.any():
        yield Finding(
            "dropout",
            bool(lost.mean() > 0.01),
            f"The output stops following the input near sample {figures.rows[_ERROR_BLOCK * lost.argmax()]:,}, for "
            f"{lost.mean():.2%} of the capture. Look for dropped samples or a glitch; cut it out or capture again.",
        )
    elif figures.unexplained_db > -25:
        yield Finding(
            "noisy",
            False,
            f"Noise and interference are at {figures.unexplained_db:.1f} dB, which limits any predistorter. "
            "Raise the receiver's level, or capture several repeats of a loop.",
        )


def _direction(figures: Figures, band: Band) -> Iterator[Finding]:
    """An amplifier widens the spectrum and compresses. After a predistorter it narrows it, but still compresses."""
    before, after = regrowth_db(figures.input_spectrum, band), regrowth_db(figures.output_spectrum, band)
    if before < max(after + 3, -70) or figures.nonlinear_db < -55:
        return
    # A Doherty's gain rises too, but falls again at full drive. And noise marks the signal that was recorded.
    level = np.abs(figures.pa_in) / np.abs(figures.pa_in).max()
    top, below = (
        abs(least_squares_gain(figures.pa_in[part], figures.pa_out[part])) if part.any() else 0.0
        for part in (level > 0.9, (level > 0.6) & (level < 0.8))
    )
    floors = noise_floor(figures.input_spectrum), noise_floor(figures.output_spectrum)
    is_rising = top > _RISING * below or (figures.compression_db < -0.1 and floors[1] < _NOISELESS * floors[0])
    if is_rising and not figures.is_output_noisier:
        yield Finding(
            "reversed",
            True,
            "Input and output seem to be the wrong way round: the input has the wider spectrum, and the gain "
            "rises at the peaks. Swap `pa_in` and `pa_out`. If they are right and a predistorter was running, "
            "give a capture without it as well.",
        )
    else:
        yield Finding(
            "wide-input",
            False,
            "The input has a wider spectrum than the output. That is right if it was predistorted or is a noisy "
            "measurement; otherwise the two may be the wrong way round.",
        )


def _square_limit(figures: Figures) -> Iterator[Finding]:
    """Clipping I and Q apart makes the error depend on four times the phase, which no amplifier does."""
    pattern = figures.fit.conj() ** 3 * np.abs(figures.fit) ** 2
    error = figures.pa_out - figures.fit
    explained = abs(np.vdot(pattern, error)) ** 2 / len(error) ** 2 / max(power(pattern), TINY)
    level_db = decibels(explained / power(figures.pa_out))
    if level_db > -50 and explained > 0.1 * power(error):
        yield Finding(
            "clipped",
            level_db > -42,
            f"The receiver seems clipped: I and Q are limited separately, with an error of {level_db:.0f} dB. "
            "Add attenuation before it, and capture again.",
        )


def _oversampling(band: Band, channel: Channel) -> Iterator[Finding]:
    ratio = min(channel.sample_rate_hz, channel.span_hz or np.inf) / band.width
    is_fatal = channel.sample_rate_hz / band.width < 1.8 or ratio < 1.2
    if ratio < _THIRD_ORDER_WIDTH:
        yield Finding(
            "oversampling",
            is_fatal,
            f"There is too little oversampling: the capture spans {ratio:.1f} times the signal's bandwidth, so "
            "the distortion beside it is aliased or cut off. Sample at 3 to 5 times the bandwidth.",
        )


def _stated_width(measured: Spectrum, band: Band, channel: Channel) -> Iterator[Finding]:
    """A predistorted input is wider than its channel too, but keeps nearly all of its power inside."""
    if channel.bandwidth_hz < 0.7 * band.width:
        yield Finding(
            "bandwidth",
            measured.band_power(*channel.edges_hz) < 0.9 * measured.band_power(*band),
            f"The input occupies {band.width / 1e6:.4g} MHz, more than the stated {channel.bandwidth_hz / 1e6:.4g}"
            " MHz, so ACLR and EVM would mislead. Check `bandwidth` and `sample_rate`; both are in Hz.",
        )


def _nothing_to_correct(figures: Figures) -> Iterator[Finding]:
    visible_db = max(-65, figures.unexplained_db - 13)
    if figures.nonlinear_db < visible_db:
        is_flat = figures.linear_db < max(visible_db, -50)
        yield Finding(
            "linear",
            is_flat,
            f"There is nothing to correct{'' if is_flat else ' but the frequency response'}: the amplifier is "
            f"linear down to {visible_db:.0f} dB. Drive it harder, and check that the output file is not "
            "a copy of the input. If a predistorter was running, `pa_in` must be its output, not its input.",
        )
