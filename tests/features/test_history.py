import numpy as np
import pytest
from fleet import radio

from dpdgen.captures.capture import Split
from dpdgen.captures.splitting import joined, three_splits
from dpdgen.features.feature import Factor, FeatureSource
from dpdgen.features.history import replayed, slow_in
from dpdgen.fitting.excerpts import excerpt

FACTORS = [Factor("slow", 0, 2, 8, 8), Factor("slow", 0, 1, 3, 9), Factor("slow", 0, 2, 0, 0)]


def cut_up(seed):
    """Two recordings whose outputs number their samples, through every step that cuts or joins."""
    wholes = [Split(radio.bursts(seed + k, slot=4096), k * 1e6 + np.arange(49152) + 0j) for k in range(2)]
    return wholes, excerpt(joined([three_splits(whole)[0][1] for whole in wholes]), 8192, 1024).part(300, 7000)


@pytest.mark.parametrize("seed", range(3))
def test_an_excerpt_has_the_slow_envelopes_of_its_recordings_played_over_and_over(seed):
    wholes, split = cut_up(seed)
    recording, time = np.divmod(split.pa_out.real.astype(int), 10**6)
    assert len(split.recordings) == 2
    for factor, values in slow_in(split, FACTORS, lambda whole: whole.pa_in).items():
        looped = np.array([FeatureSource(np.tile(w.pa_in, 3)).factor(factor)[-len(w) :] for w in wholes])
        assert values == pytest.approx(looped[recording, time], abs=0.03 * looped.max())
        assert np.abs(values - looped[recording, time]).mean() < 0.01 * looped.max()


def test_a_replay_gives_each_sample_the_output_that_it_has_in_its_recording():
    output, covered = replayed(cut_up(0)[1], lambda whole: np.cumsum(np.ones(len(whole))) - 1, FACTORS)
    assert len(covered) > 1000
    assert np.array_equal(output, covered.pa_out.real)
