import numpy as np
import pandas as pd
import pytest
from capture_files import RATE, rows

from dpdgen.captures.reading import read_pair, read_waveform
from dpdgen.errors import InputError

Z = np.round(np.random.default_rng(0).normal(size=(600, 2)), 5) @ [1, 1j]
PLAIN = rows(Z, "{i},{q}")


def read(text, tmp_path, choice=""):
    (tmp_path / "a.csv").write_bytes(text.encode())
    return read_waveform(f"{tmp_path}/a.csv{choice}")


SAME = {
    "no header": PLAIN,
    "byte-order mark and CRLF": "\ufeff" + ("i,q\n" + PLAIN).replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "Q first": "Imag (V),Real (V)\n" + rows(Z, "{q},{i}"),
    "semicolons and decimal commas": "I;Q\n" + rows(Z, "{i};{q}").replace(".", ","),
    "spaces and decimal commas": rows(Z, "  {i}   {q}").replace(".", ","),
    "quoted decimal commas": rows(Z, '"{i}";"{q}"').replace(".", ",").replace(";", ","),
    "tabs": "# re\tim\n" + rows(Z, "{i:.5e}\t{q:.5E}"),
    "titles, units and blank rows": 'PA "3, run 7\n2024\n\nI,Q\nV,V\n,\n' + PLAIN.replace("\n", "\n\n", 450) + ",\n \n",
    "spreadsheet margins": ",I,Q,,\n" + rows(Z, ",{i},{q},,"),
    "settings and no header": "Points,600\nGain,20\n" + PLAIN,
    "Excel's separator line": "sep=;\nI;Q\n" + rows(Z, "{i};{q}"),
    "time rounded to about its step": "Time (s),I,Q\n"
    + "".join(f"{round(1.04 * n)}e-9,{line}\n" for n, line in enumerate(PLAIN.split())),
    "time rounded to many steps": rows(Z, "{t:.1e},{i},{q}"),
    "pandas with an index": ",0,1\n" + rows(Z, "{n},{i},{q}"),
    "pandas without": "0,1\n" + PLAIN,
    "unnamed time": rows(Z, "{t:.3f},{i},{q}"),
    "other columns": "Q,temperature,I\n" + rows(Z, "{q},25,{i}"),
    "words and clock times": "when,I,Q,note\n" + rows(Z, "12:00:01,{i},{q},ok"),
    "a note that is sometimes a number": "I,Q,note\n" + rows(Z, "{i},{q},ok")[:-3] + "7\n",
    "a+bi": rows(Z, "{i:.5e}{q:+.5e}i"),
    "a + bi": rows(Z, "{i} {q:+}i").replace(" +", " + ").replace(" -", " - "),
    "a  +  bi in line": rows(Z, "{i}  {q:+}i").replace(" +", " +  ").replace(" -", " -  "),
    "a+bi with decimal commas": rows(Z, "{i}{q:+}i").replace(".", ","),
    "a+bi with capitals and blank rows": rows(Z, "{i}{q:+}I\n "),
    "numpy": rows(Z, " ({i}+{q}j)"),
}


