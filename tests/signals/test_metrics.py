import numpy as np
import pytest
from scipy import signal as scipy_signal

from dpdgen.errors import InputError
from dpdgen.signals.channel import Channel
from dpdgen.signals.demodulation import qam_evm_db
from dpdgen.signals.metrics import aclr, inband_evm_db, loop_aclr, nmse_db, papr_db, power, resolved_aclr, spectrum
from dpdgen.signals.simulated import SIMULATED_AMPLIFIERS, noise
from dpdgen.signals.waveforms import ofdm, qam


def tones(levels, samples=20_000, rate=1000.0):
    time = np.arange(samples) / rate
    return sum(size * np.exp(2j * np.pi * frequency * time) for frequency, size in levels.items())


def test_nmse_power_and_papr_match_closed_forms():
    two_tones = tones({10: 1, 20: 1})
    assert power(two_tones) == pytest.approx(2)
    assert papr_db(two_tones) == pytest.approx(10 * np.log10(2))
    assert nmse_db(1.01 * two_tones, two_tones) == pytest.approx(-40)


def test_the_spectrum_integrates_to_the_power():
    assert spectrum(tones({-130.3: 3}), 1000).band_power(-140, -120) == pytest.approx(9, rel=1e-6)


def test_aclr_refers_each_side_to_the_strongest_carrier():
    channel = Channel(1000, 200, carriers=2, centre_hz=100)
    result = aclr(tones({50.1: 0.5, 150.7: 1, -50.3: 1e-4, 260.9: 1e-2, 340: 1}), channel)
    assert result == pytest.approx((-80, -40, -40), abs=0.05)


def test_aclr_agrees_with_a_plain_hann_welch_estimate_as_opendpd_makes_it():
    wave = ofdm()
    output = SIMULATED_AMPLIFIERS["wideband"](wave.samples)
    frequency, density = scipy_signal.welch(output, 1.28e9, nperseg=4096, return_onesided=False, detrend=False)
    lower, *carriers, upper = (
        density[(frequency >= edge) & (frequency < edge + 40e6)].sum() for edge in np.arange(-120e6, 120e6, 40e6)
    )
    expected = 10 * np.log10(np.array([lower, upper]) / max(carriers))
    assert aclr(output, wave.channel)[:2] == pytest.approx(expected, abs=0.3)


@pytest.mark.parametrize("make", [qam, ofdm])
def test_a_clean_record_that_does_not_loop_leaks_less_than_80_db(make):
    wave = make()
    assert aclr(wave.samples[123:7000], wave.channel).worst_db < -80


def carrier_with_known_leakage(samples, fill, leakage_db, seed):
    """A flat carrier in a channel 0.2 wide, over a flat pedestal, cut from a longer record so that it is no loop."""
    rng, frequency = np.random.default_rng(seed), np.fft.fftfreq(1 << 18)
    density = (abs(frequency) < 0.1 * fill) / fill + 10 ** (leakage_db / 10)
    return np.fft.ifft(np.sqrt(density) * np.exp(2j * np.pi * rng.random(len(density))))[:samples]


@pytest.mark.parametrize("seed", range(12))
def test_a_figure_is_the_signals_and_never_the_windows(seed):
    rng = np.random.default_rng(seed)
    samples, fill, leakage_db = int(2 ** rng.uniform(10, 16)), rng.choice([0.95, 0.99, 0.998]), rng.uniform(-75, -35)
    signal = carrier_with_known_leakage(samples, fill, leakage_db, seed)
    found = resolved_aclr(signal, Channel(1, 0.2))
    if samples * 0.1 * (1 - fill) > 5:  # the guard band holds the window's main lobe
        assert found
    if found:
        assert found.worst_db == pytest.approx(leakage_db, abs=0.45 + 40 / samples**0.5)


def test_a_record_too_short_for_its_guard_band_has_no_figure():
    signal, channel = carrier_with_known_leakage(8000, 0.99, -63, seed=0), Channel(1, 0.2)
    assert aclr(signal, channel).worst_db == pytest.approx(-63, abs=0.7)
    with pytest.raises(InputError, match="too few to tell"):
        aclr(signal[:2000], channel)


@pytest.mark.parametrize("channel", [Channel(1000, 400), Channel(1000, 200, 1, 250), Channel(1000, 300, span_hz=780)])
def test_a_band_beyond_the_span_is_refused(channel):
    with pytest.raises(InputError, match="beyond the sampled span"):
        aclr(tones({1: 1}), channel)


def test_inband_evm_counts_only_the_noise_inside_the_channel():
    wave = ofdm()
    noisy = wave.samples + noise(power(wave.samples), 30, 48_000, np.random.default_rng(0))
    assert inband_evm_db(3j * noisy, wave.samples, wave.channel) == pytest.approx(-30 - 10 * np.log10(8), abs=0.2)


def test_qam_evm_reaches_the_matched_filter_bound_through_delay_gain_and_an_echo():
    wave = qam()
    noisy = wave.samples + noise(power(wave.samples), 30, 48_000, np.random.default_rng(0))
    late = np.fft.ifft(np.fft.fft(noisy) * np.exp(-2j * np.pi * np.fft.fftfreq(48_000) * 1234.4)) * (2 - 1j)
    echoed = late + 0.1j * np.roll(late, 20)
    bound = -30 - 10 * np.log10(12.8)
    assert qam_evm_db(late, wave, equaliser_symbols=0) == pytest.approx(bound, abs=0.3)
    assert qam_evm_db(echoed, wave) == pytest.approx(bound, abs=0.3)
    assert qam_evm_db(echoed, wave, equaliser_symbols=0) > -25


def test_ratios_to_nothing_are_refused():
    with pytest.raises(InputError, match="all zero"):
        nmse_db(np.ones(4, complex), np.zeros(4, complex))
    with pytest.raises(InputError, match="cannot be compared"):
        nmse_db(np.ones(4, complex), np.ones((4, 1), complex))


def test_a_loop_needs_no_guard_band():
    lines = np.fft.fftfreq(1000, 1 / 1000)
    loop = np.fft.ifft(np.where(abs(lines) <= 100, 1, 1e-3) * np.exp(1j * lines**2))
    assert loop_aclr(loop, Channel(1000, 201)) == pytest.approx((-60, -60, -60), abs=1e-6)


def test_the_true_skirt_of_a_gated_carrier_is_not_taken_for_the_windows():
    wave = ofdm(32_000, seed=99)
    gated = wave.samples * np.convolve(np.arange(32_000) % 8000 // 2000 % 3 > 0, np.hanning(401) / 200, "same")
    assert aclr(gated, wave.channel).worst_db == pytest.approx(loop_aclr(gated, wave.channel).worst_db, abs=1.5)
