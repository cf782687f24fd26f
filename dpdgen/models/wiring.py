"""Spells a network out as a flow."""

from collections.abc import Sequence
from functools import cached_property

from dpdgen.features.feature import Factor, Feature, feature_name
from dpdgen.features.slow import SPAN
from dpdgen.models import flow as f
from dpdgen.models.network import BIAS, Head, Network, Neuron, Target, is_table_term

_LIMITER_RANGE = 3.99  # times full scale, which fits 18 bits; beyond it the limiter holds the amplitude, not the phase

type Pair = tuple[int, int]
type Summand = tuple[f.Term, int | None]
"""A term, and the step that it scales, which is None for a bias."""


def stages_of(network: Network) -> list[str]:
    """The stages that its flow may have, in order."""
    layers = [f"layer{layer}" for layer in sorted({neuron.layer for neuron in network.neurons})]
    return ["input", "clamp", "envelope", "slow", "taps", "rotation", "features", *layers, "gains", "output", "limiter"]


class Wiring:
    """Each method returns the steps that hold a signal, and adds them if they are not there yet."""

    def __init__(self, network: Network, clamp: float | None = None) -> None:
        self.network = network
        self.steps: list[f.Step] = []
        self.known: dict[tuple[f.Operation, tuple[int, ...], str], int] = {}
        self.neurons: dict[Neuron, int] = {}
        self.input = self.add(f.Input(0), (), "in_i", "input"), self.add(f.Input(1), (), "in_q", "input")
        self.peak = 2**0.5 if clamp is None else 1.0
        if clamp is not None:
            power = self.squared(self.input, "in_power", "clamp", f.Role.INPUT_POWER)
            self.input = self.limited(self.input, power, f.LimitGain(clamp, f.Radius.CLAMP), "x", "clamp")
            self.power = self.add(f.Clip(clamp**2, follows_clamp=True), (power,), "env_pow2", "clamp")

    @cached_property
    def power(self) -> int:
        """|x|^2. A clamp has worked it out already."""
        return self.squared(self.input, "in_power", "envelope", f.Role.INPUT_POWER)

    def add(self, op: f.Operation, args: Sequence[int], name: str, stage: str, peak: float | None = None) -> int:
        index = self.known.setdefault((op, tuple(args), stage), len(self.steps))  # no stage may borrow from a later one
        if index == len(self.steps):
            self.steps.append(f.Step(op, tuple(args), name, stage, peak))
        return index

    def with_role(self, index: int, role: f.Role) -> int:
        self.steps[index] = self.steps[index]._replace(role=role)
        return index

    def total(self, summands: Sequence[Summand], name: str, stage: str, peak: float | None = None) -> int:
        args = [arg for _, arg in summands if arg is not None]
        terms = tuple(term for term, arg in sorted(summands, key=lambda summand: summand[1] is None))
        return args[0] if terms == (f.Term(),) else self.add(f.Sum(terms), args, name, stage, peak)

    def cross(self, terms: Sequence[tuple[int, int, int]], name: str, stage: str, peak: float | None) -> int:
        """The sum of sign * a * b."""
        products = [
            (f.Term(sign), self.add(f.Product(), (a, b), f"{name}_product{count}", stage))
            for count, (sign, a, b) in enumerate(terms)
        ]
        return self.total(products, name, stage, peak)

    def squared(self, pair: Pair, name: str, stage: str, role: f.Role) -> int:
        return self.with_role(self.cross([(1, part, part) for part in pair], name, stage, None), role)

    def scaled(self, pair: Pair, gain: int, name: str, stage: str, peak: float) -> Pair:
        i, q = (self.add(f.Product(), (a, gain), f"{name}_{c}", stage, peak) for a, c in zip(pair, "iq", strict=True))
        return i, q

    def limited(self, pair: Pair, power: int, op: f.LimitGain, name: str, stage: str) -> Pair:
        i, q = self.scaled(pair, self.add(op, (power,), f"{op.circle.value}_gain", stage), name, stage, 1.0)
        return self.with_role(i, f.Role.SAMPLE), self.with_role(q, f.Role.SAMPLE)

    def held(self, step: int, delay: int, name: str) -> int:
        """A signal `delay` samples before the one being predistorted, which is itself `lookahead` old."""
        samples = delay + self.network.lookahead
        return self.add(f.Delay(samples), (step,), name, "taps") if samples else step

    def envelope(self, power: int) -> int:
        if power == 1:
            return self.add(f.Root(), (self.power,), "env", "envelope", self.peak)
        if power == 2:
            return self.power
        parts = self.envelope(power - 2), self.power
        return self.add(f.Product(), parts, f"env_pow{power}", "envelope", self.peak**power)

    def mean(self, step: int, name: str, peak: float) -> int:
        """Of the last 16 values: each of four adds doubles the span."""
        half, span = f.Term(weight=0.5), 1
        while span < SPAN:
            earlier = self.add(f.Delay(span), (step,), f"{name}_earlier{span}", "slow")
            span *= 2
            step = self.total([(half, step), (half, earlier)], f"{name}{span}", "slow", peak)
            self.with_role(step, f.Role.EXACT if span < SPAN else f.Role.SIGNAL)
        return step

    def slow(self, power: int, rise: int, fall: int) -> int:
        name, peak = "slow" if power == 1 else f"slow_pow{power}", self.peak**power
        level = self.mean(self.envelope(power), f"{name}_mean", peak)
        name += f"_rise{rise}_fall{fall}"
        if fall:
            level = self.add(f.Follow(rise, fall), (level,), name, "slow", peak)
        return level if rise == fall else self.mean(level, f"{name}_mean", peak)

    def phase(self) -> Pair:
        cos = self.add(f.OverRoot(), (self.input[0], self.power), "cos", "envelope", 1.0)
        sin = self.add(f.OverRoot(), (self.input[1], self.power), "sin", "envelope", 1.0)
        return self.held(cos, 0, "cos_d0"), self.held(sin, 0, "sin_d0")

    def tap(self, delay: int, power: int = 0) -> Pair:
        pair, prefix = self.input, f"basis{power}" if power else "x"
        if power:
            pair = self.scaled(pair, self.envelope(power), prefix, "envelope", self.peak ** (power + 1))
        i, q = (f"{prefix}_{Factor(part, delay).name}" for part in ("i", "q"))
        return self.held(pair[0], delay, i), self.held(pair[1], delay, q)

    def factor(self, factor: Factor) -> int:
        if factor.kind == "env":
            return self.held(self.envelope(factor.power), factor.delay, factor.name)
        if factor.kind == "slow":
            return self.held(self.slow(factor.power, factor.rise, factor.fall), factor.delay, factor.name)
        if factor.kind in ("i", "q"):
            return self.tap(factor.delay)[factor.kind == "q"]
        cos, sin = self.phase()
        if factor.kind in ("re", "im"):
            i, q = self.tap(factor.delay)
        elif factor.power == 1:
            return cos if factor.kind == "phase_re" else self.total([(f.Term(-1), sin)], factor.name, "rotation")
        else:
            i = self.factor(Factor("phase_re", 0, factor.power - 1))
            q = self.factor(Factor("phase_im", 0, factor.power - 1))
        is_real = factor.kind in ("re", "phase_re")
        terms = [(1, i, cos), (1, q, sin)] if is_real else [(1, q, cos), (-1, i, sin)]
        return self.cross(terms, factor.name, "rotation", self.peak)

    def feature(self, feature: Feature) -> int:
        factors = [self.factor(factor) for factor in feature]
        if len(factors) == 1:
            return factors[0]
        peak = self.peak ** sum(factor.power for factor in feature)
        return self.add(f.Product(), factors, feature_name(feature), "features", peak)

    def basis(self, head: Head) -> Pair | None:
        """The I and Q of a head's basis function, before any conjugate. The constant 1 needs none."""
        if head.basis == "one":
            return None
        return self.phase() if head.basis == "phase" else self.tap(head.delay, head.power)

    def terms(self, target: Target) -> list[Summand]:
        summands: list[Summand] = []
        tables: dict[int, dict[f.Term, int]] = {}
        for source, weight in self.network.rows[target].items():
            term = f.Term(1, (target, source), weight)
            if isinstance(source, Neuron):
                summands.append((term, self.neurons[source]))
            elif self.network.tabulated and is_table_term((target, source)):
                tables.setdefault(source[0].delay, {})[term] = source[0].power
            else:
                summands.append((term, self.feature(source) if source else None))
        for delay, powers in tables.items():
            lookup, index = f.Lookup(tuple(powers), tuple(powers.values())), Factor("env", delay)
            table = self.add(lookup, (self.factor(index),), f"{target.name}_table_{index.name}", "gains")
            summands.append((f.Term(), table))
        return summands

    def add_neuron(self, neuron: Neuron) -> None:
        stage = f"layer{neuron.layer}"
        drive = self.total(self.terms(neuron), f"{neuron.name}_drive", stage)
        self.neurons[neuron] = self.add(f.Activate(neuron.activation), (drive,), neuron.name, stage)

    def head_terms(self, head: Head) -> tuple[list[Summand], list[Summand]]:
        """What a head adds to I and to Q."""
        if (basis := self.basis(head)) is None:
            return ([], self.terms(head)) if head.imaginary else (self.terms(head), [])
        (i, q), sign_of_q = basis, -1 if head.basis == "image" else 1
        parts = [(-sign_of_q, q), (1, i)] if head.imaginary else [(1, i), (sign_of_q, q)]
        row = self.network.rows[head]
        if row.keys() == {BIAS}:
            terms = [(f.Term(sign, (head, BIAS), row[BIAS]), part) for sign, part in parts]
        else:
            gain = self.total(self.terms(head), head.name, "gains")
            terms = [
                (f.Term(sign), self.add(f.Product(), (part, gain), f"{head.name}_on_{name}", "output"))
                for (sign, part), name in zip(parts, "iq", strict=True)
            ]
        return [terms[0]], [terms[1]]

    def finish(self, limit: float | None) -> f.Flow:
        for neuron in self.network.neurons:
            self.add_neuron(neuron)
        plain = self.tap(0) if self.network.residual else ()
        sums: list[list[Summand]] = [[(f.Term(), part) for part in plain[c : c + 1]] for c in range(2)]
        for head in self.network.heads:
            for total, terms in zip(sums, self.head_terms(head), strict=True):
                total += terms
        outputs = unlimited = self.total(sums[0], "u_i", "output"), self.total(sums[1], "u_q", "output")
        if limit is not None:
            i, q = (
                self.add(f.Clip(_LIMITER_RANGE), (part,), f"u_{name}_bounded", "limiter")
                for part, name in zip(unlimited, "iq", strict=True)
            )
            power = self.squared((i, q), "u_power", "limiter", f.Role.OUTPUT_POWER)
            outputs = self.limited((i, q), power, f.LimitGain(limit, f.Radius.LIMIT), "out", "limiter")
        return self.ordered(outputs, unlimited)

    def ordered(self, outputs: Pair, unlimited: Pair) -> f.Flow:
        """The steps that the outputs need, stage by stage."""
        stages = stages_of(self.network)
        live = {0, 1, *outputs}
        for index in reversed(range(len(self.steps))):
            if index in live:
                live.update(self.steps[index].args)
        order = sorted(live, key=lambda index: (stages.index(self.steps[index].stage), index))
        moved = {old: new for new, old in enumerate(order)}
        steps = tuple(self.steps[i]._replace(args=tuple(moved[arg] for arg in self.steps[i].args)) for i in order)
        (i, q), (u_i, u_q) = ([moved[part] for part in pair] for pair in (outputs, unlimited))
        return f.Flow(steps, (i, q), (u_i, u_q), self.network.lookahead)
