"""What is known about a trained model. The report reads it; the generated code does not depend on it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from dpdgen.arrays import Complex, around_peak

SHOWN_SAMPLES = 20480
"""Of each signal that a model keeps for its plots: enough for a smooth spectrum."""

_HARM_DB = 0.1  # less is the scatter of a spectrum estimate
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


@dataclass(frozen=True)
class Prediction:
    """Simulated on the wanted signal at equal output power, `after` with the fixed-point predistorter.

    `resolution` is the forward model's own error in the same bands; a lower prediction is only a bound.
    It and `forward_nmse_db` are absent when the user supplied the amplifier.
    `backoff_db` is how far the output power lies below that of the same signal without predistortion.
    `old_weights` is what the earlier model of a refit gives on the amplifier as it is now.
    """

    before: Linearity
    after: Linearity
    backoff_db: float
    forward_nmse_db: float | None = None
    resolution: Linearity | None = None
    old_weights: Linearity | None = None

    def claim(self, figure: str, of: Linearity | None = None) -> tuple[float | None, bool]:
        """What may be said of "aclr_db" or "evm_db" in `of`, by default `after`, and whether it is only a bound."""
        value: float | None = getattr(of or self.after, figure)
        floor: float | None = getattr(self.resolution or of or self.after, figure)
        return (None, False) if value is None or floor is None else (max(value, floor), value < floor)

    @property
    def harm(self) -> str:
        """In words, what the predistorter makes worse. Empty if nothing."""
        return " and ".join(
            f"{name} from {before:.1f} to {after:.1f} dB"
            for name, before, after in self.before.against(self.after)
            if after > max(before + _HARM_DB, _NEGLIGIBLE_DB)
        )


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
