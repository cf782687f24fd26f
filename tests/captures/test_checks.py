import json

import numpy as np
import pytest
from impaired_captures import RATE, Faults, recorded

from dpdgen.api.inspect import inspect
from dpdgen.captures.loading import load_capture
from dpdgen.errors import InputError
from dpdgen.signals.simulated import SIMULATED_AMPLIFIERS, looped
from dpdgen.signals.timing import shifted
from dpdgen.signals.waveforms import ofdm, qam

X = qam(12_000).samples
WIDEBAND = SIMULATED_AMPLIFIERS["wideband"]


def received(x, amplifier=WIDEBAND, **faults):
    return recorded(looped(amplifier, x), Faults(**faults))


def clipped(y, share=0.85):
    rail = share * np.abs(y).max()
    return np.clip(y.real, -rail, rail) + 1j * np.clip(y.imag, -rail, rail)


Y = received(X, delay=12.3)
CROWDED = ofdm(12_000, bandwidth_hz=1e9).samples
BAD = {
    "another waveform": ("unrelated", X, received(qam(12_000, seed=1).samples)),
    "noise only": ("unrelated", X, Y - received(X, delay=12.3, snr_db=300)),
    "shorter than the input's silence": ("unrelated", X * (np.arange(12_000) > 6000), Y[:3000]),
    "constant output": ("unrelated", X, np.ones_like(X)),
    "clipped I and Q": ("clipped", X, clipped(Y)),
    "clipped 8-bit counts": ("clipped", X, np.round(clipped(Y) * 127 / np.abs(clipped(Y).real).max())),
    "clipped magnitude": ("clipped", X, Y * np.minimum(1, 3 / np.abs(Y))),
    "clipped, then filtered": ("clipped", X, shifted(clipped(Y, 0.6), 0.5) * np.exp(0.3j)),
    "linear": ("linear", X, received(X, lambda x: 3j * x)),
    "the same file twice": ("linear", X, X),
    "crowded": ("oversampling", CROWDED, received(CROWDED)),
    "dropped samples": ("poor-match", X, np.delete(Y, slice(8000, 8050))),
    "dropout": ("dropout", X, np.where(abs(np.arange(12_000) - 5000) < 120, 0, Y)),
    "drowned": ("poor-match", X, received(X, snr_db=8)),
    **{f"reversed {name}": ("reversed", received(X, pa), X) for name, pa in SIMULATED_AMPLIFIERS.items()},
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_capture_is_reported_by_inspect_and_refused_for_training(name):
    kind, x, y = BAD[name]
    inspection = inspect(pa_in=x, pa_out=y, sample_rate=RATE)
    fatal = [finding for finding in inspection.findings if finding.is_fatal]
    assert [finding.kind for finding in fatal] == [kind]
    assert json.loads(json.dumps(inspection.summary(), allow_nan=False))["verdict"].startswith("Not fit")
    with pytest.raises(InputError) as refusal:
        load_capture(pa_in=x, pa_out=y, sample_rate=RATE)
    assert str(refusal.value) == fatal[0].message
    assert load_capture(pa_in=x, pa_out=y, sample_rate=RATE, check=False).warnings


@pytest.mark.parametrize("name", SIMULATED_AMPLIFIERS)
@pytest.mark.parametrize(("make", "samples", "snr_db"), [(qam, 2000, 300), (ofdm, 3000, 35), (qam, 9000, 40)])
def test_a_good_capture_passes_without_a_word(name, make, samples, snr_db):
    x = make(samples, seed=5).samples
    y = received(x, SIMULATED_AMPLIFIERS[name], delay=3.3, snr_db=snr_db)
    if snr_db == 40:
        y = np.round(y * 120 / np.abs(y).max())  # a coarse converter, but not a clipped one
    assert inspect(pa_in=x, pa_out=y, sample_rate=RATE).findings == ()


def test_bursts_with_silence_between_them_pass():
    x = X * np.convolve(np.arange(12_000) % 5000 > 2500, np.hanning(101) / 50, "same")
    inspection = inspect(pa_in=x, pa_out=received(x, delay=-40.5, offset_hz=1e5), sample_rate=RATE)
    assert inspection.findings == ()
    assert inspection.figures.unexplained_db < -39


@pytest.mark.parametrize("delay", [0.4, 9000.4])
def test_an_input_that_jumps_is_not_called_clipped(delay):
    """An excerpt played as a loop jumps at its joint, and a gated waveform where the gate opens."""
    excerpt = qam(60_000).samples[:40_000]
    for x in (excerpt, excerpt * (np.arange(40_000) > 3000)):
        assert inspect(pa_in=x, pa_out=received(x, delay=delay, snr_db=35), sample_rate=RATE).findings == ()


def test_a_capture_made_through_a_predistorter_is_not_called_reversed():
    amplifier, u = SIMULATED_AMPLIFIERS["mild"], X.copy()
    for _ in range(10):
        u += 0.8 * X - looped(amplifier, u) / amplifier.gain
    inspection = inspect(pa_in=u, pa_out=received(u, amplifier, snr_db=55), sample_rate=RATE)
    assert inspection.usable
    assert inspection.verdict.startswith("Fit to train on, with care")


def test_an_output_that_lost_its_q_part_is_named():
    with pytest.raises(InputError, match="Q part is missing"):
        load_capture(pa_in=X, pa_out=Y.real, sample_rate=RATE)


def test_unaligned_signals_are_refused_with_no_align():
    with pytest.raises(InputError, match="Leave out `align=False`"):
        load_capture(pa_in=X, pa_out=np.roll(Y, 40), sample_rate=RATE, align=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pa_out": np.where(np.arange(12_000) == 7, np.nan, Y)}, "NaN .* sample 7"),
        ({"pa_out": 0 * Y}, "all zero"),
        ({"pa_out": Y[:100]}, "too few samples"),
        ({"pa_out": 1e200 * Y}, "byte order"),
        ({"pa_in": X.real}, "both I and Q"),
        ({"pa_out": Y.real, "align": False}, "Add its Q part"),
        ({"pa_out": "missing.npy"}, "missing.npy: there is no such file"),
        ({"pa_out": None}, "`pa_out`"),
        ({"sample_rate": None}, "`sample_rate`"),
        ({"sample_rate": float("nan")}, "`sample_rate`"),
        ({"out_sample_rate": 1280}, "they are in Hz"),
        ({"bandwidth": 2e9}, "`bandwidth`"),
        ({"bandwidth": 0}, "`bandwidth`"),
    ],
)
def test_bad_input_gets_one_clear_message(options, message):
    with pytest.raises(InputError, match=message):
        inspect(**{"pa_in": X, "pa_out": Y, "sample_rate": RATE} | options)


