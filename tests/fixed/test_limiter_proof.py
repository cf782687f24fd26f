"""The proof against trying every input that matters."""

from dataclasses import replace

import numpy as np
import pytest
from handmade_models import handmade_model

from dpdgen.fixed.engine import graph_of, lowered
from dpdgen.fixed.interpreter import interpret
from dpdgen.fixed.limiter_proof import prove_limit
from dpdgen.models import graph as g

SMALL = np.stack(np.meshgrid(*[np.arange(-128, 128)] * 2), axis=2).reshape(-1, 2)


def random_limiter(seed):
    """For 8-bit samples, and unlike the lowering's: a rough table of gains, moved by the power's low bits."""
    rng, builder = np.random.default_rng(seed), g.GraphBuilder()

    def add(op, *args):
        return builder.add(op, *args, name="signal")

    parts = [add(g.Saturate(-128, 127), part) for part in builder.inputs]
    power = add(g.Dot((1, 1)), *(add(g.Multiply(), part, part) for part in parts))
    gains = 4096 * np.minimum(1, 60 / np.sqrt(64 * np.arange(1, 514))) * rng.uniform(0.9, 1, 513)
    rough = add(g.Table(tuple(gains.astype(int).tolist())), add(g.ShiftRight(6, False), power))
    ripple = add(g.LowBits(int(rng.integers(1, 8))), power)
    gain = add(g.Dot((int(rng.choice([-1, 1])), int(rng.choice([-1, 1])))), rough, ripple)
    return builder.finish(*(add(g.ShiftRight(12, seed % 2 == 0), add(g.Multiply(), part, gain)) for part in parts))


@pytest.mark.parametrize("seed", range(20))
def test_the_proof_never_claims_too_much_and_is_tight(seed):
    graph = random_limiter(seed)
    peak = np.hypot(*interpret(graph, SMALL).T.astype(float)).max()
    prove_limit(graph, peak + 2)
    with pytest.raises(ValueError, match="could pass its limit"):
        prove_limit(graph, peak - 1e-6)


def test_the_lowerings_limiter_is_proven_at_any_radius_and_no_lower():
    for limit in (4096, 32767, *np.random.default_rng(0).integers(4096, 32768, 20).tolist()):
        model = lowered(replace(handmade_model(), limit=limit))
        for reloadable, register in ((False, None), (True, model.graphs.registers.limit)):
            with pytest.raises(ValueError, match="could pass its limit"):
                prove_limit(graph_of(model, reloadable), 0.998 * limit, register)
