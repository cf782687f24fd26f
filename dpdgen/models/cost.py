"""What a network costs for each output sample. One rule serves every family and the training.

Each step of the flow has a price. A link needs some steps, and links that need the same step share it. The input clamp
and the output limiter change nothing inside the trained range, and are listed apart.
"""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Literal, NamedTuple

from dpdgen.features.feature import Factor, Feature
from dpdgen.models import flow as f
from dpdgen.models.network import BIAS, Head, Link, Network, Neuron, Target, is_table_term
from dpdgen.models.wiring import Wiring, stages_of

type Measure = Literal["flops", "ops"]


class Work(NamedTuple):
    """A piece of work. `products` counts the multiplies of one signal by another, which want DSP blocks."""

    key: Hashable
    stage: str
    flops: int
    ops: int
    multiplies: int = 0
    products: int = 0
    parameters: int = 0

    def price(self, measure: Measure) -> int:
        return self.flops if measure == "flops" else self.ops


# An add or a multiply is one of each measure. As FLOPs, a function counts what a processor needs to approximate it. As
# ops it is a table, with one multiply and one add to interpolate, and ReLU is only a choice.
_INVERSE_ROOT = 7, 2
_ACTIVATIONS = {"relu": (1, 0), "tanh": (10, 2), "sigmoid": (10, 2)}
_CACHED = 1 << 18  # links or features; more than the largest dictionary offers in one training


@cache
def _identity(*parts: Hashable) -> object:
    """The same object for equal parts. It is quicker to hash than they are, and training hashes a lot."""
    return object()


def _priced(steps: Iterable[f.Step]) -> frozenset[Work]:
    """The work in steps that have no weights. Equal steps of different flows are the same work."""
    keys: list[object] = []
    work = set()
    for op, args, _, stage, *_ in steps:
        keys.append(key := _identity(op, stage, *(keys[arg] for arg in args)))
        match op:
            case f.Sum(terms) if len(terms) > 1:
                work.add(Work(key, stage, len(terms) - 1, len(terms) - 1))
            case f.Follow(rise, fall):  # subtract, scale and add; the choice of the scale counts as a ReLU does
                work.add(Work(key, stage, 3 + (rise != fall), 3))
            case f.Product():
                work.add(Work(key, stage, 1, 1, 1, 1))
            case f.Root() | f.OverRoot() | f.LimitGain():
                work.add(Work(_identity(_INVERSE_ROOT, keys[args[-1]]), stage, *_INVERSE_ROOT))
                work.add(Work(key, stage, 1, 1, 1, int(isinstance(op, f.OverRoot))))
    return frozenset(work)


@lru_cache(_CACHED)
def _feature_work(feature: Feature) -> frozenset[Work]:
    wiring = Wiring(Network({}))
    wiring.feature(feature)
    return _priced(wiring.steps)


@lru_cache(_CACHED)
def _target_work(target: Target) -> frozenset[Work]:
    """A sum of k terms takes k - 1 adds. Each link pays for one, so its target gets one back."""
    if isinstance(target, Neuron):
        flops, ops = _ACTIVATIONS[target.activation]
        return frozenset([Work(target, f"layer{target.layer}", flops - 1, ops - 1)])
    wiring = Wiring(Network({}))
    if wiring.basis(target) is None:  # its terms go straight into the output's sum
        return frozenset([Work(target, "output", 0, 0)])
    # The gain times I and Q, and two adds into the output.
    return _priced(wiring.steps) | {Work(target, "gains", -1, -1), Work(target, "output", 4, 4, 2)}


@lru_cache(_CACHED)
def link_work(link: Link, tabulated: bool = False) -> frozenset[Work]:
    """All that a link needs."""
    target, source = link
    stage, work = f"layer{target.layer}" if isinstance(target, Neuron) else "gains", _target_work(target)
    if isinstance(target, Head) and target.basis != "one" and source != BIAS:  # the gain is then a signal
        work |= {Work(target, "output", 0, 0, products=2)}
    if isinstance(source, Neuron):
        return work | {Work(link, stage, 2, 2, 1, parameters=1)}
    if source == BIAS:
        return work | {Work(link, stage, 1, 1, parameters=1)}
    if tabulated and is_table_term(link):
        # Value plus slope times offset, and the add into the gain. The index is a slice of bits.
        index = Factor("env", source[0].delay)
        return work | _feature_work((index,)) | {Work((target, index), stage, 3, 3, 1, 1, f.TABLE_SEGMENTS + 1)}
    return work | _feature_work(source) | {Work(link, stage, 2, 2, 1, parameters=1)}


def _protection_flops() -> int:
    """Without the clamp's |x|^2, which the features use too."""
    flow = Wiring(Network({}), clamp=1.0).finish(limit=1.0)
    return sum(work.flops for work in _priced(flow.steps)) - sum(w.flops for w in _feature_work((Factor("env", 0, 2),)))


PROTECTION_FLOPS = _protection_flops()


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
        work.append(Work(None, "gains", -2, -2))
    stages = dict.fromkeys(stages_of(network), 0)
    for piece in work:
        stages[piece.stage] += piece.flops
    return Cost(
        flops=sum(stages.values()),
        ops=sum(piece.ops for piece in work),
        multiplies=sum(piece.multiplies for piece in work),
        parameters=sum(piece.parameters for piece in work),
        flops_by_stage={stage: flops for stage, flops in stages.items() if flops},
    )
