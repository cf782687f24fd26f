"""Which links growth may choose from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

from dpdgen.arrays import Complex
from dpdgen.features.dictionary import Dictionary
from dpdgen.features.feature import Factor, Feature
from dpdgen.features.regression import Regression
from dpdgen.fitting.derivatives import Evaluation
from dpdgen.fitting.objective import Objective
from dpdgen.models.network import BIAS, Activation, Basis, Head, Link, Neuron, Source, Target

_NEAR = range(-3, 7)  # delays at which any term may meet any other, since nonlinear memory is short
_REACH = 40  # every tap up to here is tried in each round; further ones when the error points at them
_ECHOES, _FAR_DELAYS = 6, 8  # far taps, and random delays for far features, in each round
_ORDER, _TABLE_ORDER = 4, 6  # higher powers of the envelope hardly differ from these; a table's cost nothing more
_LAYERS = 2  # a second layer bends a bend; each further one would add latency
# These bound the time of a round. What one round misses, the next may draw.
_NEW_NEURONS, _NOMINEES, _DICTIONARY_SAMPLES = 64, 12, 12288
_FAMILIAR_SHARE = 0.8  # of a new neuron's sources are ones that are paid for already
_STRIDE = 7  # through the samples, for a rough scale of a drive
_LEAK_SHARE, _LEAK_FLOOR = 0.1, 10**-5.5  # of the loss and of the signal: less does not pay for a carrier in silence

Row = dict[Source, float]


@dataclass(frozen=True)
class Offer:
    """Each table pairs its targets with all its sources. `neurons` are new ones among those sources."""

    tables: list[tuple[list[Target], list[Source]]]
    neurons: dict[Neuron, Row]
    allows_constant: bool

    def allows(self, link: Link) -> bool:
        target, source = link
        if isinstance(target, Head) and target.basis == "one" and not (isinstance(source, tuple) and source):
            return source == BIAS and self.allows_constant
        return not (isinstance(target, Neuron) and isinstance(source, Neuron) and source.layer >= target.layer)


def _heads(basis: Basis, delays: Iterable[int], power: int = 0) -> list[Target]:
    return [Head(basis, delay, imaginary, power) for delay in delays for imaginary in (False, True)]


def _envelopes(delays: Iterable[int], order: int) -> list[Feature]:
    return [(Factor("env", delay, power),) for delay in delays for power in range(1, order + 1)]


@dataclass(frozen=True, eq=False)
class Candidates:
    """Every term vanishes with the input, through its basis function or, for even orders, through its feature.

    An amplifier answers alike at every phase of its input; only a modulator or a receiver does not. So terms
    that depend on that phase are offered only for a `modulator` at fault. Among them is the one exception, a
    constant against leakage, offered only where that is plain to see.
    """

    objective: Objective
    dictionary: Dictionary
    activation: Activation
    modulator: bool

    @cached_property
    def _regression(self) -> Regression:
        rows = np.flatnonzero(self.objective.usable)
        rows = rows[np.argsort(-np.abs(self.objective.signal[rows]), kind="stable")[:_DICTIONARY_SAMPLES]]
        return Regression(self.dictionary, self.objective.signal, self.objective.target, np.sort(rows))

    @property
    def _slow(self) -> list[Feature]:
        return [(factor,) for factor in self.objective.slow]

    def nominees(self, at: Evaluation) -> list[Feature]:
        """The features of the whole dictionary that would help most as a gain on x(n)."""
        error, regression = self.objective.from_bins(at.residuals).conj(), self._regression
        gradients = [(error * at.influence(head)).real[regression.rows] for head in _heads("tap", [0])]
        scores = sum(regression.correlate(gradient) ** 2 for gradient in gradients)
        return [self.dictionary.feature(int(i)) for i in np.argsort(-np.asarray(scores))[:_NOMINEES]]

    def offer(self, at: Evaluation, error: Complex, nominees: Sequence[Feature], rng: np.random.Generator) -> Offer:
        """`error` is the conjugate of the weighed error that is left."""
        network = at.network
        delays = self._delays(at, error)
        near = [delay for delay in _NEAR if delay in delays]
        tables: list[tuple[list[Target], list[Source]]] = []
        leaks = self.modulator and self._leaks(at, error)
        mirrored, constant = (near, [0]) if self.modulator else ([], [])
        tables.append(([*_heads("tap", delays), *_heads("image", mirrored), *_heads("one", constant)], [BIAS]))
        if network.tabulated:
            used = [head for head in network.heads if head.basis == "tap"]
            tables.append(([*dict.fromkeys([*_heads("tap", near), *used])], [*_envelopes(near, _TABLE_ORDER)]))
            tables += [(_heads("tap", [delay]), [*_envelopes([delay], _TABLE_ORDER)]) for delay in delays]
            return Offer(tables, {}, leaks)

        far = [int(delay) for delay in rng.choice(delays, _FAR_DELAYS)]
        features = [
            *network.features,
            *nominees,
            *self._slow,
            *((*slow, *level) for slow in self._slow for level in _envelopes([0], 2)),
            *_envelopes(near, _ORDER),
            *_envelopes(delays, 1),
            *_envelopes(far, 2),
            *_envelopes([0], _TABLE_ORDER),
            *((Factor(kind, delay),) for delay in (*near, *far) if delay for kind in ("re", "im")),
            *((Factor(kind, delay),) for delay in mirrored for kind in ("i", "q")),
        ]
        features = list(dict.fromkeys(features))
        new = self._neurons(at, features, rng)
        varying = dict.fromkeys([*_heads("tap", [0]), *(t for t, source in network.weights if source != BIAS)])
        tables.append(([*varying], [BIAS, *features, *network.neurons, *new]))
        tables.append(([head for power in range(1, _ORDER + 1) for head in _heads("tap", delays, power)], [BIAS]))
        tables.append((_heads("tap", delays), [*_envelopes([0], 2)]))
        tables.append(
            ([*_heads("tap", near), *_heads("image", mirrored[2:5])], [*_envelopes(near, 2), *network.neurons])
        )
        if self.modulator:
            tables.append((_heads("one", [0]), [*dict.fromkeys([*features, *_envelopes(delays, 2)])]))
        return Offer(tables, new, leaks)

    def _delays(self, at: Evaluation, error: Complex) -> list[int]:
        window = self.dictionary.delays
        correlation = fft.ifft(
            fft.fft(error.conj() * self.objective.direct.conj()) * fft.fft(self.objective.signal).conj()
        )
        echoes = np.array(window)[np.argsort(-np.abs(correlation[np.array(window)]), kind="stable")[:_ECHOES]]
        used = (head.delay for head in at.network.heads)
        return sorted({*range(window.start, min(window.stop, _REACH + 1)), *echoes.tolist(), *used})

    def _leaks(self, at: Evaluation, error: Complex) -> bool:
        gains = [at.influence(head) for head in _heads("one", [0])]
        gradients = np.array([(error * gain).real.sum() / np.linalg.norm(gain) for gain in gains])
        offset = sum(gradients**2 / [np.linalg.norm(gain) ** 2 for gain in gains])
        power = np.mean(np.abs(self.objective.signal) ** 2)
        return bool(gradients @ gradients > _LEAK_SHARE * at.loss and offset > _LEAK_FLOOR * power)

    def _neurons(self, at: Evaluation, features: list[Feature], rng: np.random.Generator) -> dict[Neuron, Row]:
        """Random neurons on a few sources, each with its bend inside the range of its drive."""
        network = at.network
        lower = [neuron for neuron in network.neurons if neuron.layer < _LAYERS]
        familiar: list[Source] = [*network.features, *_envelopes(range(min(3, self.dictionary.delays.stop)), 1), *lower]
        first = max((neuron.index for neuron in network.neurons), default=-1) + 1
        found: dict[Neuron, Row] = {}
        for index in range(first, first + _NEW_NEURONS):
            pools = [familiar if rng.random() < _FAMILIAR_SHARE else features for _ in range(rng.integers(1, 4))]
            sources = [pool[rng.integers(len(pool))] for pool in pools]
            row: Row = {source: rng.normal() / (float(at.values(source)[::_STRIDE].std()) + 1e-4) for source in sources}
            drive = at.drive(row)[::_STRIDE]
            # A tanh is linear and a ReLU useless unless the bend lies among the samples; most go near the peaks.
            gain = (1 if self.activation == "relu" else 0.6) / (float(drive.std()) + 1e-4)
            bend = float(np.quantile(drive, 1 - 0.85 * rng.random() ** 2))
            layer = 1 + max((source.layer for source in row if isinstance(source, Neuron)), default=0)
            neuron = Neuron(layer if rng.random() < 0.6 else _LAYERS, index, self.activation)
            found[neuron] = {source: weight * gain for source, weight in row.items()} | {BIAS: -gain * bend}
            at.add_neuron(neuron, found[neuron])
        return found
