import hashlib
from dataclasses import replace

import numpy as np
import pytest
from impaired_captures import RATE, Faults, recorded, slotted, traffic

from dpdgen.captures.loading import load_capture
from dpdgen.errors import InputError
from dpdgen.signals.simulated import SIMULATED_AMPLIFIERS, looped

MILD = SIMULATED_AMPLIFIERS["mild"]


def captured(x):
    return load_capture(pa_in=x, pa_out=looped(MILD, x), sample_rate=RATE, align=False)


@pytest.mark.parametrize("place", [3000, 3990, 4010, 6000, 7995, 8005, 11_000])
def test_training_gets_the_highest_peak_well_inside_one_long_stretch(place):
    x = traffic(12_000)
    train = captured(np.roll(x, place - np.abs(x).argmax())).train
    assert np.abs(train.pa_in[train.usable(200, 20)]).max() == pytest.approx(1)
    assert not train.seams


def test_a_peak_at_the_captures_edge_goes_to_training_with_the_highest_that_it_can_use():
    x = traffic(12_000)
    x = np.roll(x, 30 - np.abs(x).argmax())
    train = captured(x).train
    assert np.abs(train.pa_in).max() == pytest.approx(1)
    assert np.abs(train.pa_in[train.usable(200, 20)]).max() >= np.abs(x[256:-64]).max()


@pytest.mark.parametrize(
    "levels", [(1, 0, 0) * 12, (0, 0, 0, 1) * 3, (1, 0, 0), (0,) * 13 + (1,) + (0,) * 4, (0.3, 0, 0, 0, 1, 0, 0.3, 0)]
)
def test_every_split_gets_signal(levels):
    x = slotted(traffic(36_000), levels)
    capture = load_capture(pa_in=x, pa_out=recorded(looped(MILD, x), Faults(delay=9.4)), sample_rate=RATE)
    assert capture.warnings == ()
    for split in (capture.train, capture.validation, capture.test):
        assert np.count_nonzero(np.abs(split.pa_in[split.usable(200, 20)]) > 0.01) > 0.1 * np.count_nonzero(x)
        assert np.abs(split.longest_stretch().pa_in).max() > 0.1


def test_a_burst_too_short_to_split_is_refused():
    with pytest.raises(InputError, match="longer burst"):
        captured(slotted(traffic(20_000), np.arange(100) == 40))


def test_first_is_the_first_capture_listed_and_the_digest_is_of_the_samples_as_read():
    inputs = [0.5 * traffic(4000), traffic(4000, seed=1)]
    outputs = [recorded(looped(MILD, x), Faults(delay=5.5, repeats=1.2)) for x in inputs]
    capture = load_capture(pa_in=inputs, pa_out=outputs, sample_rate=RATE)
    assert np.array_equal(capture.first.pa_in, inputs[0])
    read = b"".join(z.tobytes() for pair in zip(inputs, outputs, strict=True) for z in pair)
    assert capture.recordings_digest == hashlib.sha256(read).hexdigest()
    assert replace(capture, read_digest="").recordings_digest == capture.digest
