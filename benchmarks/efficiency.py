"""FLOPs that each recipe needs for a post-inverse NMSE, on the test split. About an hour on one core.

Models are chosen on the validation split. Every family has the same optimiser, window and look-ahead, and is
trained at each budget of one ladder, where the dense ones try all their shapes. The FLOPs for a level are
interpolated between the two rungs around it.
"""

import math
import sys
import time
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
from shared_steps import AS_THE_PAPER, SEEDS, measured, verdict

import dpdgen
from dpdgen.fitting.derivatives import Evaluation
from dpdgen.models.evaluation import evaluate
from dpdgen.pareto.trials import family_options
from dpdgen.training.assessment import post_inverse_db
from dpdgen.training.fit import fitter
from dpdgen.training.options import TrainingOptions
from dpdgen.training.steps import prepare

TARGETS = {"APA_200MHz": {300: -40.5, 450: -42.0}, "DPA_200MHz": {300: -37.3, 450: -38.0}}
LADDER = (60, 90, 135, 200, 300, 450, 680, 1000, 1500)
RATIOS = {"paper": 2, "pnn": 3, "mp": 3, "gmp": 3}


def best_within(capture, options, budgets):
    """At each budget: the validation loss, the FLOPs and the test NMSE of the network that validates best."""
    testbed, problem = prepare(capture, options)
    fitted = fitter(problem, testbed.scaled, options)
    for budget in budgets:
        if losses := {network: Evaluation(network, problem.validation).loss for network in fitted("flops", budget)}:
            model = testbed.predistorter(options.model, min(losses, key=losses.get))
            yield losses[model.network], model.cost.flops, post_inverse_db(model, testbed.scaled.capture.test, evaluate)


def best_paper_variant(capture):
    """The MRMR form and the I/Q products, chosen on validation."""
    paper, losses = family_options(TrainingOptions(**AS_THE_PAPER), "paper"), {}
    for form, products in product(("quotient", "difference"), (False, True)):
        losses[form, products] = next(best_within(capture, replace(paper, mrmr_form=form, iq_products=products), [640]))
    return dict(zip(("mrmr_form", "iq_products"), min(losses, key=losses.get), strict=True))


def ladder(capture, options, goal):
    points, best = [], np.inf
    for loss, flops, nmse_db in best_within(capture, options, LADDER):
        if loss < best:
            best = loss
            points.append((flops, nmse_db))
            if nmse_db <= goal:
                break
    return points


def interpolated(points, level):
    for (cheap, worse), (dear, better) in pairwise(points):
        if better <= level < worse:
            return cheap * (dear / cheap) ** ((worse - level) / (worse - better))
    return points[0][0] if points[0][1] <= level else np.inf


def within_budgets(capture, targets):
    for budget, level in targets.items():
        start = time.perf_counter()
        models = [dpdgen.train(capture, max_flops=budget, seed=seed, **AS_THE_PAPER) for seed in SEEDS]
        seconds = (time.perf_counter() - start) / len(SEEDS)
        reached = np.median([model.record.nmse_db.test for model in models])
        print(f"  {budget} FLOPs: {reached:.2f} dB (target {level}: {verdict(reached <= level)}), {seconds:.0f} s")


def family_curves(capture, family, goal, **extra):
    seeds = SEEDS[:1] if family in ("mp", "gmp") else SEEDS  # least squares draws nothing
    options = (family_options(TrainingOptions(seed=seed, **AS_THE_PAPER, **extra), family) for seed in seeds)
    curves = [ladder(capture, chosen, goal) for chosen in options]
    print(f"  {family}:", " | ".join(" ".join(f"{f}:{db:.1f}" for f, db in curve) for curve in curves), flush=True)
    return curves


def needed(curves, level):
    return np.median([interpolated(curve, level) for curve in curves])


def best_point(curves):
    return sorted((curve[-1] for curve in curves), key=lambda point: point[1])[len(curves) // 2]


def compare(capture, levels):
    variant = best_paper_variant(capture)
    print(f"  the paper's recipe does best with {variant}")
    extras = {"paper": variant}
    curves = {f: family_curves(capture, f, min(levels), **extras.get(f, {})) for f in ("best", *RATIOS)}
    for level in levels:
        ours = needed(curves["best"], level)
        print(f"  {level} dB: the default recipe needs {ours:.0f} FLOPs")
        for family, wanted in RATIOS.items():
            if np.isfinite(flops := needed(curves[family], level)):
                met = verdict(flops >= wanted * ours)
                print(f"    {family}: {flops:.0f}, {flops / ours:.2f} times ours (target {wanted}: {met})")
            else:
                print("    {0}: never; its best is {2:.1f} dB at {1} FLOPs".format(family, *best_point(curves[family])))
    shared = max(best_point(curves[family])[1] for family in ("paper", "pnn"))
    for level in range(-30, math.floor(shared), -2):
        paper, pnn = (needed(curves[family], level) for family in ("paper", "pnn"))
        print(
            f"  {level} dB: the paper's recipe needs {paper:.0f} FLOPs, the PNN {pnn:.0f}: {1 - paper / pnn:.0%} saved"
        )


if __name__ == "__main__":
    for name in sys.argv[1:] or TARGETS:
        print(name, flush=True)
        capture = measured(name)
        within_budgets(capture, TARGETS[name])
        compare(capture, TARGETS[name].values())
