"""Which products get DSP blocks."""

from collections.abc import Mapping
from dataclasses import dataclass

from dpdgen.backends.hardware import Hardware
from dpdgen.backends.verilog.adders import signed_digits
from dpdgen.backends.verilog.cells import trailing_zeros
from dpdgen.backends.verilog.sums import Sum
from dpdgen.models import graph as g

# Signed bits of a product's operands and of a sum. Every family's block has at least these.
PORT, ACCUMULATOR = 18, 48
# Without a budget, a lane aims for just under half of the smallest Zynq's blocks. It gives that up if the
# products of signals that are left over would take more than a quarter of that device's LUTs.
DEFAULT_BLOCKS, _MOST_LUTS_FOR_PRODUCTS = 38, 4400
_SMALLEST_PRODUCT = 12  # bits; synthesis may leave narrower ones in logic
_WIDEST_SLIVER = 6  # bits by which an operand may exceed the port before they get a block of their own
_FEWEST_DIGITS = 3  # a weight with fewer costs at most two adders


@dataclass(frozen=True)
class Allocation:
    """What gets DSP blocks, as (sum, position among its products) and (sum, weighted node)."""

    products: frozenset[tuple[int, int]]
    weights: frozenset[tuple[int, int]]


def cut(width: int) -> tuple[int, bool]:
    """How many low bits to take off an operand too wide for a block, and whether those get a block."""
    return (width - PORT, False) if width - PORT <= _WIDEST_SLIVER else (min(width - PORT, PORT - 1), True)


def blocks_for(first: int, second: int) -> int:
    """The DSP blocks in a product of signed numbers of these widths."""
    narrow, wide = sorted((first, second))
    if wide <= PORT:
        return int(narrow > 2 and narrow + wide >= _SMALLEST_PRODUCT)
    bits, own_block = cut(wide)
    return blocks_for(narrow, wide - bits) + (blocks_for(narrow, bits + 1) if own_block else 0)


def _signed_width(node: g.Node) -> int:
    return g.width_of(min(node.low, -1), node.high)


def allocate(graph: g.Graph, sums: Mapping[int, Sum], hardware: Hardware) -> Allocation:
    """Spend the blocks where they save most LUTs: on products of signals, then on the longest weights."""
    products, weights = [], []
    for index, total in sums.items():
        for position, product in enumerate(total.products):
            a, b = graph.nodes[product.a], graph.nodes[product.b]
            blocks = blocks_for(_signed_width(a), _signed_width(b))
            products.append((a.width * b.width, blocks, (index, position)))
        for node, weight in total.weights.items():
            width, digits = _signed_width(graph.nodes[node]), len(list(signed_digits(weight)))
            bits = abs(weight >> trailing_zeros(weight)).bit_length() + 1
            if digits >= _FEWEST_DIGITS and max(width, bits) <= PORT and blocks_for(width, bits):
                weights.append((digits * width, (index, node)))

    left = DEFAULT_BLOCKS if hardware.max_dsp is None else hardware.max_dsp // hardware.lanes
    chosen, luts_for_the_rest = set(), 0
    for luts, blocks, place in sorted(products, reverse=True):
        if blocks <= left:
            left -= blocks
            chosen.add(place)
        else:
            luts_for_the_rest += luts
    if hardware.max_dsp is None and luts_for_the_rest > _MOST_LUTS_FOR_PRODUCTS:
        chosen = {place for _, _, place in products}
    return Allocation(frozenset(chosen), frozenset(place for _, place in sorted(weights, reverse=True)[:left]))
