"""What lies between the virtual instruments: a simulated amplifier, an attenuator, and their imperfections."""

import math

import numpy as np
from scipy import fft

from dpdgen.arrays import Complex
from dpdgen.captures.interpolation import HALF_WIDTH, frequency_shifted, resampled
from dpdgen.instruments.settings import VirtualSettings
from dpdgen.instruments.virtual.generators import Emission, VirtualGenerator
from dpdgen.signals.simulated import looped, noise, simulated_amplifier

_HEADROOM_DB = 10.0  # from the saturated output to the receiver's range
_CREST_DB = 5.0  # from there down to about the mean at full drive, which sets the noise floor


class SignalPath:
    """The amplifier reaches full drive when the generator gives `full_drive_dbm`, and then fits `range_dbm`."""

    def __init__(
        self, generator: VirtualGenerator, settings: VirtualSettings, full_drive_dbm: float, range_dbm: float
    ) -> None:
        self.generator, self.settings = generator, settings
        self.amplifier = simulated_amplifier(settings.amplifier)
        self._full_drive: float = 10 ** (full_drive_dbm / 20)
        self._mean_power = 10 ** ((range_dbm - _HEADROOM_DB - _CREST_DB) / 10)
        self.attenuator = float(
            10 ** ((range_dbm - _HEADROOM_DB) / 20) / abs(self.amplifier(np.ones(256, complex))[-1])
        )
        self._rng = np.random.default_rng(0)

    def amplified(self, emission: Emission) -> Complex:
        return looped(self.amplifier, emission.samples / self._full_drive) * self.attenuator

    def noise(self, count: int, averages: float = 1) -> Complex:
        return noise(self._mean_power / averages, self.settings.snr_db, count, self._rng)

    def received(self, centre_hz: float, rate_hz: float, span_hz: float, count: int, is_locked: bool) -> Complex:
        """Without noise, from a random instant and at a random phase. A locked receiver has no frequency offset."""
        emission = self.generator.emission()
        if emission is None:
            return np.zeros(count, complex)
        offset_hz = emission.carrier_hz - centre_hz + (0 if is_locked else self.settings.frequency_offset_hz)
        frequency = fft.fftfreq(len(emission.samples), 1 / emission.sample_rate_hz) + offset_hz
        loop = fft.ifft(fft.fft(self.amplified(emission)) * (np.abs(frequency) <= span_hz / 2))
        step = emission.sample_rate_hz / rate_hz
        start = HALF_WIDTH * max(step, 1) + self._rng.uniform(0, len(loop))
        record = resampled(np.resize(loop, math.ceil(2 * start + step * count)), start, step, count)
        return np.asarray(frequency_shifted(record, offset_hz / rate_hz) * np.exp(2j * np.pi * self._rng.random()))
