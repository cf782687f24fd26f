from itertools import product

import numpy as np
import pytest
from random_graphs import random_samples

from dpdgen.backends.table_pairs import with_paired_tables
from dpdgen.fixed.interpreter import trace
from dpdgen.models import graph as g

RANGES = [(0, 1), (100, 4000), (-32768, 32767), (-900, -3)]


@pytest.mark.parametrize(("first", "second"), list(product(RANGES, repeat=2)))
def test_paired_tables_keep_every_value_and_range(first, second):
    builder, rng, samples = g.GraphBuilder(), np.random.default_rng(0), random_samples(0)
    place = builder.add(g.Saturate(2, 12), builder.add(g.LowBits(4), 0, name="bits"), name="a_pair")
    tables = [g.Table(tuple(rng.integers(low, high + 1, 16).tolist())) for low, high in (first, second)]
    graph = builder.finish(*(builder.add(table, place, name=name) for table, name in zip(tables, "ab", strict=True)))
    paired = with_paired_tables(graph)
    values = dict(zip((node.name for node in paired.nodes), trace(paired, samples), strict=True))
    assert len(values) == len(paired.nodes)
    for node, expected in zip(graph.nodes, trace(graph, samples), strict=True):
        assert np.array_equal(values[node.name], expected)
    for node in paired.nodes:
        assert -(1 << 31) <= node.low <= values[node.name].min() <= values[node.name].max() <= node.high < 1 << 31
    too_wide = first == second == (-32768, 32767)
    assert sum(isinstance(node.op, g.Table) for node in paired.nodes) == 1 + too_wide
