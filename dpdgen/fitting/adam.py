"""Adam on mini-batches, as the paper's networks are trained. It weighs samples, but not the spectrum."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import block_diag

from dpdgen.fitting.derivatives import Evaluation
from dpdgen.fitting.objective import Objective, sampled
from dpdgen.models.network import Network

STEPS = 1200  # about where the loss levels off on the measured captures
_BATCH = 1024  # a smaller one takes as long, since its time goes on the links and not on the samples
_FIRST_RATE, _LAST_RATE = 2e-2, 1e-4  # a step moves the drive of a neuron by about this much
_MOMENTUM, _MEMORY = 0.95, 0.98  # a short memory, since the gradient falls by 30 dB within the first steps
_EPSILON = 1e-8  # Kingma and Ba's
_RIDGE = 1e-5  # keeps two nearly equal sources from getting huge, opposite weights


def adam(
    network: Network,
    objective: Objective,
    seed: int,
    steps: int = STEPS,
    update: Callable[[float], None] = lambda done: None,
) -> Network:
    """The rate falls along a cosine. Steps are taken as if the sources of each row were whitened."""
    at, rng = Evaluation(network, objective), np.random.default_rng(seed)
    links = [(target, source) for target, row in network.rows.items() for source in row]
    sources = (np.array([at.values(source) for source in row], float) for row in network.rows.values())
    grams = (values @ values.T / len(objective) for values in sources)
    whitening = block_diag(
        *(np.linalg.inv(np.linalg.cholesky(g + np.diag(_RIDGE * g.diagonal() + 1e-12))) for g in grams)
    )
    weights = np.array([network.weights[link] for link in links])
    mean, square = np.zeros(len(links)), np.zeros(len(links))
    for count in range(1, steps + 1):
        network = network.with_weights(dict(zip(links, weights.tolist(), strict=True)))
        blocks = Evaluation(network, sampled(objective, _BATCH, rng)).jacobian_blocks(links)
        gradient = whitening @ sum(block @ residuals for block, residuals in blocks)
        mean += (1 - _MOMENTUM) * (gradient - mean)
        square += (1 - _MEMORY) * (gradient**2 - square)
        rate = _LAST_RATE + (_FIRST_RATE - _LAST_RATE) * (1 + np.cos(np.pi * count / steps)) / 2
        weights -= (
            rate * mean / (1 - _MOMENTUM**count) / (np.sqrt(square / (1 - _MEMORY**count)) + _EPSILON) @ whitening
        )
        update(count / steps)
    return network.with_weights(dict(zip(links, weights.tolist(), strict=True)))
