"""Products, as chains of DSP blocks or as long multiplication in logic."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dpdgen.backends.verilog.adders import Adders
from dpdgen.backends.verilog.allocation import ACCUMULATOR, PORT, blocks_for, cut
from dpdgen.backends.verilog.cells import Cell, Join, Label, Mac, Mux, Netlist, Slice, Term, constant
from dpdgen.models import graph as g

_LONGEST_CHAIN = 6  # each link makes the later operands wait one more cycle


@dataclass(frozen=True)
class Product:
    """floor(a * b / 2^dropped) * 2^shift, or minus that."""

    a: Cell
    b: Cell
    shift: int = 0
    negative: bool = False
    dropped: int = 0

    @property
    def range(self) -> tuple[int, int]:
        """Of a * b alone."""
        corners = [p * q for p in (self.a.low, self.a.high) for q in (self.b.low, self.b.high)]
        return max(min(corners), 0) if self.a is self.b else min(corners), max(corners)


class Multipliers:
    def __init__(self, netlist: Netlist, adders: Adders) -> None:
        self._netlist, self._adders = netlist, adders

    def pieces(self, product: Product, use_blocks: bool, label: Label) -> Iterator[Product | Term]:
        """A product as products that fit one DSP block each, and terms for what is built in logic."""
        narrow, wide = sorted((product.a, product.b), key=lambda cell: cell.signed_width)
        if use_blocks and wide.signed_width > PORT and not product.dropped:
            bits, own_block = cut(wide.signed_width)
            name = Label(wide.label.name, label.stage, wide.label.fraction)
            low = self._netlist.field(wide, 0, bits, name.part("low"))
            high = self._netlist.shifted(wide, bits, name.part("high", bits))
            yield from self.pieces(replace(product, a=narrow, b=low), own_block, label.part("low"))
            yield from self.pieces(replace(product, a=narrow, b=high, shift=product.shift + bits), True, label)
        elif use_blocks and wide.signed_width <= PORT and blocks_for(narrow.signed_width, wide.signed_width):
            yield product
        else:
            yield Term(self._whole(product, use_blocks, label), product.shift, product.negative)

    def _whole(self, product: Product, use_blocks: bool, label: Label) -> Cell:
        """floor(a * b / 2^dropped) on its own."""
        exact, name = Product(product.a, product.b), label.scaled(product.shift - product.dropped)
        split = use_blocks and max(product.a.signed_width, product.b.signed_width) > PORT
        parts = list(self.pieces(exact, True, name) if split else self._rows(exact, name))
        chains = self.chains([part for part in parts if isinstance(part, Product)], None, name)
        total = self._adders.tree([*chains, *(part for part in parts if isinstance(part, Term))], name)
        total = self._adders.positive(total, name)
        low, high = (end >> product.dropped for end in product.range)
        wiring = Slice(product.dropped - total.shift)
        return self._netlist.add(wiring, (total.cell,), (low, high), label.scaled(product.shift))

    def _rows(self, product: Product, label: Label) -> Iterator[Term]:
        """Long multiplication: a row for each bit of the narrower operand."""
        narrow, wide = sorted((product.a, product.b), key=lambda cell: cell.width)
        limits = min(wide.low, 0), max(wide.high, 0)
        for bit in range(narrow.width):
            row = self._netlist.add(Mux(bit), (narrow, wide, constant(0)), limits, label.part(f"row{bit}", bit))
            yield Term(row, bit, narrow.signed and bit == narrow.width - 1)

    def without_signs(self, products: Sequence[Product], label: Label, users: Counter[Cell]) -> list[Product]:
        """Move a lone minus sign into an operand, because a chain can only add. Several share a chain.

        `users` counts the negative products that each operand is in; the most shared one is negated.
        """
        signs = [product for product in products if product.negative]
        if len(signs) == 1 and not signs[0].dropped:
            pairs = [(signs[0].a, signs[0].b), (signs[0].b, signs[0].a)]
            for flipped, other in sorted(pairs, key=lambda pair: (-users[pair[0]], pair[0].width)):
                if g.width_of(min(-flipped.high, -1), -flipped.low) <= max(PORT, flipped.signed_width):
                    name = Label(f"minus_{flipped.label.name}", label.stage, flipped.label.fraction)
                    minus = self._adders.positive(Term(flipped, 0, True), name).cell
                    return [Product(minus, other, p.shift) if p.negative else p for p in products]
        return list(products)

    def ready(self, product: Product) -> int:
        return max(self._netlist.ready.get(cell, 0) for cell in (product.a, product.b))

    def chains(self, products: Sequence[Product], start: Term | None, label: Label) -> list[Term]:
        """Terms that add up to `start` and the products. Each block adds its product to the one before."""
        finished, total, length = [], start, 0
        for product in sorted(products, key=lambda p: (p.negative, self.ready(p), -p.shift)):
            if total and (length == _LONGEST_CHAIN or not self._can_follow(product, total)):
                finished.append(total)
                total, length = None, 0
            total = self._link(product, total or Term(constant(0), product.shift, product.negative), label)
            length += 1
        return [*finished, total] if total else finished

    @staticmethod
    def _can_follow(product: Product, total: Term) -> bool:
        bits = total.cell.signed_width + total.shift - product.shift + product.dropped
        return product.negative == total.negative and bits < ACCUMULATOR

    def _link(self, product: Product, total: Term, label: Label) -> Term:
        """Bits of `total` below the product's lowest pass the block by, which keeps its adder in use.

        Dropping a product's low bits commutes with adding a number that has zeros there.
        """
        netlist, a, b, below = self._netlist, product.a, product.b, product.shift - total.shift
        upper = netlist.shifted(total.cell, below, label.part("upper", product.shift))
        exact = product.shift - product.dropped
        addend = netlist.shifted(upper, -product.dropped, label.part("addend", exact))
        low, high = product.range[0] + addend.low, product.range[1] + addend.high
        wide_enough = min(low, a.low, b.low, -1), max(high, a.high, b.high)  # a block's ports are signed
        cell = netlist.add(Mac(), (a, b, addend), wide_enough, label.part("mac", exact))
        cell = netlist.shifted(cell, product.dropped, label.part("part", product.shift))
        rest = netlist.field(total.cell, 0, max(below, 0), label.part("lower", total.shift))
        if rest.high == 0:
            return Term(cell, product.shift, product.negative)
        limits = (cell.low << below) + rest.low, (cell.high << below) + rest.high
        joined = netlist.add(Join(below), (cell, rest), limits, label.part("part", total.shift))
        return Term(joined, total.shift, product.negative)
