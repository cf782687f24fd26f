"""Networks with random links of every kind, and models around them."""

import numpy as np

from dpdgen.features.feature import Factor
from dpdgen.models.network import BIAS, Head, Network, Neuron
from dpdgen.models.predistorter import PEAK_STEPS, Predistorter
from dpdgen.models.record import Excerpt
from dpdgen.signals.waveforms import qam


def random_network(seed, activations=("relu", "tanh", "sigmoid"), bases=("tap", "image", "phase", "one")):
    rng = np.random.default_rng(seed)

    def pick(items):
        return items[rng.integers(len(items))]

    def factor():
        kind, delay = (
            pick(("re", "im", "env", "env", "slow", "phase_re", "phase_im", "i", "q")),
            pick((-2, -1, 1, 2, 5)),
        )
        if kind == "slow":
            return Factor(kind, pick((0, delay)), pick((1, 2)), *pick(((0, 0), (3, 3), (0, 5), (2, 20), (9, 9))))
        if kind.startswith("phase"):
            return Factor(kind, 0, pick((1, 2)))
        return Factor(kind, pick((0, delay)), pick((1, 2, 3, 4))) if kind == "env" else Factor(kind, delay)

    sources = [BIAS, *(tuple(factor() for _ in range(pick((1, 1, 2)))) for _ in range(6))]
    weights = {}
    for layer in (1, 2):
        neurons = [Neuron(layer, index, pick(activations)) for index in range(2)]
        weights |= {(neuron, pick(sources[1:])): rng.normal() for neuron in neurons for _ in range(3)}
        weights |= {(neuron, BIAS): 0.2 * rng.normal() for neuron in neurons if rng.random() < 0.5}
        sources += neurons
    for _ in range(6):
        basis = pick(bases)
        tapped = basis in ("tap", "image")
        head = Head(basis, pick((-1, 0, 3)) * tapped, bool(rng.integers(2)), pick((0, 0, 1, 3)) * tapped)
        weights |= {(head, pick(sources)): 0.1 * rng.normal() for _ in range(pick((1, 3)))}
    return Network(weights).trimmed()


def model_around(network, clamp=29000, limit=PEAK_STEPS):
    """Its excerpt peaks at 1 in capture units, which is `PEAK_STEPS`."""
    waveform = qam(2048)
    excerpt = Excerpt(waveform.samples, waveform.samples, waveform.samples)
    return Predistorter("random", network, 1 / PEAK_STEPS, clamp, limit, 1, waveform.channel, excerpt)
