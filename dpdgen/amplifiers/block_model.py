"""The amplifier as a filter, a saturating gain and another filter.

A capture shows only how the amplifier answers inside the input's band, yet a predistorter drives it outside
too. A free-form model may do anything there. This one cannot: the output filter is revealed by the
distortion that passes through it, and the input filter continues smoothly from the band.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from dpdgen.arrays import Complex, Mask, Real, delayed

_INPUT_TAPS, _OUTPUT_TAPS = range(-4, 13), range(-8, 41)  # only distortion reveals the first, so it is the shorter
_ORDER = 12  # follows a knee a tenth of the range wide
_TURN = 0.8 * np.pi  # short of a half turn, so that the gain need not be flat at the peak
_SUPPLY_SAMPLES = (1.5, 4.0, 12.0, 36.0)  # time constants over which recent power moves the gain
_TAP_SIZE, _TAP_DECAY = 0.05, 4.0  # the prior on a tap: its size near delay 0, and the delay at which that is a quarter
_DISTRUST = 10.0  # what the model misses is no white noise, so a sample counts for less than one
_LEAST_NOISE = 3e-6  # -55 dB; on a cleaner capture the filters would bend outside the band to fit what the model lacks
_STEPS = 12  # it converges in fewer, from a plain wire


def _filtered(signal: Complex, delays: range, taps: Complex) -> Complex:
    """Along the last axis."""
    length = signal.shape[-1]
    kernel = np.zeros(fft.next_fast_len(length + len(delays)), signal.dtype)
    kernel[np.array(delays)] = taps
    return np.asarray(fft.ifft(fft.fft(signal, len(kernel)) * fft.fft(kernel), overwrite_x=True)[..., :length])


def _gain_terms(drive: Complex, peak: float) -> Real:
    """Cosines of the amplitude, which are flat at zero as a small-signal gain is, and recent power."""
    power = np.minimum(np.abs(drive) / peak, 1) ** 2
    recent = []
    for samples in _SUPPLY_SAMPLES:
        weights = np.exp(-np.arange(round(5 * samples)) / samples)
        recent.append(np.convolve(power, weights / weights.sum())[: len(power)])
    shape = np.cos(np.outer(np.arange(_ORDER + 1), _TURN * np.sqrt(power)))
    return np.vstack([shape, recent, power * recent])


@dataclass(frozen=True, eq=False)
class BlockModel:
    """`weights` holds the input filter's taps, the gain's terms and the output filter's taps."""

    weights: Complex
    peak: float

    def _parts(self) -> list[Complex]:
        return np.split(self.weights, [len(_INPUT_TAPS), -len(_OUTPUT_TAPS)])

    def _transistor(self, drive: Complex) -> Complex:
        return np.asarray(drive * (self._parts()[1] @ _gain_terms(drive, self.peak)))

    def __call__(self, pa_in: Complex) -> Complex:
        first, _, last = self._parts()
        return _filtered(self._transistor(_filtered(pa_in, _INPUT_TAPS, first)), _OUTPUT_TAPS, last)

    def jacobian(self, pa_in: Complex) -> Complex:
        """The output's change for each weight's real part, and then for each imaginary part."""
        first, gains, last = self._parts()
        drive = _filtered(pa_in, _INPUT_TAPS, first)
        terms = _gain_terms(drive, self.peak)
        gain = gains @ terms
        half_slope = (gains @ _gain_terms(drive * 1.001, self.peak) - gain) / 0.002
        taps = np.array([delayed(pa_in, delay) for delay in _INPUT_TAPS], np.complex64)
        inner = [
            taps * (gain + half_slope),
            taps.conj() * (half_slope * np.exp(2j * np.angle(drive))),
            terms * drive,
        ]
        direct, mirror, shaped = (_filtered(part.astype(np.complex64), _OUTPUT_TAPS, last) for part in inner)
        outer = np.array([delayed(drive * gain, delay) for delay in _OUTPUT_TAPS], np.complex64)
        return np.vstack([direct + mirror, shaped, outer, 1j * (direct - mirror), 1j * shaped, 1j * outer])


def fit_block_model(pa_in: Complex, pa_out: Complex, usable: Mask, has_memory: bool = True) -> BlockModel:
    """Gauss-Newton from a plain wire, with a prior that prefers short filters. The gain is about 1."""
    delays = np.array([*_INPUT_TAPS, *_OUTPUT_TAPS])
    sizes = np.where(delays == 0, 1e-5, _TAP_SIZE / (1 + np.abs(delays) / _TAP_DECAY) ** 2)
    terms = _ORDER + 1 + 2 * len(_SUPPLY_SAMPLES)
    sizes = np.insert(sizes, len(_INPUT_TAPS), [*(0.6 ** np.arange(_ORDER + 1)), *[0.05] * (terms - _ORDER - 1)])
    if not has_memory:
        is_static = np.insert(np.zeros(len(delays), bool), len(_INPUT_TAPS), np.arange(terms) <= _ORDER)
        sizes = np.where(is_static, sizes, 1e-9)
    wire = np.insert(delays == 0, len(_INPUT_TAPS), np.arange(terms) == 0).astype(complex)
    model = BlockModel(wire, 1.1 * float(np.abs(pa_in).max()))
    error = (model(pa_in) - pa_out) * usable
    for _ in range(_STEPS):
        noise = float(np.vdot(error, error).real) / usable.sum()
        prior = _DISTRUST * max(noise, _LEAST_NOISE) / sizes**2
        jacobian = (model.jacobian(pa_in) * usable).view(np.float32)
        hessian = (jacobian @ jacobian.T).astype(float)
        hessian += np.diag(np.tile(prior, 2) + 1e-6 * hessian.diagonal())
        restraint = prior * (model.weights - wire)
        gradient = jacobian @ error.astype(np.complex64).view(np.float32) + np.concatenate(
            [restraint.real, restraint.imag]
        )
        change = np.array([1, 1j]) @ np.linalg.solve(hessian, gradient).reshape(2, -1)
        for share in (1, 0.3, 0.1):
            trial = BlockModel(model.weights - share * change, model.peak)
            trial_error = (trial(pa_in) - pa_out) * usable
            if np.linalg.norm(trial_error) < np.linalg.norm(error):
                model, error = trial, trial_error
                break
        else:
            break
    return model
