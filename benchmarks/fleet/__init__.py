"""Amplifiers that differ in kind from dpdgen's models of one. OpenDPD's need `make data`.

Methods and constants were chosen on `CHOSEN_ON`. The others are only reported.
"""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from shared_steps import DATA

from fleet.drawn import STRUCTURES
from fleet.published import CMOS_28GHZ, GAN_2GHZ, polynomial_amplifier

_RATE = 491.52e6
_OPENDPD_PEAKS = {
    "doherty-two-path": 0.55,
    "gan-trap-thermal": 0.4,
    "envelope-tracking": 0.35,
    "generalized-memory": 0.55,
    "saleh-twta": 0.55,
    "rapp-am-pm": 0.4,
}
_PUBLISHED = {"gan-2ghz": (GAN_2GHZ, 200e6), "cmos-28ghz": (CMOS_28GHZ, 2.281e9)}
_DRAWN = {
    f"{structure.__name__.replace('_', '-')}-{draw}": (structure, [index, draw])
    for index, structure in enumerate(STRUCTURES)
    for draw in range(3)
}

NAMES = (*_PUBLISHED, *_OPENDPD_PEAKS, *_DRAWN)
CHOSEN_ON = (*NAMES[:5], *(name for name in _DRAWN if name.endswith("-0")))


class Member(NamedTuple):
    """`amplify` takes one period of a loop, which peaks at `peak` at full drive."""

    amplify: Callable
    sample_rate: float
    peak: float


def member(name):
    if name in _PUBLISHED:
        rows, rate = _PUBLISHED[name]
        return Member(polynomial_amplifier(rows), rate, 0.9)
    if name in _DRAWN:
        structure, seed = _DRAWN[name]
        return Member(structure(np.random.default_rng(seed)), _RATE, 1.0)
    sys.path.append(str(DATA / "opendpd"))
    from opendpd.core.virtual_pa import simulate

    def second_period(x):
        return simulate(np.tile(x, 2), _RATE, name, {})[0][len(x) :]

    return Member(second_period, _RATE, _OPENDPD_PEAKS[name])
