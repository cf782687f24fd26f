"""From a model's flow to the integer graph."""

import math
from collections.abc import Mapping
from functools import cached_property, partial
from itertools import zip_longest

from dpdgen.errors import InputError
from dpdgen.fixed import arithmetic
from dpdgen.fixed.datapath import GUARD_BITS, Datapath
from dpdgen.models import flow as f
from dpdgen.models import graph as g
from dpdgen.models.evaluation import activate
from dpdgen.models.network import Link, link_name
from dpdgen.models.predistorter import FULL_SCALE, MIN_RADIUS, Predistorter
from dpdgen.models.registers import Format, Registers

SAMPLE_FRACTION = 15
# The integer bits of these two are more than can occur, so that neither is saturated.
SAMPLE_FORMAT = Format(8, SAMPLE_FRACTION)
POWER_FORMAT = Format(6, 20)  # at the smallest radius this leaves 14 bits, which the limiter's gain needs
_WHOLE_FORMAT = Format(62, 62)  # more than any node has
_GIVEN = {f.Role.SAMPLE: SAMPLE_FORMAT, f.Role.OUTPUT_POWER: POWER_FORMAT, f.Role.EXACT: _WHOLE_FORMAT}
_WORTH_SATURATING = 4  # a saturation costs about as much as two more bits in the nodes after it


def summands(flow: f.Flow) -> dict[int, int]:
    """The products that are only added up, each with its sum. They are rounded there, not on their own."""
    readers: dict[int, list[int]] = {}
    for index, step in enumerate(flow.steps):
        for place, arg in enumerate(step.args):
            wired = isinstance(step.op, f.Sum) and not step.op.terms[place].link
            readers.setdefault(arg, []).append(index if wired else -1)
    return {
        index: sums[0]
        for index, sums in readers.items()
        if isinstance(flow.steps[index].op, f.Product) and min(sums) >= 0 and flow.steps[index].peak is None
    }


def rounded_steps(flow: f.Flow) -> list[int]:
    """The steps whose format is to be chosen."""
    exact = summands(flow)
    return [
        index
        for index, step in enumerate(flow.steps)
        if isinstance(step.op, f.Sum | f.Product | f.Lookup | f.Root | f.OverRoot | f.Activate | f.Follow)
        and step.op != f.Activate("relu")
        and index not in exact
        and step.role not in _GIVEN
    ]


