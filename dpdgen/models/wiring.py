"""Spells a network out as a flow."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from dpdgen.features.feature import Factor, Feature, feature_name
from dpdgen.models import flow as f
from dpdgen.models.cost import TABLE_SEGMENTS, power_parts
from dpdgen.models.network import BIAS, Head, Network, Neuron, Target, envelope_delay, link_name
from dpdgen.models.predistorter import FULL_SCALE, Predistorter

_LIMITER_RANGE = 3.99  # times full scale; beyond it the limiter still holds the amplitude, but not the phase

Pair: TypeAlias = tuple[int, int]
Term: TypeAlias = tuple[float, str, int | None]
"""A weight, its link's name (empty for wiring), and the step that it scales (None for a bias)."""


class _Wiring:
    """Each method returns the steps that hold a signal, and adds them if they are not there yet."""

    def __init__(self, network: Network, clamp: float | None) -> None:
        self.network = network
        self.steps: list[f.Step] = []
        self.known: dict[tuple[f.Operation, tuple[int, ...], str], int] = {}
        self.neurons: dict[Neuron, int] = {}
        self.input = self.add(f.Input(0), (), "in_i", "input"), self.add(f.Input(1), (), "in_q", "input")
        self.peak = 2**0.5 if clamp is None else 1.0
        self.power = self.squared(self.input, "in_power", "envelope" if clamp is None else "clamp")
        if clamp is not None:
            self.input = self.limited(self.input, self.power, f.LimitGain(clamp, "clamp"), "x", "clamp")
            self.power = self.add(f.Clip(clamp**2, loadable=True), (self.power,), "env_pow2", "clamp")

    def add(self, op: f.Operation, args: Sequence[int], name: str, stage: str, peak: float | None = None) -> int:
        key = (op, tuple(args), stage)  # no stage may borrow from a later one
        if key not in self.known:
            self.known[key] = len(self.steps)
            self.steps.append(f.Step(op, tuple(args), name, stage, peak))
        return self.known[key]

    def total(self, terms: Sequence[Term], name: str, stage: str, peak: float | None = None) -> int:
        if len(terms) == 1 and terms[0][:2] == (1.0, "") and terms[0][2] is not None:
            return terms[0][2]
        ordered = sorted(terms, key=lambda term: term[2] is None)
        op = f.Sum(tuple(term[0] for term in ordered), tuple(term[1] for term in ordered))
        return self.add(op, [arg for _, _, arg in ordered if arg is not None], name, stage, peak)

    def cross(self, terms: Sequence[tuple[int, int, int]], name: str, stage: str, peak: float | None) -> int:
        """The sum of sign * a * b."""
        products = [
            (float(sign), "", self.add(f.Product(), (a, b), f"{name}_product{count}", stage))
            for count, (sign, a, b) in enumerate(terms)
        ]
        return self.total(products, name, stage, peak)

    def squared(self, pair: Pair, name: str, stage: str) -> int:
        return self.cross([(1, part, part) for part in pair], name, stage, None)

    def scaled(self, pair: Pair, gain: int, name: str, stage: str, peak: float) -> Pair:
        i, q = (self.add(f.Product(), (a, gain), f"{name}_{c}", stage, peak) for a, c in zip(pair, "iq", strict=True))
        return i, q

    def limited(self, pair: Pair, power: int, op: f.LimitGain, name: str, stage: str) -> Pair:
        return self.scaled(pair, self.add(op, (power,), f"{op.role}_gain", stage), name, stage, 1.0)

    def held(self, step: int, delay: int, name: str) -> int:
        """A signal `delay` samples before the one being predistorted, which is itself `lookahead` old."""
        samples = delay + self.network.lookahead
        return self.add(f.Delay(samples), (step,), name, "taps") if samples else step

    def envelope(self, power: int) -> int:
        if power == 1:
            return self.add(f.OverRoot(), (self.power, self.power), "env", "envelope", self.peak)
        if power == 2:
            return self.power
        parts = [self.envelope(part) for part in power_parts(power)]
        return self.add(f.Product(), parts, f"env_pow{power}", "envelope", self.peak**power)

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
        if factor.kind in ("i", "q"):
            return self.tap(factor.delay)[factor.kind == "q"]
        cos, sin = self.phase()
        if factor.kind in ("re", "im"):
            i, q = self.tap(factor.delay)
        elif factor.power == 1:
            return cos if factor.kind == "phase_re" else self.total([(-1.0, "", sin)], factor.name, "rotation")
        else:
            i = self.factor(Factor("phase_re", 0, factor.power - 1))
            q = self.factor(Factor("phase_im", 0, factor.power - 1))
        terms = [(1, i, cos), (1, q, sin)] if factor.kind.endswith("re") else [(1, q, cos), (-1, i, sin)]
        return self.cross(terms, factor.name, "rotation", self.peak)

    def feature(self, feature: Feature) -> int:
        factors = [self.factor(factor) for factor in feature]
        if len(factors) == 1:
            return factors[0]
        peak = self.peak ** sum(factor.power for factor in feature)
        return self.add(f.Product(), factors, feature_name(feature), "features", peak)

    def terms(self, target: Target) -> list[Term]:
        terms: list[Term] = []
        tables: dict[int, np.ndarray] = {}
        for source, weight in self.network.rows[target].items():
            label, delay = link_name((target, source)), envelope_delay(source)
            if isinstance(source, Neuron):
                terms.append((weight, label, self.neurons[source]))
            elif self.network.tabulated and isinstance(target, Head) and delay is not None:
                knots = np.linspace(0, 1, TABLE_SEGMENTS + 1)
                tables[delay] = tables.get(delay, 0) + weight * knots ** source[0].power
            else:
                terms.append((weight, label, self.feature(source) if source else None))
        for delay, values in tables.items():
            index, name = Factor("env", delay), f"{target.name}_table"
            lookup = f.Lookup(tuple(values.tolist()), f"{name}_{index.name}")
            terms.append((1.0, "", self.add(lookup, (self.factor(index),), lookup.label, "gains")))
        return terms

    def add_neuron(self, neuron: Neuron) -> None:
        stage = f"layer{neuron.layer}"
        drive = self.total(self.terms(neuron), f"{neuron.name}_drive", stage)
        self.neurons[neuron] = self.add(f.Activate(neuron.activation), (drive,), neuron.name, stage)

    def head_terms(self, head: Head) -> tuple[list[Term], list[Term]]:
        """What a head adds to I and to Q."""
        if head.basis == "one":
            return ([], self.terms(head)) if head.imaginary else (self.terms(head), [])
        i, q = self.phase() if head.basis == "phase" else self.tap(head.delay, head.power)
        parts = [(1.0, i), (-1.0 if head.basis == "image" else 1.0, q)]
        if head.imaginary:
            parts = [(-parts[1][0], q), parts[0]]
        row = self.network.rows[head]
        if row.keys() == {BIAS}:
            label = link_name((head, BIAS))
            terms = [(sign * row[BIAS], label if sign > 0 else f"-{label}", part) for sign, part in parts]
        else:
            gain = self.total(self.terms(head), head.name, "gains")
            terms = [
                (sign, "", self.add(f.Product(), (part, gain), f"{head.name}_on_{name}", "output"))
                for (sign, part), name in zip(parts, "iq", strict=True)
            ]
        return [terms[0]], [terms[1]]

    def finish(self, limit: float | None) -> f.Flow:
        for neuron in self.network.neurons:
            self.add_neuron(neuron)
        plain = self.tap(0) if self.network.residual else ()
        sums: list[list[Term]] = [[(1.0, "", part) for part in plain[c : c + 1]] for c in range(2)]
        for head in self.network.heads:
            for total, terms in zip(sums, self.head_terms(head), strict=True):
                total += terms
        outputs = unlimited = self.total(sums[0], "u_i", "output"), self.total(sums[1], "u_q", "output")
        if limit is not None:
            i, q = (
                self.add(f.Clip(_LIMITER_RANGE), (part,), f"u_{name}_bounded", "limiter")
                for part, name in zip(unlimited, "iq", strict=True)
            )
            power = self.squared((i, q), "u_power", "limiter")
            outputs = self.limited((i, q), power, f.LimitGain(limit, "limit"), "out", "limiter")
        return self.ordered(outputs, unlimited)

    def ordered(self, outputs: Pair, unlimited: Pair) -> f.Flow:
        """The steps that the outputs need, stage by stage."""
        layers = [f"layer{layer}" for layer in sorted({neuron.layer for neuron in self.neurons})]
        stages = ["input", "clamp", "envelope", "taps", "rotation", "features", *layers, "gains", "output", "limiter"]
        live = {0, 1, *outputs}
        for index in reversed(range(len(self.steps))):
            if index in live:
                live.update(self.steps[index].args)
        order = sorted(live, key=lambda index: (stages.index(self.steps[index].stage), index))
        moved = {old: new for new, old in enumerate(order)}
        steps = tuple(
            f.Step(step.op, tuple(moved[arg] for arg in step.args), step.name, step.stage, step.peak)
            for step in (self.steps[index] for index in order)
        )
        lookahead = self.network.lookahead
        (i, q), (u_i, u_q) = ([moved[part] for part in pair] for pair in (outputs, unlimited))
        return f.Flow(steps, (i, q), (u_i, u_q), lookahead, lookahead + self.network.memory)


def flow_of(model: Predistorter, network: Network | None = None) -> f.Flow:
    """The model's flow, or that of `network` (the fixed-point one) inside the model's clamp and limiter."""
    clamp, limit = (None if steps is None else steps / FULL_SCALE for steps in (model.clamp, model.limit))
    return _Wiring(network or model.network, clamp).finish(limit)
