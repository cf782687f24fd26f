"""The drivers against the virtual instruments, and the bench as an amplifier."""

import numpy as np
import pytest
from virtual_benches import GAIN_DB, PAIRS, POWER_DBM, assert_safe, bench_of, overheard, sections

from dpdgen.amplifiers.ilc import learn_input
from dpdgen.errors import CheckError, InputError
from dpdgen.instruments.bench import aligned_loop
from dpdgen.instruments.journal import Acquisition
from dpdgen.instruments.link import InstrumentError
from dpdgen.instruments.receivers import MARGIN
from dpdgen.instruments.virtual.scpi import served
from dpdgen.signals.metrics import aclr, least_squares_gain, nmse_db, power_db
from dpdgen.signals.simulated import looped, noise
from dpdgen.signals.timing import delay_between, shifted
from dpdgen.signals.waveforms import qam

each_pair = pytest.mark.parametrize("pair", PAIRS, ids="-".join)


@each_pair
def test_the_bench_shows_the_amplifier_between_its_instruments(pair, tmp_path):
    """An odd length, which two of the generators cannot play unless it is repeated."""
    values = sections(pair, signal={"samples": 2051}, receiver={"loss_from_pa_db": 30.0})
    with bench_of(values, tmp_path) as (twin, bench), bench.connected():
        bench.calibrate()
        x = bench.training.samples
        inputs = [x, 0.5 * x, np.roll(x, 700) * (0.7 + 0.3 * np.abs(x).mean())]
        found = [bench(pa_in) for pa_in in inputs]
    true = [looped(twin.path.amplifier, pa_in) * twin.path.attenuator * 10 ** (30 / 20) for pa_in in inputs]
    # The first output shows the one delay and phase by which all may differ. The level is absolute.
    delay = delay_between(found[0], true[0])
    turn = np.exp(1j * np.angle(least_squares_gain(shifted(true[0], delay), found[0])))
    assert abs(delay) < 1
    for output, expected in zip(found, true, strict=True):
        assert power_db(output) == pytest.approx(power_db(expected), abs=0.01)
        assert nmse_db(output, shifted(expected, delay) * turn) < -36
    assert nmse_db(found[0], shifted(true[0], delay) * turn) < -48
    assert twin.generator.highest_mean_dbm + GAIN_DB == pytest.approx(POWER_DBM, abs=0.005)


@each_pair
def test_the_analogue_gain_is_the_same_for_every_waveform(pair, tmp_path):
    with bench_of(sections(pair), tmp_path) as (twin, bench), bench.connected():
        x, emitted = bench.training.samples, []
        twin.generator.changed = lambda: emitted.append(twin.generator.emission())
        for played in (x, 0.1 * x, x * np.abs(x)):
            bench.capture("any", played)
            sent = next(emission for emission in reversed(emitted) if emission)
            gain = 10 ** ((POWER_DBM - GAIN_DB - power_db(x)) / 20)
            assert nmse_db(sent.samples, gain * played) < -55
            assert (sent.carrier_hz, sent.sample_rate_hz) == (3.5e9, 1.28e9)


@pytest.mark.parametrize("delay", [0.3, 1010.5, 1500.2, 5400.6])
def test_a_loop_with_a_silent_end_is_found_wherever_the_record_starts(delay):
    played = qam(6000).samples * np.convolve(np.abs(np.arange(6000) - 2000) < 1800, np.hanning(201) / 100, "same")
    record = np.resize(shifted(played, delay), 6000 + MARGIN) + noise(1, 60, 6000 + MARGIN, np.random.default_rng(0))
    assert nmse_db(aligned_loop(played, Acquisition(record, 1.0, {}), 1.0)[0], played) < -45


def test_learning_control_runs_against_the_bench(tmp_path):
    with bench_of(sections(), tmp_path) as (twin, bench), bench.connected():
        bench.calibrate()
        x, channel = bench.training.samples, bench.training.channel
        bare = bench(x)
        gain = least_squares_gain(x, bare)
        ideal, _ = learn_input(bench, x, 0.72 * gain, limit=1.0, passes=8)
    assert aclr(looped(twin.path.amplifier, ideal), channel).worst_db < aclr(bare, channel).worst_db - 25
    assert_safe(twin)


def test_the_pna_gives_its_own_readings(tmp_path):
    with bench_of(sections(PAIRS[0], signal={"samples": 8192}), tmp_path) as (_, bench), bench.connected():
        output, readings, *_ = bench.observe("any", bench.training.samples, with_readings=True)
    lower, upper, _ = aclr(output, bench.training.channel)
    assert [readings["ACP LoOut2 dBc"], readings["ACP UpOut2 dBc"]] == pytest.approx([lower, upper], abs=0.5)
    assert -28 < readings["EVM DistEq21 dBc"] < -18


def quarter_rate_tone(x):
    """Its samples are only 0.71 of the peaks between them."""
    burst = np.exp(-(((np.arange(len(x)) - 1000) / 20) ** 2))
    return 1.38 * np.cos(np.pi / 2 * np.arange(len(x)) + np.pi / 4) * burst + 0j