def test_the_summary_and_the_plot_show_the_known_amplifier(tmp_path):
    def cubic(x):
        return 2j * x * (1 - 0.2 * np.abs(x) ** 2)

    y = received(X, cubic, delay=5, snr_db=45)
    inspection = inspect(pa_in=X, pa_out=y, sample_rate=RATE, plot=tmp_path / "capture.png")
    summary, gain = inspection.summary(), np.vdot(X, cubic(X)) / np.vdot(X, X)
    assert summary["samples"] == 11_995
    assert summary["gain"] == pytest.approx([gain.real, gain.imag], abs=0.01)
    assert summary["noise_floor_db"] == pytest.approx(-45, abs=1)
    assert summary["compression_db"] == pytest.approx(-20 * np.log10(0.8), abs=0.25)
    assert summary["nmse_db"] == pytest.approx(20 * np.log10(np.std(cubic(X) / gain - X) / np.std(X)), abs=0.2)
    drive, output, _ = inspection.transfer
    assert np.abs(output - np.abs(cubic(drive))).max() < 0.03
    assert (tmp_path / "capture.png").read_bytes().startswith(b"\x89PNG")


def test_a_predistorted_amplifier_whose_gain_rises_is_not_called_reversed():
    def expanding(x):
        return x * (1 + 0.3 * np.abs(x) ** 2)

    u = X.copy()
    for _ in range(20):
        u += 0.5 * (X - expanding(u))
    assert inspect(pa_in=u, pa_out=received(u, expanding, snr_db=45), sample_rate=RATE).usable
