import io
import json
import struct
import zipfile
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import sigmf
from capture_files import RATE, WRITERS, iq_tar, mark_as_mat73, mat73, parts, sigmf_meta, tar
from scipy.io import loadmat, savemat

from dpdgen.captures.limits import MAX_SAMPLES
from dpdgen.captures.loading import load_capture
from dpdgen.captures.opendpd import folder_files
from dpdgen.captures.reading import read_pair, read_waveform
from dpdgen.captures.writing import write_waveform
from dpdgen.errors import InputError
from dpdgen.signals.simulated import SIMULATED_AMPLIFIERS, looped
from dpdgen.signals.waveforms import qam

X = np.round(qam(3300).samples * 32767) + 0  # a converter has no minus zero
Y = np.round(np.roll(looped(SIMULATED_AMPLIFIERS["mild"], X / 32767), 9) * 3000) + 0


@pytest.mark.parametrize("name", WRITERS)
def test_the_same_16_bit_samples_read_the_same_in_every_format(name, tmp_path):
    WRITERS[name](tmp_path / name, X)
    recording = read_waveform(tmp_path / name)
    assert recording.samples.dtype == complex
    assert np.array_equal(recording.samples, X)
    has_rate = not name.endswith((".npy", ".cf32", ".ci16", "plain.csv", ".txt"))
    assert recording.sample_rate_hz == (pytest.approx(RATE) if has_rate else None)


def test_every_format_gives_training_the_same_capture(tmp_path):
    captures = []
    for name, write in WRITERS.items():
        write(tmp_path / f"in-{name}", X)
        write(tmp_path / f"out-{name}", Y)
        captures.append(load_capture(pa_in=tmp_path / f"in-{name}", pa_out=tmp_path / f"out-{name}", sample_rate=RATE))
    assert len({(capture.digest, capture.channel, capture.gain) for capture in captures}) == 1


def test_mixed_formats_give_the_same_capture(tmp_path):
    WRITERS["a.wv"](tmp_path / "in.wv", X)
    WRITERS["v73.mat"](tmp_path / "out.mat", Y)
    from_files = load_capture(pa_in=tmp_path / "in.wv", pa_out=f"{tmp_path}/out.mat:s.z")
    assert np.array_equal(from_files.train.pa_out, load_capture(pa_in=X, pa_out=Y, sample_rate=RATE).train.pa_out)
    with pytest.raises(InputError, match=r"states a sample rate of 1.28e\+09 Hz, but `sample_rate`"):
        load_capture(pa_in=tmp_path / "in.wv", pa_out=Y, sample_rate=1e9)


@pytest.mark.parametrize("save", [savemat, mat73])
def test_variables_and_columns_are_chosen_by_name_or_listed(save, tmp_path):
    path = tmp_path / "a:b.mat"
    save(path, {"both": np.column_stack([X, Y]), "wide": np.hstack([parts(X, float), parts(Y, float)]), "y": Y})
    for choice in ("y", "Y", "both[1]", "both(:,2)", "wide[2],wide[3]"):
        assert np.array_equal(read_waveform(f"{path}:{choice}").samples, Y)
    for read in (read_waveform, read_pair, lambda path: read_waveform(f"{path}:z")):
        with pytest.raises(InputError, match=r"both\[1\] \(3300 complex\), wide\[0\] \(3300 real\)"):
            read(path)


@pytest.mark.parametrize(
    "variables",
    [
        {"out": Y, "in": X},
        {"y": Y, "x": X, "t": np.arange(3300.0)},
        {"results": {"OutputWaveform": Y, "InputWaveform": X}},
        {"rx": parts(Y, float), "tx": parts(X, float)},
        {"I_out": Y.real, "Q_out": Y.imag, "Q_in": X.imag, "I_in": X.real},
        {"data": np.column_stack([X, Y])},
    ],
)
def test_one_file_can_hold_both_signals(variables, tmp_path):
    savemat(tmp_path / "a.mat", variables)
    assert np.array_equal([recording.samples for recording in read_pair(tmp_path / "a.mat")], [X, Y])


def test_names_that_tell_no_side_are_not_guessed(tmp_path):
    np.savez(tmp_path / "a.npz", a=X, b=Y)
    with pytest.raises(InputError, match=r"`pa_in` 'a\.npz:a'"):
        read_pair(tmp_path / "a.npz")


@pytest.mark.parametrize("version", ["6.1_SOL2", "6.5.1_GLNX86", "7.4_GLNX86"])
def test_files_that_matlab_wrote_read_as_scipy_reads_them(version):
    folder = Path(scipy.io.__file__).parent / "matlab/tests/data"
    vector, structure = folder / f"testcomplex_{version}.mat", folder / f"teststruct_{version}.mat"
    assert np.array_equal(read_waveform(vector).samples, loadmat(vector)["testcomplex"][0])
    field = loadmat(structure, simplify_cells=True)["teststruct"]["complexfield"]
    assert np.array_equal(read_waveform(f"{structure}:teststruct.complexfield").samples, field)