@pytest.mark.parametrize("name", SAME)
def test_text_saved_in_other_ways_reads_the_same(name, tmp_path):
    recording = read(SAME[name], tmp_path)
    assert np.array_equal(recording.samples, Z)
    assert recording.sample_rate_hz is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("I,Q\n" + PLAIN + "nan,nan\n" + PLAIN, "line 602, 'nan' is not a finite number"),
        (PLAIN + "\n0.5,#N/A\n" + PLAIN, "line 602, '#N/A'"),
        (PLAIN + "0.5,(0.25)\n", r"line 601, '\(0.25\)'"),
        (rows(Z, "{i}{q:+}i") + "1 2i\n", "line 601"),
        (rows(Z, "{i}{q:+}i") + "NaN+1i\n", "line 601"),
        (PLAIN + "oops,oops\n", "line 601, 'oops'"),
        (PLAIN + ",,end\n", "line 601, a value is missing"),
        (rows(Z, "{i}{q:+}i") + "i\n", "line 601, 'i'"),
        (PLAIN + "0.5\n", "line 601, a value is missing"),
        (PLAIN + "1,2,3\n" + PLAIN, "line 601, there are more values"),
        (PLAIN + "1,2,3,4,5\n" + PLAIN, "line 601"),
        ("I,Q\n0.5,oops\n" + PLAIN, "line 2 is not a complete row"),
        ("0.5,\n" + PLAIN, "line 1 is not a complete row"),
        ("#DIV/0!,0.5\n" + PLAIN, "line 1 is not a complete row"),
        ("NA,0.5\n" + PLAIN, "line 1 is not a complete row"),
        ("XDelta,1E-08\nY\n0.5,oops\n" + PLAIN, "line 3 is not a complete row"),
        ("t,I,Q\n" + "".join(f"{n + 3 * max(n - 580, 0)},1,2\n" for n in range(600)), "jumps after sample 581"),
        ("magnitude,phase\n" + PLAIN, r"magnitude \(600 real\), phase"),
        (rows(Z, "{i},{q},{q},{i}"), "Choose one signal"),
        (rows(Z, "{i}").replace(".", ","), "I and Q are needed"),
        ("I;Q\n" + "12.345;-987\n-1.200;4.001\n" * 9, "decimals or thousands"),
        ("n,I,Q\n" + rows(Z, "{n},{i},{q}") + "900,1,1\n", "jumps after sample 600"),
        (PLAIN.encode("utf-16").decode("latin-1"), "UTF-8"),
        ("1," * 5000, "one sample on each line"),
    ],
    ids=lambda value: value[:24],
)
def test_doubtful_text_is_refused_with_its_cause(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(text, tmp_path)


@pytest.mark.parametrize("header", ["I,Q\n", "re,im\nV,V\n", "XDelta,1E-08\nY\n"])
def test_a_first_sample_of_0_1_under_a_header_is_kept(header, tmp_path):
    assert np.array_equal(read(header + "0,1\n" + PLAIN, tmp_path).samples, [1j, *Z])


@pytest.mark.parametrize("table", [np.c_[Z.real, Z.imag] / 3, np.float32(np.c_[Z.real, Z.imag] / 3), Z / 3])
def test_the_column_numbers_that_pandas_writes_are_no_sample(table, tmp_path):
    assert np.allclose(read(pd.DataFrame(table).to_csv(index=False), tmp_path).samples, Z / 3)


@pytest.mark.parametrize("others", [rows(Z / 7, "{i:.9g},{q:.9g}"), rows(Z * 1000, "{i:.0f},{q:.0f}")], ids=["g", "d"])
def test_a_bare_0_1_that_may_be_either_is_questioned(others, tmp_path):
    with pytest.raises(InputError, match="line 1, 0 1, may be the first sample or the numbers of the columns"):
        read("0,1\n" + others, tmp_path)


def test_columns_can_be_chosen(tmp_path):
    assert np.array_equal(read("a,b,c\n" + rows(Z, "{q},7,{i}"), tmp_path, ":c,a").samples, Z)
    assert np.array_equal(read(rows(Z, "1,2,{i},{q}"), tmp_path, ":2,3").samples, Z)


def test_time_gives_the_rate_only_with_its_unit(tmp_path):
    assert read("Time (ns),I,Q\n" + rows(Z, "{t},{i},{q}"), tmp_path).sample_rate_hz == RATE
    for heading in ("Time", "times"):
        assert read(f"{heading},I,Q\n" + rows(Z, "{t},{i},{q}"), tmp_path).sample_rate_hz is None


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_microseconds_are_not_read_as_seconds(encoding, tmp_path):
    text = "Time (\N{MICRO SIGN}s),I,Q\n" + rows(Z, "{t:.4f}e-3,{i},{q}")
    (tmp_path / "a.csv").write_text(text, encoding)
    assert read_waveform(tmp_path / "a.csv").sample_rate_hz == RATE


@pytest.mark.parametrize("line", ["XDelta 1.017253E-09", "XDelta;1,017253E-09", "Ch1_Clock[Hz];9,8304E+008"])
def test_an_instruments_rounded_setting_gives_the_round_rate(line, tmp_path):
    assert read(f"{line}\n" + rows(Z, "{i};{q}"), tmp_path).sample_rate_hz == 983.04e6


def test_keysights_header_gives_the_rate_and_the_valid_span(tmp_path):
    recording = read("XDelta,1E-08\nFreqValidMin,960E6\nFreqValidMax,1040E6\nInputZoom,1\n" + PLAIN, tmp_path)
    assert (recording.sample_rate_hz, recording.span_hz) == (1e8, 80e6)
    assert np.array_equal(recording.samples, Z)


def test_both_signals_are_found_by_their_headings(tmp_path):
    (tmp_path / "a.csv").write_text("q_OUT;i_OUT;I_in;Q_in\n" + rows(Z, "{i};{q};{i};{q}"))
    assert np.array_equal([signal.samples for signal in read_pair(tmp_path / "a.csv")], [Z, 1j * Z.conj()])
