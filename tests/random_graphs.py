"""Seeded random graphs that use every node kind, and stimuli for them."""

import numpy as np

from dpdgen.models import graph as g


def random_graph(seed, size=40, parameters=False):
    """Two seeds in three give followers, and the others a finite memory."""
    rng = np.random.default_rng(seed)
    builder = g.GraphBuilder()
    pool = list(builder.inputs)

    def add(op, *args):
        return builder.add(op, *args, name=f"{type(op).__name__.lower()}{len(builder.nodes)}")

    def integer(low, high):
        return int(rng.integers(low, high + 1))

    def narrow(node, bits):
        excess = builder.nodes[node].width - bits
        return add(g.ShiftRight(excess, bool(integer(0, 1))), node) if excess > 0 else node

    def pick(bits=44):
        return narrow(pool[integer(0, len(pool) - 1)], bits)

    def dot():
        weights = tuple(integer(1, 1 << integer(0, 12)) * (-1) ** integer(0, 1) for _ in range(integer(1, 5)))
        return add(g.Dot(weights, integer(-999, 999)), *(pick(30) for _ in weights))

    def saturate():
        node = pick()
        low, high = builder.nodes[node].low, builder.nodes[node].high
        return add(g.Saturate(*sorted((integer(low, high) // 2, integer(low, high) // 2))), node)

    def table():
        bits = integer(1, 7)
        return add(g.Table(tuple(integer(-3000, 9000) for _ in range(1 << bits))), add(g.LowBits(bits), pick()))

    def scale():
        weight = g.Parameter(integer(-512, 511), -512, 511) if parameters else g.Constant(integer(-512, 511))
        return add(g.Multiply(), add(weight), pick(20))

    def follow():
        shifts = sorted(integer(0, rng.choice([3, 8, 30])) for _ in range(2))
        return add(g.Follow(shifts[integer(0, 1)], shifts[1]), pick())

    makers = [
        dot,
        dot,
        saturate,
        table,
        scale,
        lambda: add(g.Delay(integer(1, 11)), pick()),
        lambda: add(g.Multiply(), pick(24), pick(integer(4, 22))),
        lambda: add(g.ShiftRight(integer(1, 6), bool(integer(0, 1))), pick()),
        lambda: add(g.ShiftLeft(), pick(30), add(g.LowBits(integer(1, 4)), pick())),
        lambda: add(g.Select(), pick(), pick(), pick()),
        lambda: add(g.BitLength(), add(g.LowBits(integer(1, 34)), pick())),
        *[follow, follow] * (seed % 3 != 1),
    ]
    for count in range(size):
        builder.stage = f"block{count * 3 // size}"
        pool.append(makers[count % len(makers) if count % 2 else integer(0, len(makers) - 1)]())

    # The low bits of a sum of all signals, so that an error anywhere reaches an output.
    builder.stage = "output"
    outputs = []
    for terms in (pool[::2], pool[1::2]):
        total = add(g.Dot((1,) * len(terms)), *terms)
        folded = add(g.Dot((1, 1)), total, add(g.ShiftRight(16, False), total))
        outputs.append(add(g.Dot((1,), -32768), add(g.LowBits(16), folded)))
    return builder.finish(*outputs, limited=add(g.LowBits(1), outputs[0]) if parameters else None)


def awkward_graph():
    """Reserved names, delayed constants, chained delays, range ends, and an output that is an input."""
    builder = g.GraphBuilder()
    builder.stage = "work"

    def add(op, *args, name="signal"):
        return builder.add(op, *args, name=name)

    held = add(g.Delay(200), add(g.Delay(3), add(g.Parameter(5, -8, 7), name="int"), name="n"), name="s")
    step = add(g.Delay(2), add(g.Constant(-(1 << 31)), name="count"), name="lane")
    wide = add(g.Dot((1 << 16, 1)), 0, 1, name="limited")
    huge = add(g.Dot((1 << 44, 3), 1 << 60), 0, wide, name="in")
    terms = [
        held,
        add(g.Delay(40), add(g.Follow(1, 2), add(g.Follow(0, 0), 1))),
        add(g.Follow(2, 2), add(g.Constant(-77))),
        add(g.Follow(0, 30), add(g.LowBits(1), 0)),
        add(g.Follow(1, 30), wide),
        add(g.Follow(0, 3), add(g.Dot((1 << 16,)), 0)),
        add(g.ShiftRight(40, False), add(g.Follow(3, 4), huge)),
        add(g.ShiftRight(31, True), step),
        add(g.ShiftRight(40, False), 0),
        add(g.ShiftRight(16, True), add(g.Dot((1 << 16,), 65535), 0)),
        add(g.Saturate(-5, 3_000_000_000), add(g.Dot((2,)), wide)),
        add(g.Saturate(-(1 << 40), 9), 0),
        add(g.Saturate(40000, 50000), 0),
        add(g.LowBits(40), 1),
        add(g.BitLength(), huge),
        add(g.BitLength(), add(g.LowBits(3), 0)),
        add(g.ShiftLeft(), add(g.ShiftRight(15, False), 0), add(g.LowBits(5), 1)),
        add(g.Select(), held, 0, add(g.LowBits(16), 1)),
    ]
    total = add(g.Dot((1,) * len(terms)), *terms)
    folded = add(g.Dot((1, 1)), total, add(g.ShiftRight(20, False), total))
    return builder.finish(add(g.Dot((1,), -32768), add(g.LowBits(16), folded), name="out"), 1)


def random_samples(seed, count=300):
    """Samples of every magnitude, with the full-scale corners among them."""
    rng = np.random.default_rng(seed)
    samples = rng.integers(-32768, 32768, (count, 2)) >> rng.choice([0, 0, 0, 4, 9, 15], (count, 1))
    samples[rng.integers(0, count, count // 10)] = rng.choice([-32768, 32767], (count // 10, 2))
    return samples.astype(np.int16)
