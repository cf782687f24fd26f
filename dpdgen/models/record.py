"""What is known about a trained model. The report reads it; the generated code does not depend on it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from dpdgen.arrays import Complex, around_peak

SHOWN_SAMPLES = 20480
"""Of each signal that a model keeps for its plots: enough for a smooth spectrum."""

FIGURES = "aclr_db", "evm_db"
WANTED = "wanted signal"  # the traffic of a sweep of the drive

_WIDE_DB = 6.0  # other peaks of the same traffic alone make a range of 4 dB, which no capture narrows
_NARROWING = (
    "The range is wide. A second capture, taken while predistorting, would narrow it: play the output of `dpdgen "
    "apply`, record it, and train again with all captures so far."
)
_HARM_DB = 0.1  # less is the scatter of a spectrum estimate
_SWEEP_HARM_DB, _CLEAN_DB = 0.5, -55.0  # a short signal scatters more, and leakage below this meets any mask
_NEGLIGIBLE_DB = -65.0  # the noise of a fixed-point datapath may reach this on an amplifier that is cleaner still


@dataclass(frozen=True)
class Scores:
    """Post-inverse NMSE in dB: a fit to measured data, not the linearity of an amplifier."""

    validation: float
    test: float


@dataclass(frozen=True)
class CurvePoint:
    """A model that training passed through, and its validation NMSE on the task it was fitted to."""

    flops: int
    ops: int
    parameters: int
    nmse_db: float


@dataclass(frozen=True)
class Linearity:
    """There is no ACLR where the adjacent channels were not sampled, or the record is too short to resolve them."""

    aclr_lower_db: float | None
    aclr_upper_db: float | None
    evm_db: float

    @property
    def aclr_db(self) -> float | None:
        if self.aclr_lower_db is None or self.aclr_upper_db is None:
            return None
        return max(self.aclr_lower_db, self.aclr_upper_db)

    @property
    def figures(self) -> dict[str, float]:
        """Those of "ACLR" and "EVM" that exist, in dB."""
        return ({} if self.aclr_db is None else {"ACLR": self.aclr_db}) | {"EVM": self.evm_db}

    def or_worse(self, other: Linearity) -> Linearity:
        """Each figure raised to the other's, where that is worse."""
        lower, upper = (
            own if own is None or floor is None else max(own, floor)
            for own, floor in ((self.aclr_lower_db, other.aclr_lower_db), (self.aclr_upper_db, other.aclr_upper_db))
        )
        return Linearity(lower, upper, max(self.evm_db, other.evm_db))

    def against(self, other: Linearity) -> Iterator[tuple[str, float, float]]:
        """Each figure that both have: its name, this one's value and the other's."""
        return ((name, value, other.figures[name]) for name, value in self.figures.items() if name in other.figures)


class Range(NamedTuple):
    """Between these lies what the true amplifier may give. The worse end is the headline."""

    best: Linearity
    worst: Linearity

    def of(self, figure: str) -> tuple[float, float] | None:
        """The ends of "aclr_db" or "evm_db", if there is such a figure."""
        best, worst = (getattr(end, figure) for end in self)
        return None if best is None or worst is None else (best, worst)

    @property
    def headline(self) -> dict[str, float | None]:
        return {figure: getattr(self.worst, figure) for figure in FIGURES}

    def summary(self) -> dict[str, list[float] | None]:
        """Both ends as plain values, for JSON."""
        return {f"{name}_range_db": list(self.of(f"{name}_db") or ()) or None for name in ("aclr", "evm")}


@dataclass(frozen=True)
class Prediction:
    """Simulated on the wanted signal at equal output power, `after` with the fixed-point predistorter.

    `ranges` says, for each of `cases`, what the true amplifier may give. Only those figures are shown to the user.
    `resolution` is the forward model's own error in the same bands. It and `forward_nmse_db` are absent when the
    user supplied the amplifier.
    `backoff_db` is how far the output power lies below that of the same signal without predistortion.
    `old_weights` is what the earlier model of a refit gives on the amplifier as it is now.
    """

    before: Linearity
    after: Linearity
    backoff_db: float
    forward_nmse_db: float | None = None
    resolution: Linearity | None = None
    old_weights: Linearity | None = None
    ranges: dict[str, Range] = field(default_factory=dict)

    def range(self, case: str = "with") -> Range:
        if case in self.ranges:
            return self.ranges[case]
        # A file from before there were ranges holds the simulated figure, and how finely its PA model resolved.
        simulated = self.cases[case]
        return Range(simulated, simulated.or_worse(self.resolution or simulated))

    def claim(self, figure: str) -> tuple[float | None, bool]:
        """The headline for "aclr_db" or "evm_db", which is the worse end of its range, and whether that is wide."""
        ends = self.range().of(figure)
        return (ends[1], ends[1] - ends[0] > _WIDE_DB) if ends else (None, False)

    @property
    def cases(self) -> dict[str, Linearity]:
        """The simulated figures, under their names in JSON."""
        old = {"old_weights": self.old_weights} if self.old_weights else {}
        return {"without": self.before, **old, "with": self.after}

    @property
    def advice(self) -> str:
        """How to narrow a wide range. Empty if neither is wide."""
        return _NARROWING if any(self.claim(figure)[1] for figure in FIGURES) else ""

    @property
    def harm(self) -> str:
        """In words, what the predistorter makes worse. Empty if nothing."""
        return " and ".join(
            f"{name} from {before:.1f} to {after:.1f} dB"
            for name, before, after in self.before.against(self.after)
            if after > max(before + _HARM_DB, _NEGLIGIBLE_DB)
        )


