"""Train the models that the hardware and generated-code benchmarks read from data/models/."""

import math
from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
from shared_steps import AS_THE_PAPER, MODELS, measured

import dpdgen
from dpdgen.features.feature import Factor
from dpdgen.fitting.derivatives import Evaluation
from dpdgen.fitting.levenberg import levenberg_marquardt, quadratic
from dpdgen.fitting.pruning import held_hessian
from dpdgen.fixed.wordlengths import WordLengths
from dpdgen.modelfile.file import save_model
from dpdgen.models.network import BIAS, Head, Network, Neuron
from dpdgen.models.predistorter import FixedPoint
from dpdgen.models.registers import Format
from dpdgen.training.assessment import assess
from dpdgen.training.options import TrainingOptions
from dpdgen.training.quantisation import WeightRounding
from dpdgen.training.steps import prepare

BITS = 14
KEPT = {Neuron: 32, Head: 18}


def dense_start(task):
    """Three taps of I, Q, |x| and |x|^3 into 12 ReLUs; two outputs read those and the inputs."""
    rng = np.random.default_rng(0)
    rotated = [(Factor(kind, delay),) for delay in (1, 2) for kind in ("re", "im")]
    inputs = [*rotated, *((Factor("env", delay, power),) for delay, power in product(range(3), (1, 3)))]
    neurons = [Neuron(1, index, "relu") for index in range(12)]
    at, weights = Evaluation(Network({}), task), {}
    for neuron in neurons:
        row = {source: rng.normal() * 0.3 for source in inputs}
        row[BIAS] = -float(np.median(at.drive(row)))
        weights |= {(neuron, source): weight for source, weight in row.items()}
    heads = [Head("phase", 0, False), Head("phase", 0, True)]
    return Network(weights | {link: rng.normal() * 0.01 for link in product(heads, [BIAS, *inputs, *neurons])})


def removable(network):
    """Links of a layer that has too many, unless they are the last to hold a neuron or an input in."""
    links = [link for link in network.weights if link[1] != BIAS]
    layers, ends = Counter(type(target) for target, _ in links), Counter(("in", t) for t, _ in links)
    ends += Counter(("out", source) for _, source in links)
    return [(t, s) for t, s in links if layers[type(t)] > KEPT[type(t)] and ends["in", t] > 1 < ends["out", s]]


def sparsedpd(capture):
    """SparseDPD's topology, sparsity and precision, without clamp or limiter."""
    options = TrainingOptions(model="pnn", **AS_THE_PAPER)
    testbed, problem = prepare(capture, options)
    task = problem.train
    at = levenberg_marquardt(dense_start(task), task, 30)
    while links := removable(at.network):
        local = quadratic(at)
        harm = local.weights**2 / np.linalg.inv(held_hessian(at, local)).diagonal()
        drop = min(links, key=lambda link: harm[local.links.index(link)])
        at = levenberg_marquardt(Network({k: w for k, w in at.network.weights.items() if k != drop}), task, 3)
    weights = dict(at.network.weights)
    for neuron in at.network.neurons:  # a ReLU's scale is free, so let its weights fill the word
        scale = 0.99 / max(map(abs, at.network.rows[neuron].values()))
        weights = {(t, s): w * scale ** ((t == neuron) - (s == neuron)) for (t, s), w in weights.items()}
    model = replace(testbed.predistorter("pnn", Network(weights)), clamp=None, limit=None)

    def word(peak):
        integer = math.ceil(math.log2(peak))
        return Format(integer, BITS - 1 - integer)

    peaks = {kind: max(abs(w) for (t, _), w in weights.items() if isinstance(t, kind)) for kind in KEPT}
    formats = {link: word(peaks[type(link[0])]) for link in weights}
    lengths = WordLengths(model.flow, task.signal, quiet=False)
    signals = tuple(
        form if lengths.flow.steps[index].name[:2] in ("u_", "in") else Format(form.integer, BITS - 1)
        for index, form in zip(lengths.steps, lengths.formats(1e-6), strict=True)
    )
    fixed = FixedPoint(WeightRounding(model.network, task).rounded(formats), formats, signals)
    return assess(replace(model, fixed=fixed), testbed, options, [model.network])


if __name__ == "__main__":
    capture = measured("APA_200MHz", align=True)
    models = {"sparsedpd": sparsedpd(capture), "apa_300": dpdgen.train(capture, max_flops=300)}
    models["apa_lut"] = dpdgen.train(capture, model="lut", max_flops=300)
    models["apa_gmp"] = dpdgen.train(capture, model="gmp", max_flops=400)
    models["apa_pnn"] = dpdgen.train(capture, model="pnn", hidden=(12, 8), memory=8, lookahead=2, **AS_THE_PAPER)
    for name, model in models.items():
        save_model(model, MODELS / f"{name}.dpd")
        record = model.record
        print(
            f"{name:10} {model.cost.flops} FLOPs, {model.cost.parameters} parameters, test NMSE "
            f"{record.fixed_nmse_db.test:.2f} dB, simulated ACLR {record.prediction.after.aclr_db:.1f} dBc"
        )
