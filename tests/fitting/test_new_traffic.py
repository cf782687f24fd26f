import numpy as np
import pytest
from fleet import radio

from dpdgen.captures.capture import Split
from dpdgen.fitting.excerpts import more_like


def test_more_traffic_is_new_but_has_the_spectrum_and_the_amplitudes_of_the_old():
    x = radio.traffic(0, 16384)
    shares = [0.1, 0.5, 0.99]
    new = more_like(Split(x, x), 16384, np.random.default_rng(0))
    assert np.quantile(abs(new.pa_in), shares) == pytest.approx(np.quantile(abs(x), shares), rel=0.06)
    assert abs(new.pa_in).max() <= 1 + 1e-9
    assert radio.aclr_db(new.longest_stretch().pa_in) < -70
    assert abs(np.vdot(x, new.pa_in)) < 0.1 * np.vdot(x, x).real
