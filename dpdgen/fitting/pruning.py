"""Removing the links that buy least for their cost, by the optimal brain surgeon."""

from collections import Counter, defaultdict
from collections.abc import Callable

import numpy as np

from dpdgen.fitting.derivatives import Evaluation
from dpdgen.fitting.levenberg import Quadratic, quadratic
from dpdgen.models.cost import Work, link_work, work_of
from dpdgen.models.network import BIAS, Network, Neuron

# Pruning moves weights by a linearisation, which a neuron follows only a short way. These make such moves dear.
_NEURON_HOLD, _RELU_SCALE_HOLD = 10, 0.05
_SPARE_GROUPS = 12  # on the shortlist, beyond one for each unit of cost to be saved

Price = Callable[[Work], float]
Group = tuple[tuple[int, ...], tuple[int, ...]]
"""Links to set to zero, and links that go with them: the inputs of a neuron that nothing would read."""


def _groups(local: Quadratic, tabulated: bool) -> set[Group]:
    """Every set of links whose removal frees some piece of work."""
    users: dict[Work, list[int]] = defaultdict(list)
    inputs: dict[Neuron, list[int]] = defaultdict(list)
    readers: dict[Neuron, list[int]] = defaultdict(list)
    for index, (target, source) in enumerate(local.links):
        for work in link_work((target, source), tabulated):
            users[work].append(index)
        if isinstance(target, Neuron):
            inputs[target].append(index)
        if isinstance(source, Neuron):
            readers[source].append(index)
    whole = [set(links) for links in readers.values()]
    whole += [{i for i in links if local.links[i][1] != BIAS} for links in inputs.values()]
    groups: set[Group] = {(tuple(readers[neuron]), tuple(inputs[neuron])) for neuron in inputs}
    return groups | {(tuple(links), ()) for links in users.values() if not any(w <= set(links) for w in whole)}


def held_hessian(at: Evaluation, local: Quadratic) -> np.ndarray:
    """The Hessian with the neurons held back, since it describes them only near their present weights."""
    hessian = local.hessian.copy()
    largest: dict[Neuron, tuple[float, int]] = {}
    for index, (target, _) in enumerate(local.links):
        if isinstance(target, Neuron):
            hessian[index, index] += _NEURON_HOLD * local.decay[index]
            size = local.weights[index] ** 2 * local.decay[index]
            largest[target] = max(largest.get(target, (0.0, index)), (size, index))
    for neuron, (size, index) in largest.items():
        if neuron.activation == "relu":  # or else scaling its inputs would seem to replace an output link
            hessian[index, index] += _RELU_SCALE_HOLD * at.loss * local.decay[index] / (size + 1e-30)
    return hessian


def prune(at: Evaluation, price: Price, saving: float) -> Network:
    """Remove links worth at least `saving`, or all of them, and move the others to make up for it."""
    tabulated = at.network.tabulated
    local = quadratic(at)
    inverse = np.linalg.inv(held_hessian(at, local))
    weights, alive = local.weights.copy(), np.ones(len(local.links), bool)
    groups = sorted(_groups(local, tabulated))
    needs = [link_work(link, tabulated) for link in local.links]
    users = work_of(local.links, tabulated)

    def weigh(group: Group) -> tuple[float, list[int], np.ndarray, float]:
        zeroed, members = [i for i in group[0] if alive[i]], [i for i in group[0] + group[1] if alive[i]]
        freed = Counter(work for i in members for work in needs[i])
        saved = sum(price(work) for work, count in freed.items() if users[work] == count)
        if not zeroed:
            return np.inf, members, np.zeros(0), 0.0
        change = np.pad(weights[zeroed], (0, len(members) - len(zeroed)))
        force = np.linalg.solve(inverse[np.ix_(members, members)], change)
        return float(change @ force) / max(saved, 0.1), members, force, saved

    ranked = sorted(groups, key=lambda group: weigh(group)[0])
    shortlist = ranked[: _SPARE_GROUPS + int(saving)]
    while saving > 0:
        harm, members, force, saved = min(map(weigh, shortlist), key=lambda found: found[0])
        if harm == np.inf:
            break
        weights -= inverse[:, members] @ force
        inverse -= inverse[:, members] @ np.linalg.solve(inverse[np.ix_(members, members)], inverse[members])
        alive[members] = False
        users.subtract(work for i in members for work in needs[i])
        saving -= saved
    kept = {link: float(weight) for link, weight, keep in zip(local.links, weights, alive, strict=True) if keep}
    return at.network.with_weights(kept).trimmed()
