"""What a network costs for each output sample. One rule serves every family and the training.

A link needs some pieces of work; links that need the same piece share it. The input clamp and the output
limiter change nothing inside the trained range, and are listed apart.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

from dpdgen.features.feature import Factor, Feature
from dpdgen.models.network import BIAS, Head, Link, Network, Neuron, envelope_delay

Measure: TypeAlias = Literal["flops", "ops"]
TABLE_SEGMENTS = 32

# Two squares and an add, an inverse square root, the scale to the radius, and two products; twice over,
# but the clamp's |x|^2 is the one that the features use.
PROTECTION_FLOPS = (3 + 7 + 1 + 2) + (7 + 1 + 2)


class Work(NamedTuple):
    """A piece of work. `products` counts the multiplies of one signal by another, which want DSP blocks."""

    key: Hashable
    stage: str
    flops: int
    ops: int
    multiplies: int = 0
    products: int = 0

    def price(self, measure: Measure) -> int:
        return self.flops if measure == "flops" else self.ops


_ACTIVATION_PRICES = {"relu": (1, 0), "tanh": (10, 2), "sigmoid": (10, 2)}
_POWER = Work("power", "envelope", 3, 3, 2, 2)
_ROOT = Work("root", "envelope", 7, 2)
_PHASE = (_POWER, _ROOT, Work("phase", "rotation", 2, 2, 2, 2))


def power_parts(power: int) -> tuple[int, int]:
    """The two lower powers of the envelope that make one of 3 or more."""
    return power - 2, 2


def _envelope_work(power: int) -> Iterator[Work]:
    yield _POWER
    if power == 1:
        yield from (_ROOT, Work(("env", 1), "envelope", 1, 1, 1))
    elif power > 2:
        yield from _envelope_work(power_parts(power)[0])
        yield Work(("env", power), "envelope", 1, 1, 1, 1)


def _factor_work(factor: Factor) -> Iterator[Work]:
    if factor.kind == "env":
        yield from _envelope_work(factor.power)
    elif factor.kind in ("re", "im"):
        yield from (*_PHASE, Work(factor, "rotation", 3, 3, 2, 2))
    elif factor.kind in ("phase_re", "phase_im"):
        yield from _PHASE
        if factor.power > 1:
            yield from _factor_work(Factor("phase_re", 0, factor.power - 1))
            yield from _factor_work(Factor("phase_im", 0, factor.power - 1))
            yield Work(factor, "rotation", 3, 3, 2, 2)


def _feature_work(feature: Feature) -> Iterator[Work]:
    for factor in feature:
        yield from _factor_work(factor)
    if len(feature) > 1:
        yield Work(feature, "features", 1, 1, 1, 1)


@lru_cache(maxsize=1 << 18)
def link_work(link: Link, tabulated: bool = False) -> frozenset[Work]:
    """All that a link needs. A sum of k terms takes k - 1 adds, so each row's own price is one less."""
    target, source = link
    if isinstance(target, Neuron):
        stage = f"layer{target.layer}"
        flops, ops = _ACTIVATION_PRICES[target.activation]
        work = [Work(target, stage, flops - 1, ops - 1)]
    elif target.basis == "one":
        stage, work = "gains", [Work(target, "output", 0, 0)]
    else:
        # Two products with the basis function, and two adds into the output.
        stage, work = "gains", [Work(target, "gains", -1, -1), Work((target, 1), "output", 4, 4, 2)]
        if target.basis == "phase":
            work += _PHASE
        if target.power:
            work += [*_envelope_work(target.power), Work(("basis", target.power), "envelope", 2, 2, 2, 2)]
        if source != BIAS:
            work.append(Work((target, "varies"), "output", 0, 0, 0, 2))
    delay = envelope_delay(source)
    if tabulated and isinstance(target, Head) and delay is not None:
        # Value plus slope times offset, and the add into the gain. The index is a slice of bits.
        return frozenset((*work, *_envelope_work(1), Work((target, "table", delay), stage, 3, 3, 1, 1)))
    work.append(Work(link, stage, 1, 1) if source == BIAS else Work(link, stage, 2, 2, 1))
    return frozenset((*work, *(_feature_work(source) if isinstance(source, tuple) else ())))


def work_of(links: Iterable[Link], tabulated: bool = False) -> Counter[Work]:
    """Each piece of work, with the number of links that need it."""
    return Counter(work for link in links for work in link_work(link, tabulated))


@dataclass(frozen=True)
class Cost:
    flops: int
    ops: int
    multiplies: int
    parameters: int
    flops_by_stage: dict[str, int]

    def price(self, measure: Measure) -> int:
        return self.flops if measure == "flops" else self.ops


def cost_of(network: Network) -> Cost:
    work = list(work_of(network.weights, network.tabulated))
    if network.weights and not network.residual:  # the first term of I and of Q needs no add
        work.append(Work("no residual", "gains", -2, -2))
    layers = [f"layer{layer}" for layer in sorted({neuron.layer for neuron in network.neurons})]
    stages = dict.fromkeys(("envelope", "rotation", "features", *layers, "gains", "output"), 0)
    for piece in work:
        stages[piece.stage] += piece.flops
    tables = sum(piece.stage == "gains" and piece.flops == 3 for piece in work)
    weights = sum(piece.key in network.weights for piece in work)
    return Cost(
        flops=sum(stages.values()),
        ops=sum(piece.ops for piece in work),
        multiplies=sum(piece.multiplies for piece in work),
        parameters=weights + tables * (TABLE_SEGMENTS + 1),
        flops_by_stage={stage: flops for stage, flops in stages.items() if flops},
    )
