"""Whatever goes wrong, and whenever: RF ends up off, the limits held, and finished captures are kept."""

import re
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
import pytest
from handmade_models import handmade_model
from virtual_benches import PAIRS, Fault, as_toml, assert_safe, bench_of, lab, overheard, sections

import dpdgen
from dpdgen.instruments import generators
from dpdgen.instruments.bench import RfMayBeOnError
from dpdgen.instruments.link import InstrumentError, Link
from dpdgen.instruments.virtual.scpi import Instrument, served
from dpdgen.stopping import ending_with

NAMES = ("generator", "receiver")
ANYWHERE = ("time-out", "dropped", "error", "SIGINT")


@pytest.fixture(autouse=True)
def interruptible():
    """A shell starts background jobs with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def one_capture(bench):
    with bench.connected():
        return bench.capture("drive", bench.training.samples, with_readings=True)


def falls_on(kind, index, text, is_block):
    """Every fault meets each block and each switching of RF. Other commands get one fault each, in turn."""
    if kind == "short block" or is_block:
        return is_block
    if re.match(r"SENS\d:(SA:(COH|DATA)|DIST:MEAS)", text):  # the PNA-X's long runs of like settings
        return index % 6 == 0 and ANYWHERE[index // 6 % len(ANYWHERE)] == kind
    return bool(re.fullmatch(r"(\S*OUTP\d?:STAT|OUTP) [01]", text)) or ANYWHERE[index % len(ANYWHERE)] == kind


@pytest.mark.parametrize("kind", [*ANYWHERE, "short block"])
@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
def test_a_fault_at_each_command(pair, kind, tmp_path):
    with bench_of(sections(pair), tmp_path) as (twin, bench):
        heard = {name: overheard(getattr(twin, name)) for name in NAMES}
        clean = one_capture(bench)
    cases = [(name, k, said[0]) for name in NAMES for k, said in enumerate(heard[name]) if falls_on(kind, k, *said)]
    with_rf_on = 0
    for name, index, text in cases:
        context, ending = (name, index, text), None
        with bench_of(sections(pair), tmp_path) as (twin, bench):
            with Fault(kind, twin, name, index).armed() as fault:
                try:
                    raw = one_capture(bench)
                except (InstrumentError, KeyboardInterrupt) as error:
                    ending = error
            assert fault.struck, context
            assert_safe(twin, context)
        assert isinstance(ending, KeyboardInterrupt) == (kind == "SIGINT"), context
        if ending is None:  # a fault may be overcome, but may never change a capture
            assert np.array_equal(raw.samples, clean.samples), context
        with_rf_on += fault.rf_was_on
    assert with_rf_on >= 2 or kind == "short block"


LOOP = sections(learning={"method": "direct", "max_flops": 50})
STAGES = {"probe": 0, "capture": 3, "learning": 5, "comparison": -1}
KINDS = ("time-out", "dropped", "short block", "error", "overload", "SIGTERM")


@pytest.fixture
def no_training():
    with mock.patch("dpdgen.instruments.loop.train_model", lambda *data, **options: handmade_model()):
        yield


@cache
def clean_loop():
    with TemporaryDirectory() as folder, lab(LOOP) as (twin, values):
        heard = overheard(twin.receiver)
        return dpdgen.measure(values, folder), [text for text, _ in heard]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("stage", STAGES)
def test_a_fault_at_each_stage_loses_no_capture(stage, kind, tmp_path, no_training):
    expected, commands = clean_loop()
    struck = "TRAC:IQ:DATA:MEM?" if kind == "short block" else "INIT:IMM"
    places = [index for index, text in enumerate(commands) if text == struck]
    finished = STAGES[stage] % len(places)
    with lab(LOOP) as (twin, values):
        with Fault(kind, twin, "receiver", places[finished]).armed(), pytest.raises((InstrumentError, SystemExit)):
            dpdgen.measure(values, tmp_path)
        assert_safe(twin)
        kept = {path: path.read_bytes() for path in tmp_path.glob("raw/*")}
        assert len(kept) == finished
        assert (tmp_path / "commands.log").read_text().count("receiver < INIT:IMM") == finished + 1
        if KINDS.index(kind) % len(STAGES) != list(STAGES).index(stage):
            return  # each stage and each fault is resumed from, but not each pair of them

        heard = overheard(twin.receiver)
        with mock.patch("dpdgen.api.measure.comparison_picture", return_value=b""):
            resumed = dpdgen.measure(values, tmp_path, resume=True)
        assert_safe(twin)
    assert heard.count(("INIT:IMM", False)) == len(places) - finished
    assert all(path.read_bytes() == data for path, data in kept.items())
    assert [row.aclr_db for row in resumed.table] == pytest.approx([row.aclr_db for row in expected.table], abs=0.2)


@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
def test_an_overloaded_capture_is_refused(pair, tmp_path):
    with bench_of(sections(pair), tmp_path) as (twin, bench):
        twin.path.attenuator *= 30
        with pytest.raises(InstrumentError, match="overloaded"):
            one_capture(bench)
        assert_safe(twin)
    assert not bench.journal.captures


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_the_program_switches_off_when_it_is_signalled(number, tmp_path):
    with lab(sections(amplifier={"settle_s": 300})) as (twin, values):
        is_on = threading.Event()
        twin.generator.changed = lambda: twin.generator.is_on and is_on.set()
        Path(tmp_path, "bench.toml").write_text(as_toml(values))
        # A test runner may have been started with these ignored, which its children would inherit.
        start = f"import signal; signal.signal({number:d}, signal.SIG_DFL); import dpdgen.__main__"
        command = [sys.executable, "-c", start, "measure", "bench.toml"]
        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as program:
            was_on = is_on.wait(120)
            program.send_signal(number)
            said = program.communicate()[1]
        assert was_on and not twin.generator.is_on
    assert program.returncode == 128 + number
    assert "left no RF on" in said and "Traceback" not in said


def test_no_signal_cuts_the_last_step_short():
    done = []

    def last_step():
        signal.raise_signal(signal.SIGTERM)
        done.append(True)

    before = signal.getsignal(signal.SIGTERM)
    with pytest.raises(SystemExit), ending_with(last_step):
        signal.raise_signal(signal.SIGTERM)
    with pytest.raises(SystemExit), ending_with(last_step):
        pass
    assert done == [True, True]
    assert signal.getsignal(signal.SIGTERM) == before


@pytest.mark.parametrize("refusals, is_loud", [(3, False), (1000, True)])
def test_a_generator_that_stays_on_is_announced(refusals, is_loud, tmp_path, monkeypatch):
    monkeypatch.setattr(generators, "_PAUSES_S", (0,) * len(generators._PAUSES_S))
    with lab(sections()) as (twin, values):
        execute, left = twin.generator.execute, iter(range(refusals))

        def deaf(message):
            is_refused = twin.generator.is_on and message == b"OUTP1:STAT 0\n" and next(left, None) is not None
            return b"" if is_refused else execute(message)

        twin.generator.execute = deaf
        if is_loud:
            with pytest.raises(RfMayBeOnError, match=r"^RF MAY STILL BE ON") as caught:
                dpdgen.measure(values, tmp_path)
            assert "RF is off" not in str(caught.value)
        else:
            dpdgen.measure(values, tmp_path)
        assert twin.generator.is_on == is_loud
    log = (tmp_path / "commands.log").read_text()
    assert "generator reconnecting" in log and ("RF MAY STILL BE ON" in log) == is_loud


def test_a_lost_log_does_not_keep_rf_on(tmp_path):
    with bench_of(sections(), tmp_path) as (twin, bench), suppress(ZeroDivisionError), bench.connected():
        bench.generator.load(bench.training.samples * bench.levels.scale)
        bench.generator.switch_on()
        (tmp_path / "commands.log").unlink()
        (tmp_path / "commands.log").mkdir()
        assert twin.generator.is_on
        raise ZeroDivisionError
    assert_safe(twin)


def test_an_upload_that_nobody_reads_times_out():
    class Stuck(Instrument):
        def execute(self, message):
            released.wait()
            raise ConnectionResetError

    released = threading.Event()
    with served(Stuck()) as address:
        link = Link("generator", address, 30, lambda line: None, "@py")
        link.write("*CLS")
        link.timeout_s = 0.3
        with pytest.raises(InstrumentError, match=r"did not finish MMEM:DATA .* within 0\.3 s"):
            link.upload('MMEM:DATA "x",', bytes(60_000_000))
        link.close()
        released.set()
