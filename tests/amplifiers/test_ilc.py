import numpy as np

from dpdgen.amplifiers.ilc import learn_input
from dpdgen.signals.metrics import nmse_db
from dpdgen.signals.waveforms import qam

WANTED = 0.7 * qam(2048).samples


def test_it_finds_the_closed_form_inverse():
    pa_in, _ = learn_input(lambda u: 3j * u / np.sqrt(1 + abs(u) ** 2), WANTED, 3j, limit=1, passes=60)
    assert nmse_db(pa_in, WANTED / np.sqrt(1 - abs(WANTED) ** 2)) < -100


def test_no_trial_passes_the_limit():
    peaks = []
    learn_input(lambda u: peaks.append(abs(u).max()) or 0.1 * u, WANTED, 1, limit=0.8)
    assert 0.8 - 1e-12 < max(peaks) < 0.8 + 1e-12


def test_passes_that_make_things_worse_are_rolled_back():
    played = []
    pa_in, _ = learn_input(lambda u: played.append(u) or -u, WANTED, 1, limit=9)
    assert np.array_equal(pa_in, WANTED) and len(played) == 4
