"""A model as a flat list of real-valued steps: a causal stream in which full scale is 1.0.

The float evaluation, the float ONNX file and the lowering to integers all read this list, and the cost is a
price on its steps. So the wiring of features, layers, basis functions, clamp and limiter is written once,
in `wiring.py`.
"""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dpdgen.arrays import Real
from dpdgen.models.network import Activation, Link

# Covers the fixed-point gain's interpolation, the dropped bits of the power, and rounding in table and output.
LIMIT_MARGIN = 1.2e-3
TABLE_SEGMENTS = 32  # interpolation then follows |x|^3 to -62 dB of full scale


class Radius(Enum):
    """The two circles: the clamp keeps the input inside one, and the limiter the output inside the other."""

    CLAMP = "clamp"
    LIMIT = "limit"


class Role(Enum):
    """What decides a step's word length."""

    SIGNAL = auto()  # the noise that its rounding adds to the output
    INPUT_POWER = auto()  # that too, but the clamp and the roots need a least number of bits
    OUTPUT_POWER = auto()  # the limiter's accuracy
    SAMPLE = auto()  # nothing: it is a clamped or limited 16-bit sample
    EXACT = auto()  # nothing: it is a partial sum of a mean, and keeps all its bits


@dataclass(frozen=True)
class Input:
    channel: int


@dataclass(frozen=True)
class Delay:
    """a[n - samples], and 0 before the stream's start."""

    samples: int


@dataclass(frozen=True)
class Follow:
    """s[n] = s[n - 16] + (a[n] - s[n - 16]) / 2^shift, from 0. The shift is `rise` upwards and `fall` downwards."""

    rise: int
    fall: int


class Term(NamedTuple):
    """`sign` times the `weight` of a link. A term without a link only adds or subtracts."""

    sign: int = 1
    link: Link | None = None
    weight: float = 1.0


@dataclass(frozen=True)
class Sum:
    """Each term times its argument, added up. Terms at the end that have no argument are biases."""

    terms: tuple[Term, ...]

    @cached_property
    def weights(self) -> tuple[float, ...]:
        return tuple(term.sign * term.weight for term in self.terms)


@dataclass(frozen=True)
class Product:
    """a * b."""


@dataclass(frozen=True)
class Activate:
    function: Activation


@dataclass(frozen=True)
class Lookup:
    """The polynomial sum of weight times a^power, interpolated between knots from 0 to 1, and held beyond."""

    terms: tuple[Term, ...]
    powers: tuple[int, ...]

    @cached_property
    def shares(self) -> list[Real]:
        """For each term, its value at the knots for a weight of 1."""
        return [np.linspace(0, 1, TABLE_SEGMENTS + 1) ** power for power in self.powers]

    @cached_property
    def values(self) -> Real:
        return np.asarray(sum(term.weight * share for term, share in zip(self.terms, self.shares, strict=True)))


@dataclass(frozen=True)
class Root:
    """sqrt(a), for a power a."""


@dataclass(frozen=True)
class OverRoot:
    """a / sqrt(b), and 0 where b is 0. The argument b is a power, and a is the I or the Q that went into it."""


@dataclass(frozen=True)
class LimitGain:
    """min(1, aim / sqrt(a)): the gain that keeps a signal of power a inside the circle."""

    radius: float
    circle: Radius

    @property
    def aim(self) -> float:
        """Float takes the margin too, or peaks that are cut would count as a loss of fixed point."""
        return self.radius * (1 - LIMIT_MARGIN)


@dataclass(frozen=True)
class Clip:
    """a, kept between -bound and bound. With `follows_clamp`, a is a power and the bound is the clamp's square."""

    bound: float
    follows_clamp: bool = False


type Operation = Input | Delay | Follow | Sum | Product | Activate | Lookup | Root | OverRoot | LimitGain | Clip


class Step(NamedTuple):
    """`args` index earlier steps. `peak` bounds the magnitude where the mathematics knows a bound.

    `name` and `stage` are for the readers of the generated code.
    """

    op: Operation
    args: tuple[int, ...]
    name: str
    stage: str
    peak: float | None = None
    role: Role = Role.SIGNAL


@dataclass(frozen=True)
class Flow:
    """Output n belongs to input n - `lookahead`. `unlimited` is the output before the limiter.

    Steps 0 and 1 are the inputs, and a stage's steps are adjacent. Every step contributes to an output.
    """

    steps: tuple[Step, ...]
    outputs: tuple[int, int]
    unlimited: tuple[int, int]
    lookahead: int
