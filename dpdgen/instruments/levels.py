"""How samples become power at the amplifier's input, and the limits on that."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import signal

from dpdgen.arrays import Complex
from dpdgen.errors import CheckError
from dpdgen.instruments.generators import Tuning
from dpdgen.instruments.settings import BenchSettings
from dpdgen.signals.metrics import decibels, power, power_db

_BACK_OFF = 0.7  # of full scale, for the unit; a generator's interpolator overshoots
_OVERSAMPLING = 8  # of the grid on which the analogue peak is sought
_MARGIN_DB = 0.2  # a peak can hide between points of the finer grid: 0.17 dB at the worst


@dataclass(frozen=True)
class Levels:
    """A sample of magnitude 1 is `scale` of the generator's full scale, and `unit_dbm` at the amplifier."""

    tuning: Tuning
    scale: float
    unit_dbm: float
    max_mean_dbm: float
    max_peak_dbm: float

    @classmethod
    def of(cls, settings: BenchSettings, training: Complex) -> Levels:
        """Both references are rounded to what a generator can hold, and the scale makes up for it."""
        wanted, limits, gain_db = settings.signal, settings.amplifier, settings.generator.gain_to_pa_db
        own_rms = math.sqrt(power(training))
        level_dbm, rms = round(wanted.power_dbm - gain_db, 2), round(_BACK_OFF * own_rms, 3)
        return cls(
            Tuning(wanted.carrier_hz, wanted.sample_rate_hz, level_dbm, rms),
            rms / own_rms,
            level_dbm + gain_db - power_db(training),
            limits.max_input_dbm,
            limits.max_input_dbm if limits.max_peak_dbm is None else limits.max_peak_dbm,
        )

    def mean_dbm(self, loop: Complex) -> float:
        return self.unit_dbm + power_db(loop)

    def check(self, loop: Complex, name: str) -> None:
        """The peak is that of the analogue signal, between the samples too."""
        peak = float(np.abs(signal.resample(loop, _OVERSAMPLING * len(loop))).max())
        if not math.isfinite(peak):
            raise CheckError(f"The {name} waveform has samples that are not finite. It was not played.")
        for kind, dbm, margin, limit in (
            ("mean", self.mean_dbm(loop), 0.0, self.max_mean_dbm),
            ("peak", self.unit_dbm + decibels(peak**2), _MARGIN_DB, self.max_peak_dbm),
        ):
            if dbm + margin > limit + 1e-9:
                raise CheckError(
                    f"The {name} waveform would put a {kind} of {dbm:.2f} dBm into the PA, whose limit is "
                    f"{limit:g} dBm. It was not played. Lower power_dbm by {dbm + margin - limit + 0.05:.1f} dB."
                )
        if peak * self.scale > 1:
            raise CheckError(
                f"The {name} waveform peaks {decibels(peak**2):.1f} dB above the training signal, past the "
                "generator's full scale. It was not played. Give its model a lower limit."
            )
