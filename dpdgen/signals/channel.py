"""Where a signal lies in the sampled spectrum."""

import math
from dataclasses import dataclass

from dpdgen.errors import InputError


@dataclass(frozen=True)
class Channel:
    """`carriers` equal carriers side by side fill `bandwidth_hz` around `centre_hz`.

    Each adjacent channel is one carrier wide and touches the band's edge. `span_hz` is the part of the
    sampled spectrum that the receiver measures truly, where that is known to be less than all of it.
    """

    sample_rate_hz: float
    bandwidth_hz: float
    carriers: int = 1
    centre_hz: float = 0.0
    span_hz: float | None = None

    def __post_init__(self) -> None:
        if not (math.isfinite(self.sample_rate_hz) and self.sample_rate_hz > 0):
            raise InputError(f"The sample rate is {self.sample_rate_hz}; give `sample_rate` in Hz, above zero.")
        if not 0 < self.bandwidth_hz <= self.sample_rate_hz:
            raise InputError(
                f"The bandwidth, {self.bandwidth_hz:g} Hz, must be above zero and at most the sample rate, "
                f"{self.sample_rate_hz:g} Hz. Check `bandwidth` and `sample_rate`; both are in Hz."
            )
        if self.carriers < 1:
            raise InputError(f"A channel has at least one carrier, not {self.carriers}.")

    @property
    def carrier_hz(self) -> float:
        return self.bandwidth_hz / self.carriers

    @property
    def edges_hz(self) -> tuple[float, float]:
        return self.centre_hz - self.bandwidth_hz / 2, self.centre_hz + self.bandwidth_hz / 2

    @property
    def has_adjacent_channels(self) -> bool:
        """Whether both adjacent channels lie inside the sampled span, so that ACLR can be measured."""
        reach = abs(self.centre_hz) + self.bandwidth_hz / 2 + self.carrier_hz
        return reach <= (self.span_hz or self.sample_rate_hz) / 2 * (1 + 1e-9)
