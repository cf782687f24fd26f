from dataclasses import replace

import numpy as np
import pytest
from impaired_captures import RATE, Faults, recorded, traffic

from dpdgen.api.inspect import inspect
from dpdgen.captures.capture import Capture, Split
from dpdgen.captures.loading import load_capture
from dpdgen.captures.reading import read_waveform
from dpdgen.errors import InputError
from dpdgen.signals.metrics import least_squares_gain, nmse_db
from dpdgen.signals.simulated import SimulatedAmplifier

X = traffic(12_000)
AMPLIFIER = SimulatedAmplifier(2j, saturation=0.8, knee=1.5, phase_shift=0.5)
LEAKY = replace(AMPLIFIER, image=0.015j, leakage=0.004)
FAULTY = Faults(delay=21.6, snr_db=60, dc=0.05j, image=0.02 - 0.015j)
TURN_HZ = RATE / len(X)


def seen(faults, amplifier=AMPLIFIER, x=X, **options):
    rates = {"sample_rate": RATE, "out_sample_rate": RATE * faults.rate_ratio}
    return inspect(pa_in=x, pa_out=recorded(amplifier(x), faults), **rates, **options)


def error_db(split, amplifier=AMPLIFIER):
    true, found = amplifier(split.pa_in)[50:-50], split.pa_out[50:-50]
    return nmse_db(found, true * least_squares_gain(true, found))


@pytest.mark.parametrize(
    "faults",
    [
        FAULTY,
        replace(FAULTY, dc=3),
        replace(FAULTY, offset_hz=0.3 * TURN_HZ),
        replace(FAULTY, offset_hz=-7.4 * TURN_HZ, swapped=True),
        replace(FAULTY, offset_hz=RATE / 4),
        replace(FAULTY, offset_hz=RATE / 9, rate_ratio=1.5),
    ],
)
def test_the_receivers_dc_and_image_are_measured_and_taken_out(faults):
    inspection = seen(faults)
    summary = inspection.summary()
    assert error_db(inspection.accepted().first) < -54
    assert summary["dc_offset_dbc"] == pytest.approx(20 * np.log10(abs(faults.dc)), abs=0.5)
    assert summary["image_db"] == pytest.approx(20 * np.log10(0.025), abs=1)
    assert summary["shows_modulator"] == (abs(faults.offset_hz) > TURN_HZ)
    assert all(word in " ".join(summary["corrections"]) for word in ("DC offset of", "I/Q image of"))


@pytest.mark.parametrize("offset_hz", [0, 20 * TURN_HZ])
def test_iq_skew_is_taken_out(offset_hz):
    assert error_db(seen(Faults(snr_db=60, skew=0.2, offset_hz=offset_hz)).capture.first) < -54


def test_nothing_is_taken_from_a_clean_capture_or_from_a_signal_that_is_its_own_image():
    for x in (X, X.real * 1j / np.abs(X.real).max()):
        inspection = seen(Faults(delay=3.3, snr_db=35), x=x)
        assert (inspection.summary()["dc_offset_dbc"], inspection.summary()["image_db"]) == (None, None)
        assert inspection.capture.for_training(True) is inspection.capture


def test_a_frequency_offset_keeps_the_transmitters_faults_and_removes_the_receivers():
    inspection = seen(replace(FAULTY, offset_hz=3.3 * TURN_HZ), LEAKY)
    assert error_db(inspection.capture.for_training(False).first, LEAKY) < -54
    assert inspection.summary()["transmitter_image_db"] == pytest.approx(20 * np.log10(0.015), abs=1)


@pytest.mark.parametrize("align", [True, False])
def test_the_user_says_whose_the_ambiguous_faults_are(align):
    y = recorded(LEAKY(X), Faults(snr_db=60))
    capture = load_capture(pa_in=X, pa_out=y, sample_rate=RATE, align=align)
    assert np.array_equal(capture.first.pa_out, y) != align
    kept, cleaned = capture.for_training(True), capture.for_training(True).for_training(False)
    for name in ("first", "train", "validation", "test"):
        assert error_db(getattr(kept, name), LEAKY) < -57
        assert error_db(getattr(cleaned, name)) < -48 < error_db(getattr(kept, name))
    assert "left in" in " ".join(kept.notes)
    assert "left in" not in " ".join(cleaned.notes)
    assert kept.recordings_digest == cleaned.recordings_digest
    by_hand = Capture(*[Split(X, y)] * 3, capture.channel, capture.gain)
    assert by_hand.for_training(False) is by_hand


def test_each_capture_loses_its_own_faults():
    paths = [FAULTY, Faults(1j, snr_db=60, dc=-0.03)]
    outputs = [recorded(AMPLIFIER(X), path) for path in paths]
    assert error_db(load_capture(pa_in=X, pa_out=outputs, sample_rate=RATE).train) < -54


def test_an_output_whose_q_is_dead_is_refused():
    with pytest.raises(InputError, match="I or Q is missing"):
        load_capture(pa_in=X, pa_out=recorded(AMPLIFIER(X), Faults(image=0.95)), sample_rate=RATE)


@pytest.mark.parametrize("middle", [128, 8192])
def test_offset_binary_counts_lose_their_mid_scale(middle, tmp_path):
    counts = [np.round(z / np.abs(z).max() * 0.9 * middle) for z in (X, AMPLIFIER(X))]
    for name, z in zip(("in.csv", "out.csv"), counts, strict=True):
        np.savetxt(tmp_path / name, np.c_[z.real, z.imag] + middle, "%d", ",")
    assert np.array_equal(read_waveform(tmp_path / "in.csv").samples, counts[0])
    capture = load_capture(pa_in=tmp_path / "in.csv", pa_out=tmp_path / "out.csv", sample_rate=RATE, align=False)
    assert np.array_equal(capture.first.pa_out, counts[1])
    assert sum("mid-scale" in note for note in capture.notes) == 2


def rippled(z):
    return z + 0.1j * np.roll(z, 9) - 0.06 * np.roll(z, -4)


def in_band_db(split):
    band = np.abs(np.fft.fftfreq(len(split))) < 0.08
    true, found = (np.fft.fft(z)[band] for z in (AMPLIFIER(split.pa_in), split.pa_out))
    return nmse_db(found, true * least_squares_gain(true, found))


def test_a_through_recording_takes_the_receivers_response_out_of_the_band_and_leaves_gain_and_noise():
    y = recorded(rippled(AMPLIFIER(X)), replace(FAULTY, repeats=1.1))
    through = recorded(rippled(X), replace(FAULTY, scale=0.01j, delay=80.2, repeats=1.1), seed=1)
    plain, equalised = (load_capture(pa_in=X, pa_out=y, sample_rate=RATE, through=t) for t in (None, through))
    assert in_band_db(equalised.first) < -48 < -25 < in_band_db(plain.first)
    assert abs(equalised.gain / plain.gain - 1) < 0.01
    far = np.abs(np.fft.fftfreq(len(X))) > 0.3
    before, after = (np.std(np.fft.fft(capture.first.pa_out)[far]) for capture in (plain, equalised))
    assert after < 1.2 * before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"through": AMPLIFIER(X)}, "amplifier bypassed"),
        ({"through": traffic(12_000, seed=1)}, "nowhere in through"),
        ({"through": X, "align": False}, "`align=False`"),
    ],
)
def test_a_wrong_through_recording_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        load_capture(pa_in=X, pa_out=AMPLIFIER(X), sample_rate=RATE, **options)
