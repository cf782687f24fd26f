import numpy as np
import pytest
from random_graphs import random_graph, random_samples

from dpdgen.fixed.interpreter import interpret, trace
from dpdgen.models import graph as g


@pytest.mark.parametrize("seed", range(20))
def test_values_stay_inside_their_proven_ranges(seed):
    graph = random_graph(seed, parameters=seed % 2 == 1)
    for node, values in zip(graph.nodes, trace(graph, random_samples(seed, 2000)), strict=True):
        assert node.low <= values.min() and values.max() <= node.high, node.name


def test_a_long_stream_equals_one_pass():
    graph, samples = random_graph(2), random_samples(1, 40000)
    whole = trace(graph, samples)
    assert np.array_equal(interpret(graph, samples), np.stack([whole[i] for i in graph.outputs], axis=1))


@pytest.mark.parametrize("shifts", [(0, 0), (2, 2), (1, 7)])
def test_a_follower_keeps_to_its_definition(shifts):
    builder, samples, levels = g.GraphBuilder(), random_samples(0, 1001), [0] * 16
    graph = builder.finish(builder.add(g.Follow(*shifts), 0, name="level"), 1)
    for target in samples[:, 0].tolist():
        levels.append(levels[-16] + (target - levels[-16]) // 2 ** shifts[target <= levels[-16]])
    assert interpret(graph, samples)[:, 0].tolist() == levels[16:]


def test_rounding_is_half_up_and_plain_shifts_floor():
    builder = g.GraphBuilder()
    outputs = [builder.add(g.ShiftRight(1, rounding), 0, name="half") for rounding in (True, False)]
    samples = np.array([[-3, 0], [-1, 0], [1, 0], [3, 0]])
    assert interpret(builder.finish(*outputs), samples).tolist() == [[-1, -2], [0, -1], [1, 0], [2, 1]]


def test_a_table_index_that_could_leave_the_table_is_refused():
    with pytest.raises(ValueError, match="Table cannot take"):
        g.GraphBuilder().add(g.Table((1, 2)), 0, name="lookup")


def test_the_design_id_ignores_loaded_values_only():
    graph = random_graph(3, parameters=True)
    assert graph.loaded([0] * len(graph.image)).design_id == graph.design_id
    assert random_graph(4, parameters=True).design_id != graph.design_id