def test_iq_tar_channels_interleave_and_polar_scales_only_the_magnitude(tmp_path):
    both = np.column_stack([X, Y])
    polar = np.stack([np.abs(both), np.angle(both)], axis=-1).tobytes()
    iq_tar(
        tmp_path / "a.iq.tar", polar, 3300, Format="polar", DataType="float64", NumberOfChannels=2, ScalingFactor=0.5
    )
    assert np.allclose([recording.samples for recording in read_pair(tmp_path / "a.iq.tar")], [X / 2, Y / 2])
    assert [path.name for path in tmp_path.iterdir()] == ["a.iq.tar"]


def test_sigmf_skips_headers_and_trailers_and_checks_its_digest(tmp_path):
    data = parts(X, "<i2").tobytes()
    (tmp_path / "other.dat").write_bytes(b"head" + data[:400] + b"again!" + data[400:] + b"end")
    captures = [{"core:sample_start": 0, "core:header_bytes": 4}, {"core:sample_start": 100, "core:header_bytes": 6}]
    meta, stated = tmp_path / "a.sigmf-meta", {"dataset": "other.dat", "trailing_bytes": 3}
    meta.write_bytes(sigmf_meta("ci16_le", captures, **stated))
    assert np.array_equal(read_waveform(meta).samples, X)
    meta.write_bytes(sigmf_meta("ci16_le", captures, sha512="00", **stated))
    with pytest.raises(InputError, match="SHA-512"):
        read_waveform(meta)


@pytest.mark.parametrize(
    ("datatype", "stored", "middle"), [("ci32_le", "<i4", 0), ("cu32_be", ">u4", 2**31), ("cf64_le", "<f8", 0)]
)
@pytest.mark.parametrize("suffix", [".sigmf-meta", ".sigmf"])
def test_sigmf_keeps_all_32_bits_of_a_count(datatype, stored, middle, suffix, tmp_path):
    counts = X * 65535 + 1
    recording = sigmf.SigMFFile(global_info={"core:datatype": datatype, "core:sample_rate": RATE})
    recording.set_data_file(data_buffer=io.BytesIO(parts(counts + middle * (1 + 1j), stored).tobytes()))
    recording.add_capture(0)
    recording.tofile(tmp_path / f"a{suffix}")
    assert np.array_equal(read_waveform(tmp_path / f"a{suffix}").samples, counts)


def test_raw_files_need_their_type_and_a_whole_number_of_samples(tmp_path):
    path = tmp_path / "a.bin"
    parts(X, ">i2")[:3299].tofile(path)
    assert np.array_equal(read_waveform(f"{path}:ci16_be").samples, X[:3299])
    with pytest.raises(InputError, match=r"a\.bin:ci16_be"):
        read_waveform(path)
    with pytest.raises(InputError, match="no whole number"):
        read_waveform(f"{path}:cf32_le")


def test_i_and_q_can_come_from_two_files(tmp_path):
    np.savetxt(tmp_path / "i.txt", X.real)
    np.savetxt(tmp_path / "q.txt", X.imag)
    assert np.array_equal(read_waveform(f"{tmp_path}/i.txt+{tmp_path}/q.txt").samples, X)
    with pytest.raises(InputError, match="I and Q are needed"):
        read_waveform(tmp_path / "i.txt")


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.wv", b"{TYPE:SMU-MWV}{WAVEFORM-5:#abcd}", "multi-segment"),
        ("a.wv", b"{TYPE:SMU-WV}{WWAVEFORM-5:#abcd}", "encrypted"),
        ("a.wv", b"{TYPE:SMU-WV}{WAVEFORM-4001:#abcd}", "shorter than its header"),
        ("a.csv", b"Trace\nStart Frequency,1e9\nDATA\n1e9,-80\n1.1e9,-70\n", "spectrum trace"),
        ("a.csv", b"XDelta,1\nXDomain,1\nY\n1,2\n3,4\n2,1\n", "holds a spectrum"),
        ("a.mat", b"not MATLAB" * 20, "not a MATLAB file"),
        ("a.npy", b"", "empty"),
    ],
)
def test_what_is_no_capture_is_named(name, data, message, tmp_path):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=message):
        read_waveform(tmp_path / name)


def test_pickles_links_and_entities_are_not_followed(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}, {}]), allow_pickle=True)
    (tmp_path / "private").write_bytes(bytes(64))
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        file.create_dataset("z", (4,), complex, external=[(tmp_path / "private", 0, 64)])
    mark_as_mat73(tmp_path / "a.mat")
    tar(tmp_path / "a.iq.tar", {"a.xml": b'<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'})
    for name, message in {"a.npy": "not numbers", "a.mat": "another file", "a.iq.tar": "Entities"}.items():
        with pytest.raises(InputError, match=message):
            read_waveform(tmp_path / name)