@dataclass(frozen=True)
class SweepPoint:
    """A prediction for other traffic, or `drive_db` above the rated level, without and with the predistorter."""

    traffic: str
    drive_db: float
    before: Range
    after: Range

    @property
    def name(self) -> str:
        return f"drive {self.drive_db:+g} dB".replace("+0", "0") if self.traffic == WANTED else self.traffic

    @property
    def does_harm(self) -> bool:
        """Whether even the best end leaks more than no predistorter. Above the rated level the clamp must."""
        before, after = self.before.worst.aclr_db, self.after.best.aclr_db
        if before is None or after is None or self.drive_db > 0:
            return False
        return after > max(before + _SWEEP_HARM_DB, _CLEAN_DB)

    def summary(self) -> dict[str, object]:
        """As plain values, for JSON."""
        figures = {"without": self.before.headline, "with": self.after.headline, **self.after.summary()}
        return {"traffic": self.traffic, "drive_db": self.drive_db, **figures, "does_harm": self.does_harm}


@dataclass(frozen=True, eq=False)
class Excerpt:
    """The signals that a model keeps, in capture units.

    `pa_in` and `pa_out` are a stretch of the capture, from which a refit learns what the amplifier was like.
    `wanted` is the signal that the figures hold for. `before` and `after` are the simulated PA outputs for its
    `shown` part, without and with the predistorter.

    A refit keeps the first capture, with `change` for what the amplifier has since added to its output, and
    `first_after` for the first weights' `after`.
    """

    pa_in: Complex
    pa_out: Complex
    wanted: Complex
    before: Complex | None = None
    after: Complex | None = None
    change: Complex | None = None
    first_after: Complex | None = None

    @property
    def shown(self) -> Complex:
        return self.wanted[around_peak(self.wanted, SHOWN_SAMPLES)]


@dataclass(frozen=True)
class Record:
    """`rated_rms` is the RMS of the whole wanted signal, in PA-input units, where the model keeps only a part.

    `first_weights` are the fixed-point weights, in the order of the links, that a line of refits began with.
    `import_error_db` is how far an imported network's fixed point was allowed to stray from its float.
    A refit inherits `adjacent_weight`, and `is_equalised`: whether the receiver's response was taken out.
    `options` are only shown to the user.
    """

    nmse_db: Scores | None = None
    fixed_nmse_db: Scores | None = None
    prediction: Prediction | None = None
    curve: tuple[CurvePoint, ...] = ()
    baselines: dict[str, tuple[CurvePoint, ...]] = field(default_factory=dict)
    source: str = ""
    data_sha256: str = ""
    corrections: tuple[str, ...] = ()
    options: dict[str, str | bool | int | float | None] = field(default_factory=dict)
    command: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    rated_rms: float | None = None
    first_weights: tuple[float, ...] = ()
    import_error_db: float | None = None
    adjacent_weight: float | None = None
    is_equalised: bool = False
    sweep: tuple[SweepPoint, ...] = ()

    @property
    def by_drive(self) -> list[SweepPoint]:
        return [point for point in self.sweep if point.traffic == WANTED]

    @property
    def by_traffic(self) -> list[SweepPoint]:
        return [point for point in self.sweep if point.traffic != WANTED]

    @property
    def sweep_harm(self) -> str:
        """In words, where the predistorter leaks more than none. Empty if nowhere."""
        harmed = ", ".join(point.name for point in self.sweep if point.does_harm)
        return harmed and f"in ACLR for {harmed}"

    def sweep_summary(self) -> dict[str, object]:
        """As plain values, for JSON."""
        kinds = {"by_drive": self.by_drive, "by_traffic": self.by_traffic}
        return {kind: [point.summary() for point in points] for kind, points in kinds.items()}
