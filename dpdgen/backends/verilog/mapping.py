"""From a graph to cells: adders, DSP blocks, tables and wiring."""

from collections import Counter
from dataclasses import replace
from itertools import groupby

from dpdgen.backends.hardware import Hardware
from dpdgen.backends.verilog.adders import Adders
from dpdgen.backends.verilog.allocation import allocate
from dpdgen.backends.verilog.cells import (
    Cell,
    Formula,
    Label,
    Mux,
    Netlist,
    Output,
    Slice,
    Summand,
    Term,
    constant,
    trailing_zeros,
)
from dpdgen.backends.verilog.products import Multipliers, Product
from dpdgen.backends.verilog.sums import find_sums, simplify
from dpdgen.models import graph as g

# A sum in logic enters a DSP chain at its start, which saves an adder, if the chain waits no more cycles for it
# than this. A longer wait costs about as much in registers for the operands as the adder would.
_WAIT_FOR_LOGIC = 8


class _Mapper:
    def __init__(self, graph: g.Graph, hardware: Hardware) -> None:
        self.graph = graph
        self.sums, self.merged = find_sums(graph)
        self.allocation = allocate(graph, self.sums, hardware)
        self.netlist = Netlist()
        self.adders = Adders(self.netlist)
        self.multipliers = Multipliers(self.netlist, self.adders)
        self.cells: dict[int, Cell] = {}

    def run(self) -> list[Cell]:
        for group in self._groups():
            self._build_sums([index for index in group if index in self.sums])
            for index in group:
                if index not in self.sums:
                    self.cells[index] = self._build_node(index)
        stage, sample = self.graph.nodes[-1].stage, (g.SAMPLE_MIN, g.SAMPLE_MAX)
        results = [
            self.netlist.add(Slice(0), (self.cells[index],), sample, Label(name, stage, 15))
            for index, name in zip(self.graph.outputs, ("result_i", "result_q"), strict=True)
        ]
        if self.graph.limited is not None:
            flag = self.cells[self.graph.limited]
            results.append(self.netlist.add(Slice(0), (flag,), (0, 1), Label("result_limited", stage, 0)))
        return self.netlist.needed_by(self.netlist.add(Output(), tuple(results), (0, 0), Label("result", stage, 0)))

    def _groups(self) -> list[list[int]]:
        """Nodes by stage and by the sums before them in it. A group's sums do not depend on one another."""
        nodes, stages, places = self.graph.nodes, dict[str, int](), dict[int, tuple[int, int]]()
        for index, node in enumerate(nodes):
            stage = stages.setdefault(node.stage, len(stages))
            depth = max((places[arg][1] for arg in node.args if places[arg][0] == stage), default=0)
            places[index] = stage, depth + (index in self.sums)
        order = sorted(places.keys() - self.merged, key=lambda index: (places[index], index))
        return [list(group) for _, group in groupby(order, places.get)]

    def _label(self, index: int) -> Label:
        node = self.graph.nodes[index]
        return Label(node.name, node.stage, node.fraction)

    def _sum_label(self, index: int) -> Label:
        node = self.graph.nodes[index]
        if not isinstance(node.op, g.ShiftRight):
            return self._label(index)
        if node.args[0] in self.merged:
            return self._label(node.args[0])
        return self._label(index).part("offset", -node.op.bits)

    def _build_node(self, index: int) -> Cell:
        node, label, add = self.graph.nodes[index], self._label(index), self.netlist.add
        args, limits = tuple(self.cells[arg] for arg in node.args), (node.low, node.high)
        match node.op:
            case g.ShiftRight(bits):
                return add(Slice(bits), args, limits, label)
            case g.LowBits(bits):
                return self.netlist.field(args[0], 0, bits, label)
            case g.Select():
                test, below, above = args
                if test.low >= 0 or test.high < 0:
                    return below if test.high < 0 else above
                flag = Label(f"{test.label.name}_negative", label.stage, 0)
                return add(Mux(), (self.netlist.field(test, test.width - 1, 1, flag), below, above), limits, label)
            case g.Delay() | g.Follow():
                # Either is as wide as its source, which may have a tighter range than its node.
                limits = min(args[0].low, 0), max(args[0].high, 0)
                if isinstance(args[0].op, g.Constant | g.Parameter):  # and it reads a signal of each lane
                    args = (add(Slice(0), args, limits, label.part("source")),)
            case g.Saturate(low, high) if low <= args[0].low and args[0].high <= high:
                return add(Slice(0), args, limits, label)
            case g.ShiftLeft() if args[1].constant:
                return add(Slice(-args[1].low), args[:1], limits, label)
            case g.Table(values):
                low, high = args[0].low, args[0].high
                return add(g.Table((values[low],) * low + values[low : high + 1]), args, limits, label)
            case g.Dot() | g.Multiply():
                raise AssertionError("built as a sum")
        return add(node.op, args, limits, label)

    def _build_sums(self, indices: list[int]) -> None:
        rows: list[Counter[Cell]] = [Counter() for _ in indices]
        for index, row in zip(indices, rows, strict=True):
            for node, weight in self.sums[index].weights.items():
                if (index, node) not in self.allocation.weights:
                    row[self.cells[node]] += weight
        labels = [self._sum_label(index) for index in indices]
        negated = Counter(
            self.cells[operand]
            for index in indices
            for product in self.sums[index].products
            for operand in (product.a, product.b)
            if product.weight < 0
        )
        for index, label, terms in zip(indices, labels, self.adders.weigh(rows, labels), strict=True):
            products = self.multipliers.without_signs(self._products(index, terms, label), label, negated)
            total = self.adders.positive(self._add_up(products, terms, self.sums[index].bias, label), label)
            self.cells[index] = self._named(total, index)
            self.cells[index].formula = self._formula(index)

    def _formula(self, index: int) -> Formula:
        total, op, cells = self.sums[index], self.graph.nodes[index].op, self.cells
        summands = [Summand(weight, (cells[node],)) for node, weight in total.weights.items()]
        summands += [Summand(p.weight, (cells[p.a], cells[p.b]), p.dropped) for p in total.products]
        return Formula(summands, total.bias, op.bits if isinstance(op, g.ShiftRight) else 0)

    def _named(self, total: Term, index: int) -> Cell:
        """A node's cell, from its sum."""
        node, cell, label = self.graph.nodes[index], total.cell, self._sum_label(index)
        low = (node.op.bits if isinstance(node.op, g.ShiftRight) else 0) - total.shift
        nameless = cell.label.stage == node.stage and cell not in self.cells.values()
        if nameless and low == 0 and node.low <= cell.low and cell.high <= node.high:
            cell.label = self._label(index)
            return cell
        if nameless and isinstance(node.op, g.ShiftRight) and total.shift == 0:
            cell.label = label
        return self.netlist.add(Slice(low), (cell,), (node.low, node.high), self._label(index))

    def _products(self, index: int, terms: list[Term], label: Label) -> list[Product]:
        """A sum's products for DSP blocks. Its other products are added to `terms`."""
        products = []
        for node, weight in self.sums[index].weights.items():
            if (index, node) in self.allocation.weights:
                shift = trailing_zeros(weight)
                products.append(Product(self.cells[node], constant(weight >> shift), shift, False))
        for position, factors in enumerate(self.sums[index].products):
            a, b, shift = self.cells[factors.a], self.cells[factors.b], trailing_zeros(factors.weight)
            product = Product(a, b, shift, factors.weight < 0, factors.dropped)
            use_blocks = (index, position) in self.allocation.products
            for piece in self.multipliers.pieces(product, use_blocks, replace(label, name=factors.name)):
                if isinstance(piece, Product):
                    products.append(piece)
                else:
                    terms.append(piece)
        return products

    def _add_up(self, products: list[Product], terms: list[Term], bias: int, label: Label) -> Term:
        start = Term(constant(bias >> trailing_zeros(bias)), trailing_zeros(bias)) if bias else None
        if products and terms:
            logic = self.adders.tree(terms, label)
            wait = self.netlist.ready.get(logic.cell, 0) - min(map(self.multipliers.ready, products))
            terms = [logic]
            if wait <= _WAIT_FOR_LOGIC and (start or not logic.negative):
                start, terms = self.adders.tree([logic, start] if start else [logic], label), []
        return self.adders.tree([*terms, *self.multipliers.chains(products, start, label)], label)


def map_graph(graph: g.Graph, hardware: Hardware) -> list[Cell]:
    """The cells of one lane, each after its arguments. The last is the `Output`."""
    return _Mapper(simplify(graph, hardware.reloadable), hardware).run()
