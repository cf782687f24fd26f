import base64
import re
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib.image
import numpy as np
import pytest
from handmade_models import handmade_model

from dpdgen.api.generate import generate
from dpdgen.features.feature import Factor
from dpdgen.models.network import Head, Network
from dpdgen.models.record import CurvePoint, Linearity, Prediction, Record, Scores
from dpdgen.report.constellation import constellations
from dpdgen.report.page import slow_envelopes
from dpdgen.report.plots import plots
from dpdgen.signals.waveforms import ofdm, qam

MARKUP = '<script>document.title="taken"</script><img src=x onerror=alert(1)> & $\\oops$.mat'


def described_model():
    model = handmade_model("mixed")
    curve = tuple(CurvePoint(flops, flops, flops // 3, -20 - flops**0.5) for flops in (40, 90, 200))
    prediction = Prediction(Linearity(-31.2, -30.4, -20), Linearity(-58, -57, -40), 1.25, -45, Linearity(-50, -53, -46))
    record = Record(
        Scores(-41.1, -40.9), Scores(-41.0, -40.8), prediction, curve, {"gmp": curve[1:], MARKUP: curve[:1]},
        MARKUP, "ab" * 32, (MARKUP,), {"seed": 7, MARKUP: MARKUP}, f"dpdgen run {MARKUP}", {"numpy": MARKUP},
    )  # fmt: skip
    x = model.excerpt.pa_in
    return replace(model, kind=MARKUP, record=record, excerpt=replace(model.excerpt, before=9j * x, after=9j * x))


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)
        self.text = re.sub(r"\s+", " ", self.text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_page_renders_in_chromium_with_names_that_hold_markup(tmp_path):
    design = generate(described_model(), tmp_path / "<b>design&")
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))))
    command = [browser, "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    command += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"]
    command += ["--window-size=1100,1800", f"--screenshot={tmp_path / 'page.png'}", "--dump-dom"]
    url = (design.folder / "report.html").as_uri()
    page = Page(subprocess.run([*command, url], capture_output=True, text=True, check=True, timeout=120).stdout)

    assert page.text.count(MARKUP) == 8 and "script" not in dict(page.tags)
    links = [value for _, attributes in page.tags for key, value in attributes.items() if key in ("src", "href")]
    assert len(links) == 6 and all(link.startswith("data:image/svg+xml;base64,") for link in links)
    for link in links:
        assert not ElementTree.fromstring(base64.b64decode(link.split(",")[1])).findall(".//{*}script")
    shown = [
        "-30.4 dBc",
        "-57.0 to -50.0 dBc",
        "A second capture",
        "10.00%",
        "1.00%",
        "-40.8 dB",
        "seed = 7",
        f"{design.estimate['lut']:,}",
    ]
    assert [text for text in shown if text not in page.text.replace("\N{MINUS SIGN}", "-")] == []
    # The plots were drawn: only they use this orange.
    pixels = matplotlib.image.imread(tmp_path / "page.png")[..., :3]
    assert (np.abs(pixels - np.array([0xD1, 0x60, 0x3D]) / 255).max(axis=-1) < 0.15).sum() > 500


def test_slow_envelopes_are_listed_with_their_time_constants():
    model = handmade_model()
    network = Network({(Head("tap"), (Factor("slow", 0, 2, 3, 10),)): 0.1, (Head("tap"), (Factor("env"),)): 0.1})
    ((followed, rise, fall),) = slow_envelopes(replace(model, network=network))
    samples = np.array([rise, fall]) * model.channel.sample_rate_hz
    assert followed == "power" and samples == pytest.approx([16 * 7.5, 16 * 1023.5], rel=0.01)


def test_plots_without_data_are_left_out():
    model = handmade_model()
    x = ofdm(4096).samples
    without_symbols = replace(model, excerpt=replace(model.excerpt, pa_in=x, pa_out=x))
    assert [plot.title for plot in plots(without_symbols)] == [
        "AM/AM",
        "AM/PM",
        "Spectra",
        "Selected features",
    ]
    silent = replace(model, excerpt=replace(model.excerpt, pa_in=0 * x))
    assert [plot.title for plot in plots(silent)] == ["Selected features"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("order", "roll_off"), [(4, 0.5), (16, 0.22), (64, 0.35)])
def test_the_constellation_shows_the_sent_symbols_and_a_known_error(order, roll_off, seed):
    waveform = qam(30_000, seed, order=order, roll_off=roll_off)
    x, other = (
        waveform.samples[1234:20_000],
        qam(30_000, 9, order=order, roll_off=roll_off).samples[1234:20_000],
    )
    disturbed = 2j * (x + 0.05 * other * np.std(x) / np.std(other))
    clean, noisy = constellations(x, [3 * x, disturbed], waveform.channel)
    sent = waveform.symbols / waveform.symbols.real.max()
    assert any(np.allclose(clean, sent[start : start + len(clean)]) for start in range(90, 120))
    assert np.std(noisy - clean) / np.std(clean) == pytest.approx(0.05, rel=0.1)
