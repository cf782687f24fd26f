"""The manual's `sh` and `python` examples run, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import dpdgen
from dpdgen.captures.simulated import simulated_pair
from dpdgen.signals.simulated import looped, simulated_amplifier
from dpdgen.signals.waveforms import qam

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}


def examples(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```$", PAGES[page].read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)])
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    for name, recording in zip(("pa_in", "pa_out"), simulated_pair(waveform=qam(8192)), strict=True):
        np.save(name, recording.samples)
    shutil.copy(ROOT / "tests/fixtures/format1/design/model.dpd", ".")
    if any(re.search(r"\bdesign\b", code) for _, code in examples(page)):
        dpdgen.generate("model.dpd", "design")
    names = {}
    for language, code in examples(page):
        if language == "sh":
            subprocess.run(["sh", "-e", "-c", code], check=True)
        else:
            exec(code, names)
        if Path("round1_in.npy").exists():  # the reader's part of a round: play it, and record the output
            np.save("round1_out", 1j * np.roll(looped(simulated_amplifier("wideband"), np.load("round1_in.npy")), 21))


@pytest.mark.parametrize("page", PAGES)
def test_the_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", PAGES[page].read_text())
    assert [link for link in links if not (PAGES[page].parent / link).exists()] == []