def test_small_files_that_would_expand_past_the_limit_are_refused_from_their_headers(tmp_path):
    size = MAX_SAMPLES + 1
    with h5py.File(tmp_path / "v73.mat", "w", userblock_size=512) as file:
        file.create_dataset("z", (1, size), complex, compression="gzip")
    mark_as_mat73(tmp_path / "v73.mat")
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("z.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<c16", "fortran_order": False, "shape": (size,)})
    head = zlib.compress(struct.pack("<12I4s", 14, 16 * size, 6, 8, 0x806, 0, 5, 8, size, 1, 0x10001, 122, b""))
    (tmp_path / "v7.mat").write_bytes(bytes(124) + b"\x00\x01IM" + struct.pack("<II", 15, len(head)) + head)
    iq_tar(tmp_path / "a.iq.tar", b"", size)
    with (tmp_path / "a.cf32").open("wb") as sparse:
        sparse.truncate(8 * size)
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="limit of 25,000,000 samples"):
            read_waveform(path)


@pytest.mark.parametrize("name", ["u.npy", "u.mat", "u.csv", "u.sigmf-meta", "u.sigmf-data", "u.wv"])
@pytest.mark.parametrize("scale", [1, 1 / 32767, 1e-7])
def test_written_waveforms_read_back_in_their_units(name, scale, tmp_path):
    for _ in range(2):  # dpdgen may replace its own file
        write_waveform(tmp_path / name, X * scale, RATE)
    assert np.abs(read_waveform(tmp_path / name).samples / scale - X).max() < 0.8


def test_other_programs_read_what_is_written(tmp_path):
    for name in ("u.mat", "u.csv", "u.sigmf-meta", "u.wv"):
        write_waveform(tmp_path / name, X / 32767 / 2, RATE, peak=1)
    assert np.array_equal(loadmat(tmp_path / "u.mat")["iq"][:, 0], X / 32767 / 2)
    assert np.allclose(np.loadtxt(tmp_path / "u.csv", delimiter=",", skiprows=1) @ [1, 1j], X / 32767 / 2)
    recording = sigmf.fromfile(tmp_path / "u.sigmf-meta")
    recording.validate()
    assert np.allclose(recording.read_samples(), X / 32767 / 2)
    head, _, data = (tmp_path / "u.wv").read_bytes().partition(b"{WAVEFORM-13201:#")
    assert np.abs(np.frombuffer(data[:-1], "<i2") - parts(X, float).ravel() / 2).max() <= 0.5
    rms_db, peak_db = map(float, head.split(b"LEVEL OFFS:")[1].split(b"}")[0].split(b","))
    assert (rms_db, peak_db) == pytest.approx((-10 * np.log10(np.mean(np.abs(X / 65534) ** 2)), 6.02), abs=0.01)


def test_writing_refuses_a_users_file_an_unknown_format_and_a_wrap(tmp_path):
    (tmp_path / "mine.sigmf-meta").write_text("precious")
    for name, options, message in [
        ("mine.sigmf-data", {}, "exists"),
        ("u.xyz", {}, "End it with"),
        ("u.wv", {}, "`sample_rate`"),
        ("u.wv", {"sample_rate": RATE, "peak": 1}, "wrap"),
    ]:
        with pytest.raises(InputError, match=message):
            write_waveform(tmp_path / name, X, **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


def test_opendpd_folders_keep_their_own_splits(tmp_path):
    capture = load_capture(pa_in=X, pa_out=Y, sample_rate=RATE, bandwidth=140e6, carriers=2)
    for name, data in folder_files([capture.test, capture.train, capture.validation], capture.channel).items():
        (tmp_path / name).write_bytes(data)
    again = load_capture(tmp_path)
    assert again.channel == capture.channel
    assert np.allclose(again.train.pa_out, capture.test.pa_out)

    x = qam(10_000).samples
    table = np.hstack([parts(x, float), parts(SIMULATED_AMPLIFIERS["mild"](x), float)])
    np.savetxt(tmp_path / "all.csv", table, delimiter=",", header="I_in,Q_in,I_out,Q_out", comments="")
    spec = {"dataset_format": "single_csv", "csv_filename": "all.csv", "split_ratios": {"train": 0.5, "val": 0.3}}
    (tmp_path / "spec.json").write_text(json.dumps(spec))
    assert np.array_equal(load_capture(tmp_path, sample_rate=RATE, align=False).test.pa_in, x[8000:])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"input_signal_fs": "1 GHz"}', "input_signal_fs is '1 GHz'"),
        ('{"bw_main_ch": -2e8}', "bw_main_ch is -2"),
        ('{"split_ratios": {"train": NaN}}', "split_ratios.train is nan"),
        ('{"split_ratios": {"train": 0.8}}', "leave a share"),
        ('{\n"n_sub_ch": 2,\n}', "not valid JSON .*line [23]"),
        ("[]", "its top level"),
    ],
)
def test_a_wrong_entry_of_spec_json_is_named(text, message, tmp_path):
    (tmp_path / "spec.json").write_text(text)
    with pytest.raises(InputError, match=message):
        load_capture(tmp_path)
