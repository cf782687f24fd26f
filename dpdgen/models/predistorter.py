"""The model as plain data. Training produces it; everything later only reads it."""

import math
from dataclasses import dataclass, field
from functools import cached_property

from dpdgen.models.cost import Cost, cost_of
from dpdgen.models.network import Network
from dpdgen.models.record import Excerpt, Record
from dpdgen.signals.channel import Channel
from dpdgen.signals.metrics import power

FULL_SCALE = 32768
"""The number of steps that the network sees as 1.0."""

PEAK_STEPS = 29491
"""The largest trained amplitude, 0.9 of full scale. The rest is room for a refit on a later capture."""

MIN_RADIUS = FULL_SCALE // 8
"""The smallest clamp or limit, in steps."""


@dataclass(frozen=True)
class Format:
    """A multiple of 2^-fraction, of magnitude below 2^integer."""

    integer: int
    fraction: int


@dataclass(frozen=True, eq=False)
class FixedPoint:
    """The network with its weights tuned onto their grids, and the formats by link name and step name."""

    network: Network
    weights: dict[str, Format]
    signals: dict[str, Format]


@dataclass(frozen=True, eq=False)
class Predistorter:
    """Maps a wanted signal x to the PA input u, such that PA(u) is close to `target_gain` times x.

    `lsb` is the size of one integer step in capture units. The network sees x clamped to the magnitude
    `clamp`, and u never passes `limit`; both are in steps, and `None` leaves that protection out.
    `fixed` is absent only until the word lengths have been chosen.
    """

    kind: str
    network: Network
    lsb: float
    clamp: int | None
    limit: int | None
    target_gain: complex
    channel: Channel
    excerpt: Excerpt
    fixed: FixedPoint | None = None
    record: Record = field(default_factory=Record)

    @property
    def scale(self) -> float:
        """The amplitude, in capture units, that the network sees as 1.0."""
        return self.lsb * FULL_SCALE

    @property
    def lookahead(self) -> int:
        return self.network.lookahead

    @property
    def fixed_point(self) -> FixedPoint:
        assert self.fixed is not None, "the word lengths have not been chosen yet"
        return self.fixed

    @cached_property
    def cost(self) -> Cost:
        return cost_of(self.network)

    @property
    def rated_rms(self) -> float:
        """The RMS of the wanted signal, in PA-input units, at which the predicted figures hold."""
        return self.record.rated_rms or math.sqrt(power(self.excerpt.wanted))

    @property
    def no_aclr_reason(self) -> str:
        """Why a prediction has no ACLR, if it has none."""
        if self.channel.has_adjacent_channels:
            return "the wanted signal is too short to tell its carrier's edge from the adjacent channel"
        return "the adjacent channels lie beyond the sampled span"

    def summary(self) -> dict[str, object]:
        """The result as plain values, for JSON."""
        scores, prediction = self.record.nmse_db, self.record.prediction
        summary: dict[str, object] = {
            "nmse_db": vars(scores) if scores else None,
            "cost": vars(self.cost),
            "target_gain": [self.target_gain.real, self.target_gain.imag],
            "lookahead": self.lookahead,
            "rated_rms": self.rated_rms,
            "notes": list(self.record.corrections),
        }
        if prediction:
            figures, old = ("aclr_db", "evm_db"), prediction.old_weights
            summary["simulated"] = {
                "without": {figure: getattr(prediction.before, figure) for figure in figures},
                "with": {figure: prediction.claim(figure)[0] for figure in figures},
                "is_bound": {figure: prediction.claim(figure)[1] for figure in figures},
                **({"old_weights": {figure: prediction.claim(figure, old)[0] for figure in figures}} if old else {}),
                "backoff_db": prediction.backoff_db,
                "forward_nmse_db": prediction.forward_nmse_db,
            }
        return summary
