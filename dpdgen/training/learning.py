"""The three ways to learn, each as the tasks that a network is fitted to."""

from dataclasses import dataclass

import numpy as np

from dpdgen.arrays import Complex, Real
from dpdgen.captures.capture import Split
from dpdgen.models.network import Network
from dpdgen.progress import step
from dpdgen.signals.amplifier import Amplifier
from dpdgen.signals.channel import Channel
from dpdgen.signals.metrics import least_squares_gain
from dpdgen.training.derivatives import Evaluation, output_of
from dpdgen.training.excerpts import loudest_part, rich_in_peaks
from dpdgen.training.ilc import learn_input, limited
from dpdgen.training.levenberg import levenberg_marquardt
from dpdgen.training.options import DEFAULT_FLOPS
from dpdgen.training.setting import Setting
from dpdgen.training.task import FRAME, Task, joined, make_task, wideband_probe

BACKOFFS = {0.5: 0.05, 0.1: 0.01}  # amplitude, and the weight of the relative error there
_BACKOFF_SAMPLES = 2048
_NEW_SAMPLES_PER_FLOP, _MOST_NEW_SAMPLES, _NEW_WEIGHT = 24, 24576, 0.6
_FAR_WEIGHT = 0.5
_FLAT_WEIGHT = 1e-5
_MEASURED_SAMPLES = 8192
_TUNING_PASSES = 4
_WEAKEST_RESPONSE = 0.1  # of a saturated amplifier, so that dividing by it stays tame


class Indirect:
    """The paper's way: fit the post-inverse, and put a copy in front of the amplifier."""

    def __init__(self, setting: Setting) -> None:
        self.train, self.validation = map(setting.post_inverse, (setting.train, setting.validation))

    def tuned(self, network: Network) -> Network:
        return network


def band_weights(channel: Channel, adjacent: float) -> Real:
    """The weight of the error's power in each bin of a frame."""
    offset = np.abs(np.fft.fftfreq(FRAME, 1 / channel.sample_rate_hz) - channel.centre_hz)
    edge, bin_hz = channel.bandwidth_hz / 2, channel.sample_rate_hz / FRAME
    return np.select([offset < edge, offset < edge + channel.carrier_hz + bin_hz], [1.0, adjacent], _FAR_WEIGHT)


def local_response(pa_in: Complex, pa_out: Complex) -> tuple[Complex, Complex]:
    """How the output answers a small change d of the input: direct * d + mirror * conj(d), without memory."""
    amplitude, orders = np.abs(pa_in), np.arange(5)
    powers = (amplitude[:, None] / amplitude.max()) ** orders
    coefficients = np.linalg.lstsq(powers * pa_in[:, None], pa_out)[0]
    gain = powers @ coefficients
    relative = powers @ (coefficients * orders) / gain  # the gain's slope, on logarithmic axes
    half_slope = gain * (np.maximum(relative.real, _WEAKEST_RESPONSE - 1) + 1j * relative.imag) / 2
    return gain + half_slope, half_slope * np.exp(2j * np.angle(pa_in))


def corrected(pa_in: Complex, error: Complex, response: tuple[Complex, Complex]) -> Complex:
    """The input that would add `error` to the output, by the local response."""
    direct, mirror = response
    return np.asarray(pa_in + (direct.conj() * error - mirror * error.conj()) / (abs(direct) ** 2 - abs(mirror) ** 2))


@dataclass(frozen=True, eq=False)
class _Stretch:
    """A part of the wanted signal, and the weight of its relative error."""

    split: Split
    span: slice
    weight: float