class _Lowering:
    def __init__(self, model: Predistorter, reloadable: bool) -> None:
        self.fixed, self.reloadable = model.fixed_point, reloadable
        self.flow = model.flow_with(self.fixed.network)
        self.formats = dict(zip(rounded_steps(self.flow), self.fixed.signals, strict=True))
        self.formats |= {index: _GIVEN[step.role] for index, step in enumerate(self.flow.steps) if step.role in _GIVEN}
        self.summands = summands(self.flow)
        self.path = Datapath()
        self.nodes: list[int] = []
        self.registers: list[int] = []
        self.shares: dict[Link, dict[int, float]] = {}
        self.radii: dict[f.Radius, int] = {}
        self.limited: int | None = None

    def register(self, name: str, low: int, high: int, fraction: int) -> int:
        """The number of a new register."""
        self.registers.append(self.path.add(g.Parameter(low, low, high), name=name, fraction=fraction))
        return len(self.registers) - 1

    def weight(self, name: str, form: Format, shares: Mapping[Link, float]) -> int:
        """The node of a new register, which holds these shares of links' weights."""
        top = 1 << max(form.integer + form.fraction, 1)
        number = self.register(name, -top, top - 1, form.fraction)
        for link, share in shares.items():
            self.shares.setdefault(link, {})[number] = share
        return self.registers[number]

    def fitted(self, index: int, node: int) -> int:
        """Rounded to the step's format, and saturated where that saves enough bits."""
        form, name, path = self.formats[index], self.flow.steps[index].name, self.path
        if index in self.flow.unlimited:
            form = Format(form.integer, SAMPLE_FRACTION)  # its own format only says how closely to add up
        if path.magnitude(node) < _WORTH_SATURATING * 2.0**form.integer:
            return path.shortened(node, form.fraction, name, rounding=True)
        node = path.shortened(node, form.fraction, f"{name}_wide", rounding=True)
        top = 1 << max(form.integer + path.fraction(node), 1)
        return path.saturated(node, -top, top - 1, name)

    def loadable_term(self, link: Link, arg: int | None, fraction: int) -> int:
        if link not in self.shares:  # a constant gain is read twice, for I and for Q
            self.weight(link_name(link), self.fixed.weights[link], {link: 1.0})
        (node,) = (self.registers[number] for number in self.shares[link])
        if arg is None:
            return node
        # Sized for half the register's range, since the format was chosen well above the weight.
        arg = self.path.trimmed(arg, self.path.magnitude(node) / 2, fraction)
        return self.path.product(node, arg, f"{link_name(link)}_term")

    def sum(self, index: int, step: f.Step, op: f.Sum, args: list[int]) -> int:
        path, fraction = self.path, self.formats[index].fraction
        terms, bias = [], 0.0
        for term, weight, arg in zip_longest(op.terms, op.weights, args):
            if term.link and self.reloadable:
                terms.append((term.sign, self.loadable_term(term.link, arg, fraction)))
            elif arg is None:
                bias = weight
            elif weight:
                # A pair of products stays whole, so that DSP blocks can add it.
                whole = len(args) == 2 and not term.link
                terms.append((weight, arg if whole else path.trimmed(arg, abs(weight), fraction)))
        return self.fitted(index, path.total(terms, f"{step.name}_sum", bias))

    def product(self, index: int, step: f.Step, a: int, b: int) -> int:
        path, fraction = self.path, self.formats[self.summands.get(index, index)].fraction
        if a != b:
            a, b = path.trimmed(a, path.magnitude(b), fraction), path.trimmed(b, path.magnitude(a), fraction)
        if index in self.summands:
            return path.product(a, b, step.name)
        return self.fitted(index, path.product(a, b, f"{step.name}_exact"))

    def follow(self, index: int, step: f.Step, op: f.Follow, arg: int) -> int:
        """The shift drops up to `fall` bits of the distance. That many more keep the dead band in the guard bits."""
        fraction = self.formats[index].fraction + op.fall + GUARD_BITS
        target = self.path.total([(1, arg)], f"{step.name}_target", fraction=fraction)
        return self.fitted(index, self.path.keep(g.Follow(op.rise, op.fall), target, f"{step.name}_level"))

    def activation(self, index: int, step: f.Step, op: f.Activate, arg: int) -> int:
        if op.function == "relu":
            return self.path.saturated(arg, 0, max(self.path.nodes[arg].high, 0), step.name)
        fraction = self.formats[index].fraction
        reach = (fraction + 1) * math.log(2) / (2 if op.function == "tanh" else 1)
        return arithmetic.squash(self.path, arg, partial(activate, op.function), reach, fraction, step.name)

    def lookup(self, index: int, step: f.Step, op: f.Lookup, arg: int) -> int:
        path, form = self.path, self.formats[index]
        if not self.reloadable:
            return arithmetic.interpolate(path, arg, op.values, 0, form.fraction, step.name)
        fine = Format(form.integer, form.fraction + GUARD_BITS)
        links = {term.link: shares.tolist() for term, shares in zip(op.terms, op.shares, strict=True) if term.link}
        knots = [
            self.weight(f"{step.name}_knot{k}", fine, {link: shares[k] for link, shares in links.items()})
            for k in range(f.TABLE_SEGMENTS + 1)
        ]
        bits = (len(knots) - 1).bit_length() - 1
        place = arithmetic.locate(path, arg, 0, bits, form.integer + form.fraction, step.name)
        ends = [knots[:-1], knots[1:]]
        for bit in range(bits):  # a tree of two-way choices, since a table's contents are not loadable
            low = path.add(g.LowBits(bit + 1), place.segment, name=f"{step.name}_low{bit}")
            clear = path.total([(1, low)], f"{step.name}_clear{bit}", -(1 << bit))
            ends = [
                [path.select(clear, level[k], level[k + 1], f"{step.name}_pick{bit}") for k in range(0, len(level), 2)]
                for level in ends
            ]
        (base,), (top,) = ends
        rise = path.total([(1, top), (-1, base)], f"{step.name}_rise")
        return arithmetic.between(path, base, rise, place.along, form.fraction, step.name)

    def limit_gain(self, step: f.Step, op: f.LimitGain, power: int) -> int:
        path = self.path
        if not self.reloadable:
            return arithmetic.limit_gain(path, power, op.radius, None, step.name)
        self.radii[op.circle] = number = self.register(op.circle.value, MIN_RADIUS, g.SAMPLE_MAX, SAMPLE_FRACTION)
        gain = arithmetic.limit_gain(path, power, MIN_RADIUS / FULL_SCALE, self.registers[number], step.name)
        if op.circle is f.Radius.LIMIT:
            reduced = path.total([(1, gain)], "limit_excess", -1)
            self.limited = path.select(reduced, path.constant(1, "yes"), path.constant(0, "no"), "limited")
        return gain

    def clip(self, step: f.Step, op: f.Clip, arg: int) -> int:
        path = self.path
        top = int(math.ldexp(op.bound, path.fraction(arg)))
        if not (op.follows_clamp and self.reloadable):
            return path.saturated(arg, -top, top, step.name)
        clamp = self.registers[self.radii[f.Radius.CLAMP]]
        bound = path.shortened(path.product(clamp, clamp, "clamp_squared"), path.fraction(arg), "clamp_power")
        least = path.select(path.total([(1, arg), (-1, bound)], "clamp_excess"), arg, bound, f"{step.name}_least")
        return path.saturated(least, 0, path.nodes[bound].high, step.name)

    @cached_property
    def bypass(self) -> int:
        return self.registers[self.register("bypass", 0, 1, 0)]

    def bypassed(self, node: int, channel: int) -> int:
        path, plain = self.path, self.path.inputs[channel]
        if self.flow.lookahead:
            plain = path.keep(g.Delay(self.flow.lookahead), plain, f"bypass_{'iq'[channel]}")
        chosen = path.total([(-1, self.bypass)], "bypass_chosen")
        return path.select(chosen, plain, node, f"chosen_{'iq'[channel]}")

    def step(self, index: int, step: f.Step) -> int:
        args = [self.nodes[arg] for arg in step.args]
        match step.op:
            case f.Input(channel):
                return self.path.inputs[channel]
            case f.Delay(samples):
                return self.path.keep(g.Delay(samples), args[0], step.name)
            case f.Follow() as follow:
                return self.follow(index, step, follow, *args)
            case f.Sum() as total:
                return self.sum(index, step, total, args)
            case f.Product():
                return self.product(index, step, *args)
            case f.Activate() as activation:
                return self.activation(index, step, activation, *args)
            case f.Lookup() as lookup:
                return self.lookup(index, step, lookup, *args)
            case f.Root():
                return arithmetic.square_root(self.path, args[0], self.formats[index].fraction, step.name)
            case f.OverRoot():
                return arithmetic.over_root(self.path, args[0], args[1], self.formats[index].fraction, step.name)
            case f.LimitGain() as gain:
                return self.limit_gain(step, gain, *args)
            case f.Clip() as clip:
                return self.clip(step, clip, *args)

    def graph(self) -> g.Graph:
        path, last = self.path, max(self.flow.unlimited)
        for index, step in enumerate(self.flow.steps):
            path.stage = step.stage
            self.nodes.append(self.step(index, step))
            if self.reloadable and index == last:
                path.stage = "output"
                for channel, part in enumerate(self.flow.unlimited):
                    self.nodes[part] = self.bypassed(self.nodes[part], channel)
        outputs = []
        for part, name in zip(self.flow.outputs, ("sample_i", "sample_q"), strict=True):
            node = path.shortened(self.nodes[part], SAMPLE_FRACTION, f"{name}_rounded", rounding=True)
            node = path.total([(1, node)], f"{name}_whole", fraction=SAMPLE_FRACTION)
            outputs.append(path.saturated(node, g.SAMPLE_MIN, g.SAMPLE_MAX, name))
        return path.finish(outputs[0], outputs[1], self.limited)


def lower(model: Predistorter, reloadable: bool) -> tuple[g.Graph, Registers]:
    """With `reloadable`, the weights, `clamp`, `limit` and `bypass` are registers, which are yet to be filled."""
    try:
        lowering = _Lowering(model, reloadable)
        graph, radii = lowering.graph(), lowering.radii
        return graph, Registers(lowering.shares, radii.get(f.Radius.CLAMP), radii.get(f.Radius.LIMIT))
    except (KeyError, ValueError) as error:
        raise InputError(f"The model's word lengths do not fit its network ({error}). Train it again.") from error
