"""The model as plain data. Training produces it; everything later only reads it."""

import math
from dataclasses import dataclass, field
from functools import cached_property

from dpdgen.models.cost import Cost, cost_of
from dpdgen.models.flow import Flow
from dpdgen.models.graph import Graph
from dpdgen.models.network import Link, Network
from dpdgen.models.record import Excerpt, Record
from dpdgen.models.registers import Format, Registers
from dpdgen.models.wiring import Wiring
from dpdgen.signals.channel import Channel
from dpdgen.signals.metrics import power

FULL_SCALE = 32768
"""The number of steps that the network sees as 1.0."""

PEAK_STEPS = 29491
"""The largest trained amplitude, 0.9 of full scale. The rest is room for a refit on a later capture."""

MIN_RADIUS = FULL_SCALE // 8
"""The smallest clamp or limit, in steps. Each halving would widen a reloadable limiter's power by two bits."""


@dataclass(frozen=True, eq=False)
class FixedPoint:
    """The network with its weights tuned onto their grids, and the format of each weight.

    `signals` has a format for each step that the lowering rounds. A file keeps the graphs in their place.
    """

    network: Network
    weights: dict[Link, Format]
    signals: tuple[Format, ...] = ()


@dataclass(frozen=True, eq=False)
class Graphs:
    """The datapath with fixed and with reloadable coefficients, and what they were made for."""

    fixed: Graph
    reloadable: Graph
    registers: Registers
    fixed_point: FixedPoint
    clamp: int | None
    limit: int | None


@dataclass(frozen=True, eq=False)
class Predistorter:
    """Maps a wanted signal x to the PA input u, such that PA(u) is close to `target_gain` times x.

    `lsb` is the size of one integer step in capture units. The network sees x clamped to the magnitude
    `clamp`, and u never passes `limit`; both are in steps, and `None` leaves that protection out.
    `capture_peak` is the peak PA input of its capture, in steps, for a model whose limit lies elsewhere.

    `fixed` is absent only until the word lengths have been chosen. Read the graphs through `fixed.engine`, which
    sees to it that they match the other fields.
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
    capture_peak: int | None = None
    graphs: Graphs | None = field(default=None, repr=False)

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

    def flow_with(self, network: Network) -> Flow:
        """The flow of `network` inside this model's clamp and limiter."""
        clamp, limit = (None if steps is None else steps / FULL_SCALE for steps in (self.clamp, self.limit))
        return Wiring(network, clamp).finish(limit)

    @property
    def flow(self) -> Flow:
        return self.flow_with(self.network)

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
            summary["simulated"] = {
                **{case: prediction.range(case).headline for case in prediction.cases},
                **prediction.range().summary(),
                "advice": prediction.advice or None,
                "backoff_db": prediction.backoff_db,
                "forward_nmse_db": prediction.forward_nmse_db,
                **self.record.sweep_summary(),
            }
        return summary