@pytest.mark.parametrize(
    "change, said",
    [
        (lambda x: 1.07 * x, "a mean of -9.41 dBm"),
        (lambda x: np.where(np.arange(len(x)) == 9, 1.4, x / 2), "a peak of"),
        (quarter_rate_tone, "a peak of"),
        (lambda x: x * np.nan, "not finite"),
    ],
)
def test_a_waveform_past_a_limit_never_reaches_the_generator(change, said, tmp_path):
    with bench_of(sections(), tmp_path) as (twin, bench), bench.connected(), pytest.raises(CheckError, match=said):
        bench(change(bench.training.samples))
    assert not twin.generator.files and twin.generator.highest_peak_dbm == -np.inf


def test_a_generator_that_levels_each_waveform_is_found_out(tmp_path):
    with bench_of(sections(), tmp_path) as (twin, bench), bench.connected():
        twin.generator.numbers["alc"] = 1
        with pytest.raises(CheckError, match="levels each waveform anew"):
            bench.calibrate()
    assert_safe(twin)
    assert not bench.journal.captures and len(list(tmp_path.glob("rejected/*"))) == 2


def ignoring(instrument, start):
    execute = instrument.execute
    instrument.execute = lambda message: b"" if message.startswith(start) else execute(message)


@pytest.mark.parametrize(
    "pair, command",
    [
        (PAIRS[0], b"SOUR:RF1:POW -"),
        (PAIRS[0], b"SOUR:SIGN1:WAV:RMS 0"),
        (PAIRS[0], b"SYST:WAV:BFIL:FORM:DEF I"),
        (PAIRS[1], b"RAD:ARB:HEAD:RMS "),
        (PAIRS[1], b"POW:ALC 0"),
        (PAIRS[1], b"POW:ALC:SEAR:REF "),
        (PAIRS[2], b"SOUR1:BB:ARB:WAV:SEL "),
    ],
)
def test_rf_stays_off_if_a_setting_did_not_take(pair, command, tmp_path):
    with bench_of(sections(pair), tmp_path) as (twin, bench), bench.connected(), pytest.raises(InstrumentError):
        ignoring(twin.generator, command)
        bench(0.5 * bench.training.samples)
    assert twin.generator.highest_peak_dbm == -np.inf


@each_pair
def test_a_level_offset_is_refused(pair, tmp_path):
    with bench_of(sections(pair), tmp_path) as (twin, bench), bench.connected():
        twin.generator.numbers["offset"] = -20
        with pytest.raises(InstrumentError, match="level offset of -20 dB"):
            bench(bench.training.samples)
    assert twin.generator.highest_peak_dbm == -np.inf


def test_a_pna_that_may_command_the_generator_is_refused(tmp_path):
    with bench_of(sections(PAIRS[0]), tmp_path) as (twin, bench):
        twin.receiver.may_command_generator = True
        with pytest.raises(InputError, match="Enable IO"), bench.connected():
            pass


def test_a_wrong_instrument_is_only_asked_its_name(tmp_path):
    with bench_of(sections(), tmp_path) as (twin, bench), served(twin.receiver) as address:
        heard, bench.generator.link.address = overheard(twin.receiver), address
        with pytest.raises(InputError, match=r"FSW-43.*is for SMW200A"), bench.connected():
            pass
    assert heard == [("*IDN?", False)]


def test_rf_that_was_left_on_goes_off_first(tmp_path):
    with bench_of(sections(), tmp_path) as (twin, bench):
        twin.generator.numbers["output"] = 1
        with bench.connected():
            assert not twin.generator.is_on


@pytest.mark.parametrize(
    "pair, start, error, said",
    [
        (PAIRS[0], b"FORM:BORD", InstrumentError, "byte order"),
        (PAIRS[1], b"FORM:BORD", InstrumentError, "did not describe its record"),
        (PAIRS[2], b"TRAC:IQ:DATA:FORM", CheckError, "does not see the waveform"),
    ],
)
def test_data_in_another_format_is_never_used(pair, start, error, said, tmp_path):
    with bench_of(sections(pair), tmp_path) as (twin, bench):
        ignoring(twin.receiver, start)
        with bench.connected(), pytest.raises(error, match=said):
            bench(bench.training.samples)
    assert not bench.journal.captures


def test_a_well_formed_block_with_too_few_samples_is_refused(tmp_path):
    with bench_of(sections(), tmp_path) as (twin, bench), bench.connected():
        execute = twin.receiver.execute
        twin.receiver.execute = lambda message: b"#216" + bytes(16) + b"\n" if b"MEM?" in message else execute(message)
        with pytest.raises(InstrumentError, match="sent 16 bytes"):
            bench(bench.training.samples)


@pytest.mark.parametrize("factor, said", [(0, "does not see the waveform"), (6, "clipped")])
def test_a_dead_or_silently_clipped_capture_is_set_aside(factor, said, tmp_path):
    with bench_of(sections(), tmp_path) as (twin, bench), bench.connected(), pytest.raises(CheckError, match=said):
        twin.path.attenuator *= factor
        execute = twin.receiver.execute
        twin.receiver.execute = lambda message: b"0\n" if b"COND?" in message else execute(message)
        bench(bench.training.samples)
    assert not bench.journal.captures and len(list(tmp_path.glob("rejected/*"))) == 1


def test_the_mxg_keeps_one_waveform_and_receivers_can_be_set_up_twice(tmp_path):
    for pair in PAIRS:
        with bench_of(sections(pair), tmp_path / pair[0]) as (twin, bench):
            for level in (1, 0.5):
                with bench.connected():
                    bench.capture("any", level * bench.training.samples)
        assert len(twin.generator.files) == (1 if pair[0] == "mxg" else 2)
