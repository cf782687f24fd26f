"""Models of the amplifier itself, fitted to the capture.

A capture shows only how the amplifier answers inside the input's band, yet a predistorter drives it outside too.
What happens there follows from the amplifier's structure, which is unknown. So several families are fitted. Each
counts by its evidence, and by how sure it is on a predistorted signal. Draws from them stay as the model's rivals.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import fft, special

from dpdgen.amplifiers.evidence import Posterior, posterior
from dpdgen.amplifiers.ilc import learn_input
from dpdgen.amplifiers.misfit import Misfit, misfit_of, with_filtered
from dpdgen.amplifiers.regressors import Regressors
from dpdgen.amplifiers.scaled_capture import ScaledCapture
from dpdgen.amplifiers.seen import Seen
from dpdgen.amplifiers.terms import Part, first_guess, static_output
from dpdgen.arrays import Complex, Real, limited
from dpdgen.captures.capture import Capture
from dpdgen.features.feature import Factor
from dpdgen.features.history import Slow, slow_values
from dpdgen.fitting.excerpts import loudest_part, loudest_stretch
from dpdgen.progress import step
from dpdgen.signals.channel import Channel


class Family(NamedTuple):
    """`growth` is how far its terms may outgrow their priors, in nepers of variance."""

    parts: tuple[Part, ...]
    growth: float


_FAMILIES = (
    Family(("cosine", "filters"), 0),  # a smooth transistor between two filters, in which no term grows large
    Family(("cosine", "filters"), 3),
    Family(("cosine",), 3),
    Family(("polynomial", "filters"), 3),
    Family(("polynomial",), 8),  # a generalised memory polynomial, whose terms may be large and cancel
)
_FIRST_FAMILY = _FAMILIES[1]  # it comes near the best on every amplifier tried
_LEAST_SHARE = 0.01  # a family with less is left out, which halves the model's time where its curves go with it
# Each pair holds where the error is white noise, and is added to where none of it is.
_DISTRUST = 3.0, 300.0  # samples that count as one
_NATS = 10.0, 1000.0  # of evidence for a factor e in a family's share; at face value one family would always take all
_SLICES = 18  # a third of them is held out, from all over each recording
_RIVALS = 8  # their median is steady to about a dB
_PROBE_SAMPLES, _PROBE_PASSES = 8192, 3  # a rough predistortion of a few hundred peaks


@dataclass(frozen=True, eq=False)
class ForwardModel:
    """An `Amplifier`. It takes its input for a loop, saturates at `drive`, and knows nothing beyond.

    `weights` has a row for the model, and then one for each of its rivals.
    """

    regressors: Regressors
    weights: Complex
    drive: float
    gain: complex
    misfit: Misfit

    @property
    def slow_envelopes(self) -> list[Factor]:
        return list(self.regressors.slow_means)

    def __call__(self, pa_in: Complex) -> Complex:
        return self._outputs(pa_in, 0)

    def rivals(self, pa_in: Complex) -> Complex:
        """[rivals, samples]: the outputs of other amplifiers that would have given much the same capture."""
        return self._outputs(pa_in, slice(1, None))

    def _outputs(self, pa_in: Complex, rows: int | slice) -> Complex:
        drive = limited(pa_in / self.drive, 1.0)
        output = self.regressors.summed(self.weights[rows], drive, slow_values(drive, self.slow_envelopes))
        return np.asarray(output * np.complex128(self.gain * self.drive))


def _distrust(misfit_share: float) -> float:
    return _DISTRUST[0] + _DISTRUST[1] * misfit_share


def _regressors(scaled: ScaledCapture, seen: Seen) -> Regressors:
    means = {factor: values[seen.usable].mean(keepdims=True) for factor, values in seen.slow.items()}
    guess = first_guess(seen.split.pa_in[seen.usable], seen.split.pa_out[seen.usable])
    return Regressors(guess, scaled.window.delays, scaled.corrects_modulator, means)


def _first_fit(regressors: Regressors, seen: Seen, channel: Channel) -> tuple[Posterior, Seen, Misfit]:
    """It shows any echoes, each later recording's receiver, and on the samples that it leaves out, the misfit."""
    is_held_out, (parts, growth) = np.arange(len(seen.split)) * _SLICES // len(seen.split) % 3 == 1, _FIRST_FAMILY
    given = seen.equations(regressors, (*parts, "echoes"), seen.usable & ~is_held_out)
    without = posterior(given, parts, growth, _distrust(0), draws=0)
    with_echoes = posterior(given, (*parts, "echoes"), growth, _distrust(0), draws=0, near=without)
    fit = with_echoes if with_echoes.evidence > without.evidence else without
    seen = seen.on_one_receiver(fit.weights[len(regressors.listed) :])
    left = seen.split.pa_out - regressors.summed(fit.weights, seen.split.pa_in, seen.slow)
    return fit, seen, misfit_of(left, seen.split, seen.usable & is_held_out, channel)


