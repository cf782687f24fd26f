"""A network as real-valued steps, under the names by which format 1 stored their word lengths."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from dpdgen.features.feature import Factor
from dpdgen.models.network import BIAS, Head, Link, Network, Neuron, Source, Target

Kind = Literal["input", "delay", "sum", "product", "activate", "lookup", "over_root", "limit_gain", "clip"]
Pair = tuple[int, int]
Term = tuple[int, Link | None, int | None]  # a sign, the link whose weight it has, and the step that it scales


class Step(NamedTuple):
    kind: Kind
    setting: Any
    args: tuple[int, ...]
    name: str
    stage: str


def _tap(delay: int) -> str:
    return f"d{delay}" if delay >= 0 else f"a{-delay}"


def name_of(item: Source | Head | Factor) -> str:
    if isinstance(item, Neuron):
        return f"layer{item.layer}_neuron{item.index}"
    if isinstance(item, Head):
        tap, power = f"_{_tap(item.delay)}" * (item.basis in ("tap", "image")), f"_env{item.power}" * bool(item.power)
        return f"gain_{item.basis}{tap}{power}_{'im' if item.imaginary else 're'}"
    if isinstance(item, Factor):
        tap = "" if item.kind.startswith("phase") else f"_{_tap(item.delay)}"
        return item.kind + tap + f"_pow{item.power}" * (item.power > 1)
    return "_x_".join(map(name_of, item)) or "bias"


class Wiring:
    def __init__(self, network: Network, has_clamp: bool, has_limit: bool) -> None:
        self.network, self.steps, self.known = network, list[Step](), dict[object, int]()
        self.input = self.add("input", 0, (), "in_i", "input"), self.add("input", 1, (), "in_q", "input")
        self.power = self.cross([(1, a, a) for a in self.input], "in_power", "clamp" if has_clamp else "envelope")
        if has_clamp:
            gain = self.add("limit_gain", "clamp", [self.power], "clamp_gain", "clamp")
            self.input = self.scaled(self.input, gain, "x", "clamp")
            self.power = self.add("clip", None, [self.power], "env_pow2", "clamp")
        self.neurons: dict[Neuron, int] = {}
        for neuron in network.neurons:
            name, stage = name_of(neuron), f"layer{neuron.layer}"
            drive = self.total(self.terms(neuron), f"{name}_drive", stage)
            self.neurons[neuron] = self.add("activate", neuron.activation, [drive], name, stage)
        sums: list[list[Term]] = [[(1, None, part)] for part in self.tap(0)] if network.residual else [[], []]
        for head in network.heads:
            self.add_head(head, sums)
        self.outputs = self.unlimited = self.total(sums[0], "u_i", "output"), self.total(sums[1], "u_q", "output")
        if has_limit:
            i = self.add("clip", 3.99, self.unlimited[:1], "u_i_bounded", "limiter")
            q = self.add("clip", 3.99, self.unlimited[1:], "u_q_bounded", "limiter")
            power = self.cross([(1, i, i), (1, q, q)], "u_power", "limiter")
            gain = self.add("limit_gain", "limit", [power], "limit_gain", "limiter")
            self.outputs = self.scaled((i, q), gain, "out", "limiter")

    def ordered(self) -> list[int]:
        layers = [f"layer{layer}" for layer in sorted({neuron.layer for neuron in self.neurons})]
        stages = ["input", "clamp", "envelope", "taps", "rotation", "features", *layers, "gains", "output", "limiter"]
        live = {0, 1, *self.outputs}
        for index in reversed(range(len(self.steps))):
            if index in live:
                live.update(self.steps[index].args)
        return sorted(live, key=lambda index: (stages.index(self.steps[index].stage), index))

    def add(self, kind: Kind, setting: object, args: Sequence[int], name: str, stage: str) -> int:
        index = self.known.setdefault((kind, setting, tuple(args), stage), len(self.steps))
        if index == len(self.steps):
            self.steps.append(Step(kind, setting, tuple(args), name, stage))
        return index

    def total(self, terms: Sequence[Term], name: str, stage: str) -> int:
        if len(terms) == 1 and terms[0][:2] == (1, None) and terms[0][2] is not None:
            return terms[0][2]
        terms = tuple(sorted(terms, key=lambda term: term[2] is None))
        return self.add("sum", terms, [arg for _, _, arg in terms if arg is not None], name, stage)

    def cross(self, terms: Sequence[tuple[int, int, int]], name: str, stage: str) -> int:
        products = [self.add("product", "summand", t[1:], f"{name}_product{n}", stage) for n, t in enumerate(terms)]
        return self.total([(t[0], None, product) for t, product in zip(terms, products, strict=True)], name, stage)

    def scaled(self, pair: Pair, gain: int, name: str, stage: str) -> Pair:
        i = self.add("product", None, (pair[0], gain), f"{name}_i", stage)
        return i, self.add("product", None, (pair[1], gain), f"{name}_q", stage)

    def held(self, step: int, delay: int, name: str) -> int:
        samples = delay + self.network.lookahead
        return self.add("delay", samples, [step], name, "taps") if samples else step

    def envelope(self, power: int) -> int:
        if power <= 2:
            return self.power if power == 2 else self.add("over_root", None, [self.power] * 2, "env", "envelope")
        return self.add("product", None, (self.envelope(power - 2), self.power), f"env_pow{power}", "envelope")

    def phase(self) -> Pair:
        cos = self.add("over_root", None, (self.input[0], self.power), "cos", "envelope")
        sin = self.add("over_root", None, (self.input[1], self.power), "sin", "envelope")
        return self.held(cos, 0, "cos_d0"), self.held(sin, 0, "sin_d0")

    def tap(self, delay: int, power: int = 0) -> Pair:
        prefix = f"basis{power}" if power else "x"
        i, q = self.scaled(self.input, self.envelope(power), prefix, "envelope") if power else self.input
        return self.held(i, delay, f"{prefix}_i_{_tap(delay)}"), self.held(q, delay, f"{prefix}_q_{_tap(delay)}")

    def factor(self, factor: Factor) -> int:
        if factor.kind == "env":
            return self.held(self.envelope(factor.power), factor.delay, name_of(factor))
        if factor.kind in ("i", "q"):
            return self.tap(factor.delay)[factor.kind == "q"]
        cos, sin = self.phase()
        if factor.kind in ("re", "im"):
            i, q = self.tap(factor.delay)
        elif factor.power == 1:
            return cos if factor.kind == "phase_re" else self.total([(-1, None, sin)], name_of(factor), "rotation")
        else:
            i = self.factor(Factor("phase_re", 0, factor.power - 1))
            q = self.factor(Factor("phase_im", 0, factor.power - 1))
        terms = [(1, i, cos), (1, q, sin)] if factor.kind.endswith("re") else [(1, q, cos), (-1, i, sin)]
        return self.cross(terms, name_of(factor), "rotation")

    def terms(self, target: Target) -> list[Term]:
        terms, tables = list[Term](), dict[int, list[tuple[Link, int]]]()
        is_tabulated = self.network.tabulated and isinstance(target, Head)
        for source in self.network.rows[target]:
            if isinstance(source, Neuron):
                terms.append((1, (target, source), self.neurons[source]))
            elif is_tabulated and len(source) == 1 and source[0].kind == "env":
                tables.setdefault(source[0].delay, []).append(((target, source), source[0].power))
            else:
                parts = [self.factor(factor) for factor in source]
                parts = [self.add("product", None, parts, name_of(source), "features")] if len(parts) > 1 else parts
                terms.append((1, (target, source), parts[0] if parts else None))
        for delay, powers in tables.items():
            index, name = self.factor(Factor("env", delay)), f"{name_of(target)}_table_env_{_tap(delay)}"
            terms.append((1, None, self.add("lookup", tuple(powers), [index], name, "gains")))
        return terms

    def add_head(self, head: Head, sums: list[list[Term]]) -> None:
        if head.basis == "one":
            sums[head.imaginary] += self.terms(head)
            return
        i, q = self.phase() if head.basis == "phase" else self.tap(head.delay, head.power)
        turn, name = -1 if head.basis == "image" else 1, name_of(head)
        gain = None if self.network.rows[head].keys() == {BIAS} else self.total(self.terms(head), name, "gains")
        for channel, (sign, part) in enumerate([(-turn, q), (1, i)] if head.imaginary else [(1, i), (turn, q)]):
            if gain is not None:
                part = self.add("product", "summand", (part, gain), f"{name}_on_{'iq'[channel]}", "output")
            sums[channel].append((sign, (head, BIAS) if gain is None else None, part))
