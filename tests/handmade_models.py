"""Small models with chosen weights, for tests that need a model but no training."""

from functools import cache

import numpy as np

from dpdgen.features.feature import Factor
from dpdgen.models.network import BIAS, Head, Network, Neuron
from dpdgen.models.predistorter import PEAK_STEPS, Predistorter
from dpdgen.models.record import Excerpt
from dpdgen.signals.waveforms import qam
from dpdgen.training.quantisation import quantise_to_match

_ENVELOPE, _CUBE = (Factor("env"),), (Factor("env", 2, 3),)
_TANH, _RELU, _SIGMOID = Neuron(1, 0, "tanh"), Neuron(1, 1, "relu"), Neuron(2, 0, "sigmoid")
NETWORKS = {
    "small": Network(
        {
            (_TANH, _ENVELOPE): 1.3,
            (_TANH, (Factor("re", -1),)): -0.6,
            (Head("tap"), _TANH): 0.11,
            (Head("tap", 3, imaginary=True), _CUBE): 0.07,
        }
    ),
    "mixed": Network(
        {
            (_TANH, (Factor("im", 2), Factor("env", -1))): 1.7,
            (_TANH, BIAS): 0.2,
            (_RELU, (Factor("phase_re", 0, 2),)): 0.5,
            (_RELU, (Factor("q", 1),)): -0.9,
            (_SIGMOID, _TANH): 2.1,
            (_SIGMOID, _RELU): -1.2,
            (Head("phase", imaginary=True), _SIGMOID): 0.04,
            (Head("image", 1), _TANH): -0.05,
            (Head("tap", -2, power=2), BIAS): 0.09,
            (Head("one"), BIAS): 0.003,
        }
    ),
    "tabulated": Network(
        {(Head("tap"), _ENVELOPE): 0.1, (Head("tap"), _CUBE): -0.2, (Head("tap", 1, True), _CUBE): 0.15},
        tabulated=True,
    ),
    "slow": Network(
        {
            (_TANH, (Factor("slow", -1, 1, 4, 4),)): 1.4,
            (Head("tap"), _TANH): 0.1,
            (Head("tap", imaginary=True), (Factor("slow", 0, 2, 1, 7), Factor("env", 2))): 0.4,
            (Head("tap", 1), (Factor("slow", 0, 2, 20, 20),)): -0.2,
        }
    ),
}


@cache
def handmade_model(kind="small"):
    waveform = qam(4096)
    x = 2.5 * waveform.samples
    excerpt = Excerpt(x, 10j * x * np.exp(0.02j * np.abs(x) ** 2) / (1 + 0.03 * np.abs(x) ** 2), x)
    model = Predistorter(kind, NETWORKS[kind], 2.5 / PEAK_STEPS, 29000, PEAK_STEPS, 9j, waveform.channel, excerpt)
    return quantise_to_match(model, x, -55)
