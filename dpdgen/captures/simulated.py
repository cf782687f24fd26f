"""A capture of a simulated amplifier, for users who have none of their own yet."""

import numpy as np

from dpdgen.captures.capture import Capture
from dpdgen.captures.conditioning import Pair, condition
from dpdgen.captures.reading import Recording
from dpdgen.signals.metrics import power
from dpdgen.signals.simulated import looped, noise, simulated_amplifier
from dpdgen.signals.timing import shifted
from dpdgen.signals.waveforms import Waveform, qam

_DELAY_SAMPLES = 37.3  # any fractional delay gives alignment its work
_EXTRA_SAMPLES = 100  # the receiver runs on until the delayed loop is complete


def simulated_pair(
    amplifier: str = "wideband", seed: int = 0, snr_db: float = 55.0, waveform: Waveform | None = None
) -> Pair:
    """What a receiver would record: late and noisy."""
    waveform = waveform or qam(seed=seed)
    output = shifted(looped(simulated_amplifier(amplifier), waveform.samples), _DELAY_SAMPLES)
    output = np.resize(output, len(output) + _EXTRA_SAMPLES)
    output += noise(power(output), snr_db, len(output), np.random.default_rng([seed, 1]))
    rate, bandwidth = waveform.channel.sample_rate_hz, waveform.channel.bandwidth_hz
    return Recording(waveform.samples, "the input", rate, bandwidth), Recording(output, "the output", rate)


def simulated_capture(
    amplifier: str = "wideband",
    seed: int = 0,
    samples: int = 48_000,
    snr_db: float = 55.0,
    waveform: Waveform | None = None,
) -> Capture:
    """The paper's QAM signal, or `waveform`, through the amplifier and then the usual conditioning."""
    waveform = waveform or qam(samples, seed)
    pair = simulated_pair(amplifier, seed, snr_db, waveform)
    return condition([pair], f"simulated {amplifier} amplifier", carriers=waveform.channel.carriers).capture