def _doubts(scaled: ScaledCapture, seen: Seen, regressors: Regressors, fits: list[Posterior]) -> Real:
    """Each family's variance on a signal that is predistorted for the first."""
    wanted = loudest_part(seen.split, _PROBE_SAMPLES).pa_in
    gain = scaled.gain * scaled.reach / (seen.gain * scaled.drive)
    usual: Slow = {factor: mean.repeat(len(wanted)) for factor, mean in regressors.slow_means.items()}
    probe, _ = learn_input(partial(regressors.summed, fits[0].weights, slow=usual), wanted, gain, 1, _PROBE_PASSES)
    scatter = regressors.summed(np.vstack([fit.draws - fit.weights for fit in fits]), probe, usual)
    return np.asarray(scatter.reshape(len(fits), -1).var(axis=1))


def _mixed(fits: list[Posterior], shares: Real, scatter: float) -> Complex:
    """The model's weights and its rivals'. Each family has its share of the one, and of the others' number."""
    shares = shares * (shares > _LEAST_SHARE)
    shares /= shares.sum()
    drawn = (fits[index] for index in np.searchsorted(shares.cumsum(), (np.arange(_RIVALS) + 0.5) / _RIVALS).tolist())
    rivals = [fit.weights + scatter * (fit.draws[rival] - fit.weights) for rival, fit in enumerate(drawn)]
    return np.array([shares @ [fit.weights for fit in fits], *rivals])


def _plain_input(capture: Capture) -> Complex:
    """The loudest part of the first input, without the skirts that a predistorter may have given it."""
    part = loudest_part(loudest_stretch(capture.first or capture.train), _PROBE_SAMPLES).pa_in
    (low, high), frequency = capture.channel.edges_hz, fft.fftfreq(len(part), 1 / capture.channel.sample_rate_hz)
    return np.asarray(fft.ifft(fft.fft(part) * ((frequency >= low) & (frequency <= high))))


def fit_forward_model(scaled: ScaledCapture, seen: Seen) -> ForwardModel:
    with step("Modelling the amplifier"):
        regressors = _regressors(scaled, seen)
        first, seen, misfit = _first_fit(regressors, seen, scaled.capture.channel)
        echoes = [part for part in first.parts if part == "echoes"]
        given = seen.equations(regressors, {*echoes, *(part for own in _FAMILIES for part in own.parts)}, seen.usable)
        fits = []
        for parts, growth in _FAMILIES:
            near = first if "filters" in parts else None  # without the filters, other terms must take their place
            fits.append(posterior(given, (*parts, *echoes), growth, _distrust(misfit.share), _RIVALS, near))
        evidence = np.array([fit.evidence for fit in fits]) / (_NATS[0] + _NATS[1] * misfit.share)
        shares = special.softmax(evidence - np.log(_doubts(scaled, seen, regressors, fits)))
    # The rivals scatter only as they would on noise, since a prediction counts the misfit apart.
    scatter = np.sqrt(_distrust(0) / _distrust(misfit.share))
    model = ForwardModel(regressors, _mixed(fits, shares, scatter), scaled.drive, seen.gain, misfit)
    plain = _plain_input(scaled.capture)
    static = static_output(regressors.guess, limited(plain / scaled.drive, 1.0)) * (seen.gain * scaled.drive)
    return replace(model, misfit=with_filtered(misfit, model(plain), static, scaled.capture.channel))
