"""A model as a flat list of real-valued steps: a causal stream in which full scale is 1.0.

The float evaluation, the float ONNX file and the lowering to integers all read this list, so the wiring
of features, layers, basis functions, clamp and limiter is written once, in `wiring.py`.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from dpdgen.models.network import Activation

# Covers the fixed-point gain's interpolation, the dropped bits of the power, and rounding in table and output.
LIMIT_MARGIN = 1.2e-3


@dataclass(frozen=True)
class Input:
    channel: int


@dataclass(frozen=True)
class Delay:
    """a[n - samples], and 0 before the stream's start."""

    samples: int


@dataclass(frozen=True)
class Sum:
    """The sum of weight times argument, plus the weight of any argument-free term at the end (a bias).

    `labels` names the link behind each weight; a leading minus means its negative.
    An empty label is wiring, with a weight of 1 or -1.
    """

    weights: tuple[float, ...]
    labels: tuple[str, ...]


@dataclass(frozen=True)
class Product:
    """a * b."""


@dataclass(frozen=True)
class Activate:
    function: Activation


@dataclass(frozen=True)
class Lookup:
    """Linear interpolation in `values`, which are evenly spaced over 0 <= a <= 1, and held beyond."""

    values: tuple[float, ...]
    label: str


@dataclass(frozen=True)
class OverRoot:
    """a / sqrt(b), and 0 where b is 0. The argument b is a power, and a is b or a part of it."""


@dataclass(frozen=True)
class LimitGain:
    """min(1, aim / sqrt(a)): the gain that keeps a signal of power a inside the circle."""

    radius: float
    role: Literal["clamp", "limit"]

    @property
    def aim(self) -> float:
        """Float takes the margin too, or peaks that are cut would count as a loss of fixed point."""
        return self.radius * (1 - LIMIT_MARGIN)


@dataclass(frozen=True)
class Clip:
    """a, kept between -bound and bound. With `loadable`, a is a power and the bound follows the clamp."""

    bound: float
    loadable: bool = False


Operation: TypeAlias = Input | Delay | Sum | Product | Activate | Lookup | OverRoot | LimitGain | Clip


@dataclass(frozen=True)
class Step:
    """`args` index earlier steps. `peak` bounds the magnitude where the mathematics knows a bound."""

    op: Operation
    args: tuple[int, ...]
    name: str
    stage: str
    peak: float | None = None


@dataclass(frozen=True)
class Flow:
    """Output n belongs to input n - `lookahead`. `unlimited` is the output before the limiter.

    Steps 0 and 1 are the inputs, a stage's steps are adjacent, and no output depends on an input older
    than `memory`. Every step contributes to an output.
    """

    steps: tuple[Step, ...]
    outputs: tuple[int, int]
    unlimited: tuple[int, int]
    lookahead: int
    memory: int
