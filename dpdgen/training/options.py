"""What to train, and to what budget or target."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args, get_origin, get_type_hints

from dpdgen.errors import CheckError, InputError
from dpdgen.models.cost import Measure

Kind: TypeAlias = Literal["fsnn", "pnn", "mp", "gmp", "lut"]

DEFAULT_FLOPS = 400
MIN_BUDGET, MAX_BUDGET = 16, 20_000
MAX_LAYERS, MAX_WIDTH = 8, 256


@dataclass(frozen=True)
class Options:
    """Each field is the command-line option of the same name.

    `hidden`, `keep`, `memory`, `order` and `lookahead` fix parts of a dense model's shape; the rest of it is
    chosen on the validation split. For `fsnn` and `lut` the last three bound the dictionary.
    """

    model: Kind = "fsnn"
    recipe: Literal["best", "paper"] = "best"
    learning: Literal["indirect", "ilc", "direct", None] = None
    seed: int = 0
    max_flops: int | None = None
    max_ops: int | None = None
    target_nmse: float | None = None
    target_aclr: float | None = None
    target_gain: str | float = "peak"
    correct_modulator: bool = False
    fixed_loss: float = 0.2
    adjacent_weight: float = 8.0
    optimiser: Literal["lm", "adam"] = "lm"
    activation: Literal["relu", "tanh", None] = None
    hidden: tuple[int, ...] | None = None
    keep: int | None = None
    memory: int | None = None
    order: int | None = None
    lookahead: int | None = None
    iq_products: bool = False
    carrier_phase: bool = False
    mrmr_form: Literal["quotient", "difference"] = "quotient"

    def __post_init__(self) -> None:
        for name, hint in get_type_hints(Options).items():
            if get_origin(hint) is Literal and getattr(self, name) not in get_args(hint):
                self._refuse(name, "one of " + ", ".join(choice for choice in get_args(hint) if choice))
        ranges = {
            "seed": (0, 2**32 - 1), "max_flops": (0, MAX_BUDGET), "max_ops": (0, MAX_BUDGET),
            "fixed_loss": (0.01, 10), "adjacent_weight": (0, 1000),
            "keep": (1, 500), "memory": (1, 500), "order": (1, 15), "lookahead": (0, 100),
        }  # fmt: skip
        for name, (low, high) in ranges.items():
            if getattr(self, name) is not None and not low <= getattr(self, name) <= high:
                self._refuse(name, f"from {low} to {high:,}")
        for name in ("target_nmse", "target_aclr"):
            if getattr(self, name) is not None and not -math.inf < getattr(self, name) < 0:
                self._refuse(name, "a negative number of dB, such as -45")
        if self.hidden is not None and not (
            0 < len(self.hidden) <= MAX_LAYERS and all(0 < w <= MAX_WIDTH for w in self.hidden)
        ):
            self._refuse("hidden", f"1 to {MAX_LAYERS} widths, each from 1 to {MAX_WIDTH}")
        if self.memory is not None and self.lookahead is not None and self.lookahead >= self.memory:
            self._refuse("lookahead", "less than `memory`, which counts the taps ahead too")
        dense_network = self.model == "pnn" or (self.model == "fsnn" and self.recipe == "paper")
        for name, default in (("hidden", None), ("keep", None), ("optimiser", "lm")):
            if getattr(self, name) != default and not dense_network:
                raise InputError(
                    f"`{name}` is for dense networks. Add `recipe='paper'` or `model='pnn'`, or leave it out."
                )
        for measure, budget in self.budgets.items():
            if budget < MIN_BUDGET:
                raise CheckError(
                    f"No predistorter fits a budget of {budget} {measure}: the smallest that corrects both gain "
                    f"and phase takes about {MIN_BUDGET}. Raise `max_{measure}`."
                )

    def _refuse(self, name: str, wanted: str) -> None:
        raise InputError(f"`{name}` must be {wanted}, not {getattr(self, name)!r}.")

    @property
    def is_sparse(self) -> bool:
        """Whether the model is grown and pruned, rather than of a fixed, dense shape."""
        return self.model == "lut" or (self.model == "fsnn" and self.recipe == "best")

    @property
    def method(self) -> str:
        """The way of learning: the paper's recipe learns as the paper does unless told otherwise."""
        return self.learning or ("indirect" if self.recipe == "paper" else "direct")

    @property
    def targets(self) -> dict[str, float]:
        given = {"NMSE": self.target_nmse, "ACLR": self.target_aclr}
        return {name: target for name, target in given.items() if target is not None}

    @property
    def budgets(self) -> dict[Measure, int]:
        """The limits on cost, the one that binds first in front."""
        given: dict[Measure, int | None] = {"flops": self.max_flops, "ops": self.max_ops}
        limits = {measure: limit for measure, limit in given.items() if limit is not None}
        if limits:
            return dict(sorted(limits.items(), key=lambda item: item[1]))
        shaped = not self.is_sparse and (self.hidden or self.keep or self.memory)
        return {"flops": MAX_BUDGET if self.targets or shaped else DEFAULT_FLOPS}
