import json
import shutil
import subprocess
import sys
from itertools import permutations

import pytest

from dpdgen import files
from dpdgen.errors import InputError


def contents(folder):
    found = {p.relative_to(folder).as_posix(): p.read_text() for p in folder.rglob("*") if p.is_file()}
    found.pop(files.LISTING)
    return found


def test_our_own_file_is_replaced_until_someone_changes_it(tmp_path):
    path = tmp_path / "u.npy"
    files.write_file(path, b"one", "waveform")
    files.write_file(path, b"two", "waveform")
    assert path.read_bytes() == b"two"
    path.write_bytes(b"theirs")
    with pytest.raises(InputError, match="Remove it or choose another name"):
        files.write_file(path, b"three", "waveform")
    assert path.read_bytes() == b"theirs"


def test_a_file_is_known_as_ours_on_another_machine_and_only_to_its_own_kind(tmp_path):
    files.write_file(tmp_path / "here/a.json", b"one", "feature list")
    path = shutil.move(tmp_path / "here", tmp_path / "there") / "a.json"
    files.write_file(path, b"two", "feature list")
    with pytest.raises(InputError, match="not a weights image"):
        files.write_file(path, b"three", "weights image")
    assert path.read_bytes() == b"two"


def test_an_earlier_file_is_kept_under_a_free_name(tmp_path):
    path = tmp_path / "m.dpd"
    (tmp_path / "link.dpd").symlink_to(path)
    for text, source in (("one", path), ("two", str(tmp_path / "link.dpd")), ("three", tmp_path / "other.dpd")):
        path.write_text(text)
        files.keep_earlier(source, path)
    kept = {path.name: path.read_text() for path in tmp_path.glob("*earlier*")}
    assert kept == {"m.earlier-1.dpd": "one", "m.earlier-2.dpd": "two"}


FIRST_FILES = {"design": {"manifest.json": "1"}, "bench": {"conditions.json": "1"}, "search": {}}


@pytest.mark.parametrize("is_from_0_1", [False, True])
@pytest.mark.parametrize(("kind", "other"), list(permutations(FIRST_FILES, 2)))
def test_only_its_own_kind_writes_to_a_folder(kind, other, is_from_0_1, tmp_path):
    files.update_folder(tmp_path, kind, FIRST_FILES[kind])
    if is_from_0_1:
        listing = tmp_path / files.LISTING
        listing.write_text(json.dumps(json.loads(listing.read_text())["files"]))
    with pytest.raises(InputError, match=f"holds a {kind} result"):
        files.update_folder(tmp_path, other, FIRST_FILES[other])
    files.update_folder(tmp_path, kind, {"more": "2"})
    assert contents(tmp_path) == FIRST_FILES[kind] | {"more": "2"}


def test_results_inside_a_design_and_a_users_files_stay_where_they_are(tmp_path):
    files.replace_folder(tmp_path, {"rtl/a.v": "a"})
    files.update_folder(tmp_path / "registers", "bench", {"raw/1.npz": "recorded"})
    (tmp_path / "rtl/routed.dcp").write_text("large")
    kept = {path: path.stat().st_ino for path in (tmp_path / "rtl/routed.dcp", tmp_path / "registers/raw/1.npz")}
    files.replace_folder(tmp_path, {"rtl/b.v": "b"})
    with pytest.raises(InputError, match="bench result of its own"):
        files.replace_folder(tmp_path, {"registers/map.h": "map"})
    with pytest.raises(InputError, match="part of the design"):
        files.write_file(tmp_path / "rtl/b.v", "other", "model", lambda path: True)
    assert kept == {path: path.stat().st_ino for path in kept}
    assert files.folder_contents(tmp_path) == {"rtl/b.v": b"b"}


def test_a_listing_cannot_reach_outside_its_folder(tmp_path):
    (tmp_path / "design").mkdir()
    (tmp_path / "design" / files.LISTING).write_text('{"manifest.json": "", "../mine": ""}')
    with pytest.raises(InputError, match="outside its folder"):
        files.replace_folder(tmp_path / "design", {})


def test_a_foreign_folder_is_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="did not make it"):
        files.replace_folder(tmp_path, {"notes.txt": "ours"})
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("inside", [False, True])
def test_replacing_a_folder_drops_stale_files_and_keeps_the_users_work(tmp_path, monkeypatch, inside):
    folder = tmp_path / "design"
    files.replace_folder(folder, {"rtl/a.v": "a", "rtl/old.v": "old", "c/a.c": "c"})
    (folder / "rtl/wrapper.v").write_text("mine")
    (folder / "c/a.c").write_text("edited")
    monkeypatch.chdir(folder if inside else tmp_path)
    files.replace_folder(folder, {"rtl/a.v": "A", "c/a.c": "C"})
    expected = {"rtl/a.v": "A", "c/a.c": "C", "rtl/wrapper.v": "mine", "c/a.c.edited-1": "edited"}
    assert contents(folder) == expected
    with pytest.raises(InputError, match=r"wrapper\.v"):
        files.replace_folder(folder, {"rtl/a.v": "x", "rtl/wrapper.v": "ours"})
    assert contents(folder) == expected
    assert list(tmp_path.iterdir()) == [folder]


def test_a_failure_part_way_leaves_the_previous_folder_whole(tmp_path):
    folder = tmp_path / "design"
    files.replace_folder(folder, {"a": "1", "b": "2"})
    with pytest.raises(InputError):
        files.replace_folder(folder, {"a": "new", "a/below": "impossible"})
    assert contents(folder) == {"a": "1", "b": "2"}


KILLED_WRITER = """
import itertools, os, sys
from pathlib import Path
from dpdgen.files import folder_contents, replace_folder

old = {"a": b"old", "b/c": b"old", "manifest.json": b"old"}
new = {"a": b"new", "d/e": b"new", "manifest.json": b"new"}
for moment in itertools.count():
    folder = Path(sys.argv[1], str(moment))
    replace_folder(folder, old)
    if not os.fork():
        events = itertools.count()
        sys.addaudithook(lambda event, arguments: next(events) == moment and os._exit(9))
        replace_folder(folder, new)
        os._exit(0)
    was_killed = os.wait()[1]
    left = {name: (folder / name).read_bytes() for name in old | new if (folder / name).exists()}
    assert left in (old, new) or "manifest.json" not in left
    print({str(old): "old", str(new): "new"}.get(str(folder_contents(folder)), "mixed"))
    replace_folder(folder, old)
    assert sorted(path.name for path in folder.rglob("*") if path.is_file())[1:] == ["a", "c", "manifest.json"]
    if not was_killed:
        break
"""


def test_a_kill_before_any_file_operation_leaves_one_whole_folder(tmp_path):
    result = subprocess.run([sys.executable, "-c", KILLED_WRITER, tmp_path], capture_output=True, text=True, check=True)
    states = result.stdout.split()
    assert len(states) > 30 and set(states) == {"old", "new"} and states[-1] == "new"
