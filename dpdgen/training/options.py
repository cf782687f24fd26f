"""What to train, how, and to what budget or target."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from dpdgen.errors import CheckError, InputError
from dpdgen.options import Option, Options

if TYPE_CHECKING:
    from dpdgen.models.cost import Measure

type Kind = Literal["fsnn", "pnn", "mp", "gmp", "lut"]
type Learning = Literal["direct", "ilc", "indirect"]

DEFAULT_FLOPS = 400  # beyond it, the measured captures gain only tenths of a dB
DEFAULT_MEMORY, DEFAULT_ORDER = 200, 7  # the paper's dictionary
_ADJACENT_WEIGHT = 8.0  # it leans to the ACLR, since spectral masks are tighter than EVM limits
MIN_BUDGET = 16  # a complex gain that follows the input's power
MAX_BUDGET, MAX_LAYERS, MAX_WIDTH = 20_000, 8, 256  # far above what any capture supports


def _widths(text: str) -> tuple[int, ...]:
    try:
        return tuple(map(int, text.split(",")))
    except ValueError:
        raise InputError(f"`hidden` is a list of widths such as 10,8, not {text!r}.") from None


@dataclass(frozen=True, kw_only=True)
class GainOptions(Options):
    target_gain: Annotated[
        str | complex, Option("The gain that the predistorted amplifier is to have.", "peak|mean|linear|NUMBER")
    ] = "peak"


@dataclass(frozen=True, kw_only=True)
class DictionaryOptions(GainOptions):
    """For a dense model, `memory`, `order` and `lookahead` fix its shape."""

    memory: Annotated[
        int | None, Option(f"How many delays a model may read. By default {DEFAULT_MEMORY}.", "M", (1, 1000))
    ] = None
    order: Annotated[int | None, Option(f"The highest order. By default {DEFAULT_ORDER}.", "P", (1, 15))] = None
    lookahead: Annotated[
        int | None, Option("How many of those delays lie ahead. By default up to 20.", within=(0, 999))
    ] = None
    iq_products: Annotated[bool, Option("Add products of two rotated taps to the dictionary.")] = False
    carrier_phase: Annotated[bool, Option("Add terms in the carrier's phase to the dictionary.")] = False
    mrmr_form: Annotated[Literal["quotient", "difference"], Option("How MRMR weighs relevance against redundancy.")] = (
        "quotient"
    )
    seed: Annotated[int, Option("Decides all that is drawn at random.", within=(0, 2**32 - 1))] = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.memory is not None and self.lookahead is not None and self.lookahead >= self.memory:
            self.refuse("lookahead", "less than `memory`, which counts the taps ahead too")


@dataclass(frozen=True, kw_only=True)
class LearningOptions(DictionaryOptions):
    learning: Annotated[
        Learning | None, Option("How to learn. By default direct, and indirect for the paper's recipe.")
    ] = None
    correct_modulator: Annotated[
        bool, Option("The DC offset and I/Q image in the capture are the transmitter's: correct them.")
    ] = False
    fixed_loss: Annotated[float, Option("What fixed point may lose.", "DB", (0.01, 10))] = 0.2
    adjacent_weight: Annotated[
        float | None,
        Option(f"Of the adjacent channels' error. By default {_ADJACENT_WEIGHT:g}, or a refit's.", within=(0, 1000)),
    ] = None
    optimiser: Annotated[Literal["lm", "adam"], Option("For dense networks: Levenberg-Marquardt or Adam.")] = "lm"
    activation: Annotated[
        Literal["relu", "tanh"] | None, Option("Of the neurons. By default relu, and tanh in dense networks.")
    ] = None

    @property
    def leakage_weight(self) -> float:
        return _ADJACENT_WEIGHT if self.adjacent_weight is None else self.adjacent_weight


@dataclass(frozen=True, kw_only=True)
class TrainingOptions(LearningOptions):
    model: Annotated[Kind, Option("The model family.")] = "fsnn"
    recipe: Annotated[Literal["best", "paper"], Option("How an fsnn is found.")] = "best"
    max_flops: Annotated[
        int | None,
        Option(
            f"The budget for each sample. {DEFAULT_FLOPS} without another budget or target.", within=(0, MAX_BUDGET)
        ),
    ] = None
    max_ops: Annotated[int | None, Option("A budget at DPD Arena's prices.", within=(0, MAX_BUDGET))] = None
    target_nmse: Annotated[float | None, Option("Find the cheapest model that reaches this NMSE.", "DB")] = None
    target_aclr: Annotated[float | None, Option("Find the cheapest model predicted to reach this ACLR.", "DB")] = None
    hidden: Annotated[tuple[int, ...] | None, Option("A dense network's layer widths.", "W,W,...", parse=_widths)] = (
        None
    )
    keep: Annotated[int | None, Option("How many features the paper's network reads.", "K", (1, 500))] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("target_nmse", "target_aclr"):
            if getattr(self, name) is not None and not -math.inf < getattr(self, name) < 0:
                self.refuse(name, "a negative number of dB, such as -45")
        widths = self.hidden
        if widths is not None and not (0 < len(widths) <= MAX_LAYERS and all(0 < w <= MAX_WIDTH for w in widths)):
            self.refuse("hidden", f"1 to {MAX_LAYERS} widths, each from 1 to {MAX_WIDTH}")
        is_dense_network = self.model == "pnn" or (self.model == "fsnn" and self.recipe == "paper")
        for name in ("hidden", "keep", "optimiser"):
            if getattr(self, name) != getattr(TrainingOptions, name) and not is_dense_network:
                raise InputError(
                    f"`{name}` is for dense networks. Add `recipe='paper'` or `model='pnn'`, or leave it out."
                )
        for measure, budget in self.budgets.items():
            if budget < MIN_BUDGET:
                raise CheckError(
                    f"No predistorter fits a budget of {budget} {measure}: the smallest that corrects both gain "
                    f"and phase takes about {MIN_BUDGET}. Raise `max_{measure}`."
                )

    @property
    def is_sparse(self) -> bool:
        """Whether the model is grown and pruned, rather than of a fixed, dense shape."""
        return self.model == "lut" or (self.model == "fsnn" and self.recipe == "best")

    @property
    def method(self) -> Learning:
        """The way of learning: the paper's recipe learns as the paper does unless told otherwise."""
        return self.learning or ("indirect" if self.recipe == "paper" else "direct")

    @property
    def has_target(self) -> bool:
        return self.target_nmse is not None or self.target_aclr is not None

    @property
    def budgets(self) -> dict[Measure, int]:
        """The limits on cost, the one that binds first in front."""
        given: dict[Measure, int | None] = {"flops": self.max_flops, "ops": self.max_ops}
        limits = {measure: limit for measure, limit in given.items() if limit is not None}
        if limits:
            return dict(sorted(limits.items(), key=lambda item: item[1]))
        is_shaped = not self.is_sparse and (self.hidden or self.keep or self.memory)
        return {"flops": MAX_BUDGET if self.has_target or is_shaped else DEFAULT_FLOPS}
