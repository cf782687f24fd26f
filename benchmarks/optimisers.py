"""How soon Levenberg-Marquardt reaches the NMSE at which Adam ends, on one dense network and from one start."""

import time

import numpy as np
from shared_steps import AS_THE_PAPER, SEEDS, measured, verdict

from dpdgen.fitting.adam import STEPS, adam
from dpdgen.fitting.derivatives import Evaluation
from dpdgen.fitting.levenberg import coarse_to_fine
from dpdgen.signals.metrics import decibels
from dpdgen.training.dense import DenseFamily, Shape
from dpdgen.training.options import TrainingOptions
from dpdgen.training.steps import prepare


def race(capture, shape, seed):
    options = TrainingOptions(model="pnn", seed=seed, **AS_THE_PAPER)
    testbed, problem = prepare(capture, options)
    network, task = DenseFamily(options, testbed.scaled.dictionary, problem).started(shape), problem.train
    start = time.perf_counter()
    final = Evaluation(adam(network, task, seed), task).loss
    adam_seconds, start, steps = time.perf_counter() - start, time.perf_counter(), []
    coarse_to_fine(network, task, 80, watch=lambda at: steps.append((time.perf_counter() - start, at.loss)))
    seconds = min((seconds for seconds, loss in steps if loss <= final), default=np.inf)
    return decibels(final), adam_seconds, seconds, decibels(steps[-1][1])


if __name__ == "__main__":
    capture = measured("APA_200MHz")
    for shape in (Shape(8, 2, hidden=(6,)), Shape(26, 2, hidden=(4,)), Shape(8, 2, hidden=(8, 6))):
        final, slow, quick, lm_final = np.median([race(capture, shape, seed) for seed in SEEDS], axis=0)
        print(
            f"PNN, {shape.size} taps, layers {shape.hidden}: Adam ({STEPS} steps) {final:.2f} dB in {slow:.1f} s; "
            f"LM is there in {quick:.2f} s, {slow / quick:.1f} times sooner (target 5: {verdict(slow >= 5 * quick)}), "
            f"and ends at {lm_final:.2f} dB"
        )
