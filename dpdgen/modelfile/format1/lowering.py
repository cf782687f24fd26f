"""The lowering of format 1."""

import math
from collections.abc import Mapping

import numpy as np

from dpdgen.modelfile.format1.arithmetic import Arithmetic
from dpdgen.modelfile.format1.wiring import Step, Wiring, name_of
from dpdgen.models import graph as g
from dpdgen.models.network import Link, Network
from dpdgen.models.registers import Format, Registers


class Lowering(Arithmetic):
    """`network` has the rounded weights, and `radii` the "clamp" and the "limit" in steps, where there are any."""

    def __init__(
        self, network: Network, weights: Mapping[Link, Format], signals: Mapping[str, Format], radii: Mapping[str, int]
    ) -> None:
        super().__init__()
        self.network, self.weight_formats, self.radii = network, weights, radii
        self.wiring = Wiring(network, "clamp" in radii, "limit" in radii)
        self.formats = {**signals, **dict.fromkeys(("x_i", "x_q", "out_i", "out_q"), Format(8, 15))}
        self.formats["u_power"] = Format(6, 20)
        self.registers, self.shares = dict[str, int](), dict[Link, dict[int, float]]()
        self.limited: int | None = None

    def lowered(self, reloadable: bool) -> tuple[g.Graph, Registers]:
        self.reloadable, wiring, made, order = reloadable, self.wiring, dict[int, int](), self.wiring.ordered()
        self.sums = {arg: step for step in wiring.steps if step.kind == "sum" for arg in step.args}
        last = max(wiring.unlimited, key=order.index)
        for index in order:
            step = wiring.steps[index]
            self.stage = step.stage
            made[index] = self.step(index, step, [made[arg] for arg in step.args])
            for channel, part in enumerate(wiring.unlimited if reloadable and index == last else ()):
                self.stage, plain, ahead = "output", self.inputs[channel], self.network.lookahead
                plain = self.keep(g.Delay(ahead), plain, f"bypass_{'iq'[channel]}") if ahead else plain
                chosen = self.total([(-1, self.register("bypass", 0, 1, 0))], "bypass_chosen")
                made[part] = self.select(chosen, (plain, made[part]), f"chosen_{'iq'[channel]}")
        outputs = []
        for part, name in zip(wiring.outputs, ("sample_i", "sample_q"), strict=True):
            node = self.total([(1, self.cut(made[part], 15, f"{name}_rounded", True))], f"{name}_whole", fraction=15)
            outputs.append(self.bound(node, -32768, 32767, name))
        clamp, limit = (list(self.registers).index(r) if r in self.registers else None for r in ("clamp", "limit"))
        return self.finish(outputs[0], outputs[1], self.limited), Registers(self.shares, clamp, limit)

    def register(self, name: str, low: int, high: int, fraction: int) -> int:
        if name not in self.registers:
            self.registers[name] = self.add(g.Parameter(low, low, high), name=name, fraction=fraction)
        return self.registers[name]

    def weight(self, name: str, form: Format, shares: Mapping[Link, float]) -> int:
        for link, share in shares.items() if name not in self.registers else ():
            self.shares.setdefault(link, {})[len(self.registers)] = share
        top = 1 << max(form.integer + form.fraction, 1)
        return self.register(name, -top, top - 1, form.fraction)

    def fitted(self, index: int, node: int, name: str) -> int:
        form = self.formats[name]
        fraction = 15 if index in self.wiring.unlimited else form.fraction
        if self.peak(node) < 4 * 2.0**form.integer:
            return self.cut(node, fraction, name, True)
        node = self.cut(node, fraction, f"{name}_wide", True)
        top = 1 << max(form.integer + self.point(node), 1)
        return self.bound(node, -top, top - 1, name)

    def sum(self, step: Step, args: list[int]) -> int:
        fraction, terms, bias = self.formats[step.name].fraction, [], 0.0
        for place, (sign, link, _) in enumerate(step.setting):
            weight = sign * (self.network.weights[link] if link else 1)
            if link and self.reloadable:
                name = f"{name_of(link[0])}_from_{name_of(link[1])}"
                node = self.weight(name, self.weight_formats[link], {link: 1.0})
                if place < len(args):
                    node = self.times(node, self.trim(args[place], self.peak(node) / 2, fraction), f"{name}_term")
                terms.append((sign, node))
            elif place >= len(args):
                bias = weight
            elif weight:
                is_whole = len(args) == 2 and not link
                terms.append((weight, args[place] if is_whole else self.trim(args[place], abs(weight), fraction)))
        return self.total(terms, f"{step.name}_sum", bias)

    def lookup(self, step: Step, arg: int) -> int:
        name, form = step.name, self.formats[step.name]
        shares = {link: np.linspace(0, 1, 33) ** power for link, power in step.setting}
        if not self.reloadable:
            values = np.asarray(sum(self.network.weights[link] * share for link, share in shares.items()))
            return self.interpolate(arg, values, 0, form.fraction, name)
        fine = Format(form.integer, form.fraction + 2)
        knots = [self.weight(f"{name}_knot{k}", fine, {n: float(s[k]) for n, s in shares.items()}) for k in range(33)]
        segment, along = self.locate(arg, 0, 5, form.integer + form.fraction, name)
        ends = [knots[:-1], knots[1:]]
        for bit in range(5):
            low = self.add(g.LowBits(bit + 1), segment, name=f"{name}_low{bit}")
            clear = self.total([(1, low)], f"{name}_clear{bit}", -(1 << bit))
            ends = [[self.select(clear, e[k : k + 2], f"{name}_pick{bit}") for k in range(0, len(e), 2)] for e in ends]
        (base,), (top,) = ends
        return self.between(base, self.total([(1, top), (-1, base)], f"{name}_rise"), along, form.fraction, name)

    def step(self, index: int, step: Step, args: list[int]) -> int:
        name, setting = step.name, step.setting
        match step.kind:
            case "input":
                return self.inputs[index]
            case "delay":
                return self.keep(g.Delay(setting), args[0], name)
            case "sum":
                return self.fitted(index, self.sum(step, args), name)
            case "product":
                (a, b), is_summand = args, setting and index in self.sums
                fraction = self.formats[self.sums[index].name if is_summand else name].fraction
                if a != b:
                    a, b = self.trim(a, self.peak(b), fraction), self.trim(b, self.peak(a), fraction)
                product = self.times(a, b, name if is_summand else f"{name}_exact")
                return product if is_summand else self.fitted(index, product, name)
            case "activate" if setting == "relu":
                return self.bound(args[0], 0, max(self.nodes[args[0]].high, 0), name)
            case "activate":
                return self.squash(args[0], setting == "tanh", self.formats[name].fraction, name)
            case "lookup":
                return self.lookup(step, args[0])
            case "over_root":
                return self.over_root(args[0], args[1], self.formats[name].fraction, name)
            case "limit_gain":
                register = self.register(setting, 4096, 32767, 15) if self.reloadable else None
                gain = self.limit_gain(args[0], self.radii[setting] / 32768, register, name)
                if self.reloadable and setting == "limit":
                    excess = self.total([(1, gain)], "limit_excess", -1)
                    flags = self.add(g.Constant(1), name="yes"), self.add(g.Constant(0), name="no")
                    self.limited = self.select(excess, flags, "limited")
                return gain
            case "clip" if setting or not self.reloadable:
                top = int(math.ldexp(setting or (self.radii["clamp"] / 32768) ** 2, self.point(args[0])))
                return self.bound(args[0], -top, top, name)
            case "clip":
                clamp = self.registers["clamp"]
                most = self.cut(self.times(clamp, clamp, "clamp_squared"), self.point(args[0]), "clamp_power")
                excess = self.total([(1, args[0]), (-1, most)], "clamp_excess")
                return self.bound(self.select(excess, (args[0], most), f"{name}_least"), 0, self.nodes[most].high, name)
