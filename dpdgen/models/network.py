"""The one structure behind every model family: a sparse network whose outputs scale basis functions.

    u(n) = x(n) + sum over heads of  basis(n) * (weighted sum of sources)

MP and GMP are heads that read envelope powers. The PNN is two heads on the basis function x / |x| that read
neurons. The default recipe mixes both, and uses only basis functions that vanish with the input.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal

from pydantic import AliasChoices, Field

from dpdgen.features.feature import Factor, Feature, feature_name

type Activation = Literal["relu", "tanh", "sigmoid"]
type Basis = Literal["tap", "image", "phase", "one"]


@dataclass(frozen=True, order=True)
class Neuron:
    """An activation of a weighted sum of features and of neurons in earlier layers. Layers count from 1."""

    layer: int
    index: int
    activation: Activation

    @property
    def name(self) -> str:
        return f"layer{self.layer}_neuron{self.index}"


@dataclass(frozen=True, order=True)
class Head:
    """The real or the imaginary part of the gain on one basis function:

    tap    x(n - delay) |x(n - delay)| ^ power; one delay line serves all taps of a power
    image  the conjugate of that, for I/Q imbalance
    phase  x(n) / |x(n)|, which undoes the phase normalisation
    one    1, for leakage and for networks that give I and Q directly
    """

    basis: Annotated[Basis, Field(validation_alias=AliasChoices("basis", "carrier"))]  # format 1 said "carrier"
    delay: int = 0
    imaginary: bool = False
    power: int = 0

    @property
    def name(self) -> str:
        when = f"_d{self.delay}" if self.delay >= 0 else f"_a{-self.delay}"
        tap = when if self.basis in ("tap", "image") else ""
        power = f"_env{self.power}" if self.power else ""
        return f"gain_{self.basis}{tap}{power}_{'im' if self.imaginary else 're'}"


type Target = Neuron | Head
type Source = Feature | Neuron
type Link = tuple[Target, Source]

BIAS: Feature = ()


def link_name(link: Link) -> str:
    target, source = link
    return f"{target.name}_from_{source.name if isinstance(source, Neuron) else feature_name(source) or 'bias'}"


def is_table_term(link: Link) -> bool:
    """Whether a head reads a plain envelope power here, which can be part of a table."""
    target, source = link
    return isinstance(target, Head) and isinstance(source, tuple) and len(source) == 1 and source[0].kind == "env"


@dataclass(frozen=True, eq=False)
class Network:
    """A link that is absent from `weights` is absent from the generated code.

    With `tabulated`, the envelope polynomial that a head reads at each delay becomes one interpolated table.
    """

    weights: Mapping[Link, float]
    residual: bool = True
    tabulated: bool = False

    @cached_property
    def rows(self) -> dict[Target, dict[Source, float]]:
        """Each target's weights: the neurons layer by layer, then the heads."""
        targets = {target for target, _ in self.weights}
        neurons = sorted(target for target in targets if isinstance(target, Neuron))
        heads = sorted(target for target in targets if isinstance(target, Head))
        ordered: list[Target] = [*neurons, *heads]
        rows: dict[Target, dict[Source, float]] = {target: {} for target in ordered}
        for (target, source), weight in self.weights.items():
            rows[target][source] = weight
        return rows

    @property
    def neurons(self) -> list[Neuron]:
        return [target for target in self.rows if isinstance(target, Neuron)]

    @property
    def heads(self) -> list[Head]:
        return [target for target in self.rows if isinstance(target, Head)]

    @property
    def features(self) -> list[Feature]:
        return sorted({source for _, source in self.weights if isinstance(source, tuple) and source})

    @property
    def slow_envelopes(self) -> list[Factor]:
        """Its slow factors, each once and without a delay."""
        return sorted({replace(f, delay=0) for feature in self.features for f in feature if f.kind == "slow"})

    @cached_property
    def _delays(self) -> list[int]:
        return [0, *(head.delay for head in self.heads), *(f.delay for fs in self.features for f in fs)]

    @property
    def lookahead(self) -> int:
        return -min(self._delays)

    @property
    def memory(self) -> int:
        """The longest delay. Slow envelopes remember more."""
        return max(self._delays)

    def with_weights(self, weights: Mapping[Link, float]) -> Network:
        return replace(self, weights=weights)

    def trimmed(self) -> Network:
        """Without neurons that nothing reads, and without links from neurons that have no row."""
        weights = dict(self.weights)
        while True:
            read, driven = {source for _, source in weights}, {target for target, _ in weights}
            kept = {
                (target, source): weight
                for (target, source), weight in weights.items()
                if (isinstance(target, Head) or target in read) and (isinstance(source, tuple) or source in driven)
            }
            if len(kept) == len(weights):
                return self.with_weights(kept)
            weights = kept
