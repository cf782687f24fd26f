import numpy as np
import pytest
from fleet import radio
from scipy.optimize import minimize

from dpdgen.arrays import limited
from dpdgen.training.response import within_limit


@pytest.mark.parametrize("seed", range(2))
def test_a_cut_peak_is_shaped_as_a_general_solver_shapes_it(seed):
    wanted, frequency = 1.12 * radio.traffic(seed, 64), np.abs(np.fft.fftfreq(64))
    bins = np.select([frequency < 0.1, frequency < 0.3], [1.0, 8.0], 0.5)
    direct, mirror = np.full(64, 0.7 + 0.1j), -0.2 * np.sign(wanted) ** 2

    def loss(pa_in):
        change = pa_in - wanted
        return bins @ np.abs(np.fft.fft(direct * change + mirror * change.conj())) ** 2

    inside = {"type": "ineq", "fun": lambda parts: 1 - np.abs(parts.view(complex)) ** 2}
    best = minimize(lambda parts: loss(parts.view(complex)), limited(wanted, 1).view(float), constraints=inside)
    shaped = within_limit(wanted, 1, (direct, mirror), bins)
    assert np.abs(shaped).max() <= 1 + 1e-9
    assert loss(shaped) == pytest.approx(best.fun, rel=0.05)
    assert loss(shaped) < 0.7 * loss(limited(wanted, 1))
