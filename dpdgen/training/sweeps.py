"""A model's predicted linearity at other drive levels and for partial traffic, as far as a capture vouches for it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
from scipy import fft

from dpdgen.arrays import Complex, around_peak, limited
from dpdgen.captures.capture import is_active
from dpdgen.fixed.engine import evaluate_fixed
from dpdgen.models.predistorter import Predistorter
from dpdgen.models.record import WANTED, Linearity, Range, SweepPoint
from dpdgen.signals.channel import Channel
from dpdgen.signals.metrics import decibels, papr_db, power, spectrum
from dpdgen.signals.waveforms import reduce_crest_factor
from dpdgen.training.ranges import predicted_range
from dpdgen.training.simulation import Simulation

_DRIVES_DB = 1, 0, -3, -6, -12, -20
_TRAFFIC = {  # each carrier's edges, as shares of the channel's width from its centre
    "half the band": [(-0.5, 0.0)],
    "one edge carrier": [(0.3, 0.5)],
    "two far carriers": [(-0.5, -0.3), (0.3, 0.5)],
}
_SAMPLES = 16384  # resolves the guard band of a narrow carrier at up to ten times oversampling
_OCCUPANCY = 0.9  # of a carrier's width, as in LTE
_FEWEST_BINS = 64  # in a carrier; fewer give no typical envelope
_LEAST_PAPR_DB = 7.0  # clipping and filtering hardly get below this
_DRIVEN = 0.01  # of the capture's typical density; a pulse's roll-off counts, and a predistorter's skirts do not
_LEAST_COVERED = 0.9  # of a signal's power; the rest may lie just beside what the capture drove


def _is_covered(captured: Complex, wanted: Complex) -> bool:
    own, needed = (spectrum(x, 1, min(2048, len(captured), len(wanted))).density for x in (captured, wanted))
    return bool(needed[own > _DRIVEN * (own @ own) / own.sum()].sum() >= _LEAST_COVERED * needed.sum())


def missing_evidence(captured: Complex, simulation: Simulation, pa_in: Complex, worst: Linearity) -> str:
    """Why a capture with this input cannot vouch for the prediction `worst` for `pa_in`. Empty if it can.

    A model of the amplifier cuts off the peaks that the capture lacks, so they must be too slight to show in it.
    """
    cut_db = decibels(power(pa_in - limited(pa_in, simulation.drive)) / power(pa_in))
    gaps = {"quiet": cut_db > min(worst.figures.values()), "narrow": not _is_covered(captured, simulation.wanted)}
    return " and ".join(f"too {gap}" for gap, is_there in gaps.items() if is_there)


def _traffic(like: Complex, carriers: Sequence[Channel]) -> Complex | None:
    """Noise on these carriers, with the power of `like` and no higher peak. None if they are too narrow for that."""
    frequency, rng = fft.fftfreq(_SAMPLES, 1 / carriers[0].sample_rate_hz), np.random.default_rng(0)
    band = np.any([np.abs(frequency - c.centre_hz) < _OCCUPANCY * c.bandwidth_hz / 2 for c in carriers], axis=0)
    if np.count_nonzero(band) < _FEWEST_BINS * len(carriers):
        return None
    like, noise = like[is_active(like)], fft.ifft(band * np.exp(2j * np.pi * rng.random(_SAMPLES)))
    signal = reduce_crest_factor(noise, np.asarray(band), max(papr_db(like), _LEAST_PAPR_DB))
    return signal * min(np.sqrt(power(like) / power(signal)), float(np.abs(like).max() / np.abs(signal).max()))


def _signals(simulation: Simulation) -> Iterator[tuple[str, float, Complex, list[Channel]]]:
    """Each point's traffic, drive and wanted signal, and the channels in which it is measured."""
    part, whole = simulation.wanted[around_peak(simulation.wanted, _SAMPLES)], simulation.channel
    for drive_db in _DRIVES_DB:
        yield WANTED, drive_db, part * 10 ** (drive_db / 20), [whole]
    for name, shares in _TRAFFIC.items():
        edges = whole.centre_hz + whole.bandwidth_hz * np.array(shares)
        carriers = [replace(whole, bandwidth_hz=hi - lo, carriers=1, centre_hz=(lo + hi) / 2) for lo, hi in edges]
        if (signal := _traffic(part, carriers)) is not None:
            yield name, 0, signal, carriers


def _worst_carrier(simulation: Simulation, pa_in: Complex, carriers: Sequence[Channel], is_bare: bool) -> Range:
    ends = zip(*(predicted_range(replace(simulation, channel=own), pa_in, is_bare) for own in carriers), strict=True)
    # One without an ACLR goes first, and then leaves the whole without.
    return Range(*(reduce(Linearity.or_worse, sorted(end, key=lambda own: len(own.figures))) for end in ends))


def sweep(model: Predistorter, simulation: Simulation, captured: Complex) -> tuple[SweepPoint, ...]:
    """Without the points for which a capture with the input `captured` has no evidence."""
    points = []
    for traffic, drive_db, wanted, carriers in _signals(simulation):
        own, pa_in = replace(simulation, wanted=wanted), evaluate_fixed(model, wanted, loop=True)
        if not pa_in.any():
            continue
        after = _worst_carrier(own, pa_in, carriers, False)
        if not missing_evidence(captured, own, pa_in, after.worst):
            plain = own.bare_input(power(own.amplified(pa_in)), model.target_gain)
            points.append(SweepPoint(traffic, drive_db, _worst_carrier(own, plain, carriers, True), after))
    return tuple(points)