def _parts(setting: Setting, whole: Split, share: float, rng: np.random.Generator) -> list[tuple[Split, float, float]]:
    """Signals with their levels and weights: a split, new peaks, and backed-off copies to keep quiet signals clean."""
    options = setting.options
    count = min(_NEW_SAMPLES_PER_FLOP * (options.max_flops or options.max_ops or DEFAULT_FLOPS), _MOST_NEW_SAMPLES)
    samples = max(round(share * count), 4 * setting.window.memory, 4 * FRAME)
    peaks = rich_in_peaks(setting.traffic[0], samples, setting.reach / setting.scale, rng)
    parts = [(whole, 1.0, 1.0), (peaks, 1.0, _NEW_WEIGHT * count / _MOST_NEW_SAMPLES)]
    loud = loudest_part(whole, _BACKOFF_SAMPLES)
    return parts + [(loud, level, weight) for level, weight in BACKOFFS.items()]


class ThroughAmplifier:
    """Iterative learning control finds the ideal input, and the network is fitted to that.

    Direct learning also weighs the error as the amplifier's output shows it, favours the adjacent channels,
    and ends with Gauss-Newton steps on the error of the whole cascade.
    `measured_weight` adds the capture's own pairs, which hold the fit to the real amplifier where a model errs.
    """

    def __init__(self, setting: Setting, amplifier: Amplifier, measured_weight: float) -> None:
        self.setting, self.amplifier = setting, amplifier
        self.direct = setting.options.method == "direct"
        self.stretches: list[list[_Stretch]] = []
        signals: list[Complex] = []
        rng = np.random.default_rng([setting.options.seed, 2])
        for whole, share in zip(setting.traffic, (1, 1 / 3), strict=True):
            self.stretches.append([])
            for split, level, weight in _parts(setting, whole, share, rng):
                start = sum(map(len, signals))
                self.stretches[-1].append(_Stretch(split, slice(start, start + len(split)), weight))
                signals.append(split.pa_in * level)
        self.wanted = np.concatenate(signals)
        start_gain = least_squares_gain(setting.train.pa_out, setting.train.pa_in)
        limit = setting.drive / setting.scale
        ideal, output = learn_input(self._through, self.wanted, 1, limit, start=self.wanted * start_gain)
        self.response = local_response(ideal, output)

        quiet = self.stretches[0][-1].span
        flat = wideband_probe(self.wanted, least_squares_gain(self.wanted[quiet], ideal[quiet]))
        self.anchors = [[flat.scaled(_FLAT_WEIGHT)], []]
        for anchors, split in zip(self.anchors, (setting.train, setting.validation), strict=True):
            if measured_weight:
                anchors.append(setting.post_inverse(loudest_part(split, _MEASURED_SAMPLES)).scaled(measured_weight))
        self.train, self.validation = self._tasks(ideal)

    def _through(self, pa_in: Complex) -> Complex:
        setting = self.setting
        return self.amplifier(limited(pa_in * setting.scale, setting.drive)) / (setting.gain * setting.scale)

    def _tasks(self, ideal: Complex) -> list[Task]:
        setting = self.setting
        spectrum = band_weights(setting.capture.channel, setting.options.adjacent_weight) if self.direct else None

        def task(stretch: _Stretch) -> Task:
            span = stretch.span
            response = (self.response[0][span], self.response[1][span]) if self.direct else None
            usable = setting.usable(stretch.split)
            return make_task(self.wanted[span], ideal[span], usable, response, spectrum).scaled(stretch.weight)

        return [joined([*map(task, own), *anchors]) for own, anchors in zip(self.stretches, self.anchors, strict=True)]

    def _linearised(self, network: Network) -> list[Task]:
        """Tasks whose residuals, for this network, are the cascade's own error."""
        pa_in = output_of(network, self.wanted)
        return self._tasks(corrected(pa_in, self.wanted - self._through(pa_in), self.response))

    def tuned(self, network: Network) -> Network:
        """Stops as soon as the cascade's error on the validation split does not fall."""
        best = (np.inf, network)
        with step("Tuning through the amplifier"):
            for _ in range(_TUNING_PASSES + 1 if self.direct else 0):
                train, validation = self._linearised(network)
                if (loss := Evaluation(network, validation).loss) >= best[0]:
                    break
                best, network = (loss, network), levenberg_marquardt(network, train, 3).network
        return best[1]


Lesson = Indirect | ThroughAmplifier
