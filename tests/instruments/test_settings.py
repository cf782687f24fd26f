"""The settings file as people type and save it."""

import re
from pathlib import Path

import pytest

from dpdgen.errors import InputError
from dpdgen.instruments.settings import BenchSettings, read_settings

MANUAL = (Path(__file__).parents[2] / "docs" / "bench.md").read_text()
TEXT = """\
[amplifier]
max_input_dbm = 0

[generator]
model = "vxg"
address = "TCPIP::generator.invalid::hislip0::INSTR"
gain_to_pa_db = 0

[receiver]
model = "fsw"
address = "TCPIP::receiver.invalid::5025::SOCKET"

[signal]
carrier_hz = 3.5e9
power_dbm = -10
"""


def read(data, folder):
    (folder / "bench.toml").write_bytes(data.encode() if isinstance(data, str) else data)
    return read_settings(folder / "bench.toml")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TEXT,
        TEXT.replace("\n", "  \r\n"),
        TEXT.replace('"vxg"', "' VXG'").replace("3.5e9", "3_500_000_000  # n78, ±50 MHz"),
    ],
)
def test_the_same_settings_saved_another_way(text, tmp_path):
    assert read(text, tmp_path) == read(TEXT, tmp_path)


@pytest.mark.parametrize(
    "old, new, said",
    [
        ("max_input_dbm = 0", "", "[amplifier] max_input_dbm is missing, and has no default"),
        ('address = "TCPIP::generator.invalid::hislip0::INSTR"', "", "[generator] address is missing"),
        ("[amplifier]\nmax_input_dbm = 0", "", "[amplifier] is missing"),
        ("gain_to_pa_db = 0", "", "gain_to_pa_db is missing, and has no default. It is the gain in dB from the gen"),
        ("[amplifier]\n", "", "max_input_dbm is unknown. It belongs under [amplifier]"),
        ("[receiver]", "[reciever]", "[reciever] is unknown. Write receiver"),
        ("[receiver]", "[[receiver]]", "[receiver] must be one section"),
        ("max_input_dbm", "max_input_w", "Write max_input_dbm, in dBm"),
        ("carrier_hz = 3.5e9", "carrier_GHz = 3.5", "Write carrier_hz, in Hz"),
        ("3.5e9", "3500", "3500, but should be greater than or equal to 1,000,000. Give a plain number in Hz"),
        ("3.5e9", '"3.5 GHz"', "Give a plain number in Hz"),
        ("3.5e9", "3,5e9", "not TOML at 'carrier_hz = 3,5e9'"),
        ("-10", "-10 dBm", "with no unit"),
        ("-10", "\u221210", "not TOML at 'power_dbm"),
        ("-10", "nan", "finite"),
        ("= 0", "= true", "max_input_dbm is True"),
        ("-10", "-10\npower_dbm = 10", "not TOML at 'power_dbm = 10'"),
        ("-10", "-10\nmax_peak_dbm = 3", "It belongs under [amplifier]"),
        ("-10", "-10\nbandwidth_hz = 1e8", "has bandwidth_hz, which qam does not use"),
        ("-10", "-10\nwaveform = 'ofdm'", "needs bandwidth_hz"),
        ("-10", "-10\n[learning]\niterations = 4", "which the method ilc does not use"),
        ("-10", "-10\n[learning]\nmax_flops = []", "max_flops"),
        ('"vxg"', '"e4438c"', "must be one of vxg, mxg, smw200a"),
        ('"fsw"', '"fsw"\nattenuation_db = 10', "which the model fsw does not use"),
        ('"fsw"', '"fsw"\nloss_from_pa_db = -30', "greater than or equal to 0"),
        ('"fsw"', '"pna-x"\ninput = "B\';*RST"', "[receiver] input is"),
        ("TCPIP::generator.invalid::hislip0::INSTR", "generator.invalid", "must be a VISA address"),
        ("TCPIP::generator.invalid::hislip0::INSTR", "", "must be a VISA address"),
    ],
)  # fmt: skip
def test_each_mistake_is_named(old, new, said, tmp_path):
    with pytest.raises(InputError, match=re.escape(said)):
        read(TEXT.replace(old, new), tmp_path)


@pytest.mark.parametrize("data, said", [(TEXT.encode("utf-16"), "not UTF-8"), (b"#" * 70_000, "longer than")])
def test_other_files_are_refused(data, said, tmp_path):
    with pytest.raises(InputError, match=said):
        read(data, tmp_path)


def test_the_manual_has_a_valid_example_and_every_key(tmp_path):
    assert read(re.search(r"```toml\n(.*?)```", MANUAL, re.DOTALL)[1], tmp_path).generator.model == "vxg"
    keys = {key for section in BenchSettings.model_fields.values() for key in section.annotation.model_fields}
    assert {key for key in keys if f"`{key}`" not in MANUAL} == set()
