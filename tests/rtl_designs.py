"""Verilog folders made straight from a graph, and streams for them."""

from dpdgen.backends.hardware import Hardware
from dpdgen.backends.verilog.emit import emit_verilog
from dpdgen.files import replace_folder
from dpdgen.models import graph as g


def write_rtl(graph, folder, **options):
    rtl = emit_verilog(graph, Hardware(coefficients="reloadable" if graph.parameters else "fixed", **options))
    replace_folder(folder, rtl.files)
    return rtl


def scaled_echo(table_bits=0):
    """A tiny reloadable design: two weights at different pipeline depths, a delay line, and perhaps a table."""
    builder = g.GraphBuilder()
    builder.stage = "echo"

    def add(op, *args, name="signal"):
        return builder.add(op, *args, name=name)

    def scaled(node, weight):
        product = add(g.Multiply(), node, add(g.Parameter(weight, -127, 127), name="weight"))
        return add(g.ShiftRight(7, False), product)

    i, q = scaled(scaled(add(g.Delay(9), 0, name="late"), 100), -90), 1
    if table_bits:
        q = add(g.Table(tuple(n**3 % 32749 for n in range(1 << table_bits))), add(g.LowBits(table_bits), q))
    return builder.finish(i, q, limited=add(g.LowBits(1), 0, name="odd"))


def followers():
    """Nothing but two followers in a row, so that they alone ask for a flush."""
    builder = g.GraphBuilder()
    builder.stage = "slow"
    level = builder.add(g.Follow(1, 3), 0, name="level")
    return builder.finish(level, builder.add(g.Follow(2, 2), level, name="smooth"))
